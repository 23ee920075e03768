import json
import os
import random
import shutil
import sqlite3
from contextlib import closing

import pytest
from processes import wait_until
from reports import device_report

from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.state_folder import default_state_folder
from sightcheck.runtime.delivery import outbox as outbox_module
from sightcheck.runtime.delivery import outbox_file
from sightcheck.runtime.delivery.options import ReportOptions
from sightcheck.runtime.delivery.outbox import Outbox, outbox_path
from sightcheck.runtime.delivery.outbox_file import Entry, OutboxFile
from sightcheck.runtime.delivery.route import deliver


@pytest.fixture
def path(tmp_path):
    return outbox_path(tmp_path, "gate")


def add(outbox, *numbers, boot="a"):
    """Returns once the writer has tried them."""
    for number in numbers:
        outbox.add(device_report(boot=boot, sequence=number, precision={"x" * 9000: 1}))
    wait_until(lambda: outbox.unpublished and outbox.unpublished[-1][1:3] == (boot, numbers[-1]))


def kept(outbox):
    return [f"{entry.boot}{entry.sequence}" for entry in outbox.newest(100, None)]


def safe(outbox):
    return [report.sequence for report in outbox.safe()]


def limit_pages(outbox, pages):
    """SQLite then fails as it does on a full disk."""
    with outbox._lock:
        outbox._file._database.execute(f"PRAGMA max_page_count={pages}")


def test_reports_outlive_the_run_and_leave_only_by_their_own_range(path):
    with Outbox(path, 100) as outbox:
        add(outbox, 1, 2, 3, 4)
        assert safe(outbox) == [1, 2, 3, 4]
    with Outbox(path, 100) as outbox:
        add(outbox, 1, 2, boot="b")
        outbox.acknowledge({"a": [(2, 3), (9, 12)], "c": [(0, 99)]})
        assert (kept(outbox), outbox.waiting()) == (["b2", "b1", "a4", "a1"], 4)
        waits = list(map(outbox.wait_of, outbox.newest(100, None)))
        assert [wait.exact for wait in waits] == [True, True, False, False]
        assert waits == sorted(waits)


def test_a_full_outbox_drops_the_oldest_and_keeps_count_across_runs(path, caplog):
    with Outbox(path, 3) as outbox:
        add(outbox, 1, 2, 3, 4, 5)
        assert (kept(outbox), outbox.dropped) == (["a5", "a4", "a3"], 2)
    with Outbox(path, 3) as outbox:
        add(outbox, 1, boot="b")
        assert (kept(outbox), outbox.dropped) == (["b1", "a5", "a4"], 3)
    assert "oldest will be dropped" in caplog.text


def test_on_a_full_disk_reports_wait_in_memory_and_are_not_called_safe(path, monkeypatch, caplog):
    monkeypatch.setattr(outbox_module, "MAX_IN_MEMORY", 3)
    with Outbox(path, 100) as outbox:
        add(outbox, 1)
        limit_pages(outbox, 1)
        add(outbox, 2, 3)
        add(outbox, 4, 5)
        assert (safe(outbox), kept(outbox), outbox.dropped) == ([1], ["a5", "a4", "a3", "a1"], 1)
        outbox.acknowledge({"a": [(5, 5)]})
        assert safe(outbox) == [5]
        limit_pages(outbox, 10_000)
        add(outbox, 6)
        assert safe(outbox) == [3, 4, 6]
    with Outbox(path, 100) as outbox:
        assert (kept(outbox), outbox.dropped) == (["a6", "a4", "a3", "a1"], 1)
    assert caplog.text.count("disk is full") == 1


def test_a_disk_too_full_for_a_new_file_still_lets_reports_through(path, monkeypatch):
    monkeypatch.setattr(outbox_file, "SCHEMA", f"PRAGMA max_page_count=1; {outbox_file.SCHEMA}")
    with Outbox(path, 100) as outbox:
        add(outbox, 1, 2)
        assert (safe(outbox), kept(outbox)) == ([], ["a2", "a1"])
        assert outbox.acknowledge({"a": [(1, 2)]})
        assert (safe(outbox), kept(outbox)) == ([1, 2], [])


def test_an_acknowledgement_that_cannot_be_written_says_so(path):
    with Outbox(path, 100) as outbox:
        add(outbox, 1, 2)
        assert [outbox.acknowledge(done) for done in ({}, {"a": [(1, 1)]})] == [True, True]
        outbox._file._database.execute("PRAGMA query_only=ON")
        assert (outbox.acknowledge({"a": [(2, 2)]}), outbox.waiting()) == (False, 1)


def test_the_frame_loop_does_not_wait_for_a_disk_that_hangs(path):
    with Outbox(path, 100) as outbox:
        with outbox._lock:
            outbox.add(device_report())
            assert (safe(outbox), outbox.dropped) == ([], 0)
        outbox.finish()
        assert safe(outbox) == [41]


