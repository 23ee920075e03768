import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from fashion import json_lines, sightcheck, stream_split
from replay import comparable, differences

from sightcheck import api
from sightcheck.runtime.backends import cores as backend_cores

DATA = Path(__file__).parents[1] / "data"
BUNDLE, REFERENCE = DATA / "bundle-format-1", DATA / "replay.jsonl"


def shaken(images):
    return (sum(np.roll(images.astype(int), rows, 1) for rows in range(-3, 4)) // 7).astype(np.uint8)


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """Clean, dark, shaken, frozen and clean again. Whole numbers and a lossless codec make it the same everywhere."""
    images, folder = stream_split(1000)[0], tmp_path_factory.mktemp("replay")
    parts = images[:300], images[300:500] // 8, shaken(images[500:700]), images[[700] * 100], images[700:], images[:300]
    writer = cv2.VideoWriter(str(folder / "day.mkv"), cv2.VideoWriter.fourcc(*"FFV1"), 25, (56, 56))
    for image in np.concatenate(parts):
        writer.write(np.dstack([image.repeat(2, 0).repeat(2, 1)] * 3))
    writer.release()
    (folder / "day.tags.csv").write_text(
        "frame,aisle,place\n" + "".join(f"{number},shoes,\n" for number in range(200, 210))
    )
    return folder / "day.mkv"


def test_a_recorded_stream_replays_to_the_same_reports(recording, request):
    options = "--json", "--id", "replay", "--device", "cpu", "--report-every", 8, "--window", 200
    result = sightcheck("run", BUNDLE, recording.name, *options, cwd=recording.parent)
    assert result.returncode == 0, result.stderr
    reports = list(map(comparable, json_lines(result.stdout)))
    if request.config.getoption("--refresh-references"):
        REFERENCE.write_text("".join(json.dumps(report) + "\n" for report in reports))
    changes = list(differences(json_lines(REFERENCE.read_text()), reports))
    assert not changes, "If this is meant, run pytest with --refresh-references.\n" + "\n".join(changes)


def test_the_comparison_names_each_change_beyond_rounding():
    expected = [{"accuracy": {"estimate": 0.9, "low": 0.8, "alarm": False}, "frames": 3000, "cause": None}]
    found = [{"accuracy": {"estimate": 0.9001, "low": 0.802, "alarm": 0}, "frames": 3001, "new": 1}, {}]
    places = [change.partition(":")[0].removeprefix("reports.") for change in differences(expected, found)]
    assert places == ["0.accuracy.low", "0.accuracy.alarm", "0.frames", "0.cause", "0.new", "1"]


@pytest.mark.parametrize(
    ("fixtures", "options"),
    [(("full_bundle", "recording"), {"estimator": "icos"}), (("segmenter_bundle", "dark_frames"), {})],
)
@pytest.mark.slow
def test_a_replay_is_exactly_the_same_on_any_number_of_cores(fixtures, options, request, monkeypatch):
    def replay(cores):
        monkeypatch.setattr(backend_cores, "usable_cores", lambda: cores)
        monkeypatch.setattr(cv2, "getNumberOfCPUs", lambda: cores)
        reports = []
        api.run(*map(request.getfixturevalue, fixtures), report_every=0.5, on_report=reports.append, **options)
        return [comparable(report.model_dump()) for report in reports]

    assert len(alone := replay(1)) > 10
    assert replay(7) == alone
