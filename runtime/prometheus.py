"""Prometheus's text format."""

from collections.abc import Mapping

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def labels(values: Mapping[str, str]) -> str:
    return "{" + ",".join(f'{name}="{value.translate(ESCAPES)}"' for name, value in values.items()) + "}"


def family(name: str, meaning: str, samples: Mapping[str, float | None]) -> str:
    """`samples` are keyed by their `labels`. An unknown value is left out."""
    lines = "".join(f"sightcheck_{name}{key} {value:.15g}\n" for key, value in samples.items() if value is not None)
    kind = "counter" if name.endswith("_total") else "gauge"
    return lines and f"# HELP sightcheck_{name} {meaning}\n# TYPE sightcheck_{name} {kind}\n{lines}"


def single(name: str, meaning: str, value: float | None) -> str:
    return family(name, meaning, {"": value})


def labelled(name: str, meaning: str, label: str, values: Mapping[str, float]) -> str:
    return family(name, meaning, {labels({label: key}): value for key, value in values.items()})
