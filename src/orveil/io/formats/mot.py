"""Reads and writes MOTChallenge text: `frame,id,x,y,w,h,score,-1,-1,-1`, with frames from 1."""

import logging
import re
from array import array
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from orveil.core import boxes, limits
from orveil.core.errors import InputError
from orveil.core.tables import Tracks
from orveil.io.formats import plain_text

log = logging.getLogger("orveil")

MAX_FRAMES = 10_000_000
MAX_COORDINATE = 1e6  # px
_COLUMNS = ("frame", "id", "x", "y", "w", "h", "score")
# The clearest name comes first: MOT's own header has `bb_left`, and an `x` that is something else.
_SYNONYMS = (
    "frame|frameid|framenumber|frameno|frameindex|frameidx",
    "trackid|track|objectid|personid|id",
    "bbleft|bboxleft|left|x1|xmin|x",
    "bbtop|bboxtop|top|y1|ymin|y",
    "bbwidth|bboxwidth|w|width",
    "bbheight|bboxheight|h|height",
    "score|conf|confidence|prob|probability",
    "visibility|visibilityratio|vis",
)
_NON_SCORE_COLUMN = re.compile("class|classid|cls|category|categoryid|label|" + _SYNONYMS[-1])
_NON_MOT_COLUMN = re.compile("x2|xmax|right|cx|xc|xcenter|xcentre|centerx|centrex")
_MOT16_FIELDS = 9  # in the labels of MOT16 and later


@dataclass(frozen=True)
class MotRows:
    """The rows of a MOT file, sorted by `frame`, which counts from 0. `box` is (x1, y1, x2, y2).

    Where the file gives none, `score` is 1, `id` is -1 and `visibility` is NaN.
    """

    frame: np.ndarray
    id: np.ndarray
    box: np.ndarray
    score: np.ndarray
    visibility: np.ndarray


def read(path: Path) -> MotRows:
    values, order, width, heading = array("d"), None, 0, None
    in_frame = Counter[float]()
    for line, fields in plain_text.read_numeric_rows(path):
        try:
            if not values and not any(map(plain_text.is_number, fields)):
                heading, order = heading or line, _column_order(fields) or order
                continue
            width = width or min(len(fields), len(_COLUMNS))
            values.extend(row := _parse_row(fields, order, width))
            in_frame[row[0]] += 1
            check_box_count(in_frame[row[0]], f"frame {row[0]:.0f}")
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}.") from None
    if heading and not values and not order:
        raise InputError(f"{path}, line {heading}: not a box file. A row is {','.join(_COLUMNS)}.")
    if not values:
        log.warning("%s: holds no boxes.", path)
    table = np.frombuffer(values).reshape(-1, 8)
    # Sort by every column, so that no result depends on the order of the file's rows.
    table = table[np.lexsort((table[:, 7], *table[:, 1:7].T, table[:, 0]))]
    if 0 < (unstated := np.isnan(table[:, 7]).sum()) < len(table):
        log.warning("%s: %d rows have no visibility from 0 to 1, as the rest do.", path, unstated)
    box = np.hstack([table[:, 2:4], table[:, 2:4] + table[:, 4:6]])
    return MotRows(table[:, 0].astype(int) - 1, table[:, 1].astype(int), box, *table[:, 6:].T)


def check_box_count(count: int, where: str) -> None:
    if count > limits.MAX_BOXES:
        raise ValueError(
            f"{where} has {count} boxes, and the limit is {limits.MAX_BOXES}. Leave some out"
        )


def _column_order(header: list[str]) -> list[int | None] | None:
    """Returns the index of each column and of the visibility, if this line is a header."""
    names = [re.sub(r"\(.*\)|\[.*\]|[^a-z0-9]", "", name.lower()) for name in header]
    order = [
        next((names.index(name) for name in synonyms.split("|") if name in names), None)
        for synonyms in _SYNONYMS
    ]
    if sum(index is not None for index in order) < 3:  # a title
        return None
    if other := next(filter(_NON_MOT_COLUMN.fullmatch, names), None):
        raise ValueError(f"the column {other!r} is not MOT's. Give left, top, width and height")
    if None in (order[0], *order[2:6]):
        if any(index not in (None, usual) for usual, index in enumerate(order[:6])):
            raise ValueError(f"the columns are not in MOT's order. Name them {','.join(_COLUMNS)}")
        return None
    if order[0] == 0 and order[2:6] == [2, 3, 4, 5]:  # MOT's order, whatever the rest is called
        if order[1] is None and not _NON_SCORE_COLUMN.fullmatch(names[1]) and order[6] != 1:
            order[1] = 1
        if order[6] is None and not any(map(_NON_SCORE_COLUMN.fullmatch, names[6:7])):
            order[6] = 6
    return order


