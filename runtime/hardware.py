"""Opens a bundle on the backend that a device profile asks for."""

import logging
from importlib.util import find_spec
from pathlib import Path

from sightcheck.runtime.backend import Backend, Mapping, onnxruntime
from sightcheck.runtime.bundle import TENSORRT_EXTRA, Bundle
from sightcheck.runtime.errors import SightcheckError, brief
from sightcheck.runtime.profiles import BackendName, Profile, load_profile

log = logging.getLogger(__name__)

INSTALL = {
    "cuda": "install sightcheck[cuda13,onnxruntime-cuda]",
    "tensorrt": "install sightcheck[cuda13,tensorrt] (cuda12 on JetPack 6)",
}


def missing_parts(name: BackendName) -> list[str]:
    """What is not installed of a backend, found without loading CUDA."""
    modules = {"cpu": [], "cuda": ["numba_cuda"], "tensorrt": ["tensorrt", "pycuda", "numba_cuda"]}[name]
    missing = [module.replace("_", "-") for module in modules if not find_spec(module)]
    if name == "cuda" and "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        missing.append("onnxruntime-gpu")
    return missing


def choose_backend(profile: Profile) -> BackendName:
    for name in profile.backends:
        if not missing_parts(name):
            return name
    lacks = (f"the {name} backend lacks {', '.join(missing_parts(name))}: {INSTALL[name]}" for name in profile.backends)
    raise SightcheckError(f"The GPU cannot be used, since {'; or '.join(lacks)}. --device cpu does without.")


def start_backend(
    name: BackendName, graph: Path | bytes, threads: int, mapping: Mapping | None, profile: Profile
) -> Backend:
    if name == "cpu":
        return Backend(graph, threads, mapping, profile)
    try:
        backend: Backend
        if name == "cuda":
            from sightcheck.runtime.gpu.onnx_cuda import CudaBackend

            backend = CudaBackend(graph, mapping, profile)
        else:
            from sightcheck.runtime.gpu.tensorrt import TensorRtBackend

            backend = TensorRtBackend(graph, mapping, profile)
        backend.bind(backend.new_images(1)).infer()  # some libraries are only loaded by their first use
    except Exception as error:  # each library has errors of its own
        cause = brief(error.__cause__ if isinstance(error, SightcheckError) and error.__cause__ else error)
        fix = f"check the driver with nvidia-smi, and {INSTALL[name]}"
        raise SightcheckError(f"The {name} backend cannot start ({cause}): {fix}. --device cpu does without.") from None
    return backend


def graph_for(name: BackendName, bundle: Bundle) -> Path:
    if name != "tensorrt" or bundle.manifest.precision != "int8":
        return bundle.graph
    if not bundle.holds(TENSORRT_EXTRA):
        raise SightcheckError("This int8 bundle holds no form that TensorRT can run: export it with --precision fp16.")
    return bundle.extra_graph(TENSORRT_EXTRA)


def open_backend(bundle: Bundle, device: Path | str | None, threads: int, running: Backend | None = None) -> Backend:
    """A named device runs as its profile says, or is an error.

    A GPU that was merely detected may be passed by, unless the model that this one replaces is `running` on it.
    """
    profile = load_profile(device)
    try:
        name = choose_backend(profile)
        backend = start_backend(name, graph_for(name, bundle), threads, bundle.mapping, profile)
        return backend.framed(bundle.manifest.preprocessing.framing)
    except SightcheckError as error:
        if device is not None or (running and running.name != "cpu"):
            raise
        log.warning("Running on the CPU. %s", error)
        return bundle.cpu_backend(threads)
