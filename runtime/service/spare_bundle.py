"""A copy of the last good bundle, so that a restart in the middle of an update still finds a model."""

import logging
import os
import shutil
from pathlib import Path

from sightcheck.runtime.bundle.files import content_hash, load_bundle
from sightcheck.runtime.bundle.manifest import MANIFEST_FILE, Manifest
from sightcheck.runtime.common.errors import SightcheckError

log = logging.getLogger(__name__)

RESERVE_BYTES = 100 * 2**20
"""Reports have the first claim on the disk."""


def spare_folder(state: Path, bundle: Path, device: str) -> Path:
    """It belongs to one path as it was given, so a mistyped one is still an error."""
    return state / "bundles" / content_hash(os.fsencode(f"{device}\0{bundle.absolute()}"))[:16]


def keep_spare(source: Path, manifest: Manifest, spare: Path) -> None:
    if _holds(spare, manifest):
        return
    new = spare.with_suffix(".new")
    shutil.rmtree(new, ignore_errors=True)
    try:
        new.mkdir(parents=True)
        files = [file for file in source.iterdir() if file.name in (MANIFEST_FILE, *manifest.sha256)]
        if shutil.disk_usage(new).free < sum(file.stat().st_size for file in files) + RESERVE_BYTES:
            raise OSError("the disk is nearly full")
        for file in files:
            with shutil.copyfile(file, new / file.name).open("r+b") as copy:
                os.fsync(copy.fileno())
        if _holds(new, manifest):  # or the next update has begun
            shutil.rmtree(spare, ignore_errors=True)
            new.rename(spare)
    except OSError as error:
        log.warning("No spare copy of %s is kept in %s (%s).", manifest.model, spare.parent, error)
    shutil.rmtree(new, ignore_errors=True)


def _holds(folder: Path, manifest: Manifest) -> bool:
    try:
        bundle = load_bundle(folder)
        for file in set(folder.glob("*.onnx")) - {bundle.graph}:
            bundle.extra_graph(file.stem)
    except (SightcheckError, OSError):
        return False
    return bundle.manifest == manifest
