"""Where a collector's requests pass from the uplink's thread to the frame loop, and the replies back."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress

from paho.mqtt.client import MQTTMessage
from pydantic import ValidationError

from sightcheck.runtime.messages import protocol
from sightcheck.runtime.messages.requests import CameraReply, CameraRequest, Outcome
from sightcheck.runtime.net.mqtt import MqttSession

MAX_WAITING = 8


class RequestDesk:
    def __init__(self, device: str) -> None:
        self.topic, self._reply_topic = protocol.topic(device, "request"), protocol.topic(device, "reply")
        self._requests, self._replies = deque[CameraRequest](maxlen=MAX_WAITING), deque[CameraReply](maxlen=MAX_WAITING)

    def hear(self, message: MQTTMessage) -> None:
        if not message.retain:  # it would be obeyed at every connection
            with suppress(ValidationError):
                self._requests.append(CameraRequest.model_validate_json(message.payload))

    def answer(self, obey: Callable[[CameraRequest], Outcome]) -> None:
        while self._requests:
            request = self._requests.popleft()
            self._replies.append(CameraReply(id=request.id, outcome=obey(request)))

    def publish(self, session: MqttSession) -> None:
        while self._replies:
            session.client.publish(self._reply_topic, self._replies.popleft().model_dump_json())
