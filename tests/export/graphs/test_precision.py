import logging
from collections import Counter

import numpy as np
import onnx
import pytest
import streets
from fashion import export, sightcheck, stream_split, watch, write_frames
from graphs import HEIGHT, WIDTH, Net, attention, plain_cnn, residual_cnn, token_model, wrap_file
from onnx import TensorProto, numpy_helper
from tensorrt_limits import refusals

from sightcheck import api
from sightcheck.demo import data_files
from sightcheck.export.dataset import Dataset
from sightcheck.export.graphs.precision import convert
from sightcheck.export.graphs.quantisation import WEIGHT_LEVELS, round_evenly
from sightcheck.export.options import FitOptions
from sightcheck.runtime.backends.base import IMAGES
from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.backends.onnx_cpu import CpuBackend
from sightcheck.runtime.backends.onnx_session import onnx_runtime, open_session
from sightcheck.runtime.bundle.files import TENSORRT_EXTRA, load_bundle
from sightcheck.runtime.bundle.probe import check_probe
from sightcheck.runtime.common.errors import SightcheckError

FRAMES = np.random.default_rng(0).integers(0, 256, (20, HEIGHT, WIDTH, 3), np.uint8)


@pytest.fixture
def converted(tmp_path):
    images = Dataset(
        "images", tmp_path, list(write_frames(tmp_path / "images", FRAMES).iterdir()), np.zeros(len(FRAMES))
    )

    def both(net, precision, accuracy=lambda graph, name: 0.9, max_loss=2):
        onnx.save(net.model(), tmp_path / "model.onnx")
        original = wrap_file(tmp_path / "model.onnx", (0.4, 0.5, 0.6), (0.2, 0.3, 0.2), None)
        return original.content, convert(original, images, FitOptions(precision=precision, max_loss=max_loss), accuracy)

    return both


def with_softmax():
    net = plain_cnn()
    net.add("Softmax", net.add("Mul", "logits", np.float32(60)))
    return net


NETS = {
    "plain": plain_cnn,
    "residual": residual_cnn,
    "old opset": lambda: plain_cnn(Net(opset=9)),
    "fixed batch": lambda: plain_cnn(Net(shape=(1, 3, HEIGHT, WIDTH))),
    "transformer": lambda: token_model(attention),
    "tiny probabilities": with_softmax,
}


@pytest.mark.parametrize("net", NETS)
@pytest.mark.parametrize(("precision", "error"), [("fp16", 0.01), ("int8", 0.1)])
def test_every_output_keeps_its_meaning(converted, net, precision, error, caplog):
    original, narrow = converted(NETS[net](), precision)
    expected = open_session(original).run(None, {IMAGES: FRAMES[:1]})
    assert refusals(narrow.conversion.tensorrt or narrow.content) == []
    assert bool(refusals(narrow.content)) == (precision == "int8")
    for graph in filter(None, [narrow.content, narrow.conversion.tensorrt]):
        onnx.checker.check_model(graph)
        types = {tensor.data_type for tensor in onnx.load_from_string(graph).graph.initializer}
        assert {"fp16": TensorProto.FLOAT16, "int8": TensorProto.INT8}[precision] in types
        for found, wanted in zip(open_session(graph).run(None, {IMAGES: FRAMES[:1]}), expected, strict=True):
            assert found.dtype == np.float32
            assert np.linalg.norm(found - wanted) < error * np.linalg.norm(wanted)
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


def test_taps_leave_every_convolution_in_int8(converted, tmp_path):
    options = onnx_runtime().SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "fused.onnx"), 3
    onnx_runtime().InferenceSession(converted(residual_cnn(), "int8")[1].content, options, ["CPUExecutionProvider"])
    operators = Counter(node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node)
    assert [operators[name] for name in ("QLinearConv", "QLinearAdd", "QuantizeLinear", "Relu")] == [17, 8, 1, 0]


def quantisers(content):
    graph = onnx.load_from_string(content).graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    return [[constants.get(name) for name in node.input] for node in graph.node if node.op_type.endswith("izeLinear")]


