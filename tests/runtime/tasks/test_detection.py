import json

import cv2
import numpy as np
import pytest
from fashion import write_frames
from vehicle import Engine

from sightcheck import api
from sightcheck.demo import data_files, scenes
from sightcheck.export.detection.box_metrics import mark_boxes

STILLS = list(scenes.stills(100, seed=1))
BUSY, EMPTY = list(scenes.video(150, seed=2)), list(scenes.video(400, seed=2, items=0))
"""One camera's view, with and without things in it."""
RULES = """
[allowed.shop]
shoes = ["shoe", "bag"]

[boxes.top]
region = [0, 0, 0.5, 1]

[boxes.bag]
max_width = 0.2
"""


def watch(monitor, shown, edit=lambda image: image):
    """The results, and their true counts."""
    results = [monitor.observe(edit(scene.image)) for scene in shown]
    found = [np.c_[each.boxes.corners, each.boxes.class_indices, each.boxes.confidence] for each in results]
    labels = [np.c_[scene.boxes, scene.classes, np.zeros(len(scene.boxes))] for scene in shown]
    return results, mark_boxes(found, labels, len(scenes.CLASSES)).counts(0)


def fogged(image):
    return cv2.GaussianBlur(image, (0, 0), 3) // 4 + np.uint8(130)


def width_of(figure):
    return figure.high - figure.low


def test_clean_frames_have_their_true_figures_within_the_intervals(detector_bundle):
    results, truth = watch(monitor := api.Monitor(detector_bundle), STILLS)
    report = monitor.report()
    figures = report.accuracy, report.detection.precision, report.detection.recall
    for figure, true in zip(figures, (truth.f1, truth.precision, truth.recall), strict=True):
        assert figure.low < true < figure.high
    assert truth.f1 == pytest.approx(report.accuracy.baseline, abs=0.06)
    assert (report.detection.boxes, report.shift.status, report.accuracy.alarm) == (truth.found, "stable", False)
    for name in scenes.CLASSES:
        own, boxes = (
            report.detection.classes[name],
            [box for each in results for box in each.boxes if box.label == name],
        )
        assert own.boxes == len(boxes)
        assert own.precision.estimate == pytest.approx(np.mean([box.probability for box in boxes]), abs=1e-3)
        assert own.f1.low < own.f1.estimate <= own.f1.high
        assert width_of(own.recall) > width_of(report.detection.recall)


def test_fog_lowers_the_estimate_of_recall_and_raises_the_alarm(detector_bundle):
    _, truth = watch(monitor := api.Monitor(detector_bundle), STILLS, fogged)
    report = monitor.report()
    assert truth.recall < 0.4
    assert report.detection.recall.low <= truth.recall <= report.detection.recall.high < 0.7
    assert report.accuracy.alarm


def test_an_empty_scene_is_no_loss_and_a_blind_detector_is(detector_bundle):
    watch(monitor := api.Monitor(detector_bundle), [*BUSY, *EMPTY])
    report = monitor.report()
    assert (report.accuracy.estimate, report.detection.recall.estimate, report.detection.boxes) == (None, None, 0)
    assert (report.accuracy.alarm, report.trouble) == (False, None)
    results, _ = watch(monitor, BUSY * 2, lambda image: fogged(fogged(image)))
    report = monitor.report()
    assert not any(len(result.boxes) for result in results)
    assert (report.accuracy.estimate, report.detection.precision.estimate) == (0, None)
    assert report.accuracy.alarm


def test_a_frames_probability_is_the_f1_that_its_own_boxes_imply(detector_bundle):
    """Under noise the model gives dozens of false boxes, none of which is likely enough to end an empty scene."""
    noise = np.random.default_rng(0).normal(0, 40, EMPTY[0].image.shape)
    results, _ = watch(api.Monitor(detector_bundle), EMPTY[:20], lambda image: np.uint8((image + noise).clip(0, 255)))
    for result in results:
        right = result.boxes.probability.sum()
        assert result.probability == pytest.approx(2 * right / (len(result.boxes) + right + result.boxes.missed))
        assert result.probability < 0.3 and "algorithm" in result.broken


def test_a_frame_without_boxes_is_trusted_only_in_a_sound_picture(detector_bundle):
    tape = np.linspace(15, 50, scenes.WIDTH).astype(np.uint8)[:, None]
    sound, _ = watch(api.Monitor(detector_bundle), EMPTY[:20])
    covered, _ = watch(api.Monitor(detector_bundle), EMPTY[:20], lambda image: tape + image % 5)
    assert not any(len(result.boxes) for result in sound + covered)
    assert max(result.probability for result in covered) < 0.5 < 0.9 < min(result.probability for result in sound)


def test_an_idle_frame_has_empty_boxes(detector_bundle):
    result = api.Monitor(detector_bundle, rgb=True).observe(image := STILLS[0].image, triggered=False)
    assert (result.idle, list(result.boxes), result.boxes.corners.shape) == (True, [], (0, 4))
    assert (result.boxes.overlay(image) == image).all()


