"""The choices that export's options and a manifest share. They lie here so that `--help` need not load OpenCV."""

from typing import Literal

Precision = Literal["fp32", "fp16", "int8"]
Resize = Literal["stretch", "short-side"]
Interpolation = Literal["fast", "nearest", "bilinear", "bicubic", "lanczos", "box", "hamming"]
"""`fast` is OpenCV's. The others are Pillow's, with which the training libraries resize."""
