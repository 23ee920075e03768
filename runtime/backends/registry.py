"""The backends that there are. Adding one takes a module and a line here."""

from typing import NamedTuple

CPU, OPENVINO = "cpu", "openvino"


class BackendKind(NamedTuple):
    location: str
    """Its module in this folder and its class, which are imported only when it is used."""
    needs: tuple[str, ...] = ()
    """The modules that it needs beyond our own dependencies."""
    install: str = ""
    needs_gpu: bool = False
    provider: str | None = None
    """The provider that it needs of ONNX Runtime."""
    has_own_int8: bool = False
    """It takes an int8 model only from the bundle's extra of its own name."""


BACKENDS = {
    CPU: BackendKind("onnx_cpu:CpuBackend"),
    OPENVINO: BackendKind("openvino:OpenVinoBackend", ("openvino",), "install sightcheck[openvino]"),
    "tensorrt": BackendKind(
        "tensorrt:TensorRtBackend",
        ("tensorrt", "pycuda", "numba_cuda"),
        "install sightcheck[cuda13,tensorrt] (cuda12 on JetPack 6)",
        needs_gpu=True,
        has_own_int8=True,
    ),
    "cuda": BackendKind(
        "onnx_cuda:CudaBackend",
        ("numba_cuda",),
        "install sightcheck[cuda13,onnxruntime-cuda]",
        needs_gpu=True,
        provider="CUDAExecutionProvider",
    ),
}
