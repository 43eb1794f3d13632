"""Small ONNX graphs with the tensors of real exports, which find what `fakes.drawn` draws.

Each looks for a colour as it is after the documented scaling, so any other scaling finds nothing.
"""

import numpy as np
import onnx
from fakes import GOWN, SKIN
from onnx import helper, numpy_helper

MEAN, STD = np.array([123.675, 116.28, 103.53]), np.array([58.395, 57.12, 57.375])
FLOAT, INT64 = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64


class Graph:
    """`graph.Add(a, b)` adds that operator. Arguments are earlier results, or constants."""

    def __init__(self, **inputs):
        self._nodes, self._constants = [], []
        self._inputs = [
            helper.make_tensor_value_info(name, FLOAT if len(shape) == 4 else INT64, shape)
            for name, shape in inputs.items()
        ]

    def __getattr__(self, operator):
        def add(*arguments, **attributes):
            names, result = list(map(self._name, arguments)), f"node{len(self._nodes)}"
            self._nodes.append(helper.make_node(operator, names, [result], **attributes))
            return result

        return add

    def _name(self, value):
        if isinstance(value, str):
            return value
        value, name = np.asarray(value), f"constant{len(self._constants)}"
        value = value.astype(np.float32 if value.dtype.kind == "f" else np.int64)
        self._constants.append(numpy_helper.from_array(value, name))
        return name

    def likeness(self, picture, colour, normalized):
        """(n, 1, height, width): 1 at this colour, and 0 from a little way off."""
        unit = STD if normalized else np.full(3, 255.0)
        wanted = (colour - MEAN * normalized) / unit
        off = self.Mul(self.Sub(picture, wanted[:, None, None]), unit[:, None, None] / 40)
        return self.Relu(self.Sub(1.0, self.ReduceMax(self.Abs(off), [1])))

    def save(self, path, **outputs):
        self._nodes += [helper.make_node("Identity", [v], [name]) for name, v in outputs.items()]
        results = list(map(helper.make_empty_tensor_value_info, outputs))
        graph = helper.make_graph(self._nodes, "test", self._inputs, results, self._constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
        onnx.save(model, path)
        return path


def _person(graph, picture, normalized):
    """(1, 1, 4): the corners of all gown and skin, as shares. And (1, 1, 1): whether any is."""
    mask = graph.Max(*(graph.likeness(picture, c, normalized) for c in (GOWN, SKIN)))
    mask = graph.Cast(graph.Greater(mask, 0.2), to=FLOAT)
    lines = [graph.ReduceMax(mask, [axis], keepdims=0) for axis in (2, 3)]
    before, after = (
        [
            graph.ReduceMean(graph.Sub(1.0, graph.Sign(graph.CumSum(line, 2, reverse=back))), [2])
            for line in lines
        ]
        for back in (0, 1)
    )
    corners = graph.Concat(*before, *(graph.Sub(1.0, share) for share in after), axis=2)
    return corners, graph.ReduceMax(lines[0], [2])


def detr(path, classes=1, person=0, softmax=False, normalized=True, size=("h", "w"), mask=False):
    """Scores the person 0.8."""
    graph = Graph(pixel_values=[1, 3, *size], **({"pixel_mask": [1, 64, 64]} if mask else {}))
    corners, present = _person(graph, "pixel_values", normalized)
    centred = [[0.5, 0, -1, 0], [0, 0.5, 0, -1], [0.5, 0, 1, 0], [0, 0.5, 0, 1]]
    logits = np.full(classes, -30.0)
    logits[-1] = 3 if softmax else -30
    rise = np.eye(classes)[person] * (30 + np.log(4) + 3 * softmax)
    logits = graph.Add(graph.Mul(present, rise), logits)
    return graph.save(path, logits=logits, pred_boxes=graph.MatMul(corners, centred))


def dfine(path, person=0, normalized=False):
    """Scores the person 0.8, and something else in the same place 0.9."""
    graph = Graph(images=["n", 3, 256, 256], orig_target_sizes=["n", 2])
    corners, present = _person(graph, "images", normalized)
    found = graph.Mul(corners, graph.Tile(graph.Cast("orig_target_sizes", to=FLOAT), [1, 2]))
    return graph.save(
        path,
        labels=graph.Identity([[56, person]]),
        boxes=graph.Concat(found, found, axis=1),
        scores=graph.Mul(graph.Squeeze(present, [2]), [0.9, 0.8]),
    )


def rtmpose(path, offsets, peak=0.9, size=(192, 256)):
    """Each point lies at its offset, in the input's pixels, from the middle of the skin."""
    graph = Graph(input=["n", 3, *size[::-1]])
    skin, outputs = graph.likeness("input", SKIN, normalized=True), {}
    for axis, name in enumerate(["simcc_x", "simcc_y"]):
        line = graph.ReduceSum(skin, [2 + axis], keepdims=0)
        moment = graph.ReduceSum(graph.Mul(line, np.arange(size[axis], dtype=float)), [2])
        middle = graph.Div(moment, graph.ReduceSum(line, [2]))  # NaN where there is no skin
        off = graph.Sub(np.arange(2 * size[axis]) / 2 - offsets[:, axis, None], middle)
        outputs[name] = graph.Mul(graph.Exp(graph.Mul(graph.Mul(off, off), -0.02)), float(peak))
    return graph.save(path, **outputs)


def osnet(path, batch="n"):
    """512 numbers, mixed from how much of the picture is gown and how much is skin."""
    graph = Graph(input=[batch, 3, 256, 128])
    shares = [
        graph.ReduceMean(graph.likeness("input", c, True), [2, 3], keepdims=0) for c in (GOWN, SKIN)
    ]
    mix = np.random.default_rng(0).normal(size=(2, 512)).clip(0)
    return graph.save(path, output=graph.MatMul(graph.Concat(*shares, axis=1), mix))
