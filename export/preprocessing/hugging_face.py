"""Reads the `config.json` and `preprocessor_config.json` that Transformers saves."""

import re
from typing import Any

import numpy as np
from pydantic import BaseModel

from sightcheck.export.graphs.outputs import ONE_LABEL
from sightcheck.export.options import UNIT_SCALE, InputOptions, ModelConfig
from sightcheck.export.preprocessing.timm import AnyColour
from sightcheck.runtime.messages.choices import Interpolation

RESAMPLES: dict[int, Interpolation] = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box", 5: "hamming"}
SHORT_SIDED = ("bit", "clip", "convnext", "levit", "mobilenet", "mobilevit", "poolformer")
"""The processors for which a bare number is the short side. For others it is both sides."""
BGR_BY_DEFAULT = "mobilevit"
CONVNEXT_USERS = ("convnext", "cvt", "regnet", "resnet", "van")
CONVNEXT_STRETCHES_FROM, USUAL_CROP = 384, 224 / 256

Size = int | tuple[int, int] | dict[str, int | None]


class _Config(BaseModel):
    id2label: dict[int, str] = {}
    problem_type: str | None = None
    hidden_size: int | None = None
    hidden_sizes: list[int] = []


class _Processor(BaseModel):
    do_resize: bool = True
    size: Size | None = None
    max_size: int | None = None
    """The older key for the longest edge."""
    resample: int = 2
    crop_pct: float | None = None
    do_center_crop: bool | None = None
    crop_size: Size | None = None
    do_rescale: bool = True
    rescale_factor: float = UNIT_SCALE
    rescale_offset: bool = False
    do_normalize: bool | None = True
    image_mean: AnyColour | None = None
    image_std: AnyColour | None = None
    include_top: bool = False
    do_flip_channel_order: bool | None = None
    do_reduce_labels: bool = False
    reduce_labels: bool = False
    """The older key."""


def is_hugging_face(config: dict[str, Any]) -> bool:
    return bool(config.keys() & {"id2label", "transformers_version", "problem_type"})


def read_config(fields: dict[str, Any], origin: str) -> ModelConfig:
    config = _Config.model_validate(fields)
    names = [name for _, name in sorted(config.id2label.items())]
    refusal = None
    if config.problem_type == "multi_label_classification" and len(names) != 1:
        refusal = f"was trained for several labels a picture, as {origin} says. {ONE_LABEL}"
    elif config.problem_type == "regression":
        refusal = f"gives amounts, as {origin} says, which is not supported: give a classifier or a segmenter."
    unnamed = all(re.fullmatch(r"LABEL_\d+", name) for name in names)
    width = config.hidden_sizes[-1] if config.hidden_sizes else config.hidden_size
    return ModelConfig(origin, InputOptions(), None if unnamed else names, refusal, len(names) or None, width)


def read_processor(fields: dict[str, Any], config: dict[str, Any]) -> InputOptions:
    """Early files do not name their processor, which then follows from the model's type."""
    processor = _Processor.model_validate(fields)
    kind = fields.get("image_processor_type") or fields.get("feature_extractor_type") or config.get("model_type")
    kind, flips = str(kind).lower(), processor.do_flip_channel_order
    return InputOptions(
        **_framing(processor, kind),
        **_colours(processor),
        bgr=(kind.startswith(BGR_BY_DEFAULT) if flips is None else flips) or None,
        reduce_labels=processor.do_reduce_labels or processor.reduce_labels or None,
    )


def read_side_limits(fields: dict[str, Any]) -> tuple[int, int] | None:
    processor = _Processor.model_validate(fields)
    size = processor.size if processor.do_resize else None
    short, longest = (
        (size.get("shortest_edge"), size.get("longest_edge")) if isinstance(size, dict) else (size, processor.max_size)
    )
    return (short, longest) if isinstance(short, int) and longest else None


def _sides(size: Size, short_sided: bool = False) -> tuple[tuple[int, int], bool]:
    """Height and width, and whether they only state the short side."""
    if not isinstance(size, dict):
        return ((size, size), short_sided) if isinstance(size, int) else (size, False)
    if (height := size.get("height")) and (width := size.get("width")):
        return (height, width), False
    if side := size.get("shortest_edge"):
        return (side, side), True
    raise ValueError("its size is neither a height and width nor a shortest edge")


def _framing(processor: _Processor, kind: str) -> dict[str, Any]:
    if not (processor.do_resize and processor.size):
        return {}
    is_convnext = kind.startswith(CONVNEXT_USERS) or bool(processor.crop_pct and not processor.crop_size)
    size, short_side = _sides(processor.size, is_convnext or kind.startswith(SHORT_SIDED))
    resized, share = size, processor.crop_pct or USUAL_CROP
    if is_convnext:
        short_side = size[0] < CONVNEXT_STRETCHES_FROM
        resized = (int(size[0] / share),) * 2 if short_side else size
    else:
        if processor.crop_pct or kind.startswith("levit"):
            resized, short_side = (int(size[0] / share), int(size[1] / share)), short_side or size[0] == size[1]
        if processor.crop_size and processor.do_center_crop is not False:
            size = _sides(processor.crop_size)[0]
    crop = max(kept / whole for kept, whole in zip(size, resized, strict=True))
    if crop > 1:
        raise ValueError("it pads the picture, which sightcheck does not")
    return {
        "size": size,
        "resize": "short-side" if short_side else "stretch",
        "crop": crop if crop < 1 else None,
        "interpolation": RESAMPLES[processor.resample],
    }


def _colours(processor: _Processor) -> dict[str, Any]:
    mean, std = np.zeros(3), np.ones(3)
    if processor.do_normalize:
        mean, std = np.array(processor.image_mean or mean), np.array(processor.image_std or std)
    # EfficientNet's processor may take 1 off, and may divide by the std twice.
    mean = mean + (processor.do_rescale and processor.rescale_offset)
    std = std * (processor.image_std if processor.include_top and processor.image_std else 1)
    rescale = processor.rescale_factor if processor.do_rescale else 1.0
    usual = np.isclose(rescale, UNIT_SCALE)
    return {"mean": tuple(mean.tolist()), "std": tuple(std.tolist()), "rescale": None if usual else rescale}