def test_objects_that_stay_in_view_count_once(detector_bundle):
    still = next(scene for scene in STILLS if len(scene.boxes) == 3)
    noise = np.random.default_rng(0).integers(0, 3, (100, *still.image.shape), np.uint8)
    watch(parked := api.Monitor(detector_bundle), [still._replace(image=still.image | each) for each in noise])
    watch(passing := api.Monitor(detector_bundle), STILLS)
    assert width_of(parked.report().accuracy) > 2 * width_of(passing.report().accuracy)


def test_an_object_that_is_found_before_and_after_a_frame_was_missed_in_it(detector_bundle):
    """The boxes of every third frame are withheld, which no picture shows."""
    engine, recalls = Letterboxing(detector_bundle), []
    for period in len(BUSY), 3:
        monitor = api.Monitor(detector_bundle, engine="mine")
        for number, scene in enumerate(BUSY, 1):
            head, taps = engine(scene.image)
            monitor.observe(scene.image, outputs=[head * (number % period > 0), taps])
        recalls.append(monitor.report().detection.recall.estimate)
    assert 0.6 < recalls[1] / recalls[0] < 0.85


class Letterboxing(Engine):
    def resize(self, image, grey=114):
        height = len(image) * self.width // image.shape[1]
        bars = [((self.height - height) // 2, (self.height - height + 1) // 2), (0, 0), (0, 0)]
        return np.pad(cv2.resize(image, (self.width, height)), bars, constant_values=grey)


def test_the_users_own_engine_gives_the_same_boxes_and_figures(detector_bundle):
    own, outside = api.Monitor(detector_bundle), api.Monitor(detector_bundle, engine="mine")
    outside.verify(engine := Letterboxing(detector_bundle))
    for scene in STILLS[:30]:
        expected, result = own.observe(scene.image), outside.observe(scene.image, outputs=engine(scene.image))
        assert list(result.boxes) == list(expected.boxes)
    assert (outside.report().detection, outside.report().probe) == (own.report().detection, "passed")
    for wrong in Engine(detector_bundle), lambda image: engine.run([engine.resize(image, grey=0)]):
        with pytest.raises(api.SightcheckError, match="not letterboxed"):
            outside.verify(wrong)


def test_every_frame_has_its_boxes_in_its_own_pixels_and_an_overlay(detector_bundle, tmp_path):
    shown = [*STILLS[:5], EMPTY[0]]
    frames = write_frames(tmp_path / "frames", [cv2.resize(scene.image, None, fx=3, fy=3) for scene in shown])
    api.estimate(detector_bundle, frames, frames=tmp_path / "frames.jsonl", overlays=tmp_path / "overlays")
    lines = [json.loads(line)["boxes"] for line in (tmp_path / "frames.jsonl").read_text().splitlines()]
    assert lines[-1] == []
    assert list(lines[0][0]) == ["box", "label", "confidence", "probability"]
    found = [[[*box["box"], scenes.CLASSES.index(box["label"]), box["confidence"]] for box in line] for line in lines]
    labels = [np.c_[3 * scene.boxes, scene.classes, np.zeros(len(scene.boxes))] for scene in shown]
    assert mark_boxes([np.reshape(each, (-1, 6)) for each in found], labels, len(scenes.CLASSES)).counts(0).f1 > 0.7
    assert len(list((tmp_path / "overlays").iterdir())) == len(shown)

    image = STILLS[0].image
    boxes = api.Monitor(detector_bundle).observe(image).boxes
    (left, top, _, bottom), drawn = np.round(boxes[0].box).astype(int), boxes.overlay(image)
    assert drawn[(top + bottom) // 2, left].tolist() == [83, 200, 0]
    from_rgb = api.Monitor(detector_bundle, rgb=True).observe(image[..., ::-1]).boxes.overlay(image[..., ::-1])
    assert (from_rgb[..., ::-1] == drawn).all()


@pytest.mark.slow
def test_rules_forbid_a_class_under_a_tag_and_limit_its_size_and_region(box_calibration, tmp_path):
    (rules := tmp_path / "rules.toml").write_text(RULES)
    api.export(data_files.DETECTOR, box_calibration, tmp_path / "bundle", effort=0.05, rules=rules)
    monitor, seen = api.Monitor(tmp_path / "bundle"), set()
    for number, scene in enumerate(STILLS):
        result, reasons = monitor.observe(scene.image, tags={"shop": "shoes" if number % 2 else "other"}), []
        for (left, _, right, _), label, _, probability in result.boxes:
            broken = {
                "tag": number % 2 and label not in ("shoe", "bag"),
                "region": label == "top" and left + right > scenes.WIDTH,
                "size": label == "bag" and right - left > 0.2 * scenes.WIDTH,
            }
            reasons += [reason for reason, holds in broken.items() if holds]
            assert (probability == 0) == any(broken.values())
        assert ("allowed_class" in result.broken) == bool(reasons)
        seen.update(reasons)
    assert seen == {"tag", "region", "size"}


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("[boxes.hat]\nmax_width = 0.5", "boxes.hat names no class"),
        ("[boxes.top]\nregion = [1, 0, 0, 1]", "a region is"),
    ],
)
def test_a_wrong_rule_is_refused(rule, words, box_calibration, tmp_path):
    (rules := tmp_path / "rules.toml").write_text(rule)
    with pytest.raises(api.SightcheckError, match=words):
        api.export(data_files.DETECTOR, box_calibration, tmp_path / "bundle", rules=rules)
