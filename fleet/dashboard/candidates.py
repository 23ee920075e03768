"""Whether each candidate is better than the model that runs, site by site: the figures, their page and their API."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple

from fastapi import APIRouter, Query, Response
from pydantic import TypeAdapter
from sqlalchemy import Connection, Engine, func, select

from sightcheck.fleet.arrivals import ReportedCandidate
from sightcheck.fleet.audits.estimates import AUDITED, AuditEstimator, Figure, Scope
from sightcheck.fleet.audits.schema import contrasts, samples
from sightcheck.fleet.bulk import Row
from sightcheck.fleet.schema import devices
from sightcheck.runtime.common.clock import DAY
from sightcheck.runtime.messages.contrast import Contrast, Winner, verdict_of

AUDIT_DAYS = 31
Pairing = tuple[str | None, str, str]
"""A site, the model that runs there, and the candidate."""
_CANDIDATE = TypeAdapter(ReportedCandidate)


class SiteVerdict(NamedTuple):
    """Each figure is the candidate's accuracy less the running model's."""

    site: str | None
    model: str
    candidate: str
    devices: int
    frames: int
    differing: float | None
    label_free: Figure | None
    audits: int = 0
    audited: Figure | None = None

    @property
    def pairing(self) -> Pairing:
        return self.site, self.model, self.candidate

    @property
    def by_audits(self) -> bool:
        """Audits have the last word once they decide, or rule out the label-free estimate."""
        if not (self.audited and self.label_free):
            return self.audited is not None
        _, low, high = self.audited
        return low > 0 or high < 0 or not low <= self.label_free.estimate <= high

    @property
    def figure(self) -> Figure | None:
        return self.audited if self.by_audits else self.label_free

    @property
    def verdict(self) -> Winner:
        return verdict_of(self.figure.low, self.figure.high) if self.figure else verdict_of(None, None)

    def as_json(self) -> Row:
        figures = {
            name: each and each._asdict() for name in ("label_free", "audited") for each in [getattr(self, name)]
        }
        return self._asdict() | figures | {"verdict": self.verdict, "by_audits": self.by_audits}


def site_verdicts(connection: Connection, scope: Scope, now: float) -> list[SiteVerdict]:
    return with_audits(connection, label_free_verdicts(connection, scope), scope, now)


def label_free_verdicts(connection: Connection, scope: Scope) -> list[SiteVerdict]:
    """For each candidate that a device's newest report names."""
    chosen = [~devices.c.retired, *(devices.c[name] == value for name, value in scope if value)]
    rows = select(*devices.c["site", "model", "candidate"]).where(devices.c.candidate.is_not(None), *chosen)
    reported = defaultdict[Pairing, list[ReportedCandidate]](list)
    for site, model, text in connection.execute(rows):
        own = _CANDIDATE.validate_json(text)
        reported[site, model, own.model].append(own)
    verdicts = [
        SiteVerdict(*pairing, len(own), sum(each.frames for each in own), *_pooled(own))
        for pairing, own in reported.items()
    ]
    return sorted(verdicts, key=lambda each: (each.candidate, each.model, each.site or ""))


def with_audits(connection: Connection, verdicts: Sequence[SiteVerdict], scope: Scope, end: float) -> list[SiteVerdict]:
    """By the frames that were drawn from `AUDIT_DAYS` before `end` on."""
    audited = _audited(connection, scope, end - AUDIT_DAYS * DAY) if verdicts else {}
    return [
        each._replace(audits=count, audited=figure)
        for each in verdicts
        for count, figure in [audited.get(each.pairing, (0, None))]
    ]


def _pooled(reported: Sequence[ReportedCandidate]) -> tuple[float | None, Figure | None]:
    """Devices share their bundles' bias, so the interval is the mean of theirs, and more devices do not narrow it."""

    def mean(name: str) -> float | None:
        known = [(each.answers, value) for each in reported if (value := getattr(each, name)) is not None]
        total = sum(weight for weight, _ in known)
        return sum(weight * value for weight, value in known) / total if total else None

    estimate, low, high = map(mean, Figure._fields)
    return mean("differing"), None if estimate is None or low is None or high is None else Figure(estimate, low, high)


def _audited(connection: Connection, scope: Scope, start: float) -> dict[Pairing, tuple[int, Figure | None]]:
    estimator, pairing = AuditEstimator(connection, start), (samples.c.site, samples.c.model, contrasts.c.candidate)
    within = samples.c.id == contrasts.c.sample, samples.c.time >= start, estimator.offered, *scope.conditions()
    had_chance = samples.c.stratum.in_(estimator.done)
    columns = samples.c["question", "chance", "stratum", "predictions", "boxes", "labels"]
    answered = select(*pairing, *columns, contrasts.c.answer).where(*within, samples.c.answered.is_not(None), AUDITED)
    rows = defaultdict[Any, list[Any]](list)
    for row in connection.execute(answered.where(had_chance, contrasts.c.disputed > 0)):
        rows[row[:3]].append(row)
    if not rows:
        return {}
    unseen = func.coalesce(func.sum(contrasts.c.disputed / samples.c.chance).filter(~had_chance), 0)
    totals = select(*pairing, unseen, *map(func.sum, contrasts.c[Contrast._fields])).where(*within).group_by(*pairing)
    return {
        key: (len(rows[key]), _corrected(rows[key], estimator.done, Contrast(*total[4:]), total[3]))
        for total in connection.execute(totals)
        if (key := total[:3]) in rows
    }


def _corrected(rows: Sequence[Any], done: dict[int, float], whole: Contrast, unseen: float) -> Figure | None:
    import numpy as np  # a collector without audits never loads it

    from sightcheck.fleet.audits.audited_difference import SEEN, DisputeAudits, correct_difference

    parts = [(row.chance * done[row.stratum], row.answer["sums"], SEEN[row.question](row)) for row in rows]
    found = correct_difference(DisputeAudits(*map(np.array, zip(*parts, strict=True))), whole, unseen)
    return found and Figure(*found)


def candidate_routes(engine: Engine, render: Callable[..., Response]) -> APIRouter:
    router = APIRouter()

    def read(scope: Scope) -> list[SiteVerdict]:
        with engine.connect() as connection:
            return site_verdicts(connection, scope, time.time())

    @router.get("/candidates")
    def page(asked: Annotated[Scope, Query()]) -> Response:
        return render("candidates.html", verdicts=read(asked), site=asked.site, days=AUDIT_DAYS)

    @router.get("/api/candidates")
    def listed(asked: Annotated[Scope, Query()]) -> Row:
        return {"items": [each.as_json() for each in read(asked)], "next": None}

    return router
