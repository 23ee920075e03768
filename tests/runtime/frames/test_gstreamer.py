from contextlib import closing
from ctypes.util import find_library

import numpy as np
import pytest
from processes import PATIENCE_SECONDS, free_port, wait_until

from sightcheck import api
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.frames import live_source
from sightcheck.runtime.frames.gstreamer import Pipeline
from sightcheck.runtime.frames.live_source import open_source

pytestmark = [pytest.mark.slow, pytest.mark.needs(gstreamer=find_library("gstapp-1.0"))]

ORANGE = "videotestsrc pattern=solid-color foreground-color=0xffff8000"


@pytest.mark.parametrize("layout", ["RGB", "NV12"])
def test_frames_arrive_as_bgr_at_any_size(layout):
    pipeline = Pipeline(f"gst:{ORANGE} num-buffers=1 ! video/x-raw,format={layout},width=33,height=21")
    (image,) = pipeline.images(PATIENCE_SECONDS)
    assert image.shape == (21, 33, 3)
    assert np.abs(image.astype(int) - [0, 128, 255]).max() <= 4


def test_a_pipeline_is_watched_like_a_camera(bundle):
    (report,) = api.estimate(bundle, "gst:videotestsrc is-live=true pattern=ball", seconds=1)
    assert report.source == "gst:videotestsrc"
    assert report.frames > 0


def test_a_pipeline_that_ends_is_started_again(monkeypatch):
    monkeypatch.setattr(live_source, "FIRST_RETRY_SECONDS", 0.01)
    with open_source(f"gst:{ORANGE} num-buffers=1") as source:
        assert all(source.next_frame(PATIENCE_SECONDS) for _ in range(3))


@pytest.mark.parametrize(
    ("spec", "complaint"),
    [
        ("gst:", "cannot build"),
        ("gst:nosuchsrc", 'no element "nosuchsrc"'),
        ("gst:videotestsrc ! fakesink", "no sink"),
        ("gst:videotestsrc pattern=secret", "pattern"),
        ("gst:videotestsrc ! rtsp://me:secret@127.0.0.1/main", "cannot build"),
        ("gst:http://me:secret@127.0.0.1/main", "rtsp://"),
        ("csi:0 ! filesink", "csi:0"),
    ],
)
def test_a_bad_pipeline_is_refused_without_its_values(spec, complaint):
    with pytest.raises(SightcheckError, match=complaint) as caught:
        open_source(spec)
    assert "secret" not in str(caught.value)


def test_text_reaches_no_shell(tmp_path):
    with closing(Pipeline(f'gst:videotestsrc name="$(touch {tmp_path}/ran)"').images(PATIENCE_SECONDS)) as images:
        assert next(images) is not None
    assert not (tmp_path / "ran").exists()


def test_an_absent_camera_is_logged_with_the_cause_and_without_the_password(caplog, capfd):
    address = f"127.0.0.1:{free_port()}"
    with open_source(f"gst:rtsp://me:secret@{address}/a!b") as source:
        wait_until(lambda: "No frames from" in caplog.text)
    assert source.name == f"gst:rtsp://{address}/..."
    assert "Could not open" in caplog.text
    assert "secret" not in caplog.text + "".join(capfd.readouterr())
