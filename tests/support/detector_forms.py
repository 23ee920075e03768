"""The demo's detector, with its input and outputs recast as other libraries have them."""

import numpy as np
import onnx
from onnx import TensorProto, helper

from sightcheck.demo import data_files, scenes
from sightcheck.export.graphs.builder import Builder

SIDE, CANDIDATES, CLASSES = 128, 336, len(scenes.CLASSES)
OVERLAP, LISTED = 0.5, 20
STANDS_FOR = dict(
    zip(scenes.CLASSES, [("person", 1), ("bench", 15), ("tie", 32), ("cup", 47), ("book", 84)], strict=True)
)
"""For each class, the name and id of one of COCO's."""
MEAN, STD = np.reshape([0.485, 0.456, 0.406], (3, 1, 1)), np.reshape([0.229, 0.224, 0.225], (3, 1, 1))


def floats(values):
    return np.array(values, np.float32)


class Recast:
    """`boxes` is [1, candidates, 4], as centre and size in pixels, and `scores` is [1, candidates, classes]."""

    def __init__(self):
        self.model = onnx.load(data_files.DETECTOR)
        del self.model.metadata_props[:]
        self.graph = self.model.graph
        self.add = Builder(self.graph).add
        table = self.add("Transpose", "output0", perm=[0, 2, 1])
        self.boxes, self.scores = self.columns(table, range(4)), self.columns(table, range(4, 4 + CLASSES))
        self.best = self.add("ReduceMax", self.scores, axes=[2])
        self.ids = self.add("Cast", self.add("ArgMax", self.scores, axis=2), to=TensorProto.FLOAT)
        to_corners = floats([[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]])
        self.corners = self.add("MatMul", self.boxes, to_corners)

    def columns(self, table, columns):
        return self.add("Gather", table, np.array(columns), axis=2)

    def join(self, *tables):
        return self.add("Concat", *tables, axis=2)

    def takes(self, prepare, element=TensorProto.FLOAT, shape=(1, 3, SIDE, SIDE)):
        """`prepare` turns the new input into the RGB from 0 to 1 that the detector was trained on."""
        self.graph.input[0].CopyFrom(helper.make_tensor_value_info("frame", element, shape))
        self.add("Identity", prepare("frame"), output="images")

    def is_best(self):
        return self.add("Cast", self.add("Equal", self.scores, self.best), to=TensorProto.FLOAT)

    def _kept(self):
        scores = self.add("Transpose", self.add("Mul", self.scores, self.is_best()), perm=[0, 2, 1])
        limits = np.array([100]), floats([OVERLAP]), floats([0.01])
        chosen = self.add("NonMaxSuppression", self.boxes, scores, *limits, center_point_box=1)
        return self.add("Gather", chosen, np.array(2), axis=1)

    def suppressed(self, table):
        """As many rows as suppression leaves."""
        return self.add("Gather", table, self._kept(), axis=1)

    def padded(self, table, filling):
        spare = np.full((1, LISTED, 6), filling, np.float32)
        rows = self.add("Concat", self.suppressed(table), spare, axis=1)
        return self.add("Gather", rows, np.arange(LISTED), axis=1)

    def count(self):
        return self.add("Cast", self.add("Shape", self._kept()), to=TensorProto.FLOAT)

    def queries(self):
        """Scores in which, as in a transformer's, only one candidate answers for each object."""
        add = self.add

        def paired(operator, column):
            return add(operator, column, add("Transpose", column, perm=[0, 2, 1]))

        def holds(condition):
            return add("Cast", condition, to=TensorProto.FLOAT)

        sides = [self.columns(self.corners, [side]) for side in range(4)]
        spans = (add("Relu", add("Sub", paired("Min", sides[at + 2]), paired("Max", sides[at]))) for at in (0, 1))
        common, areas = add("Mul", *spans), add("ReduceProd", self.columns(self.boxes, [2, 3]), axes=[2])
        overlaps = add("Greater", add("Div", common, add("Sub", paired("Add", areas), common)), floats(OVERLAP))
        yields_to = holds(add("And", add("And", overlaps, paired("Equal", self.ids)), paired("Less", self.best)))
        kept = np.ones((CANDIDATES, 1), np.float32)
        for _ in range(4):
            kept = holds(add("Equal", add("MatMul", yields_to, kept), floats(0)))
        return self.add("MatMul", self.add("Mul", self.scores, kept), np.eye(CLASSES, dtype=np.float32))

    def save(self, path, **outputs):
        del self.graph.output[:]
        for name, tensor in outputs.items():
            self.graph.output.append(onnx.ValueInfoProto(name=self.add("Identity", tensor, output=name)))
        onnx.save(self.model, path)
        return path


def yolo11(net):
    return {"output": "output0"}


def yolo11_with_masks(net):
    weights = net.add("Sub", net.columns(net.boxes, [0, 1] * 16), floats(64))
    return {"output": net.add("Transpose", net.join(net.boxes, net.scores, weights), perm=[0, 2, 1]), "maps": "images"}


