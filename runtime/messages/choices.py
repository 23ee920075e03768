"""The names that options, manifests and reports share. They lie here so that `--help` loads no heavy library."""

from typing import Literal, get_args

Precision = Literal["fp32", "bf16", "fp16", "int8"]
Resize = Literal["stretch", "short-side", "letterbox", "letterbox-corner"]
Interpolation = Literal["fast", "nearest", "bilinear", "bicubic", "lanczos", "box", "hamming"]
"""`fast` is OpenCV's. The others are Pillow's, with which the training libraries resize."""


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
