from pathlib import Path

import pytest
from fashion import SHOES, stream_split

from sightcheck import api

FORMAT_1 = Path(__file__).parents[1] / "data" / "bundle-format-1"


def test_a_format_1_bundle_gives_the_figures_of_its_release(clean_frames):
    (report,) = api.estimate(FORMAT_1, clean_frames)
    accuracy = report.accuracy
    assert (accuracy.estimate, accuracy.low, accuracy.high) == pytest.approx((0.9214, 0.8969, 0.9458), abs=1e-3)
    assert (report.model, report.shift.status) == ("model-e7156793", "stable")
    assert report.broken == {"training_data": 7, "algorithm": 13}


def test_a_format_1_bundle_keeps_its_rules():
    monitor = api.Monitor(FORMAT_1)
    results = [monitor.observe(image, {"aisle": "shoes"}) for image in stream_split(20)[0]]
    assert {result.prediction in SHOES for result in results} == {True, False}
    assert all(("allowed_class" in result.broken) == (result.prediction not in SHOES) for result in results)
