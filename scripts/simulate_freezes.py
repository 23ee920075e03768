"""Measures the freeze watch on encoded clips: frozen pictures that it must name, and still scenes that it must not.

Each clip shows one image for 90 seconds at 10 frames a second. It needs ffmpeg with x264.
"""

import argparse
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np

from sightcheck.kernels.arrays import Array
from sightcheck.runtime.frames.freeze_watch import FreezeWatch
from sightcheck.runtime.frames.image_files import read_image
from sightcheck.runtime.frames.images import shrunk
from sightcheck.runtime.frames.recording import Recording
from sightcheck.runtime.frames.video_picture import VideoPicture

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
from view_events import Stage, photograph, stamp

RATE, SECONDS, NOISES = 10, 90, (0, 0.3, 2)
X264 = "-c:v libx264 -preset veryfast -tune zerolatency"
ENCODERS = {
    "MJPEG": ["-c:v mjpeg -q:v 5"],
    "x264, quantiser 28 and 36": [f"{X264} -qp 28 -g 40", f"{X264} -qp 36 -g 20"],
    "x264, CRF 23 and 32": [f"{X264} -crf 23 -g 20", f"{X264} -crf 32 -g 40"],
    "x264 with look-ahead": ["-c:v libx264 -preset fast -g 30"],
    "x264, 20 and 400 kbit/s": [f"{X264} -g 20 -b:v {k}k -minrate {k}k -maxrate {k}k -bufsize {k}k" for k in (20, 400)],
}


def first_frozen(pictures: Array, encoder: str) -> float | None:
    """In seconds."""
    with tempfile.TemporaryDirectory() as folder:
        source = f"-f rawvideo -pix_fmt bgr24 -s {pictures.shape[2]}x{pictures.shape[1]} -r {RATE} -i -"
        command = f"ffmpeg -v error {source} {encoder} -threads 1 -pix_fmt yuv420p"
        subprocess.run([*command.split(), clip := Path(folder, "clip.mkv")], input=pictures.tobytes(), check=True)
        watch = FreezeWatch()
        for frame in Recording(clip):
            if isinstance(frame.image, np.ndarray | VideoPicture):
                watch.add(frame.image, frame.time, frame.predicted)
            if watch.frozen:
                return frame.time
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, nargs="+")
    found: dict[tuple[str, str], list[float | None]] = {}
    for path, noise, has_clock in product(parser.parse_args().images, NOISES, (False, True)):
        image = shrunk(read_image(path), 256)
        image = photograph(image[: len(image) // 2 * 2, : image.shape[1] // 2 * 2])
        pictures = [photograph(image, noise) for _ in range(RATE * SECONDS)]
        if has_clock:
            pictures = [photograph(stamp(each, Stage(number / RATE)), 0) for number, each in enumerate(pictures)]
        for name, encoders in ENCODERS.items():
            kind = "still" if noise else "frozen under a clock" if has_clock else "frozen"
            found.setdefault((name, kind), []).extend(first_frozen(np.stack(pictures), each) for each in encoders)
    for (name, kind), delays in sorted(found.items()):
        named = sorted(round(delay) for delay in delays if delay is not None)
        print(f"{name}, {kind}: {len(named)} of {len(delays)} called frozen, after {named} seconds")


if __name__ == "__main__":
    main()
