import json
import shutil

import cv2
import numpy as np
import pytest
from calibration import measure_calibration
from fashion import json_lines, sightcheck
from graphs import tensors
from scipy.special import softmax
from sklearn.metrics import accuracy_score, jaccard_score, roc_auc_score
from streets import CLASSES, as_input, scenes, segmenter, write_set

from sightcheck import api
from sightcheck.export.evaluation.blind import BlindTrial
from sightcheck.export.evaluation.calibration_metrics import reliability_bins
from sightcheck.export.segmentation.marker import MISTAKES, PixelMarker
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.oracle.monitored_stream import MonitoredStream

pytestmark = pytest.mark.slow

IMAGES, MASKS = scenes(700, 20)
DUSK, KNOWN = (IMAGES * 0.55).astype(np.uint8), MASKS != 255
METHODS = ["raw", "temperature", "clusters", "local", "oracle"]


def maps_of(bundle, images, name):
    monitor = api.Monitor(bundle)
    return np.array([getattr(monitor.observe(image).maps, name) for image in images])


def test_the_figures_are_those_of_estimate_the_monitor_and_the_model(segmenter_bundle, tmp_path):
    [found] = api.evaluate(segmenter_bundle, write_set(tmp_path, DUSK, MASKS))
    [report] = api.estimate(segmenter_bundle, tmp_path / "images")
    assert (found.monitor, found.shift) == (report.accuracy, report.shift)
    assert dict(found.miou) == {**dict(report.miou), "truth": found.miou.truth}
    assert {name: iou.estimate for name, iou in found.iou.items() if iou.estimate is not None} == report.iou

    truth, answers = MASKS[KNOWN], maps_of(segmenter_bundle, DUSK, "mask")[KNOWN]
    assert found.accuracy == pytest.approx(accuracy_score(truth, answers))
    assert [iou.truth for iou in found.iou.values()] == pytest.approx(jaccard_score(truth, answers, average=None))
    assert found.miou.truth == pytest.approx(jaccard_score(truth, answers, average="macro"))

    own = softmax(tensors(segmenter(), ["fine"], as_input(DUSK))[0].transpose(0, 2, 3, 1)[KNOWN], axis=1)
    assert list(dict(found.calibration["raw"]).values())[:4] == pytest.approx(measure_calibration(own, truth), abs=1e-3)
    probability, oracle = maps_of(segmenter_bundle, DUSK, "probability")[KNOWN], found.calibration["oracle"]
    assert oracle.ece == pytest.approx(reliability_bins(probability, truth == answers).ece, abs=1e-3)
    assert oracle.prr == pytest.approx(2 * roc_auc_score(truth == answers, probability) - 1, abs=1e-3)
    assert found.calibration["local"].nll < found.calibration["temperature"].nll


def test_truth_is_taken_at_the_masks_own_size(segmenter_bundle, tmp_path):
    large, answers = (m.repeat(5, 1).repeat(5, 2) for m in (MASKS, maps_of(segmenter_bundle, IMAGES, "mask")))
    large[:, ::5] = 3  # rows that a mask shrunk to the model's size would lose
    small, found = api.evaluate(
        segmenter_bundle, write_set(tmp_path / "small", IMAGES, MASKS), write_set(tmp_path / "large", IMAGES, large)
    )
    assert found.accuracy == pytest.approx((answers == large)[large != 255].mean())
    assert found.accuracy < small.accuracy - 0.1
    assert found.calibration["oracle"].ks_error > 0.1
    assert found.monitor == small.monitor


def test_images_are_told_from_the_first_set_and_foreign_regions_from_known_ones(segmenter_bundle, tmp_path):
    images, masks = IMAGES.copy(), MASKS.copy()
    images[:, 8:20, 8:20], masks[:, 8:20, 8:20] = (0, 255, 0), 254
    sets = write_set(tmp_path / "clean", IMAGES, MASKS), write_set(tmp_path / "objects", images, masks)
    clean, objects = json_lines(sightcheck("evaluate", segmenter_bundle, "--data", *sets, "--json").stdout)
    assert clean["ood"] == {name: {"image": None, "region": None} for name in (*METHODS, "unfamiliarity")}
    assert (clean["foreign"], clean["ood_against"], clean["missing"]) == (0, None, {})
    assert list(clean["calibration"]) == METHODS and "classwise_ece" in clean["calibration"]["local"]
    assert (objects["foreign"], objects["ood_against"]) == (round((masks == 254).sum() / KNOWN.sum(), 4), str(sets[0]))

    whole = np.concatenate([maps_of(segmenter_bundle, frames, "unfamiliarity") for frames in (IMAGES, images)])
    regions = maps_of(segmenter_bundle, images, "unfamiliar")[KNOWN]
    expected = roc_auc_score(np.arange(40) >= 20, whole), roc_auc_score(masks[KNOWN] == 254, regions)
    assert list(objects["ood"]["unfamiliarity"].values()) == pytest.approx(expected, abs=5e-3)


