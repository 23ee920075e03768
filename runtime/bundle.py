"""The bundle: a folder that holds all a device needs."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar, get_args, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from sightcheck.kernels.context import ClassTables
from sightcheck.kernels.invariants import Tree
from sightcheck.kernels.judge import Judge
from sightcheck.kernels.scenes import Standard
from sightcheck.kernels.window import Axes
from sightcheck.runtime.backend import Backend, Mapping, open_session
from sightcheck.runtime.classification import Classifier
from sightcheck.runtime.errors import SightcheckError, first_problem
from sightcheck.runtime.estimator import ErrorModel
from sightcheck.runtime.framing import STRETCH, Framing, Interpolation, Resize
from sightcheck.runtime.methods.record import Methods, PixelCalibratorName
from sightcheck.runtime.rare import Watched
from sightcheck.runtime.rules import Rules
from sightcheck.runtime.segmentation import Segmenter, SegmenterTables
from sightcheck.runtime.shift import Reference
from sightcheck.runtime.task import Task

FORMAT = 2
MANIFEST_FILE, MODEL_FILE, TABLES_FILE = "manifest.json", "model.onnx", "tables.onnx"
MAX_MANIFEST_BYTES = 16 << 20
TENSORRT_EXTRA = "tensorrt"
"""An int8 model in the form that TensorRT takes."""

Precision = Literal["fp32", "fp16", "int8"]
Group = TypeVar("Group")


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Preprocessing(Record):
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


class Measured(Record):
    images: int
    distinct_images: int | None = None
    """What they count as, given their near-duplicates."""
    errors: int | float
    """For a segmenter, the images' summed share of wrong pixels."""
    temperature: float
    meta_frames: int
    left_out_error: float
    """The mean error to expect over 300 distinct frames, from edit families that were left out of the fit."""
    brightness: tuple[float, float]
    sharpness: tuple[float, float]
    """These two hold 98% of the calibration images, as a guide for limits."""
    advice: list[str]
    accuracy_lost: float | None = None
    """Against fp32, where export converted the model."""
    mix: list[float] | None = None
    """Each class's stated share of live frames, by which `errors` is then weighted."""
    most_error: float | None = None
    """The top of that weighted error's 90% interval. It rests on few errors of the commonest class."""
    watched: list[Watched] = []

    @property
    def accuracy(self) -> float:
        return 1 - self.errors / self.images


class Segmentation(Record):
    calibrator: PixelCalibratorName
    held_out_nll: dict[str, float]
    """Of each calibrator, on clean and edited images alike."""
    miou: float
    """On the calibration images."""


class Manifest(Record):
    format: int
    model: str
    sha256: dict[str, str]
    """Of every other file in the bundle."""
    classes: list[str]
    preprocessing: Preprocessing
    taps: list[str]
    rules: Rules
    measured: Measured
    precision: Precision = "fp32"
    """A model that the user had converted is kept as it is, and counts as fp32."""
    methods: Methods = Methods()
    segmentation: Segmentation | None = None
    outputs: dict[str, list[int]] = {}
    """One frame's shape in each of the graph's outputs."""


class Tables(NamedTuple):
    """Each field of each group is one output of the tables' graph, named `group.field`."""

    standard: Standard
    classes: ClassTables | SegmenterTables
    """The task's own."""
    judge: Judge
    tree: Tree
    axes: Axes
    reference: Reference
    error_model: ErrorModel


@dataclass(frozen=True)
class Bundle:
    """Beside the model and its tables it may hold extras: graphs, one a file, that are not opened until asked for."""

    graph: Path
    manifest: Manifest
    tables: Tables

    def new_task(self) -> Task:
        own, judge = self.tables.classes, self.tables.judge
        return Classifier(own, judge) if isinstance(own, ClassTables) else Segmenter(own, judge)

    @property
    def mapping(self) -> Mapping | None:
        own, segmentation = self.tables.classes, self.manifest.segmentation
        if isinstance(own, ClassTables) or not segmentation:
            return None
        return Mapping(getattr(own.calibrators, segmentation.calibrator), own.upsampling)

    def cpu_backend(self, threads: int) -> Backend:
        return Backend(self.graph, threads, self.mapping).framed(self.manifest.preprocessing.framing)

    def holds(self, extra: str) -> bool:
        return extra_file(extra) in self.manifest.sha256

    def extra_graph(self, extra: str) -> Path:
        with _blaming(self.graph.parent):
            return _unchanged(self.graph.with_name(extra_file(extra)), self.manifest)

    def extra_tables(self, extra: str, kind: type[Group]) -> Group:
        with _blaming(self.graph.parent):
            return read_tables(self.extra_graph(extra), kind)


def extra_file(extra: str) -> str:
    return f"{extra}.onnx"


def content_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def load_bundle(folder: Path) -> Bundle:
    if not (folder / MANIFEST_FILE).is_file():
        raise SightcheckError(f"{folder} is not a bundle: give the folder that `sightcheck export --out` wrote.")
    with _blaming(folder):
        manifest = read_manifest(folder)
        graph = _unchanged(folder / MODEL_FILE, manifest)
        tables = read_tables(_unchanged(folder / TABLES_FILE, manifest), Tables)
        if len(manifest.classes) != len(tables.reference.class_shares):
            raise ValueError("the manifest's classes do not match the model")
    return Bundle(graph, manifest, tables)


@contextmanager
def _blaming(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, RecursionError) as error:
        problem = first_problem(error) if isinstance(error, ValidationError) else error
        raise SightcheckError(f"The bundle {folder} is damaged ({problem}): copy or export it again.") from None


def _unchanged(path: Path, manifest: Manifest) -> Path:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**18):  # small enough to stay in the CPU's cache
            digest.update(block)
    if digest.hexdigest() != manifest.sha256.get(path.name):
        raise ValueError(f"{path.name} has changed since export")
    return path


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


def read_tables(graph: Path | bytes, kind: type[Group]) -> Group:
    """`kind` is a named tuple of arrays, numbers and further named tuples. A field that is absent takes its default.

    Of a union of named tuples, the one whose first field is there is read.
    """
    session = open_session(graph)
    arrays = zip(session.get_outputs(), session.run(None, {}), strict=True)
    values = {output.name: array if array.ndim else array.item() for output, array in arrays}
    tables: Group = _gather(values, kind, "")
    return tables


def _gather(values: dict[str, Any], group: Any, prefix: str) -> Any:
    fields = {}
    for name, hint in get_type_hints(group).items():
        if prefix + name in values:
            fields[name] = values[prefix + name]
        for kind in get_args(hint) or [hint]:
            if hasattr(kind, "_fields") and any(key.startswith(f"{prefix}{name}.{kind._fields[0]}") for key in values):
                fields[name] = _gather(values, kind, f"{prefix}{name}.")
    return group(**fields)