def yolo11_with_keypoints(net):
    points = net.join(net.columns(net.corners, [0, 1]), net.best, net.columns(net.corners, [2, 3]), net.best)
    return {"output": net.add("Transpose", net.join(net.boxes, net.scores, points), perm=[0, 2, 1])}


def _with_objectness(net, boxes):
    objectness = net.add("Sqrt", net.add("Add", net.best, floats(1e-9)))
    return {"output": net.join(boxes, objectness, net.add("Div", net.scores, objectness))}


def yolov5(net):
    return _with_objectness(net, net.boxes)


def yolox(net):
    net.takes(lambda frame: net.add("Div", net.add("Gather", frame, np.array([2, 1, 0]), axis=1), floats(255)))
    cells = floats([(x, y, step) for step in (8, 16, 32) for y in range(SIDE // step) for x in range(SIDE // step)])
    in_cells = net.add("Div", net.boxes, cells[:, 2:])
    offsets = net.add("Sub", net.columns(in_cells, [0, 1]), cells[:, :2])
    return _with_objectness(net, net.join(offsets, net.add("Log", net.columns(in_cells, [2, 3]))))


def end_to_end(net):
    return {"output": net.padded(net.join(net.corners, net.best, net.ids), 0)}


def yolov7_with_suppression(net):
    rows = net.suppressed(net.join(net.add("Mul", net.best, floats(0)), net.corners, net.ids, net.best))
    return {"output": net.add("Squeeze", rows, np.array([0]))}


def yolo_nas_with_suppression(net):
    rows = net.suppressed(net.join(net.add("Mul", net.best, floats(0)), net.corners, net.best, net.ids))
    return {"output": net.add("Squeeze", rows, np.array([0]))}


def paddle(net):
    return {"output": net.add("Squeeze", net.suppressed(net.join(net.ids, net.best, net.corners)), np.array([0]))}


def mmdetection(net):
    labels = net.add("Cast", net.columns(net.suppressed(net.ids), 0), to=TensorProto.INT64)
    return {"dets": net.suppressed(net.join(net.corners, net.best)), "labels": labels}


def torchvision(net):
    def listed(table, *axes):
        return net.add("Squeeze", net.suppressed(table), np.array([0, *axes]))

    labels = net.add("Cast", net.add("Add", net.ids, floats(1)), to=TensorProto.INT64)
    return {"boxes": listed(net.corners), "labels": listed(labels, 2), "scores": listed(net.best, 2)}


def tensorflow(net):
    """With COCO's ids, and with rubbish in the rows beyond the count."""

    def prepare(frame):
        planes = net.add("Transpose", net.add("Cast", frame, to=TensorProto.FLOAT), perm=[0, 3, 1, 2])
        return net.add("Div", planes, floats(255))

    net.takes(prepare, TensorProto.UINT8, (1, SIDE, SIDE, 3))
    ids = net.add(
        "Gather", floats([number for _, number in STANDS_FOR.values()]), net.add("ArgMax", net.scores, axis=2)
    )
    corners = net.add("Div", net.columns(net.corners, [1, 0, 3, 2]), floats(SIDE))
    rows = net.padded(net.join(corners, ids, net.best), [0, 0, 1, 1, 1, 0.9])
    return {"a": net.columns(rows, 5), "b": net.columns(rows, range(4)), "c": net.count(), "d": net.columns(rows, 4)}


def rt_detr(net):
    return {"output": net.join(net.add("Div", net.boxes, floats(SIDE)), net.queries())}


def rf_detr(net):
    """Sigmoids take the logits, whose first stands for Roboflow's name of the project."""
    scores = net.add("Add", net.add("Mul", net.queries(), floats(1 - 1e-5)), floats(1e-6))
    scores = net.join(net.add("Mul", net.best, floats(1e-9)), scores)
    logits = net.add("Log", net.add("Div", scores, net.add("Sub", floats(1), scores)))
    return {"dets": net.add("Div", net.boxes, floats(SIDE)), "labels": logits}


def detr(net):
    """With a mask beside the picture. A softmax takes the logits, whose last is for no object."""
    net.graph.input.append(helper.make_tensor_value_info("pixel_mask", TensorProto.INT64, (1, SIDE, SIDE)))
    mask = net.add("Cast", "pixel_mask", to=TensorProto.FLOAT)
    net.takes(lambda frame: net.add("Mul", net.add("Add", net.add("Mul", frame, floats(STD)), floats(MEAN)), mask))
    scores = net.add("Mul", net.queries(), net.is_best())
    nothing = net.add("Sub", floats(1), net.add("ReduceSum", scores, np.array([2])))
    logits = net.add("Log", net.add("Add", net.join(scores, nothing), floats(1e-9)))
    return {"logits": logits, "pred_boxes": net.add("Div", net.boxes, floats(SIDE))}


def one_class(net):
    return {"output": net.add("Transpose", net.join(net.boxes, net.columns(net.scores, [0])), perm=[0, 2, 1])}


def write_form(form, path):
    return (net := Recast()).save(path, **form(net))
