import threading

import numpy as np
import pytest

from sightcheck.runtime.backends import batch, profiles
from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.backends.onnx_cpu import CpuBackend
from sightcheck.runtime.backends.profiles import PLAIN, Profile, detect_profile, load_profile, shipped_profiles
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.frames.frame import Frame

BOARDS = {
    "NVIDIA Jetson Orin Nano Engineering Reference Developer Kit Super": "orin-nano",
    "NVIDIA Jetson Orin NX Engineering Reference Developer Kit": "orin-nx",
    "NVIDIA Jetson AGX Orin Developer Kit": "agx-orin",
    "NVIDIA Jetson AGX Thor Developer Kit": "agx-thor",
    "Raspberry Pi 5 Model B Rev 1.0": "raspberry-pi-5",
    "Raspberry Pi 4 Model B Rev 1.4": "cpu",
}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A folder in which the files `board` and `gpu` say what the machine is."""
    monkeypatch.setattr(profiles, "BOARD_FILE", tmp_path / "board")
    monkeypatch.setattr(profiles, "GPU_FILES", [tmp_path / "gpu"])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return tmp_path


@pytest.mark.parametrize("board", BOARDS)
def test_a_board_is_detected_by_its_name(machine, board):
    (machine / "board").write_text(board + "\0")
    assert detect_profile() == BOARDS[board]


def test_a_card_is_detected_unless_it_is_hidden(machine, monkeypatch):
    assert load_profile(None) == PLAIN
    (machine / "gpu").touch()
    assert load_profile(None) == load_profile("rtx") == load_profile(" RTX")
    assert load_profile("cuda") == load_profile("rtx").model_copy(update={"backends": ["cuda"]})
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert detect_profile() == "cpu"


def test_seven_profiles_ship():
    assert set(shipped_profiles()) == {*BOARDS.values(), "rtx"}


def test_a_users_file_needs_backends_and_the_keys_that_it_changes(tmp_path):
    (tmp_path / "own.toml").touch()
    with pytest.raises(SightcheckError, match="names no backend"):
        load_profile(tmp_path / "own.toml")
    (tmp_path / "own.toml").write_bytes(b"\xef\xbb\xbf# mine\r\nbackends = ['cpu']\r\ncores = 2\r\n")
    assert load_profile(tmp_path / "own.toml") == Profile(cores=2)


@pytest.mark.parametrize(
    "text", ["core = 2", "cores = 0", "cores = true", "backends = []", 'backends = ["rocm"]', "batch_pixels = 1e12"]
)
def test_a_wrong_key_or_value_is_named(tmp_path, text):
    (tmp_path / "own.toml").write_text(text)
    with pytest.raises(SightcheckError, match=rf"own.toml is no device profile \({text.split()[0]}"):
        load_profile(tmp_path / "own.toml")


@pytest.mark.parametrize("name", ["orin", "", "x" * 5000, "."])
def test_an_unknown_name_lists_the_known_ones(name):
    with pytest.raises(SightcheckError, match="one of agx-orin"):
        load_profile(name)


def test_cores_limit_the_threads_within_an_inference_and_beside_it(bundle, monkeypatch):
    backend, threads = CpuBackend(bundle / "model.onnx", Cores(4, 4), profile=Profile(cores=1, batch_pixels=1)), set()
    assert backend._session.get_session_options().intra_op_num_threads == 1
    monkeypatch.setattr(backend, "fit_into", lambda *_: threads.add(threading.current_thread().name))
    frames = [Frame(np.zeros((28, 28, 3), np.uint8), 0, "")] * 50
    assert len({id(each) for each in batch.infer_all(backend, frames)}) == 2
    assert len(threads) == 1
