from collections import namedtuple

import numpy as np
import pytest

from sightcheck.demo import data_files
from sightcheck.export.writer import tables_graph
from sightcheck.runtime.bundle.constants import ELEMENTS, read_constants


@pytest.mark.parametrize("shape", [(), (0,), (1,), (3, 0), (2, 300, 4)])
def test_arrays_of_every_type_come_back_whole_and_writable(shape):
    random = np.random.default_rng(0)
    arrays = {f"of{number}": random.uniform(0, 99, shape).astype(kind) for number, kind in ELEMENTS.items()}
    found = read_constants(tables_graph(namedtuple("Arrays", arrays)(**arrays)))
    assert found.keys() == arrays.keys()
    for name, array in arrays.items():
        np.testing.assert_array_equal(found[name], array, strict=True)
        assert found[name].flags.writeable and found[name].flags.aligned


@pytest.mark.parametrize("content", [b"", b"\xff", b"\x38\x01", data_files.MODEL.read_bytes()], ids=range(4))
def test_anything_else_is_refused(content):
    with pytest.raises(ValueError, match="no graph of constants"):
        read_constants(content)
