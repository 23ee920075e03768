"""What `doctor` finds."""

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

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return all(check.status != "failed" for check in self.checks)

    def summary(self) -> str:
        facts = {"device": self.device, **self.versions, "providers": ", ".join(self.providers)}
        lines = [f"{name:<24}{value}" for name, value in facts.items()]
        marks = {"passed": "passed", "failed": "FAILED", "skipped": "skipped"}
        return "\n".join([*lines, "", *(f"{marks[c.status]:<9}{c.name:<27}{c.detail}" for c in self.checks)])
