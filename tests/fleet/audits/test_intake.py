import os
import re
import time

import pytest
from audits import drawn, hire, rows, work

from sightcheck.fleet.audits.intake import delete_images
from sightcheck.fleet.audits.schema import images, samples
from sightcheck.fleet.database import open_database
from sightcheck.fleet.schema import set_aside
from sightcheck.fleet.store import store


def test_a_sample_is_stored_once_and_acknowledged_each_time(engine):
    message, now = drawn(sequence=7, time=5.0), time.time()
    for _ in range(2):
        assert store(engine, [message, message]) == {"sightcheck/gate/sample": {"b": [(7, 7)]}}
    (row,) = rows(engine, samples)
    assert (row.chance, len(rows(engine, images))) == (0.01, 1)
    assert row.time == pytest.approx(now, abs=60)  # its clock was never set


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        (b'"chance":0.01', b'"chance":0'),
        (b'"predictions":[0]', b'"predictions":[4]'),
        (b'"question":"image"', b'"question":"points"'),
        (b'"question":"image"', b'"question":"riddle"'),
        (b'"device":"gate"', b'"device":"other"'),
        (b'"image":"iVBO', b'"image":"PHN2'),
    ],
)
def test_an_unusable_sample_is_set_aside_without_its_image(engine, good, bad):
    message = drawn(sequence=3)
    assert store(engine, [message._replace(payload=message.payload.replace(good, bad))])[message.topic] == {
        "b": [(3, 3)]
    }
    assert not rows(engine, samples)
    assert rows(engine, set_aside)[0].excerpt.endswith('"height":24,')


def test_a_sample_that_names_no_question_gets_it_from_its_points(engine):
    sent = [drawn(), drawn(points=[(0.5, 0.5)])]
    store(engine, [one._replace(payload=re.sub(rb'"question":"\w+",', b"", one.payload)) for one in sent])
    assert sorted((len(row.points), row.question) for row in rows(engine, samples)) == [(0, "image"), (1, "points")]


def test_old_images_are_deleted_and_never_handed_out(engine):
    store(engine, [drawn(time.time() - 1000), drawn()])
    delete_images(engine, time.time() - 500)
    (kept,) = rows(engine, images)
    assert [task.sample for task in work(engine, hire(engine, "ann"), lambda *_: [0])] == [kept.sample]
    assert len(rows(engine, samples)) == 2


def test_a_deleted_image_leaves_no_trace_in_the_file(tmp_path):
    secret = os.urandom(20_000)
    with open_database(f"sqlite:///{tmp_path}/fleet.sqlite") as engine:
        store(engine, [drawn(image=b"\x89PNG" + secret)])
        delete_images(engine, time.time() + 1)
    assert not any(secret[9000:9100] in file.read_bytes() for file in tmp_path.iterdir())
