"""The interface between a review and a kind of question."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sightcheck.fleet.audits.screening import Standing

Rows = dict[int, Any]
"""A table's rows by id."""
Truths = dict[int, list[Any]]
"""By sample, what a trusted labeller said."""


class Outcome(NamedTuple):
    labels: list[Any]
    """As an answer has them, with None for what is unsettled."""
    evidence: list[Any] | None
    """What the estimate takes from the frame. None while it has too few answers."""
    sure: bool
    """Another answer would add little."""


@dataclass
class Jury(ABC):
    """Weighs the answers to one kind of question, in order of time."""

    answered: Sequence[Any]
    frames: Rows
    names: dict[str, list[str]]
    """The class lists, by key."""
    people: Rows
    truths: Truths
    flags: dict[int, str]
    """By labeller, what their conduct has already shown."""

    @staticmethod
    @abstractmethod
    def gold_score(labels: Any, truth: Any) -> float:
        """The share of an answer that is right."""

    @abstractmethod
    def standings(self) -> dict[int, Standing]:
        """By labeller, from their agreement with the others."""

    @abstractmethod
    def outcomes(self, counted: dict[int, list[Any]]) -> dict[int, Outcome]:
        """By sample, from its tasks whose answers count."""
