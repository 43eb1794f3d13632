"""From PyTorch to an ONNX file that gives the same results, and then to int8."""

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx
import torch

from orveil.models.runtime import graphs, sessions
from orveil.models.runtime.engine import UnconvertibleError, Weights
from orveil.models.runtime.graphs import Graph

# Weights of seven bits: without VNNI, sums of products of eight overflow.
_INT8 = {"per_channel": True, "reduce_range": True}


def converted(weights: Weights, scratch: Path, pictures: list[np.ndarray]) -> Path:
    """To int8 if there are `pictures`, which set the ranges of the convolutions."""
    graph, path = graphs.of(weights, "cpu"), scratch / "model.onnx"
    try:
        with _quiet():
            _export(graph, path)
            _check(graph, path)
            if pictures and graph.convolutions:
                _quantize_convolutions(path, graph.convolutions, pictures)
            if pictures and graph.products:
                _quantize_products(path, graph.products)
    except OSError:
        raise
    except Exception as error:  # the exporter's and the runtime's share no other base
        reason = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise UnconvertibleError(f"it does not convert ({reason[:120]})") from error
    return path


@contextmanager
def _quiet() -> Iterator[None]:
    """The quantizer logs through the root logger, and would give it a handler."""
    logging.root.addHandler(handler := logging.NullHandler())
    with warnings.catch_warnings(action="ignore"):
        try:
            yield
        finally:
            logging.root.removeHandler(handler)


def _export(graph: Graph, path: Path) -> None:
    example = tuple(map(torch.from_numpy, graph.examples[0]))
    open_sides = {"input0": {1: "rows", 2: "columns"}} if len(graph.examples) > 1 else None
    torch.onnx.export(
        graph.module.eval(),
        example,
        path,
        input_names=[f"input{n}" for n in range(len(example))],
        dynamic_axes=open_sides,
        opset_version=20,
        dynamo=False,  # whose export takes minutes
    )


@torch.no_grad()
def _check(graph: Graph, path: Path) -> None:
    """An export can quietly freeze a size, and a detector would then find nobody."""
    inputs = graph.examples[-1]
    theirs = sessions.network(sessions.opened(str(path)))(*inputs)
    for ours, got in zip(graph.module(*map(torch.from_numpy, inputs)), theirs, strict=True):
        # Sorted, since some detectors order their queries by scores that nearly tie.
        wanted = np.sort(ours.numpy(), axis=1)
        if not np.allclose(np.sort(got, axis=1), wanted, 0.01, 0.01 * np.abs(wanted).max()):
            raise ValueError("its results differ")


def _nodes(model: onnx.ModelProto, pattern: str, kinds: tuple[str, ...]) -> list[str]:
    return [n.name for n in model.graph.node if n.op_type in kinds and re.search(pattern, n.name)]


def _quantize_products(path: Path, pattern: str) -> None:
    """Each run finds the range of the other factor."""
    from onnxruntime import quantization

    model = onnx.load(path)
    quantization.quantize_dynamic(
        model,
        path,
        ["MatMul"],
        nodes_to_quantize=_nodes(model, pattern, ("MatMul",)),
        extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        **_INT8,
    )


def _quantize_convolutions(path: Path, pattern: str, pictures: list[np.ndarray]) -> None:
    from onnxruntime import quantization

    kinds = ("Conv", "Add", "Relu", "MaxPool", "Resize")
    inputs = ({"input0": picture[None]} for picture in pictures)
    reader: Any = SimpleNamespace(get_next=lambda: next(inputs, None))
    quantization.quantize_static(
        path,
        path,
        reader,
        quantization.QuantFormat.QOperator,
        nodes_to_quantize=_nodes(onnx.load(path), pattern, kinds),
        activation_type=quantization.QuantType.QUInt8,
        **_INT8,
    )
