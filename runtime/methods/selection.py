"""Loads the methods that a user selects, and a bundle's own calibrator and tolerance."""

from sightcheck.runtime.backends.onnx_cpu import CpuBackend
from sightcheck.runtime.bundle.files import Bundle
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.messages.method_names import COMPANIONS, DEFAULT, ESTIMATORS, LIVE_ESTIMATORS, margins_of
from sightcheck.runtime.methods.base import Margins
from sightcheck.runtime.methods.catalogue import held, load_calibrator, load_estimator, missing
from sightcheck.runtime.methods.companions import GraphRunner
from sightcheck.runtime.methods.options import LiveMethodOptions
from sightcheck.runtime.methods.per_stream import Selection
from sightcheck.runtime.outputs.review_folder import ReviewFolder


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
        companions=[GraphRunner(CpuBackend(bundle.extra_graph(name), threads=1)) for name in COMPANIONS if companions],
        calibrator=None if methods.calibrator == "temperature" else load_calibrator(bundle, methods.calibrator),
        hand_off=methods.hand_off,
    )
