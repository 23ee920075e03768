import gc
import json
import shutil
import threading
import urllib.request
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace

import pytest
from fashion import CLASSES, json_lines, stream_split, write_frames
from processes import PATIENCE_SECONDS, free_port, wait_until

from sightcheck import api
from sightcheck.runtime.bundle.files import content_hash
from sightcheck.runtime.bundle.manifest import read_manifest
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.outputs import audit_sampler
from sightcheck.runtime.service import bundle_watcher
from sightcheck.runtime.service.deployment import Deployment
from sightcheck.runtime.session import loaded_model

pytestmark = pytest.mark.slow

RELEASED = Path(__file__).parents[2] / "data/bundle-format-1"


@pytest.fixture(autouse=True)
def quick_watcher(monkeypatch):
    monkeypatch.setattr(bundle_watcher, "POLL_SECONDS", 0.01)


def point(link, target):
    (new := link.with_name("new-link")).symlink_to(target)
    new.replace(link)
    return link


def variant(bundle, folder, **fields):
    shutil.copytree(bundle, folder)
    manifest = json.loads((folder / "manifest.json").read_text()) | {"model": folder.name} | fields
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder


def name(bundle):
    return read_manifest(bundle).model


@contextmanager
def running(*arguments, **options):
    reports, stop = [], threading.Event()
    with ThreadPoolExecutor(1) as pool:
        options = {"loop": "follow" not in options, "report_every": 0.1} | options
        run = pool.submit(api.run, *arguments, on_report=reports.append, stop=stop, **options)
        try:
            wait_until(lambda: reports or run.done())
            yield reports
        finally:
            stop.set()
            run.result()


def scored(reports, model, device=None):
    return sum(each.since_last.frames for each in reports if each.model == model and device in (None, each.device))


def test_each_camera_switches_and_every_frame_is_credited_to_its_model(bundle, clean_frames, dark_frames, tmp_path):
    link, log = point(tmp_path / "current", bundle), tmp_path / "frames.jsonl"
    shouting = variant(RELEASED, tmp_path / "shouting", classes=[each.upper() for each in CLASSES], rules={})
    cameras = {"a": clean_frames, "b": dark_frames}
    with running(link, *cameras.values(), camera_id=list(cameras), frames=log) as reports:
        wait_until(lambda: all(scored(reports, name(bundle), each) > 5 for each in cameras))
        point(link, shouting)
        wait_until(lambda: all(scored(reports, "shouting", each) > 5 for each in cameras))

    for camera, source in cameras.items():
        own = [each for each in reports if each.device == camera]
        shouted = [
            each["prediction"].isupper() for each in json_lines(log.read_text()) if each["source"] == str(source)
        ]
        assert [key for key, _ in groupby(each.model for each in own)] == [name(bundle), "shouting"]
        assert (scored(own, name(bundle)), scored(own, "shouting")) == (shouted.count(False), shouted.count(True))
        assert [each.sequence for each in own] == list(range(1, len(own) + 1))
        assert len({each.boot for each in own}) == 1
        assert [each.uptime for each in own] == sorted(each.uptime for each in own)  # a collector dates reports by it
        first = next(each for each in own if each.model == "shouting")
        assert (first.shift.status, first.frames) == ("warming", first.since_last.frames) and first.frames <= 1


def test_counters_go_on_through_another_task_and_size_and_a_restart(bundle, segmenter_bundle, clean_frames, tmp_path):
    link, port = point(tmp_path / "current", bundle), free_port()
    options = {"port": port, "state": tmp_path / "state"}
    with running(link, clean_frames, **options) as reports:
        wait_until(lambda: scored(reports, name(bundle)) > 20)
        point(link, segmenter_bundle)
        wait_until(lambda: scored(reports, name(segmenter_bundle)) > 2)
        sent = sum(each.since_last.frames for each in reports)
        assert metric(port, "frames_total") >= sent
    assert reports[0].miou is None and reports[-1].miou.estimate is not None

    with running(link, clean_frames, **options) as later:
        assert metric(port, "frames_total") >= sum(each.since_last.frames for each in reports)
    assert later[0].frames == reports[-1].frames + later[0].since_last.frames


def metric(port, sample):
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as response:
        return float(
            dict(line.rsplit(" ", 1) for line in response.read().decode().splitlines())[f"sightcheck_{sample}"]
        )


