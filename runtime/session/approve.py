"""`approve`: records a condition from unlabelled frames."""

import math
from contextlib import closing
from pathlib import Path

import numpy as np

from sightcheck.kernels.window import BROKEN, IMAGE_STATS, RESIDUAL
from sightcheck.runtime.backends.batch import infer_all
from sightcheck.runtime.bundle.files import Bundle
from sightcheck.runtime.bundle.tables import stored_name
from sightcheck.runtime.common.disk import write_whole
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.folders import folder_name
from sightcheck.runtime.frames.live_source import frames_of, open_source
from sightcheck.runtime.oracle.approved_conditions import (
    MAX_CONDITIONS,
    MAX_NAME_LENGTH,
    ConditionFile,
    conditions_folder,
)
from sightcheck.runtime.session.loaded_model import LoadedModel
from sightcheck.runtime.session.options import ApproveOptions, ModelOptions
from sightcheck.runtime.stats.shift import find_cause, rare_residual
from sightcheck.runtime.stats.window import Window
from sightcheck.runtime.stats.window_limits import WindowLimits

LEAST_SCENES = 30
MOST_FRAMES = 10_000


def approve_condition(folder: Path, spec: str, name: str, options: ApproveOptions) -> Path:
    """Returns the file that it wrote, in place of any earlier one of that name."""
    if not (0 < len(name := name.strip()) <= MAX_NAME_LENGTH and name.isprintable()):
        raise SightcheckError(f"Give --name 1 to {MAX_NAME_LENGTH} printable characters, such as night.")
    model = LoadedModel.open(folder, ModelOptions.within(options))
    path = conditions_folder(options.state, model.bundle) / f"{folder_name(name)}.json"
    if len(set(path.parent.glob("*.json")) - {path}) >= MAX_CONDITIONS:
        raise SightcheckError(f"{path.parent} holds {MAX_CONDITIONS} conditions already: delete one.")
    source, background = open_source(spec), model.new_background()
    stream = model.new_stream(WindowLimits(MOST_FRAMES, math.inf), background, with_approved=False)
    with closing(infer_all(model.backend, frames_of(source, options.seconds), background)) as batches:
        for batch in batches:
            stream.observe(batch, with_results=False)
    record = _describe(stream.oracle.window, model.bundle, name, source.name)
    write_whole(path, f"{record.model_dump_json()}\n".encode())
    return path


def _describe(window: Window, bundle: Bundle, name: str, source: str) -> ConditionFile:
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
        image_stats=summary.means[IMAGE_STATS:RESIDUAL],
        image_stat_spread=rows[:, IMAGE_STATS:RESIDUAL].std(0),
        class_shares=summary.class_shares,
        embedding_mean=mean,
        embedding_root=directions * np.sqrt(variances.clip(0)) @ directions.T,
        rare_residual=rare_residual(rows[:, RESIDUAL:BROKEN] - residual),
    )
    if cause := find_cause(summary, reference, 1, residual):
        raise SightcheckError(
            f"{source} is {cause}, by a rule that approval does not lift: fix the camera or the rule."
        )
    numbers = {stored_name(field): np.asarray(value).tolist() for field, value in reference._asdict().items()}
    return ConditionFile(name=name, model=bundle.manifest.model, residual=residual.tolist(), reference=numbers)