def _parse_row(fields: list[str], order: Sequence[int | None] | None, width: int) -> list[float]:
    if len(fields) < max(width, 5 if order else 6):
        raise ValueError(f"only {len(fields)} of the fields {','.join(_COLUMNS)}")
    unnamed = _MOT16_FIELDS - 1 if len(fields) == _MOT16_FIELDS else None
    *indices, visibility_index = order or [*range(len(_COLUMNS)), unnamed]
    row = []
    for name, index in zip(_COLUMNS, indices, strict=True):
        field = _field(fields, index)
        if not field and name in ("id", "score"):
            field = "-1"
        if not plain_text.is_number(field):
            raise ValueError(f"{name} is {field[:30]!r}, not a number. Save it as plain digits")
        row.append(float(field))
    frame, identity, *box, score = row
    if not (frame.is_integer() and 1 <= frame <= MAX_FRAMES):
        raise ValueError(f"frame is {frame:g}, but frames count from 1 to {MAX_FRAMES:,}")
    if not identity.is_integer() or abs(identity) > 2**53:
        raise ValueError(f"id is {identity:g}, not a whole number. Are the columns MOT's?")
    if min(box[2:]) <= 0 or max(map(abs, box)) > MAX_COORDINATE:
        raise ValueError("the box is {:g},{:g},{:g},{:g}, not x,y,w,h in pixels".format(*box))
    if not (0 <= score <= 1 or score == -1):
        raise ValueError(f"score is {score:g}, but must lie from 0 to 1, or be -1 for none")
    stated = _field(fields, visibility_index)
    visibility = float(stated) if plain_text.is_number(stated) else -1
    return [*row[:6], abs(score), visibility if 0 <= visibility <= 1 else np.nan]


def _field(fields: list[str], index: int | None) -> str:
    return fields[index] if index is not None and index < len(fields) else ""


def check_in_picture(path: Path, rows: MotRows, size: tuple[int, int]) -> None:
    """Rejects boxes made for another picture size. A few may lie outside the picture."""
    outside = boxes.areas(boxes.clip(rows.box, *size)) == 0
    if outside.sum() > 0.1 * len(outside):
        raise InputError(
            f"{path}: {outside.mean():.0%} of the boxes lie outside a picture of "
            f"{size[0]}x{size[1]}. Check the size that they were made for."
        )
    if len(outside) and rows.box.max() <= 2:
        raise InputError(f"{path}: the boxes seem to be shares of the picture. Give pixels.")


def files_by_camera(folder: Path, cameras: Collection[str] = ()) -> dict[str, Path]:
    """Returns the box file of each camera. `folder` may also be a single file."""
    return {plain_text.match_spelling(cameras, path.stem): path for path in _box_files(folder)}


def _box_files(folder: Path) -> list[Path]:
    if folder.is_file():
        return [folder]
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder. Give one with a <camera>.txt for each camera.")
    paths = [p for p in sorted(folder.iterdir()) if p.is_file() and not p.name.startswith(".")]
    return [p for suffix in (".csv", ".txt") for p in paths if p.suffix.lower() == suffix]


def format_tracks(bodies: Tracks) -> str:
    rows = bodies[np.lexsort((bodies.track, bodies.frame))]
    return "".join(
        f"{frame + 1},{track},{x1:.2f},{y1:.2f},{x2 - x1:.2f},{y2 - y1:.2f},{score:.3f},-1,-1,-1\n"
        for frame, track, (x1, y1, x2, y2), score in zip(
            rows.frame, rows.track, rows.box, rows.score, strict=True
        )
    )


def check_replaceable(path: Path) -> None:
    """Refuses to replace a file that is no export, since labels often have the same name."""
    if path.exists():
        with path.open("rb") as file:
            first = file.readline(200)
        if first and not re.fullmatch(rb"\d+,\d+,(-?\d+\.\d\d,){4}\d\.\d{3},-1,-1,-1\n", first):
            raise InputError(f"{path}: in the way, and not an export. Move it, or change -o.")
