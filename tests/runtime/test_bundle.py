import json
import shutil

import pytest

from sightcheck.api import SightcheckError
from sightcheck.runtime.bundle import load_bundle


def cut(name):
    return lambda folder: (folder / name).write_bytes((folder / name).read_bytes()[:-9])


def change_manifest(**changes):
    def change(folder):
        path = folder / "manifest.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | changes))

    return change


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (cut("model.onnx"), "damaged .model.onnx has changed"),
        (cut("tables.onnx"), "damaged .tables.onnx has changed"),
        (cut("manifest.json"), "damaged"),
        (lambda folder: (folder / "tables.onnx").unlink(), "damaged.*tables.onnx"),
        (lambda folder: (folder / "manifest.json").unlink(), "not a bundle"),
        (lambda folder: (folder / "manifest.json").write_text("[]"), "damaged"),
        (change_manifest(classes=["a", "b"]), "damaged.*classes"),
        (change_manifest(measured=None), "damaged .measured"),
        (change_manifest(format=2, measured=None), "newer format 2.*upgrade"),
    ],
)
def test_a_bad_bundle_gets_one_line(bundle, tmp_path, damage, message):
    damage(shutil.copytree(bundle, tmp_path / "copy"))
    with pytest.raises(SightcheckError, match=message) as caught:
        load_bundle(tmp_path / "copy")
    assert "\n" not in str(caught.value)
