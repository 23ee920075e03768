"""What `doctor` finds, and its checks of what is installed."""

import platform
import re
from importlib.metadata import distributions
from typing import Literal

from pydantic import BaseModel, computed_field


class Check(BaseModel):
    name: str
    status: Literal["passed", "failed", "skipped"]
    detail: str


class Diagnosis(BaseModel):
    versions: dict[str, str]
    providers: list[str]
    """The providers that ONNX Runtime was built with, which may still lack their libraries."""
    device: str
    checks: list[Check]
    speeds: dict[str, float] = {}
    """A bundle's frames a second, by setting."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def fastest(self) -> str | None:
        return max(self.speeds, key=self.speeds.__getitem__, default=None)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return all(check.status != "failed" for check in self.checks)

    def summary(self) -> str:
        facts = {"device": self.device, **self.versions, "providers": ", ".join(self.providers)}
        lines = [f"{name:<24}{value}" for name, value in facts.items()]
        marks = {"passed": "passed", "failed": "FAILED", "skipped": "skipped"}
        lines += ["", *(f"{marks[c.status]:<9}{c.name:<27}{c.detail}" for c in self.checks)]
        if self.speeds:
            lines += ["", *(f"{rate:>9,.1f} frames a second with {name}" for name, rate in self.speeds.items())]
            lines.append(f"Fastest: {self.fastest}")
        return "\n".join(lines)


WORTH_LISTING = re.compile(
    r"sightcheck|numpy|numba(-cuda)?|onnx|onnxruntime.*|opencv.*|openvino|tensorrt|pycuda|cuda-bindings|nvidia-cudnn.*"
)
ONE_FOLDER = re.compile(r"onnxruntime(-(gpu|directml|openvino|rocm|migraphx|qnn|cann|training|silicon))?")
"""These wheels all write the folder `onnxruntime`."""


def installed_versions() -> dict[str, str]:
    # Of two copies, the one that comes first on the path is imported.
    found = {(each.name or "").lower().replace("_", "-"): each.version for each in reversed(list(distributions()))}
    listed = {name: version for name, version in sorted(found.items()) if WORTH_LISTING.fullmatch(name)}
    return {"python": f"{platform.python_version()} on {platform.system()} {platform.machine()}", **listed}


def check_wheels() -> Check:
    by_folder: dict[str, set[str]] = {}
    for each in distributions():
        if ONE_FOLDER.fullmatch(name := (each.name or "").lower().replace("_", "-")):
            by_folder.setdefault(str(each.locate_file("")), set()).add(name)
    names = sorted(next(iter(by_folder.values()), ()))
    if len(names) > 1:
        detail = f"{' and '.join(names)} overwrite each other: uninstall them all, then install one."
        return Check(name="ONNX Runtime wheels", status="failed", detail=detail)
    return Check(name="ONNX Runtime wheels", status="passed", detail=f"no clash: {', '.join(names)}")
