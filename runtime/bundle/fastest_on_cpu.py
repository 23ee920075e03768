"""Chooses between ONNX Runtime and OpenVINO, when no device was named."""

import logging
import platform
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import distributions, version
from pathlib import Path

from sightcheck.kernels.compiler import cache_folder
from sightcheck.runtime.backends.base import Backend
from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.backends.registry import BACKENDS, CPU, OPENVINO
from sightcheck.runtime.backends.start import missing_parts
from sightcheck.runtime.backends.timing import seconds_per_frame
from sightcheck.runtime.bundle.files import MODEL_FILE, Bundle, content_hash
from sightcheck.runtime.bundle.probe import EXTRA, check_probe
from sightcheck.runtime.common.disk import write_whole
from sightcheck.runtime.common.errors import SightcheckError

log = logging.getLogger(__name__)

ROUNDS, PATIENCE_SECONDS = 6, 1.0
LEAST_BYTES, LEAST_GAIN = 2**20, 0.03
"""A smaller model would not repay OpenVINO's memory and time to start, and a smaller gain may be luck."""


def open_fastest(bundle: Bundle, cores: Cores, start: Callable[[str], Backend]) -> Backend:
    """`start` opens the bundle on a backend. The winner of a race is remembered, so later starts load only that."""
    is_bf16 = bundle.manifest.precision == "bf16"
    if missing_parts(OPENVINO) or not bundle.holds(EXTRA):  # without a probe, nothing would check a change
        if is_bf16:
            log.warning("This bf16 bundle runs in fp32, at about half the speed: %s.", BACKENDS[OPENVINO].install)
        return start(CPU)
    if not is_bf16 and bundle.graph.stat().st_size < LEAST_BYTES:
        return start(CPU)
    record, winner = _record(bundle, cores), OPENVINO if is_bf16 else None
    with suppress(OSError, ValueError):
        winner = winner or record.read_text()
    if winner in (CPU, OPENVINO):
        return (winner == OPENVINO and _checked_openvino(bundle, start)) or start(CPU)
    backend = _race(bundle, start)
    with suppress(OSError):  # on a read-only disk, each start races
        write_whole(record, backend.name.encode())
    return backend


def _record(bundle: Bundle, cores: Cores) -> Path:
    rivals = [each.version for each in distributions(name=OPENVINO)]  # none, if no package manager installed it
    fits = bundle.manifest.sha256[MODEL_FILE], cores, platform.node(), version("sightcheck"), *rivals
    return cache_folder().parent / "fastest" / content_hash(repr(fits).encode())[:32]


def _race(bundle: Bundle, start: Callable[[str], Backend]) -> Backend:
    usual = start(CPU)
    if not (rival := _checked_openvino(bundle, start)):
        return usual
    usual_seconds, rival_seconds = seconds_per_frame([usual, rival], ROUNDS, PATIENCE_SECONDS)
    return rival if rival_seconds < (1 - LEAST_GAIN) * usual_seconds else usual


def _checked_openvino(bundle: Bundle, start: Callable[[str], Backend]) -> Backend | None:
    try:
        check_probe(bundle, backend := start(OPENVINO))
    except SightcheckError as error:
        log.warning("Running on ONNX Runtime. %s", error)
        return None
    return backend
