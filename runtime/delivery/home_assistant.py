"""Home Assistant's MQTT discovery: each camera announces itself there, and publishes its newest state.

Reports cannot serve as that state, since old ones are sent again.
"""

import hashlib
from collections.abc import Iterator
from typing import Any

from pydantic_core import to_json

from sightcheck.runtime.messages import protocol
from sightcheck.runtime.messages.report import DeviceReport
from sightcheck.runtime.net.mqtt import MqttSession

DISCOVERY_PREFIX = "homeassistant"
PERCENT = {"unit_of_measurement": "%", "state_class": "measurement", "suggested_display_precision": 0}


class HomeAssistant:
    """The frame loop tells it of reports, and the uplink's thread publishes."""

    def __init__(self, sender: str) -> None:
        self._online_topic = protocol.topic(sender, "online")
        self._newest: dict[str, DeviceReport] = {}
        self._announced: dict[str, bytes] = {}
        self._session: MqttSession | None = None
        self._published: dict[str, DeviceReport] = {}

    def tell(self, report: DeviceReport) -> None:
        self._newest[report.device] = report

    def publish(self, session: MqttSession) -> None:
        if session is not self._session:  # a broker that has restarted may have lost what it retained
            self._session, self._announced, self._published = session, {}, {}
        for device, report in self._newest.copy().items():
            if self._published.get(device) is report:
                continue
            state = _state(report)
            for topic, entity in self._entities(report, state):
                if self._announced.get(topic) != entity:
                    session.client.publish(topic, entity, retain=True)
                    self._announced[topic] = entity
            session.client.publish(protocol.topic(device, "state"), to_json(state), retain=True)
            self._published[device] = report

    def _entities(self, report: DeviceReport, state: dict[str, Any]) -> Iterator[tuple[str, bytes]]:
        """Each one's discovery topic and settings."""
        # Such a topic may hold only letters, digits, - and _.
        node = f"sightcheck_{hashlib.sha256(report.device.encode()).hexdigest()[:16]}"
        device = {"identifiers": [node], "name": report.device, "manufacturer": "sightcheck", "model": report.model}
        for name in state:
            settings = {
                "name": name.capitalize(),
                "unique_id": f"{node}_{name}",
                "device": device,
                "state_topic": protocol.topic(report.device, "state"),
                "value_template": f"{{{{ value_json.{name} }}}}",
                "availability_topic": self._online_topic,
                "expire_after": round(report.max_silence or 0),
            }
            own = {"trouble": {"device_class": "problem"}, "cause": {}}.get(name, PERCENT)
            platform = "binary_sensor" if name == "trouble" else "sensor"
            yield f"{DISCOVERY_PREFIX}/{platform}/{node}/{name}/config", to_json(settings | own)


def _state(report: DeviceReport) -> dict[str, Any]:
    trouble, figures = report.trouble, {"accuracy": report.accuracy} | report.figures
    percents = {name: each.estimate and round(100 * each.estimate, 1) for name, each in figures.items()}
    return {"trouble": "ON" if trouble else "OFF", "cause": trouble.cause if trouble else "no trouble"} | percents
