import json
import shutil

from fashion import CLASSES, stream_split

from sightcheck import api
from sightcheck.demo.data_files import write_class_folders
from sightcheck.export.fitting.edits import FAMILIES

MARKUP = """<img src=x onerror="alert('x')"> {{ 7 * 7 }} & co"""
A4_PIXELS = 703
"""Between the margins."""


def test_the_report_shows_all_its_parts_from_one_file_and_keeps_names_as_text(page, full_bundle, tmp_path):
    bundle, data = shutil.copytree(full_bundle, tmp_path / "bundle"), tmp_path / MARKUP
    manifest = json.loads((bundle / "manifest.json").read_text())
    manifest["classes"][CLASSES.index("shirt")] = MARKUP
    (bundle / "manifest.json").write_text(json.dumps(manifest | {"rules": {}}))
    images, labels = stream_split(60)
    labels[:30] = CLASSES.index("shirt")
    (write_class_folders(data, images, labels) / "shirt").rename(data / MARKUP)
    [found] = api.evaluate(bundle, data, out=tmp_path / "report.html")

    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert page.inner_text(".advice strong >> nth=0") == f'Do not rely on the monitor for images like "{data}".'
    assert f"{found.accuracy:.1%}" in page.inner_text("#estimates")
    assert page.locator(".reliability svg").count() == len(found.calibration)
    assert page.locator(".risk polyline").count() == 2
    assert sum(int(text or 0) for text in page.locator(".confusion td").all_inner_texts()) == 60
    assert MARKUP in page.locator(".mistakes b").all_inner_texts()
    pictures = page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)")
    assert pictures == [28] * (12 + 1 + sum(map(len, FAMILIES.values())))
    truths = [int(text[:-1]) for text in page.locator("#faults th + td").all_inner_texts()]
    assert truths[0] == round(100 * found.accuracy) > 2 * truths[1]
    assert page.locator("script").count() == 0

    assert page.inner_text("#verdict strong >> nth=0").startswith("Do not ship")
    assert page.inner_text("#faults .thumb + th >> nth=1").split()[0] in page.inner_text("#verdict li >> nth=1")
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.locator("#faults .strip").last.bounding_box()["width"] > 300
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.emulate_media(media="print")
    page.set_viewport_size({"width": A4_PIXELS, "height": 1000})
    assert page.evaluate("document.documentElement.scrollWidth") == A4_PIXELS
