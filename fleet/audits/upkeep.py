"""The audits' background work: reviewing new answers, testing for disagreements and deleting old images."""

import time

from sqlalchemy import Engine, select

from sightcheck.fleet.audits.intake import delete_images
from sightcheck.fleet.audits.schema import samples
from sightcheck.runtime.common.clock import DAY

UPKEEP_SECONDS = 0.5
REST = 9
"""A review or a test rests this many times as long as it took, so that reports keep most of the collector's time."""
RECHECK_SECONDS = 900.0
"""A review is due this often even without new answers, as mutes end and audits age."""


class AuditUpkeep:
    def __init__(self, engine: Engine, keep_days: float) -> None:
        self._engine, self._keep_seconds = engine, keep_days * DAY
        self._next_review = self._next_test = self._recheck = 0.0
        self._untested = False

    def step(self) -> None:
        delete_images(self._engine, time.time() - self._keep_seconds)
        news = samples.c.pending if time.monotonic() < self._recheck else samples.c.answered.is_not(None)
        with self._engine.connect() as connection:
            due = time.monotonic() >= self._next_review and connection.scalar(select(samples.c.id).where(news).limit(1))
        if due:
            from sightcheck.fleet.audits.review import review

            began, self._recheck = time.monotonic(), 0.0  # a review that fails has already cleared `pending`
            review(self._engine)
            self._untested, self._recheck, self._next_review = True, began + RECHECK_SECONDS, _rested(began)
        if self._untested and time.monotonic() >= self._next_test:
            from sightcheck.fleet.audits.disagreement import announce_disagreements

            began = time.monotonic()
            announce_disagreements(self._engine, time.time())
            self._untested, self._next_test = False, _rested(began)


def _rested(began: float) -> float:
    return time.monotonic() + REST * (time.monotonic() - began)