def test_no_pair_of_products_overflows_16_bits(converted):
    content = converted(token_model(attention), "int8")[1].content
    weights = [values for values, *_ in quantisers(content) if values is not None and values.dtype == "i1"]
    assert 0 < 2 * 255 * max(int(np.abs(values).max()) for values in weights) < 2**15


def test_tensorrts_form_is_signed_and_symmetric(converted):
    zero_points = [inputs[2] for inputs in quantisers(converted(residual_cnn(), "int8")[1].conversion.tensorrt)]
    assert len(zero_points) >= 3 * 17
    assert all(zero.dtype == np.int8 and not zero.any() for zero in zero_points)


@pytest.mark.parametrize("shape", [(8, 5, 3, 3), (8, 1, 5, 5), (8, 40, 1, 1), (8, 2, 7)])
def test_a_kernels_rounding_errors_cancel(shape):
    weights = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    weights[0] = 0
    kernel = np.prod(shape[2:]) if shape[2] > 1 else shape[1]
    steps = np.abs(weights).reshape(8, -1).max(1)[1:, None, None] / WEIGHT_LEVELS
    rounded, exact = (array[1:].reshape(7, -1, kernel) / steps for array in (round_evenly(weights), weights))
    assert not round_evenly(weights)[0].any()
    assert np.allclose(rounded, rounded.round(), atol=1e-3)
    assert np.abs(rounded - exact).max() < 1
    assert np.abs((rounded - exact).sum(-1)).max() < 0.501


def test_the_limit_holds_for_each_form(converted):
    def scoring(int8, tensorrt):
        return lambda graph, name: {"Scoring fp32": 0.9, "Scoring int8": int8}.get(name, tensorrt)

    with pytest.raises(SightcheckError, match=r"loses 3.0 points.*--max-loss"):
        converted(plain_cnn(), "int8", scoring(0.87, 0.9))
    conversion = converted(plain_cnn(), "int8", scoring(0.87, 0.86), max_loss=3)[1].conversion
    assert (conversion.accuracy_lost, conversion.tensorrt) == (pytest.approx(0.03), None)
    assert "loses 4.0 points" in conversion.advice[0]


def test_a_model_that_is_already_narrow_is_refused(converted):
    with pytest.raises(SightcheckError, match="not fp32"):
        converted(plain_cnn(Net(dtype=np.float16)), "int8")


@pytest.mark.parametrize("options", [{"precision": "int4"}, {"max_loss": -1}, {"max_loss": float("nan")}])
def test_bad_options_are_refused(calibration, tmp_path, options):
    with pytest.raises(SightcheckError, match=r"--precision|--max-loss"):
        export(calibration, tmp_path / "bundle", **options)


@pytest.mark.slow
def test_an_int8_bundle_states_its_loss_and_runs(bundle, calibration, tmp_path):
    options = ["--classes", data_files.CLASSES, "--effort", 0.05, "--precision", "INT8"]
    result = sightcheck("export", data_files.MODEL, "--data", calibration, "--out", tmp_path / "int8", *options)
    int8, fp32 = load_bundle(tmp_path / "int8"), load_bundle(bundle)
    lost = fp32.manifest.measured.accuracy - int8.manifest.measured.accuracy
    assert (int8.manifest.precision, fp32.manifest.precision) == ("int8", "fp32")
    assert int8.manifest.measured.accuracy_lost == pytest.approx(lost)
    assert f"{100 * abs(lost):.1f} points against fp32" in result.stdout
    check_probe(int8, CpuBackend(int8.extra_graph(TENSORRT_EXTRA), Cores()))

    monitor = api.Monitor(tmp_path / "int8")
    assert watch(monitor, *stream_split(300)) == pytest.approx(monitor.report().accuracy.estimate, abs=0.06)


@pytest.mark.slow
def test_a_segmenter_is_converted_with_its_cells(tmp_path):
    measured = streets.export(tmp_path, precision="int8").measured
    assert abs(measured.accuracy_lost) < 0.01 < 0.5 < measured.accuracy
    int8 = load_bundle(tmp_path / "bundle")
    for graph in int8.graph, int8.extra_graph(TENSORRT_EXTRA):
        assert "QuantizeLinear" in {node.op_type for node in onnx.load(graph).graph.node}
        check_probe(int8, CpuBackend(graph, Cores(), int8.task.post_processor))
