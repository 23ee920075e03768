import numpy as np
import pytest
from fashion import stream_split

from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.backends.onnx_cpu import CpuBackend
from sightcheck.runtime.bundle.files import load_bundle
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.oracle.assessment import choose_floor
from sightcheck.runtime.oracle.monitored_stream import MonitoredStream
from sightcheck.runtime.stats.window_limits import WindowLimits


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_an_output_that_is_not_finite_counts_as_wrong_and_spoils_nothing(bundle, bad):
    loaded = load_bundle(bundle)
    stream, batch, results = (
        MonitoredStream(loaded, "cpu", WindowLimits()),
        Batch(CpuBackend(loaded.graph, Cores()), 1),
        [],
    )
    for index, image in enumerate(stream_split(200)[0]):
        batch.infer([Frame(np.dstack([image] * 3), index, "")])
        if index == 50:
            batch.outputs.logits[:] = batch.outputs.taps[:] = bad
        results += stream.observe(batch)
    assert (results[50].prediction, results[50].probability, results[50].broken) == (None, 0, ("output",))
    report = stream.report()
    assert (report.frames, report.broken["output"], report.shift.status) == (200, 1, "stable")
    assert report.accuracy.estimate == pytest.approx(np.mean([result.probability for result in results]), abs=1e-4)


@pytest.mark.parametrize(("errors", "floor"), [(300, 0.6), (50, 0.85), (10, 0.97), (0, 0.997), (950, 0)])
def test_the_default_floor_is_ten_points_down_or_three_times_the_error(bundle, errors, floor):
    counts = {"images": 1000, "distinct_images": 1000, "errors": errors}
    assert choose_floor(load_bundle(bundle).manifest.measured.model_copy(update=counts)) == pytest.approx(floor)


def test_repeats_of_a_few_flawless_scenes_set_no_high_floor(bundle):
    counts = {"images": 1000, "distinct_images": 50, "errors": 0}
    assert choose_floor(load_bundle(bundle).manifest.measured.model_copy(update=counts)) == pytest.approx(0.94)


def test_far_from_anything_seen_the_interval_is_wide_and_says_so(bundle):
    loaded = load_bundle(bundle)
    stream, batch = MonitoredStream(loaded, "cpu", WindowLimits()), Batch(CpuBackend(loaded.graph, Cores()), 1)
    for index, image in enumerate(stream_split(200)[0]):
        batch.infer([Frame(np.dstack([image] * 3), index, "")]).outputs.logits[:] *= 8
        stream.observe(batch)
    report = stream.report()
    assert (report.accuracy.extrapolated, report.shift.status) == (True, "shifted")
    assert report.accuracy.high - report.accuracy.low > 0.8
