"""Trouble through the commands: the terminal, the gate, restarts, followed folders and accepting a view."""

import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import belt
import cv2
import numpy as np
import pytest
from fashion import sightcheck, write_frames
from http_client import ask
from processes import free_port, is_listening, wait_until
from trail import DAY, IMAGES, LABELS, Camera
from view_events import Stage, photograph, tape, yard

from sightcheck import api, terminal
from sightcheck.demo import scenes

BOOT = cv2.resize(np.dstack([IMAGES[LABELS == 9][0]] * 3), (64, 64))


def record(path, *parts, rate=1):
    """Each part is a picture and its seconds."""
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"FFV1"), rate, (64, 64))
    for picture, seconds in parts:
        for _ in range(seconds * rate):
            writer.write(photograph(picture))
    writer.release()
    return path


def run(bundle, source, **options):
    reports = []
    api.run(bundle, source, on_report=reports.append, report_every=3600, **options)
    return reports


def causes(reports):
    return [report.trouble and report.trouble.cause for report in reports]


@pytest.fixture(scope="module")
def knocked(tmp_path_factory):
    return record(tmp_path_factory.mktemp("knocked") / "knocked.mkv", (BOOT, 90), (BOOT[::-1, ::-1], 120))


@pytest.fixture(scope="module")
def upside_down(knocked):
    return record(knocked.with_name("upside-down.mkv"), (BOOT[::-1, ::-1], 120))


def test_trouble_and_its_end_are_news(bundle, tmp_path):
    reports = run(bundle, record(tmp_path / "day.mkv", (BOOT, 90), (BOOT[:, ::-1], 120), (BOOT, 200)), floor=0)
    first, seen = causes(reports).index("mirrored"), np.cumsum([report.since_last.frames for report in reports])
    over = causes(reports).index(None, first)
    assert 90 + 60 < seen[first] < 90 + 120 < seen[over] < 90 + 120 + 70
    assert "  TROUBLE: view (mirrored) since 20" in terminal.describe_report(reports[first])


def test_the_view_and_the_start_of_its_trouble_outlast_restarts_with_anything_changed(
    bundle, segmenter_bundle, knocked, upside_down, tmp_path
):
    trouble = run(bundle, knocked, state=tmp_path)[-1].trouble
    assert trouble.cause == "turned"
    for model, options in (bundle, {}), (bundle, {"floor": 0.1, "window": 50}), (segmenter_bundle, {}):
        assert {report.trouble for report in run(model, upside_down, state=tmp_path, **options)} == {trouble}


def test_a_command_accepts_the_view_between_two_runs(bundle, knocked, upside_down, tmp_path):
    with pytest.raises(api.SightcheckError, match="No device keeps its view"):
        api.accept_view(state=tmp_path)
    for name in "gate", "yard/ö":
        run(bundle, knocked, state=tmp_path, id=name)
    for options in {}, {"id": "gat"}:
        with pytest.raises(api.SightcheckError, match="gate, yard/ö"):
            api.accept_view(state=tmp_path, **options)
    sightcheck("accept-view", "--state", tmp_path, "--id", "yard/ö", check=True)
    assert set(causes(run(bundle, upside_down, state=tmp_path, id="yard/ö", floor=0))) == {None}
    assert causes(run(bundle, upside_down, state=tmp_path, id="gate"))[-1] == "turned"
    assert not list(tmp_path.glob("*.accept-view"))


@pytest.mark.slow
@pytest.mark.parametrize("way", ["call", "command"])
def test_a_running_device_shows_its_trouble_and_takes_a_new_view(bundle, knocked, tmp_path, way):
    run(bundle, knocked, state=tmp_path, id="gate")
    source, stop, port = record(tmp_path / "live.mkv", (BOOT[::-1, ::-1], 10), rate=10), threading.Event(), free_port()
    with ThreadPoolExecutor() as pool:
        options = {"state": tmp_path, "id": "gate", "floor": 0, "port": port}
        device = pool.submit(api.run, bundle, source, loop=True, stop=stop, **options)
        try:
            wait_until(lambda: is_listening(port) and ask(port, "/readyz").status == 200)
            assert ask(port, "/status").json()["trouble"]["cause"] == "turned"
            lines = {'sightcheck_trouble{kind="view"} 1.0', 'sightcheck_trouble_cause{cause="turned"} 1.0'}
            assert lines <= set(ask(port, "/metrics").text.splitlines())
            if way == "call":
                assert ask(port, "/view/accept", method="POST").status == 204
            else:
                api.accept_view(state=tmp_path)
            wait_until(lambda: ask(port, "/status").json()["trouble"] is None)
        finally:
            stop.set()
            device.result()


def test_the_gate_fails_on_a_view_that_was_lost_for_a_while(bundle, tmp_path):
    recording = record(tmp_path / "day.mkv", (BOOT, 90), (BOOT[:, ::-1], 120), (BOOT, 90))
    result = sightcheck("estimate", bundle, recording, "--min-accuracy", 0)
    assert result.returncode == 3
    assert "TROUBLE: view (mirrored)" in result.stdout
    assert "fails --min-accuracy" in result.stderr


