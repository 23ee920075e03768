from types import SimpleNamespace

import numpy as np
import pytest

from sightcheck.export.classification.metaset import plan_stream, plan_streams, render
from sightcheck.export.fitting.edits import FAMILIES, EditParams, to_image, to_pixels
from sightcheck.export.fitting.metaset import cost_of_frame

EDITS = [edit for family in FAMILIES.values() for edit in family]


@pytest.mark.parametrize("edit", EDITS, ids=lambda edit: edit.__name__)
@pytest.mark.parametrize("size", [(4, 4), (28, 28), (17, 90), (75, 20)])
def test_an_edit_keeps_the_shape_and_spares_its_input(edit, size):
    rng = np.random.default_rng(0)
    image, other = rng.integers(0, 256, (2, *size, 3), np.uint8)
    changed = False
    for strength in 0, 1, *rng.random(6).tolist():
        pixels = to_pixels(image)
        edited = edit(pixels, EditParams(strength, tuple(rng.random(4).tolist()), rng, to_pixels(other)))
        assert edited.shape == image.shape
        assert np.isfinite(edited).all()
        assert np.array_equal(to_image(pixels), image)
        changed |= not np.array_equal(to_image(edited), image)
    assert changed


def test_streams_vary_in_edits_mix_and_repeats_and_render_alike_each_time():
    labels = np.arange(400) % 10
    images = np.random.default_rng(0).integers(0, 256, (400, 12, 12, 3), np.uint8)
    streams = [plan_stream(labels, seed) for seed in range(150)]
    assert {family for stream in streams for family in stream.families} == set(range(len(FAMILIES)))
    assert {0, 1, 2, 3} == {len(stream.families) for stream in streams}
    assert any(stream.repeats > 1 for stream in streams)
    classes = [len(set(labels[stream.rows])) for stream in streams if stream.repeats == 1]
    assert min(classes) <= 3 < 9 <= max(classes)
    for stream in streams[:30]:
        frames = render(stream, images)
        assert len(frames) == stream.frames
        assert np.array_equal(frames, render(stream, images))


def test_a_costly_model_gets_fewer_streams_and_effort_buys_more():
    def count(multiplications, effort):
        graph = SimpleNamespace(multiplications=multiplications, preprocessing=SimpleNamespace(height=224, width=224))
        return len(plan_streams(np.arange(50) % 5, cost_of_frame(graph), effort))

    assert count(4e9, 1) < 0.7 * count(5e8, 1)
    assert count(4e9, 2) == pytest.approx(2 * count(4e9, 1), abs=1)
