import json
import threading

import cv2
import numpy as np
import pytest
from fashion import sightcheck, write_frames
from streets import scenes

from sightcheck import api
from sightcheck.runtime.bundle.files import load_bundle
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.outputs import overlay_folder
from sightcheck.runtime.tasks.segmentation.draw_masks import YELLOW, draw_overlay

IMAGES = scenes(800, 12)[0]


def is_red(picture):
    blue, green, red = np.moveaxis(picture.astype(int), 2, 0)
    return red - np.maximum(blue, green) > 40


@pytest.mark.parametrize("light", [0, 128, 255])
def test_only_doubted_pixels_are_red_and_only_unfamiliar_regions_are_outlined(light):
    mask, image = np.tile(np.arange(256, dtype=np.uint8), (128, 1)), np.full((300, 600, 3), light, np.uint8)
    probability, unfamiliar = np.ones((32, 64), np.float32), np.zeros((8, 16), np.float32)
    probability[16:], unfamiliar[1:3, 4:8], unfamiliar[6, 12] = 0.3, 0.9, 0.9
    picture = draw_overlay(image, mask, probability, unfamiliar)
    assert picture.shape == image.shape and (image == light).all()
    assert is_red(picture)[160:].all() and not is_red(picture)[:140].any()
    assert len(np.unique(picture[0], axis=0)) >= 16
    rows, columns = np.nonzero((picture == YELLOW).all(2))
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == pytest.approx((37, 112, 150, 300), abs=10)


def test_an_overlay_has_the_frames_size_and_the_monitors_channel_order(segmenter_bundle):
    image = cv2.resize(IMAGES[0] // 2, (301, 203))
    maps = api.Monitor(segmenter_bundle).observe(image).maps
    from_rgb = api.Monitor(segmenter_bundle, rgb=True).observe(image[..., ::-1]).maps.overlay(image[..., ::-1])
    assert maps.overlay(image).shape == maps.overlay(image[..., 0]).shape == image.shape
    assert (from_rgb[..., ::-1] == maps.overlay(image)).all() and is_red(maps.overlay(image)).any()
    with pytest.raises(api.SightcheckError, match="pass uint8"):
        maps.overlay(image / 255)


def test_estimate_saves_every_frame_and_replaces_no_file(segmenter_bundle, tmp_path):
    out, sources = tmp_path / "out", [write_frames(tmp_path / name, IMAGES[:3]) for name in ("a b", "a+b")]
    sightcheck("estimate", segmenter_bundle, *sources, "--overlays", out)
    (first, _), saved = sorted(out.glob(f"*a_b-{min(sources[0].iterdir()).name}-*.jpg")), set(out.iterdir())
    assert len(saved) == 6 and cv2.imread(str(first)).shape == IMAGES[0].shape
    first.write_text("with my remarks")
    api.estimate(segmenter_bundle, *sources, overlays=out)
    assert (set(out.iterdir()), first.read_text()) == (saved, "with my remarks")


def test_no_name_leaves_the_folder(segmenter_bundle, tmp_path):
    save = overlay_folder.every_overlay(out := tmp_path / "deep" / "out", load_bundle(segmenter_bundle), [])
    result = api.Monitor(segmenter_bundle).observe(IMAGES[0])
    names = ["../../up", str(tmp_path / "absolute"), "..", "", "..\\back", "é" * 300, "line\nbreak\0"]
    for name in names:
        save(name, [Frame(IMAGES[0], 0, name)], [result])
    assert [path.parent for path in tmp_path.rglob("[!.]*.jpg")] == [out] * len(names)


def test_run_saves_a_few_and_deletes_only_its_own(segmenter_bundle, tmp_path):
    frames, out = write_frames(tmp_path / "frames", IMAGES), tmp_path / "out"
    api.estimate(segmenter_bundle, frames, overlays=out)
    others = set(out.iterdir())
    api.run(segmenter_bundle, frames, overlays=out, overlay_every=2.5 / 30, overlay_limit=3)
    notes = [json.loads(path.read_text()) for path in sorted(out.glob("overlay-*.json"))]
    assert [(note["source"], round(30 * note["time"])) for note in notes] == [(str(frames), n) for n in (3, 6, 9)]
    assert others < set(out.iterdir()) and len(list(out.glob("overlay-*.jpg"))) == 3


def test_run_does_not_wait_for_the_pictures(segmenter_bundle, tmp_path, monkeypatch):
    all_scored, draw = threading.Event(), overlay_folder._overlay
    monkeypatch.setattr(overlay_folder, "_overlay", lambda *arguments: all_scored.wait(60) and draw(*arguments))
    frames, out = write_frames(tmp_path / "frames", IMAGES), tmp_path / "out"

    def on_report(report):
        if report.frames == len(IMAGES):
            all_scored.set()

    api.run(segmenter_bundle, frames, overlays=out, overlay_every=0, on_report=on_report)
    assert len(list(out.glob("*.jpg"))) == len(IMAGES)


@pytest.mark.parametrize("verb", [api.estimate, api.run])
def test_wrong_uses_are_refused(verb, bundle, segmenter_bundle, tmp_path):
    frames = write_frames(tmp_path / "frames", IMAGES[:1])
    (tmp_path / "notes").write_text("mine")
    for model, out, cause in [
        (bundle, tmp_path / "out", "holds a classifier"),
        (segmenter_bundle, frames / "out", "would be read as frames"),
        (segmenter_bundle, tmp_path / "notes", "Cannot write in"),
    ]:
        with pytest.raises(api.SightcheckError, match=cause):
            verb(model, frames, overlays=out)
    assert not list(tmp_path.rglob("out"))
