"""Wraps and checks the two companion models."""

from collections.abc import Sequence
from pathlib import Path

from sightcheck.export.classification.graph import wrap_classifier
from sightcheck.export.classification.inference import LabelledOutputs
from sightcheck.export.graphs.graph import Graph, UserModel
from sightcheck.export.options import InputOptions
from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.backends.onnx_cpu import CpuBackend
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.methods.companions import GraphRunner


def wrap_companions(paths: Sequence[Path | str], model: Graph) -> dict[Path, Graph]:
    """The companions take the model's preprocessing, and its size if theirs is open."""
    own = model.preprocessing
    companions: dict[Path, Graph] = {}
    for path in map(Path, paths):
        size = None if all((companion := UserModel(path)).image.size) else own.shape[:2]
        companion.add_input(InputOptions(size=size, mean=own.mean, std=own.std, bgr=own.bgr))
        if not (graph := wrap_classifier(companion)):
            raise SightcheckError(f"{path} is no classifier: give companions that are classifiers, like the model.")
        if graph.classes != model.classes:
            raise SightcheckError(
                f"{path} has {graph.classes} classes, and the model {model.classes}: give companions for its classes."
            )
        if graph.content in (other.content for other in (model, *companions.values())):
            raise SightcheckError(f"{path} would vote twice: give two companions that differ, from the model too.")
        companions[path] = graph
    return companions


def measure_companion(path: Path, graph: Graph, clean: LabelledOutputs) -> float:
    predicted = GraphRunner(CpuBackend(graph.content, Cores.together())).predict(clean.kept_images)
    accuracy = float((predicted == clean.labels[clean.kept_rows]).mean())
    if accuracy < clean.right.mean() / 2:
        raise SightcheckError(
            f"{path} is right on {accuracy:.1%} of the images, and the model on {clean.right.mean():.1%}: "
            "give companions with the model's class order, --mean and --std."
        )
    return accuracy
