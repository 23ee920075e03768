"""Sends the bundle's probe through the user's own preprocessing and engine, and names what is wrong with them.

A wrong answer is compared with the graph's answers to the probe under the usual mistakes.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain, product, repeat

import cv2
import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.backends.base import LOGITS, TAPS, Backend, further_outputs
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.backends.registry import CPU
from sightcheck.runtime.bundle.external_backend import ExternalBackend, Given
from sightcheck.runtime.bundle.files import Bundle
from sightcheck.runtime.bundle.open_backend import open_backend
from sightcheck.runtime.bundle.probe import EXTRA, Probe, respond
from sightcheck.runtime.common.errors import SightcheckError, brief
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.frames.images import Image
from sightcheck.runtime.frames.resize import PADDING

CLOSER = 0.4
"""A mistake explains an answer if it leaves no more than this share of the answer's error."""

SWAPPED = "Red and blue are swapped: the graph takes BGR, and with rgb=True your frames are RGB and need converting."
SCALED = "The scaling is wrong: give the graph plain uint8 from 0 to 255, since it scales and normalises by itself."
PLANAR = "The layout is wrong: give the graph height, width and then channels, since it transposes by itself."
TURNED = "The picture is flipped or transposed: give it to the graph upright."
CROPPED = "The picture is cropped or padded: stretch all of it to the graph's size, as export did."
UNPADDED = "The picture is not letterboxed as export did it: {}, with bars of grey level 114."
REFRAMED = "The picture is not cropped as export cropped it: {}."

Guesses = Iterator[tuple[str, Array]]


