"""Reads what CVAT saves: the places to cover in each frame, and what footage they are for."""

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
from orveil.formats.cvat import labels
from orveil.formats.mot import MOST_FRAMES, MOST_PIXELS, check_count
from orveil.formats.numbers import is_number

MOST_BOXES = 20_000_000  # counted in every frame
_MOST_BYTES = 50 * 10**9

_HEADS = {labels.COVER, "head", "face"}
_SHAPES = {"box", "ellipse", "polygon", "polyline", "points", "cuboid", "mask", "skeleton"}
_SAVE = "Export the task from CVAT as 'CVAT for video 1.1', or for pictures 'CVAT for images 1.1'"
_FLAGS = {"0": False, "1": True, "false": False, "true": True}


@dataclass
class Image:
    name: str
    size: tuple[int, int]
    stamps: set[str] = field(default_factory=set)


@dataclass
class Task:
    """`frames` and `size` are those of CVAT's footage, where the file tells them.

    `images`: by frame, in a file for images. `stamps`: of a file for video. `whole`: its marker is
    in every frame. `ignored`: how many things, by label, were drawn in CVAT and cover nothing.
    """

    name: str = ""
    source: str = ""
    frames: int | None = None
    size: tuple[int, int] | None = None
    images: dict[int, Image] = field(default_factory=dict)
    stamps: set[str] = field(default_factory=set)
    whole: bool = False
    ignored: Counter[str] = field(default_factory=Counter)
    values: array = field(default_factory=lambda: array("f"))

    @property
    def covers(self) -> np.ndarray:
        """A row for each in each frame: frame, x1, y1, x2, y2, and whether it is of a head."""
        return np.frombuffer(self.values, np.float32).reshape(-1, 6)


@dataclass(frozen=True)
class _Shape:
    frame: int
    outside: bool
    keyframe: bool
    box: list[float]


