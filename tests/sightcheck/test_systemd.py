import os
import shlex
import signal
import socket
import subprocess
import sys
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest
from fashion import COMMAND
from processes import PATIENCE_SECONDS, free_port, is_listening

from sightcheck import device_configs

pytestmark = pytest.mark.slow

UNITS = Path(device_configs.__file__).parent
RELEASED = Path(__file__).parents[1] / "data/bundle-format-1"
STUCK_INFERENCE = """
import pathlib, sys, threading, time
from sightcheck import cli
from sightcheck.runtime.backends.batch import Batch

def infer(batch, frames, real=Batch.infer):
    while pathlib.Path("stuck").exists() and "camera" in threading.current_thread().name:
        time.sleep(0.01)
    return real(batch, frames)

Batch.infer = infer
cli.main()
"""


@contextmanager
def service(command, folder, abstract=False, **environment):
    """Yields the process, and a function that gives its next message, or None after some seconds without one."""
    address = f"@sightcheck-test-{uuid.uuid4().hex}" if abstract else str(folder / "notify")
    environment = os.environ | {"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "200000"} | environment
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("\0" + address[1:] if abstract else address)

        def receive(seconds=2 * PATIENCE_SECONDS):  # a first start compiles the kernels
            manager.settimeout(seconds)
            try:
                return manager.recv(100).decode()
            except TimeoutError:
                return None

        options = {"env": environment, "cwd": folder, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(list(map(str, command)), **options) as process:
            try:
                yield process, receive
            finally:
                process.kill()


def command_of(unit, folder):
    (line,) = [line for line in (UNITS / unit).read_text().splitlines() if line.startswith("ExecStart=")]
    return [*COMMAND, *(word.replace("/etc/sightcheck", str(folder)) for word in shlex.split(line)[1:])]


def stop(process, receive):
    process.terminate()
    while (message := receive()) == "WATCHDOG=1":
        pass
    assert (message, process.wait(PATIENCE_SECONDS)) == ("STOPPING=1", 0)


def test_a_device_without_its_camera_is_ready_pings_reloads_and_stops(tmp_path):
    camera = f"rtsp://127.0.0.1:{free_port()}/live"
    (tmp_path / "device.toml").write_text(f'[run]\nbundle = "{RELEASED}"\nsources = "{camera}"\n')
    with service(command_of("sightcheck.service", tmp_path), tmp_path, abstract=True) as (process, receive):
        assert [receive() for _ in range(4)] == ["READY=1", *["WATCHDOG=1"] * 3]
        process.send_signal(signal.SIGHUP)
        assert any("running already" in line for line in process.stderr)
        stop(process, receive)


def test_one_cameras_stuck_inference_stops_the_pings(clean_frames, tmp_path):
    command = [sys.executable, "-c", STUCK_INFERENCE, "run", RELEASED, clean_frames, clean_frames, "--loop"]
    with service(command, tmp_path) as (_, receive):
        assert [receive(), receive()] == ["READY=1", "WATCHDOG=1"]
        (tmp_path / "stuck").touch()
        assert any(receive(1) is None for _ in range(30))
        (tmp_path / "stuck").unlink()
        assert receive() == "WATCHDOG=1"


def test_another_processes_watchdog_gets_no_ping(clean_frames, tmp_path):
    command = [*COMMAND, "run", RELEASED, clean_frames, "--loop"]
    with service(command, tmp_path, WATCHDOG_PID=str(os.getpid())) as (_, receive):
        assert [receive(), receive(0.5)] == ["READY=1", None]


def test_a_device_that_cannot_start_is_never_ready(clean_frames, tmp_path):
    command = [*COMMAND, "run", RELEASED, clean_frames, "--loop", "--audit-budget", 5]
    with service(command, tmp_path) as (process, receive):
        assert (receive(), process.wait(PATIENCE_SECONDS)) == ("STOPPING=1", 1)


def test_a_collector_is_ready_once_it_serves(tmp_path):
    port = free_port()
    (tmp_path / "collector.toml").write_text(f"[collect]\nport = {port}\nbroker-port = {free_port()}\n")
    with service(command_of("sightcheck-collector.service", tmp_path), tmp_path) as (process, receive):
        assert (receive(), is_listening(port), receive()) == ("READY=1", True, "WATCHDOG=1")
        stop(process, receive)


@pytest.mark.needs("systemd-analyze")
@pytest.mark.parametrize("unit", ["sightcheck.service", "sightcheck-collector.service"])
def test_systemd_finds_nothing_wrong_with_the_unit(unit, tmp_path):
    (tmp_path / unit).write_text((UNITS / unit).read_text().replace("/opt/sightcheck/venv", sys.prefix))
    result = subprocess.run(["systemd-analyze", "verify", tmp_path / unit], capture_output=True, text=True)
    # A misspelt key is only a warning, and the machine's own units may draw some.
    assert (result.returncode, [line for line in result.stderr.splitlines() if unit in line]) == (0, [])


def test_the_collectors_home_is_a_folder_that_it_can_read():
    """Or libpq would connect to PostgreSQL without TLS."""
    unit = (UNITS / "sightcheck-collector.service").read_text().splitlines()
    (folder,) = [line.removeprefix("StateDirectory=") for line in unit if line.startswith("StateDirectory=")]
    assert f"Environment=HOME=%S/{folder}" in unit
