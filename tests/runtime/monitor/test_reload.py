from pathlib import Path

import pytest
from fashion import stream_split

from sightcheck import api
from sightcheck.runtime.bundle.manifest import read_manifest

RELEASED = Path(__file__).parents[2] / "data/bundle-format-1"


def test_a_reloaded_monitor_is_as_a_new_one_and_gives_the_old_models_last_report(bundle):
    images, monitor, fresh = stream_split(12)[0], api.Monitor(RELEASED), api.Monitor(bundle)
    monitor.observe_crops(images[:5], range(5))
    last = monitor.reload(bundle)
    assert (last.model, last.since_last.frames) == (read_manifest(RELEASED).model, 5)
    for each in monitor, fresh:
        each.observe_crops(images, range(12))
    assert monitor.report().model_dump(exclude={"time", "uptime"}) == fresh.report().model_dump(
        exclude={"time", "uptime"}
    )


def test_a_bad_bundle_changes_nothing(tmp_path):
    monitor, image = api.Monitor(RELEASED), stream_split(1)[0][0]
    monitor.observe(image)
    with pytest.raises(api.SightcheckError, match="is not a bundle"):
        monitor.reload(tmp_path)
    monitor.observe(image)
    assert monitor.report().since_last.frames == 2


def test_a_hub_sends_each_models_frames_under_its_name_in_one_sequence(bundle):
    reports, images = [], stream_split(7)[0]
    with api.Hub("van", on_report=reports.append) as hub:
        monitor = api.Monitor(RELEASED, hub=hub, name="front")
        monitor.observe_crops(images[:3])
        monitor.reload(bundle)
        monitor.observe_crops(images)
    models = [read_manifest(each).model for each in (RELEASED, bundle)]
    assert [sum(each.since_last.frames for each in reports if each.model == model) for model in models] == [3, 7]
    assert [each.sequence for each in reports] == list(range(1, len(reports) + 1))