def read(path: Path) -> Task:
    if not path.is_file():
        raise InputError(f"{path}: no such file. Give the XML or the zip that CVAT saved.")
    try:
        with _opened(path) as file:
            return _task(file)
    except ParseError as error:
        reason = f"not whole XML ({error}). {_SAVE}"
    except DefusedXmlException:
        reason = f"declares entities, which CVAT never does. {_SAVE}"
    except (BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        reason = f"not a readable zip ({error}). Download it again"
    except (ValueError, LookupError) as error:
        reason = str(error)
    raise InputError(f"{path}: {reason}.")


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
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
            raise ValueError(f"holds {len(found)} XML files, and not one. {_SAVE}")
        _check_size(found[0].file_size)
        with archive.open(found[0]) as inner:
            yield inner


def _check_size(size: int) -> None:
    if size > _MOST_BYTES:
        raise ValueError(f"over {_MOST_BYTES // 10**9} GB of XML. Export with --covers-only")


def _task(file: IO[bytes]) -> Task:
    task, shapes = Task(), []
    way: list[Element] = []
    for event, element in iterparse(file, ("start", "end")):
        if event == "start":
            if not way and element.tag != "annotations":
                raise ValueError(f"not CVAT's annotations. {_SAVE}")
            way.append(element)
            continue
        way.pop()
        if len(way) == 2 and way[1].tag == "track":
            shapes += _of_track(element, way[1], task)
        elif len(way) != 1:
            continue
        elif element.tag == "meta":
            _meta(element, task)
        elif element.tag == "image":
            _image(element, task)
        elif element.tag == "track":
            _track(element, shapes, task)
            shapes = []
        way[-1].remove(element)  # hours of video would not fit in memory
    if task.frames is None and not task.images:
        raise ValueError(f"does not say how many frames it is for. {_SAVE}")
    in_frame = np.bincount(task.covers[:, 0].astype(int), minlength=1)
    check_count(in_frame.max(), f"frame {in_frame.argmax()}")
    return task


def _meta(meta: Element, task: Task) -> None:
    if meta.find("project") is not None:
        raise ValueError("is of a whole project. Export each task by itself")
    task.name, task.source = (_stated(meta, name) for name in ("name", "source"))
    start, step = (_stated(meta, name) for name in ("start_frame", "frame_filter"))
    if start not in ("", "0") or step not in ("", "step=1"):
        raise ValueError("leaves frames out. Export a whole task, made with no start or step")
    if size := _stated(meta, "size"):
        task.frames = _whole(size, "the task's size", MOST_FRAMES)
    if all(sides := [_stated(meta, f"original_size/{side}") for side in ("width", "height")]):
        task.size = _size(*sides)


def _stated(meta: Element, name: str) -> str:
    """CVAT's versions differ in whether it lies in the task."""
    places = (meta.findtext(f"{parent}/{name}") for parent in ("task", "job", "."))
    return next(filter(None, places), "").strip()


def _size(width: str | None, height: str | None) -> tuple[int, int]:
    return _whole(width, "width", MOST_PIXELS), _whole(height, "height", MOST_PIXELS)


def _image(element: Element, task: Task) -> None:
    frame = _whole(element.get("id"), "an image's id", MOST_FRAMES)
    if frame in task.images:
        raise ValueError(f"the image id {frame} occurs twice. Give each its own")
    image = Image(element.get("name", ""), _size(element.get("width"), element.get("height")))
    task.images[frame] = image
    for shape in element:
        label = _label(shape)
        if label == labels.MARKER:
            image.stamps |= _stamps(shape)
        elif _covers(label, shape):
            box = _bounds(shape, f"image {image.name!r}")
            _add(task, label, np.array([frame]), np.array([box]))
        else:
            task.ignored[label] += shape.get("source") == "manual"


def _label(element: Element) -> str:
    return element.get("label", "").strip().casefold()


def _covers(label: str, shape: Element) -> bool:
    """Any label of the user's own does."""
    return label not in (labels.PERSON, labels.POSE) and shape.tag not in ("skeleton", "tag")


def _stamps(shape: Element) -> set[str]:
    stated = (one.text or "" for one in shape.findall(f"attribute[@name='{labels.STAMP}']"))
    return set(map(str.strip, stated)) - {""}


def _of_track(shape: Element, track: Element, task: Task) -> list[_Shape]:
    label, where = _label(track), f"track {track.get('id')}"
    if task.frames is None:
        raise ValueError(f"does not say how many frames it is for. {_SAVE}")
    if not _covers(label, shape):
        return []
    if label == labels.MARKER:
        task.stamps |= _stamps(shape)
    outside, keyframe = (_flag(shape, *flag, where) for flag in (("outside", 0), ("keyframe", 1)))
    # Some versions end a track one frame past the task's end.
    frame = _whole(shape.get("frame"), f"in {where}, frame", task.frames - (not outside))
    return [_Shape(frame, outside, keyframe, _bounds(shape, f"{where}, frame {frame}"))]


def _track(element: Element, shapes: list[_Shape], task: Task) -> None:
    """As CVAT shows it: gliding to the next shape, even one that is outside, or held to the end."""
    label = _label(element)
    if not shapes:
        task.ignored[label] += element.get("source") == "manual"
        return
    shapes.sort(key=lambda shape: shape.frame)
    known, box = np.array([s.frame for s in shapes]), np.array([s.box for s in shapes])
    if (repeated := known[1:][np.diff(known) == 0]).size:
        raise ValueError(f"track {element.get('id')} has frame {repeated[0]} twice. Delete one")
    lengths = np.diff(known, append=task.frames or 0) * [not s.outside for s in shapes]
    if label == labels.MARKER:
        every_frame = len(shapes) == task.frames or all(shape.keyframe for shape in shapes)
        task.whole |= every_frame and lengths.sum() == task.frames
        return
    frames = np.repeat(known - (lengths.cumsum() - lengths), lengths) + np.arange(lengths.sum())
    _add(task, label, frames, np.column_stack([np.interp(frames, known, side) for side in box.T]))


def _add(task: Task, label: str, frames: np.ndarray, box: np.ndarray) -> None:
    if len(task.values) // 6 + len(frames) > MOST_BOXES:
        raise ValueError(f"has over {MOST_BOXES:,} covers in all its frames. Take a shorter span")
    rows = np.column_stack([frames, box, np.full(len(frames), label in _HEADS)])
    task.values.frombytes(rows.astype(np.float32).tobytes())


def _bounds(shape: Element, where: str) -> list[float]:
    """The upright box around a shape of any kind."""

    def number(name: str, text: str | None) -> float:
        if text is None or not is_number(text) or abs(float(text)) > MOST_PIXELS:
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
        x, y, across, down = numbers("cx", "cy", "rx", "ry")
        points = [x - across, y - down, x + across, y + down]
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
    if turn := math.radians(number("rotation", shape.get("rotation", "0"))):
        cos, sin = abs(math.cos(turn)), abs(math.sin(turn))
        size = np.array([[cos, sin], [sin, cos]]) @ boxes.sizes(np.array(box))
        return list(boxes.around(boxes.centres(np.array(box)), size))
    return box


def _whole(text: str | None, name: str, most: float) -> int:
    if text is None or not is_number(text) or not float(text).is_integer():
        raise ValueError(f"{name} is {'missing' if text is None else repr(text[:30])}. {_SAVE}")
    if not 0 <= float(text) <= most:
        raise ValueError(f"{name} is {text[:30]}, but must lie from 0 to {most:,.0f}")
    return int(float(text))


def _flag(shape: Element, name: str, usual: int, where: str) -> bool:
    if (text := shape.get(name, str(usual)).strip().lower()) not in _FLAGS:
        raise ValueError(f"in {where}, {name} is {text[:30]!r}. Write 0 or 1")
    return _FLAGS[text]
