import json

import numpy as np
import pytest
import streets
from fashion import CLASSES, stream_split
from rivals import changed
from typer.testing import CliRunner

from sightcheck import api
from sightcheck.cli import app
from sightcheck.demo import scenes
from sightcheck.demo.data_files import write_class_folders
from sightcheck.export.evaluation.against import paired_interval
from sightcheck.runtime.common.errors import SightcheckError


def marks_of(old, new):
    return np.column_stack([old, np.ones(len(old)), new, np.ones(len(new))]).astype(float)


@pytest.mark.parametrize(("fixed", "broken", "repeats"), [(0.05, 0.05, 1), (0.2, 0.03, 1), (0.1, 0.05, 10)])
def test_the_interval_holds_the_truth_nine_times_in_ten(fixed, broken, repeats):
    rng, held, widths = np.random.default_rng(0), [], []
    for _ in range(400):
        lots = rng.random(150).repeat(repeats)
        marks = marks_of(lots > fixed, lots < 1 - broken)
        _, low, high = paired_interval(marks, np.arange(150).repeat(repeats))
        held.append(low <= fixed - broken <= high)
        widths.append(high - low)
    assert np.mean(held) > 0.87
    assert np.mean(widths) < 1.1 * 2 * 1.645 * np.sqrt((fixed + broken) / 150)


def test_one_or_two_scenes_prove_nothing_however_many_frames_they_have():
    for scenes_seen in 1, 2:
        marks = marks_of(np.zeros(600), np.ones(600))
        estimate, low, _ = paired_interval(marks, np.arange(600) % scenes_seen)
        assert estimate == 1 and low < 0


def test_a_small_steady_gain_in_pixels_is_found_in_twenty_images():
    marks = np.tile([8000.0, 10_000, 8100, 10_000], (20, 1))
    assert paired_interval(marks, np.arange(20)) == pytest.approx((0.01, 0.0062, 0.0138), abs=1e-4)


def test_the_command_gives_the_verdict_and_the_images_that_changed(bundle, tmp_path):
    data, old = write_class_folders(tmp_path / "set", *stream_split(120)), changed(bundle, tmp_path / "old", crop=0.6)
    words = ["evaluate", str(bundle), "--data", str(data), "--against", str(old)]
    line = json.loads(CliRunner().invoke(app, [*words, "--json"], catch_exceptions=False).stdout)
    found, [alone] = line["against"], api.evaluate(old, data)
    assert (found["model"], found["verdict"], alone.against) == ("old", "better", None)
    assert found["accuracy"] == pytest.approx(alone.accuracy, abs=1e-4)
    assert found["estimate"] == pytest.approx(line["accuracy"] - alone.accuracy, abs=2e-4)
    assert len(found["better"]) - len(found["worse"]) == round(120 * found["estimate"])
    for image in found["better"]:
        assert image["before"] != image["after"] and (data / image["file"]).is_file()

    text = CliRunner().invoke(app, [*words, "--out", str(tmp_path / "report.html")], catch_exceptions=False).stdout
    assert f"better, {100 * found['estimate']:+.1f} points" in text and found["better"][0]["file"] in text
    page = (tmp_path / "report.html").read_text()
    assert page.index("It is better than old on") < page.index("What to do")
    assert "Against old" in page and f'alt="{found["better"][0]["file"]}"' in page


def test_copies_of_images_do_not_narrow_the_interval(bundle, tmp_path):
    (images, labels), old = stream_split(40), changed(bundle, tmp_path / "old", crop=0.6)
    sets = [write_class_folders(tmp_path / str(n), images.repeat(n, 0), labels.repeat(n)) for n in (1, 4)]
    once, often = (each.against for each in api.evaluate(bundle, *sets, against=old))
    assert often.scenes <= once.scenes
    assert often.high - often.low >= once.high - once.low - 1e-9


def test_a_detector_is_compared_by_its_f1(detector_bundle, tmp_path):
    data = scenes.write_labelled(tmp_path / "set", scenes.stills(40, seed=5))
    swapped = [*scenes.CLASSES[1::-1], *scenes.CLASSES[2:]]
    new, report = changed(detector_bundle, tmp_path / "new", swapped), tmp_path / "report.html"
    [found] = api.evaluate(new, data, against=detector_bundle, out=report)
    assert found.against.verdict == "worse"
    assert found.against.estimate == pytest.approx(found.accuracy - api.evaluate(detector_bundle, data)[0].accuracy)
    assert "false" in found.against.worse[0].after and found.against.worse[0].errors >= 2
    before, now = report.read_text().split("Got worse")[1].split("<figure>")[1:3]
    for figure, answer in (before, found.against.worse[0].before), (now, found.against.worse[0].after):
        counts = (figure.count(f'<rect class="{kind}"') for kind in ("right", "false", "missed"))
        assert "{} right, {} false, {} missed".format(*counts) == answer


def test_a_segmenter_is_compared_by_its_pixels(segmenter_bundle, tmp_path):
    data = streets.write_set(tmp_path / "set", *streets.scenes(500, 12))
    [found] = api.evaluate(segmenter_bundle, data, against=changed(segmenter_bundle, tmp_path / "same"))
    assert (found.against.estimate, found.against.verdict) == (0, "not known yet")
    assert found.against.accuracy == pytest.approx(found.accuracy)
    assert found.against.better == found.against.worse == []
    with pytest.raises(SightcheckError, match="different classes"):  # a mask's numbers would mean other things
        api.evaluate(segmenter_bundle, data, against=changed(segmenter_bundle, tmp_path / "x", streets.CLASSES[::-1]))


def test_another_task_and_a_missing_class_are_refused(bundle, detector_bundle, tmp_path):
    data = write_class_folders(tmp_path / "set", *stream_split(40))
    with pytest.raises(SightcheckError, match="same task"):
        api.evaluate(bundle, data, against=detector_bundle)
    with pytest.raises(SightcheckError, match="lass"):
        api.evaluate(bundle, data, against=changed(bundle, tmp_path / "old", [f"x{name}" for name in CLASSES]))
