"""Figures in Prometheus's text format."""

from collections.abc import Iterable, Mapping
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


def exposition(readings: Iterable[Reading]) -> str:
    """An unknown value is left out."""
    metrics: dict[str, Metric] = {}
    for name, meaning, value, labels in readings:
        if value is not None:
            if name not in metrics:
                kind = "counter" if name.endswith("_total") else "gauge"
                metrics[name] = Metric(f"sightcheck_{name.removesuffix('_total')}", meaning, kind)
            metrics[name].add_sample(f"sightcheck_{name}", dict(labels), value)
    return generate_latest(cast(Any, SimpleNamespace(collect=metrics.values))).decode()
