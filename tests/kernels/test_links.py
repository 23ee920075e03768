import numpy as np
import pytest

from sightcheck.kernels.links import PATIENCE, REPEATS, SLOTS, UNREPORTED, link_boxes, no_links
from sightcheck.kernels.pictures import CELLS

VIEW, OTHER_VIEW = np.random.default_rng(0).random((2, CELLS), np.float32)


def show(links, *boxes, view=VIEW):
    """Each box is its left edge and its class. Gives how often each has been seen."""
    rows = np.array([(left, 0, left + 10, 10, label, 0.9) for left, label in boxes], np.float32).reshape(-1, 6)
    link_boxes(rows, view, links)
    return links.rows[: len(boxes), REPEATS].tolist()


def test_a_box_continues_one_of_its_class_in_its_place():
    show(links := no_links(), (0, 0), (50, 0), (100, 0))
    assert show(links, (51, 0), (1, 1), (120, 0), (52, 0)) == [2, 1, 1, 1]


def test_an_object_that_has_moved_on_is_a_new_observation():
    links = no_links()
    assert [show(links, (left, 0))[0] for left in (0, 4, 8, 12, 16)] == [1, 2, 1, 2, 1]


def test_boxes_of_unrelated_pictures_are_not_linked():
    show(links := no_links(), (0, 0))
    assert show(links, (0, 0), view=OTHER_VIEW) == [1]


@pytest.mark.parametrize(("gap", "repeats", "unreported"), [(2, 2, 4), (PATIENCE + 1, 1, 1)])
def test_an_object_without_a_box_is_remembered_for_a_while(gap, repeats, unreported):
    show(links := no_links(), (0, 0))
    for _ in range(gap):
        show(links)
    assert (show(links, (0, 0)), links.rows[0, UNREPORTED]) == ([repeats], unreported)


def test_the_most_recent_objects_fill_the_room():
    links = no_links()
    for frame in range(4):
        show(links, *((20 * place, frame) for place in range(SLOTS // 2)))
    assert (links.used[0], show(links, (0, 2), (0, 1))) == (SLOTS, [2, 1])
