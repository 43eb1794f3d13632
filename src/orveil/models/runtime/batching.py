"""Runs a PyTorch module on a device, gathering the calls of all threads into batches."""

from collections.abc import Callable
from concurrent.futures import Future
from threading import Lock
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from orveil.core.errors import OrveilError
from orveil.models.arrays import Network
from orveil.models.torch_ops import to_numpy

_MAX_BATCH = 64  # images, which bounds the device's memory

_Call = tuple[tuple[Any, ...], Future[list[Any]]]


@torch.inference_mode()
def run_module(module: nn.Module, half: bool, *inputs: Tensor) -> list[Tensor]:
    with torch.autocast(inputs[0].device.type, torch.float16, enabled=half):
        return list(module(*inputs))


def wrap_module(module: nn.Module, device: str, half: bool) -> Network:
    def run(*inputs: np.ndarray) -> list[np.ndarray]:
        tensors = (torch.from_numpy(one).to(device) for one in inputs)
        return list(map(to_numpy, run_module(module, half, *tensors)))

    return DynamicBatcher(run)


class DynamicBatcher:
    """Batches the calls that arrive while the device is busy, if their inputs have one shape."""

    def __init__(
        self, inner: Callable[..., list[Any]], concatenate: Callable[[Any], Any] = np.concatenate
    ) -> None:
        self._inner, self._concatenate, self._busy = inner, concatenate, Lock()
        self._waiting: list[_Call] = []
        self._too_many: dict[tuple[int, ...], int] = {}  # images of each shape

    def __call__(self, *inputs: Any) -> list[Any]:
        future: Future[list[Any]] = Future()
        self._waiting.append((inputs, future))
        with self._busy:
            while not future.done():
                self._run_batch(inputs[0].shape[1:])
        return future.result()

    def _take(self, shape: tuple[int, ...]) -> list[_Call]:
        waiting, rows = self._waiting[:], 0  # other threads keep appending
        taken: list[_Call] = []
        left: list[_Call] = []
        for call in waiting:
            [first, *_], _ = call
            fits = first.shape[1:] == shape and (not taken or rows + len(first) <= _MAX_BATCH)
            (taken if fits else left).append(call)
            rows += len(first) * fits
        self._waiting[: len(waiting)] = left
        return taken

    def _run_batch(self, shape: tuple[int, ...]) -> None:
        calls: list[_Call] = []
        try:
            calls = self._take(shape)
            outputs = self._run([*map(self._concatenate, zip(*(c[0] for c in calls), strict=True))])
            ends = np.cumsum([len(inputs[0]) for inputs, _ in calls]).tolist()
            for (inputs, future), end in zip(calls, ends, strict=True):
                future.set_result([output[end - len(inputs[0]) : end] for output in outputs])
        except BaseException as error:
            for _, future in calls:
                if not future.done():
                    future.set_exception(error)
            if not calls or not isinstance(error, Exception):
                raise

    def _run(self, inputs: list[Any]) -> list[Any]:
        """Halves a batch that is too large for the device's memory, and remembers its size."""
        rows, shape = len(inputs[0]), tuple(inputs[0].shape[1:])
        if rows < self._too_many.get(shape, rows + 1):
            try:
                return self._inner(*inputs)
            except torch.OutOfMemoryError as error:
                if rows == 1:
                    raise OrveilError(
                        "The GPU has too little free memory for one picture. End its other "
                        "programs, lower a batch's --jobs, or use --device cpu."
                    ) from error
                self._too_many[shape] = rows
        halves = slice(rows // 2), slice(rows // 2, None)
        parts = [self._run([one[half] for one in inputs]) for half in halves]
        return [*map(self._concatenate, zip(*parts, strict=True))]
