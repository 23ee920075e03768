"""Exports real models from their own libraries, makes bundles of them with no flags, and compares the answers.

    uv run --with timm --with transformers --with ultralytics --with onnxscript --with onnxslim \
        python scripts/prove_models.py WORK --imagenet DIR --photos DIR --yolo WEIGHTS.pt --yolo-data DIR \
        --yolo-detector WEIGHTS.pt

`--imagenet` has labelled photos in folders named by WordNet id. `--photos` has any others, of any sizes. Detectors need
only those, at least 20, and for DETR all of one shape.
"""

import argparse
import os
import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import detector_proofs
import numpy as np
from PIL import Image
from scipy.special import softmax

from sightcheck import api
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.bundle.files import load_bundle
from sightcheck.runtime.bundle.open_backend import open_backend
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.frames.image_files import images_under
from sightcheck.runtime.frames.resize import STRETCH, Framing

TIMM, YOLO = "timm/resnet18.a1_in1k", "ultralytics"
MODELS = [TIMM, "microsoft/resnet-50", "google/vit-base-patch16-224", YOLO]
TRAINED = {f"trained-{way}": settings for way, settings in detector_proofs.EXPORTS.items()}
DETECTORS = [*detector_proofs.DETECTORS, *TRAINED]
MOST_MEAN_DISTANCE = 0.02


class Exported(NamedTuple):
    model: Path
    predict: Callable[[Image.Image], Array]
    """The library's own probabilities."""
    folder_names: list[str]
    """What to call each class's folder."""


def from_timm(name: str, folder: Path) -> Exported:
    import timm
    import torch

    model = timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
    config = timm.data.resolve_model_data_config(model)
    torch.onnx.export(model, (torch.zeros(1, *config["input_size"]),), folder / "model.onnx")
    timm.models.save_for_hf(model, folder, safe_serialization=True)
    transform = timm.data.create_transform(**config)

    def predict(image: Image.Image) -> Array:
        return np.asarray(model(transform(image)[None])[0].detach().softmax(0))

    return Exported(folder / "model.onnx", predict, list(map(str, range(model.num_classes))))


def from_transformers(name: str, folder: Path) -> Exported:
    import torch
    from huggingface_hub import snapshot_download
    from transformers import AutoImageProcessor, AutoModelForImageClassification

    model = AutoModelForImageClassification.from_pretrained(name).eval()
    processor = AutoImageProcessor.from_pretrained(name)
    torch.onnx.export(model, (torch.zeros(1, 3, 224, 224),), folder / "model.onnx")
    snapshot_download(name, allow_patterns="*config.json", local_dir=folder)  # as published, in their older form

    def predict(image: Image.Image) -> Array:
        return np.asarray(model(**processor(image, return_tensors="pt")).logits[0].detach().softmax(0))

    names = [model.config.id2label[index] for index in range(model.config.num_labels)]
    words = ", ".join(names).split(", ")
    firsts = [name.split(", ")[0] for name in names]
    wholes = [f"{name} ({index})" if names.count(name) > 1 else name for index, name in enumerate(names)]
    folders = [first if words.count(first) == 1 else whole for first, whole in zip(firsts, wholes, strict=True)]
    return Exported(folder / "model.onnx", predict, folders)


def from_ultralytics(weights: Path, folder: Path) -> Exported:
    import ultralytics

    model = ultralytics.YOLO(shutil.copy(weights, folder))

    def predict(image: Image.Image) -> Array:
        return np.asarray(model(image, verbose=False)[0].probs.data)

    return Exported(Path(model.export(format="onnx")), predict, [])


def lay_out(imagenet: Path, names: list[str], count: int, folder: Path) -> Path:
    from timm.data import ImageNetInfo

    by_id, paths = dict(zip(ImageNetInfo().label_names(), names, strict=True)), images_under(imagenet)
    for path in paths[:: max(1, len(paths) // count)][:count]:
        (place := folder / by_id[path.parent.name]).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, place)
    return folder


def ours(bundle: Path, photos: list[Path], framing: Framing) -> Array:
    batch = Batch(open_backend(load_bundle(bundle), "cpu", Cores()).framed(framing), 1)
    return np.array([softmax(batch.infer([Frame(photo, 0, "")]).outputs.logits[0]) for photo in photos])


def compare(name: str, options: argparse.Namespace) -> bool:
    shutil.rmtree(folder := options.work / name.replace("/", "-"), ignore_errors=True)
    folder.mkdir(parents=True)
    if name in DETECTORS:
        trained = partial(detector_proofs.from_ultralytics, options.yolo_detector, **TRAINED.get(name, {}))
        make = detector_proofs.DETECTORS.get(name, trained)
        return detector_proofs.compare_detector(name, make, folder, images_under(options.photos), options.bundles)
    if name == YOLO:
        exported, data = from_ultralytics(options.yolo, folder), options.yolo_data
    else:
        exported = (from_timm if name == TIMM else from_transformers)(name, folder)
        data = lay_out(options.imagenet, exported.folder_names, options.images, folder / "calibration")
    manifest = api.export(exported.model, data, bundle := folder / "bundle", effort=0.05)
    photos, preprocessing = images_under(options.photos), manifest.preprocessing
    theirs = np.array([exported.predict(Image.open(photo).convert("RGB")) for photo in photos])
    print(f"{name}: {preprocessing.framing.describe((preprocessing.height, preprocessing.width))}")
    print(f"  right on {manifest.measured.accuracy:.1%} of {manifest.measured.images} calibration images")
    means = {}
    for label, framing in ("as read", preprocessing.framing), ("only stretched", STRETCH):
        shares = ours(bundle, photos, framing)
        same, distances = np.sum(shares.argmax(1) == theirs.argmax(1)), abs(shares - theirs).sum(1) / 2
        means[label] = distances.mean()
        print(f"  {label}: the same class on {same} of {len(photos)}, mean distance {distances.mean():.4f}", flush=True)
    return bool(means["as read"] <= MOST_MEAN_DISTANCE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path, help="Gets a folder for each model, which replaces that of an earlier run.")
    for name in "imagenet", "photos", "yolo", "yolo-data", "yolo-detector":
        parser.add_argument(f"--{name}", type=Path, required=name == "photos")
    parser.add_argument("--bundles", action="store_true", help="Fit the detectors' oracles too, which is slow.")
    parser.add_argument("--images", type=int, default=100, help="How many to take from --imagenet.")
    parser.add_argument("--models", nargs="+", choices=MODELS + DETECTORS, default=MODELS + DETECTORS)
    options = parser.parse_args()
    os.environ |= {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0"}  # no usage reports, and no downloads
    if failed := [name for name in options.models if not compare(name, options)]:
        sys.exit(f"Too far from the library's own answers: {', '.join(failed)}")


if __name__ == "__main__":
    main()
