"""The advice that `evaluate` gives for a detector alone."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from sightcheck.export.detection.results import AtThreshold, BoxEvaluation
from sightcheck.export.evaluation.advice import advise_on_figure, name_sets, only_for
from sightcheck.export.evaluation.marking import Advice

ENOUGH_OBJECTS = 100
"""With fewer, the best threshold is mostly luck."""
WORTHWHILE = 0.02
"""The gain in F1 for which another threshold is advised."""
FEW_FOUND, CLASS_OBJECTS = 0.5, 20
"""A class is weak if its recall is under this share of the others', on at least so many objects."""


def advise_on_boxes(sets: Sequence[BoxEvaluation]) -> Iterator[Advice]:
    for topic in _on_threshold, _on_figures, _on_classes:
        yield from topic(sets)


def _on_threshold(sets: Sequence[BoxEvaluation]) -> Iterator[Advice]:
    if sum(each.detection.objects for each in sets) < ENOUGH_OBJECTS:
        return
    # Each set stands for a condition, and so weighs the same.
    columns = zip(*(each.detection.thresholds for each in sets), strict=True)
    curve = {column[0].threshold: _means(column) for column in columns}
    now, best = sets[0].detection.threshold, max(curve, key=lambda threshold: curve[threshold]["F1"])
    if curve[best]["F1"] - curve[now]["F1"] >= WORTHWHILE:
        gains = [(each, _f1_by_threshold(each)[best] - _f1_by_threshold(each)[now]) for each in sets]
        changes = ", ".join(f"{name} from {curve[now][name]:.1%} to {value:.1%}" for name, value in curve[best].items())
        reason = f"{'Over all sets, that' if len(sets) > 1 else 'That'} takes {changes}."
        if harmed := [each for each, gain in gains if gain < 0]:
            reason += f" It lowers F1 on {name_sets(harmed)}."
        scope = only_for([each for each, gain in gains if gain > 0], sets)
        yield Advice("care", f"Export with --threshold {best:g}, in place of {now:g}{scope}.", reason)
    elif curve[now]["F1"]:
        reason = f"No other gains {100 * WORTHWHILE:.0f} points of F1"
        if odd := [each for each in sets if max((f1 := _f1_by_threshold(each)).values()) - f1[now] >= WORTHWHILE]:
            reason += f" over all sets, though one does on {name_sets(odd)}"
        yield Advice(
            "good", f"Keep the threshold of {now:g}.", f"{reason}. A lower one gives fewer misses and more false boxes."
        )


def _f1_by_threshold(each: BoxEvaluation) -> dict[float, float]:
    return {row.threshold: row.f1 or 0 for row in each.detection.thresholds}


def _means(rows: Sequence[AtThreshold]) -> dict[str, float]:
    names = "F1", "precision", "recall"
    return {name: fmean(getattr(row, name.lower()) or 0 for row in rows) for name in names}


def _on_figures(sets: Sequence[BoxEvaluation]) -> Iterator[Advice]:
    for name in "precision", "recall":
        yield from advise_on_figure(name, [(each, getattr(each.detection, name)) for each in sets])


def _on_classes(sets: Sequence[BoxEvaluation]) -> Iterator[Advice]:
    for each in sets:
        found = each.detection
        if found.unlisted:
            yield Advice(
                "care",
                f"List all the watched classes in the labels of {name_sets([each])}.",
                f"The model reported {', '.join(found.unlisted[:5])}, which only the estimates count.",
            )
        weak = [
            f"{name} ({own.recall.truth:.0%} of {own.objects:,})"
            for name, own in found.classes.items()
            if own.objects >= CLASS_OBJECTS and (own.recall.truth or 0) < FEW_FOUND * (found.recall.truth or 0)
        ]
        if weak:
            reason = f"It finds {found.recall.truth:.0%} of all objects, but less of {', '.join(weak[:5])}."
            yield Advice(
                "care", f"Train on more examples of the classes that it misses in {name_sets([each])}.", reason
            )
