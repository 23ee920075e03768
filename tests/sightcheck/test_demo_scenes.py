import numpy as np

from sightcheck.demo import scenes
from sightcheck.export.detection.labels import read_box_set


def test_written_stills_read_back_with_their_boxes(tmp_path):
    box_set = read_box_set(scenes.write_labelled(tmp_path, scenes.stills(20, seed=3)))
    assert box_set.classes == list(scenes.CLASSES)
    for boxes, scene in zip(box_set.labels, scenes.stills(20, seed=3), strict=True):
        assert boxes[:, :5].tolist() == np.column_stack([scene.boxes, scene.classes]).tolist()
    assert {0, 5} <= set(map(len, box_set.labels))


def test_only_the_items_of_a_video_move():
    first, *_, last = scenes.video(6)
    changed = np.abs(first.image.astype(int) - last.image).max(2) > 7
    assert changed.any()
    for left, top, right, bottom in np.vstack([first.boxes, last.boxes]).astype(int):
        changed[top:bottom, left:right] = False
    assert not changed.any()
