"""What to do about the findings, in plain words."""

import math
from collections.abc import Iterator
from itertools import compress
from statistics import fmean
from typing import Literal, NamedTuple

from sightcheck.export.evaluation.results import ORACLE, RAW, SUREST, Evaluation
from sightcheck.runtime.common.wilson import NORMAL_90

CLOSE, FAR = 0.03, 0.05
"""An estimate is trusted if it is this close, or else holds the truth in its interval and is not this far."""
ENOUGH_IMAGES = {"frame": 100, "pixel": 20}
"""A mask says more than one label."""
FLATTERING_OVERLAP = 0.02
NOTABLE_ECE = 0.03
WORTH_DEFERRING = 0.75
"""Handing frames over is advised if it leaves less than this share of the error."""


class Advice(NamedTuple):
    level: Literal["good", "care", "stop"]
    action: str
    reason: str


def advise(sets: list[Evaluation]) -> list[Advice]:
    """The most urgent first."""
    topics = _on_data, _on_monitor, _on_miou, _on_model, _on_confidence, _on_hand_off, _on_deferring
    advice = [item for topic in topics for item in topic(sets)]
    return sorted(advice, key=lambda item: ["stop", "care", "good"].index(item.level))


def _names(sets: list[Evaluation]) -> str:
    names = [f'"{each.data}"' for each in sets]
    if len(names) > 3:
        names[2:] = [f"{len(names) - 2} more sets"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _miss(each: Evaluation) -> float:
    return abs(each.estimates["default"] - each.accuracy)


def _covered(each: Evaluation) -> bool:
    return (each.monitor.low or 0) <= each.accuracy <= (each.monitor.high or 0)


def _is_telling(each: Evaluation) -> bool:
    """Any set can give a warning, but it takes enough new images to give an assurance."""
    return each.frames >= ENOUGH_IMAGES[each.unit] and (each.overlap or 0) < FLATTERING_OVERLAP * each.frames


def _on_data(sets: list[Evaluation]) -> Iterator[Advice]:
    enough = ENOUGH_IMAGES[sets[0].unit]
    if copied := [each for each in sets if each.overlap]:
        yield Advice(
            "stop",
            f"Remove the calibration images from {_names(copied)}.",
            f"The overlap is at least {sum(each.overlap or 0 for each in copied):,} of "
            f"{sum(each.frames for each in copied):,} images. Export learnt from them, so they flatter every figure.",
        )
    if small := [each for each in sets if each.frames < enough]:
        yield Advice("care", f"Label more images for {_names(small)}.", f"Under {enough} prove little.")
    if strange := [each for each in sets if each.foreign]:
        yield Advice(
            "care",
            f"Check that the masks of {_names(strange)} number the classes as the model does.",
            f"Up to {max(each.foreign or 0 for each in strange):.1%} of a set's pixels have a number beyond the "
            "model's classes. They are taken for foreign objects, and left out of accuracy, IoU and calibration.",
        )
    if damaged := [each for each in sets if each.unreadable]:
        count = sum(each.unreadable for each in damaged)
        yield Advice("care", f"Check the files in {_names(damaged)}.", f"Unreadable, and so left out: {count:,}.")


def _on_monitor(sets: list[Evaluation]) -> Iterator[Advice]:
    def worst(group: list[Evaluation]) -> str:
        each = max(group, key=_miss)
        said = f"{each.monitor.estimate:.1%} ({each.monitor.low:.1%} to {each.monitor.high:.1%})"
        return f"On {_names([each])} it says {said}, and the truth is {each.accuracy:.1%}."

    wrong = [each for each in sets if _miss(each) > CLOSE and not _covered(each)]
    rough = [each for each in sets if _miss(each) > FAR and _covered(each)]
    if wrong:
        fix = "Export again with more labelled images of this kind, and evaluate on others."
        yield Advice("stop", f"Do not rely on the monitor for images like {_names(wrong)}.", f"{worst(wrong)} {fix}")
    if rough:
        yield Advice("care", f"Go by the interval, not the estimate, for images like {_names(rough)}.", worst(rough))
    if good := [each for each in sets if _is_telling(each) and each not in wrong + rough]:
        reason = f"Without labels, it came within {100 * max(map(_miss, good)):.1f} points of the true accuracy."
        yield Advice("good", f"Trust the monitor for images like {_names(good)}.", reason)


def _on_miou(sets: list[Evaluation]) -> Iterator[Advice]:
    figures = [(abs((each.miou.estimate or 0) - each.miou.truth), each, each.miou) for each in sets if each.miou]
    outside = [(miss, each, m) for miss, each, m in figures if not (m.low or 0) <= m.truth <= (m.high or 0)]
    if wrong := [figure for figure in outside if figure[0] > CLOSE]:
        _, worst, miou = max(wrong, key=lambda figure: figure[0])
        yield Advice(
            "care",
            f"Do not rely on the estimated mIoU for images like {_names([figure[1] for figure in wrong])}.",
            f"On {_names([worst])} it is {miou.estimate:.1%} ({miou.low:.1%} to {miou.high:.1%}), "
            f"and the truth is {miou.truth:.1%}.",
        )


def _on_model(sets: list[Evaluation]) -> Iterator[Advice]:
    if weak := [each for each in sets if each.accuracy < each.monitor.floor]:
        worst = min(weak, key=lambda each: each.accuracy)
        yield Advice(
            "stop",
            f"Retrain the model before it meets images like {_names(weak)}.",
            f"It is right on {worst.accuracy:.1%} of {'the pixels of ' if worst.miou else ''}{_names([worst])}, "
            f"against {worst.monitor.baseline:.1%} at export. "
            f"The monitor {'raises' if worst.monitor.alarm else 'does not raise'} its alarm there.",
        )


def _on_confidence(sets: list[Evaluation]) -> Iterator[Advice]:
    raw, oracle = (fmean(each.calibration[name].ece for each in sets) for name in (RAW, ORACLE))
    if raw > NOTABLE_ECE and oracle < raw:
        yield Advice(
            "care",
            f"Use sightcheck's probability for each {sets[0].unit}, not the model's own confidence.",
            f"The model's is off by {100 * raw:.1f} points on average, and sightcheck's by {100 * oracle:.1f}.",
        )


def _on_hand_off(sets: list[Evaluation]) -> Iterator[Advice]:
    def excess(each: Evaluation) -> float:
        """Of the accepted frames' error over the tolerance, in standard errors."""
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
    found = (
        f"It accepts {span} of frames. On {_names([worst])}, {worst.accepted['hand-off'].error:.1%} of those are wrong"
    )
    if excess(worst) > NORMAL_90:
        yield Advice("care", f"Do not count on the hand-off's tolerance of {tolerance:.1%} everywhere.", f"{found}.")
    elif any(map(_is_telling, compress(sets, shares))):
        chance = ", which chance can explain" if excess(worst) > 0 else ""
        yield Advice("good", f"Keep the hand-off at its tolerance of {tolerance:.1%}.", f"{found}{chance}.")


def _on_deferring(sets: list[Evaluation]) -> Iterator[Advice]:
    worst = min(sets, key=lambda each: each.accuracy)
    rule, error = worst.accepted.get(SUREST), 1 - worst.accuracy
    if rule and "hand-off" not in worst.accepted and (rule.error or 0) < WORTH_DEFERRING * error:
        yield Advice(
            "care",
            "If mistakes are costly, hand doubtful frames to a person: export with --tolerance.",
            f"Handing over {1 - rule.share:.0%} of {_names([worst])} "
            f"cuts the error from {error:.1%} to {rule.error:.1%}.",
        )
