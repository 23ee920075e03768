import hashlib
import json

import numpy as np
import onnxruntime
import pytest
from fashion import CLASSES, export, stream_split, watch

from sightcheck.api import Monitor, SightcheckError, estimate
from sightcheck.demo import data_files
from sightcheck.export.pipeline import version_of
from sightcheck.runtime.bundle.files import load_bundle
from sightcheck.runtime.bundle.manifest import Manifest
from sightcheck.runtime.frames.rules import Rules

pytestmark = pytest.mark.slow


def original_predictions(images):
    session = onnxruntime.InferenceSession(data_files.MODEL, providers=["CPUExecutionProvider"])
    return session.run(None, {"image": np.repeat(images[:, None] / np.float32(255), 3, axis=1)})[0].argmax(1)


@pytest.fixture(scope="module")
def few_images(tmp_path_factory):
    images, labels = data_files.read_split("calibration")
    return data_files.write_class_folders(tmp_path_factory.mktemp("few"), images[:100], labels[:100])


def width(report):
    return report.accuracy.high - report.accuracy.low


def test_the_models_own_predictions_do_not_change(bundle):
    images, monitor = stream_split(500)[0], Monitor(bundle)
    assert [monitor.observe(image).class_index for image in images] == original_predictions(images).tolist()


def test_the_manifest_records_the_true_accuracy(bundle):
    images, labels = data_files.read_split("calibration")
    assert load_bundle(bundle).manifest.measured.errors == np.sum(original_predictions(images) != labels)


def test_a_bundle_is_a_manifest_and_four_graphs(bundle):
    assert {path.name for path in bundle.iterdir()} == {
        "fingerprints.onnx",
        "manifest.json",
        "model.onnx",
        "probe.onnx",
        "tables.onnx",
    }
    assert json.loads((bundle / "manifest.json").read_text())["classes"] == CLASSES


def test_the_same_inputs_give_the_same_bundle_and_may_replace_it(few_images, tmp_path):
    export(few_images, tmp_path / "bundle")
    first = {path.name: path.read_bytes() for path in (tmp_path / "bundle").iterdir()}
    export(few_images, tmp_path / "bundle")
    assert {path.name: path.read_bytes() for path in (tmp_path / "bundle").iterdir()} == first
    assert [path.name for path in tmp_path.iterdir()] == ["bundle"]


def test_the_version_is_a_hash_of_canonical_json(bundle):
    manifest = load_bundle(bundle).manifest
    assert manifest.model == f"model-{version_of(manifest)}"
    picture = {"height": 2, "width": 3, "mean": [0, 0, 0], "std": [1, 1, 1]}
    small = {"sha256": {"b": "2", "a": "1"}, "classes": ["b\u00e9", "a"], "preprocessing": picture, "rules": {}}
    text = (
        rb'{"classes":["b\u00e9","a"],"measured":null,"preprocessing":{"height":2,"mean":[0.0,0.0,0.0],'
        rb'"std":[1.0,1.0,1.0],"width":3},"rules":{},"sha256":{"a":"1","b":"2"},"task":"classification"}'
    )
    assert version_of(Manifest(**manifest.model_dump() | small)) == hashlib.sha256(text).hexdigest()[:8]


def test_the_version_changes_with_what_decides_the_answers_and_with_nothing_else(full_bundle):
    manifest = load_bundle(full_bundle).manifest

    def renamed_by(**changes):
        return version_of(manifest.model_copy(update=changes)) != version_of(manifest)

    class Later(Manifest):
        new_field: int = 0

    assert version_of(Later(**manifest.model_dump())) == version_of(manifest)
    assert not renamed_by(measured=manifest.measured.model_copy(update={"advice": ["Other words."]}))
    assert renamed_by(classes=manifest.classes[::-1]) and renamed_by(rules=Rules())
    assert renamed_by(sha256=manifest.sha256 | {"tables.onnx": "0"})
    assert renamed_by(preprocessing=manifest.preprocessing.model_copy(update={"crop": 0.9}))
    assert renamed_by(methods=manifest.methods.model_copy(update={"hand_off": None}))


