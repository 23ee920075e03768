"""Reads the `config.json` that timm saves."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator

from sightcheck.export.options import IMAGENET_MEAN, IMAGENET_STD, Colour, InputOptions, ModelConfig
from sightcheck.runtime.messages.choices import Interpolation, Resize

RESIZES: dict[str, Resize] = {"center": "short-side", "squash": "stretch"}
SHARED_KEYS = {"interpolation", "mean", "std"}
"""These mean the same as our options."""


def _for_each_channel(value: Any) -> Any:
    values = value if isinstance(value, list) else [value]
    return values * 3 if len(values) == 1 else values


AnyColour = Annotated[Colour, BeforeValidator(_for_each_channel)]


class _Pictures(BaseModel):
    input_size: tuple[int, int, int]
    test_input_size: tuple[int, int, int] | None = None
    mean: AnyColour = IMAGENET_MEAN
    std: AnyColour = IMAGENET_STD
    interpolation: Interpolation = "bicubic"
    crop_pct: float | None = None
    test_crop_pct: float | None = None
    crop_mode: str | None = None


class _Head(BaseModel):
    num_classes: int | None = None
    num_features: int | None = None
    label_names: list[str] | None = None
    labels: list[str] | None = None
    """The older key."""


def is_timm(config: dict[str, Any]) -> bool:
    return "pretrained_cfg" in config or config.keys() >= {"architecture", "input_size"}


def read_timm(config: dict[str, Any], origin: str, model_size: tuple[int, int] | None) -> ModelConfig:
    """Early versions kept the keys of `pretrained_cfg` at the top."""
    pictures, head = _Pictures.model_validate(config.get("pretrained_cfg", config)), _Head.model_validate(config)
    size, crop = pictures.input_size[1:], pictures.crop_pct or 0.875
    if pictures.test_input_size and pictures.test_input_size[1:] == model_size != size:
        size, crop = model_size, pictures.test_crop_pct or crop
    resize = RESIZES.get(pictures.crop_mode or "center")
    if resize is None or crop > 1:
        raise ValueError("it pads the picture, which sightcheck does not")
    settings = InputOptions(size=size, resize=resize, crop=crop, **pictures.model_dump(include=SHARED_KEYS))
    names = head.label_names or head.labels
    outputs = len(names) if names else head.num_classes
    return ModelConfig(origin, settings, names, outputs=outputs, width=head.num_features)
