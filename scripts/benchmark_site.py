"""Times results from the end of inference to an MQTT client, with many RTSP cameras and two bundles in one process.

It then stalls a camera, an HTTP listener and an MQTT subscriber, and times the others again. It needs mediamtx,
mosquitto and ffmpeg. Without --bundles, it exports the demo's detector and classifier.
"""

import argparse
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import psutil
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from sightcheck import api
from sightcheck.demo import data_files, scenes

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
from broker import mosquitto
from cameras import mediamtx
from processes import free_port, running

TOPIC, RATE, START_SECONDS = "sightcheck/+/result", 10, 180
Heard = list[tuple[float, bytes]]
"""Each message, with the calendar time at which it came."""


def demo_bundles(folder: Path) -> list[Path]:
    api.export(data_files.DETECTOR, scenes.write_labelled(folder / "boxes", scenes.stills(150)), folder / "detector")
    images = data_files.write_class_folders(folder / "images", *data_files.read_split("calibration"))
    api.export(data_files.MODEL, images, folder / "classifier", classes=data_files.CLASSES, effort=0.2)
    return [folder / "detector", folder / "classifier"]


def film(path: Path, size: str) -> Path:
    """Twenty seconds, in which the picture changes twice a second."""
    pictures = np.stack([scene.image for scene in scenes.stills(40)])
    source = f"-f rawvideo -pix_fmt bgr24 -s {pictures.shape[2]}x{pictures.shape[1]} -r 2 -i -"
    encoder = f"-r {RATE} -s {size} -c:v libx264 -preset veryfast -tune zerolatency -g {2 * RATE} -pix_fmt yuv420p"
    subprocess.run([*f"ffmpeg -v error {source} {encoder}".split(), path], input=pictures.tobytes(), check=True)
    return path


def write_site(path: Path, urls: Sequence[str], bundles: Sequence[Path]) -> Path:
    tables = (
        f'[cameras.camera-{number}]\nsource = "{url}"\nbundle = {json.dumps(str(bundles[number % len(bundles)]))}\n'
        for number, url in enumerate(urls)
    )
    path.write_text("\n".join(tables))
    return path


def subscribed(broker: int) -> Client:
    client = Client(CallbackAPIVersion.VERSION2)
    client.connect("127.0.0.1", broker, keepalive=0)
    client.subscribe(TOPIC)
    return client


@contextmanager
def hearing(broker: int) -> Iterator[Heard]:
    heard, client = Heard(), subscribed(broker)
    client.on_message = lambda _client, _data, message: heard.append((time.time(), bytes(message.payload)))
    client.loop_start()
    yield heard
    client.disconnect()


@contextmanager
def stalled(camera: subprocess.Popen[bytes], broker: int, port: int) -> Iterator[None]:
    """The camera keeps its connection, and neither listener ever reads."""
    camera.send_signal(signal.SIGSTOP)
    subscriber = subscribed(broker)
    with socket.create_connection(("127.0.0.1", port)) as listener:
        listener.sendall(b"GET /results HTTP/1.1\r\nHost: localhost\r\n\r\n")
        time.sleep(8)  # until its buffers are full
        yield
    subscriber.disconnect()


def wait_for_all(heard: Heard, cameras: int) -> None:
    deadline = time.monotonic() + START_SECONDS
    while len({json.loads(payload)["device"] for _, payload in heard[-20 * cameras :]}) < cameras:
        if time.monotonic() > deadline:
            sys.exit(f"Not every camera gave a result in {START_SECONDS} seconds.")
        time.sleep(1)
    time.sleep(3)


def measure(title: str, heard: Heard, run: psutil.Process, port: int, seconds: float) -> None:
    first, _ = len(heard), (run.cpu_percent(), psutil.cpu_percent())
    time.sleep(seconds)
    messages, own_share, whole_share = heard[first:], run.cpu_percent(), psutil.cpu_percent()
    delays, sequences, until_answer = defaultdict(list), defaultdict(list), []
    for came, payload in messages:
        result = json.loads(payload)
        answered = datetime.fromisoformat(result["time"].replace("Z", "+00:00")).timestamp() + result["delay"]
        delays[result["device"]].append(1000 * (came - answered))
        sequences[result["device"]].append(result["sequence"])
        until_answer.append(1000 * result["delay"])
    every = np.concatenate(list(delays.values()))
    missing = sum(each[-1] - each[0] + 1 - len(each) for each in sequences.values())
    with urlopen(f"http://127.0.0.1:{port}/metrics") as metrics:
        lost = sum(float(line.split()[-1]) for line in metrics if line.startswith(b"sightcheck_lost_results_total"))
    print(
        f"{title}: {len(delays)} cameras, each with at least {min(map(len, delays.values())) / seconds:.1f} results a "
        f"second; {missing} missing at the client, and {lost:.0f} lost to any listener so far\n"
        f"  after inference: median {np.median(every):.1f} ms, 99th percentile {np.quantile(every, 0.99):.1f} ms, "
        f"worst camera's median {max(map(np.median, delays.values())):.1f} ms\n"
        f"  from a frame's arrival to the model's answer: median {np.median(until_answer):.1f} ms\n"
        f"  the run: {own_share:.0f}% of a core, {run.memory_info().rss / 1e6:.0f} MB; "
        f"the machine: {whole_share:.0f}% busy, load {os.getloadavg()[0]:.1f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bundles", type=Path, nargs="+", help="The cameras take them in turn.")
    parser.add_argument("--cameras", type=int, default=16)
    parser.add_argument("--size", default="640x360")
    parser.add_argument("--seconds", type=float, default=30)
    options = parser.parse_args()
    with ExitStack() as stack:
        folder, port = Path(stack.enter_context(tempfile.TemporaryDirectory())), free_port()
        bundles, clip = options.bundles or demo_bundles(folder), film(folder / "clip.mp4", options.size)
        server = stack.enter_context(mediamtx(folder))
        broker = stack.enter_context(mosquitto(settings="allow_anonymous true\nset_tcp_nodelay true"))
        urls = [f"{server}/camera{number}" for number in range(options.cameras)]
        play = ["ffmpeg", "-v", "fatal", "-re", "-stream_loop", "-1", "-i", clip, "-c", "copy", "-f", "rtsp"]
        cameras = [stack.enter_context(running(*play, "-rtsp_transport", "tcp", url)) for url in urls]
        heard = stack.enter_context(hearing(broker))
        site = "--config", write_site(folder / "cameras.toml", urls, bundles), "--state", folder, "--port", port
        publishing = "--mqtt", f"mqtt://127.0.0.1:{broker}", "--publish-results"
        run = psutil.Process(
            stack.enter_context(running(sys.executable, "-m", "sightcheck", "run", *site, *publishing)).pid
        )
        wait_for_all(heard, options.cameras)
        measure("All well", heard, run, port, options.seconds)
        with stalled(cameras[0], broker, port):
            measure("One camera and two listeners stalled", heard, run, port, options.seconds)


if __name__ == "__main__":
    main()
