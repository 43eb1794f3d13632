"""Runs the built-in network on frames, whatever runs the network itself."""

from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np

from orveil.core import boxes
from orveil.models.arrays import Network
from orveil.models.builtin import readout, views
from orveil.models.builtin.found import HEAD, Found
from orveil.models.builtin.fusion import fused
from orveil.models.builtin.views import View

_BATCH = 8


class BuiltInDetector:
    """Takes RGB pictures. `read` turns the network's maps for one picture into detections."""

    def __init__(self, network: Network, read: Callable[..., Found] = readout.read) -> None:
        self._network, self._read = network, read

    def __call__(self, pictures: Iterable[np.ndarray]) -> list[Found]:
        """The heads, faces and people in each."""
        return self._found(
            [
                view
                for level in views.usual_levels(*rgb.shape[1::-1])
                for view in views.of_level(rgb, level)
            ]
            for rgb in pictures
        )

    def heads(
        self, rgb: np.ndarray, smallest: float, where: np.ndarray | None, only_finer: bool
    ) -> Found:
        """As `Perception.heads`."""
        width, height = rgb.shape[1::-1]
        levels = [] if only_finer else views.usual_levels(width, height)
        levels += views.finer_levels(width, height, smallest)
        [found] = self._found([[v for level in levels for v in views.of_level(rgb, level, where)]])
        heads = found.only(HEAD)
        return heads if where is None else heads[boxes.iou(heads.box, where).any(axis=1)]

    def around(self, rgb: np.ndarray, bodies: np.ndarray) -> list[Found]:
        """All that a crop around each of these boxes shows."""
        return self._found([views.of_body(rgb, body)] for body in bodies)

    def _found(self, groups: Iterable[list[View]]) -> list[Found]:
        """One result for each group. Views of one size go through the network together."""
        by_shape: dict[tuple[int, ...], list[tuple[View, list[Found]]]] = defaultdict(list)
        results: list[list[Found]] = []
        for group in groups:
            results.append([])
            for view in group:
                by_shape[view.picture.shape].append((view, results[-1]))
        for alike in by_shape.values():
            for batch in (alike[n : n + _BATCH] for n in range(0, len(alike), _BATCH)):
                outputs = self._network(np.stack([view.picture for view, _ in batch]))
                for (view, result), *maps in zip(batch, *outputs, strict=True):
                    result.append(view.in_frame(self._read(*maps)))
        return [fused(Found.join(parts)) for parts in results]
