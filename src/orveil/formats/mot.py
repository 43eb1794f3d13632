"""MOTChallenge text: `frame,id,x,y,w,h,score,-1,-1,-1`, with frames counted from 1."""

import re
from pathlib import Path

import numpy as np

from orveil.core.tables import Tracks


def text(bodies: Tracks) -> str:
    rows = bodies[np.lexsort((bodies.track, bodies.frame))]
    return "".join(
        f"{frame + 1},{track},{x1:.2f},{y1:.2f},{x2 - x1:.2f},{y2 - y1:.2f},{score:.3f},-1,-1,-1\n"
        for frame, track, (x1, y1, x2, y2), score in zip(
            rows.frame, rows.track, rows.box, rows.score, strict=True
        )
    )


def is_ours(path: Path) -> bool:
    """Whether the file starts as `text` writes. Someone's labels often have the same name."""
    with path.open("rb") as file:
        first = file.readline(200)
    return not first or bool(re.fullmatch(rb"\d+,\d+,(-?\d+\.\d\d,){4}\d\.\d{3},-1,-1,-1\n", first))
