import os

import onnx
import pytest

from sightcheck.api import SightcheckError
from sightcheck.demo import data_files
from sightcheck.export.class_lists import read_classes
from sightcheck.export.graphs.graph import load_model
from sightcheck.runtime.bundle.files import load_bundle
from sightcheck.runtime.frames.rules import read_rules


@pytest.mark.parametrize(
    ("read", "limit", "words"),
    [
        (load_model, 2**31, "2 GB"),
        (lambda path: load_bundle(path.parent), 2**24, "16 MB"),
        (lambda path: read_classes(path, 2), 2**20, "1 MB"),
        (read_rules, 2**20, "1 MB"),
    ],
)
def test_a_file_over_its_limit_is_refused(tmp_path, read, limit, words):
    (path := tmp_path / "manifest.json").touch()
    os.truncate(path, limit + 1)
    with pytest.raises(SightcheckError, match=f"over .*{words}"):
        read(path)


def test_external_weights_count_before_they_are_read(tmp_path):
    model = onnx.load(data_files.MODEL)
    model.graph.initializer.add(dims=[2**29], data_type=onnx.TensorProto.FLOAT, data_location=onnx.TensorProto.EXTERNAL)
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(SightcheckError, match="over 2 GB"):
        load_model(tmp_path / "model.onnx")