def test_a_damaged_file_is_kept_and_replaced(path):
    path.write_bytes(b"damaged" * 1000)
    with Outbox(path, 100) as outbox:
        add(outbox, 1)
        assert safe(outbox) == [1]
    assert [file.read_bytes() for file in path.parent.glob("*.damaged-*")] == [b"damaged" * 1000]
    assert sqlite3.connect(path).execute("SELECT count(*) FROM reports").fetchone() == (1,)


def filled(path, count, size=10_000):
    """With reports of about 1,200 bytes, in batches."""
    with closing(OutboxFile(path)) as file:
        for first in range(1, count + 1, 25):
            numbers = range(first, min(first + 25, count + 1))
            reports = (device_report(boot="a", sequence=number, precision={"x" * 500: 1}) for number in numbers)
            entries = [
                Entry(each.sequence * 60_000_000, "a", each.sequence, each.model_dump_json().encode())
                for each in reports
            ]
            file.append(entries, size, 0)


def drained(outbox):
    numbers = []
    while entries := outbox.newest(200, None):
        assert all(json.loads(entry.payload)["sequence"] == entry.sequence for entry in entries)
        numbers += [entry.sequence for entry in entries]
        outbox.acknowledge({"a": [(entry.sequence, entry.sequence) for entry in entries]})
    return numbers


def test_a_long_backlog_is_packed_and_announced_and_none_of_it_is_lost(path, caplog):
    filled(path, 9500, size=8250)
    assert path.stat().st_size < 8250 * 400
    with Outbox(path, 8250) as outbox:
        add(outbox, 9501)
        assert (outbox.waiting(), outbox.dropped) == (8250, 1251)
        assert drained(outbox) == list(range(9501, 1251, -1))
        assert outbox.waiting() == 0
    assert path.stat().st_size < 50_000
    assert caplog.text.count("No collector has taken the 8250 reports") == 1


@pytest.mark.parametrize(
    ("count", "cut", "least"), [(375, 8192, 369), (375, 100, 369), (375, 250_000, 170), (3500, 300_000, 2000)]
)
def test_a_truncated_file_is_salvaged_and_its_loss_counted(path, count, cut, least):
    filled(path, count + 5, size=count)
    os.truncate(path, path.stat().st_size - cut)
    with Outbox(path, 10_000) as outbox:
        numbers = drained(outbox)
        assert least <= len(set(numbers)) == len(numbers) < count
    with Outbox(path, 10_000) as outbox:
        assert outbox.dropped == count + 5 - len(numbers)


def test_the_log_of_a_killed_run_is_salvaged_too(path, tmp_path):
    filled(live := tmp_path / "live", 375)
    with Outbox(live, 1000) as outbox:
        add(outbox, 376, 377)
        path.write_bytes(live.read_bytes()[:200_000])
        shutil.copy(f"{live}-wal", f"{path}-wal")
    with Outbox(path, 1000) as outbox:
        numbers = drained(outbox) + drained(outbox)
        assert (numbers[:2], len(numbers) + outbox.dropped) == ([377, 376], 377)
        assert len(numbers) > 80  # at least two from each of over 40 pages


def test_a_file_cut_to_its_header_still_counts_its_loss(path):
    filled(path, 375)
    os.truncate(path, 100)
    with Outbox(path, 1000) as outbox:
        assert (outbox.waiting(), outbox.dropped) == (0, 375)


@pytest.mark.parametrize("seed", range(12))
def test_damage_anywhere_costs_only_its_own_pages(path, seed):
    filled(path, 375)
    rng = random.Random(seed)
    with path.open("r+b") as file:
        for page in rng.sample(range(7, path.stat().st_size // 4096), 3):
            file.seek(4096 * page)
            file.write(rng.randbytes(4096) if seed % 2 else bytes(4096))
    with Outbox(path, 1000) as outbox:
        numbers = drained(outbox) + drained(outbox) + drained(outbox)
        assert 350 <= len(set(numbers)) == len(numbers) == 375 - outbox.dropped


def test_each_name_has_its_own_file_and_one_run_at_a_time(tmp_path, path):
    names = ["gate", "Gate", "..", "a/b", "é" * 200, "é" * 199]
    assert len({outbox_path(tmp_path, name).name.lower() for name in names}) == len(names)
    for name in names:
        with Outbox(outbox_path(tmp_path, name), 1):
            assert outbox_path(tmp_path, name).parent == tmp_path
    with Outbox(path, 1), pytest.raises(SightcheckError, match="its own --id"), Outbox(path, 1):
        pass
    with pytest.raises(SightcheckError, match="--state"), Outbox(path / "outbox", 1):
        pass


def test_a_run_with_nowhere_to_report_stores_nothing():
    reports = []
    with deliver(
        ReportOptions(
            id="gate",
        ),
        reports.append,
    ) as delivery:
        delivery.turn(device_report())
    assert (len(reports), list(default_state_folder().iterdir())) == (1, [])
