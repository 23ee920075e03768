"""How far a model that was exported without labels has come towards a full bundle."""

import re
import shlex
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from sightcheck.fleet.audits.schema import images, samples

ENOUGH = 100
CLASS_LIST = "model-classes.txt"
"""What `audit labels` writes beside the images."""


class FirstLabels(NamedTuple):
    drawn: int
    labelled: int
    wanted: int
    command: str | None
    """Once there are enough."""


def first_labels(connection: Connection, model: str) -> FirstLabels:
    counts = select(func.count(), func.count().filter(samples.c.answered.is_not(None), samples.c.wanted.is_(None)))
    stored = counts.join_from(samples, images, images.c.sample == samples.c.id).where(samples.c.model == model)
    drawn, labelled = connection.execute(stored).one()
    return FirstLabels(drawn, labelled, ENOUGH, _command(connection, model) if labelled >= ENOUGH else None)


def _command(connection: Connection, model: str) -> str:
    """A device chose the model's name, so it is quoted, and cannot pass for an option or lead to another folder."""
    url, stem = connection.engine.url, re.sub(r"[/\\]", "_", model.rpartition("-")[0])
    # A server's URL holds a password, so it is left to the collector's own settings.
    database = [f"--db={url}"] if connection.dialect.name == "sqlite" else []
    labels = ["audit", "labels", *database, f"--version={model}", "--out=labels"]
    export = ["export", f"./{stem}.onnx", "--data=labels", f"--classes=labels/{CLASS_LIST}", "--out=full-bundle"]
    return " && ".join(shlex.join(["sightcheck", *words]) for words in (labels, export))
