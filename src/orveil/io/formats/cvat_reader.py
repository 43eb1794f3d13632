"""Reads CVAT 1.1 XML: the boxes to cover in each frame, and which footage they are for."""

import math
import zlib
from array import array
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import IO
from xml.etree.ElementTree import Element, ParseError
from zipfile import BadZipFile, ZipFile, is_zipfile

import numpy as np
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from orveil.core import boxes
from orveil.core.errors import InputError
from orveil.io.formats.cvat_writer import COVER, MARKER, PERSON, POSE, STAMP_ATTRIBUTE
from orveil.io.formats.mot import MAX_COORDINATE, MAX_FRAMES, check_box_count
from orveil.io.formats.plain_text import is_number

MAX_TOTAL_BOXES = 20_000_000  # counted in every frame
_MAX_BYTES = 50 * 10**9

_HEAD_LABELS = {COVER, "head", "face"}
_SHAPES = {"box", "ellipse", "polygon", "polyline", "points", "cuboid", "mask", "skeleton"}
_HINT = "Export the task from CVAT as 'CVAT for video 1.1', or for pictures 'CVAT for images 1.1'"
_FLAGS = {"0": False, "1": True, "false": False, "true": True}


@dataclass
class CvatImage:
    name: str
    size: tuple[int, int]
    stamps: set[str] = field(default_factory=set)


@dataclass
class CvatTask:
    """The content of a CVAT export. `frames` and `size` are its footage's, if it states them."""

    name: str = ""
    source: str = ""
    frames: int | None = None
    size: tuple[int, int] | None = None
    images: dict[int, CvatImage] = field(default_factory=dict)  # by frame, in a file for images
    stamps: set[str] = field(default_factory=set)  # in a file for video
    has_all_frames: bool = False  # the marker is in every frame
    ignored: Counter[str] = field(default_factory=Counter)  # drawn but not covers, by label
    values: array = field(default_factory=lambda: array("f"))

    @property
    def covers(self) -> np.ndarray:
        """A row for each cover in each frame: frame, x1, y1, x2, y2, and whether it is a head's."""
        return np.frombuffer(self.values, np.float32).reshape(-1, 6)


@dataclass(frozen=True)
class _Shape:
    frame: int
    outside: bool
    keyframe: bool
    box: list[float]


