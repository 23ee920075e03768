"""A simulated factory line, end to end: two classes, 2% defects, a mostly empty belt, day and night."""

import math
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import belt
import numpy as np
import pytest
from fashion import json_lines, sightcheck, watch, write_frames
from http_client import ask
from processes import free_port, is_listening, wait_until

from sightcheck import api
from sightcheck.export.summary import describe_bundle
from sightcheck.runtime.bundle.manifest import read_manifest

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def line(tmp_path_factory):
    belt.export(folder := tmp_path_factory.mktemp("line"), mix={"defect": "2%"}, effort=0.15)
    return folder / "bundle"


@pytest.fixture(scope="module")
def background(line):
    return belt.write_background(line.with_name("empty"))


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def pictures(count, rng, **camera):
    return belt.photograph(belt.parts(count, rng)[0], rng, **camera)


def feed(monitor, frames, start=0):
    results = [monitor.observe(frame, time=start + index / 30) for index, frame in enumerate(frames)]
    return results, monitor.report()


@contextmanager
def running(*arguments, **options):
    stop, port = threading.Event(), free_port()
    with ThreadPoolExecutor() as pool:
        run = pool.submit(api.run, *arguments, loop=True, stop=stop, port=port, **options)
        try:
            wait_until(lambda: is_listening(port) or run.done())
            yield port
        finally:
            stop.set()
            run.result()


def test_a_stated_mix_gives_the_lines_own_baseline_from_a_balanced_folder(line, rng):
    (defect,), (parts, labels) = read_manifest(line).measured.watched, belt.parts(1500, rng)
    truth = watch(monitor := api.Monitor(line, window=1500), belt.photograph(parts, rng), labels)
    report = monitor.report()
    assert (1 + defect.recall) / 2 < truth - 0.04  # what the folder alone would say
    assert (report.accuracy.baseline, report.accuracy.estimate) == pytest.approx((truth, truth), abs=0.01)
    assert 0.97 < report.accuracy.floor < truth
    assert (report.shift.status, report.accuracy.alarm) == ("stable", False)


def test_nine_empty_frames_in_ten_leave_the_estimate_as_it_was(line, background, rng, tmp_path):
    frames = belt.among_empties(pictures(100, rng), rng)
    parts = {"full": frames[::10], "mixed": frames, "idle": frames[1:10]}
    sources = [write_frames(tmp_path / name, images) for name, images in parts.items()]
    done = sightcheck("estimate", line, *sources, "--background", background, "--json", check=True)
    full, mixed, idle = json_lines(done.stdout)
    assert (mixed["frames"], mixed["idle"], mixed["since_last"]["idle"]) == (100, 900, 900)
    assert mixed["accuracy"] == full["accuracy"]
    assert (idle["accuracy"]["estimate"], idle["idle"], idle["shift"]["status"]) == (None, 9, "stable")

    reports = []
    api.run(line, sources[1], background=background, on_report=reports.append)
    assert reports[-1].accuracy.estimate == pytest.approx(full["accuracy"]["estimate"], abs=1e-3)


def test_idle_frames_push_nothing_out_and_a_dead_camera_is_not_idle(line, background, rng):
    monitor = api.Monitor(line, background=background, max_age=60)
    _, busy = feed(monitor, pictures(100, rng))
    results, paused = feed(monitor, belt.empty(400, rng, **belt.NIGHT), start=10)
    assert all(result.idle and math.isnan(result.probability) for result in results)
    assert (paused.frames, paused.accuracy, paused.idle) == (100, busy.accuracy, 400)
    _, stopped = feed(monitor, belt.empty(100, rng), start=100)
    assert (stopped.frames, stopped.accuracy.estimate, stopped.shift.status) == (0, None, "stable")
    _, frozen = feed(monitor, [belt.empty(1, rng)[0]] * 100, start=110)
    assert (frozen.shift.status, frozen.shift.cause) == ("shifted", "frozen")
    assert feed(monitor, belt.empty(5, rng), start=120)[1].shift.status == "stable"
    _, covered = feed(monitor, rng.integers(0, 3, (100, 28, 28), np.uint8), start=130)
    assert (covered.shift.cause, covered.accuracy.alarm) == ("blocked", True)


def test_warming_ends_while_the_belt_is_empty_so_that_a_frozen_camera_shows(line, background, rng):
    monitor = api.Monitor(line, background=background)
    assert feed(monitor, pictures(3, rng))[1].shift.status == "warming"
    assert feed(monitor, [belt.empty(1, rng)[0]] * 100, start=40)[1].shift.cause == "frozen"


def test_no_camera_takes_another_ones_background(line, background, rng, tmp_path):
    shutil.copytree(background, tmp_path / "empty/north")
    source, stop = write_frames(tmp_path / "frames", pictures(2, rng)), threading.Event()
    stop.set()
    with pytest.raises(api.SightcheckError, match="add one named south"):
        api.run(line, source, source, loop=True, camera_id=["north", "south"], background=tmp_path / "empty", stop=stop)


