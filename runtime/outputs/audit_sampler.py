"""Drawing frames within the budget. The frame loop only weighs them: a thread encodes and stores the few that enter."""

import itertools
import math
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from time import time

from pydantic_core import to_json

from sightcheck.runtime.bundle.manifest import Manifest
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.delivery.outbox import Outbox
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.frames.image_files import image_of
from sightcheck.runtime.frames.video_picture import Pixels
from sightcheck.runtime.messages.audit_sample import MAX_SIDE, SAMPLE_BYTES, Sample
from sightcheck.runtime.messages.protocol import MAX_LABEL_LENGTH
from sightcheck.runtime.messages.requests import Outcome
from sightcheck.runtime.outputs.audit_budget import Budget
from sightcheck.runtime.outputs.courier import Courier, Fields
from sightcheck.runtime.outputs.disputes import Disputes
from sightcheck.runtime.outputs.fitted_image import fitted
from sightcheck.runtime.outputs.reservoir import RARE_DRAWS, FrameWeigher, Reservoir
from sightcheck.runtime.tasks.frame_result import FrameResult
from sightcheck.runtime.tasks.rival import Rival

MAX_AT_ONCE = 100
"""Bounds the frames in memory. What is left of the budget goes to later slots."""
REQUEST_SECONDS = 3.0
"""Frames on request are drawn from stretches this long, until there are enough."""
OTHER_FIELDS_BYTES = 1000
"""Room for the numbers that a message gains as its slot closes."""


def require_short_names(manifest: Manifest, most_bytes: int) -> None:
    if max(map(len, manifest.classes)) > MAX_LABEL_LENGTH:
        raise SightcheckError("The class names are too long to send with audits: export with shorter ones.")
    if (size := len(to_json(manifest.classes))) > most_bytes // 2:
        raise SightcheckError(
            f"The class names take {size:,} bytes of each audit frame: give --audit-bytes twice that."
        )


class Sampler:
    """Draws from each slot of the day as many frames as the budget has grown to."""

    def __init__(
        self,
        per_day: int,
        outbox: Outbox[Sample],
        manifest: Manifest,
        device: str,
        site: str | None,
        most_bytes: int = SAMPLE_BYTES,
    ) -> None:
        self._most_bytes = most_bytes
        self._budget = Budget(per_day, outbox.path.with_suffix(".budget"), time())
        self._identity = {"device": device, "site": site}
        self._courier, self._rng = Courier(outbox, Sample.model_validate, "frames drawn for audit"), random.Random()
        self._reservoir: Reservoir[Future[Fields | None]] | None = None
        self._disputes = Disputes()
        self._slot, self._requested, self._request_ends = -1, 0, math.inf
        """The present slot, how many frames a request still wants, and when its present stretch is over."""
        self.change_model(manifest)

    def change_model(self, manifest: Manifest) -> None:
        """What has been drawn so far is sent under the old name."""
        self._close_slot()
        self._sums, self._weigher = Counter[str](), FrameWeigher()
        self._fixed: Fields = self._identity | {"model": manifest.model, "classes": manifest.classes}
        self._fixed["has_estimate"] = manifest.measured.errors is not None
        self._boosts = {
            each.name: max(1, RARE_DRAWS / each.rate) for each in manifest.measured.watched if not each.if_rare
        }

    def close(self) -> None:
        self._close_slot()
        self._courier.close()

    def draw_now(self, count: int) -> Outcome:
        """They are taken from the rest of the day's budget."""
        if not self._requested and self._budget.left_today(slot := self._budget.slot(time())):
            self._close_slot(may_borrow=True)  # or the frames since an earlier request would have had no chance
            self._requested = min(count, self._budget.left_today(slot))
        return "done" if self._requested else "too often"

    def turn(
        self, frames: Sequence[Frame], results: Sequence[FrameResult], rivals: Sequence[Rival | None] = ()
    ) -> None:
        """For each turn of the frame loop, with or without frames. The first few may have a candidate's answers."""
        now, submit = time(), self._courier.worker.submit
        self._advance(now)
        if self._reservoir:
            for frame, result, rival in itertools.zip_longest(frames, results, rivals):
                self._sums.update({"label_free": result.probability} | (detail := result.detail).audit_means())
                usual = self._weigher.weigh(detail.error_variance(result.probability), result.prediction is not None)
                usual *= self._boosts.get(result.prediction or "", 1)
                weight = self._disputes.weigh(usual, rival)
                fields = self._fixed | {"time": now, "usual_share": usual / weight}
                describe = partial(submit, _describe, frame.image, result, rival, fields, self._most_bytes)
                if evicted := self._reservoir.offer(weight, describe):
                    evicted.cancel()

    def _advance(self, now: float) -> None:
        """A slot whose frame a request has taken joins the next, so that its frames keep a chance."""
        slot = self._budget.slot(now)
        is_over = (
            now >= self._request_ends if self._requested else slot != self._slot and self._budget.available(self._slot)
        )
        if is_over:
            self._close_slot()
        self._slot = slot
        if not self._reservoir:
            self._disputes = Disputes()
            size = self._requested or min(max(1, self._budget.available(slot)), MAX_AT_ONCE)
            self._sums, self._reservoir, self._request_ends = (
                Counter(),
                Reservoir(size, self._rng),
                now + REQUEST_SECONDS,
            )

    def _close_slot(self, may_borrow: bool = False) -> None:
        allowed = (self._budget.left_today if self._requested or may_borrow else self._budget.available)(self._slot)
        drawn = self._reservoir.drawn() if self._reservoir else []
        self._requested = max(0, min(self._requested, allowed) - len(drawn))
        if self._reservoir and 0 < len(drawn) <= allowed:
            self._budget.spend(self._slot, len(drawn))
            frames = self._reservoir.offered
            stretch = {name: total / frames for name, total in self._sums.items()} | {"frames": frames / len(drawn)}
            stretch["label_free"] = min(1.0, stretch["label_free"])
            self._courier.send(self._samples(drawn, stretch | self._disputes.shared_among(len(drawn))))
        self._reservoir = None

    def _samples(self, drawn: list[tuple[Future[Fields | None], float]], stretch: Fields) -> Iterator[Fields]:
        self._budget.save()
        yield from ({"chance": chance} | stretch | fields for future, chance in drawn if (fields := future.result()))


def _describe(
    source: Pixels | Path | None, result: FrameResult, rival: Rival | None, fields: Fields, most_bytes: int
) -> Fields | None:
    image = image_of(source)
    if image is None:
        return None
    fields = fields | {"probability": result.probability} | result.detail.audit_question(result.class_index)
    if rival and rival.sums.differing:
        fields["candidate_answer"] = rival.audit_answer(fields["points"])
        if random.random() >= fields["usual_share"]:
            fields["usual_share"] = 0
    room = (most_bytes - len(to_json(fields)) - OTHER_FIELDS_BYTES) * 3 // 4  # for base64
    return fields | fitted(image, MAX_SIDE, room)._asdict()
