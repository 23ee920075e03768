"""`evaluate`: from a bundle and labelled sets to their figures and a report."""

from functools import partial
from pathlib import Path

from sightcheck.export.evaluation.advice import advise
from sightcheck.export.evaluation.blind import BlindTrial
from sightcheck.export.evaluation.faults import try_faults
from sightcheck.export.evaluation.page import require_report_file, write_report
from sightcheck.export.evaluation.results import Evaluation
from sightcheck.export.options import Progress
from sightcheck.export.registry import exporter_for
from sightcheck.runtime.common.errors import SightcheckError


def evaluate_sets(
    folder: Path, data: list[Path], out: Path | None, progress: Progress, device: Path | str | None
) -> list[Evaluation]:
    if not data:
        raise SightcheckError("There is nothing to evaluate: give --data a folder or file of labelled images.")
    bundle = (trial := BlindTrial(folder, device)).bundle
    task = exporter_for(bundle.manifest.task).marker
    if out:
        require_report_file(out)
    datasets = [task.read(bundle, place) for place in data]

    evaluations, exhibits = [], []
    first = task(bundle, datasets[0])
    for number, dataset in enumerate(datasets, 1):
        marker = first if number == 1 else task(bundle, dataset)
        evaluations.append(trial.run(dataset, marker, first, partial(progress, f"Evaluating set {number}")))
        if out:
            exhibits.append(marker.exhibits())
    if out:
        found = {"sets": evaluations, "exhibits": exhibits, "faults": try_faults(trial, datasets[0], first, progress)}
        write_report(out, task.template, manifest=bundle.manifest, task=task, advice=advise(evaluations, task), **found)
    return evaluations
