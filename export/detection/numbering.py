"""Which class each of a detector's scores or ids stands for."""

from typing import NamedTuple

from sightcheck.export.detection.forms import Form

COCO_NAMES = (
    "person|bicycle|car|motorcycle|airplane|bus|train|truck|boat|traffic light|fire hydrant||stop sign|parking meter|"
    "bench|bird|cat|dog|horse|sheep|cow|elephant|bear|zebra|giraffe||backpack|umbrella|||handbag|tie|suitcase|frisbee|"
    "skis|snowboard|sports ball|kite|baseball bat|baseball glove|skateboard|surfboard|tennis racket|bottle||wine glass|"
    "cup|fork|knife|spoon|bowl|banana|apple|sandwich|orange|broccoli|carrot|hot dog|pizza|donut|cake|chair|couch|"
    "potted plant|bed||dining table|||toilet||tv|laptop|mouse|remote|keyboard|cell phone|microwave|oven|toaster|sink|"
    "refrigerator||book|clock|vase|scissors|teddy bear|hair drier|toothbrush"
)
"""By COCO's ids, which count from 1 and leave gaps."""
COCO = {name: number for number, name in enumerate(COCO_NAMES.split("|"), 1) if name}
GAPPED = tuple(COCO.values())


class Numbering(NamedTuple):
    names: tuple[str, ...]
    ids: tuple[int, ...]
    """The model's number for each name."""

    def describe(self) -> str:
        has_gaps = self.ids[-1] - self.ids[0] >= len(self.ids)
        return f"numbered from {self.ids[0]}" + " with COCO's gaps" * has_gaps


def possible_numberings(form: Form, names: tuple[str, ...]) -> list[Numbering]:
    """The likeliest first."""
    plain = tuple(range(len(names)))
    ways = (
        [plain, GAPPED, _shifted(plain, 1), _shifted(GAPPED, -1)]
        if len(names) == len(GAPPED)
        else [plain, _shifted(plain, 1)]
    )
    return [Numbering(names, ids) for ids in ways if form.ids or _fills_scores(form, ids)]


def _shifted(ids: tuple[int, ...], step: int) -> tuple[int, ...]:
    return tuple(number + step for number in ids)


def _fills_scores(form: Form, ids: tuple[int, ...]) -> bool:
    """Scores that come apart from their boxes may have one to spare, first or last.

    That of a softmax is the background. Sigmoids have none, but RF-DETR's have one that is unused.
    """
    first, last = ids[0], form.score_count - 1 - ids[-1]
    if form.activation and (form.commonest not in ids) != (form.activation == "Softmax"):
        return False
    if ids == GAPPED:  # its id 0 may be the background, or unused
        return last in (0, 1)
    return last >= 0 and first + last <= (form.boxes.output != form.scores.output)
