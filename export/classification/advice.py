"""What `evaluate` advises on handing a classifier's frames to a person."""

import math
from collections.abc import Callable, Iterator
from itertools import compress

from sightcheck.export.evaluation.advice import name_sets
from sightcheck.export.evaluation.marking import Advice
from sightcheck.export.evaluation.results import SUREST, Evaluation
from sightcheck.runtime.common.wilson import NORMAL_90

WORTH_DEFERRING = 0.75
"""Handing frames over is advised if it leaves less than this share of the error."""


def on_hand_off(sets: list[Evaluation], is_telling: Callable[[Evaluation], bool]) -> Iterator[Advice]:
    def excess(each: Evaluation) -> float:
        """The excess of the accepted frames' error over the tolerance, in standard errors."""
        rule = each.accepted["hand-off"]
        return ((rule.error or 0) - tolerance) * math.sqrt(rule.share * each.frames / (tolerance * (1 - tolerance)))

    if "hand-off" not in sets[0].accepted:
        return
    tolerance, shares = sets[0].accepted["hand-off"].tolerance or 0, [each.accepted["hand-off"].share for each in sets]
    if not any(shares):
        yield Advice("care", "Export with a larger --tolerance.", f"At {tolerance:.1%} the hand-off accepts no frame.")
        return
    worst = max(compress(sets, shares), key=excess)
    span = " to ".join(dict.fromkeys(f"{share:.0%}" for share in (min(shares), max(shares))))
    error = worst.accepted["hand-off"].error
    found = f"It accepts {span} of frames. On {name_sets([worst])}, {error:.1%} of those are wrong"
    if excess(worst) > NORMAL_90:
        yield Advice("care", f"Do not count on the hand-off's tolerance of {tolerance:.1%} everywhere.", f"{found}.")
    elif any(map(is_telling, compress(sets, shares))):
        chance = ", which chance can explain" if excess(worst) > 0 else ""
        yield Advice("good", f"Keep the hand-off at its tolerance of {tolerance:.1%}.", f"{found}{chance}.")


def on_deferring(sets: list[Evaluation]) -> Iterator[Advice]:
    worst = min(sets, key=lambda each: each.accuracy)
    rule, error = worst.accepted.get(SUREST), 1 - worst.accuracy
    if rule and "hand-off" not in worst.accepted and (rule.error or 0) < WORTH_DEFERRING * error:
        yield Advice(
            "care",
            "If mistakes are costly, hand doubtful frames to a person: export with --tolerance.",
            f"Handing over {1 - rule.share:.0%} of {name_sets([worst])} "
            f"cuts the error from {error:.1%} to {rule.error:.1%}.",
        )
