"""The verdict that opens a report: whether to ship, the faults that hurt most, and where the monitor misses them."""

from collections.abc import Iterator, Sequence

from sightcheck.export.evaluation.advice import in_words, misjudged, name_sets, under_floor
from sightcheck.export.evaluation.faults import Fault
from sightcheck.export.evaluation.marking import Advice, Level, Marker
from sightcheck.export.evaluation.results import Evaluation, would_alarm
from sightcheck.runtime.messages.contrast import Winner

WORST_NAMED = 3
COMPARISONS: dict[Winner, tuple[Level, str]] = {
    "worse": ("stop", "It is worse than"),
    "better": ("good", "It is better than"),
    "not known yet": ("care", "It is not known yet whether it is better than"),
}


def on_sets(sets: list[Evaluation], marker: type[Marker]) -> Iterator[Advice]:
    """Whether to ship, and then how it compares with the bundle behind `--against`."""
    yield whether_to_ship(sets, marker)
    for word, (level, phrase) in COMPARISONS.items():
        if own := [(each, each.against) for each in sets if each.against and each.against.verdict == word]:
            changes = [f"{100 * against.estimate:+.1f}" for _, against in own]
            yield Advice(
                level,
                f"{phrase} {own[0][1].model} on {name_sets([each for each, _ in own])}.",
                f"Its {marker.accuracy_name} differs by {in_words(changes)} points.",
            )


def whether_to_ship(sets: list[Evaluation], marker: type[Marker]) -> Advice:
    """Only real images decide, since nobody knows which synthetic faults a site will have."""
    name = marker.accuracy_name
    if weak := list(filter(under_floor, sets)):
        reason = f"Its {name} is under the alarm's floor on {len(weak)} of {len(sets)} sets."
        return Advice("stop", f"Do not ship it for images like {name_sets(weak)}.", reason)
    if worse := [each for each in sets if each.against and each.against.verdict == "worse"]:
        reason = f"Its {name} is lower than the other bundle's by more than chance explains."
        return Advice("stop", f"Do not ship it for images like {name_sets(worse)}.", reason)
    if not (telling := list(filter(marker.is_telling, sets))):
        reason = f"That takes a set of {marker.enough_images} images or more that export has not seen."
        return Advice("care", "It is too early to say whether to ship it.", reason)
    if wrong := list(filter(misjudged, sets)):
        reason = f"Its {name} is above the floor, but the monitor misjudges it on {name_sets(wrong)}."
        return Advice("care", "Ship it only with audits.", reason)
    reason = f"Its {name} is above the floor there, and the truth is near the estimate or inside its interval."
    return Advice("good", f"Ship it for images like {name_sets(telling)}.", reason)


def on_faults(faults: Sequence[Fault], marker: type[Marker]) -> Iterator[Advice]:
    """Takes the unedited sample, and then the faults from the most harmful."""
    if not faults[1:]:
        return
    clean, harmful = faults[0], [fault for fault in faults[1:] if fault.is_harmful]
    if not harmful:
        reason = f"The worst, {faults[1].name}, leaves {faults[1].accuracy:.0%}."
        yield Advice("good", f"No synthetic fault takes its {marker.accuracy_name} under the floor.", reason)
        return
    worst = harmful[:WORST_NAMED]
    yield Advice(
        "care",
        f"It is hurt most by {in_words([fault.name for fault in worst])}.",
        f"Its {marker.accuracy_name} goes from {clean.accuracy:.0%} to "
        f"{in_words([f'{fault.accuracy:.0%}' for fault in worst])}. "
        f"Of {len(faults) - 1} synthetic faults, {len(harmful)} leave it under the floor.",
    )
    missed = [fault for fault in harmful if not would_alarm(fault.monitor)]
    understated = [fault for fault in harmful if would_alarm(fault.monitor) and fault.is_understated]
    if missed:
        yield Advice("stop", f"The monitor raises no alarm for {len(missed)} of the {len(harmful)}.", _figures(missed))
    if understated:
        action = f"The monitor raises its alarm for {len(understated)} of the {len(harmful)}, but understates the loss."
        yield Advice("care", action, _figures(understated))
    if not missed + understated:
        yield Advice("good", "The monitor raises its alarm for all of those.", "It understates none of them.")


def _figures(faults: Sequence[Fault]) -> str:
    def told(fault: Fault) -> str:
        said = "no estimate" if fault.monitor.estimate is None else f"{fault.monitor.estimate:.0%} estimated"
        return f"{fault.name} ({fault.accuracy:.0%} true, {said})"

    rest = len(faults) - WORST_NAMED
    return f"See {in_words([*map(told, faults[:WORST_NAMED]), *[f'{rest} more in the last table'] * (rest > 0)])}."
