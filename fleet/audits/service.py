"""The thread that reviews new answers, looks for disagreements and deletes old images."""

import logging
import threading
import time
from contextlib import AbstractContextManager
from functools import partial

from sqlalchemy import Engine, select
from sqlalchemy.exc import DBAPIError

from sightcheck.fleet.audits.intake import delete_images
from sightcheck.fleet.audits.schema import samples
from sightcheck.fleet.database import first_line
from sightcheck.runtime.common.clock import DAY
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.threads import in_background
from sightcheck.runtime.common.warn_once import WarnOnce

log = logging.getLogger(__name__)

LOOK_SECONDS = 0.5
REST = 9
"""A step rests this many times as long as it took, so that reports keep most of the collector's time."""
RECHECK_SECONDS = 900.0
"""Even without new answers, as mutes end and audits age."""


def auditing(engine: Engine, keep_days: float) -> AbstractContextManager[threading.Thread]:
    if not keep_days > 0:
        raise SightcheckError(f"--keep-images-days is {keep_days}: give a number above 0.")
    return in_background("audits", partial(_work, engine, keep_days))


def _work(engine: Engine, keep_days: float, stop: threading.Event) -> None:
    next_review = next_test = recheck = 0.0
    untested, warn = False, WarnOnce(log)
    while not stop.wait(LOOK_SECONDS):
        try:
            delete_images(engine, time.time() - keep_days * DAY)
            began = time.monotonic()
            news = samples.c.pending if began < recheck else samples.c.answered.is_not(None)
            with engine.connect() as connection:
                due = began >= next_review and connection.scalar(select(samples.c.id).where(news).limit(1))
            if due:
                from sightcheck.fleet.audits.review import review

                began = time.monotonic()
                review(engine)
                untested, recheck, next_review = True, began + RECHECK_SECONDS, _rested(began)
            if untested and time.monotonic() >= next_test:
                from sightcheck.fleet.audits.disagreement import announce_disagreements

                began = time.monotonic()
                announce_disagreements(engine, time.time())
                untested, next_test = False, _rested(began)
            warn.reset()
        except DBAPIError as error:
            recheck = 0.0
            warn("Audits cannot use the database (%s). Retrying.", first_line(error), about=first_line(error))


def _rested(began: float) -> float:
    return time.monotonic() + REST * (time.monotonic() - began)
