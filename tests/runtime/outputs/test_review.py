import json
import threading

import cv2
import numpy as np
import pytest

from sightcheck.api import FrameResult, SightcheckError
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.outputs import rolling_folder
from sightcheck.runtime.outputs.rolling_folder import ReviewFolder


def offer(folder, numbers, decision="review", flush=True):
    for number in numbers:
        frame = Frame(np.full((8, 8, 3), number, np.uint8), 0, str(number))
        folder.offer([frame], [FrameResult(frame.name, 0, "cat", 0, 0.5, 0.5, (), decision)])
        frame.image[:] = 255
        if flush:
            folder.flush()


def saved(path):
    return [int(json.loads(note.read_text())["frame"]) for note in sorted(path.glob("review-*.json"))]


def test_it_keeps_the_newest_across_runs(tmp_path):
    offer(ReviewFolder(tmp_path, 3), range(5))
    offer(ReviewFolder(tmp_path, 3), [5])
    offer(ReviewFolder(tmp_path, 3), [6], "accept")
    assert saved(tmp_path) == [3, 4, 5]
    assert [cv2.imread(str(path))[0, 0, 0] for path in sorted(tmp_path.glob("*.jpg"))] == [3, 4, 5]


def test_it_deletes_nothing_that_a_person_added_or_changed(tmp_path):
    offer(ReviewFolder(tmp_path, 2), [0])
    (note,) = tmp_path.glob("*.json")
    note.write_text('{"frame": 0, "label": "dog"}')
    for name in "holiday.jpg", "review-20200101T000000000000Z-0123456789ab.jpg":
        (tmp_path / name).write_text("mine")
    theirs = set(tmp_path.iterdir())
    offer(ReviewFolder(tmp_path, 2), range(1, 9))
    assert theirs < set(tmp_path.iterdir())
    assert saved(tmp_path) == [0, 7, 8]


def test_a_stalled_disk_costs_frames_but_no_waiting(tmp_path, monkeypatch, caplog):
    disk, save = threading.Event(), ReviewFolder._save
    monkeypatch.setattr(ReviewFolder, "_save", lambda *arguments: disk.wait() and save(*arguments))
    monkeypatch.setattr(rolling_folder, "MAX_WAITING_BYTES", 3 * 8 * 8 * 3)
    offer(folder := ReviewFolder(tmp_path, 100), range(50), flush=False)
    disk.set()
    folder.flush()
    assert saved(tmp_path)[-3:] == [47, 48, 49] and len(saved(tmp_path)) <= 4
    assert caplog.text.count("not saved") == 1


def test_a_file_is_no_folder(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(SightcheckError, match="Cannot write in"):
        ReviewFolder(tmp_path / "notes", 5)
