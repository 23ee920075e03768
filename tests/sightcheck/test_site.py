"""A site's cameras in one settings file."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import tomli
from fashion import json_lines, sightcheck, stream_split, write_frames
from http_client import ask
from processes import wait_until
from runs import running

from sightcheck import api
from sightcheck.demo import scenes
from sightcheck.runtime.session.loaded_model import LoadedModel

MANUAL = (Path(__file__).parents[2] / "docs/guides/site.md").read_text()


@pytest.mark.slow
def test_each_camera_has_its_own_settings_and_those_of_one_bundle_share_it(
    bundle, detector_bundle, clean_frames, tmp_path, monkeypatch
):
    opened, open_model, reports = [], LoadedModel.read, []
    monkeypatch.setattr(LoadedModel, "read", lambda *args, **more: opened.append(args[0]) or open_model(*args, **more))
    pictures = [scene.image for scene in scenes.stills(8)]
    height, width = pictures[0].shape[:2]
    plain = write_frames(tmp_path / "plain", pictures)
    wide = write_frames(
        tmp_path / "wide", [np.pad(each, ((height, 0), (width, 2 * width), (0, 0))) for each in pictures]
    )
    cameras = {
        "all": {"source": clean_frames, "max_rate": 30},
        "few": {"source": clean_frames, "floor": 0.25, "tags": {"aisle": "shoes"}, "bundle": f"{bundle}/"},
        "plain": {"source": plain, "bundle": detector_bundle, "max-rate": 30},
        "wide": {"source": wide, "bundle": detector_bundle, "max-rate": 30, "crop": [0.25, 0.5, 0.5, 1]},
    }
    api.run(bundle, cameras=cameras, max_rate=3, floor=0.5, frames=tmp_path / "lines", on_report=reports.append)
    last = {report.device: report for report in reports}
    assert opened == [bundle, detector_bundle]
    assert [last[name].frames for name in cameras] == [300, 30, 8, 8]
    assert [last[name].accuracy.floor for name in cameras] == [0.5, 0.25, 0.5, 0.5]
    assert [last[name].task for name in cameras] == ["classification"] * 2 + ["detection"] * 2
    assert ["allowed_class" in last[name].broken for name in ("all", "few")] == [False, True]
    lines = json_lines((tmp_path / "lines").read_text())
    assert sum(line["source"] == f"{clean_frames} (few)" for line in lines) == 30
    whole, cropped = (
        np.array([box["box"] for line in lines if line["source"] == source for box in line["boxes"]])
        for source in (f"{plain} (plain)", f"{wide} (wide)")
    )
    assert len(whole) > 5
    assert cropped == pytest.approx(whole + np.tile([width, height], 2), abs=0.011)


def test_a_cropped_cameras_background_is_whole(bundle, tmp_path):
    rng, reports, items = np.random.default_rng(0), [], stream_split(12)[0]

    def beside(left, right):
        return (np.hstack([left, right]) + rng.normal(0, 1, (28, 56))).clip(0, 255).astype(np.uint8)

    empty = write_frames(tmp_path / "empty", [beside(items[0], item) for item in items])
    frames = write_frames(tmp_path / "frames", [beside(items[0], items[5]), *(beside(x, items[1]) for x in items[:4])])
    camera = {"source": frames, "crop": (0, 0, 0.5, 1), "background": empty}
    api.run(bundle, cameras={"belt": camera}, on_report=reports.append)
    assert (reports[-1].idle, reports[-1].frames) == (2, 3)


@pytest.mark.slow
def test_the_manuals_file_runs_and_text_reports_name_their_camera(bundle, detector_bundle, clean_frames, tmp_path):
    text = re.search(r"```toml\n(.*?)```", MANUAL, re.DOTALL)[1].replace("8080", "0")
    (tmp_path / "cameras.toml").write_text(re.sub(r'"rtsp:.*"', f"'{clean_frames}'", text))
    (tmp_path / "people").symlink_to(detector_bundle)
    (tmp_path / "parts").symlink_to(bundle)
    done = sightcheck("run", "--config", "cameras.toml", cwd=tmp_path)
    frames = dict(re.findall(r"^\d\d:\d\d:\d\d (\w+)  .* (\d+) frames", done.stdout, re.MULTILINE))
    assert (done.returncode, frames) == (0, {"gate": "50", "yard": "50", "belt": "200"})


@pytest.mark.slow
def test_a_new_bundle_changes_only_its_own_cameras(bundle, detector_bundle, clean_frames, tmp_path):
    for name in "ab":
        (tmp_path / name).symlink_to(bundle)
    cameras = {name: {"source": clean_frames, "bundle": tmp_path / name, "max-rate": 4} for name in "ab"}
    with running(cameras=cameras | {"posted": {"source": "post", "max-rate": 0.1, "bundle": bundle}}) as (port, _):
        wait_until(lambda: ask(port, "/result?device=b").json())
        (tmp_path / "b").unlink()
        shutil.copytree(detector_bundle, tmp_path / "b")
        wait_until(lambda: "boxes" in ask(port, "/result?device=b").json())
        status, image = ask(port, "/status?device=a").json(), (clean_frames / "frame0.png").read_bytes()
        assert [ask(port, "/frames?device=posted", image, method="POST").status for _ in range(2)] == [200, 429]
    assert status["task"] == "classification" and status["frames"]
    # A slow machine drops some frames, but none of those that the rate leaves out.
    assert status["frames"] + status["since_last"]["dropped"] <= 4 * status["uptime"] + 2


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[cameras.gate]\nbundle = 'b'", "'gate': It has no source"),
        ("[cameras.gate]\nsource = 0", "'gate': It has no bundle"),
        ("[cameras.gate]\nurl = 'rtsp://me:secret@127.0.0.1'", "'url' is none of source, bundle"),
        ("[cameras.gate]\nsource = ['rtsp://me:secret@127.0.0.1']", "source is not right"),
        ("[cameras.gate]\nsource = 'rtsp:/me:secret@127.0.0.1'\nbundle = 'b'", "'gate': The source is neither"),
        ("[cameras.gate]\nport = 8080", "above the first table"),
        ("[cameras.door.1]\nsource = 0", "a dot in quotes"),
        ("[cameras.gate]\ncrop = [100, 50, 600, 400]", "as shares"),
        ("[cameras.gate]\ncrop = [0, 0, 1]", "crop is not right"),
        ("[cameras.gate]\nfloor = 85", "from 0 to 1"),
        ("[cameras.gate]\nmax-rate = true", "true or false"),
        ("[cameras.gate]\nmax-rate = 0", "above 0"),
        ("[cameras.gate]\nmax-rate = nan", "above 0"),
        ("[cameras.gate]\ntags = ['indoor']", "tags is not right"),
        ("[[cameras]]\nsource = 0", r"\[cameras.NAME\]"),
        ("[cameras]\ngate = 'rtsp://me:secret@127.0.0.1'", r"\[cameras.NAME\]"),
    ],
)
def test_a_mistake_is_named_with_its_camera_and_without_a_password(text, complaint):
    with pytest.raises(api.SightcheckError, match=complaint) as caught:
        api.run(cameras=tomli.loads(text)["cameras"])
    assert "secret" not in str(caught.value)


def test_tables_and_other_sources_do_not_mix(bundle, clean_frames):
    with pytest.raises(api.SightcheckError, match="leave out other sources"):
        api.run(bundle, clean_frames, cameras={"gate": {"source": clean_frames}})