def test_a_half_done_copy_is_refused_once_and_taken_when_it_is_whole(bundle, clean_frames, tmp_path, caplog):
    live, port = variant(bundle, tmp_path / "live"), free_port()
    with running(live, clean_frames, port=port) as reports:
        Path(shutil.copy(RELEASED / "manifest.json", tmp_path)).replace(live / "manifest.json")
        wait_until(lambda: reports[-1].refused == "files")
        assert metric(port, 'bundle_refused{check="files"}') == 1
        before = scored(reports, "live")
        wait_until(lambda: scored(reports, "live") > before + 15)
        (warning,) = [each.message for each in caplog.records if "refused" in each.message]
        shutil.copytree(RELEASED, live, dirs_exist_ok=True)
        wait_until(lambda: scored(reports, name(RELEASED)))
    assert reports[-1].refused is None
    assert "live keeps running" in warning and "has changed since export" in warning


def with_file(bundle, folder, file, content):
    variant(bundle, folder, sha256=read_manifest(bundle).sha256 | {file: content_hash(content)})
    (folder / file).write_bytes(content)
    return folder


def test_each_check_refuses_and_the_old_window_goes_on(bundle, segmenter_bundle, clean_frames, tmp_path):
    good = segmenter_bundle
    bad = [
        ("files", variant(good, tmp_path / "newer", format=99)),
        ("backend", with_file(good, tmp_path / "garbled", "model.onnx", b"no graph")),
        ("options", bundle),
        ("probe", with_file(good, tmp_path / "off", "probe.onnx", (bundle / "probe.onnx").read_bytes())),
        ("files", tmp_path / "nowhere"),
        (None, good),
    ]
    link = point(tmp_path / "current", good)
    with running(link, clean_frames, overlays=tmp_path / "overlays", window=3000) as reports:
        for check, folder in bad:
            point(link, folder)
            wait_until(lambda check=check: reports[-1].refused == check)
    assert {each.model for each in reports} == {name(good)}
    assert reports[-1].frames == scored(reports, name(good))


def test_a_reload_tries_again_when_the_fault_lay_elsewhere(bundle, clean_frames, tmp_path):
    link, reload = point(tmp_path / "current", bundle), threading.Event()
    (damaged := tmp_path / "state/conditions/second/night.json").parent.mkdir(parents=True)
    damaged.write_text("{")
    with running(link, clean_frames, state=tmp_path / "state", reload=reload) as reports:
        point(link, variant(bundle, tmp_path / "second"))
        wait_until(lambda: reports[-1].refused == "options")
        damaged.unlink()
        reload.set()
        wait_until(lambda: reports[-1].model == "second")


def test_frames_are_scored_while_a_bundle_loads(bundle, clean_frames, tmp_path, monkeypatch):
    link, loading, loaded = point(tmp_path / "current", bundle), threading.Event(), threading.Event()
    with running(link, clean_frames) as reports:
        monkeypatch.setattr(
            loaded_model.LoadedModel, "load_kernels", lambda *_: (loading.set(), loaded.wait(PATIENCE_SECONDS))
        )
        point(link, RELEASED)
        wait_until(loading.is_set)
        before = scored(reports, name(bundle))
        wait_until(lambda: scored(reports, name(bundle)) > before + 5)
        loaded.set()
        wait_until(lambda: reports[-1].model == name(RELEASED))


def test_a_followed_folder_scores_no_photo_again_and_takes_the_new_rules(bundle, tmp_path):
    link, images = point(tmp_path / "current", RELEASED), stream_split(20)[0]
    photos = write_frames(tmp_path / "photos", images[:8])
    (photos / "tags.csv").write_text("frame,aisle\n" + "".join(f"frame{n}.png,shoes\n" for n in range(20)))
    with running(link, photos, follow=True, state=tmp_path / "state") as reports:
        wait_until(lambda: scored(reports, name(RELEASED)) == 8)
        point(link, bundle)
        wait_until(lambda: reports[-1].model == name(bundle))
        write_frames(photos, images)
        wait_until(lambda: scored(reports, name(bundle)) >= 12)
    assert reports[-1].frames == 12 and reports[-1].broken["allowed_class"] > 3


def test_old_models_are_freed_without_the_garbage_collector(bundle, full_bundle, clean_frames, tmp_path, monkeypatch):
    link, parts, load = point(tmp_path / "current", bundle), [], Deployment.started

    def remembering(*arguments):
        loaded = load(*arguments)
        large = loaded.model.backend, loaded.model.bundle.tables.axes.shift, loaded.cameras["gate"][0].stream.oracle
        parts.append(list(map(weakref.ref, large)))
        return loaded

    monkeypatch.setattr(Deployment, "started", remembering)
    gc.disable()
    try:
        with running(link, clean_frames, id="gate") as reports:
            (variant(bundle, tmp_path / "damaged") / "model.onnx").write_bytes(b"half")
            point(link, tmp_path / "damaged")
            wait_until(lambda: reports[-1].refused)
            for each in full_bundle, RELEASED, bundle:
                point(link, each)
                wait_until(lambda each=each: reports[-1].model == name(each) and reports[-1].frames)
            wait_until(lambda: all(part() is None for old in parts[:-1] for part in old))
            assert len(parts) == 4 and all(part() is not None for part in parts[-1])
    finally:
        gc.enable()


