"""Stands in for the module `tensorrt`, and executes the graph with ONNX Runtime on the CPU.

It has only the names that sightcheck may call. `.ci/platforms` holds each public one against the real bindings, with
its number of arguments and whether it returns a bool.
"""

import pickle
from enum import IntEnum

import numpy as np
import onnx
from simulated_gpu import ALIGNMENT, STATE
from tensorrt_limits import refusals

from sightcheck.runtime.backends import base, onnx_session

__version__ = "10.3.0"


class NetworkDefinitionCreationFlag(IntEnum):
    STRONGLY_TYPED = 1


class BuilderFlag(IntEnum):
    TF32 = 6


class MemoryPoolType(IntEnum):
    WORKSPACE = 0


class Logger:
    ERROR = 1

    def __init__(self, severity):
        pass


class ITensor:
    shape = ()


class INetworkDefinition:
    def get_input(self, index):
        tensor, sides = ITensor(), onnx.load_from_string(self._graph).graph.input[index].type.tensor_type.shape.dim
        tensor.shape = tuple(side.dim_value or -1 for side in sides)
        return tensor


class OnnxParser:
    def __init__(self, network, logger):
        self._network = network

    def parse(self, graph) -> bool:
        self._network._graph = graph
        self._errors = ["No importer for this operator"] if "parse" in STATE.refuses else refusals(graph)
        return not self._errors

    def get_error(self, index):
        return self._errors[index]


class IOptimizationProfile:
    def set_shape(self, name, least, usual, most):
        assert name == base.IMAGES
        assert least <= usual <= most
        self._most = most[0]


class IBuilderConfig:
    _tf32, _workspace, _most = True, None, 1

    def clear_flag(self, flag):
        self._tf32 &= flag != BuilderFlag.TF32

    def set_memory_pool_limit(self, pool, size):
        self._workspace = size

    def add_optimization_profile(self, profile):
        self._most = profile._most


class Builder:
    def __init__(self, logger):
        pass

    def create_network(self, flags):
        assert flags == 1 << NetworkDefinitionCreationFlag.STRONGLY_TYPED
        return INetworkDefinition()

    def create_builder_config(self):
        return IBuilderConfig()

    def create_optimization_profile(self):
        return IOptimizationProfile()

    def build_serialized_network(self, network, config):
        STATE.builds.append({"graph": network._graph, "tf32": config._tf32, "workspace": config._workspace})
        engine = network._graph, network.get_input(0).shape, config._most, STATE.driver
        return None if "build" in STATE.refuses else memoryview(pickle.dumps(engine))


class Runtime:
    def __init__(self, logger):
        pass

    def deserialize_cuda_engine(self, content):
        *parts, driver = pickle.loads(content)  # like the real one, it trusts what it is given
        return ICudaEngine(*parts) if driver == STATE.driver else None


class ICudaEngine:
    def __init__(self, graph, input_shape, most):
        self._session, self._input_shape, self._most = onnx_session.open_session(graph), input_shape, most
        self._shapes = onnx_session.shapes_of(self._session)

    @property
    def num_io_tensors(self):
        return len(self._shapes)

    def get_tensor_name(self, index):
        return list(self._shapes)[index]

    def get_tensor_shape(self, name):
        return {base.IMAGES: self._input_shape}[name]

    def create_execution_context(self):
        return IExecutionContext(self)


class IExecutionContext:
    def __init__(self, engine):
        self._engine, self._addresses, self._frames = engine, {}, -1

    def set_input_shape(self, name, shape) -> bool:
        self._frames = shape[0]
        return 1 <= shape[0] <= self._engine._most and list(shape[1:]) == self._engine._shapes[name][1:]

    def get_tensor_shape(self, name):
        return self._frames, *self._engine._shapes[name][1:]

    def set_tensor_address(self, name, address) -> bool:
        self._addresses[name] = address
        return name in self._engine._shapes and address % ALIGNMENT == 0

    def execute_async_v3(self, stream) -> bool:
        if "execute" in STATE.refuses:
            return False
        STATE.enqueue(stream, self._run)
        STATE.batches.append(self._frames)
        return True

    def _run(self):
        binding = self._engine._session.io_binding()
        for name in self._engine._shapes:
            bind, kind = (binding.bind_input, np.uint8) if name == base.IMAGES else (binding.bind_output, np.float32)
            bind(name, "cpu", 0, kind, self.get_tensor_shape(name), self._addresses[name])
        self._engine._session.run_with_iobinding(binding)
