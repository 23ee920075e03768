"""The options that say how a model takes its pictures. Each overrides what the model's own files say."""

from typing import Annotated, Any

import typer

Colour = tuple[float, float, float]


def _option(text: str, metavar: str | None = None) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel="Preprocessing, if the model's files do not say")


Mean = Annotated[Colour | None, _option("Taken from RGB divided by 255.", "R G B")]
Std = Annotated[Colour | None, _option("Then divides it.", "R G B")]
Size = Annotated[tuple[int, int] | None, _option("For a model that takes any size.", "HEIGHT WIDTH")]
Rescale = Annotated[float | None, _option("Multiplies the levels first, in place of 1/255.", "FACTOR")]
Bgr = Annotated[bool | None, _option("The model takes blue first.")]
Resize = Annotated[str | None, _option("short-side keeps the proportions, and crops.", "stretch|short-side")]
Crop = Annotated[float | None, _option("The middle's share of each side, such as 0.875.", "SHARE")]
Interpolation = Annotated[str | None, _option("fast, or a filter of Pillow's such as bilinear or bicubic.", "NAME")]
ReduceLabels = Annotated[bool | None, _option("Masks mark unlabelled pixels with 0, and count classes from 1.")]
ModelConfig = Annotated[bool, _option("Read the model's metadata, and the config files beside it.")]
