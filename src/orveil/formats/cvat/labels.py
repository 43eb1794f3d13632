"""The labels of an export. CVAT takes no file until its task has them."""

from typing import Any

from orveil.core import skeleton

COVER, OTHER, PERSON, POSE = "cover", "other", "person", "pose"
# CVAT drops an upload's `meta`. So a small box in every frame carries the name of the export,
# and shows by its gaps where frames were deleted.
MARKER, STAMP = "orveil", "export"
ID = "person_id"

# Where CVAT's editor draws each point, in a square of 100. The left ones are mirrored.
_FIGURE = {
    "nose": (50, 15), "eye": (54, 11), "ear": (59, 13), "shoulder": (63, 28), "elbow": (70, 42),
    "wrist": (74, 55), "hip": (58, 57), "knee": (59, 75), "ankle": (60, 93), "chin": (50, 21),
    "head_top": (50, 3), "head_centre": (50, 8),
}  # fmt: skip


def specification() -> list[dict[str, Any]]:
    """As CVAT's raw editor of labels takes it."""
    points = [{"name": name, "type": "points", "attributes": []} for name in skeleton.NAMES]
    figure = "\n".join(_node(number, name) for number, name in enumerate(skeleton.NAMES, 1))
    return [
        _label(COVER, "#ff00ff"),
        _label(OTHER, "#ff8800"),
        _label(PERSON, "#00c0ff", ID),
        _label(POSE, "#00ff80", ID) | {"type": "skeleton", "sublabels": points, "svg": figure},
        _label(MARKER, "#808080", STAMP),
    ]


def _label(name: str, color: str, *attributes: str) -> dict[str, Any]:
    text = {"mutable": False, "input_type": "text", "default_value": "", "values": [""]}
    named = [{"name": attribute} | text for attribute in attributes]
    return {"name": name, "color": color, "type": "rectangle", "attributes": named}


def _node(number: int, name: str) -> str:
    x, y = _FIGURE[name.removeprefix("left_").removeprefix("right_")]
    return (
        f'<circle r="0.75" cx="{100 - x if name.startswith("right_") else x}" cy="{y}" '
        f'data-type="element node" data-element-id="{number}" data-node-id="{number}" '
        f'data-label-name="{name}"></circle>'
    )
