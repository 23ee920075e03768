"""`sightcheck export`."""

from pathlib import Path
from typing import Annotated

import typer

from sightcheck.commands import line_options as line
from sightcheck.commands import method_options as methods
from sightcheck.commands import model_options as pictures
from sightcheck.commands.options import Config
from sightcheck.export.classification.options import MethodOptions
from sightcheck.runtime.messages.method_names import DEFAULT


def export(
    model: Annotated[Path, typer.Argument(help="An ONNX classifier or segmenter.")],
    data: Annotated[Path, typer.Option(help="Class folders, images and masks, or CSV. Not used in training.")],
    out: Annotated[Path, typer.Option(help="The bundle folder to write.")],
    classes: Annotated[Path | None, typer.Option(help="One class name a line, in output order.")] = None,
    mean: pictures.Mean = None,
    std: pictures.Std = None,
    size: pictures.Size = None,
    rescale: pictures.Rescale = None,
    bgr: pictures.Bgr = None,
    resize: pictures.Resize = None,
    crop: pictures.Crop = None,
    interpolation: pictures.Interpolation = None,
    reduce_labels: pictures.ReduceLabels = None,
    model_config: pictures.ModelConfig = True,
    train_data: Annotated[Path | None, typer.Option(help="Training images, for the training-data invariants.")] = None,
    rules: Annotated[Path | None, typer.Option(help="A TOML file of input-data invariants.")] = None,
    mix: line.Mix = None,
    watch: line.Watch = None,
    effort: Annotated[float, typer.Option(help="Scales the number of edited images, and so the time.")] = 1,
    precision: Annotated[str, typer.Option(help="Convert the model to this.", metavar="fp32|fp16|int8")] = "fp32",
    max_loss: Annotated[float, typer.Option(help="The points of accuracy that converting may cost.")] = 2,
    engine: Annotated[
        str | None, typer.Option(help="Also build this machine's TensorRT engine, as this device.", metavar="PROFILE")
    ] = None,
    compare: methods.Compare = False,
    estimator: methods.FittedEstimator = DEFAULT,
    calibrator: methods.Calibrator = MethodOptions.calibrator,
    reclassify: methods.Reclassify = False,
    tolerance: methods.Tolerance = None,
    companions: methods.Companions = None,
    icos_confidence: methods.IcosConfidence = MethodOptions.icos_confidence,
    icos_support: methods.IcosSupport = MethodOptions.icos_support,
    icos_trees: methods.IcosTrees = MethodOptions.icos_trees,
    config: Config = None,
) -> None:
    """Make a bundle from a model and labelled images."""
    from sightcheck import api, terminal

    with terminal.progress() as progress:
        manifest = api.export(
            model,
            data,
            out,
            classes=classes,
            mean=mean,
            std=std,
            size=size,
            rescale=rescale,
            bgr=bgr,
            resize=resize,  # type: ignore[arg-type]
            crop=crop,
            interpolation=interpolation,  # type: ignore[arg-type]
            reduce_labels=reduce_labels,
            model_config=model_config,
            train_data=train_data,
            rules=rules,
            mix=line.read_mix(mix or ()),
            watch=watch or (),
            effort=effort,
            precision=precision.lower(),  # type: ignore[arg-type]
            max_loss=max_loss,
            engine=engine,
            compare=compare,
            estimator=estimator,
            calibrator=calibrator,
            reclassify=reclassify,
            tolerance=tolerance,
            companions=companions,
            icos_confidence=icos_confidence,
            icos_support=icos_support,
            icos_trees=icos_trees,
            progress=progress,
        )
    print(terminal.describe_bundle(manifest, out))
