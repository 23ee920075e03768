"""`approve`: records a condition from unlabelled frames."""

import math
from contextlib import closing
from pathlib import Path

import numpy as np

from sightcheck.kernels.window import BROKEN, LOOKS, RESIDUAL
from sightcheck.runtime.backend import usable_cores
from sightcheck.runtime.batch import infer_all
from sightcheck.runtime.bundle import Bundle, load_bundle
from sightcheck.runtime.conditions import MAX_CONDITIONS, MAX_NAME_LENGTH, Record, conditions_folder
from sightcheck.runtime.disk import write_whole
from sightcheck.runtime.errors import SightcheckError
from sightcheck.runtime.folder_names import folder_name
from sightcheck.runtime.idle.options import Counting
from sightcheck.runtime.live import open_source
from sightcheck.runtime.oracle import Oracle
from sightcheck.runtime.recordings import frames_of
from sightcheck.runtime.shift import find_cause, rare_residual
from sightcheck.runtime.span import Span
from sightcheck.runtime.window import Window

LEAST_SCENES = 30
MOST_FRAMES = 10_000


def approve_condition(
    folder: Path,
    spec: str,
    name: str,
    state: Path | str | None,
    seconds: float,
    counting: Counting,
) -> Path:
    """The file that it wrote, in place of any earlier one of that name."""
    if not (0 < len(name := name.strip()) <= MAX_NAME_LENGTH and name.isprintable()):
        raise SightcheckError(f"Give --name 1 to {MAX_NAME_LENGTH} printable characters, such as night.")
    bundle = load_bundle(folder)
    path = conditions_folder(state, bundle) / f"{folder_name(name)}.json"
    if len(set(path.parent.glob("*.json")) - {path}) >= MAX_CONDITIONS:
        raise SightcheckError(f"{path.parent} holds {MAX_CONDITIONS} conditions already: delete one.")
    source, backend = open_source(spec), bundle.cpu_backend(1)
    empty, oracle = (
        counting.load(backend.image_shape),
        Oracle(bundle, Span(MOST_FRAMES, math.inf), 0),
    )
    with closing(infer_all(backend, frames_of(source, seconds), usable_cores(), empty)) as batches:
        for batch in batches:
            if batch.frames:
                oracle.observe(batch)
    record = _describe(oracle.window, bundle, name, source.name)

    write_whole(path, f"{record.model_dump_json()}\n".encode())
    return path


def _describe(window: Window, bundle: Bundle, name: str, source: str) -> Record:
    summary = window.summary()
    if summary is None or summary.effective_frames < LEAST_SCENES:
        scenes = round(summary.effective_frames) if summary else 0
        raise SightcheckError(
            f"{source} shows {scenes} distinct scenes: record at least {LEAST_SCENES}, and a few hundred if you can."
        )
    rows, residual = window.rows(), summary.means[RESIDUAL:BROKEN]
    mean, covariance = summary.embedding_moments
    variances, directions = np.linalg.eigh(covariance)
    reference = bundle.tables.reference._replace(
        images=round(summary.effective_frames),
        looks=summary.means[LOOKS:RESIDUAL],
        look_spread=rows[:, LOOKS:RESIDUAL].std(0),
        class_shares=summary.class_shares,
        embedding_mean=mean,
        embedding_root=directions * np.sqrt(variances.clip(0)) @ directions.T,
        rare_residual=rare_residual(rows[:, RESIDUAL:BROKEN] - residual),
    )
    if cause := find_cause(summary, reference, 1, residual):
        raise SightcheckError(
            f"{source} is {cause}, by a rule that approval does not lift: fix the camera or the rule."
        )
    numbers = {field: np.asarray(value).tolist() for field, value in reference._asdict().items()}
    return Record(name=name, model=bundle.manifest.model, residual=residual.tolist(), reference=numbers)
