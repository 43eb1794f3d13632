"""Runs a network in PyTorch, in batches gathered from all the threads that call it."""

from concurrent.futures import Future
from threading import Lock

import numpy as np
import torch

from orveil.models.arrays import Network
from orveil.models.tensors import finite

_Call = tuple[tuple[np.ndarray, ...], Future[list[np.ndarray]]]


def network(module: torch.nn.Module, device: str, half: bool) -> Network:
    @torch.inference_mode()
    def run(*inputs: np.ndarray) -> list[np.ndarray]:
        with torch.autocast(torch.device(device).type, torch.float16, enabled=half):
            outputs = module(*(torch.from_numpy(one).to(device) for one in inputs))
        return list(map(finite, outputs))

    return Batched(run)


class Batched:
    """Calls that arrive while the device is busy go together next, if their sizes are alike."""

    def __init__(self, inner: Network) -> None:
        self._inner, self._busy = inner, Lock()
        self._waiting: list[_Call] = []

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        answer: Future[list[np.ndarray]] = Future()
        self._waiting.append((inputs, answer))
        with self._busy:
            if not answer.done():
                self._answer(inputs[0].shape[1:])
        return answer.result()

    def _answer(self, shape: tuple[int, ...]) -> None:
        waiting = self._waiting[:]  # others go on adding to its end
        calls = [call for call in waiting if call[0][0].shape[1:] == shape]
        self._waiting[: len(waiting)] = [c for c in waiting if c[0][0].shape[1:] != shape]
        try:
            outputs = self._inner(*map(np.concatenate, zip(*(c[0] for c in calls), strict=True)))
        except BaseException as error:
            for _, answer in calls:
                answer.set_exception(error)
            return
        ends = np.cumsum([len(inputs[0]) for inputs, _ in calls])
        for (inputs, answer), end in zip(calls, ends, strict=True):
            answer.set_result([output[end - len(inputs[0]) : end] for output in outputs])
