"""`audit answers`: taking what a labelling tool's export says of a batch."""

import logging
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from sightcheck.fleet.audits.assignment import class_names, count_answer, count_spares
from sightcheck.fleet.audits.disagreement import announce_disagreements
from sightcheck.fleet.audits.questions import CANNOT_TELL, MOST_DRAWN
from sightcheck.fleet.audits.review import review
from sightcheck.fleet.audits.schema import batches, labellers, samples, spare_answers
from sightcheck.fleet.database import open_database
from sightcheck.fleet.options import AnswerOptions
from sightcheck.runtime.common.csv_files import loose
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.tool_frames import UNTOLD, FrameName, ToolAnswer
from sightcheck.runtime.messages.audit_sample import WITH_BOXES

log = logging.getLogger(__name__)

OVERHANG = 0.5
"""A box that sticks out by more of its image's size is in other units than its file says."""
UNLIKELY = 0.001
"""The chance under which a run of frames without boxes is taken for work that has not been done."""


class TakenAnswers(NamedTuple):
    """Numbers of frames."""

    counted: int
    """In the corrected estimate."""
    held: int
    """Answered out of turn. They count once the draw reaches them."""
    prelabelled: int
    """Kept for training only."""


def take_answers(answers: Mapping[FrameName, ToolAnswer], options: AnswerOptions) -> TakenAnswers:
    """All of them or none."""
    by_batch = defaultdict[str, dict[FrameName, ToolAnswer]](dict)
    for name, answer in answers.items():
        by_batch[name.batch][name] = answer
    with open_database(options.db, create=False) as engine:
        with engine.begin() as connection:
            labeller = _labeller(connection, options.labeller)
            taken = [_take_batch(connection, key, own, labeller, options.finished) for key, own in by_batch.items()]
        review(engine)
        announce_disagreements(engine, time.time())
    return TakenAnswers(*map(sum, zip(*taken, strict=True)))


def _labeller(connection: Connection, name: str) -> int:
    named = labellers.c.name == name
    connection.execute(labellers.update().where(named).values(tasks=labellers.c.tasks))  # imports take turns
    if not (known := connection.execute(select(labellers).where(named)).first()):
        new = {"name": name, "job": "audit", "trusted": True, "tasks": 0}
        return int(connection.execute(labellers.insert().returning(labellers.c.id), new).scalar_one())
    if known.job != "audit" or known.overrule == "barred":
        raise SightcheckError(f"{name!r} is barred, or labels for training: give --labeller another name.")
    return int(known.id)


def _take_batch(
    connection: Connection, key: str, answers: dict[FrameName, ToolAnswer], labeller: int, finished: bool
) -> TakenAnswers:
    batch = connection.execute(select(batches).where(batches.c.key == key)).first()
    if unknown := [name for name in answers if not (batch and 0 < name.number <= len(batch.frames))]:
        raise SightcheckError(f"This database did not write the frame {unknown[0]}: give --db the one that did.")
    assert batch
    order = [sample for sample, _, _ in batch.frames]
    frames = {row.id: row for row in connection.execute(select(samples).where(samples.c.id.in_(order)))}
    classes, given = LabelNames(class_names(connection, frames[order[0]].class_list)), dict[int, list[Any]]()
    unsigned = set[int]()
    for number, (sample, *size) in enumerate(batch.frames, 1):
        own = [answers.get(FrameName(key, number, point)) for point in range(len(frames[sample].points) or 1)]
        if len(whole := [answer for answer in own if answer]) < len(own):
            continue
        if frames[sample].question == WITH_BOXES:
            given[sample] = _boxes(whole[0], classes, size, finished)
            unsigned |= set() if whole[0].is_submitted or given[sample] else {sample}
        elif all(answer.tags for answer in whole):
            given[sample] = [_tag(answer, classes) for answer in whole]
    if not given:
        raise SightcheckError(
            f"No frame of the batch audit{key} has its whole answer: give each picture a class, and "
            "export them as Label Studio's JSON or CSV, or CVAT's XML."
        )
    tail, is_untouched = _blank_tail(list(given), unsigned, frames)
    if any(frames[sample].boxes for sample in tail):
        first = FrameName(key, order.index(tail[0]) + 1)
        finding = f"No frame from {first} on has a box, though the model found some there"
        if len(tail) == len(given):
            raise SightcheckError(f"{finding}: give the tool's export. If all are empty, say so on the labelling page.")
        if is_untouched:
            log.warning("%s. Those %d frames are left out, and keep waiting.", finding, len(tail))
            given = dict(list(given.items())[: -len(tail)])
        else:  # leaving out every such end would hide the model's false boxes
            log.warning("%s. They count as empty: if they are not, label them and give the export again.", finding)

    # A frame that has been audited was reached by the draw, so a further answer to it biases nothing.
    reached = {sample for sample in given if batch.blind and frames[sample].answered is not None}
    for sample, labels in given.items():
        if sample in reached:
            count_answer(connection, sample, labeller, labels, batch.written)
        else:
            spare = {"sample": sample, "labeller": labeller, "blind": batch.blind}
            connection.execute(spare_answers.delete().filter_by(**spare))
            connection.execute(spare_answers.insert(), spare | {"labels": labels})
    if not batch.blind:
        return TakenAnswers(0, 0, len(given))
    in_turn = _in_turn(connection, batch, frames, given)
    count_spares(connection, in_turn, batch.written)
    counted = len(given.keys() & {*reached, *in_turn})
    return TakenAnswers(counted, len(given) - counted, 0)


