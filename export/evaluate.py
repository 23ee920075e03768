"""`evaluate`: from a bundle and labelled sets to their figures and a report."""

from functools import partial
from pathlib import Path

from sightcheck.export.evaluation.advice import advise
from sightcheck.export.evaluation.against import OldAnswers, require_same_task
from sightcheck.export.evaluation.blind import BlindTrial
from sightcheck.export.evaluation.faults import try_faults
from sightcheck.export.evaluation.page import require_report_file, write_report
from sightcheck.export.evaluation.results import Evaluation
from sightcheck.export.evaluation.verdict import on_faults, on_sets
from sightcheck.export.options import Progress
from sightcheck.export.registry import exporter_for
from sightcheck.runtime.common.errors import SightcheckError


def evaluate_sets(
    folder: Path,
    data: list[Path],
    out: Path | None,
    progress: Progress,
    device: Path | str | None,
    against: Path | None = None,
) -> list[Evaluation]:
    if not data:
        raise SightcheckError("There is nothing to evaluate: give --data a folder or file of labelled images.")
    bundle = (trial := BlindTrial(folder, device)).bundle
    task = exporter_for(bundle.manifest.task).marker
    if out:
        require_report_file(out)
    datasets = [task.read(bundle, place) for place in data]
    if other := BlindTrial(against, device) if against else None:
        require_same_task(trial, other)
        others_sets = [task.read(other.bundle, place) for place in data]

    evaluations, exhibits = [], []
    first = task(bundle, datasets[0])
    for number, dataset in enumerate(datasets, 1):
        marker = first if number == 1 else task(bundle, dataset)
        if old := OldAnswers(other, own := others_sets[number - 1], task(other.bundle, own)) if other else None:
            old.take(marker, partial(progress, f"Evaluating set {number} with the other bundle"))
        stage = partial(progress, f"Evaluating set {number}")
        evaluations.append(latest := trial.run(dataset, marker, first, stage, old.versus if old else None))
        if out:
            exhibits.append(
                marker.exhibits() | (old.exhibits(latest.against, marker) if old and latest.against else {})
            )
    if out:
        faults = try_faults(trial, datasets[0], first, progress)
        found = {"sets": evaluations, "exhibits": exhibits, "faults": faults, "advice": advise(evaluations, task)}
        verdict = [*on_sets(evaluations, task), *on_faults(faults, task)]
        write_report(out, task.template, manifest=bundle.manifest, task=task, verdict=verdict, **found)
    return evaluations
