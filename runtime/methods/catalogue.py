"""Which methods a bundle holds, and how to load each."""

from collections.abc import Iterable

from sightcheck.runtime.bundle.files import Bundle
from sightcheck.runtime.messages.method_names import COMPANIONS
from sightcheck.runtime.methods.autoeval import AutoEvalLine, AutoEvalNetwork
from sightcheck.runtime.methods.base import Estimator
from sightcheck.runtime.methods.calibrators import Binning, Calibrator, Isotonic, Platt, Scaling, Temperature
from sightcheck.runtime.methods.companions import CrossReference
from sightcheck.runtime.methods.confidence import MeanConfidence, ThresholdedConfidence
from sightcheck.runtime.methods.icos import Icos
from sightcheck.runtime.methods.selfchecker import SelfChecker

ESTIMATOR_TABLES: dict[str, type[Estimator]] = {
    "icos": Icos,
    "autoeval": AutoEvalLine,
    "autoeval-network": AutoEvalNetwork,
    "selfchecker": SelfChecker,
    "average-confidence": MeanConfidence,
    "doc": MeanConfidence,
    "atc": ThresholdedConfidence,
}
CALIBRATOR_TABLES: dict[str, type[Calibrator]] = {
    "vector": Scaling,
    "matrix": Scaling,
    "platt": Platt,
    "histogram": Binning,
    "isotonic": Isotonic,
    "bbq": Binning,
}


def missing(bundle: Bundle) -> dict[str, str]:
    """For each method that the bundle lacks, the export option that adds it."""
    options = {name: "--compare" for name in (*ESTIMATOR_TABLES, *CALIBRATOR_TABLES) if not bundle.holds(name)}
    if not bundle.holds(COMPANIONS[0]):
        options |= dict.fromkeys(("cro", "vote"), "--companions A.onnx B.onnx")
    if not bundle.manifest.methods.hand_off:
        options["hand-off"] = "--tolerance 0.02"
    return options


def held(bundle: Bundle, names: Iterable[str]) -> list[str]:
    lacking = missing(bundle)
    return [name for name in names if name not in lacking]


def load_estimator(bundle: Bundle, name: str) -> Estimator:
    return CrossReference() if name == "cro" else bundle.extra_tables(name, ESTIMATOR_TABLES[name])


def load_calibrator(bundle: Bundle, name: str) -> Calibrator:
    """`raw` is the model's own softmax."""
    if name in CALIBRATOR_TABLES:
        return bundle.extra_tables(name, CALIBRATOR_TABLES[name])
    return Temperature({"raw": 1.0, "temperature": bundle.manifest.measured.temperature}[name])