class Verifier:
    def __init__(self, bundle: Bundle, infer: Callable[[Image], Given], rgb: bool) -> None:
        if not bundle.holds(EXTRA):
            raise SightcheckError(f"The bundle {bundle.graph.parent} holds no probe: export it again.")
        self._bundle, self._infer, self._rgb = bundle, infer, rgb
        self._probe, self._external = bundle.extra_tables(EXTRA, Probe), ExternalBackend(bundle, "")
        self._framing = bundle.manifest.preprocessing.framing
        steps = self._framing.describe(self._probe.image.shape)
        mistake = UNPADDED if self._framing.pads else CROPPED if self._framing.keeps_all else REFRAMED
        self._misframed = mistake.format(steps)

    def mismatch(self) -> str | None:
        image = self._probe.image
        try:
            shown, answer = self._first_answer()
        except SightcheckError as error:
            return str(error)
        if not np.isfinite(answer).all():
            return "The engine's outputs are not finite: build it at a higher precision."
        logits_fit, taps_fit = self._errors(answer, self._probe.expected)[:2] <= 1
        if logits_fit and taps_fit:
            return self._wrong_further_output() or self._wrong_resizing(shown)
        logits = self._external.given[LOGITS]
        if logits.min() >= 0 and np.allclose(logits.sum(1), 1, atol=0.01):
            return f"{LOGITS} has been through a softmax: pass it as the graph gives it."
        framings = [shown, _middle(image, 0.875, 0.875)]
        guesses = chain(_mistakes(image), zip(repeat(self._misframed), framings))
        if mistake := self._explain(answer, self._probe.expected, guesses):
            return mistake
        if logits_fit or taps_fit:
            return f"Only {TAPS if logits_fit else LOGITS} is wrong: check that its buffer is bound and copied back."
        return (
            f"The outputs are off by {self._errors(answer, self._probe.expected).max():.1f} times what rounding "
            f"explains: check that the engine is built from {self._bundle.graph}, at its precision, and has finished."
        )

    @cached_property
    def _reference(self) -> Backend:
        return open_backend(self._bundle, CPU, Cores())

    def _first_answer(self) -> tuple[Image, Array]:
        """A frame whose crop is the probe, with no resampling on the way, and the answer to it."""
        image = self._probe.image
        margins = np.subtract(self._framing.before_crop(image.shape), image.shape[:2])
        if not margins.any():
            return image, self._answer(image)
        # Libraries split an odd margin in either way.
        frames = [_surrounded(image, before, margins - before) for before in (margins // 2, (margins + 1) // 2)]
        frames.append(_surrounded(image, before := np.round(margins / 2).astype(int), margins - before))
        try:
            answers = [(frame, self._answer(frame)) for frame in frames]
        except SightcheckError:  # a function that takes one size only does no cropping
            return image, self._answer(image)
        best = min(answers, key=lambda pair: self._errors(pair[1], self._probe.expected).sum())[0]
        return best, self._answer(best)

    def _answer(self, image: Image) -> Array:
        try:
            outputs = self._infer((image[..., ::-1] if self._rgb else image).copy())
        except Exception as error:
            raise SightcheckError(
                f"Your function failed ({brief(error)}): the graph takes uint8 BGR, without scaling, of shape "
                f"{(1, *self._probe.image.shape)}."
            ) from error
        self._external.given = self._external.read(outputs, 1)
        return respond(self._external, self._probe.image)

    def _errors(self, answer: Array, expected: Array) -> Array:
        """For the logits and the taps, as multiples of what rounding explains."""
        return np.asarray(np.linalg.norm(answer - expected, axis=1) / self._probe.tolerance)[:2]

    def _explain(self, answer: Array, expected: Array, guesses: Guesses) -> str | None:
        rest, mistake = min(
            (float(self._errors(answer, respond(self._reference, picture)).sum()), mistake)
            for mistake, picture in guesses
        )
        return mistake if rest < CLOSER * self._errors(answer, expected).sum() else None

    def _wrong_further_output(self) -> str | None:
        """The probe holds only logits and taps. Other outputs come from the same layers, so their errors are gross."""
        given = self._external.given
        if given.keys() == {LOGITS, TAPS}:
            return None
        processed = Batch(self._reference, 1, prepared=True).infer([Frame(self._probe.image, 0, EXTRA)]).processed
        for name, expected in further_outputs(processed, given).items():
            if not np.linalg.norm(given[name] - expected) < 0.5 * np.linalg.norm(expected):
                return f"Only {name} is wrong: check that its buffer is bound and copied back."
        return None

    def _wrong_resizing(self, shown: Image) -> str | None:
        """Libraries interpolate in their own ways, so where a frame is resampled only a known mistake fails."""
        wide = shown.repeat(2, axis=0).repeat(4, axis=1)
        if only_cropped := self._framing.resize == "short-side":
            wide = _surrounded(shown, sides := np.array([0, shown.shape[1] // 4 * 2]), sides)
        try:
            answer = self._answer(wide)
        except SightcheckError:  # a function that takes one size only does no resizing
            return None
        expected = self._probe.expected
        if self._framing.pads:
            self._framing.fit_into(picture := np.empty_like(shown), wide)
            expected = respond(self._reference, picture)
        if self._errors(answer, expected).max() <= 1:
            return None
        guesses = zip(repeat(self._misframed), self._misframings(wide))
        return self._misframed if only_cropped else self._explain(answer, expected, guesses)

    def _misframings(self, wide: Image) -> Iterator[Array]:
        image = self._probe.image
        replace(self._framing, resize="short-side").fit_into(picture := np.empty_like(image), wide)
        yield picture
        if self._framing.pads:
            yield image  # stretched
        height, width, _ = image.shape
        squeezed = cv2.resize(wide, (width, max(1, height // 2)), interpolation=cv2.INTER_AREA)
        own = (self._framing.area(wide.shape, image.shape)[0].start, PADDING) if self._framing.pads else None
        for top, grey in product((0, height // 4), (0, PADDING)):
            if (top, grey) != own:
                padded = np.full_like(image, grey)
                padded[top : top + len(squeezed)] = squeezed
                yield padded


def _mistakes(image: Image) -> Guesses:
    unit = image / np.float32(255)
    yield SWAPPED, image[..., ::-1].copy()
    for values in unit, 2 * unit - 1, (unit - 0.45) / 0.225, 255 * image.astype(int), image / 2, 16 + 219 * unit:
        yield from ((SCALED, form.astype(int).astype(np.uint8)) for form in (values, values.clip(0, 255)))
    for order in image, image[..., ::-1]:
        planes = order.transpose(2, 0, 1)
        yield PLANAR, planes.reshape(image.shape)
        for floats in order, order / 255, planes, planes / 255:  # copied into the input's buffer as they are
            yield SCALED, floats.astype(np.float32).ravel().view(np.uint8)[: image.size].reshape(image.shape)
    yield from ((TURNED, turned.copy()) for turned in (image[::-1], image[:, ::-1], image.swapaxes(0, 1)))


def _surrounded(image: Image, before: Array, after: Array) -> Image:
    """With white rows and columns around it, which no answer can hide."""
    return np.pad(image, [*zip(before, after, strict=True), (0, 0)], constant_values=255)


def _middle(image: Image, down: float, across: float) -> Array:
    top, left = round(image.shape[0] * (1 - down) / 2), round(image.shape[1] * (1 - across) / 2)
    return image[top : image.shape[0] - top, left : image.shape[1] - left].copy()
