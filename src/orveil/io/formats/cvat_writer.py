"""Writes covers, bodies and poses as CVAT 1.1 XML, and defines the task's labels."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any
from xml.sax.saxutils import escape, quoteattr

import numpy as np

from orveil.core import boxes, skeleton
from orveil.core.records import Camera
from orveil.core.tables import Covers, Tracks
from orveil.io.formats.track_export import PosedTracks, cover_runs, fit_waypoints, track_runs

COVER, OTHER, PERSON, POSE = "cover", "other", "person", "pose"
# CVAT drops an upload's `meta`. So a small box in every frame carries the name of the export,
# and shows by its gaps where frames were deleted.
MARKER, STAMP_ATTRIBUTE = "orveil", "export"
ID_ATTRIBUTE = "person_id"

# Where CVAT's editor draws each point, in a square of 100. The left ones are mirrored.
_SKELETON_LAYOUT = {
    "nose": (50, 15), "eye": (54, 11), "ear": (59, 13), "shoulder": (63, 28), "elbow": (70, 42),
    "wrist": (74, 55), "hip": (58, 57), "knee": (59, 75), "ankle": (60, 93), "chin": (50, 21),
    "head_top": (50, 3), "head_centre": (50, 8),
}  # fmt: skip

FILE_HEADER = '<?xml version="1.0" encoding="utf-8"?>\n<!-- Model-labelled by orveil -->\n'
MAX_INTERPOLATION_ERROR = 0.5  # px, between a track's keyframes
_MARKER_BOX = np.array([0, 0, 8, 8])
_XmlTrack = tuple[str, Iterable[str]]  # its label and its shapes


def label_specs() -> list[dict[str, Any]]:
    """Returns the task's labels as CVAT's raw label editor takes them."""
    points = [{"name": name, "type": "points", "attributes": []} for name in skeleton.NAMES]
    figure = "\n".join(_svg_node(number, name) for number, name in enumerate(skeleton.NAMES, 1))
    return [
        _label_spec(COVER, "#ff00ff"),
        _label_spec(OTHER, "#ff8800"),
        _label_spec(PERSON, "#00c0ff", ID_ATTRIBUTE),
        _label_spec(POSE, "#00ff80", ID_ATTRIBUTE)
        | {"type": "skeleton", "sublabels": points, "svg": figure},
        _label_spec(MARKER, "#808080", STAMP_ATTRIBUTE),
    ]


def _label_spec(name: str, color: str, *attributes: str) -> dict[str, Any]:
    text = {"mutable": False, "input_type": "text", "default_value": "", "values": [""]}
    named = [{"name": attribute} | text for attribute in attributes]
    return {"name": name, "color": color, "type": "rectangle", "attributes": named}


def _svg_node(number: int, name: str) -> str:
    x, y = _SKELETON_LAYOUT[name.removeprefix("left_").removeprefix("right_")]
    return (
        f'<circle r="0.75" cx="{100 - x if name.startswith("right_") else x}" cy="{y}" '
        f'data-type="element node" data-element-id="{number}" data-node-id="{number}" '
        f'data-label-name="{name}"></circle>'
    )


@dataclass(frozen=True)
class ExportImage:
    name: str
    camera: Camera
    stamp: str
    covers: Covers
    bodies: PosedTracks


def escape_controls(name: str) -> str:
    """Percent-escapes control codes, which XML cannot hold even as entities."""
    return re.sub("[\0-\x1f\ufffe\uffff]", lambda code: f"%{ord(code[0]):02X}", name)


def format_video(
    camera: Camera, frames: int, stamp: str, covers: Iterable[Covers], bodies: Iterable[PosedTracks]
) -> Iterator[str]:
    size = f"<width>{camera.width}</width><height>{camera.height}</height>"
    original_size = f"<original_size>{size}</original_size>"
    yield _header_xml(camera.name, frames, "interpolation", original_size)
    ends = [(frame, _MARKER_BOX) for frame in sorted({0, frames - 1})]
    tracks: Iterable[_XmlTrack] = chain(
        [(MARKER, _box_shapes(ends, frames, _attribute(STAMP_ATTRIBUTE, stamp)))],
        ((COVER, _box_shapes(_key_boxes(run), frames)) for run in cover_runs(covers)),
        (track for run in track_runs(bodies) for track in _person_tracks(run, camera, frames)),
    )
    for number, (label, shapes) in enumerate(tracks):
        yield f'  <track id="{number}" label="{label}" source="auto">\n'
        yield from shapes
        yield "  </track>\n"
    yield "</annotations>\n"


def format_images(name: str, count: int, pictures: Iterable[ExportImage]) -> Iterator[str]:
    yield _header_xml(name, count, "annotation")
    for number, image in enumerate(pictures):
        size = f'width="{image.camera.width}" height="{image.camera.height}"'
        yield f'  <image id="{number}" name={quoteattr(escape_controls(image.name))} {size}>\n'
        yield _box_xml(_label_attrs(MARKER), _MARKER_BOX, _attribute(STAMP_ATTRIBUTE, image.stamp))
        yield from (_box_xml(_label_attrs(COVER), box) for box in image.covers.box)
        for row, box in enumerate(_clip(image.bodies.box, image.camera)):
            body = image.bodies[row : row + 1]
            yield _box_xml(_label_attrs(PERSON), box, _id_xml(body))
            if body.visible.any():
                yield _skeleton_xml(_label_attrs(POSE), body, image.camera)
        yield "  </image>\n"
    yield "</annotations>\n"


def _header_xml(name: str, frames: int, mode: str, more: str = "") -> str:
    listed = "".join(
        f"      <label><name>{label['name']}</name><type>{label['type']}</type><attributes>"
        + "".join(
            f"<attribute><name>{attribute['name']}</name><mutable>False</mutable>"
            "<input_type>text</input_type><default_value/><values/></attribute>"
            for attribute in label["attributes"]
        )
        + "</attributes></label>\n"
        + "".join(
            f"      <label><name>{part['name']}</name><type>points</type><attributes/>"
            f"<parent>{label['name']}</parent></label>\n"
            for part in label.get("sublabels", ())
        )
        for label in label_specs()
    )
    title = escape(escape_controls(name))
    return (
        f"{FILE_HEADER}<annotations>\n  <version>1.1</version>\n  <meta><task>\n"
        f"    <name>{title}</name><size>{frames}</size><mode>{mode}</mode>\n"
        f"    <start_frame>0</start_frame><stop_frame>{frames - 1}</stop_frame>{more}\n"
        f"    <labels>\n{listed}    </labels>\n  </task></meta>\n"
    )


def _key_boxes(run: Tracks) -> list[tuple[int, np.ndarray]]:
    path = fit_waypoints(run.frame, run.box, MAX_INTERPOLATION_ERROR)
    return [(int(frame), np.array(box)) for frame, *box in path]


def _person_tracks(run: PosedTracks, camera: Camera, frames: int) -> Iterator[_XmlTrack]:
    inside = Tracks.of(run.columns() | {"box": _clip(run.box, camera)})
    yield PERSON, _box_shapes(_key_boxes(inside), frames, _id_xml(run))
    if run.visible.any():
        yield POSE, _skeleton_shapes(run, camera, frames)


def _box_shapes(keys: list[tuple[int, np.ndarray]], frames: int, inner: str = "") -> Iterator[str]:
    for frame, box in keys:
        yield _box_xml(_frame_attrs(frame), box, inner)
    if frame + 1 < frames:  # or CVAT would hold it to the end
        yield _box_xml(_frame_attrs(frame + 1, outside=True), box, inner)


def _skeleton_shapes(run: PosedTracks, camera: Camera, frames: int) -> Iterator[str]:
    keyframe = ' keyframe="1"'
    for row in sorted({0, *np.flatnonzero(run.key).tolist(), len(run) - 1}):
        yield _skeleton_xml(_frame_attrs(run.frame[row]), run[row : row + 1], camera, keyframe)
    if (after := run.frame[-1] + 1) < frames:
        opening = _frame_attrs(after, outside=True)
        yield _skeleton_xml(opening, run[-1:], camera, keyframe, outside=True)


def _skeleton_xml(
    opening: str, body: PosedTracks, camera: Camera, extra: str = "", outside: bool = False
) -> str:
    positions = body.points[0, :, :2].clip(0, (camera.width, camera.height)).tolist()
    points = "".join(
        f'      <points label="{name}"{extra} outside="{int(outside or not visible)}" occluded="0" '
        f'points="{x:.2f},{y:.2f}"/>\n'
        for name, (x, y), visible in zip(skeleton.NAMES, positions, body.visible[0], strict=True)
    )
    return f'    <skeleton {opening} z_order="0">\n{points}      {_id_xml(body)}</skeleton>\n'


def _box_xml(opening: str, box: np.ndarray, inner: str = "") -> str:
    corners = 'xtl="{:.2f}" ytl="{:.2f}" xbr="{:.2f}" ybr="{:.2f}"'.format(*box.tolist())
    return f'    <box {opening} occluded="0" {corners} z_order="0">{inner}</box>\n'


def _frame_attrs(frame: int, outside: bool = False) -> str:
    return f'frame="{frame}" keyframe="1" outside="{int(outside)}"'


def _label_attrs(label: str) -> str:
    return f'label="{label}" source="auto"'


def _id_xml(rows: Tracks) -> str:
    return _attribute(ID_ATTRIBUTE, str(rows.track[0] or -1))


def _attribute(name: str, value: str) -> str:
    return f'<attribute name="{name}">{value}</attribute>'


def _clip(box: np.ndarray, camera: Camera) -> np.ndarray:
    return boxes.clip(box, camera.width, camera.height)
