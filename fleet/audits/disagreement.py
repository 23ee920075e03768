"""The alert for audits that contradict the label-free estimate.

The test is repeated with every answer, for every device, site and model, so it is far stricter than the 90% interval.
"""

from collections import defaultdict
from collections.abc import Iterator

from sqlalchemy import ColumnElement, Connection, Engine, func, select

from sightcheck.fleet.alerts.messages import Group, add_alert
from sightcheck.fleet.alerts.mutes import muted_at
from sightcheck.fleet.audits.estimates import AUDITED, AuditEstimator, Comparison, Correction, Figure, Scope
from sightcheck.fleet.audits.schema import disagreements, samples
from sightcheck.fleet.schema import devices, watch
from sightcheck.runtime.common.clock import DAY
from sightcheck.runtime.common.wilson import NORMAL_90
from sightcheck.runtime.messages.figures import ACCURACY, title_of

Z_ALERT = 4.5
WINDOWS = (25, 50, 100, 200, 400)
"""The latest so many audits: few show a large drop soon, and many show a small one."""
MIN_AUDITS, LATEST = 15, 100
PERIOD = 31 * DAY
Finding = tuple[str, str, str]
"""A scope's kind and name, and its figures in words."""


class Running(Scope):
    """Only the frames of the models that their devices still run. A rollout or a retirement ends what the rest show."""

    def conditions(self) -> list[ColumnElement[bool]]:
        is_over = devices.c.retired | (devices.c.model != samples.c.model)
        return [*super().conditions(), ~select(devices).where(devices.c.device == samples.c.device, is_over).exists()]


def contradicts(corrected: Correction, label_free: Figure | None, z: float = Z_ALERT) -> bool:
    low, high = corrected.interval(z)
    return label_free is not None and (high < label_free.low or low > label_free.high)


def announce_disagreements(engine: Engine, now: float) -> None:
    with engine.connect() as connection:
        raised = {(row.kind, row.name) for row in connection.execute(select(disagreements))}
        estimator, findings = AuditEstimator(connection, now - PERIOD), defaultdict[bool, list[Finding]](list)
        for kind, name in _scopes(connection, now, raised):
            scope, was_raised = Running(**{kind: name}), (kind, name) in raised
            windows = list(_windows(connection, estimator, scope, now))
            # Once raised, it stands until the latest audits' ordinary interval meets the label-free one.
            levels = [NORMAL_90 if was_raised and window.audited <= LATEST else Z_ALERT for window in windows]
            against = [w for w, z in zip(windows, levels, strict=True) if contradicts(w.corrected, w.label_free, z)]
            if against or was_raised:
                figures = (
                    _in_words((against or windows)[0])
                    if windows
                    else "too few audits of running models are left to tell"
                )
                findings[bool(against)].append((kind, name, figures))
    with engine.begin() as connection:
        for raising, own in findings.items():
            _announce(connection, own, raising, now)


def _in_words(window: Comparison) -> str:
    named, (estimate, low, high) = "" if window.name == ACCURACY else f"{title_of(window.name)} ", window.figure
    against = f", against {window.label_free.estimate:.0%} without labels" if window.label_free else ""
    return f"{window.audited} audits give {named}{estimate:.0%}, from {low:.0%} to {high:.0%}{against}"


def _recent(now: float) -> tuple[ColumnElement[bool], ...]:
    return samples.c.answered.is_not(None), AUDITED, samples.c.time >= now - PERIOD


def _scopes(connection: Connection, now: float, raised: set[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """A site or model with one audited device would only repeat that device's alert."""
    for kind in Scope.model_fields:
        column = samples.c[kind]
        query = select(column, func.count(samples.c.device.distinct())).where(*_recent(now), column != "")
        counts = connection.execute(query.group_by(column).having(func.count() >= MIN_AUDITS))
        tested = {name for name, count in counts if kind == "device" or count > 1}
        yield from ((kind, name) for name in sorted(tested | {name for each, name in raised if each == kind}))


def _windows(connection: Connection, estimator: AuditEstimator, scope: Scope, now: float) -> Iterator[Comparison]:
    latest = select(samples.c.time).where(*scope.conditions(), *_recent(now)).order_by(samples.c.time.desc())
    times = connection.scalars(latest.limit(WINDOWS[-1])).all()
    for start in sorted({times[:count][-1] for count in WINDOWS if len(times) >= MIN_AUDITS}, reverse=True):
        yield from estimator.figures(scope, start, now).values()


def _announce(connection: Connection, findings: list[Finding], raising: bool, now: float) -> None:
    """One alert for all the changes, which names the narrowest scopes among them. The others get new figures."""
    connection.execute(watch.update().values(checked=watch.c.checked))  # the alerts' lock
    muted, news = set(connection.scalars(select(devices.c.device).where(muted_at(now)))), []
    for kind, name, figures in findings:
        ours = {"kind": kind, "name": name}
        stands = bool(connection.execute(disagreements.update().filter_by(**ours).values(figures=figures)).rowcount)
        sent = select(samples.c.device).distinct().where(samples.c[kind] == name)
        names = set(connection.scalars(sent.where(*_recent(now))).all() or connection.scalars(sent))
        if stands == raising or (raising and names <= muted):
            continue
        if raising:
            connection.execute(disagreements.insert(), ours | {"figures": figures})
        else:
            connection.execute(disagreements.delete().filter_by(**ours))
        news.append((kind, names, f"{kind} {name}: {figures}"))
    if news:
        narrowest = set[str]().union(*(names for kind, names, _ in news if kind == news[0][0]))
        add_alert(connection, Group("audit" if raising else "audit over", cause=news[0][2]), list(narrowest), now)
