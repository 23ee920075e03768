import numpy as np
import pytest
from plain_maps import KINDS, plain_confidence, plain_temperatures, plain_upsampled, random_frames, random_table

from sightcheck.kernels.maps import CONFIDENCE, PIXELS, RUN, empty_maps


def mapped(form, logits, images, taps, upsampling, table):
    maps = empty_maps(logits, upsampling)
    for array in maps:
        array[:] = 77  # left over from an earlier frame
    form.map_frames(logits, images, taps, table, upsampling, maps)
    return maps


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("classes", "coarse", "fine"),
    [(2, (5, 7), (5, 7)), (11, (7, 9), (27, 37)), (150, (6, 5), (13, 11)), (3, (5, 33), (9, 65))],
)
def test_the_maps_equal_plain_numpy(form, kind, classes, coarse, fine):
    random = np.random.default_rng(classes)
    logits, images, taps, upsampling = frames = random_frames(random, classes, coarse, fine)
    maps = mapped(form, *frames, table := random_table(random, kind, classes))
    for frame, scores in enumerate(logits):
        temperatures = plain_temperatures(scores, images[frame], taps[frame], table)
        confidence, best, ranked = plain_confidence(scores, temperatures), scores.argmax(0), np.sort(scores, axis=0)
        np.testing.assert_allclose(maps.temperatures[frame], temperatures, atol=1e-4)
        np.testing.assert_allclose(maps.confidence[frame], confidence, atol=1e-4)
        np.testing.assert_array_equal(maps.classes[frame], best)
        np.testing.assert_array_equal(maps.margins[frame], ranked[-1] - ranked[-2])
        np.testing.assert_array_equal(maps.sums[frame, :, PIXELS], np.bincount(best.ravel(), minlength=classes))
        sums = np.bincount(best.ravel(), confidence.ravel(), classes)
        np.testing.assert_allclose(maps.sums[frame, :, CONFIDENCE], sums, atol=1e-2)
        np.testing.assert_array_equal(maps.mask[frame], plain_upsampled(scores, upsampling).argmax(0))


def test_a_frame_of_several_runs_equals_plain_numpy(cpu):
    test_the_maps_equal_plain_numpy(cpu, KINDS[0], 5, (3, RUN - 1), (7, 2 * RUN))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("scale", [0, 1e-30, 1e4, 1e30])
def test_extreme_logits_give_a_probability(form, kind, scale):
    random = np.random.default_rng(0)
    logits, *rest = random_frames(random, 4, (1, 3), (4, 9))
    maps = mapped(form, logits := logits * np.float32(scale), *rest, random_table(random, kind, 4))
    np.testing.assert_array_equal(maps.classes, logits.argmax(1))
    for confidence, scores, temperatures in zip(maps.confidence, logits, maps.temperatures, strict=True):
        np.testing.assert_allclose(confidence, plain_confidence(scores, temperatures), atol=1e-5, equal_nan=False)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("plane", [0, 2])
def test_one_logit_that_is_not_finite_shows_in_its_own_frames_sums(form, kind, value, plane):
    random = np.random.default_rng(0)
    logits, *rest = random_frames(random, 3, (5, 6), (10, 12))
    logits[0, plane, 2, 3] = value
    maps = mapped(form, logits, *rest, random_table(random, kind, 3))
    assert np.isfinite(maps.sums).all((1, 2)).tolist() == [False, True]
    assert maps.mask.max() < 3
