"""A simulated GPU for the TensorRT backend: pycuda, and a stream whose work is only done when it is waited for."""

import sys
import threading
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace

import numpy as np

from sightcheck.kernels.boxes import find_boxes
from sightcheck.kernels.maps import map_frames
from sightcheck.kernels.pictures import measure_pictures
from sightcheck.runtime.backends import profiles

HANDLE = 0xABC
ALIGNMENT = 256


class State:
    def __init__(self):
        self.gpu, self.driver, self.refuses = "Simulated Orin", 1, set()
        self.builds, self.batches, self.downloads = [], [], []
        self.queue, self.pushed = [], []

    def enqueue(self, stream, work):
        assert stream == HANDLE
        assert threading.get_ident() in self.pushed, "this thread has no context"
        self.queue.append(work)

    def wait(self):
        while self.queue:
            self.queue.pop(0)()


STATE = State()


class DeviceArray:
    """Host memory that NumPy cannot read."""

    def __init__(self, array):
        self.memory, self.shape, self.dtype = array, array.shape, array.dtype
        self.__cuda_array_interface__ = array.__array_interface__

    def __len__(self):
        return len(self.memory)

    def __getitem__(self, rows):
        return DeviceArray(self.memory[rows])

    def reshape(self, *shape):
        return DeviceArray(self.memory.reshape(shape))

    def copy_to_device(self, source, stream):
        STATE.enqueue(stream, lambda: np.copyto(self.memory, _memory(source)))

    def copy_to_host(self, target, stream):
        STATE.downloads.append(self.shape)
        STATE.enqueue(stream, lambda: np.copyto(target, self.memory))


def _allocate(array):
    """A copy that is aligned as CUDA's allocations are."""
    room = np.empty(array.nbytes + ALIGNMENT, np.uint8)
    copy = np.ndarray(array.shape, array.dtype, room, -room.ctypes.data % ALIGNMENT)
    copy[...] = array
    return DeviceArray(copy)


def _memory(argument):
    return (
        type(argument)(*map(_memory, argument))
        if isinstance(argument, tuple)
        else getattr(argument, "memory", argument)
    )


def _queued(kernel):
    return lambda *arguments, stream: STATE.enqueue(stream, lambda: kernel(*map(_memory, arguments)))


def _module(name, **members):
    module = ModuleType(name)
    vars(module).update(members, __spec__=ModuleSpec(name, None))
    return module


_CONTEXT = SimpleNamespace(
    push=lambda: STATE.pushed.append(threading.get_ident()), pop=lambda: STATE.pushed.remove(threading.get_ident())
)
_DEVICE = SimpleNamespace(
    name=lambda: STATE.gpu, compute_capability=lambda: (8, 7), retain_primary_context=lambda: _CONTEXT
)
_DRIVER = _module(
    "pycuda.driver", init=lambda: None, Device=lambda _: _DEVICE, Stream=lambda _: SimpleNamespace(handle=HANDLE)
)


def simulate_gpu(monkeypatch, folder):
    """Yields the state, on a machine where a desktop GPU is detected. Engines are kept in the folder."""
    import tensorrt_stand_in

    STATE.__init__()
    stand_ins = {"tensorrt": tensorrt_stand_in, "pycuda": _module("pycuda", driver=_DRIVER), "pycuda.driver": _DRIVER}
    for name, module in stand_ins.items():
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setattr(profiles, "BOARD_FILE", folder / "no board")
    monkeypatch.setattr(profiles, "GPU_FILES", [folder])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    from sightcheck.runtime.backends import cuda_base, cuda_stream, tensorrt, tensorrt_engines

    monkeypatch.setattr(tensorrt_engines, "cache_folder", lambda: folder / "cache" / "kernels")
    monkeypatch.setattr(tensorrt_engines, "tensorrt", tensorrt_stand_in)
    monkeypatch.setattr(tensorrt, "pycuda", stand_ins["pycuda"])
    monkeypatch.setattr(cuda_base, "measure_pictures", _queued(measure_pictures))
    monkeypatch.setattr("sightcheck.kernels.cuda.maps.map_frames", _queued(map_frames))
    monkeypatch.setattr("sightcheck.kernels.cuda.boxes.find_boxes", _queued(find_boxes))
    for name, method in {
        "__init__": lambda self, handle: setattr(self, "handle", handle),
        "pinned_like": lambda self, array: np.zeros_like(array),
        "to_device": lambda self, array: _allocate(array),
        "record": lambda self, work: lambda: work(self.handle),
        "wait": lambda self: STATE.wait(),
    }.items():
        monkeypatch.setattr(cuda_stream.CudaStream, name, method)
    tensorrt.pycuda_stream.cache_clear()
    tensorrt_engines._runtime.cache_clear()
    yield STATE
    assert not STATE.pushed
    # They hold the stand-ins, which a test on real hardware must not meet.
    for module in tensorrt_engines, tensorrt:
        del sys.modules[module.__name__]
        delattr(sys.modules["sightcheck.runtime.backends"], module.__name__.rpartition(".")[2])
