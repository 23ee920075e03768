"""What it means when an announced trouble is no longer reported.

A new bundle, a restart, a lower floor or an accepted view can each end it on the device while nothing is any better.
So the present report is compared with the one that was announced.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from sightcheck.fleet.arrivals import Fields

CLEARLY_BETTER = 0.1
RATE_IS_BACK = 0.5
"""The share of a rare class's usual rate from which it is found again."""


class Ending(NamedTuple):
    kind: str
    cause: str | None = None


RECOVERED, NEW_VIEW = Ending("recovered"), Ending("new view")


def _of_view(then: Fields, now: Fields) -> Ending:
    return RECOVERED if now.view_id == then.view_id else NEW_VIEW


def _of_alarm(then: Fields, now: Fields) -> Ending | None:
    floor, was, new_floor = then.accuracy.floor, then.accuracy.estimate, now.accuracy.floor
    if floor is None:  # its bundle gives no estimate to go by
        return _of_view(then, now)
    if not now.accuracy.known:
        return None
    estimate, low, _ = now.accuracy.known
    if was is not None and was >= floor and estimate >= floor:  # the picture was the trouble, and not the figure
        return _of_view(then, now)
    is_same_run = (now.boot, now.model, new_floor) == (then.boot, then.model, floor)
    is_better = was is not None and (low > was or estimate >= was + CLEARLY_BETTER)
    if (is_same_run and is_better) or (estimate >= floor and (is_same_run or is_better or was is None)):
        return RECOVERED
    if new_floor is not None and new_floor < floor and estimate >= new_floor:
        return Ending("floor lowered", f"from {floor:.1%} to {new_floor:.1%}")
    return None


def _of_camera(then: Fields, now: Fields) -> Ending | None:
    """After a restart, a dead trigger takes minutes to show again."""
    return RECOVERED if now.frames or then.cause != "untriggered" else None


def _of_rate(then: Fields, now: Fields) -> Ending | None:
    rates = {name: rare.rate for name, rare in (now.rare or {}).items()}
    lost = {name: rare.usual or 0 for name, rare in (then.rare or {}).items() if rare.alarm}
    return RECOVERED if all((rates.get(name) or 0) >= RATE_IS_BACK * usual for name, usual in lost.items()) else None


ENDINGS: dict[str, Callable[[Fields, Fields], Ending | None]] = {
    "alarm": _of_alarm,
    "blind": _of_camera,
    "view": _of_view,
    "collapsed": _of_rate,
}
"""By state. Any report without trouble ends a silence."""


def ending(announced: Mapping[str, Fields], now: Fields) -> Ending | None:
    """Takes the report with which each state was announced. None while the device has not shown how it stands."""
    endings = [of_state(announced[state], now) for state, of_state in ENDINGS.items() if state in announced]
    return next((each for each in endings if each and each != RECOVERED), RECOVERED if all(endings) else None)
