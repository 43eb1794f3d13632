"""Exports a PyTorch network to ONNX, checks its outputs, and quantizes it to int8."""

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

from orveil.models import sessions
from orveil.models.arrays import ConversionError, Weights
from orveil.models.builtin.incremental import IncrementalNetwork
from orveil.models.builtin.incremental_module import IncrementalModule
from orveil.models.builtin.network import BuiltInNetwork
from orveil.models.runtime import torch_backend
from orveil.models.runtime.torch_backend import ExportSpec

# Weights use 7 bits, because sums of 8-bit products overflow on a CPU without VNNI.
_INT8_OPTIONS = {"per_channel": True, "reduce_range": True}


def convert_to_onnx(weights: Weights, scratch: Path, images: list[np.ndarray]) -> Path:
    """Exports to a file in `scratch`, as int8 if there are calibration `images`."""
    spec, path = torch_backend.build_module(weights, "cpu"), scratch / "model.onnx"
    try:
        with _silence_warnings():
            _export(spec, path)
            _check_outputs(spec, path)
            if images and spec.convolutions:
                _quantize_convolutions(path, spec.convolutions, images)
            if images and spec.matmuls:
                _quantize_matmuls(path, spec.matmuls)
    except OSError:
        raise
    except Exception as error:  # the exporter's and the runtime's errors share no other base
        reason = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise ConversionError(f"it does not convert ({reason[:120]})") from error
    return path


@contextmanager
def _silence_warnings() -> Iterator[None]:
    """Hides warnings, and keeps the quantizer from adding a handler to the root logger."""
    logging.root.addHandler(handler := logging.NullHandler())
    with warnings.catch_warnings(action="ignore"):
        try:
            yield
        finally:
            logging.root.removeHandler(handler)


def _export(spec: ExportSpec, path: Path) -> None:
    module, example, outputs = spec.module, spec.examples[0], tuple[str, ...]()
    inputs = tuple(f"input{n}" for n in range(len(example)))
    dynamic_axes = {"input0": {1: "rows", 2: "columns"}} if len(spec.examples) > 1 else None
    if isinstance(module, BuiltInNetwork):
        module = IncrementalModule(module)
        inputs, outputs = module.input_names, module.output_names
        example, dynamic_axes = module.example(*example), module.dynamic_axes()
    torch.onnx.export(
        module.eval(),
        tuple(map(torch.from_numpy, example)),
        path,
        input_names=list(inputs),
        output_names=list(outputs),
        dynamic_axes=dynamic_axes,
        opset_version=20,
        dynamo=False,  # its export takes minutes
    )


@torch.no_grad()
def _check_outputs(spec: ExportSpec, path: Path) -> None:
    """Compares ONNX with PyTorch: an export can silently freeze a size, and then detect nobody."""
    inputs = spec.examples[-1]
    wrap = IncrementalNetwork if isinstance(spec.module, BuiltInNetwork) else sessions.wrap_session
    outputs = wrap(sessions.open_session(str(path)))(*inputs)
    for reference, output in zip(spec.module(*map(torch.from_numpy, inputs)), outputs, strict=True):
        # Sorted, since some detectors order their queries by scores that nearly tie.
        expected = np.sort(reference.numpy(), axis=1)
        if not np.allclose(np.sort(output, axis=1), expected, 0.01, 0.01 * np.abs(expected).max()):
            raise ValueError("its results differ")


def _find_nodes(model: onnx.ModelProto, pattern: str, kinds: tuple[str, ...]) -> list[str]:
    return [n.name for n in model.graph.node if n.op_type in kinds and re.search(pattern, n.name)]


def _quantize_matmuls(path: Path, pattern: str) -> None:
    """Quantizes dynamically: the range of the activations is measured on each run."""
    from onnxruntime import quantization

    model = onnx.load(path)
    quantization.quantize_dynamic(
        model,
        path,
        ["MatMul"],
        nodes_to_quantize=_find_nodes(model, pattern, ("MatMul",)),
        extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        **_INT8_OPTIONS,
    )


def _quantize_convolutions(path: Path, pattern: str, images: list[np.ndarray]) -> None:
    from onnxruntime import quantization

    kinds = ("Conv", "Add", "Relu", "MaxPool", "Resize")
    inputs = ({"input0": image[None]} for image in images)
    reader: Any = SimpleNamespace(get_next=lambda: next(inputs, None))
    quantization.quantize_static(
        path,
        path,
        reader,
        quantization.QuantFormat.QOperator,
        nodes_to_quantize=_find_nodes(onnx.load(path), pattern, kinds),
        activation_type=quantization.QuantType.QUInt8,
        **_INT8_OPTIONS,
    )