def test_an_output_that_is_not_finite_is_wrong_and_spoils_no_figure(segmenter_bundle, tmp_path):
    trial = BlindTrial(segmenter_bundle)
    dataset = PixelMarker.read(trial.bundle, write_set(tmp_path, IMAGES[:2], MASKS[:2]))
    batch, stream = Batch(trial.backend, 2).infer(trial.frames(dataset)), MonitoredStream(trial.bundle, "cpu", None)
    batch.processed.cells[0] = batch.outputs.logits[0] = np.nan
    (marker := PixelMarker(trial.bundle, dataset)).add([0, 1], batch, results := stream.observe(batch))
    marks = marker.marks(stream.report(), marker)
    assert marks["accuracy"] == (results[1].maps.mask == MASKS[1]).sum() / KNOWN[:2].sum()
    assert np.isfinite([list(dict(scores).values()) for scores in marks["calibration"].values()]).all()


def test_unusable_files_are_left_out_or_named(segmenter_bundle, tmp_path):
    data = write_set(tmp_path / "set", IMAGES[:3], [MASKS[0], MASKS[1], MASKS[2] | 255])
    (data / "images" / "000.png").write_text("cut short")
    [found] = api.evaluate(segmenter_bundle, data)
    assert (found.frames, found.unreadable) == (2, 1)
    for mask, cause in (MASKS[1] | 255, "No pixel in"), (MASKS[1].T, "give a mask of the image's shape"):
        cv2.imwrite(str(data / "masks" / "001.png"), mask)
        with pytest.raises(api.SightcheckError, match=cause):
            api.evaluate(segmenter_bundle, data)


def test_black_and_white_masks_are_not_scored_on_their_background_alone(segmenter_bundle, tmp_path):
    with pytest.raises(api.SightcheckError, match="black and white"):
        api.evaluate(segmenter_bundle, write_set(tmp_path / "white", IMAGES[:2], (MASKS[:2] > 0) * np.uint8(255)))
    assert api.evaluate(segmenter_bundle, write_set(tmp_path / "empty", IMAGES[:2], MASKS[:2] * 0))[0].accuracy > 0


def test_the_report_shows_all_its_parts_and_keeps_names_as_text(page, segmenter_bundle, tmp_path):
    bundle, markup = shutil.copytree(segmenter_bundle, tmp_path / "bundle"), "<script>alert(1)</script>"
    manifest = json.loads((bundle / "manifest.json").read_text())
    (bundle / "manifest.json").write_text(json.dumps(manifest | {"classes": [*CLASSES[:3], markup], "rules": {}}))
    images, masks = scenes(55, 10)
    masks[7] = masks[7, ::-1]
    [found] = api.evaluate(bundle, write_set(tmp_path / "set", images, masks), out=tmp_path / "report.html")

    page.goto((tmp_path / "report.html").as_uri())
    assert "at least 5 of 10 images" in page.inner_text(".advice li >> nth=0")
    assert f"{found.miou.truth:.1%}" in page.inner_text("#estimates")
    assert markup in page.inner_text(".classes") and page.locator("script").count() == 0
    counts = [page.locator(part).count() for part in (".reliability svg", ".risk polyline", ".confusion tr")]
    assert counts == [len(METHODS), 2, len(CLASSES) + 1]
    assert page.inner_text(".overlays b >> nth=0") == "images/007.png"
    assert page.eval_on_selector_all(".overlays img", "all => all.map(i => i.naturalWidth)") == [48] * 3 * MISTAKES
    names, truths = (page.locator(f"#faults {cells}").all_inner_texts() for cells in (".thumb + th", "th + td"))
    truth = {name.split()[0]: int(text[:-1]) for name, text in zip(names, truths, strict=True)}
    assert truth["no"] == pytest.approx(100 * found.accuracy, abs=3)
    assert truth["underexpose"] < truth["no"] - 20 < truth["no"] - 8 < truth["pan"]  # the masks move with the pixels
