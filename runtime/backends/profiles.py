"""Device profiles: which backends a machine uses, and how much of it they take."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from sightcheck import device_configs
from sightcheck.runtime.backends.registry import BACKENDS, CPU
from sightcheck.runtime.common.errors import SightcheckError, first_problem
from sightcheck.runtime.common.text_files import read_toml

MAX_BATCH = 16

BOARD_FILE = Path("/proc/device-tree/model")
GPU_FILES = Path("/dev/nvidiactl"), Path("/dev/nvgpu"), Path("/usr/lib/wsl/lib/libcuda.so.1")
"""A card, a Jetson and Windows' Linux each have one. Asking the driver would cost a CPU user its start-up."""


def _known_backend(name: str) -> str:
    if name not in BACKENDS:
        raise ValueError(f"a backend is one of {', '.join(BACKENDS)}")
    return name


class Profile(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    board: Annotated[str, Field(min_length=1)] | None = None
    """Part of the board's name, by which it is detected."""
    backends: list[Annotated[str, AfterValidator(_known_backend)]] = Field(default=[CPU], min_length=1)
    """The first backend that is installed is used."""
    cores: Annotated[int, Field(ge=1)] | None = None
    """The most threads that infer."""
    batch_pixels: int = Field(default=210_000, ge=1, le=2**24)
    """Small inputs are batched to spread the cost of a call. On a CPU, large ones run faster alone, in its cache."""
    workspace_mb: int = Field(default=1024, ge=1, le=2**20)
    """The scratch memory that a TensorRT engine may use."""

    def batch_size(self, height: int, width: int) -> int:
        return max(1, min(MAX_BATCH, self.batch_pixels // (height * width)))

    def only(self, backend: str) -> "Profile":
        """A GPU's batches and few cores do not suit a backend on the CPU."""
        suits = BACKENDS[backend].needs_gpu or not BACKENDS[self.backends[0]].needs_gpu
        return (self if suits else PLAIN).model_copy(update={"backends": [backend]})


PLAIN = Profile()


def shipped_profiles() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(device_configs.__file__).parent.glob("*.toml"))}


def read_profile(path: Path) -> Profile:
    try:
        profile = Profile.model_validate(read_toml(path))
    except ValidationError as error:
        keys = ", ".join(Profile.model_fields)
        raise SightcheckError(f"{path} is no device profile ({first_problem(error)}): its keys are {keys}.") from None
    if "backends" not in profile.model_fields_set:  # a file that was cut short must not mean the CPU
        raise SightcheckError(f'{path} names no backend: add a line such as backends = ["tensorrt"].')
    return profile


def has_gpu() -> bool:
    return os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1") and any(map(os.path.exists, GPU_FILES))


def detect_profile() -> str:
    with suppress(OSError):
        board = BOARD_FILE.read_text(errors="replace")
        for name, path in shipped_profiles().items():
            if (own := read_profile(path).board) and own in board:
                return name
    return "rtx" if has_gpu() else "cpu"


def load_profile(device: Profile | Path | str | None) -> Profile:
    """By name, from a file, or detected. A backend's name gives the detected profile with that backend alone."""
    if isinstance(device, Profile):
        return device
    shipped, name = shipped_profiles(), str(device).strip().lower()
    if device is None or name in BACKENDS.keys() - shipped:
        detected = read_profile(shipped[detect_profile()])
        return detected if device is None else detected.only(name)
    if name not in shipped and not os.path.isfile(device):  # noqa: PTH113 (Path raises on a name that is too long)
        names = ", ".join(shipped | BACKENDS)
        raise SightcheckError(f"There is no device profile {str(device)!r}: give a TOML file, or one of {names}.")
    return read_profile(shipped.get(name) or Path(device))
