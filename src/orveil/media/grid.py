"""Splits a video that shows several cameras side by side."""

from itertools import pairwise, product

from orveil.core.errors import InputError
from orveil.core.records import Camera

_LEAST_SIDE = 16  # px, which the encoders need


def tiles(camera: Camera, columns: int, rows: int) -> list[Camera]:
    """Row by row. Every pixel is in just one of them."""
    if columns == rows == 1:
        return [camera]
    if camera.kind != "video":
        raise InputError(f"{camera.path}: --grid splits video, not pictures. Leave it out.")
    if min(camera.width // columns, camera.height // rows) < _LEAST_SIDE:
        raise InputError(
            f"{camera.path}: {camera.width}x{camera.height} is too small for {columns}x{rows} "
            "tiles. Check --grid."
        )
    across = pairwise(camera.width * n // columns for n in range(columns + 1))
    down = pairwise(camera.height * n // rows for n in range(rows + 1))
    found = []
    for number, ((y1, y2), (x1, x2)) in enumerate(product(down, across), 1):
        name = f"{camera.name}-tile{number}"
        place = {"tile": (x1, y1, x2, y2), "width": x2 - x1, "height": y2 - y1}
        found.append(camera.model_copy(update={"name": name, "output": f"{name}.mp4", **place}))
    return found
