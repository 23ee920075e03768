import json
import re
from datetime import datetime, timezone

import jinja2
import pytest
from broker import mosquitto, subscriber
from reports import device_report

from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.delivery.options import ReportOptions
from sightcheck.runtime.delivery.route import deliver
from sightcheck.runtime.messages.report import Trouble

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("patient_delivery")]

NAME = "tör 3/+#{{"


def test_a_camera_announces_its_entities_and_they_show_its_newest_state(tmp_path):
    sound = device_report(device=NAME, max_silence=300)
    trouble = Trouble(kind="camera", cause="frozen", since=datetime.now(timezone.utc))
    unknown = sound.accuracy.model_copy(update={"estimate": None})
    broken = sound.model_copy(update={"sequence": sound.sequence + 1, "trouble": trouble, "accuracy": unknown})
    with mosquitto() as port, subscriber(port, "homeassistant/#", "sightcheck/+/state") as next_message:
        options = ReportOptions(mqtt=f"mqtt://127.0.0.1:{port}", state=tmp_path, id=NAME, home_assistant=True)
        with deliver(options, lambda report: None) as delivery:
            delivery.turn(sound)
            *announced, first = (next_message() for _ in range(4))
            delivery.turn(broken)
        last = next_message()
        entities = [json.loads(message.payload) for message in announced]
        with subscriber(port, entities[0]["availability_topic"], announced[0].topic) as retained:
            assert {retained().payload, retained().payload} == {b"offline", announced[0].payload}

    def shown(message):
        assert {entity["state_topic"] for entity in entities} == {message.topic}
        state = json.loads(message.payload)
        return {each["name"]: jinja2.Template(each["value_template"]).render(value_json=state) for each in entities}

    assert all(re.fullmatch(r"homeassistant(/\w+){3}/config", each.topic, re.ASCII) for each in announced)
    assert {(each["device"]["name"], each["expire_after"]) for each in entities} == {(NAME, 300)}
    assert shown(first) == {"Trouble": "OFF", "Cause": "no trouble", "Accuracy": f"{100 * sound.accuracy.estimate:.1f}"}
    assert shown(last) == {"Trouble": "ON", "Cause": "frozen", "Accuracy": "None"}  # which Home Assistant calls unknown


def test_it_needs_a_broker():
    with pytest.raises(SightcheckError, match="give --mqtt"):
        ReportOptions(home_assistant=True)