def test_a_restart_with_a_bad_bundle_runs_the_last_good_one(bundle, clean_frames, tmp_path):
    link, state = point(tmp_path / "current", RELEASED), tmp_path / "state"
    with running(link, clean_frames, state=state) as reports:
        point(link, second := variant(bundle, tmp_path / "second"))
        wait_until(lambda: reports[-1].model == "second")
    (second / "model.onnx").write_bytes(b"cut short")

    with running(link, clean_frames, state=state) as reports:
        assert (reports[0].model, reports[0].refused) == ("second", "files")
        point(link, bundle)
        wait_until(lambda: (reports[-1].model, reports[-1].refused) == (name(bundle), None))
    assert len(list(state.glob("bundles/*"))) == 1

    with pytest.raises(SightcheckError, match="curent is not a bundle"):
        api.run(tmp_path / "curent", clean_frames, loop=True, state=state)
    with pytest.raises(SightcheckError, match="current holds a classifier"):
        api.run(link, clean_frames, loop=True, state=state, overlays=tmp_path / "overlays")


def test_a_restart_with_a_bundle_that_fails_only_once_started_runs_the_last_good_one(bundle, clean_frames, tmp_path):
    link, state = point(tmp_path / "current", RELEASED), tmp_path / "state"
    with running(link, clean_frames, state=state):
        wait_until(lambda: list(state.glob("bundles/*/manifest.json")))
    hashes = read_manifest(bundle).sha256 | {"model.onnx": content_hash(b"no graph")}
    (point(link, variant(bundle, tmp_path / "unfit", sha256=hashes)) / "model.onnx").write_bytes(b"no graph")

    with running(link, clean_frames, state=state) as reports:
        wait_until(lambda: scored(reports, name(RELEASED)))
        assert {(each.model, each.refused) for each in reports} == {(name(RELEASED), "backend")}
        point(link, bundle)
        wait_until(lambda: scored(reports, name(bundle)))


def test_audit_frames_keep_the_name_and_classes_of_the_model_that_saw_them(bundle, tmp_path, monkeypatch):
    monkeypatch.setattr(audit_sampler, "time", lambda: 1.8e9)  # a third of the way through its day
    first, second = read_manifest(bundle), read_manifest(variant(bundle, tmp_path / "second", classes=["a", "b"]))
    image, sent = stream_split(1)[0][0], []
    result = api.Monitor(bundle).observe(image)
    outbox = SimpleNamespace(path=tmp_path / "outbox", add=sent.append, safe=list, finish=list)
    with closing(audit_sampler.Sampler(24, outbox, first, "gate", None)) as drawing:
        drawing.turn([Frame(image, 0, "")], [result])
        drawing.change_model(second)
        drawing.turn([Frame(image, 0, "")], [result._replace(class_index=1)])
    assert [(each.model, each.classes) for each in sent] == [(each.model, each.classes) for each in (first, second)]


def test_a_dead_camera_swaps_with_the_others_and_stays_dead(bundle, clean_frames, tmp_path, monkeypatch):
    monkeypatch.setattr("sightcheck.runtime.frames.freeze_watch.SECONDS", 0.1)
    monkeypatch.setattr("sightcheck.runtime.frames.camera_health.ABSENT_SECONDS", 0.1)
    link, new = point(tmp_path / "current", bundle), variant(bundle, tmp_path / "new")
    sources = f"rtsp://127.0.0.1:{free_port()}/live", write_frames(tmp_path / "one", stream_split(1)[0]), clean_frames
    names = "absent", "frozen", "live"

    def named(model):
        return [each for each in reports if each.model == model and each.camera.status == each.device]

    with running(link, *sources, camera_id=names) as reports:
        wait_until(lambda: {each.device for each in named(name(bundle))} == set(names))
        point(link, new)
        wait_until(lambda: {each.device for each in named("new")} == set(names) and scored(reports, "new", "live"))
    dead = [each for each in reports if each.model == "new" and each.device != "live"]
    assert {(each.accuracy.estimate, each.since_last.frames) for each in dead} == {(None, 0)}
