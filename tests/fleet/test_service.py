import re
import subprocess
import sys
from datetime import datetime, timezone

import pytest
from fleets import receiver, trouble
from http_client import ask
from processes import free_port, wait_until
from reports import device_report

from sightcheck.runtime.delivery.options import ReportOptions
from sightcheck.runtime.delivery.route import deliver

TOKEN = "s3cret-of-16-chars"


@pytest.mark.slow
def test_an_alarm_and_then_silence_go_from_a_device_to_the_webhook(tmp_path):
    broker_port, config = free_port(), tmp_path / "collector.toml"
    command = [sys.executable, "-m", "sightcheck", "collect", "--config", config, "--broker-port", str(broker_port)]
    with receiver(500) as server:
        config.write_text(f'port = 0\ntoken = "{TOKEN}"\nwebhook = "{server.url}/hunter2"\nalert-wait = 0\n')
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                port = next(int(found[1]) for line in process.stderr if (found := re.search(r"http.*:(\d+)/", line)))
                with deliver(
                    ReportOptions(mqtt=f"mqtt://127.0.0.1:{broker_port}", id="gate-3"), lambda _: None
                ) as device:
                    device.turn(device_report(time=datetime.now(timezone.utc), trouble=trouble("accuracy", "low")))
                    wait_until(lambda: server.taken)
                    device.turn(device_report(time=datetime.now(timezone.utc), sequence=42, max_silence=0.1))
                    wait_until(lambda: len(server.taken) == 2)
                assert [ask(port, path).status for path in ["/", "/livez", "/readyz"]] == [401, 200, 200]
                listed = ask(port, "/api/alerts", headers={"Authorization": f"Bearer {TOKEN}"}).json()["items"]
            finally:
                process.terminate()
            log = process.communicate()[1]
    assert [alert["text"] for alert in listed] == ["Silent: gate-3", "Accuracy alarm (blurred): gate-3"]
    link = f"http://127.0.0.1:{port}/device?id=gate-3"
    linked = [each | {"link": link} | dict.fromkeys(["text", "content"], f"{each['text']} {link}") for each in listed]
    assert (linked[::-1], process.returncode) == (server.taken, 0)
    assert "HTTP 500" in log and "hunter2" not in log
