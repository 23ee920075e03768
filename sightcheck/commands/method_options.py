"""The options that fit and select the optional methods."""

from pathlib import Path
from typing import Annotated, Any

import typer

from sightcheck.runtime.messages.method_names import CALIBRATORS, ESTIMATORS, PIXEL_CALIBRATORS


def _option(text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel="Optional methods")


Compare = Annotated[bool, _option("Fit every published estimator and calibrator, for evaluate.", "--compare")]
FittedEstimator = Annotated[str, _option(f"Fit one of {', '.join(ESTIMATORS)}.", metavar="NAME")]
Calibrator = Annotated[
    str | None,
    _option(
        f"Gives the confidence: {', '.join(CALIBRATORS)} or best. The default is temperature. "
        f"For a segmenter: {', '.join(PIXEL_CALIBRATORS)}, or by default the best.",
        metavar="NAME",
    ),
]
Reclassify = Annotated[bool, _option("Let vector or matrix scaling change the predicted class.", "--reclassify")]
Tolerance = Annotated[float | None, _option("The error to allow among accepted frames, such as 0.02.")]
Companions = Annotated[tuple[Path, Path] | None, _option("Two more models, for the vote and CRO.", metavar="A B")]
IcosConfidence = Annotated[float, _option("The least share of one class in a leaf that ICOS keeps.")]
IcosSupport = Annotated[int, _option("A leaf that ICOS keeps holds more images than this.")]
IcosTrees = Annotated[int, _option("The size of ICOS's forest.")]