def test_a_hundred_images_work_with_a_wider_interval(few_images, bundle, clean_frames, tmp_path):
    manifest = export(few_images, tmp_path / "bundle", effort=0.2)
    assert any("More calibration images would help:" in line for line in manifest.measured.advice)
    (rough,), (fine,) = estimate(tmp_path / "bundle", clean_frames), estimate(bundle, clean_frames)
    assert width(rough) > 1.3 * width(fine)
    assert rough.accuracy.low <= watch(Monitor(bundle), *stream_split(300)) <= rough.accuracy.high
    assert rough.shift.status == "stable"


def test_images_without_errors_are_called_out_and_widen_the_interval(bundle, clean_frames, tmp_path):
    images, labels = data_files.read_split("calibration")
    known = original_predictions(images) == labels
    data = data_files.write_class_folders(tmp_path / "known", images[known], labels[known])
    assert "trained on them" in export(data, tmp_path / "bundle", effort=0.1).measured.advice[0]
    (report,) = estimate(tmp_path / "bundle", clean_frames)
    assert report.accuracy.low <= watch(Monitor(bundle), *stream_split(300))


def test_training_images_give_the_training_data_invariants(few_images, calibration, tmp_path):
    export(few_images, tmp_path / "without")
    export(few_images, tmp_path / "with", train_data=calibration)
    claims = [np.sum(load_bundle(tmp_path / name).tables.tree.claimed_class >= 0) for name in ("without", "with")]
    assert claims[1] > 3 * claims[0]
    monitor, (images, labels) = Monitor(tmp_path / "with"), stream_split(1000)
    results = [monitor.observe(image) for image in images]
    right = np.array([result.class_index for result in results]) == labels
    broke = np.array(["training_data" in result.broken for result in results])
    assert right[broke].mean() < right[~broke].mean() - 0.1


def test_unreadable_images_are_skipped_and_named(tmp_path, caplog):
    data = data_files.write_class_folders(tmp_path / "data", *stream_split(60))
    (data / CLASSES[0] / "00000-cut.png").write_bytes(b"")
    assert export(data, tmp_path / "bundle").measured.images == 60
    assert "00000-cut.png" in caplog.text


def swapped(first, second):
    classes = list(CLASSES)
    classes[first], classes[second] = classes[second], classes[first]
    return classes


@pytest.mark.parametrize(
    ("classes", "options", "message"),
    [
        (CLASSES[1:] + CLASSES[:1], {}, "chance"),
        (CLASSES, {"std": (300, 300, 300)}, "chance.* with --mean 0 0 0 --std 1 1 1"),
        (swapped(1, 8), {}, "class order is wrong"),
        (CLASSES, {"effort": 0}, "--effort"),
    ],
)
def test_a_wrong_setup_stops_and_leaves_nothing(calibration, tmp_path, classes, options, message):
    (tmp_path / "classes.txt").write_text("\n".join(classes))
    with pytest.raises(SightcheckError, match=message):
        export(calibration, tmp_path / "bundle", classes=tmp_path / "classes.txt", **options)
    assert [path.name for path in tmp_path.iterdir()] == ["classes.txt"]


def test_folders_that_give_pictures_several_labels_are_refused(tmp_path):
    images, labels = stream_split(100)
    twice = np.concatenate([images, images[:20]]), np.concatenate([labels, (labels[:20] + 1) % 10])
    with pytest.raises(SightcheckError, match=r"20 images are also in another class, such as .*png and .*png"):
        export(data_files.write_class_folders(tmp_path / "data", *twice), tmp_path / "bundle")


def test_too_few_images_are_refused(tmp_path):
    with pytest.raises(SightcheckError, match="at least 20"):
        export(data_files.write_class_folders(tmp_path / "data", *stream_split(12)), tmp_path / "bundle")


def test_a_folder_of_the_users_is_never_replaced(few_images, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for out in tmp_path, tmp_path / "notes.txt":
        with pytest.raises(SightcheckError, match="new name"):
            export(few_images, out)
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_an_interrupted_export_leaves_the_old_bundle_whole(few_images, tmp_path, monkeypatch):
    model = export(few_images, tmp_path / "bundle").model

    def fill_disk(_):
        raise OSError("No space left on device")

    monkeypatch.setattr("os.fsync", fill_disk)
    with pytest.raises(OSError, match="No space"):
        export(few_images, tmp_path / "bundle", effort=0.06)
    assert load_bundle(tmp_path / "bundle").manifest.model == model
    assert [path.name for path in tmp_path.iterdir()] == ["bundle"]
