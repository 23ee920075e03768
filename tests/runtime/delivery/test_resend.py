import json
import random
from types import SimpleNamespace

import pytest
from processes import wait_until
from reports import device_report

from sightcheck.runtime.delivery import resend
from sightcheck.runtime.delivery.outbox import Outbox
from sightcheck.runtime.delivery.resend import MAX_WINDOW, Resender
from sightcheck.runtime.messages import protocol

REPORTS = 1000


@pytest.fixture
def outbox(tmp_path):
    with Outbox(tmp_path / "outbox", REPORTS) as outbox:
        for number in range(REPORTS):
            outbox.add(device_report(sequence=number))
        outbox.finish()
        yield outbox


def play(outbox, seconds, arrives):
    """Each second's sequence numbers, on a simulated clock."""
    resender, rounds = Resender(outbox, 0), []
    for now in range(seconds):
        rounds.append([entry.sequence for entry in resender.due(now)])
        if arrived := [(number, number) for number in sorted(rounds[-1]) if arrives(number)]:
            outbox.acknowledge({"9f2c": arrived})
            resender.acknowledged({"9f2c": arrived}, now)
    return rounds


def test_a_backlog_leaves_once_and_newest_first_in_a_bounded_window(outbox):
    rounds = play(outbox, 20, lambda number: True)
    assert [number for sent in rounds for number in sent] == list(reversed(range(REPORTS)))
    assert max(map(len, rounds)) == MAX_WINDOW


def test_a_collector_that_never_answers_costs_few_messages(outbox):
    rounds = play(outbox, 3600, lambda number: False)
    assert max(map(len, rounds)) == 1
    assert 12 < sum(map(len, rounds)) < 35


def test_losses_and_a_report_that_never_arrives_hold_up_no_other(outbox):
    chance = random.Random(0)
    play(outbox, 3600, lambda number: number != REPORTS - 1 and chance.random() > 0.05)
    assert [entry.sequence for entry in outbox.newest(9, None)] == [REPORTS - 1]


def test_a_lost_round_is_repeated_however_often_new_reports_are_answered(tmp_path):
    with Outbox(tmp_path / "outbox", 100) as outbox:
        outbox.add(device_report(sequence=0))
        wait_until(lambda: outbox.unpublished)
        outbox.unpublished.clear()
        resender, sent = Resender(outbox, 0), []
        for now in range(30):
            sent += [entry.sequence for entry in resender.due(now)]
            outbox.add(device_report(sequence=now + 1))
            wait_until(lambda: outbox.unpublished)
            resender.due(now)
            outbox.acknowledge(answer := {"9f2c": [(now + 1, now + 1)]})
            resender.acknowledged(answer, now)
    assert sent.count(0) > 1


def test_merged_ranges_cover_the_same_numbers_and_do_not_touch():
    chance = random.Random(0)
    for _ in range(200):
        ranges = [(first := chance.randrange(40), first + chance.randrange(5)) for _ in range(chance.randrange(12))]
        merged = protocol.merge(ranges)
        covered = [number for number in range(50) if protocol.covers({"a": merged}, "a", number)]
        assert covered == sorted({number for first, last in ranges for number in range(first, last + 1)})
        assert all(merged[index][1] + 1 < merged[index + 1][0] for index in range(len(merged) - 1))


def test_a_report_that_is_committed_while_a_round_waits_for_the_disk_goes_out_once(tmp_path, monkeypatch):
    with Outbox(tmp_path / "outbox", 10) as outbox:
        resender, newest = Resender(outbox, 0), outbox.newest

        def after_a_commit(*arguments):
            outbox.add(device_report())
            wait_until(lambda: outbox.unpublished)
            return newest(*arguments)

        monkeypatch.setattr(outbox, "newest", after_a_commit)
        assert [entry.sequence for _ in range(3) for entry in resender.due(1)] == [41]


def test_only_time_outs_in_a_row_warn_of_the_login_and_each_spell_does(outbox, monkeypatch, caplog):
    clock, sent = SimpleNamespace(now=0.0), []
    monkeypatch.setattr(resend, "time", SimpleNamespace(monotonic=lambda: clock.now))
    session = SimpleNamespace(client=SimpleNamespace(publish=lambda topic, payload, qos: sent.append(payload)))
    resender = Resender(outbox, 0, max_window=1)

    def lose_then_answer(rounds):
        sent.clear()
        while len(sent) <= rounds:
            clock.now += 1
            resender.send(session, "sample")
        resender.settle({"9f2c": [(number := json.loads(sent[-1])["sequence"], number)]})
        return caplog.text.count("acknowledges nothing")

    assert [lose_then_answer(rounds) for rounds in (1, 2, 1, 2, 3, 1, 3)] == [0, 0, 0, 0, 1, 1, 2]