def read(path: Path) -> CvatTask:
    if not path.is_file():
        raise InputError(f"{path}: no such file. Give the XML or the zip that CVAT saved.")
    try:
        with _open_xml(path) as file:
            return _parse_task(file)
    except ParseError as error:
        reason = f"not whole XML ({error}). {_HINT}"
    except DefusedXmlException:
        reason = f"declares entities, which CVAT never does. {_HINT}"
    except (BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        reason = f"not a readable zip ({error}). Download it again"
    except (ValueError, LookupError) as error:
        reason = str(error)
    raise InputError(f"{path}: {reason}.")


@contextmanager
def _open_xml(path: Path) -> Iterator[IO[bytes]]:
    if not (path.suffix.lower() == ".zip" or is_zipfile(path)):
        _check_size(path.stat().st_size)
        with path.open("rb") as file:
            yield file
        return
    with ZipFile(path) as archive:
        # macOS adds a "._" twin of each file.
        names = {entry: PurePosixPath(entry.filename.lower()) for entry in archive.infolist()}
        found = [e for e, name in names.items() if name.suffix == ".xml" and name.name[0] != "."]
        if len(found) != 1:
            raise ValueError(f"holds {len(found)} XML files, and not one. {_HINT}")
        _check_size(found[0].file_size)
        with archive.open(found[0]) as inner:
            yield inner


def _check_size(size: int) -> None:
    if size > _MAX_BYTES:
        raise ValueError(f"over {_MAX_BYTES // 10**9} GB of XML. Export with --covers-only")


def _parse_task(file: IO[bytes]) -> CvatTask:
    task, shapes = CvatTask(), []
    parents: list[Element] = []
    for event, element in iterparse(file, ("start", "end")):
        if event == "start":
            if not parents and element.tag != "annotations":
                raise ValueError(f"not CVAT's annotations. {_HINT}")
            parents.append(element)
            continue
        parents.pop()
        if len(parents) == 2 and parents[1].tag == "track":
            shapes += _parse_track_shape(element, parents[1], task)
        elif len(parents) != 1:
            continue
        elif element.tag == "meta":
            _parse_meta(element, task)
        elif element.tag == "image":
            _parse_image(element, task)
        elif element.tag == "track":
            _add_track(element, shapes, task)
            shapes = []
        parents[-1].remove(element)  # hours of video would not fit in memory
    if task.frames is None and not task.images:
        raise ValueError(f"does not say how many frames it is for. {_HINT}")
    in_frame = np.bincount(task.covers[:, 0].astype(int), minlength=1)
    check_box_count(in_frame.max(), f"frame {in_frame.argmax()}")
    return task


def _parse_meta(meta: Element, task: CvatTask) -> None:
    if meta.find("project") is not None:
        raise ValueError("is of a whole project. Export each task by itself")
    task.name, task.source = (_meta_text(meta, name) for name in ("name", "source"))
    start, step = (_meta_text(meta, name) for name in ("start_frame", "frame_filter"))
    if start not in ("", "0") or step not in ("", "step=1"):
        raise ValueError("leaves frames out. Export a whole task, made with no start or step")
    if size := _meta_text(meta, "size"):
        task.frames = _parse_int(size, "the task's size", MAX_FRAMES)
    if all(sides := [_meta_text(meta, f"original_size/{side}") for side in ("width", "height")]):
        task.size = _parse_size(*sides)


def _meta_text(meta: Element, name: str) -> str:
    """Returns a field of `meta`, which CVAT's versions put in the task, the job or the top."""
    places = (meta.findtext(f"{parent}/{name}") for parent in ("task", "job", "."))
    return next(filter(None, places), "").strip()


def _parse_size(width: str | None, height: str | None) -> tuple[int, int]:
    return _parse_int(width, "width", MAX_COORDINATE), _parse_int(height, "height", MAX_COORDINATE)


def _parse_image(element: Element, task: CvatTask) -> None:
    frame = _parse_int(element.get("id"), "an image's id", MAX_FRAMES)
    if frame in task.images:
        raise ValueError(f"the image id {frame} occurs twice. Give each its own")
    size = _parse_size(element.get("width"), element.get("height"))
    image = task.images[frame] = CvatImage(element.get("name", ""), size)
    for shape in element:
        label = _label(shape)
        if label == MARKER:
            image.stamps |= _stamps(shape)
        elif _is_cover(label, shape):
            box = _bounding_box(shape, f"image {image.name!r}")
            _add_covers(task, label, np.array([frame]), np.array([box]))
        else:
            task.ignored[label] += shape.get("source") == "manual"


def _label(element: Element) -> str:
    return element.get("label", "").strip().casefold()


def _is_cover(label: str, shape: Element) -> bool:
    """Returns whether a shape is a cover, which it is under any label that the user added."""
    return label not in (PERSON, POSE) and shape.tag not in ("skeleton", "tag")


def _stamps(shape: Element) -> set[str]:
    stated = (one.text or "" for one in shape.findall(f"attribute[@name='{STAMP_ATTRIBUTE}']"))
    return set(map(str.strip, stated)) - {""}


def _parse_track_shape(shape: Element, track: Element, task: CvatTask) -> list[_Shape]:
    label, where = _label(track), f"track {track.get('id')}"
    if task.frames is None:
        raise ValueError(f"does not say how many frames it is for. {_HINT}")
    if not _is_cover(label, shape):
        return []
    if label == MARKER:
        task.stamps |= _stamps(shape)
    outside = _parse_flag(shape, "outside", 0, where)
    keyframe = _parse_flag(shape, "keyframe", 1, where)
    # Some versions end a track one frame past the task's end.
    frame = _parse_int(shape.get("frame"), f"in {where}, frame", task.frames - (not outside))
    return [_Shape(frame, outside, keyframe, _bounding_box(shape, f"{where}, frame {frame}"))]


def _add_track(element: Element, shapes: list[_Shape], task: CvatTask) -> None:
    """Adds covers as CVAT shows them: interpolated to the next shape, even outside, or held."""
    label = _label(element)
    if not shapes:
        task.ignored[label] += element.get("source") == "manual"
        return
    shapes.sort(key=lambda shape: shape.frame)
    known, box = np.array([s.frame for s in shapes]), np.array([s.box for s in shapes])
    if (repeated := known[1:][np.diff(known) == 0]).size:
        raise ValueError(f"track {element.get('id')} has frame {repeated[0]} twice. Delete one")
    lengths = np.diff(known, append=task.frames or 0) * [not s.outside for s in shapes]
    if label == MARKER:
        every_frame = len(shapes) == task.frames or all(shape.keyframe for shape in shapes)
        task.has_all_frames |= every_frame and lengths.sum() == task.frames
        return
    frames = np.repeat(known - (lengths.cumsum() - lengths), lengths) + np.arange(lengths.sum())
    interpolated = np.column_stack([np.interp(frames, known, side) for side in box.T])
    _add_covers(task, label, frames, interpolated)


def _add_covers(task: CvatTask, label: str, frames: np.ndarray, box: np.ndarray) -> None:
    if len(task.values) // 6 + len(frames) > MAX_TOTAL_BOXES:
        raise ValueError(
            f"has over {MAX_TOTAL_BOXES:,} covers in all its frames. Take a shorter span"
        )
    rows = np.column_stack([frames, box, np.full(len(frames), label in _HEAD_LABELS)])
    task.values.frombytes(rows.astype(np.float32).tobytes())


def _bounding_box(shape: Element, where: str) -> list[float]:
    """Returns the axis-aligned box around a shape of any kind."""

    def number(name: str, text: str | None) -> float:
        if text is None or not is_number(text) or abs(float(text)) > MAX_COORDINATE:
            stated = "missing" if text is None else repr(text[:30])
            raise ValueError(f"in {where}, {name} is {stated}. Give pixels, with a decimal point")
        return float(text)

    def numbers(*names: str) -> list[float]:
        return [number(name, shape.get(name)) for name in names]

    if shape.tag not in _SHAPES:
        raise ValueError(f"in {where}, <{shape.tag}> is no shape of CVAT's. Draw a rectangle")
    if shape.tag == "box":
        points = numbers("xtl", "ytl", "xbr", "ybr")
    elif shape.tag == "ellipse":
        x, y, rx, ry = numbers("cx", "cy", "rx", "ry")
        points = [x - rx, y - ry, x + rx, y + ry]
    elif shape.tag == "mask":
        x, y, width, height = numbers("left", "top", "width", "height")
        points = [x, y, x + width, y + height]
    elif shape.tag == "cuboid":
        corners = (f"{corner}{face}" for face in "12" for corner in ("tl", "bl", "tr", "br"))
        points = numbers(*(axis + corner for corner in corners for axis in "xy"))
    else:
        pairs = [pair.partition(",") for pair in shape.get("points", "").split(";")]
        points = [number("a point", text) for pair in pairs for text in pair[::2]]
    box = [min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])]
    if angle := math.radians(number("rotation", shape.get("rotation", "0"))):
        cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
        size = np.array([[cos, sin], [sin, cos]]) @ boxes.sizes(np.array(box))
        return list(boxes.from_centres(boxes.centres(np.array(box)), size))
    return box


def _parse_int(text: str | None, name: str, maximum: float) -> int:
    if text is None or not is_number(text) or not float(text).is_integer():
        raise ValueError(f"{name} is {'missing' if text is None else repr(text[:30])}. {_HINT}")
    if not 0 <= float(text) <= maximum:
        raise ValueError(f"{name} is {text[:30]}, but must lie from 0 to {maximum:,.0f}")
    return int(float(text))


def _parse_flag(shape: Element, name: str, default: int, where: str) -> bool:
    if (text := shape.get(name, str(default)).strip().lower()) not in _FLAGS:
        raise ValueError(f"in {where}, {name} is {text[:30]!r}. Write 0 or 1")
    return _FLAGS[text]
