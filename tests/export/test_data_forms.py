import unicodedata

import cv2
import numpy as np
import PIL.Image
import pytest
from fashion import CLASSES, export

from sightcheck import api
from sightcheck.demo import data_files

pytestmark = pytest.mark.slow


def save_untidily(path, image, form):
    """Without loss. Returns the path with its suffix."""
    picture = PIL.Image.fromarray(image)
    (exif := PIL.Image.Exif())[0x112] = 6
    if form == 0:
        picture.rotate(90).save(path := path.with_suffix(".PNG"), exif=exif)
    elif form == 1:
        picture.convert("RGBA").save(path := path.with_suffix(".webp"), lossless=True)
    elif form == 2:
        picture.convert("RGB").convert("CMYK").save(path := path.with_suffix(".tif"))
    elif form == 3:
        cv2.imwrite(str(path := path.with_suffix(".png")), image.astype(np.uint16) * 257)
    else:
        picture.resize((56, 56), PIL.Image.Resampling.NEAREST).save(path := path.with_suffix(".bmp"))
    return path


def test_untidy_images_and_a_spreadsheet_give_the_bundle_and_figures_of_clean_folders(tmp_path):
    images, labels = (array[:150] for array in data_files.read_split("calibration"))
    clean, rows = data_files.write_class_folders(tmp_path / "clean", images, labels), []
    (tmp_path / "ete\u0301").mkdir()
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        name = save_untidily(tmp_path / f"ete\u0301/frame{index}", image, index % 5).name
        rows.append(f'"{CLASSES[label]}";;eté\\{name}\r\n')
    sheet = "\ufeffMy labels;;\r\n;;\r\nClass;Notes;File\r\n" + "".join(reversed(rows))
    (listed := tmp_path / "labels.csv").write_bytes(unicodedata.normalize("NFC", sheet).encode())

    bundle = tmp_path / "bundle"
    assert export(listed, bundle, train_data=listed) == export(clean, tmp_path / "other", train_data=clean)
    from_sheet, from_folders = api.evaluate(bundle, listed, clean)
    assert (from_sheet.data, from_sheet.frames, from_sheet.accuracy) == (str(listed), 150, from_folders.accuracy)
