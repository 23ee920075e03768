"""The bundle: a folder that holds all a device needs."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import ValidationError

from sightcheck.runtime.bundle.manifest import MANIFEST_FILE, Manifest, read_manifest
from sightcheck.runtime.bundle.tables import Group, Tables, read_tables
from sightcheck.runtime.common.errors import SightcheckError, first_problem
from sightcheck.runtime.common.urls import may_be_url
from sightcheck.runtime.tasks.base import Task

MODEL_FILE, TABLES_FILE = "model.onnx", "tables.onnx"
TENSORRT_EXTRA = "tensorrt"
"""An int8 model in the form that TensorRT takes."""


@dataclass(frozen=True)
class Bundle:
    """Beside the model and its tables it may hold extras: graphs, one a file, that are not opened until asked for."""

    graph: Path
    manifest: Manifest
    tables: Tables

    @cached_property
    def task(self) -> Task:
        manifest, tables = self.manifest, self.tables
        return manifest.task_type(tables.task, tables.judge, manifest.classes, getattr(manifest, manifest.task, None))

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
        name = "A URL" if may_be_url(str(folder)) and not folder.exists() else folder
        raise SightcheckError(f"{name} is not a bundle: give the folder that `sightcheck export --out` wrote.")
    with _blaming(folder):
        manifest = read_manifest(folder)
        graph = _unchanged(folder / MODEL_FILE, manifest)
        tables = read_tables(_unchanged(folder / TABLES_FILE, manifest), Tables, task=manifest.task_type.tables_type)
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
