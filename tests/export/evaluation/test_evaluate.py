import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from fashion import CLASSES, SHOES, stream_split, write_frames

from sightcheck import api
from sightcheck.demo.data_files import write_class_folders
from sightcheck.export.classification.dataset import read_dataset
from sightcheck.export.evaluation import faults
from sightcheck.export.evaluation.blind import in_blind_order
from sightcheck.export.evaluation.calibration_metrics import reliability_bins
from sightcheck.runtime.messages.choices import CALIBRATORS, ESTIMATORS

pytestmark = pytest.mark.slow

FORMAT_1 = Path(__file__).parents[2] / "data" / "bundle-format-1"


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    return write_class_folders(tmp_path_factory.mktemp("labelled"), *stream_split(300))


@pytest.fixture
def few(tmp_path):
    return write_class_folders(tmp_path / "few", *stream_split(30))


def test_the_figures_are_those_of_estimate_and_the_monitor_on_the_same_frames(bundle, labelled, tmp_path):
    ordered = in_blind_order(read_dataset(labelled, CLASSES))
    images, monitor = [cv2.imread(str(path)) for path in ordered.paths], api.Monitor(bundle)
    results = [monitor.observe(image) for image in images]
    right = np.array([result.class_index for result in results]) == ordered.labels
    [report] = api.estimate(bundle, write_frames(tmp_path, images))

    [found] = api.evaluate(bundle, labelled)
    assert (found.frames, found.accuracy, found.overlap) == (300, right.mean(), 0)
    assert (found.monitor, found.shift) == (report.accuracy, report.shift)
    assert found.estimates == {"default": report.accuracy.estimate}
    for method, field in ("temperature", "confidence"), ("oracle", "probability"):
        scores = np.array([getattr(result, field) for result in results])
        assert found.calibration[method].ece == pytest.approx(reliability_bins(scores, right).ece, abs=1e-4)
    assert found.missing["icos"] == "--compare"


def test_every_method_stands_beside_the_default_and_none_sees_a_label(full_bundle, labelled, tmp_path):
    images, labels = stream_split(300)
    mislabelled = write_class_folders(tmp_path, images, np.random.default_rng(0).permutation(labels))
    true, false = api.evaluate(full_bundle, labelled, mislabelled)
    assert true.accuracy > 0.8 > 0.2 > false.accuracy
    assert true.estimates == false.estimates
    assert set(true.estimates) == {"default", *ESTIMATORS}
    assert set(true.calibration) == {"raw", "oracle", *CALIBRATORS}
    assert not true.missing
    assert all(0 < rule.share < 1 and rule.error < 1 - true.accuracy for rule in true.accepted.values())
    assert set(true.accepted) == {"surest-80", "hand-off", "vote"}
    assert 0 < sum(true.errors_found.values()) < 1


def test_tags_reach_the_rules(bundle, few):
    others = [path for path in few.glob("*/*.png") if path.parent.name not in SHOES]
    [untagged] = api.evaluate(bundle, few)
    (few / "tags.csv").write_text("frame,aisle\n" + "".join(f"{path.name},shoes\n" for path in others))
    assert api.evaluate(bundle, few)[0].estimates["default"] < 0.5 < untagged.estimates["default"]


def test_tags_of_images_outside_the_faults_sample_are_no_strangers(bundle, few, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(faults, "MOST_IMAGES", 2)
    unsampled = in_blind_order(read_dataset(few, CLASSES)).paths[1]
    (few / "tags.csv").write_text(f"frame,aisle\n{unsampled.name},shoes\n")
    api.evaluate(bundle, few, out=tmp_path / "report.html")
    assert "tags.csv" not in caplog.text


def test_renamed_and_resaved_calibration_images_are_noticed(bundle, calibration, few, caplog):
    for number, path in enumerate(sorted((calibration / "bag").iterdir())[:10]):
        (few / "bag").mkdir(exist_ok=True)
        cv2.imwrite(str(few / "bag" / f"new{number}.jpg"), cv2.imread(str(path)))
    assert api.evaluate(bundle, few)[0].overlap == 10
    assert "overlaps the calibration images (10 of 40)" in caplog.text


def test_a_format_1_bundle_says_that_it_cannot_check_the_overlap(few, tmp_path, caplog):
    [found] = api.evaluate(FORMAT_1, few, out=tmp_path / "report.html")
    assert found.overlap is None
    assert "could not be checked" in caplog.text
    assert "could not be checked" in (tmp_path / "report.html").read_text()


def test_unreadable_files_are_counted_and_shift_no_label(bundle, few):
    [whole] = api.evaluate(bundle, few)
    for number in range(40):
        (few / CLASSES[stream_split(1)[1][0]] / f"cut{number}.png").write_bytes(b"not a picture")
    [damaged] = api.evaluate(bundle, few)
    assert (damaged.frames, damaged.unreadable, damaged.accuracy) == (30, 40, whole.accuracy)

    for path in few.glob("*/0*.png"):
        path.unlink()
    with pytest.raises(api.SightcheckError, match=r"No image in .*few is readable"):
        api.evaluate(bundle, few)


def test_only_an_earlier_report_is_overwritten(bundle, tmp_path):
    one, report = write_class_folders(tmp_path / "one", *stream_split(1)), tmp_path / "new" / "report.html"
    api.evaluate(bundle, one, out=report)
    report.write_text(report.read_text() + "stale")
    api.evaluate(bundle, one, out=report)
    assert report.read_text().endswith("</main>")
    assert list(report.parent.iterdir()) == [report]

    report.write_text("<!doctype html><p>Mine")
    for out in report, report.parent, report / "inside.html":
        with pytest.raises(api.SightcheckError, match="give --out"):
            api.evaluate(bundle, one, out=out)
    assert report.read_text() == "<!doctype html><p>Mine"


def test_a_bad_set_is_refused_before_any_work(bundle, few, tmp_path):
    shutil.copytree(next(few.iterdir()), tmp_path / "bad" / "Hat")
    with pytest.raises(api.SightcheckError, match="Hat is not in the class list"):
        api.evaluate(bundle, few, tmp_path / "bad", progress=lambda *_: pytest.fail("work began"))
