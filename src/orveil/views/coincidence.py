"""The first hint of how two cameras relate, which needs no model and no match.

When a person steps into one place in the first picture, a count rises in the matching place in the
second. Everybody else moves independently, so over many instants only that pair of counts agrees.
"""

import numpy as np

from orveil.core.tables import Detections
from orveil.views.candidates import Candidates
from orveil.views.cells import Cells

CELLS = 32
_STEPS = 3  # instants over which a count's change is taken; who stands still tells nothing


def agreement(pair: Candidates, cells: tuple[Cells, Cells], instants: np.ndarray) -> np.ndarray:
    """For each cell of one camera and each of the other, how surely their counts go together."""
    a, b = (_changes(*side, instants) for side in zip((pair.a, pair.b), cells, strict=True))
    return ((a.T @ b).clip(0) / max(len(a), 1) ** 0.5) ** 3


def hints(pair: Candidates, cells: tuple[Cells, Cells], agreeing: np.ndarray) -> np.ndarray:
    """A first weight for each candidate."""
    i, j = pair.rows
    weights = np.einsum(
        "nc,nc->n", (cells[0].shares(pair.a.box) @ agreeing)[i], cells[1].shares(pair.b.box)[j]
    )
    return (weights + 1e-12) / (weights.max() + 1e-12)


def _changes(seen: Detections, cells: Cells, instants: np.ndarray) -> np.ndarray:
    counts = np.zeros((max(instants.max(initial=0), seen.frame.max(initial=0)) + 1, CELLS))
    np.add.at(counts[:, : len(cells.centres)], seen.frame, cells.shares(seen.box))
    counts = counts[instants, : len(cells.centres)]
    changes = counts[_STEPS:] - counts[:-_STEPS]
    return changes / (np.sqrt((changes**2).sum(axis=0) / max(len(changes), 1)) + 0.02)
