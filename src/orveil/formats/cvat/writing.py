"""Writes covers, bodies and poses for CVAT, a piece at a time."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from xml.sax.saxutils import escape, quoteattr

import numpy as np

from orveil.core import boxes, skeleton
from orveil.core.records import Camera
from orveil.core.tables import Covers, Tracks
from orveil.formats import runs
from orveil.formats.cvat import labels
from orveil.formats.posed import Posed

BEGINNING = '<?xml version="1.0" encoding="utf-8"?>\n<!-- Model-labelled by orveil -->\n'
GLIDING_ERROR = 0.5  # px, between a track's keyframes

_MARKER_BOX = np.array([0, 0, 8, 8])
_Track = tuple[str, Iterable[str]]  # its label and its shapes


@dataclass(frozen=True)
class Picture:
    name: str
    camera: Camera
    stamp: str
    covers: Covers
    bodies: Posed


def legal(name: str) -> str:
    """XML cannot hold control codes, even escaped."""
    return re.sub("[\0-\x1f\ufffe\uffff]", lambda code: f"%{ord(code[0]):02X}", name)


def video(
    camera: Camera, frames: int, stamp: str, covers: Iterable[Covers], bodies: Iterable[Posed]
) -> Iterator[str]:
    size = f"<width>{camera.width}</width><height>{camera.height}</height>"
    yield _head(camera.name, frames, "interpolation", f"<original_size>{size}</original_size>")
    ends = [(frame, _MARKER_BOX) for frame in sorted({0, frames - 1})]
    tracks: Iterable[_Track] = chain(
        [(labels.MARKER, _boxes(ends, frames, _attribute(labels.STAMP, stamp)))],
        ((labels.COVER, _boxes(_keyed(run), frames)) for run in runs.of_covers(covers)),
        (one for run in runs.of_tracks(bodies) for one in _person(run, camera, frames)),
    )
    for number, (label, shapes) in enumerate(tracks):
        yield f'  <track id="{number}" label="{label}" source="auto">\n'
        yield from shapes
        yield "  </track>\n"
    yield "</annotations>\n"


def images(name: str, count: int, pictures: Iterable[Picture]) -> Iterator[str]:
    yield _head(name, count, "annotation")
    for number, one in enumerate(pictures):
        size = f'width="{one.camera.width}" height="{one.camera.height}"'
        yield f'  <image id="{number}" name={quoteattr(legal(one.name))} {size}>\n'
        yield _box(_named(labels.MARKER), _MARKER_BOX, _attribute(labels.STAMP, one.stamp))
        yield from (_box(_named(labels.COVER), box) for box in one.covers.box)
        for row, box in enumerate(_within(one.bodies.box, one.camera)):
            body = one.bodies[row : row + 1]
            yield _box(_named(labels.PERSON), box, _identity(body))
            if body.placed.any():
                yield _skeleton(_named(labels.POSE), body, one.camera)
        yield "  </image>\n"
    yield "</annotations>\n"


def _head(name: str, frames: int, mode: str, more: str = "") -> str:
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
        for label in labels.specification()
    )
    return (
        f"{BEGINNING}<annotations>\n  <version>1.1</version>\n  <meta><task>\n"
        f"    <name>{escape(legal(name))}</name><size>{frames}</size><mode>{mode}</mode>\n"
        f"    <start_frame>0</start_frame><stop_frame>{frames - 1}</stop_frame>{more}\n"
        f"    <labels>\n{listed}    </labels>\n  </task></meta>\n"
    )


def _keyed(run: Tracks) -> list[tuple[int, np.ndarray]]:
    path = runs.waypoints(run.frame, run.box, GLIDING_ERROR)
    return [(int(frame), np.array(box)) for frame, *box in path]


def _person(run: Posed, camera: Camera, frames: int) -> Iterator[_Track]:
    inside = Tracks.of(run.columns() | {"box": _within(run.box, camera)})
    yield labels.PERSON, _boxes(_keyed(inside), frames, _identity(run))
    if run.placed.any():
        yield labels.POSE, _skeletons(run, camera, frames)


def _boxes(keys: list[tuple[int, np.ndarray]], frames: int, inner: str = "") -> Iterator[str]:
    for frame, box in keys:
        yield _box(_at(frame), box, inner)
    if frame + 1 < frames:  # or CVAT would hold it to the end
        yield _box(_at(frame + 1, outside=True), box, inner)


def _skeletons(run: Posed, camera: Camera, frames: int) -> Iterator[str]:
    for row in sorted({0, *np.flatnonzero(run.key).tolist(), len(run) - 1}):
        yield _skeleton(_at(run.frame[row]), run[row : row + 1], camera, ' keyframe="1"')
    if (after := run.frame[-1] + 1) < frames:
        yield _skeleton(_at(after, outside=True), run[-1:], camera, ' keyframe="1"', gone=True)


def _skeleton(opening: str, body: Posed, camera: Camera, more: str = "", gone: bool = False) -> str:
    places = body.points[0, :, :2].clip(0, (camera.width, camera.height)).tolist()
    points = "".join(
        f'      <points label="{name}"{more} outside="{int(gone or not placed)}" occluded="0" '
        f'points="{x:.2f},{y:.2f}"/>\n'
        for name, (x, y), placed in zip(skeleton.NAMES, places, body.placed[0], strict=True)
    )
    return f'    <skeleton {opening} z_order="0">\n{points}      {_identity(body)}</skeleton>\n'


def _box(opening: str, box: np.ndarray, inner: str = "") -> str:
    corners = 'xtl="{:.2f}" ytl="{:.2f}" xbr="{:.2f}" ybr="{:.2f}"'.format(*box.tolist())
    return f'    <box {opening} occluded="0" {corners} z_order="0">{inner}</box>\n'


def _at(frame: int, outside: bool = False) -> str:
    return f'frame="{frame}" keyframe="1" outside="{int(outside)}"'


def _named(label: str) -> str:
    return f'label="{label}" source="auto"'


def _identity(rows: Tracks) -> str:
    return _attribute(labels.ID, str(rows.track[0] or -1))


def _attribute(name: str, value: str) -> str:
    return f'<attribute name="{name}">{value}</attribute>'


def _within(box: np.ndarray, camera: Camera) -> np.ndarray:
    return boxes.clipped(box, camera.width, camera.height)
