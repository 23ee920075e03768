from collections import defaultdict
from statistics import fmean

import numpy as np
import pytest
from kernel_inputs import positions_of, random_scenes

from sightcheck.kernels.alarm import EVIDENCE, HORIZON, MARGIN, RAISED, quiet_alarm, update_alarm

FLOOR = 0.7


def alarm_states(probabilities, scenes=None, batch=1):
    """Whether the alarm is up after each batch. By default every frame is a scene."""
    probabilities, alarm, states = np.array(probabilities, float), quiet_alarm(FLOOR), []
    positions = positions_of(scenes or range(1, len(probabilities) + 1))
    for first in range(0, len(positions), batch):
        update_alarm(probabilities[first : first + batch], positions[first : first + batch], alarm)
        states.append(bool(alarm.state[RAISED]))
    return states


def plain_rule(probabilities, scenes):
    """Switch when, for some k, the last k scenes since the last switch pass a bar that falls to 0 at the horizon."""
    frames, means, raised, switched_at, states = defaultdict(list), {}, False, 0, []
    for probability, scene in zip(probabilities, scenes, strict=True):
        frames[scene].append(probability)
        means[scene] = fmean(frames[scene])
        newest_first = list(means.values())[switched_at:][::-1][:HORIZON]
        gaps = [mean - FLOOR if raised else FLOOR - MARGIN - mean for mean in newest_first]
        if any(sum(gaps[:k]) > EVIDENCE * (1 - k / HORIZON) for k in range(1, len(gaps) + 1)):
            raised, switched_at = not raised, len(means)
        states.append(raised)
    return states


def test_it_rises_on_bad_scenes_holds_just_under_the_floor_and_clears_on_good_ones():
    phases = [0.95, 0.2, FLOOR - MARGIN / 2, 0.95]
    good, bad, middling, recovered = np.reshape(alarm_states(np.repeat(phases, 2 * HORIZON)), (4, -1))
    assert not good.any()
    assert not bad[:5].any() and bad[20:].all()
    assert middling.all()
    assert recovered[:5].all() and not recovered[40:].any()


def test_a_small_lasting_shortfall_raises_it_only_beyond_the_margin():
    assert not any(alarm_states([FLOOR - 0.9 * MARGIN] * 3 * HORIZON))
    assert alarm_states([FLOOR - 1.1 * MARGIN] * HORIZON)[-1]


def test_a_few_hopeless_scenes_pass():
    assert not any(alarm_states(([0.95] * 40 + [0] * 5) * 10))


@pytest.mark.parametrize("good_scenes", [0, 200])
def test_one_endless_bad_scene_does_not_raise_it(good_scenes):
    scenes = [*range(1, good_scenes + 1), *[good_scenes + 1] * 5000]
    assert not any(alarm_states([0.9] * good_scenes + [0] * 5000, scenes))


def test_a_return_to_a_scene_beyond_the_horizon_is_ignored():
    alarm, positions = quiet_alarm(FLOOR), positions_of([*range(1, HORIZON + 2), 1])
    update_alarm(np.array([0.9] * (HORIZON + 1) + [0]), positions, alarm)
    np.testing.assert_allclose(alarm.scene_means, 0.9)


@pytest.mark.parametrize("seed", range(3))
def test_it_follows_the_plain_rule_however_frames_are_batched(seed):
    random = np.random.default_rng(seed)
    levels = np.repeat([0.9, 0.3, 0.75, 0.62, 0.95, 0.5], [100, 100, 500, 500, 200, 200])
    probabilities, scenes = random.beta(4 * levels, 4 * (1 - levels)), random_scenes(random, len(levels))
    expected = plain_rule(probabilities, scenes)
    assert np.count_nonzero(np.diff(expected)) >= 3
    assert alarm_states(probabilities, scenes) == expected
    assert alarm_states(probabilities, scenes, batch=16) == expected[15::16]
