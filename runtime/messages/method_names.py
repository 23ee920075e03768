"""The methods' names, which options and reports use. An extra of the same name holds each one's tables."""

from typing import Literal, get_args

CalibratorName = Literal["temperature", "vector", "matrix", "platt", "histogram", "isotonic", "bbq"]

PixelCalibratorName = Literal["temperature", "clusters", "local"]

DEFAULT = "default"
ESTIMATORS = ("icos", "autoeval", "autoeval-network", "cro", "selfchecker", "average-confidence", "doc", "atc")
LIVE_ESTIMATORS = ESTIMATORS[:3]
CALIBRATORS: tuple[str, ...] = get_args(CalibratorName)
PIXEL_CALIBRATORS: tuple[str, ...] = get_args(PixelCalibratorName)
COMPANIONS = ("companion-1", "companion-2")
ICOS_KINDS = ("icos_input_data", "icos_training_data", "icos_algorithm")


def margins_of(estimator: str) -> str:
    return f"{estimator}-margins"
