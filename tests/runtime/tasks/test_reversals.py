import cv2
import numpy as np
import pytest
from fashion import CLASSES, json_lines, sightcheck, stream_split, watch, write_frames
from vehicle import Engine

from sightcheck import api
from sightcheck.demo import data_files
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.bundle.files import load_bundle
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.oracle.monitored_stream import MonitoredStream
from sightcheck.runtime.service.snapshot import restore, take_snapshot
from sightcheck.runtime.session.loaded_model import LoadedModel
from sightcheck.runtime.session.options import ModelOptions
from sightcheck.runtime.stats.window_limits import WindowLimits
from sightcheck.runtime.tasks.reversals import KINDS

IMAGES, LABELS = stream_split(900)
TURNED = np.ascontiguousarray(np.rot90(IMAGES[:300], axes=(1, 2)))


@pytest.fixture
def inferences(monkeypatch):
    """The number of frames in each batch that is inferred."""
    sizes, infer = [], Batch.infer
    monkeypatch.setattr(Batch, "infer", lambda self, frames: sizes.append(len(frames)) or infer(self, frames))
    return sizes


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_undone(kind):
    picture = np.random.default_rng(0).integers(0, 256, (5, 8, 3), np.uint8)
    assert not np.array_equal(kind.apply(picture), picture)
    assert np.array_equal(KINDS[kind.undone_by].apply(kind.apply(picture)), picture)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if not kind.eases_faults], ids=lambda kind: kind.cause)
def test_a_reversal_is_named_and_its_harm_estimated_until_it_is_mended(bundle, kind, inferences):
    monitor = api.Monitor(bundle)
    watch(monitor, IMAGES[:100], LABELS[:100])
    truth = watch(monitor, map(kind.apply, IMAGES[100:550]), LABELS[100:550])
    report = monitor.report()
    assert (report.shift.cause, report.accuracy.alarm) == (kind.cause, True)
    assert report.accuracy.low < truth < report.accuracy.high
    assert report.accuracy.estimate == pytest.approx(truth, abs=0.06)
    watch(monitor, IMAGES[550:], LABELS[550:])
    assert monitor.report().shift.status == "stable"
    assert sum(inferences) < 1.03 * len(IMAGES)


def test_clean_frames_cost_next_to_no_test_and_a_single_class_is_not_called_reversed(bundle, inferences):
    watch(api.Monitor(bundle), IMAGES, LABELS)
    assert sum(inferences) < 1.005 * len(IMAGES)
    for label in range(len(CLASSES)):
        watch(monitor := api.Monitor(bundle), IMAGES[label == LABELS], LABELS[label == LABELS])
        assert monitor.report().shift.cause in ("class mix", "unfamiliar")


def test_a_change_that_does_no_harm_is_not_looked_for(bundle):
    """The demo's pictures are grey, so their channels are all the same."""
    loaded = load_bundle(bundle)
    assert loaded.tables.task.reversals.kinds.tolist() == [0, 1, 2, 3, 4, 6, 7]
    assert list(accuracies := loaded.manifest.measured.if_reversed) == ["mirrored", "upside down", "turned"]
    assert accuracies["turned"] < 0.2 < accuracies["mirrored"] < loaded.manifest.measured.accuracy


def test_each_command_finds_it_in_frames_of_any_shape(bundle, tmp_path):
    wide = [cv2.resize(image, (84, 56), interpolation=cv2.INTER_NEAREST) for image in TURNED]
    reports, frames = [], write_frames(tmp_path / "frames", wide)
    api.run(bundle, frames, on_report=reports.append)
    (evaluation,) = api.evaluate(bundle, data_files.write_class_folders(tmp_path / "data", TURNED, LABELS[:300]))
    assert {each.shift.cause for each in (*api.estimate(bundle, frames), reports[-1], evaluation)} == {"turned"}


def test_a_reversal_fails_the_gate_whatever_the_estimate(bundle, tmp_path):
    frames = write_frames(tmp_path / "frames", IMAGES[:300, :, ::-1])
    result = sightcheck("estimate", bundle, frames, "--min-accuracy", 0.1, "--floor", 0.1, "--json")
    (report,) = json_lines(result.stdout)
    assert report["accuracy"]["low"] > 0.1
    assert (result.returncode, report["trouble"]["cause"]) == (3, "reversed")
    assert "with a reversal: mirrored" in result.stderr


def test_a_reversal_in_doubt_lowers_the_estimate_and_is_trouble_while_it_lasts(bundle):
    model = LoadedModel.open(bundle, ModelOptions())
    model.bundle.tables.task.reversals.decisive[:] = False  # as if each class, turned, were another
    batch, limits = Batch(model.backend, 10), WindowLimits(200)
    stream = MonitoredStream(model.bundle, model.backend.name, limits, floor=0.01)
    frames = [Frame(np.dstack([each] * 3), at, "") for at, each in enumerate(np.vstack([TURNED, IMAGES[300:700]]))]

    def report_after(start, stop):
        for first in range(start, stop, 10):
            stream.observe(batch.infer(frames[first : first + 10]))
        return stream.report(stop - 1)

    early, late, mended = report_after(0, 60), report_after(60, 300), report_after(300, 700)
    assert early.shift.cause == late.shift.cause == "turned or class mix"
    assert late.accuracy.estimate < 0.2 < late.accuracy.high and late.trouble.cause == "reversed"
    assert early.trouble is mended.trouble is None


def test_an_engine_of_ones_own_is_asked_for_no_test(bundle):
    monitor, engine = api.Monitor(bundle, engine="mine"), Engine(bundle)
    for picture in np.repeat(TURNED[:100, ..., None], 3, axis=3):
        monitor.observe(picture, outputs=engine(picture))
    assert monitor.report().shift.cause == "unfamiliar"


def test_neither_batches_nor_a_restart_change_a_result(bundle):
    model, pictures = LoadedModel.open(bundle, ModelOptions()), np.vstack([IMAGES[:45], TURNED[:105]])
    frames = [Frame(np.dstack([picture] * 3), index, "") for index, picture in enumerate(pictures)]

    def probabilities(size, restarts):
        stream, batch, results = model.new_stream(WindowLimits()), Batch(model.backend, size), []
        for first in range(0, len(frames), size):
            results += stream.observe(batch.infer(frames[first : first + size]))
            if restarts:
                snapshot, stream = take_snapshot(stream), model.new_stream(WindowLimits())
                restore(stream, snapshot)
        assert stream.report().shift.cause == "turned"
        return [result.probability for result in results]

    assert probabilities(25, True) == pytest.approx(probabilities(1, False), abs=1e-4)


@pytest.mark.parametrize("own", [None, "mine"])
def test_hand_off_accepts_next_to_nothing_that_is_upside_down(full_bundle, own):
    monitor, engine = api.Monitor(full_bundle, engine=own), Engine(full_bundle)
    pictures = np.vstack([IMAGES[:200], IMAGES[200:400, ::-1], IMAGES[400:]])[..., None].repeat(3, axis=3)
    results = [monitor.observe(picture, outputs=own and engine(picture)) for picture in pictures]
    accepted = np.array([result.decision == "accept" for result in results])
    assert accepted[:200].mean() > 0.8 and accepted[200:400].sum() <= 3 and accepted[-200:].mean() > 0.8
