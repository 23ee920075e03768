"""A camera's results, as applications get them over MQTT and HTTP."""

from datetime import datetime, timedelta, timezone
from typing import NamedTuple

from pydantic_core import to_json

from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.delivery.broadcast import Broadcast
from sightcheck.runtime.outputs.frame_log import line_fields
from sightcheck.runtime.session.camera_session import CameraSession
from sightcheck.runtime.tasks.frame_result import FrameResult


class Answered(NamedTuple):
    """When the model answered, on the calendar, and for how many seconds the frame had been here."""

    time: datetime
    delay: float

    @classmethod
    def now(cls, delay: float) -> "Answered":
        return cls(datetime.now(timezone.utc), delay)


class ResultPublisher:
    def __init__(self, session: CameraSession, device: str, broadcast: Broadcast) -> None:
        self._session, self._device, self._broadcast, self._sequence = session, device, broadcast, 0

    def publish(self, batch: Batch, results: list[FrameResult], answered: Answered) -> None:
        """With nobody listening, only the last is put into words, for whoever asks for the latest."""
        stream, first = self._session.stream, self._sequence + 1
        self._sequence += len(results)
        shared = {
            "time": answered.time - timedelta(seconds=answered.delay),
            "delay": round(answered.delay, 6),
            "device": self._device,
            "model": stream.bundle.manifest.model,
            "trouble": stream.trouble.worst,
        }

        def encode(row: int) -> bytes:
            fields = line_fields(self._session.source, results[row]) | shared
            fields |= {"sequence": first + row, "tags": batch.frames[row].tags}
            fields |= stream.bundle.task.published_fields(batch.outputs.logits[row], results[row].confidence)
            return to_json(fields, inf_nan_mode="null")

        rows = range(len(results))
        self._broadcast.send([encode(row) for row in (rows if self._broadcast.listeners else rows[-1:])])

    def answer(self, results: list[FrameResult]) -> bytes:
        """To the program that posted the frame last scored. An idle frame has no result."""
        return (results and self._broadcast.latest) or to_json({"device": self._device, "idle": True})
