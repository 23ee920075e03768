"""Storing a batch of messages in one transaction: each report once, in any order, from any number of collectors.

Rows are locked table by table and in the order of their keys, so that collectors do not deadlock.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json, to_json
from sqlalchemy import Connection, Engine, case, false, func, select

from sightcheck.fleet import schema
from sightcheck.fleet.arrivals import Arrival, Incoming, identify, read, read_fields
from sightcheck.fleet.audits.intake import read_sample, store_samples
from sightcheck.fleet.bulk import Row, insert_rows, one_of
from sightcheck.fleet.dating import CURRENT_SECONDS, date, trouble_since
from sightcheck.fleet.pictures.album import read_pictures, store_pictures
from sightcheck.fleet.pictures.requests import read_reply, store_reply
from sightcheck.fleet.rollup import add_to_hours, shares_of_hour, taken_back
from sightcheck.runtime.common.errors import first_problem
from sightcheck.runtime.messages.protocol import Acknowledgement, contains, merge

MAX_SET_ASIDE = 10_000
EXCERPT_BYTES = 4096


def store(engine: Engine, arrivals: Iterable[Arrival]) -> dict[str, Acknowledgement]:
    """Commit the messages. Returns, for each topic that they came on, what may now be acknowledged."""
    by_boot: dict[str, list[Incoming]] = defaultdict(list)
    done: dict[str, Acknowledgement] = defaultdict(dict)
    unusable, drawn, shown, replies = [], [], list[Row](), []
    for arrival in arrivals:
        identity: tuple[str, int] | None
        try:
            if arrival.topic.endswith("/sample"):
                drawn.append(read_sample(arrival))
                identity = drawn[-1]["boot"], drawn[-1]["sequence"]
            elif arrival.topic.endswith("/picture"):
                sent, rows = read_pictures(arrival)
                shown, identity = shown + rows, (sent.boot, sent.sequence)
            elif arrival.topic.endswith("/reply"):
                replies.append(read_reply(arrival))
                identity = None
            else:
                report = read(arrival)
                identity = report.fields.boot, report.fields.sequence
                by_boot[f"{report.fields.boot}/{report.fields.device}"].append(report)
        except ValueError as error:
            unusable.append(_unusable_row(arrival, error))
            identity = identify(arrival.payload)
        if identity:
            done[arrival.topic].setdefault(identity[0], []).append((identity[1], identity[1]))
    with engine.begin() as connection:
        if by_boot:
            _store_reports(connection, by_boot)
        if drawn:
            store_samples(connection, drawn)
        if shown:
            store_pictures(connection, shown)
        for device, reply in sorted(replies, key=lambda each: each[0]):
            store_reply(connection, device, reply)
        if unusable:
            _set_aside(connection, unusable)
    return {topic: {boot: merge(ranges) for boot, ranges in boots.items()} for topic, boots in done.items()}


def _store_reports(connection: Connection, by_boot: dict[str, list[Incoming]]) -> None:
    boots = schema.boots
    insert_rows(connection, boots, [{"key": key, "sequences": "[]"} for key in sorted(by_boot)])
    known = select(boots).where(one_of(connection, boots.c.key, by_boot)).order_by(boots.c.key).with_for_update()
    boot_rows, report_rows, shares = [], [], list[Row]()
    states: dict[str, Row] = {}
    for key, sequences, was_started, by_uptime in connection.execute(known).all():
        reports, counted = by_boot[key], list(map(tuple, from_json(sequences)))
        started = date(reports, was_started)
        if by_uptime and started < was_started:
            shares += _date_again(connection, reports[0], started)
        new = {report.fields.sequence: report for report in reports if not contains(counted, report.fields.sequence)}
        for report in new.values():
            report_rows.append(_row(report) | {"received": report.received, "by_uptime": report.by_uptime})
            shares += shares_of_hour(report.fields, report.time)
        by_uptime = by_uptime or any(report.by_uptime for report in reports)
        sequences = to_json(merge(counted + [(number, number) for number in new])).decode()
        boot_rows.append({"key": key, "sequences": sequences, "started": started, "by_uptime": by_uptime})

        state = _state(max(reports, key=lambda report: report.fields.sequence))
        state["shared_name"] = state["last_contact"] if counted else None  # it counts only against another boot
        rival = states.get(state["device"], state)
        contact = max(rival["last_contact"], *(report.received for report in reports))
        states[state["device"]] = state = state if state["time"] >= rival["time"] else rival
        state["last_contact"] = contact

    insert_rows(
        connection, boots, boot_rows, lambda new: {name: new[name] for name in ("sequences", "started", "by_uptime")}
    )
    insert_rows(connection, schema.reports, report_rows)
    add_to_hours(connection, shares)
    insert_rows(connection, schema.devices, [states[device] for device in sorted(states)], _newer_state)


def _row(report: Incoming) -> Row:
    switched_off_since = report.by_uptime and report.wait.seconds > 0  # for a time that no clock has measured
    fields, accuracy = report.fields, report.fields.accuracy
    return {
        "device": fields.device,
        "boot": fields.boot,
        "sequence": fields.sequence,
        "time": report.time,
        "current": report.received - report.time <= CURRENT_SECONDS and not switched_off_since,
        "model": fields.model,
        "estimate": accuracy.estimate,
        "low": accuracy.low,
        "high": accuracy.high,
        "alarm": accuracy.alarm,
        "status": fields.shift.status,
        "cause": fields.cause,
        "trouble": fields.trouble and fields.trouble.kind,
        "trouble_cause": fields.trouble and fields.trouble.cause,
        "trouble_since": trouble_since(fields, report.time),
        "body": report.body,
    }


def _state(report: Incoming) -> Row:
    fields, accuracy = report.fields, report.fields.accuracy
    figures = {name: known for name, figure in fields.figures.items() if (known := figure.known)}
    return _row(report) | {
        "last_contact": report.received,
        "site": fields.site or None,
        "report_every": fields.report_every,
        "max_silence": fields.max_silence,
        "outbox_dropped": fields.outbox_dropped,
        "refused": fields.refused,
        "frames": fields.frames,
        "effective_frames": fields.effective_frames,
        "baseline": accuracy.baseline,
        "floor": accuracy.floor,
        "extrapolated": accuracy.extrapolated,
        "task": fields.task,
        "figures": to_json(figures).decode() if figures else None,
        "collapsed": ", ".join(fields.collapsed) or None,
        "candidate": fields.candidate and to_json(fields.candidate).decode(),
        "unused_gpu": fields.unused_gpu,
        "retired": False,
        "folded_name": schema.folded(fields.device),
    }


def _newer_state(new: Any) -> Row:
    old = schema.devices.c
    # A boot that takes the name back from another runs beside it, and must not hide that one's trouble.
    is_twin = (new.boot != old.boot) & new.shared_name.is_not(None) & new.current & old.current & (new.time > old.time)
    is_troubled = old.trouble.is_not(None) & (new.time - old.time < old.report_every + old.report_every)
    newer = case(
        (new.boot == old.boot, new.sequence > old.sequence), (is_twin & is_troubled, false()), else_=new.time > old.time
    )
    state = {column.name: case((newer, new[column.name]), else_=column) for column in old if not column.primary_key}
    changed = newer & (new.model != old.model)
    return state | {
        "last_contact": case((new.last_contact > old.last_contact, new.last_contact), else_=old.last_contact),
        "shared_name": case((is_twin, new.shared_name), else_=old.shared_name),
        "replaced": case((changed, old.model), else_=old.replaced),
        "replaced_at": case((changed, new.time), else_=old.replaced_at),
    }


def _date_again(connection: Connection, report: Incoming, started: float) -> Iterator[Row]:
    """Move the boot's reports that were dated from a later start. Yields the changes to the hourly sums."""
    table, moved = schema.reports, []
    same_boot = (table.c.device == report.fields.device) & (table.c.boot == report.fields.boot)
    for row in connection.execute(select(table).where(same_boot, table.c.time >= started, table.c.by_uptime)).all():
        fields = read_fields(row.body)
        time = started + fields.uptime
        current = row.current and row.received - time <= CURRENT_SECONDS
        moved.append(row._asdict() | {"time": time, "current": current, "trouble_since": trouble_since(fields, time)})
        yield from (*map(taken_back, shares_of_hour(fields, row.time)), *shares_of_hour(fields, time))
    insert_rows(
        connection, table, moved, lambda new: {name: new[name] for name in ("time", "current", "trouble_since")}
    )


def _unusable_row(arrival: Arrival, error: ValueError) -> Row:
    reason = first_problem(error) if isinstance(error, ValidationError) else str(error)
    excerpt = arrival.payload[:EXCERPT_BYTES].partition(b'"image":')[0]  # a picture must not outlive its time here
    return {
        "received": arrival.received,
        "topic": arrival.topic[:EXCERPT_BYTES],
        "reason": reason[:EXCERPT_BYTES].replace("\0", "\\0"),  # it can quote a key, and PostgreSQL takes no NUL
        "size": len(arrival.payload),
        "excerpt": excerpt.replace(b"\0", b"\\0").decode(errors="backslashreplace"),
    }


def _set_aside(connection: Connection, rows: list[Row]) -> None:
    table = schema.set_aside
    insert_rows(connection, table, rows)
    connection.execute(
        table.delete().where(table.c.id <= select(func.max(table.c.id) - MAX_SET_ASIDE).scalar_subquery())
    )
