"""Under the defaults, no command loses what a user has, and none gives a secret away."""

import resource
import subprocess
import sys

import cv2
import numpy as np
import pytest
from fashion import json_lines, sightcheck
from processes import free_port

from sightcheck import api
from sightcheck.runtime.common.errors import SightcheckError

KEYS = "kEyS3CRETinPath9", "Zq81mRt0pLx4Vb7N"
WITH_LITTLE_MEMORY = """
import resource, sys
from sightcheck import api, cli
api.estimate(sys.argv[2], sys.argv.pop())
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, [used + int(sys.argv.pop()) * 2**20] * 2)
cli.main()
"""


def on_full_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192))


def test_a_run_adds_to_its_frames_and_an_estimate_writes_them_anew(bundle, clean_frames, tmp_path):
    api.run(bundle, clean_frames, frames=(log := tmp_path / "frames.jsonl"))
    with log.open("a") as file:
        file.write('{"source": "a power cut in mid-l')
    api.run(bundle, clean_frames, frames=log)
    assert len(json_lines(log.read_text())) == 600
    api.estimate(bundle, clean_frames, frames=log)
    assert len(json_lines(log.read_text())) == 300


def test_a_runs_frames_stay_within_their_limit_and_keep_the_newest(bundle, clean_frames, tmp_path):
    log, older = tmp_path / "frames.jsonl", tmp_path / "frames.jsonl.1"
    older.write_text("the user's own notes\n")
    with pytest.raises(SightcheckError, match="not a frames file"):
        api.run(bundle, clean_frames, frames=log)
    older.unlink()
    api.run(bundle, clean_frames, frames=log, frames_limit=0.03)
    text = older.read_text() + log.read_text()
    names = [line["frame"] for line in json_lines(text)]
    assert 10_000 < len(text) <= 30_000
    assert names == [f"frame{number}.png" for number in range(300 - len(names), 300)]


@pytest.mark.slow
def test_a_full_disk_leaves_each_older_file_whole(bundle, clean_frames, tmp_path):
    log, consensus, crowd = tmp_path / "frames.jsonl", tmp_path / "consensus.csv", tmp_path / "crowd.csv"
    crowd.write_text("task,worker,label\n" + "".join(f"{n // 3},w{n % 3},c{n // 3 % 4}\n" for n in range(3000)))
    api.estimate(bundle, clean_frames, frames=log)
    api.audit_merge(crowd, consensus)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for command in ("estimate", bundle, clean_frames, "--frames", log), ("audit", "merge", crowd, "--out", consensus):
        result = sightcheck(*command, preexec_fn=on_full_disk)
        assert (result.returncode, "File too large" in result.stderr) == (1, True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.slow
def test_stream_keys_are_hidden_and_their_cameras_told_apart(bundle):
    address = f"127.0.0.1:{free_port()}"
    urls = [f"rtsp://{address}/{key}?enableSrtp" for key in KEYS]
    result = sightcheck("estimate", bundle, *urls, "--json", "--seconds", 0.3)
    assert [line["source"] for line in json_lines(result.stdout)] == [f"rtsp://{address}/... ({n})" for n in (1, 2)]
    swapped, mistyped = sightcheck("estimate", urls[0], bundle), sightcheck("estimate", bundle, urls[1][7:])
    assert not any(key in each.stdout + each.stderr for key in KEYS for each in (result, swapped, mistyped))


@pytest.mark.slow
@pytest.mark.parametrize(("progressive", "megabytes"), [(0, 100), (1, 300)])
def test_lack_of_memory_is_named_and_is_no_unreadable_image(bundle, clean_frames, tmp_path, progressive, megabytes):
    """A progressive JPEG fails within its decoder, which then gives no reason."""
    cv2.imwrite(str(tmp_path / "a.png"), np.zeros((28, 28), np.uint8))
    cv2.imwrite(
        str(tmp_path / "b.jpg"), np.zeros((8000, 8000, 3), np.uint8), [cv2.IMWRITE_JPEG_PROGRESSIVE, progressive]
    )
    arguments = map(str, ["estimate", bundle, tmp_path, megabytes, clean_frames])
    result = subprocess.run([sys.executable, "-c", WITH_LITTLE_MEMORY, *arguments], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith(f"Error: There is not enough memory to decode {tmp_path / 'b.jpg'}:")
