"""Runs every check that this machine can."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from sightcheck.export.doctor.comparisons import KERNELS, TOLERANCE, compare_backend, compare_kernel
from sightcheck.export.doctor.findings import Check, Diagnosis, check_wheels, installed_versions
from sightcheck.export.doctor.speeds import time_settings
from sightcheck.runtime.backends.onnx_session import onnx_runtime
from sightcheck.runtime.backends.profiles import Profile, detect_profile, has_gpu, load_profile
from sightcheck.runtime.backends.registry import BACKENDS, CPU, OPENVINO
from sightcheck.runtime.backends.start import choose_backend, describe_missing, missing_parts
from sightcheck.runtime.bundle.files import Bundle, load_bundle
from sightcheck.runtime.bundle.probe import EXTRA
from sightcheck.runtime.common.errors import SightcheckError, brief
from sightcheck.runtime.session.loaded_model import LoadedModel
from sightcheck.runtime.session.options import ModelOptions

NO_GPU = "no NVIDIA GPU was found"


def diagnose(folder: Path | None, device: Path | str | None) -> Diagnosis:
    profile, bundle = load_profile(device), load_bundle(folder) if folder else None
    models: list[LoadedModel] = []
    checks = [check_wheels(), *_checks(profile, bundle, device is not None, models)]
    return Diagnosis(
        versions=installed_versions(),
        providers=onnx_runtime().get_available_providers(),
        device=f"{detect_profile()} (detected)" if device is None else str(device),
        checks=checks,
        speeds=time_settings(models),
    )


def _checks(profile: Profile, bundle: Bundle | None, is_named: bool, models: list[LoadedModel]) -> Iterator[Check]:
    """`models` gains the bundle on each backend that runs it."""
    choice = _attempt("device profile", partial(_describe_choice, profile, is_named))
    # A GPU that was merely detected need not be used.
    yield choice if is_named or choice.status == "passed" else choice.model_copy(update={"status": "skipped"})

    expects_gpu = has_gpu() or (is_named and all(BACKENDS[name].needs_gpu for name in profile.backends))
    for name, kind in BACKENDS.items():
        if kind.needs_gpu and not expects_gpu:
            yield Check(name=f"{name} backend", status="skipped", detail=NO_GPU)
        elif missing_parts(name):
            yield Check(name=f"{name} backend", status="skipped", detail=f"it {describe_missing(name)}")
        else:
            yield (check := _attempt(f"{name} backend", partial(_agreement, compare_backend, name, profile)))
            if bundle and check.status == "passed":
                yield _attempt(f"bundle on {name}", partial(_run_bundle, bundle, name, profile, models))

    for kernel in KERNELS:
        title = f"CUDA {kernel.__name__}"
        if expects_gpu and find_spec("numba_cuda"):
            yield _attempt(title, partial(_agreement, compare_kernel, kernel))
        else:
            yield Check(name=title, status="skipped", detail="it lacks numba-cuda" if expects_gpu else NO_GPU)


def _describe_choice(profile: Profile, is_named: bool) -> str:
    races = (name := choose_backend(profile)) == CPU and not is_named and not missing_parts(OPENVINO)
    return f"it uses the {name} backend" + f", or {OPENVINO} where that is faster" * races


def _attempt(name: str, check: Callable[[], str]) -> Check:
    try:
        return Check(name=name, status="passed", detail=check())
    except Exception as error:  # whatever goes wrong is the finding
        return Check(name=name, status="failed", detail=str(error) if type(error) is SightcheckError else brief(error))


def _agreement(compare: Callable[..., float], *arguments: object) -> str:
    if not (distance := compare(*arguments)) <= TOLERANCE:
        raise SightcheckError(f"It errs by {distance:.1e}, over the limit of {TOLERANCE:.0e}: do not use it.")
    return f"it errs by {distance:.1e}"


def _run_bundle(bundle: Bundle, name: str, profile: Profile, models: list[LoadedModel]) -> str:
    model = LoadedModel.open(bundle.graph.parent, ModelOptions(), profile=profile.only(name))
    model.load_kernels()
    models.append(model)
    return "it runs, and matches its probe" if bundle.holds(EXTRA) else "it runs, but is too old to have a probe"
