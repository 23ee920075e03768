import json
import shutil

import pytest

from sightcheck.api import SightcheckError
from sightcheck.export.writer import require_writable, tables_graph
from sightcheck.runtime.bundle.files import content_hash, load_bundle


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
        (change_manifest(format=4, measured=None), "newer format 4.*upgrade"),
    ],
)
def test_a_bad_bundle_gets_one_line(bundle, tmp_path, damage, message):
    damage(shutil.copytree(bundle, tmp_path / "copy"))
    with pytest.raises(SightcheckError, match=message) as caught:
        load_bundle(tmp_path / "copy")
    assert "\n" not in str(caught.value)


def test_an_extra_is_checked_only_when_it_is_read(bundle, tmp_path):
    folder, original = shutil.copytree(bundle, tmp_path / "copy"), load_bundle(bundle)
    (folder / "spare.onnx").write_bytes(content := tables_graph(original.tables.judge))
    change_manifest(sha256=original.manifest.sha256 | {"spare.onnx": content_hash(content)})(folder)
    require_writable(folder, tmp_path / "model.onnx")
    judge = load_bundle(folder).extra_tables("spare", type(original.tables.judge))
    assert (judge.weights == original.tables.judge.weights).all()

    cut("spare.onnx")(folder)
    loaded = load_bundle(folder)
    assert loaded.holds("spare") and not loaded.holds("other")
    with pytest.raises(SightcheckError, match=r"damaged .spare.onnx has changed"):
        loaded.extra_tables("spare", type(judge))
