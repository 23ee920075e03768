"""The interface between export and a task. `registry.py` lists the tasks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sightcheck.export.dataset import Sources
from sightcheck.export.evaluation.marking import Marker
from sightcheck.export.fitting.features import ImageFeatures
from sightcheck.export.graphs.graph import Graph, UserModel
from sightcheck.export.options import FitOptions, InputOptions, ModelConfig, Progress
from sightcheck.export.preprocessing.ultralytics import Conventions
from sightcheck.export.specimens import KernelCases
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.backends.base import PostProcessor
from sightcheck.runtime.bundle.manifest import Manifest
from sightcheck.runtime.bundle.tables import Tables
from sightcheck.runtime.frames.images import Image


class Fitted(NamedTuple):
    """What a task's fit hands over to be written."""

    graph: Graph
    tables: Tables
    calibration: ImageFeatures
    advice: list[str]
    measured: dict[str, Any]
    """The fields of `Measured` that do not follow from the above."""
    records: dict[str, Any]
    """The task's own fields of the manifest."""
    extras: Mapping[str, bytes] = {}


class Unjudged(NamedTuple):
    """What a task makes of a graph and of pictures without labels."""

    graph: Graph
    classes: list[str]
    tables: Callable[[Array], Any]
    """Gives the task's own, from the pictures' features."""
    advice: list[str]


@dataclass(frozen=True, kw_only=True)
class Exporter:
    """All that `export`, `evaluate` and `doctor` ask of a task."""

    wrap: Callable[[UserModel], Graph | None]
    """Makes a bundle's graph of a model that has one of the task's forms. Any other is left as it is."""
    output_form: str
    """How a refusal describes the outputs that `wrap` knows."""
    ultralytics: Conventions = field(default_factory=dict)
    suit_input: Callable[[ModelConfig, InputOptions], InputOptions]
    """Gives what the task takes of the config's preprocessing, and refuses flags that do not suit it."""
    calibrators: tuple[str, ...]
    has_boxes: bool = False
    """Whether the rules may limit the size and region of its answers."""
    name_classes: Callable[[Sources, list[str] | None, Graph], list[str]]
    """Gives the class names from the labelled data, the model's own names if it has any, and its graph."""
    settle: Callable[[Graph, Sources, list[str], ModelConfig, FitOptions, Progress], tuple[Graph, list[str]]] = (
        lambda graph, data, names, *_: (graph, names)
    )
    """Finishes a graph whose outputs only labelled data can explain, and gives the class names that go with it.

    It also takes what the flags and the model's files state.
    """
    fit: Callable[[Graph, Sources, list[str], FitOptions, Progress], Fitted]
    """Takes the graph, the labelled data and the class names."""
    without_labels: Callable[[Graph, list[Image], list[str], ModelConfig, FitOptions], Unjudged]
    """Takes the place of `settle` and `fit`. The class names are empty if nothing gives them."""
    describe: Callable[[Manifest], dict[str, str]]
    """Gives the task's lines of export's summary, by heading. Each replaces a shared line of that heading."""
    marker: type[Marker]
    specimen: Callable[[], tuple[bytes, PostProcessor | None]]
    """Gives a random graph with the task's outputs, and its post-processing, on which `doctor` checks a backend."""
    kernels: KernelCases = field(default_factory=dict)
