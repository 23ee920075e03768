"""Compiles CUDA kernels without a GPU. Run it in a process of its own: Numba remembers the pretended device."""

from types import SimpleNamespace
from unittest.mock import patch


def compile_cubins(name: str, arguments: tuple, capability: tuple[int, int]) -> list[tuple[str, bytes]]:
    """The PTX and the cubin of each kernel that a function in `sightcheck.kernels.cuda.forms` would launch."""
    from cuda.core import Linker, LinkerOptions, ObjectCode
    from numba import cuda
    from numba.cuda.dispatcher import CUDADispatcher

    from sightcheck.kernels.cuda import forms

    launches, compiled = [], []
    with patch.object(CUDADispatcher, "__getitem__", lambda kernel, _: lambda *given: launches.append((kernel, given))):
        getattr(forms, name)(*arguments)
    for kernel, given in launches:
        with patch("numba.cuda.dispatcher.get_current_device", lambda: SimpleNamespace(compute_capability=capability)):
            ptx, _ = cuda.compile_ptx(kernel.py_func, tuple(map(kernel.typeof_pyval, given)), cc=capability)
        linker = Linker(ObjectCode.from_ptx(ptx.encode()), options=LinkerOptions(arch="sm_{}{}".format(*capability)))
        compiled.append((ptx, bytes(linker.link("cubin").code)))
    return compiled
