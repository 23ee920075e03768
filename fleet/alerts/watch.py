"""Turning changes in the devices' states into few alerts.

Only the present state is compared with what was last announced, so an alarm that lay in a backlog raises nothing.
"""

from collections import defaultdict
from typing import Any

from pydantic_core import from_json, to_json
from sqlalchemy import ColumnElement, Connection, Engine, case, func, select

from sightcheck.fleet.alerts.messages import Group, add_alert
from sightcheck.fleet.alerts.mutes import muted_at
from sightcheck.fleet.alerts.recovery import ENDINGS, ending
from sightcheck.fleet.alerts.schema import announced
from sightcheck.fleet.arrivals import as_fields, read_fields
from sightcheck.fleet.bulk import Row, insert_rows, one_of
from sightcheck.fleet.dating import CURRENT_SECONDS, TOLERANCE_SECONDS
from sightcheck.fleet.health import GAP_SECONDS, TROUBLES, state_at, trouble_state
from sightcheck.fleet.schema import devices, watch

CHECK_SECONDS = GAP_SECONDS / 3
OUTAGE_SECONDS = 120.0
LONGEST_WAITS = 5
"""A group that keeps growing is sent after this many waits."""
NEW_INCIDENT_SECONDS = 900.0
"""Trouble that returns after so long is news, even if no recovery could be announced in between."""
SOUND = ("healthy", "shifted")
"""A device that is warming or stale has not shown that its trouble is over."""
SAME_DEVICE = announced.c.device == devices.c.device


def check_fleet(engine: Engine, now: float, hearing: bool, wait: float) -> None:
    """Store the alerts that are due. A group is due once it has not grown for `wait` seconds."""
    with engine.begin() as connection:
        last = connection.execute(watch.update().values(checked=watch.c.checked).returning(watch)).one()
        changes: Row = {"checked": now}
        # After the collector's clock is set back, a dead device would read healthy until it had caught up.
        is_ahead = devices.c.last_contact > now + TOLERANCE_SECONDS
        connection.execute(devices.update().where(is_ahead).values(last_contact=now, time=now))
        if hearing:
            heard = {"heard": now, "hearing_since": min(now, last.hearing_since)}
            if now - last.heard > GAP_SECONDS:
                heard |= {"deaf_since": last.heard or now, "hearing_since": now}
            connection.execute(watch.update().values(heard))  # the states below depend on it
            if last.outage_announced:
                add_alert(connection, Group("outage over"), [], now)
            gathering = _announce(connection, _changed(connection, now), last.gathering, now, wait)
            changes |= {"outage_announced": False, "gathering": gathering}
        elif not last.heard:
            changes["heard"] = now  # a new database has had no outage yet
        elif now - last.heard > OUTAGE_SECONDS and not last.outage_announced:
            add_alert(connection, Group("outage"), [], now)
            changes["outage_announced"] = True
        connection.execute(watch.update().values(changes))


def _changed(connection: Connection, now: float) -> dict[Group, list[str]]:
    device, state = devices.c, _last_known(state_at(now))
    is_new_incident = announced.c.cleared < now - NEW_INCIDENT_SECONDS
    _note_cleared(connection, now)
    trouble = state.in_(TROUBLES) & (state.is_distinct_from(announced.c.state) | is_new_incident) & ~muted_at(now)
    why = case({"silent": None, "collapsed": device.collapsed}, value=state, else_=device.cause)
    query = select(device.device, device.site, state, why).where(trouble)
    groups = defaultdict(list)
    for name, site, kind, cause in connection.execute(query.outerjoin_from(devices, announced, SAME_DEVICE)):
        groups[Group(kind, site, cause)].append(name)

    past = func.coalesce(announced.c.cause, announced.c.state)
    sound = select(device.device, device.site, device.body, past.label("past"), announced.c.reports)
    for row in connection.execute(sound.where(SAME_DEVICE, state.in_(SOUND))):
        earlier = {state: as_fields(report) for state, report in from_json(row.reports).items()}
        if end := ending(earlier, read_fields(row.body)):
            groups[Group(end.kind, row.site, end.cause or row.past)].append(row.device)
    return groups


def _last_known(state: ColumnElement[str]) -> ColumnElement[str]:
    """A device that reports trouble and then sleeps, or drives out of reach, has not shown that it is over."""
    device = devices.c
    left_in_trouble = (
        device.trouble.is_not(None) & device.current & (device.last_contact - device.time <= CURRENT_SECONDS)
    )
    return case({"stale": case((left_in_trouble, trouble_state(devices)), else_="stale")}, value=state, else_=state)


def _note_cleared(connection: Connection, now: float) -> None:
    state, cleared = select(state_at(now)).where(SAME_DEVICE).scalar_subquery(), announced.c.cleared
    connection.execute(announced.update().where(cleared.is_(None), state.in_(SOUND)).values(cleared=now))
    relapsed = announced.update().where(cleared >= now - NEW_INCIDENT_SECONDS, state.in_(TROUBLES))
    connection.execute(relapsed.values(cleared=None))


def _announce(
    connection: Connection, groups: dict[Group, list[str]], gathering: list[Any], now: float, wait: float
) -> list[Any]:
    """Takes and returns the groups that wait, each with its size and the times at which it began and last grew."""
    known, waiting = {Group(*group): rest for group, *rest in gathering}, []
    # A change of cause does not start the wait again, or an alarm that keeps changing it would never be announced.
    left = {(group.kind, group.site): rest for group, rest in known.items() if group not in groups}
    for group, names in groups.items():
        size, began, grew = known.get(group) or left.get((group.kind, group.site), (0, now, now))
        grew = now if len(names) > size else grew
        if now < min(grew + wait, began + LONGEST_WAITS * wait):
            waiting.append([group, len(names), began, grew])
            continue
        add_alert(connection, group, names, now)
        if group.kind in TROUBLES:
            _remember(connection, group, names)
        else:
            connection.execute(announced.delete().where(one_of(connection, announced.c.device, names)))
    return waiting


def _remember(connection: Connection, group: Group, names: list[str]) -> None:
    """A trouble that another has hidden is not over, so its report stays."""
    ongoing = SAME_DEVICE & announced.c.cleared.is_(None)
    query = select(devices.c.device, devices.c.body, announced.c.reports).outerjoin_from(devices, announced, ongoing)
    rows = []
    for name, body, earlier in connection.execute(query.where(one_of(connection, devices.c.device, names))):
        reports = ({group.kind: from_json(body)} if group.kind in ENDINGS else {}) | from_json(earlier or "{}")
        rows.append({"device": name, "state": group.kind, "cause": group.cause, "reports": to_json(reports).decode()})
    insert_rows(connection, announced, rows, lambda new: {name: new[name] for name in announced.c.keys()[1:]})
