"""Repeats the main experiments of the ICOS, AutoEval and calibration papers.

The bundle needs `export --compare --companions A B`. A task is a folder with `cases/clean-*/` of images that export
did not see, and `labels/NAME.npz` with their classes as `labels`.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from sightcheck.export.classification.methods.autoeval import embed, fit_distance, fit_line, fit_network, summarise
from sightcheck.export.evaluation.calibration_metrics import CalibrationSums
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.backends.batch import infer_all
from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.bundle.files import Bundle, load_bundle
from sightcheck.runtime.bundle.open_backend import open_backend
from sightcheck.runtime.frames.recording import Recording
from sightcheck.runtime.messages.choices import CALIBRATORS
from sightcheck.runtime.methods.base import MethodInputs
from sightcheck.runtime.methods.companions import GraphRunner
from sightcheck.runtime.methods.selection import load_calibrator, select_all

SWAPS, SWAPPED_SHARE, TAG_NOISE = 100, 0.2, 0.1
SEED_IMAGES = 300


def icos(bundle: Bundle, runner: GraphRunner, images: Array, labels: Array) -> None:
    """The tag says in which half of the classes the true label lies. Two labels then swap, and the images stay."""
    selection, (logits, taps), rng = select_all(bundle), runner.infer(images), np.random.default_rng(0)
    opinions, prediction = np.transpose([model.predict(images) for model in selection.companions]), logits.argmax(1)
    seen = MethodInputs(images, logits, taps, prediction, np.zeros(len(labels)), np.zeros(len(labels), bool), opinions)
    group, present = np.arange(logits.shape[1]) >= logits.shape[1] / 2, np.unique(labels)

    def passed(name: str, tags: Array | None = None) -> Array:
        tagged = seen if tags is None else seen._replace(forbidden=group[prediction] != tags)
        return selection.estimators[name].scores(tagged)[:, 0]

    untagged = {"icos, no tags": passed("icos"), "cro": passed("cro"), "selfchecker": passed("selfchecker")}

    def errors(truth: Array, weights: Array) -> dict[str, float]:
        noisy = group[truth] ^ (rng.random(len(truth)) < TAG_NOISE)
        verdicts = {"icos, true tags": passed("icos", group[truth]), "icos, noisy tags": passed("icos", noisy)}
        misses = {name: 1.0 * verdict - (prediction == truth) for name, verdict in (verdicts | untagged).items()}
        return {name: 100 * abs(np.average(miss, weights=weights)) for name, miss in misses.items()}

    swaps = []
    for _ in range(SWAPS):
        one, other = rng.choice(present[group[present]]), rng.choice(present[~group[present]])
        swapped = np.isin(labels, [one, other])
        weights = np.where(swapped, SWAPPED_SHARE / swapped.sum(), (1 - SWAPPED_SHARE) / (~swapped).sum())
        swaps.append(errors(np.where(swapped, one + other - labels, labels), weights))
    print(f"{'Error in points':24}{'unshifted':>10}{'swapped':>10}")
    for name, error in errors(labels, np.ones(len(labels))).items():
        print(f"{name:24}{error:10.1f}{np.mean([swap[name] for swap in swaps]):10.1f}")


def _each(images: Array, change: Callable[[Array], Array]) -> Array:
    return np.stack([change(image) for image in images])


def _blend(plain: Array, images: Array, factor: float) -> Array:
    return np.asarray(plain + factor * (images - plain))


def _autocontrast(images: Array, _: float) -> Array:
    darkest = images.min((1, 2), keepdims=True)
    return np.asarray((images - darkest) / (images.max((1, 2), keepdims=True) - darkest + 1e-6))


def _turn(images: Array, amount: float) -> Array:
    height, width = images.shape[1:3]
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), 60 * amount - 30, 1)
    return _each(images, lambda image: cv2.warpAffine(image, matrix, (width, height)))


TRANSFORMS: list[Callable[[Array, float], Array]] = [
    _autocontrast,
    _turn,
    lambda images, amount: images * (0.1 + 1.8 * amount),
    lambda images, amount: np.where(images > amount, 1 - images, images),
    lambda images, amount: _blend(images.mean(3, keepdims=True), images, 0.1 + 1.8 * amount),
    lambda images, amount: _blend(images.mean((1, 2, 3), keepdims=True), images, 0.1 + 1.8 * amount),
    lambda images, amount: _blend(_each(images, lambda image: cv2.blur(image, (3, 3))), images, 0.1 + 1.8 * amount),
]


def autoeval(bundle: Bundle, runner: GraphRunner, images: Array, labels: Array, count: int) -> None:
    """Each sample set is the seed images under three of the paper's seven transforms. A fifth are held out."""
    tables, rng, sets, accuracies = bundle.tables, np.random.default_rng(0), [], []

    for _ in range(count):
        edited = images[:SEED_IMAGES] / np.float32(255)
        for index in rng.choice(len(TRANSFORMS), 3, replace=False):
            edited = TRANSFORMS[index](edited, rng.random()).clip(0, 1)
        logits, taps = runner.infer(np.rint(255 * edited).astype(np.uint8))
        sets.append(summarise(embed(taps, tables)))
        accuracies.append(np.mean(logits.argmax(1) == labels[:SEED_IMAGES]))
    distance, accuracy = fit_distance(embed(runner.infer(images)[1], tables), tables.reference), np.array(accuracies)
    split = count * 4 // 5
    print(f"\nRMSE in points on {count - split} held-out sets\n{'the mean':24}{100 * accuracy[split:].std():10.1f}")
    for name, fit in ("autoeval", fit_line), ("autoeval-network", fit_network):
        fitted = fit(distance, sets[:split], accuracy[:split])
        misses = [fitted.read(np.zeros(0), summary) for summary in sets[split:]] - accuracy[split:]
        print(f"{name:24}{100 * np.sqrt(np.mean(misses**2)):10.1f}")


def calibration(bundle: Bundle, logits: Array, labels: Array) -> None:
    print(f"\n{'':24}{'ECE, %':>10}{'NLL':>10}")
    for name in "raw", *CALIBRATORS:
        (sums := CalibrationSums()).add(load_calibrator(bundle, name).probabilities(logits), labels, logits.argmax(1))
        result = sums.result()
        print(f"{name:24}{100 * result.ece:10.2f}{result.nll:10.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("task", type=Path)
    parser.add_argument("--sets", type=int, default=1000, help="AutoEval's sample sets")
    options = parser.parse_args()
    bundle, cases = load_bundle(options.bundle), sorted(options.task.glob("cases/clean-*"))
    runner = GraphRunner(backend := open_backend(bundle, "cpu", Cores()))
    images = np.concatenate([batch.images.copy() for case in cases for batch in infer_all(backend, Recording(case))])
    labels = np.concatenate([np.load(options.task / "labels" / f"{case.name}.npz")["labels"] for case in cases])
    icos(bundle, runner, images, labels)
    calibration(bundle, runner.infer(images)[0], labels)
    autoeval(bundle, runner, images, labels, options.sets)


if __name__ == "__main__":
    main()
