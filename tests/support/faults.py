"""Real faults for a `run`: a model that gives NaN, disks that are full or read-only, and a clock that jumps."""

import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from sightcheck.demo import data_files

LIBFAKETIME = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
OWN_MOUNTS = ["unshare", "--user", "--map-root-user", "--mount"]
"""What follows sees mounts of its own, which end with it."""


def can_mount() -> bool:
    with suppress(OSError):
        return (
            subprocess.run(
                [*OWN_MOUNTS, "mount", "-t", "tmpfs", "disk", Path(__file__).parent], capture_output=True
            ).returncode
            == 0
        )
    return False


def write_fragile_model(path: Path, original: Path = data_files.MODEL) -> Path:
    """One of the demo's models, but every value in it is NaN for a `poisoned` picture."""
    model = onnx.load(original)
    image, side = model.graph.input[0].name, model.graph.input[0].type.tensor_type.shape.dim[3].dim_value
    weights = np.zeros((1, 3, side, side), np.float32)
    weights[..., : side // 4, : side // 2], weights[..., : side // 4, side // 2 :] = -1, 1
    weights /= weights.clip(0).sum()
    constants = {"stripe": weights, "most": np.full(1, 0.9, np.float32)}
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in constants.items())
    model.graph.node[0].input[0] = "fragile"
    nodes = [
        helper.make_node("Conv", [image, "stripe", "most"], ["room"]),
        helper.make_node("Sqrt", ["room"], ["root"]),
        helper.make_node("Sub", ["root", "root"], ["nothing"]),
        helper.make_node("Add", [image, "nothing"], ["fragile"]),
    ]
    for node in reversed(nodes):
        model.graph.node.insert(0, node)
    if original == data_files.DETECTOR:  # OpenVINO's ReLU makes 0 of NaN, so it is added to the output too
        output, model.graph.node[-1].output[0] = model.graph.output[0].name, "sound"
        model.graph.initializer.append(numpy_helper.from_array(np.array([-1, 1, 1]), "for each frame"))
        model.graph.node.append(helper.make_node("Reshape", ["nothing", "for each frame"], ["nothings"]))
        model.graph.node.append(helper.make_node("Add", ["sound", "nothings"], [output]))
    onnx.save(model, path)
    return path


def poisoned(image: Any) -> Any:
    """Its top quarter is white on the left and black on the right."""
    image, side = image.copy(), len(image)
    image[: side // 4, : side // 2], image[: side // 4, side // 2 :] = 255, 0
    return image


def on_small_disk(folder: Path, megabytes: int, prepare: str = "true") -> list[str]:
    """To put before a command, which then finds a tmpfs at `folder`, and prints to the file `out` there."""
    script = f'mount -t tmpfs -o size={megabytes}m disk "$0" && cd "$0" && {prepare} && exec "$@" >out'
    return [*OWN_MOUNTS, "sh", "-c", script, str(folder)]


def seen_by(process: subprocess.Popen[Any], folder: Path) -> Path:
    return Path(f"/proc/{process.pid}/root{folder}")


def fill(disk: Path) -> None:
    """Of `on_small_disk`, through `seen_by`. Deleting its file `filler` makes room again."""
    assert (disk / "out").exists(), "this is not the small disk"
    with suppress(OSError), (disk / "filler").open("ab", buffering=0) as filler:
        for _ in range(1024):
            filler.write(bytes(2**16))


class FalseClock:
    """A process with this `environment` has a calendar clock that can be set."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self._file = file = folder / "offset"
        # libfaketime 0.9.10 spoils the deadline that Python gives to clock_nanosleep, which then fails.
        sleep = "import select, time\ntime.sleep = lambda seconds: select.select([], [], [], seconds)\n"
        (folder / "sitecustomize.py").write_text(sleep)
        self.environment = {
            "PYTHONPATH": str(folder),
            "LD_PRELOAD": str(LIBFAKETIME),
            "FAKETIME_TIMESTAMP_FILE": str(file),
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",
        }
        self.set(0)

    def set(self, days_ahead: int) -> None:
        (draft := self._file.with_suffix(".new")).write_text(f"{days_ahead:+}d\n")
        draft.replace(self._file)
