"""What to do about the findings, in plain words."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from sightcheck.export.evaluation.marking import Advice, Marker
from sightcheck.export.evaluation.results import ORACLE, RAW, Evaluation, HeldFigure, would_alarm

CLOSE, FAR = 0.03, 0.05
"""An estimate is trusted if it is this close, or else holds the truth in its interval and is not this far."""
NOTABLE_ECE = 0.03


def advise(sets: list[Evaluation], marker: type[Marker]) -> list[Advice]:
    """All the advice, the most urgent first."""
    topics = _on_data, _on_monitor, _on_model, _on_confidence
    advice = [*(item for topic in topics for item in topic(sets, marker)), *marker.advise(sets)]
    return sorted(advice, key=lambda item: ["stop", "care", "good"].index(item.level))


def name_sets(sets: Sequence[Evaluation]) -> str:
    names = [f'"{each.data}"' for each in sets]
    if len(names) > 3:
        names[2:] = [f"{len(names) - 2} more sets"]
    return in_words(names)


def in_words(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def only_for(helped: Sequence[Evaluation], sets: Sequence[Evaluation]) -> str:
    """Narrows a recommendation to the sets that it helps, unless those are all."""
    return f", for images like {name_sets(helped)}" if len(helped) < len(sets) else ""


def under_floor(each: Evaluation) -> bool:
    return each.accuracy < (each.monitor.floor or 0)


def misjudged(each: Evaluation) -> bool:
    return not each.estimates or (_miss(each) > CLOSE and not _covered(each))


def advise_on_figure(name: str, figures: Sequence[tuple[Evaluation, HeldFigure]]) -> Iterator[Advice]:
    """Takes each set with a figure beside its accuracy."""
    misses = [
        (abs(own.estimate - own.truth), each, own)
        for each, own in figures
        if own.estimate is not None and own.truth is not None and not (own.low or 0) <= own.truth <= (own.high or 0)
    ]
    if wrong := [miss for miss in misses if miss[0] > CLOSE]:
        _, worst, own = max(wrong, key=lambda miss: miss[0])
        yield Advice(
            "care",
            f"Do not rely on the estimated {name} for images like {name_sets([miss[1] for miss in wrong])}.",
            f"On {name_sets([worst])} it is {own.estimate:.1%} ({own.low:.1%} to {own.high:.1%}), "
            f"and the truth is {own.truth:.1%}.",
        )


def _miss(each: Evaluation) -> float:
    return abs(each.estimates["default"] - each.accuracy)


def _covered(each: Evaluation) -> bool:
    return (each.monitor.low or 0) <= each.accuracy <= (each.monitor.high or 0)


def _on_data(sets: list[Evaluation], marker: type[Marker]) -> Iterator[Advice]:
    if copied := [each for each in sets if each.overlap]:
        yield Advice(
            "stop",
            f"Remove the calibration images from {name_sets(copied)}.",
            f"The overlap is at least {sum(each.overlap or 0 for each in copied):,} of "
            f"{sum(each.frames for each in copied):,} images. Export learnt from them, so they flatter every figure.",
        )
    if small := [each for each in sets if each.frames < marker.enough_images]:
        yield Advice(
            "care", f"Label more images for {name_sets(small)}.", f"Under {marker.enough_images} prove little."
        )
    if damaged := [each for each in sets if each.unreadable]:
        count = sum(each.unreadable for each in damaged)
        yield Advice("care", f"Check the files in {name_sets(damaged)}.", f"Unreadable, and so left out: {count:,}.")


def _on_monitor(sets: list[Evaluation], marker: type[Marker]) -> Iterator[Advice]:
    def worst(group: list[Evaluation]) -> str:
        each = max(group, key=_miss)
        said = f"{each.monitor.estimate:.1%} ({each.monitor.low:.1%} to {each.monitor.high:.1%})"
        return f"On {name_sets([each])} it says {said}, and the truth is {each.accuracy:.1%}."

    if unseen := [each for each in sets if not each.estimates]:
        reason = "It gives no estimate there, as for an empty scene. Only a camera's own view, or audits, can tell."
        yield Advice("stop", f"Do not rely on the monitor for images like {name_sets(unseen)}.", reason)
    sets = [each for each in sets if each.estimates]
    wrong = list(filter(misjudged, sets))
    rough = [each for each in sets if _miss(each) > FAR and _covered(each)]
    if wrong:
        fix = "Export again with more labelled images of this kind, and evaluate on others."
        yield Advice("stop", f"Do not rely on the monitor for images like {name_sets(wrong)}.", f"{worst(wrong)} {fix}")
    if rough:
        yield Advice("care", f"Go by the interval, not the estimate, for images like {name_sets(rough)}.", worst(rough))
    if good := [each for each in sets if marker.is_telling(each) and each not in wrong + rough]:
        miss = 100 * max(map(_miss, good))
        reason = f"Without labels, it came within {miss:.1f} points of the true {marker.accuracy_name}."
        yield Advice("good", f"Trust the monitor for images like {name_sets(good)}.", reason)


def _on_model(sets: list[Evaluation], marker: type[Marker]) -> Iterator[Advice]:
    if weak := list(filter(under_floor, sets)):
        worst = min(weak, key=lambda each: each.accuracy)
        yield Advice(
            "stop",
            f"Retrain the model before it meets images like {name_sets(weak)}.",
            f"Its {marker.accuracy_name} on {name_sets([worst])} is {worst.accuracy:.1%}, "
            f"against {worst.monitor.baseline:.1%} at export.",
        )
    if unnoticed := [each for each in weak if not would_alarm(each.monitor)]:
        reason = f"It would be raised for {len(weak) - len(unnoticed)} of the {len(weak)} sets under the floor."
        yield Advice("stop", f"Expect no alarm for images like {name_sets(unnoticed)}.", reason)


def _on_confidence(sets: list[Evaluation], marker: type[Marker]) -> Iterator[Advice]:
    gaps = [(each, each.calibration[RAW].ece, each.calibration[ORACLE].ece) for each in sets if each.calibration]
    if not (helped := [(each, raw, oracle) for each, raw, oracle in gaps if raw > NOTABLE_ECE and oracle < raw]):
        return
    better, raws, oracles = zip(*helped, strict=True)
    reason = (
        f"The model's is off by {100 * fmean(raws):.1f} points there, and sightcheck's by {100 * fmean(oracles):.1f}."
    )
    if worse := [each for each, raw, oracle in gaps if oracle > raw]:
        reason += f" On {name_sets(worse)}, the model's is closer."
    action = f"Use sightcheck's probability for each {marker.unit}, not the model's own confidence"
    yield Advice("care", f"{action}{only_for(better, sets)}.", reason)
