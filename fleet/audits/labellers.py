"""Labellers and their tokens."""

import hashlib
import secrets
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict
from sqlalchemy import Connection, select

from sightcheck.fleet.arrivals import Name
from sightcheck.fleet.audits.schema import labellers, samples, tasks

Overrule = Literal["cleared", "barred"]


class NewLabeller(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: Name
    job: Literal["audit", "training"] = "audit"
    """Audits are blind. Training shows the model's pre-labels, and never counts towards accuracy."""
    trusted: bool = False
    """Their answers are taken as true, and serve as gold tasks for the others."""


def add_labeller(connection: Connection, new: NewLabeller) -> tuple[int, str]:
    """Returns the id, and the token, which is not stored."""
    row = new.model_dump() | {"tasks": 0}
    labeller: int = connection.execute(labellers.insert().returning(labellers.c.id), row).scalar_one()
    return labeller, renew_token(connection, labeller)


def renew_token(connection: Connection, labeller: int) -> str:
    token = secrets.token_urlsafe(24)
    connection.execute(labellers.update().where(labellers.c.id == labeller).values(token=_hash(token.encode())))
    return token


def find_labeller(connection: Connection, token: bytes) -> Any:
    return connection.execute(select(labellers).where(labellers.c.token == _hash(token))).first()


def overrule(connection: Connection, labeller: int, decision: Overrule | None) -> None:
    theirs = select(tasks.c.sample).where(tasks.c.labeller == labeller, tasks.c.answered.is_not(None))
    connection.execute(samples.update().where(samples.c.id.in_(theirs)).values(pending=True))
    connection.execute(labellers.update().where(labellers.c.id == labeller).values(overrule=decision))


def answers_count(labeller: Any, flag: str | None) -> bool:
    """An operator's decision outranks a flag."""
    return bool(labeller.overrule == "cleared" if labeller.overrule else not flag)


def _hash(token: bytes) -> str:
    return hashlib.sha256(token).hexdigest()
