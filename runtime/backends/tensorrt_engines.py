"""Builds TensorRT engines, and keeps them. The names used here are in TensorRT 10 and 11 alike."""

import hashlib
import logging
import platform
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import tensorrt

from sightcheck.kernels.compiler import cache_folder
from sightcheck.runtime.backends.base import IMAGES
from sightcheck.runtime.backends.profiles import Profile
from sightcheck.runtime.common.disk import write_whole

log = logging.getLogger(__name__)

OLDEST = 10, 3
DIGEST_BYTES = 32

Result = TypeVar("Result")


def require(result: Result, action: str) -> Result:
    """TensorRT prints why a call failed, and returns None or False."""
    if result is None or result is False:
        raise RuntimeError(f"TensorRT could not {action}")
    return result


@cache
def _runtime() -> tuple[Any, Any]:
    """The logger and the runtime, which must outlive every engine."""
    logger = tensorrt.Logger(tensorrt.Logger.ERROR)
    return logger, tensorrt.Runtime(logger)


def load_engine(graph: bytes, gpu: str, profile: Profile) -> Any:
    if tuple(map(int, tensorrt.__version__.split(".")[:2])) < OLDEST:
        raise RuntimeError(f"TensorRT {tensorrt.__version__} is older than the 10.3 of JetPack 6.1")
    # The graph sets the precision, and with the batch also the shapes.
    fits = tensorrt.__version__, platform.machine(), gpu, profile.batch_pixels, profile.workspace_mb
    key = hashlib.sha256(hashlib.sha256(graph).digest() + repr(fits).encode()).hexdigest()
    path, runtime = cache_folder().parent / "engines" / f"{key[:32]}.engine", _runtime()[1]
    if (kept := _read(path)) and (engine := runtime.deserialize_cuda_engine(kept)) is not None:
        return engine
    log.info("Building a TensorRT engine for this GPU. That can take minutes, and is done once.")
    built = _build(graph, profile)
    _write(path, built)
    return require(runtime.deserialize_cuda_engine(built), "load the engine that it built")


def _build(graph: bytes, profile: Profile) -> bytes:
    logger = _runtime()[0]
    builder = tensorrt.Builder(logger)
    network = builder.create_network(1 << int(tensorrt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = tensorrt.OnnxParser(network, logger)
    if not parser.parse(graph):
        raise RuntimeError(f"TensorRT cannot read the model, which --device cuda may: {parser.get_error(0)}")
    config = builder.create_builder_config()
    config.clear_flag(tensorrt.BuilderFlag.TF32)  # the oracle was fitted on true fp32
    config.set_memory_pool_limit(tensorrt.MemoryPoolType.WORKSPACE, profile.workspace_mb << 20)
    frames, *image = network.get_input(0).shape
    if frames < 0:
        shapes = builder.create_optimization_profile()
        one, most = (1, *image), (profile.batch_size(*image[:2]), *image)
        shapes.set_shape(IMAGES, one, one, most)  # tuned for a camera's single frame
        config.add_optimization_profile(shapes)
    return bytes(require(builder.build_serialized_network(network, config), "build an engine"))


def _read(path: Path) -> bytes | None:
    """A digest leads the file, since TensorRT trusts whatever it is given."""
    with suppress(OSError):
        content = path.read_bytes()
        if hashlib.sha256(engine := content[DIGEST_BYTES:]).digest() == content[:DIGEST_BYTES]:
            return engine
    return None


def _write(path: Path, engine: bytes) -> None:
    try:
        write_whole(path, hashlib.sha256(engine).digest() + engine)
    except OSError as error:
        log.warning("Every start will build the engine again (%s): point XDG_CACHE_HOME at a writable folder.", error)
