"""Compiles a CUDA kernel without a GPU. Run it in a process of its own: Numba remembers the pretended device."""

from types import SimpleNamespace
from unittest.mock import patch


def compile_cubin(name: str, arguments: tuple, capability: tuple[int, int]) -> tuple[str, bytes]:
    """The PTX and the cubin of a kernel in `sightcheck.kernels.cuda`, typed as a launch would type its arguments."""
    from cuda.core import Linker, LinkerOptions, ObjectCode
    from numba import cuda

    from sightcheck.kernels import cuda as kernels

    kernel = getattr(kernels, name)
    signature = tuple(map(kernel.typeof_pyval, arguments))
    with patch("numba.cuda.dispatcher.get_current_device", lambda: SimpleNamespace(compute_capability=capability)):
        ptx, _ = cuda.compile_ptx(kernel.py_func, signature, cc=capability)
    linker = Linker(ObjectCode.from_ptx(ptx.encode()), options=LinkerOptions(arch="sm_{}{}".format(*capability)))
    return ptx, bytes(linker.link("cubin").code)
