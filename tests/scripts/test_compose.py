"""Runs the commands of compose.yaml outside containers: volumes become folders, and hosts free ports of loopback."""

import getpass
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psycopg
import pytest
import yaml
from fashion import COMMAND
from http_client import ask
from postgres import postgres
from processes import free_port, is_listening, running, wait_until
from programs import program

from sightcheck.runtime.common.text_files import read_toml

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
VALUES = {"${BROKER_HOST:-broker}": "localhost", "${DEVICES:-}": "gate, tör 3", "0.0.0.0": "127.0.0.1"}
SERVICES = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]


def mounts(service):
    return dict(reversed(each.split(":")[:2]) for each in SERVICES[service]["volumes"])


def outside(service, text, folder):
    """A command's word or a settings file, with the paths and values that it has here."""
    for path, volume in mounts(service).items():
        text = text.replace(path, str(folder / volume))
    return VALUES.get(text, text)


def command(service, folder):
    return [outside(service, word, folder) for word in SERVICES[service]["command"]]


def set_up(folder):
    arguments = [str(folder / "setup") if word == "/setup" else word for word in command("setup", folder)]
    subprocess.run([sys.executable, ROOT / "scripts/prepare_compose.py", *arguments], check=True)
    return {file: file.read_bytes() for file in folder.glob("*-settings/*.toml")}


def test_an_alert_links_to_the_port_that_is_published():
    collector = SERVICES["collector"]
    address = collector["ports"][0].rpartition(":")[0]
    assert f"SIGHTCHECK_PUBLIC_URL=${{SIGHTCHECK_PUBLIC_URL:-http://{address}}}" in collector["environment"]


@pytest.mark.needs("mosquitto_passwd", "openssl")
def test_the_demo_camera_reaches_the_dashboard_and_a_second_setup_keeps_the_secrets(tmp_path, detector_bundle):
    (tmp_path / "setup").mkdir()
    for path, volume in mounts("setup").items():
        assert path in (ROOT / "Dockerfile").read_text()
        (tmp_path / volume).mkdir()
        (tmp_path / path[1:]).symlink_to(tmp_path / volume)
    shutil.copytree(detector_bundle, tmp_path / "camera-settings/bundle")  # the demo's test covers its export
    assert set_up(tmp_path) == set_up(tmp_path)
    assert read_toml(tmp_path / "private-settings/credentials/devices/t%C3%B6r%203.toml")["id"] == "tör 3"

    ports, port = {"8883": free_port(), "8884": free_port()}, free_port()
    with postgres() as server, ExitStack() as stack:
        environment, url = SERVICES["database"]["environment"], server.new_database()
        user, password = (
            environment["POSTGRES_USER"],
            outside("database", environment["POSTGRES_PASSWORD_FILE"], tmp_path),
        )
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(f"CREATE USER {user}")
            connection.execute(f"CREATE DATABASE {user} OWNER {user}")
            address = f"127.0.0.1:{connection.info.port}"
        assert f":{Path(password).read_text()}@" in read_toml(tmp_path / "collector-settings/collector.toml")["db"]

        for service in "broker", "collector", "camera":
            (file,) = (Path(word) for word in command(service, tmp_path) if word.endswith((".conf", ".toml")))
            text = outside(service, file.read_text(), tmp_path).replace("@database/", f"@{address}/")
            text = re.sub(r"listener (\d+)", lambda found: f"listener {ports[found[1]]} 127.0.0.1", text)
            text = re.sub(r"localhost:(\d+)", lambda found: f"localhost:{ports[found[1]]}", text)
            file.write_text(text + f"user {getpass.getuser()}\n" * (service == "broker"))
        broker, *arguments = command("broker", tmp_path)
        stack.enter_context(running(program(broker), *arguments))
        stack.enter_context(running(*COMMAND, *command("collector", tmp_path), "--port", port))
        stack.enter_context(running(*COMMAND, *command("camera", tmp_path)))
        wait_until(lambda: is_listening(port))
        login = {"Authorization": f"Bearer {read_toml(tmp_path / 'collector-settings/collector.toml')['token']}"}
        wait_until(lambda: "demo" in ask(port, "/api/devices", headers=login).text)
        assert ask(port, "/api/devices").status == 401
