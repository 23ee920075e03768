"""Writes a bundle, whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from onnx import helper, numpy_helper

from sightcheck.runtime.bundle.files import MODEL_FILE, TABLES_FILE
from sightcheck.runtime.bundle.manifest import MANIFEST_FILE, read_manifest
from sightcheck.runtime.bundle.tables import stored_name
from sightcheck.runtime.common.disk import write_durably
from sightcheck.runtime.common.errors import SightcheckError


def _leaves(group: NamedTuple, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for field, value in group._asdict().items():
        name = prefix + stored_name(field)
        yield from _leaves(value, f"{name}.") if hasattr(value, "_fields") else [(name, value)]


def tables_graph(tables: NamedTuple) -> bytes:
    """A graph without inputs, whose outputs are the arrays. `read_tables` reads it back."""
    nodes, outputs = [], []
    for name, value in _leaves(tables):
        tensor = numpy_helper.from_array(np.asarray(value))
        nodes.append(helper.make_node("Constant", [], [name], value=tensor))
        outputs.append(helper.make_tensor_value_info(name, tensor.data_type, tensor.dims))
    graph = helper.make_graph(nodes, "tables", [], outputs)
    return bytes(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()
    )


def _bundle_files(folder: Path) -> set[str]:
    names = {MANIFEST_FILE, MODEL_FILE, TABLES_FILE}
    with suppress(OSError, ValueError, RecursionError, SightcheckError):
        names.update(read_manifest(folder).sha256)
    return names


def require_writable(folder: Path, model: Path) -> None:
    """Refuses, before the long work, to replace anything of the user's but an earlier bundle."""
    if folder.exists():
        names = {entry.name for entry in folder.iterdir()} if folder.is_dir() else {folder.name + "/"}
        is_bundle = names == _bundle_files(folder) and model.resolve().parent != folder.resolve()
        if names and not is_bundle:
            raise SightcheckError(f"{folder} exists and is not just a bundle: give --out a new name.")
    require_writable_parent(folder)


def require_writable_parent(out: Path) -> None:
    parent = next(parent for parent in out.resolve().parents if parent.exists())
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise SightcheckError(f"Cannot write in {parent}: give --out a place in a folder that you may write to.")


def write_folder(folder: Path, files: dict[str, bytes]) -> None:
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{folder.name}-", dir=folder.parent) as scratch:
        new, old = Path(scratch, "new"), Path(scratch, "old")
        new.mkdir()
        for name, content in files.items():
            write_durably(new / name, content)
        try:
            if folder.exists():
                folder.rename(old)
            new.rename(folder)
        finally:
            if old.exists() and not folder.exists():
                old.rename(folder)
