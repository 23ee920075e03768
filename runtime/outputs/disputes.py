"""A candidate's part in the draw for audits: the frames on which it disputes the running model's answer weigh more."""

from typing import Any

import numpy as np

from sightcheck.runtime.messages.contrast import Contrast
from sightcheck.runtime.tasks.rival import Rival

DISPUTED_ODDS = 4
"""Disputed frames get up to so many draws for each that goes to the rest, on which the corrected estimate depends."""


class Disputes:
    """Those of one slot."""

    def __init__(self) -> None:
        self._model: str | None = None
        self._sums = np.zeros(len(Contrast._fields))
        self._usual = self._spread = 0.0

    def weigh(self, usual: float, rival: Rival | None) -> float:
        """Takes the weight that the frame would have without a candidate."""
        self._usual += usual
        if rival is None:
            return usual
        self._model, self._spread = rival.model, self._spread + (spread := rival.spread)
        self._sums += rival.sums
        return usual + DISPUTED_ODDS * self._usual * spread / (self._spread or 1)

    def shared_among(self, drawn: int) -> dict[str, Any]:
        """The fields that each of the slot's samples gets."""
        return {"candidate": self._model, "candidate_sums": (self._sums / drawn).tolist()} if self._model else {}