def test_a_default_state_folder_out_of_reach_holds_no_conditions(line, rng, monkeypatch):
    monkeypatch.delenv("STATE_DIRECTORY", raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", "/" + "x" * 300)  # fails as a forbidden one does, and for root too
    assert feed(api.Monitor(line), pictures(3, rng))[1].frames == 3


def test_a_camera_that_repeats_a_still_scene_exactly_is_not_frozen(line, rng, tmp_path):
    still = [belt.empty(1, rng)[0]] * 100
    _, report = feed(api.Monitor(line, background=write_frames(tmp_path, still[:3])), still)
    assert (report.idle, report.shift.status) == (100, "stable")


def test_a_trigger_selects_frames_and_an_idle_device_is_ready(line, rng, tmp_path):
    monitor = api.Monitor(line)
    assert [monitor.observe(frame, triggered=n < 2).idle for n, frame in enumerate(pictures(5, rng))].count(True) == 3
    with running(line, write_frames(tmp_path, pictures(20, rng)), trigger=True) as port:
        wait_until(lambda: ask(port, "/readyz").status == 200)
        assert ask(port, "/status").json()["accuracy"]["estimate"] is None
        assert [ask(port, f"/trigger?frames={n}", method="POST").status for n in (-1, 3)] == [422, 204]
        wait_until(lambda: ask(port, "/status").json()["frames"] == 3)
        idle = ask(port, "/status").json()["idle"]
        wait_until(lambda: ask(port, "/status").json()["idle"] > idle + 3)
        metrics = ask(port, "/metrics").text
    assert "sightcheck_frames_total 3.0\n" in metrics
    assert 'sightcheck_rare_alarm{class="defect"} 0.0\n' in metrics


def test_defects_that_fade_raise_the_rate_alarm_and_never_a_wrong_recall(line, rng):
    fade = np.clip(np.arange(6000) / 1500 - 2, 0, 1)
    parts, labels = belt.parts(len(fade), rng, fade=fade)
    monitor, found, recalls = api.Monitor(line), [], []
    for index, (frame, label) in enumerate(zip(belt.photograph(parts, rng), labels, strict=True)):
        result = monitor.observe(frame)
        found += [result.class_index == label] * int(label == belt.DEFECT)
        if index % 250 == 249:
            report = monitor.report()
            assert not (report.rare["defect"].alarm and fade[index] == 0)
            if recall := report.rare["defect"].recall:
                recalls.append(recall.low <= np.mean(found) <= recall.high)
    assert recalls
    assert all(recalls)
    assert (report.rare["defect"].alarm, report.rare["defect"].recall, report.accuracy.alarm) == (True, None, False)


def test_defects_are_missed_aloud_without_a_mix_and_among_more_false_rejects(tmp_path, rng):
    manifest = belt.export(tmp_path, lenience=-0.5, effort=0.05)
    assert "whichever of defect, good a camera shows to be rare" in describe_bundle(manifest, tmp_path)
    monitor = api.Monitor(tmp_path / "bundle")
    _, before = feed(monitor, pictures(3500, rng))
    assert (list(before.rare), before.rare["defect"].alarm) == (["defect"], False)
    assert before.rare["defect"].rate > 2 * 0.02
    _, after = feed(monitor, belt.photograph(belt.parts(3500, rng, fade=1)[0], rng), start=120)
    assert after.rare["defect"].alarm


def test_export_says_how_to_watch_a_class_where_it_watches_none(bundle):
    assert "no longer found: name it with --watch CLASS" in describe_bundle(read_manifest(bundle), bundle)


def test_approval_changes_the_shift_and_nothing_else(line, bundle, rng, tmp_path):
    state, faults = tmp_path / "state", pictures(300, rng, light=0.35, noise=25)
    night, tonight = (write_frames(tmp_path / name, pictures(300, rng, **belt.NIGHT)) for name in ("first", "second"))
    sources = tonight, write_frames(tmp_path / "noisy", faults), write_frames(tmp_path / "day", pictures(300, rng))
    before = api.estimate(line, *sources, state=state, floor=0.9999)
    sightcheck("approve", line, night, "--name", "night/ö", "--state", state, check=True)
    after = api.estimate(line, *sources, state=state, floor=0.9999)
    assert [each.accuracy for each in after] == [each.accuracy for each in before]

    after = api.estimate(line, *sources, state=state)
    assert (before[0].shift.cause, after[1].shift.status) == ("dark", "shifted")
    assert [(each.shift.status, each.shift.condition) for each in after[::2]] == [
        ("stable", "night/ö"),
        ("stable", None),
    ]
    assert after[0].shift.frechet_distance < before[0].shift.frechet_distance / 3
    reports = []
    api.run(line, tonight, state=state, on_report=reports.append)
    assert reports[-1].shift.condition == "night/ö"

    assert api.estimate(bundle, tonight, state=state)[0].shift.condition is None
    shutil.copytree(next((state / "conditions").iterdir()), state / "conditions" / read_manifest(bundle).model)
    with pytest.raises(api.SightcheckError, match="another bundle"):
        api.estimate(bundle, tonight, state=state)


def test_an_approved_condition_that_does_harm_keeps_its_alarm(bundle, dark_frames):
    api.approve(bundle, dark_frames, "dark")
    (approved,), (plain,) = api.estimate(bundle, dark_frames), api.estimate(bundle, dark_frames, state=dark_frames)
    assert (approved.shift.status, plain.shift.status, approved.accuracy.alarm) == ("stable", "shifted", True)
    assert approved.accuracy == plain.accuracy


def test_too_few_scenes_are_not_approved(line, tmp_path):
    with pytest.raises(api.SightcheckError, match="distinct scenes"):
        api.approve(line, write_frames(tmp_path, np.zeros((100, 28, 28), np.uint8)), "covered")


def test_an_idle_recording_has_no_estimate_to_fail_the_gate_with(line, background, rng, tmp_path):
    idle = write_frames(tmp_path, belt.empty(20, rng))
    result = sightcheck("estimate", line, idle, "--background", background, "--min-accuracy", 0.9)
    assert (result.returncode, "No estimate" in result.stderr) == (0, True)
