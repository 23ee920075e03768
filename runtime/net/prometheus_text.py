"""Figures in Prometheus's text format."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from types import SimpleNamespace
from typing import Any, NamedTuple, cast

from prometheus_client import Metric, generate_latest

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Reading(NamedTuple):
    """One sample of the metric `sightcheck_NAME`, which is a counter if its name ends in `_total`."""

    name: str
    meaning: str
    value: float | None
    labels: Mapping[str, str] = {}


def interval_readings(name: str, title: str, interval: Sequence[Any], labels: dict[str, str]) -> Iterator[Reading]:
    """`interval` is a figure's estimate, low and high."""
    yield Reading(f"{name}_estimate_ratio", f"Estimated {title} over the window.", interval[0], labels)
    yield Reading(f"{name}_low_ratio", "Low end of its 90% interval.", interval[1], labels)
    yield Reading(f"{name}_high_ratio", "High end of its 90% interval.", interval[2], labels)


def exposition(readings: Iterable[Reading]) -> str:
    """An unknown value is left out."""
    families: dict[str, list[str]] = {}
    for name, meaning, value, labels in readings:
        if value is not None:
            if name not in families:
                kind = "counter" if name.endswith("_total") else "gauge"
                families[name] = [_text(Metric(f"sightcheck_{name.removesuffix('_total')}", meaning, kind))]
            families[name].append(f"sightcheck_{name}{_label_text(*labels.items())} {float(value)!r}\n")
    return "".join(map("".join, families.values()))


@lru_cache(maxsize=2**16)
def _label_text(*labels: tuple[str, str]) -> str:
    """The library would escape each sample's labels anew, which makes a large fleet's scrape several times slower."""
    (metric := Metric("x", "", "gauge")).add_sample("x", dict(labels), 0)
    return _text(metric).split("\n")[-2].removeprefix("x").rpartition(" ")[0]


def _text(metric: Metric) -> str:
    return generate_latest(cast(Any, SimpleNamespace(collect=lambda: [metric]))).decode()
