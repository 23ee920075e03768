"""`run --candidate`: a second model scores some of a camera's frames on a thread, within a share of the time."""

import logging
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.bundle.files import Bundle
from sightcheck.runtime.common.errors import SightcheckError, brief
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.service.feeds import DeviceFeed
from sightcheck.runtime.service.options import RunOptions
from sightcheck.runtime.session.camera_session import CameraSession
from sightcheck.runtime.session.loaded_model import LoadedModel
from sightcheck.runtime.session.options import ModelOptions
from sightcheck.runtime.tasks.frame_result import FrameResult
from sightcheck.runtime.tasks.rival import Rival

log = logging.getLogger(__name__)

Scored = tuple[Sequence[Frame], Sequence[FrameResult], Sequence[Rival | None]]
"""Frames with the running model's results. The first few, or none, also have the candidate's."""
NOTHING: Scored = (), (), ()


class CandidateModel(NamedTuple):
    loaded: LoadedModel
    share: float
    """One camera's part of `--candidate-share`."""
    is_awaited: bool
    """The frame loop waits for it, so that it misses no frame."""


def load_candidates(devices: Sequence[DeviceFeed], options: RunOptions, is_replay: bool) -> dict[str, CandidateModel]:
    """By the name of each device that has one. Those with one path share one."""

    @cache
    def load(path: Path) -> LoadedModel:
        try:
            model = LoadedModel.open(path, ModelOptions(device=options.device), Cores())
        except SightcheckError as error:
            raise SightcheckError(f"--candidate: {error}") from None
        model.load_kernels()
        return model

    paths = {own.name: own.candidate for _, own in devices if own.candidate}
    is_awaited = options.candidate_share == 1 and (is_replay or options.follows_folder)
    share = 1 if is_awaited else options.candidate_share / max(len(paths), 1)
    return {name: CandidateModel(load(Path(path)), share, is_awaited) for name, path in paths.items()}


def require_comparable(old: Bundle, new: Bundle) -> None:
    names = new.manifest.model, old.manifest.model
    if new.manifest.task != old.manifest.task:
        raise SightcheckError(
            f"The candidate {names[0]} is a {new.task.noun} and {names[1]} a {old.task.noun}: give the same task."
        )
    known = set(new.task.answers)
    if lacking := [name for name in old.task.answers if name not in known]:
        raise SightcheckError(
            f"The candidate {names[0]} lacks the class {lacking[0]!r} of {names[1]}: export it with the same names."
        )


class CandidateTrial:
    """One camera's. Only `_compare` runs on the thread, and it touches nothing of the running model's."""

    def __init__(self, session: CameraSession) -> None:
        self._session = session
        self._candidate: CandidateModel | None = None
        self._worker = ThreadPoolExecutor(1, "sightcheck-candidate")
        self._pending: tuple[Sequence[Frame], Sequence[FrameResult], Future[list[Rival | None]]] | None = None
        self._is_on, self._rested = False, 0.0

    def take(self, candidate: CandidateModel) -> None:
        require_comparable(self._session.stream.bundle, candidate.loaded.bundle)
        self._candidate, self._batch = candidate, Batch(candidate.loaded.backend, 1)
        self._stream = candidate.loaded.new_stream(with_approved=False)

    def begin(self) -> None:
        """For each running model, once its state is resumed."""
        old, new = self._session.stream.bundle, self._candidate and self._candidate.loaded.bundle
        if new and new.manifest.model == old.manifest.model:
            log.warning("The candidate %s is the model that runs, so there is nothing to compare.", new.manifest.model)
            new = None
        if new:
            try:
                require_comparable(old, new)
            except SightcheckError as error:
                log.warning("%s It rests while that model runs.", error)
                new = None
        if new:
            numbers = {name: index for index, name in enumerate(old.manifest.classes)}
            self._numbers = np.array([numbers.get(name, -1) for name in new.manifest.classes])
        self._follow(new)

    def close(self) -> None:
        self._worker.shutdown()

    def exchange(self, batch: Batch | None, results: Sequence[FrameResult]) -> Scored:
        """For each turn. Gives the frames that are now done with: those that it takes come back at a later turn."""
        frames = batch.frames if batch and results else []
        if not (self._is_on and self._candidate):
            return frames, results, ()
        done = self.finish() if self._pending and (self._candidate.is_awaited or self._pending[2].done()) else NOTHING
        if not (batch and results and self._is_on and not self._pending and time.monotonic() >= self._rested):
            return [*done[0], *frames], [*done[1], *results], done[2]
        scenes = [self._session.stream.oracle.opinion(batch, row).scene for row in range(len(frames))]
        self._pending = frames, results, self._worker.submit(self._compare, frames, results, scenes, self._candidate)
        return done

    def finish(self) -> Scored:
        """Waits for the frames that it has taken."""
        if not self._pending:
            return NOTHING
        (frames, results, answers), self._pending = self._pending, None
        try:
            rivals = answers.result()
        except Exception as error:  # each library has errors of its own, and none may end the run
            log.warning("The candidate has failed, and is left out until a restart (%s).", brief(error))
            self._candidate = None
            self._follow(None)
            return frames, results, ()
        with self._session.lock:
            for rival in filter(None, rivals):
                self._session.stream.candidate.add(rival.sums, rival.luck)
        return frames, results, rivals

    def _follow(self, new: Bundle | None) -> None:
        self._is_on, stream = new is not None, self._session.stream
        has_estimate = bool(new and new.task.has_estimate and stream.bundle.task.has_estimate)
        with self._session.lock:
            stream.candidate.follow(new.manifest.model if new else "", has_estimate)

    def _compare(
        self, frames: Sequence[Frame], results: Sequence[FrameResult], scenes: list[int], candidate: CandidateModel
    ) -> list[Rival | None]:
        began, model, rivals = time.monotonic(), candidate.loaded.bundle.manifest.model, list[Rival | None]()
        for frame, old, scene in zip(frames, results, scenes, strict=True):
            new = self._stream.answer(self._batch.infer([frame]))  # none if its file has gone meanwhile
            rivals.append(Rival.of(model, old, new[0], self._numbers, scene) if new else None)
        self._rested = began + (time.monotonic() - began) / candidate.share
        return rivals
