"""A bundle's manifest: what the model is, and what export measured of it."""

import json
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator, model_validator

from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.frames.resize import STRETCH, Framing
from sightcheck.runtime.frames.rules import Rules
from sightcheck.runtime.messages.choices import CalibratorName, Interpolation, Precision, Resize
from sightcheck.runtime.messages.protocol import Share
from sightcheck.runtime.messages.report import Message
from sightcheck.runtime.stats.rare_classes import Watched
from sightcheck.runtime.tasks.base import Task
from sightcheck.runtime.tasks.detection.task import Detection
from sightcheck.runtime.tasks.registry import TASKS, WITHOUT_LABELS
from sightcheck.runtime.tasks.segmentation.task import Segmentation


class HeldOut(Message):
    """How well a calibrator's confidence told right from wrong predictions, on folds that it was not fitted on."""

    ece: float
    brier: float


class HandOff(Message):
    tolerance: Share
    threshold: Share | None
    """The lowest probability to accept. None if the calibration images prove none safe: every frame is reviewed."""
    kept: Share
    bound: Share
    """With 95% confidence, the error among such kept frames is no higher."""


class Methods(Message):
    calibrator: CalibratorName = "temperature"
    calibration: dict[str, HeldOut] = {}
    reclassified_by: str | None = None
    """The calibrator that is part of the graph, and so may have changed predictions."""
    hand_off: HandOff | None = None
    companions: list[Share] = []
    """The accuracy of each."""


FORMAT = 3
MANIFEST_FILE = "manifest.json"
MAX_MANIFEST_BYTES = 16 << 20


class Preprocessing(Message):
    """The host applies the framing, and the graph the rest. `mean` and `std` are of RGB divided by 255."""

    height: int
    width: int
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    bgr: bool = False
    """Whether the model inside the graph takes blue first."""
    resize: Resize = STRETCH.resize
    crop: float = Field(default=STRETCH.crop, gt=0, le=1)
    interpolation: Interpolation = STRETCH.interpolation
    rounds_down: bool = STRETCH.rounds_down
    reduce_labels: bool = False
    """Whether masks mark unlabelled pixels with 0, and number the classes from 1."""

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, 3

    @property
    def framing(self) -> Framing:
        return Framing(self.resize, self.crop, self.interpolation, self.rounds_down)


class Measured(Message):
    images: int
    distinct_images: int | None = None
    """How many images they count as, given their near-duplicates."""
    errors: int | float | None
    """For a segmenter, the images' summed share of wrong pixels. A detector's make the accuracy its F1.

    None if the images had no labels.
    """
    temperature: float
    meta_frames: int
    left_out_error: float | None
    """The mean error to expect over 300 distinct frames, from edit families that were left out of the fit."""
    brightness: tuple[float, float]
    sharpness: tuple[float, float]
    """The two ranges hold 98% of the calibration images, as a guide for limits."""
    advice: list[str]
    accuracy_lost: float | None = None
    """Against fp32, where export converted the model."""
    mix: list[float] | None = None
    """Each class's stated share of live frames, by which `errors` is then weighted."""
    most_error: float | None = None
    """The top of that weighted error's 90% interval. It rests on few errors of the commonest class."""
    watched: list[Watched] = []
    if_reversed: dict[str, Share] = {}
    """A classifier's accuracy under each reversal that harms it, such as `mirrored`."""

    @property
    def accuracy(self) -> float:
        if self.errors is None:
            raise SightcheckError("The bundle was made without labels, and so has no accuracy: export it with --data.")
        return 1 - self.errors / self.images


class Manifest(Message):
    format: int
    model: str
    task: str
    """A name in the tasks' registry. A field of that name holds what the manifest says only of that task."""
    sha256: dict[str, str]
    """The hash of every other file in the bundle."""
    classes: list[str]
    preprocessing: Preprocessing
    taps: list[str]
    rules: Rules
    measured: Measured
    precision: Precision = "fp32"
    """A model that the user had converted is kept as it is, and counts as fp32."""
    methods: Methods = Methods()
    segmentation: Segmentation | None = None
    detection: Detection | None = None
    outputs: dict[str, list[int]] = {}
    """One frame's shape in each of the graph's outputs."""

    @property
    def task_type(self) -> type[Task]:
        return (WITHOUT_LABELS if self.measured.errors is None else TASKS)[self.task]

    @model_validator(mode="before")
    @classmethod
    def _name_task(cls, fields: Any) -> Any:
        """Bundles of release 0.2.0 and earlier do not name their task."""
        if not isinstance(fields, dict):
            return fields
        return {"task": next((name for name in TASKS if fields.get(name)), next(iter(TASKS)))} | fields

    @field_validator("task")
    @classmethod
    def _know_task(cls, task: str) -> str:
        if task not in TASKS:
            raise SightcheckError(f"The bundle is for the task {task!r}, which this sightcheck lacks: upgrade it.")
        return task


def read_manifest(folder: Path) -> Manifest:
    if (folder / MANIFEST_FILE).stat().st_size > MAX_MANIFEST_BYTES:
        raise ValueError(f"{MANIFEST_FILE} is over the limit of {MAX_MANIFEST_BYTES >> 20} MB")
    fields = json.loads((folder / MANIFEST_FILE).read_bytes())
    version = fields.get("format") if isinstance(fields, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise SightcheckError(
            f"The bundle {folder} has the newer format {version}, and this sightcheck reads {FORMAT}: upgrade it."
        )
    return Manifest.model_validate(fields)
