import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from arrivals import arrival
from sqlalchemy import select

from sightcheck.fleet import schema
from sightcheck.fleet import store as store_module
from sightcheck.fleet.arrivals import Arrival
from sightcheck.fleet.store import store
from sightcheck.runtime.messages.protocol import Wait

NOW = 1_800_000_000
TOPIC = "sightcheck/gate-3/report"


def rows(engine, table, *order):
    with engine.connect() as connection:
        return connection.execute(select(table).order_by(*order)).all()


def test_a_report_is_kept_as_it_was_written_with_what_the_collector_does_not_know(engine):
    changes = {"device": "tör/'3\" <b>", "lidar": {"points": 7}, "shift": {"cause": "hail"}, "max_silence": 900}
    assert store(engine, [arrival(NOW, wait=Wait(0.5, True), **changes)]) == {
        "sightcheck/t%C3%B6r%2F%273%22%20%3Cb%3E/report": {"9f2c": [(41, 41)]}
    }
    (report,), (device,) = rows(engine, schema.reports), rows(engine, schema.devices)
    assert report.body.encode() == device.body.encode() == arrival(NOW, **changes).payload
    assert (device.device, device.cause, device.max_silence) == (changes["device"], "hail", 900)
    assert (device.estimate, device.alarm, device.current, device.last_contact) == (0.71, True, True, NOW)


def test_any_order_and_duplicates_from_several_collectors_count_each_frame_once(engine):
    sent = [
        arrival(NOW + 600 * number, NOW + 10**5, device=device, boot=f"b{number // 50}", sequence=number % 50)
        for device in "abc"
        for number in range(120)
    ]
    messages = random.Random(0).sample(sent * 3, 3 * len(sent))
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda start: store(engine, messages[start : start + 60]), range(0, len(messages), 60)))
    assert sorted(row.body.encode() for row in rows(engine, schema.reports)) == sorted(one.payload for one in sent)
    hours = rows(engine, schema.hours)
    assert [(hour.reports, hour.alarms, hour.frames, hour.dropped) for hour in hours] == [(6, 6, 180, 12)] * 60
    assert [hours[0].numerator, hours[0].below, hours[0].above] == pytest.approx([127.8, 12.6, 12.6])
    assert [(row.boot, row.sequence, row.current) for row in rows(engine, schema.devices)] == [("b2", 19, False)] * 3


def test_duplicates_are_acknowledged_and_gaps_are_not(engine):
    store(engine, [arrival(NOW, sequence=2)])
    assert store(engine, [arrival(NOW, sequence=number) for number in (5, 1, 2, 3, 3)]) == {
        TOPIC: {"9f2c": [(1, 3), (5, 5)]}
    }


def test_a_backlog_renews_the_contact_but_not_the_state(engine):
    store(engine, [arrival(NOW, boot="new", sequence=1, uptime=30, accuracy={"alarm": False})])
    store(engine, [arrival(500, NOW + 5, Wait(35, False), boot="unset clock", uptime=500)])
    store(engine, [arrival(NOW + 10**6, NOW + 6, Wait(900, False), boot="fast clock")])
    store(engine, [arrival(NOW - 9000, NOW + 7, boot="old")])
    (device,) = rows(engine, schema.devices)
    assert (device.boot, device.alarm, device.time, device.last_contact) == ("new", False, NOW, NOW + 7)


@pytest.mark.parametrize("clock", [0, NOW + 10**8])
def test_a_wrong_clock_is_replaced_by_uptime_in_any_order(engine, clock):
    uptimes = [1800 * number for number in range(8)]
    for uptime in [0, *random.Random(1).sample(uptimes, 8)]:
        store(engine, [arrival(clock + uptime, NOW + uptimes[-1], sequence=uptime, uptime=uptime)])
    stored = rows(engine, schema.reports, "sequence")
    assert [report.time - NOW for report in stored] == uptimes
    assert [report.current for report in stored] == [False] * 7 + [True]
    assert [(hour.hour - NOW, hour.frames) for hour in rows(engine, schema.hours, "hour")] == [
        (3600 * number, 60) for number in range(4)
    ]


def test_a_clock_that_is_set_later_dates_the_reports_before_it(engine):
    store(engine, [arrival(60, NOW + 10**6, sequence=1, uptime=60)])
    store(engine, [arrival(NOW + 120, NOW + 10**6, sequence=2, uptime=120)])
    assert [report.time - NOW for report in rows(engine, schema.reports, "sequence")] == [60, 120]


def test_an_earlier_boot_without_a_clock_is_never_current(engine):
    store(engine, [arrival(500, NOW, Wait(3, False), uptime=500)])
    assert [(device.time, device.current) for device in rows(engine, schema.devices)] == [(NOW - 3, False)]


def test_a_clock_that_is_days_slow_does_not_pass_for_a_backlog(engine):
    store(engine, [arrival(NOW - 10**6, NOW, Wait(2, True))])
    assert [(device.time, device.current) for device in rows(engine, schema.devices)] == [(NOW - 2, True)]


def test_unusable_messages_are_set_aside_and_acknowledged_where_they_can_be(engine, monkeypatch):
    poison = [
        arrival(NOW, sequence=1, padding="x" * 70_000),
        arrival(NOW, sequence=2, accuracy={"estimate": 7}),
        arrival(NOW, sequence=3, site="a\0b"),
        arrival(NOW, sequence=4, unknown=float("nan")),
        arrival(NOW, sequence=5, since_last={"expected_right": 1e300}),
        arrival(NOW, sequence=6, device="victim")._replace(topic=TOPIC),
        arrival(NOW, sequence=8, rare={"a\0": {"alarm": True}}),
    ]
    junk = [Arrival(TOPIC, payload, NOW) for payload in (b"", b"\xff\0", b"[" * 9999, b"[]", b'"\\ud800"')]
    assert store(engine, [*junk, *poison, arrival(NOW, sequence=7)]) == {TOPIC: {"9f2c": [(1, 8)]}}
    assert [(report.device, report.sequence) for report in rows(engine, schema.reports)] == [("gate-3", 7)]
    assert len(rows(engine, schema.set_aside)) == 12

    monkeypatch.setattr(store_module, "MAX_SET_ASIDE", 2)
    store(engine, poison[:2])
    assert [(row.reason[:17], len(row.excerpt) <= 4096) for row in rows(engine, schema.set_aside, "id")] == [
        ("over 65536 bytes", True),
        ("accuracy.estimate", True),
    ]


def test_no_value_in_any_field_stops_a_batch(engine):
    values = [None, -1, 2**70, 1e308, "", "\0", "é" * 300, "0001-01-01T00:00:00+23:00", [], {}, True, 0.5]
    template, messages = json.loads(arrival(NOW, max_silence=1, outbox_dropped=0).payload), []
    for place in template, template["accuracy"], template["shift"], template["since_last"]:
        for name in list(place):
            for value in values:
                template["sequence"] += 1
                kept, place[name] = place[name], value
                messages.append(Arrival(TOPIC, json.dumps(template).encode(), NOW))
                place[name] = kept
    store(engine, messages)
    assert len(rows(engine, schema.reports)) + len(rows(engine, schema.set_aside)) == len(messages)
