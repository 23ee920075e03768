"""A camera's results, as applications get them over MQTT and HTTP."""

from datetime import datetime, timedelta, timezone
from typing import Any, NamedTuple

from pydantic_core import to_json

from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.delivery.broadcast import Broadcast
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.outputs.frame_log import line_fields
from sightcheck.runtime.session.camera_session import CameraSession
from sightcheck.runtime.tasks.frame_result import FrameResult


class Answered(NamedTuple):
    """When the model answered, on the calendar and on the frames' clock, if that is one of their arrivals."""

    time: datetime
    clock: float | None

    @classmethod
    def now(cls, clock: float | None) -> "Answered":
        return cls(datetime.now(timezone.utc), clock)

    def fields(self, frame: Frame) -> dict[str, Any]:
        """When the frame arrived, and for how many seconds it had been here."""
        delay = 0.0 if self.clock is None else self.clock - frame.time
        return {"time": self.time - timedelta(seconds=delay), "delay": round(delay, 6)}


class ResultPublisher:
    def __init__(self, session: CameraSession, device: str, broadcast: Broadcast) -> None:
        self._session, self._device, self._broadcast, self._sequence = session, device, broadcast, 0

    def publish(self, batch: Batch, results: list[FrameResult], answered: Answered) -> None:
        """With nobody listening, only the last is put into words, for whoever asks for the latest."""
        stream, first = self._session.stream, self._sequence + 1
        self._sequence += len(results)
        shared = {
            "device": self._device,
            "model": stream.bundle.manifest.model,
            "trouble": stream.trouble.worst,
        }

        def encode(row: int) -> bytes:
            fields = line_fields(self._session.source, results[row]) | answered.fields(batch.frames[row]) | shared
            fields |= {"sequence": first + row, "tags": batch.frames[row].tags}
            fields |= stream.bundle.task.published_fields(batch.outputs.logits[row], results[row].confidence)
            return to_json(fields, inf_nan_mode="null")

        rows = range(len(results))
        self._broadcast.send([encode(row) for row in (rows if self._broadcast.listeners else rows[-1:])])

    def answer(self, results: list[FrameResult]) -> bytes:
        """To the program that posted the frame last scored. An idle one gets its task's empty fields."""
        if results and self._broadcast.latest:
            return self._broadcast.latest
        idle = FrameResult.of_idle("", 0, self._session.stream.bundle.task.idle_fields((0, 0), False))
        return to_json({"device": self._device, "idle": True} | idle.detail.line_fields())
