"""Tells a blinded detector from an empty scene: it is blind if things are there, and it keeps missing most of them.

Every few seconds a look finds where something is. If the boxes do not explain that, the frame is tested: it is mended
and inferred again.
"""

import math

import numpy as np

from sightcheck.kernels.box_counts import BLIND_FRAMES, DAMAGE, LIKELY, BoxTables, JudgedBoxes
from sightcheck.kernels.boxes import SCORE
from sightcheck.kernels.pictures import CONTRAST
from sightcheck.kernels.scenes import standardise
from sightcheck.kernels.window import MISSED
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.common.box_matching import areas, shared_areas
from sightcheck.runtime.frames.dwell import LOOK_FRAMES, LOOK_SECONDS
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.frames.view.opinion import SURE
from sightcheck.runtime.tasks.detection.mends import MENDS, mend
from sightcheck.runtime.tasks.detection.places import Places

FRAMES_A_LOOK, TEST_SECONDS = 4, 15.0
"""While nothing speaks for blindness, tests are that many seconds and `LOOK_FRAMES` apart. Then each look has one."""
SAME_OBJECT = 0.5
"""A mended frame's box shows a hidden object, unless this share of it lies in a reported box."""
AS_BEFORE = 0.25
"""What passes a fixed camera moves its features by less, as a root mean square. Most faults move them by more."""
NEEDED, HARD_OBJECT, SOME_FOUND, NONE_FOUND = 10.0, 0.25, -0.5, -0.2
"""A look counts 1 for blindness or against it, and that sum shows it. Less is counted for what is hidden in a picture
that is as before, and for a movement that no test explains."""


class BlindnessWatch:
    STORED = {"is_blind": "is_blind"} | {
        name: f"_{name}"
        for name in (
            *("places", "is_deserted", "evidence", "hidden", "features", "spoilt_distance"),
            *("frames", "looked", "tested", "tested_frame", "mend"),
        )
    }

    def __init__(self, tables: BoxTables) -> None:
        self._usual, self._scaler = tables.usual.objects[tables.suppression.is_scored], tables.survival.scaler
        self._threshold, self._contrast, self._places = tables.threshold, tables.usual.image_stats[CONTRAST], Places()
        self.is_blind = self._is_deserted = False
        self._evidence = self._hidden = 0.0
        """The second is how many objects a frame has lately hidden from the model."""
        self._features = np.full(len(tables.survival.weights), np.inf, np.float32)
        """Of the last picture in which the model was known to see."""
        self._spoilt_distance = 0.0
        """From those, of the last picture that hid objects. One that is half as far has been put right."""
        self._looked, self._tested, self._frames, self._tested_frame, self._mend = -math.inf, math.inf, 0, 0, 0
        self._spare: Batch | None = None

    def amend(self, batch: Batch, row: int, judged: JudgedBoxes) -> None:
        """Takes each frame once its boxes are judged."""
        self._frames += 1
        if self._frames % FRAMES_A_LOOK == 1 and not 0 <= batch.frames[row].time - self._looked < 0.99 * LOOK_SECONDS:
            self._look(batch, row, judged)
        if self.is_blind:
            missed = judged.amounts[row, :, MISSED]
            np.maximum(missed, self._hidden * self._usual / self._usual.sum(), out=missed)
            judged.further[row, [DAMAGE, BLIND_FRAMES]] = 1
        elif self._is_deserted and not judged.f1.item(row):  # however poor the picture, there is nothing to miss
            judged.f1[row] = 1

    def _look(self, batch: Batch, row: int, judged: JudgedBoxes) -> None:
        places, reported = self._places, judged.reported.item(row)
        self._looked = float(batch.frames[row].time)
        places.look(batch.images[row], area := batch.framing.area(batch.shapes[row], batch.backend.image_shape))
        boxes, probability = batch.processed.boxes[row, :reported], judged.probability[row, :reported]
        likely = boxes[probability >= LIKELY]
        found, hidden, self._is_deserted = places.count(likely), 0.0, places.is_deserted
        sees = len(likely) > 0
        if not places.are_explained_by(likely):
            sees, hidden = False, self._test(batch, row, area, reported, found) if self._takes_test(batch) else 0.0
            if not (hidden or judged.f1[row]):  # no mend undoes every fault, so the judge's own finding counts too
                hidden = float(self._usual.sum())
        standardise(batch.outputs.taps[row], self._scaler, features := np.empty_like(self._features))
        distance = math.sqrt(np.mean((features - self._features) ** 2))
        is_as_before = distance < max(AS_BEFORE, self._spoilt_distance / 2 if self._evidence else 0)

        if hidden > found:
            self._hidden += (hidden - self._hidden) / (1 + self._evidence)
            self._spoilt_distance = distance if distance < math.inf else 0.0
            self._weigh(HARD_OBJECT if is_as_before else 1)
        elif sees or is_as_before:
            self._weigh(-1)
        elif not self._is_deserted:
            self._weigh(SOME_FOUND if found else NONE_FOUND)

        if is_as_before or (sees and not self._evidence):
            places.keep_standing(boxes[probability >= SURE])
        if sees and not self._evidence:
            self._features[:] = features

    def _weigh(self, vote: float) -> None:
        self._evidence = min(max(self._evidence + vote, 0.0), NEEDED)
        self.is_blind = self._evidence == NEEDED or (self.is_blind and self._evidence > 0)

    def _takes_test(self, batch: Batch) -> bool:
        """The user's own engine cannot be asked."""
        self._tested = min(self._tested, self._looked)
        is_due = self._looked - self._tested >= TEST_SECONDS and self._frames - self._tested_frame >= LOOK_FRAMES
        return batch.backend.runs_graph and (is_due or self._evidence > 0)

    def _test(self, batch: Batch, row: int, area: tuple[slice, slice], reported: int, found: int) -> float:
        """How many more objects the frame shows once mended. The mend that last helped is tried first."""
        self._tested, self._tested_frame, image = self._looked, self._frames, batch.images[row].copy()
        spare = self._spare = self._spare or Batch(batch.backend, 1, prepared=True)
        for _ in MENDS if self._evidence else MENDS[:1]:
            image[area] = mend(batch.images[row][area], self._mend, self._contrast)
            mended = spare.infer([Frame(image, 0, "")]).processed
            boxes = mended.boxes[0, : max(mended.counts[0], 0)]
            shared = shared_areas(boxes, batch.processed.boxes[row, :reported]).max(1, initial=0)
            new = boxes[(boxes[:, SCORE] >= self._threshold) & (shared < SAME_OBJECT * areas(boxes))]
            hidden = max(2 * self._places.count(new) - len(new), 0)  # those elsewhere show how many it imagines
            if hidden > found:
                break
            self._mend = (self._mend + 1) % len(MENDS)
        return float(hidden)