def _blank_tail(order: list[int], unsigned: set[int], frames: dict[int, Any]) -> tuple[list[int], bool]:
    """The last frames that are `unsigned`, with no box nor sign of being finished, and whether nobody reached them."""
    done = max((place for place, key in enumerate(order, 1) if key not in unsigned), default=0)
    before, after = ([key in unsigned for key in part if frames[key].boxes] for part in (order[:done], order[done:]))
    return order[done:], ((sum(before) + 1) / (len(before) + 2)) ** len(after) < UNLIKELY


def _in_turn(connection: Connection, batch: Any, frames: dict[int, Any], given: Mapping[int, Any]) -> list[int]:
    """The frames whose spare answers now count. Who passes over some frames may be choosing by what they show."""
    spare = select(spare_answers.c.sample).where(spare_answers.c.blind)
    held = set(connection.scalars(spare))
    if not connection.scalar(select(samples.c.id).where(samples.c.wanted == 0, samples.c.id.not_in(spare)).limit(1)):
        return sorted(held)  # every frame has an answer
    if not batch.by_lot:
        return []
    order = [sample for sample, _, _ in batch.frames]
    bare = [place for place, key in enumerate(order) if key not in held and _lacks_audit(frames[key])]
    last = max(place for place, key in enumerate(order) if key in given) if bare else len(order)
    if not (gaps := [place for place in bare if place < last]):
        return order[: last + 1]
    log.warning(
        "%d frames were passed over, such as %s. Label them, if need be as %s, and give the export again.",
        *(len(gaps), FrameName(batch.key, gaps[0] + 1), UNTOLD),
    )
    return []


def _lacks_audit(frame: Any) -> bool:
    """Its only answer may have been discarded, or its image deleted."""
    return bool(frame.wanted == 0 or frame.answered is None)


class LabelNames:
    """A model's classes, by their names or else without case and spacing."""

    def __init__(self, classes: list[str]) -> None:
        self._first, forms = classes[0], list(map(loose, classes))
        self._exact = {name.strip(): index for index, name in enumerate(classes)}
        self._loose = {form: index for index, form in enumerate(forms) if forms.count(form) == 1}

    def find(self, name: str) -> int | None:
        return self._exact.get(name, self._loose.get(loose(name)))

    def require(self, name: str, answer: ToolAnswer) -> int:
        if (index := self.find(name)) is None:
            raise SightcheckError(
                f"{answer.place} has the label {name[:80]!r}, which the model lacks: use its classes, such as "
                f"{self._first!r}."
            )
        return index


def _tag(answer: ToolAnswer, classes: LabelNames) -> int | None:
    """Tags that are no class may stand beside the one that is."""
    if UNTOLD in map(loose, answer.tags):
        return None
    if len(found := {classes.find(tag) for tag in answer.tags} - {None}) > 1:
        raise SightcheckError(f"{answer.place} has {len(found)} classes: keep one.")
    return found.pop() if found else classes.require(answer.tags[0], answer)


def _boxes(answer: ToolAnswer, classes: LabelNames, size: Sequence[float], finished: bool) -> list[Any]:
    if UNTOLD in map(loose, [*answer.tags, *(box.name for box in answer.boxes)]):  # COCO and YOLO have no tags
        return list(CANNOT_TELL)
    if not (answer.boxes or answer.is_submitted or finished):
        raise SightcheckError(
            f"{answer.place} has a frame without boxes, and this format does not say whether anybody has looked at "
            "it. Once every frame in it has been labelled, give --finished."
        )
    if len(answer.boxes) > MOST_DRAWN:
        raise SightcheckError(f"{answer.place} has over {MOST_DRAWN} boxes in a frame: mark crowds, or {UNTOLD}.")
    boxes = []
    for corners, name, is_crowd in answer.boxes:
        shares = [value / side for value, side in zip(corners, [*(answer.size or size)] * 2, strict=True)]
        if not all(-OVERHANG <= shares[axis] <= shares[axis + 2] <= 1 + OVERHANG for axis in (0, 1)):
            raise SightcheckError(f"{answer.place} has a box of negative size, or far outside its frame: correct it.")
        left, top, right, bottom = (round(min(max(share, 0), 1), 4) for share in shares)
        box = [left, top, right, bottom, classes.require(name, answer), int(is_crowd)]
        if left < right and top < bottom and box not in boxes:  # a click leaves a box without area
            boxes.append(box)
    return boxes
