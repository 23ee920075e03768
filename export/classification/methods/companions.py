"""Wraps and checks the two companion models."""

from collections.abc import Sequence
from pathlib import Path

from sightcheck.export.classification.inference import Labelled
from sightcheck.export.graphs.graph import Graph, load_model, wrap_model
from sightcheck.export.graphs.inputs import image_input
from sightcheck.runtime.backends.onnx_cpu import CpuBackend
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.threads import usable_cores
from sightcheck.runtime.methods.companions import GraphRunner


def wrap_companions(paths: Sequence[Path | str], model: Graph) -> dict[Path, Graph]:
    """They take the model's preprocessing, and its size if theirs is open."""
    own = model.preprocessing
    companions: dict[Path, Graph] = {}
    for path in map(Path, paths):
        size = None if all(image_input(load_model(path).graph, path).size) else (own.height, own.width)
        graph = wrap_model(path, own.mean, own.std, size, own.bgr)
        if graph.upsampling:
            raise SightcheckError(f"{path} is a segmenter: give companions that are classifiers, like the model.")
        if graph.classes != model.classes:
            raise SightcheckError(
                f"{path} has {graph.classes} classes, and the model {model.classes}: give companions for its classes."
            )
        if graph.content in (other.content for other in (model, *companions.values())):
            raise SightcheckError(f"{path} would vote twice: give two companions that differ, from the model too.")
        companions[path] = graph
    return companions


def measure_companion(path: Path, graph: Graph, clean: Labelled) -> float:
    predicted = GraphRunner(CpuBackend(graph.content, usable_cores())).predict(clean.kept_images)
    accuracy = float((predicted == clean.labels[clean.kept_rows]).mean())
    if accuracy < clean.right.mean() / 2:
        raise SightcheckError(
            f"{path} is right on {accuracy:.1%} of the images, and the model on {clean.right.mean():.1%}: "
            "give companions with the model's class order, --mean and --std."
        )
    return accuracy