def test_a_detectors_lens_that_is_taped_throughout_a_short_recording_is_covered(detector_bundle, tmp_path):
    floor = cv2.resize(next(scenes.video(1, seed=1, items=0)).image, (64, 64)).astype(np.float32)
    sources = tmp_path / "floor.mkv", tmp_path / "taped.mkv"
    record(sources[0], (floor, 10))
    record(sources[1], *[(tape(floor, Stage(0)), 1) for _ in range(10)])
    glitch = record(tmp_path / "glitch.mkv", (floor, 2), (np.full_like(floor, 99), 1), rate=30)
    assert causes(api.estimate(detector_bundle, *sources, glitch)) == [None, "covered", "low"]


def test_a_restart_that_numbers_scenes_anew_takes_none_for_the_empty_belt(bundle, tmp_path):
    empty = cv2.resize(np.dstack([3 * belt.BELT] * 3), (64, 64))
    line = record(tmp_path / "line.mkv", *[(empty, 9), (BOOT, 1)] * 8, (empty, 130))
    assert set(causes(run(bundle, line, state=tmp_path))) == {None}
    misaimed = record(tmp_path / "misaimed.mkv", (yard(5, 64, 64), 130))
    assert causes(run(bundle, misaimed, state=tmp_path, window=100))[-1] == "doubtful"


def test_most_files_unreadable_is_trouble_and_some_are_not(bundle, tmp_path):
    for name, is_cut in ("most", lambda number: number % 4), ("some", lambda number: number % 4 == 0):
        folder = write_frames(tmp_path / name, IMAGES[:120])
        for number in filter(is_cut, range(120)):
            (folder / f"frame{number}.png").write_bytes(b"\x89PNG")
        expected = ["unreadable" if name == "most" else None]
        assert causes(api.estimate(bundle, folder)) == causes(run(bundle, folder))[-1:] == expected


def test_a_followed_folder_without_a_photo_for_its_maximum_age_is_trouble(bundle, tmp_path, monkeypatch):
    camera = Camera(bundle, tmp_path, monkeypatch)

    def wake(days, photos):
        camera.sleep(days * DAY, reboot=True)
        camera.shoot(photos)
        camera.wake(max_age=DAY)
        return {report.trouble for report in camera.last_reports}

    assert wake(0, IMAGES[:20]) == wake(0.6, []) == {None}
    (trouble,) = wake(0.6, []) - {None}
    assert (trouble.kind, trouble.cause, wake(0.6, [])) == ("camera", "stalled", {trouble})
    wake(0.1, IMAGES[20:22])
    assert camera.last_reports[-1].trouble is None
    assert wake(2, IMAGES[22:24]) == {None}  # a long sleep is no silence


def test_a_frozen_folder_keeps_its_trouble_from_waking_to_waking(bundle, tmp_path, monkeypatch):
    camera, picture, troubles = Camera(bundle, tmp_path, monkeypatch), photograph(BOOT), []
    for photos in [picture] * 100, [], [picture], IMAGES[:10]:
        camera.shoot(photos)
        camera.wake()
        troubles.append([report.trouble for report in camera.last_reports])
        camera.sleep(3600, reboot=True)
    assert (troubles[0][-1].cause, {*troubles[1], *troubles[2]}, troubles[3][-1]) == ("frozen", {troubles[0][-1]}, None)


def test_a_trail_camera_that_is_turned_is_found_within_a_few_photos(bundle, tmp_path, monkeypatch):
    camera, found = Camera(bundle, tmp_path, monkeypatch), []
    for picture in [BOOT] * 3 + [BOOT[::-1, ::-1]] * 10:
        camera.sleep(DAY / 4, reboot=True)
        camera.shoot([photograph(picture)])
        found += causes([camera.wake(floor=0)])
    assert (set(found[:8]), found[-1]) == ({None}, "turned")


@pytest.mark.needs("ffmpeg")
@pytest.mark.parametrize(("noise", "cause"), [(1, None), (0, "frozen")])
def test_an_encoded_recording_is_frozen_only_if_its_key_frames_repeat(bundle, tmp_path, noise, cause):
    source, clip = "-f rawvideo -pix_fmt bgr24 -s 64x64 -r 30 -i -", tmp_path / "clip.mp4"
    command = f"ffmpeg -v error {source} -c:v libx264 -preset veryfast -qp 34 -g 120 -pix_fmt yuv420p"
    subprocess.run([*command.split(), clip], input=np.stack([photograph(BOOT, noise) for _ in range(500)]).tobytes())
    for report in *api.estimate(bundle, clip), run(bundle, clip)[-1]:
        assert (causes([report]), report.shift.cause == "frozen") == ([cause], cause is not None)
