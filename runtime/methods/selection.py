"""Which methods a bundle holds, and loading those that a user selects."""

from collections.abc import Iterable

from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.backends.onnx_cpu import CpuBackend
from sightcheck.runtime.bundle.files import Bundle
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.messages.choices import COMPANIONS, DEFAULT, ESTIMATORS, LIVE_ESTIMATORS, margins_of
from sightcheck.runtime.methods.autoeval import AutoEvalLine, AutoEvalNetwork
from sightcheck.runtime.methods.base import Estimator, Margins, MeanConfidence, ThresholdedConfidence
from sightcheck.runtime.methods.calibrators import Binning, Calibrator, Isotonic, Platt, Scaling, Temperature
from sightcheck.runtime.methods.companions import CrossReference, GraphRunner
from sightcheck.runtime.methods.icos import Icos
from sightcheck.runtime.methods.options import LiveMethodOptions
from sightcheck.runtime.methods.per_stream import Selection
from sightcheck.runtime.methods.selfchecker import SelfChecker
from sightcheck.runtime.outputs.rolling_folder import ReviewFolder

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


def select_all(bundle: Bundle) -> Selection:
    """Everything that the bundle holds, beside the default."""
    return _load(bundle, held(bundle, ESTIMATORS), companions="vote" not in missing(bundle))


def select(bundle: Bundle, choices: LiveMethodOptions) -> Selection:
    name, lacking, folder = choices.estimator, missing(bundle), bundle.graph.parent
    if name not in (DEFAULT, *LIVE_ESTIMATORS):
        raise SightcheckError(f"--estimator is {name!r}: choose {DEFAULT}, {', '.join(LIVE_ESTIMATORS)}.")
    if name in lacking:
        raise SightcheckError(f"The bundle {folder} does not hold {name}: export it with --estimator {name}.")
    if choices.vote and "vote" in lacking:
        raise SightcheckError(f"The bundle {folder} holds no models to vote: export it with {lacking['vote']}.")
    if choices.review is not None and not choices.vote and "hand-off" in lacking:
        raise SightcheckError(f"Nothing sends frames to --review: export with {lacking['hand-off']}, or add --vote.")

    selection = _load(bundle, [] if name == DEFAULT else [name], choices.vote)
    selection.reported, selection.vote_decides = name, choices.vote
    if name != DEFAULT:
        selection.margins = bundle.extra_tables(margins_of(name), Margins)
    if choices.review is not None:
        selection.review = ReviewFolder(choices.review, choices.review_limit)
    return selection


def _load(bundle: Bundle, estimators: list[str], companions: bool) -> Selection:
    methods = bundle.manifest.methods
    return Selection(
        estimators={name: load_estimator(bundle, name) for name in estimators},
        companions=[GraphRunner(CpuBackend(bundle.extra_graph(name), Cores())) for name in COMPANIONS if companions],
        calibrator=None if methods.calibrator == "temperature" else load_calibrator(bundle, methods.calibrator),
        hand_off=methods.hand_off,
        usual_probability=bundle.tables.error_model.usual_probability,
    )
