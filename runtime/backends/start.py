"""Finds which backends are installed, and starts one."""

from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name

from sightcheck.runtime.backends.base import Backend, PostProcessor
from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.backends.onnx_session import onnx_runtime
from sightcheck.runtime.backends.profiles import Profile
from sightcheck.runtime.backends.registry import BACKENDS, CPU
from sightcheck.runtime.common.errors import SightcheckError, brief


def missing_parts(name: str) -> list[str]:
    """What is not installed of a backend, found without loading it."""
    kind = BACKENDS[name]
    missing = [module.replace("_", "-") for module in kind.needs if not find_spec(module)]
    if kind.provider and kind.provider not in onnx_runtime().get_available_providers():
        missing.append("onnxruntime-gpu")
    return missing


def describe_missing(name: str) -> str:
    return f"lacks {', '.join(missing_parts(name))}: {BACKENDS[name].install}"


def choose_backend(profile: Profile) -> str:
    for name in profile.backends:
        if not missing_parts(name):
            return name
    lacks = "; or ".join(f"the {name} backend {describe_missing(name)}" for name in profile.backends)
    raise SightcheckError(f"That device cannot be used, since {lacks}. --device cpu does without.")


def start_backend(
    name: str, graph: Path | bytes, cores: Cores, post: PostProcessor | None, profile: Profile
) -> Backend:
    kind = BACKENDS[name]
    try:
        backend: Backend = resolve_name(f"{__package__}.{kind.location}")(graph, cores, post, profile)
        if kind.needs_gpu:
            backend.bind(backend.new_images(1)).infer()  # some libraries are only loaded by their first use
    except Exception as error:  # each library has errors of its own
        if name == CPU:
            raise
        cause = brief(error.__cause__ if isinstance(error, SightcheckError) and error.__cause__ else error)
        fix = "check the driver with nvidia-smi, and " * kind.needs_gpu + kind.install
        raise SightcheckError(f"The {name} backend cannot start ({cause}): {fix}. --device cpu does without.") from None
    return backend
