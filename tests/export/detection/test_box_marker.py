import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from sightcheck import api
from sightcheck.demo import scenes
from sightcheck.export.detection.advice import advise_on_boxes
from sightcheck.export.detection.marker import MISTAKES, BoxMarker
from sightcheck.export.detection.results import AtThreshold
from sightcheck.export.evaluation.advice import advise
from sightcheck.export.evaluation.blind import BlindTrial
from sightcheck.export.evaluation.faults import try_faults
from sightcheck.export.summary import describe_evaluations
from sightcheck.runtime.common.errors import SightcheckError

pytestmark = pytest.mark.slow


def labelled(folder, count=60, edit=lambda labels: None, shown=lambda image: image):
    stills = scenes.stills(count, seed=7)
    file = (
        scenes.write_labelled(folder, (each._replace(image=shown(each.image)) for each in stills)) / "annotations.json"
    )
    edit(labels := json.loads(file.read_text()))
    file.write_text(json.dumps(labels))
    return folder


def with_crowds(labels):
    for note in labels["annotations"]:
        note |= {"area": 1, "iscrowd": int(note["id"] % 9 == 0)}


def test_the_estimates_are_those_of_estimate_and_the_truth_is_pycocotools(detector_bundle, tmp_path):
    [found] = api.evaluate(detector_bundle, labelled(tmp_path, edit=with_crowds))
    [report] = api.estimate(detector_bundle, tmp_path / "images", frames=tmp_path / "frames.jsonl")
    assert (found.monitor, found.detection.recall.low) == (report.accuracy, report.detection.recall.low)

    boxes = [
        {"image_id": image, "category_id": scenes.CLASSES.index(box["label"]), "score": box["confidence"]}
        | {"bbox": [*box["box"][:2], *np.subtract(box["box"][2:], box["box"][:2])]}
        for image, line in enumerate((tmp_path / "frames.jsonl").read_text().splitlines())
        for box in json.loads(line)["boxes"]
    ]
    scorer = COCOeval(truth := COCO(tmp_path / "annotations.json"), truth.loadRes(boxes), "bbox")
    scorer.evaluate()
    scorer.accumulate()
    scorer.summarize()
    results = [each for each in scorer.evalImgs if each and each["aRng"] == scorer.params.areaRng[0]]
    marks = np.concatenate([each["dtMatches"][0][each["dtIgnore"][0] == 0] > 0 for each in results])
    objects, own = sum(np.sum(each["gtIgnore"] == 0) for each in results), found.detection
    assert (own.boxes, own.objects) == (len(marks), objects)
    assert (own.precision.truth, own.recall.truth) == pytest.approx((marks.mean(), marks.sum() / objects))
    assert found.accuracy == own.f1.truth == pytest.approx(2 * marks.sum() / (len(marks) + objects))
    assert own.map50 > own.map50_reported == pytest.approx(scorer.stats[1])
    assert sum(each.objects for each in own.classes.values()) == objects
    assert next(at.f1 for at in own.thresholds if at.threshold == own.threshold) == found.accuracy


def test_only_the_classes_that_the_set_lists_are_scored(detector_bundle, tmp_path):
    def shoes_alone(labels):
        labels["categories"] = [{"id": 3, "name": "Shoe"}]
        labels["annotations"] = [note for note in labels["annotations"] if note["category_id"] == 3]

    whole, shoes = api.evaluate(detector_bundle, labelled(tmp_path / "a"), labelled(tmp_path / "b", edit=shoes_alone))
    assert shoes.accuracy == whole.detection.classes["shoe"].f1.truth
    assert "top" in shoes.detection.unlisted
    assert any(item.action.startswith("List all") for item in advise([shoes], BoxMarker))


def test_the_report_shows_misses_and_a_set_on_which_the_model_finds_nothing(detector_bundle, tmp_path, monkeypatch):
    monkeypatch.setattr(BoxMarker, "fewest_fault_images", 1)
    monkeypatch.setattr("sightcheck.export.evaluation.faults.MOST_IMAGES", 4)
    sets = labelled(tmp_path / "<b>", 40), labelled(tmp_path / "fog", 20, shown=lambda image: image // 12 + 170)
    _, blind = found = api.evaluate(detector_bundle, *sets, out=tmp_path / "report.html")
    assert (blind.accuracy, blind.detection.precision.truth, blind.calibration) == (0, None, {})
    assert "Recall:         true 0.0%" in describe_evaluations(found, None)
    page = (tmp_path / "report.html").read_text()
    assert page.count("<image href") == 3 * MISTAKES
    assert page.count('<rect class="missed"') > 2 * MISTAKES and page.count('<rect class="false"') >= MISTAKES
    assert "/<b>" not in page


def test_labels_follow_the_letterbox_and_the_faults(detector_bundle, tmp_path, monkeypatch):
    monkeypatch.setattr("sightcheck.export.evaluation.faults.MOST_IMAGES", 24)
    trial = BlindTrial(detector_bundle)
    dataset = BoxMarker.read(trial.bundle, labelled(tmp_path, 24))
    faults = {each.name: each.accuracy for each in try_faults(trial, dataset, BoxMarker(trial.bundle, dataset), print)}
    assert faults["no fault"] == api.evaluate(detector_bundle, tmp_path)[0].accuracy
    assert faults["tilt camera"] > 0.15 and faults["underexpose"] < faults["no fault"] - 0.2


def test_classes_that_the_labels_swap_are_named(detector_bundle, tmp_path, caplog):
    def swap(labels):
        first, second = labels["categories"][:2]
        first["name"], second["name"] = second["name"], first["name"]

    api.evaluate(detector_bundle, labelled(tmp_path / "sound", 30))
    assert "class order" not in caplog.text
    api.evaluate(detector_bundle, labelled(tmp_path / "swapped", 30, swap))
    assert "the class order is wrong" in caplog.text


def test_a_set_without_objects_is_refused_whatever_the_model_finds(detector_bundle, tmp_path):
    empty = labelled(tmp_path, 5, lambda labels: labels["annotations"].clear())
    with pytest.raises(SightcheckError, match="has no object"):
        api.evaluate(detector_bundle, empty)


@pytest.mark.parametrize(
    ("gain", "objects", "action"), [(0.03, 100, "Export with --threshold 0.5,"), (0.01, 100, "Keep"), (0.2, 99, "")]
)
def test_another_threshold_is_advised_for_a_clear_gain(detector_bundle, tmp_path, gain, objects, action):
    [found] = api.evaluate(detector_bundle, labelled(tmp_path, 5))
    curve = [AtThreshold(threshold=at, f1=f1, precision=1, recall=1) for at, f1 in ((0.25, 0.6), (0.5, 0.6 + gain))]
    own = found.detection.model_copy(update={"thresholds": curve, "objects": objects})
    given = [item.action for item in advise_on_boxes([found.model_copy(update={"detection": own})])]
    assert [text[: len(action)] for text in given if "threshold" in text] == [action] * bool(action)
