"""What the fleet page shows: counts, model versions side by side, and devices with the worst first."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator
from pydantic_core import from_json
from sqlalchemy import ColumnElement, Connection, Select, case, func, select

from sightcheck.fleet.alerts.mutes import muted_at
from sightcheck.fleet.health import MAX_SILENCE, STATES, UNMEASURED, State, state_at
from sightcheck.fleet.schema import devices, folded
from sightcheck.runtime.messages.figures import measure_of
from sightcheck.runtime.messages.protocol import Label

ACCURACY_COLUMNS = ("estimate", "low", "high", "baseline")


class Filter(BaseModel):
    """An empty field lets every device through. Retired devices pass only when they are asked for."""

    site: Label = ""
    model: Label = ""
    state: Annotated[Literal[State, "retired"] | None, BeforeValidator(lambda text: text or None)] = None
    name: Label = ""
    """A part of the device's name, in any case."""

    def conditions(self, now: float) -> list[ColumnElement[bool]]:
        tests = [
            (self.site, devices.c.site == self.site),
            (self.model, devices.c.model == self.model),
            (self.state, state_at(now) == self.state),
            (self.name, devices.c.folded_name.contains(folded(self.name).strip(), autoescape=True)),
            (not self.state, ~devices.c.retired),
        ]
        return [test for value, test in tests if value]


@dataclass
class Summary:
    """Several devices as one. Only current figures count, each device's alike.

    Devices that share a bundle share its bias, so their errors need not cancel. The mean of their bounds is the
    interval that holds even if all err the same way, and it does not narrow as devices are added.
    """

    states: Counter[str] = field(default_factory=Counter)
    measures: set[str] = field(default_factory=set)
    """What the devices' accuracies are, such as F1."""
    sums: Counter[str] = field(default_factory=Counter)
    counts: Counter[str] = field(default_factory=Counter)
    further: defaultdict[str, list[list[float]]] = field(default_factory=lambda: defaultdict(list))
    """For each further figure, the estimate, low and high of each device of one model version."""

    def __getitem__(self, column: str) -> float | None:
        return self.sums[column] / self.counts[column] if self.counts[column] else None

    def mean(self, figure: str) -> list[float]:
        return [sum(values) / len(values) for values in zip(*self.further[figure], strict=True)]

    @property
    def rank(self) -> float:
        """The lowest accuracy comes first. A dead camera says nothing of its model, and so does not count."""
        return math.inf if (estimate := self["estimate"]) is None else estimate


def summarise(connection: Connection, chosen: Filter, now: float) -> tuple[Summary, dict[str, Summary]]:
    """The chosen devices as a whole, and by model version with the worst first."""
    columns = devices.c[("model", "task", "figures", *ACCURACY_COLUMNS)]
    rows = select(*columns, state_at(now).label("state")).where(*chosen.conditions(now)).subquery()
    totals = [total(rows.c[name]) for name in ACCURACY_COLUMNS for total in (func.sum, func.count)]
    keys = rows.c["model", "task", "state"]
    query = select(*keys, func.count(), func.aggregate_strings(rows.c.figures, ","), *totals)
    whole, models = Summary(), dict[str, Summary]()
    for model, task, state, count, figures, *values in connection.execute(query.group_by(*keys)):
        own = models.setdefault(model, Summary())
        for summary in whole, own:
            summary.measures.add(measure_of(task))
            summary.states[state] += count
        if state not in UNMEASURED:
            for summary in whole, own:
                for name, total, known in zip(ACCURACY_COLUMNS, values[::2], values[1::2], strict=True):
                    summary.sums[name] += total or 0
                    summary.counts[name] += known
            for device in from_json(f"[{figures or ''}]"):
                for name, interval in device.items():
                    own.further[name].append(interval)
    return whole, dict(sorted(models.items(), key=lambda item: (item[1].rank, item[0])))


def device_rows(now: float) -> Select[Any]:
    """Each device's plain columns, with its state."""
    plain = [column for column in devices.c if column.name not in ("body", "max_silence")]
    return select(*plain, MAX_SILENCE.label("max_silence"), state_at(now).label("state"), muted_at(now).label("muted"))


def worst_first(chosen: Filter, now: float) -> Select[Any]:
    rank = case({state: index for index, state in enumerate(STATES)}, value=state_at(now))
    change = func.coalesce(devices.c.estimate - func.coalesce(devices.c.baseline, 1), -1)
    return device_rows(now).where(*chosen.conditions(now)).order_by(rank, change, devices.c.device)
