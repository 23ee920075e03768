import random
import re
from types import SimpleNamespace

import cv2
import programs
import pytest
import streets
from companions import write_companions
from fashion import RULES, export, stream_split, write_frames
from processes import PATIENCE_SECONDS

from sightcheck import api
from sightcheck.demo import data_files, scenes
from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.delivery import broadcast, uplink
from sightcheck.runtime.outputs import audit_sampler
from sightcheck.runtime.session.loaded_model import LoadedModel
from sightcheck.runtime.session.options import ModelOptions


def pytest_addoption(parser):
    parser.addoption("--refresh-references", action="store_true", help="Rewrite the replay's expected reports.")
    parser.addoption("--require-programs", action="store_true", help="Fail a test whose server or tool is missing.")


def pytest_configure(config):
    if config.getoption("--require-programs"):
        programs.give_up = pytest.fail


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"page", "browser", "full_bundle", "segmenter_bundle", "postgres_server"} & set(
            item.fixturenames
        ) or re.search("postgresql|full_bundle|segmenter_bundle|simulator", item.name):
            item.add_marker("slow")


def pytest_runtest_setup(item):
    # Before any fixture, so that no draw depends on which tests this worker has run.
    random.seed(0)
    cv2.setRNGSeed(0)
    for mark in item.iter_markers("needs"):
        for name in mark.args:
            programs.program(name)
        if missing := [name for name, found in mark.kwargs.items() if not found]:
            programs.give_up(f"needs {' and '.join(missing)}")


@pytest.fixture(autouse=True)
def own_state_folder(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("STATE_DIRECTORY", str(tmp_path_factory.mktemp("state")))


@pytest.fixture(autouse=True)
def seeded_audits(monkeypatch):
    """The sampler has a generator of its own."""
    seeded = SimpleNamespace(Random=lambda: random.Random(0), random=random.Random(0).random)
    monkeypatch.setattr(audit_sampler, "random", seeded)


@pytest.fixture
def patient_delivery(monkeypatch):
    """For a test that expects everything to arrive. A device gives up after seconds, which a slow machine may need."""
    monkeypatch.setattr(uplink, "FLUSH_SECONDS", PATIENCE_SECONDS)
    monkeypatch.setattr(uplink, "PATIENT_FLUSH_SECONDS", PATIENCE_SECONDS)
    monkeypatch.setattr(broadcast, "MAX_WAIT_SECONDS", PATIENCE_SECONDS)


@pytest.fixture(scope="session")
def calibration(tmp_path_factory):
    return data_files.write_class_folders(tmp_path_factory.mktemp("calibration"), *data_files.read_split("calibration"))


def with_kernels(bundle):
    """Export leaves a stream's kernels uncompiled, and compiling them can outlast a test's wait for a run."""
    LoadedModel.open(bundle, ModelOptions(), Cores()).load_kernels()
    return bundle


@pytest.fixture(scope="session")
def bundle(tmp_path_factory, calibration):
    folder = tmp_path_factory.mktemp("export")
    (folder / "rules.toml").write_text(RULES)
    export(calibration, folder / "bundle", rules=folder / "rules.toml", effort=0.4)
    return with_kernels(folder / "bundle")


@pytest.fixture(scope="session")
def clean_frames(tmp_path_factory):
    return write_frames(tmp_path_factory.mktemp("clean"), stream_split(300)[0])


@pytest.fixture(scope="session")
def dark_frames(tmp_path_factory):
    return write_frames(tmp_path_factory.mktemp("dark"), stream_split(300)[0] // 8)


@pytest.fixture(scope="session")
def companions(tmp_path_factory):
    return write_companions(tmp_path_factory.mktemp("companions"))


@pytest.fixture(scope="session")
def full_bundle(tmp_path_factory, calibration, companions):
    """It holds every optional method."""
    folder = tmp_path_factory.mktemp("compare")
    (folder / "rules.toml").write_text(RULES)
    methods = {"compare": True, "tolerance": 0.05, "companions": companions, "icos_trees": 20}
    export(calibration, folder / "bundle", rules=folder / "rules.toml", **methods)
    return folder / "bundle"


@pytest.fixture(scope="session")
def segmenter_bundle(tmp_path_factory):
    streets.export(folder := tmp_path_factory.mktemp("streets"), effort=0.1)
    return with_kernels(folder / "bundle")


@pytest.fixture(scope="session")
def box_calibration(tmp_path_factory):
    return scenes.write_labelled(tmp_path_factory.mktemp("boxes"), scenes.stills(150))


@pytest.fixture(scope="session")
def detector_bundle(tmp_path_factory, box_calibration):
    api.export(
        data_files.DETECTOR, box_calibration, bundle := tmp_path_factory.mktemp("detector") / "bundle", effort=0.3
    )
    return with_kernels(bundle)
