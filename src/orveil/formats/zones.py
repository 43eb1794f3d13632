"""Fixed rectangles, as CSV: `x,y,w,h`, and perhaps `camera,case,start,end,label,kind`."""

import logging
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from orveil.core.errors import InputError
from orveil.core.records import Box, Camera, by_any_name
from orveil.core.shared_clock import SharedClock
from orveil.corrections.marks import Keep, Zone
from orveil.formats import numbers, sheets, spans, spelling
from orveil.formats.mot import MOST_PIXELS

log = logging.getLogger("orveil")

MOST_ROWS = 1000

_REQUIRED = ("x|left|x1|xmin", "y|top|y1|ymin")
_OPTIONAL = (
    *("w|width", "h|height", "x2|right|xmax", "y2|bottom|ymax", "camera|cam", "case|pseudonym"),
    *(*spans.COLUMNS, "label", "kind"),
)
_USUAL = "camera,x,y,w,h"
_NUMBERS = ("x", "y", "w", "h", "x2", "y2", "start", "end", "duration")
_KINDS: dict[str, type[Zone | Keep]] = {"": Zone, "cover": Zone, "keep": Keep}

Named = tuple[Collection[str], Sequence[Camera]]  # a case of a batch, by its names


@dataclass(frozen=True)
class Row:
    """`zone` has the file's own name for a camera, and times on the shared clock."""

    line: int
    case: str
    zone: Zone | Keep

    def is_for(self, names: Collection[str]) -> bool:
        """`names`: of one case. A row for a folder of cases, such as a room's, is for them all."""
        wanted = _folded(self.case.replace("\\", "/")).strip("/") or "*"
        return any(
            f"{name}/".startswith(f"{wanted}/") or fnmatchcase(name, wanted)
            for name in map(_folded, names)
        )

    def cameras_among(self, cameras: Sequence[Camera]) -> Sequence[Camera]:
        if (name := self.zone.camera) in ("", "*"):
            return cameras
        known = by_any_name(cameras)
        for spell in (str, _folded):
            if found := [camera for own, camera in known.items() if spell(own) == spell(name)]:
                return found[:1]
        return []


def read(path: Path, cameras: Sequence[Camera], case: Collection[str] = ()) -> list[Zone | Keep]:
    """On each camera's own clock. `case`: the recording's names, if it is one of a batch."""
    every, zones = rows(path), []
    if not every:
        log.warning("%s: holds no zone. Those of any earlier file are no longer covered.", path)
    if not case and any(row.case for row in every):
        log.warning("%s: this is no batch, so the zones of every case apply.", path)
    for row in (row for row in every if not case or row.is_for(case)):
        if not (own := row.cameras_among(cameras)):
            if row.case or not case:
                raise _no_such_camera(path, row, by_any_name(cameras))
            log.warning(
                "%s, line %d: not used here, since this case has no such camera.", path, row.line
            )
        for camera in own:
            _check_within(f"{path}, line {row.line}", row.zone.box, camera)
            start, end = (
                t if t is None else t - camera.offset for t in (row.zone.start, row.zone.end)
            )
            zones.append(
                row.zone.model_copy(update={"camera": camera.name, "start": start, "end": end})
            )
    return zones


def check_all_used(path: Path, batch: Iterable[Named]) -> None:
    """A row may be for a camera that only some cases have, but not for one that none has."""
    unused = rows(path)
    cases: list[str] = []
    known: dict[str, Camera] = {}
    for names, cameras in batch:
        cases += names
        known |= by_any_name(cameras)
        unused = [row for row in unused if not (row.is_for(names) and row.cameras_among(cameras))]
        if not unused:
            return
    if stray := next((row for row in unused if not row.is_for(cases)), None):
        cure = sheets.suggestion(stray.case, cases)
        raise InputError(f"{path}, line {stray.line}: there is no case {stray.case[:40]!r}. {cure}")
    # A case that is named answers for its own cameras, and may only be unreadable.
    if known and (stray := next((row for row in unused if not row.case), None)):
        raise _no_such_camera(path, stray, known)


def _no_such_camera(path: Path, row: Row, known: Collection[str]) -> InputError:
    name = row.zone.camera
    cure = "Save it as CSV UTF-8." if "\ufffd" in name else sheets.suggestion(name, known)
    return InputError(f"{path}, line {row.line}: there is no camera {name[:40]!r}. {cure}")


def rows(path: Path) -> list[Row]:
    sheet = sheets.read(path, _REQUIRED, _OPTIONAL, strict=False, usual=_USUAL)
    _check_headings(path, sheet)
    if len(sheet.rows) > MOST_ROWS:
        raise InputError(f"{path}: has over {MOST_ROWS} zones. Join some into larger ones.")
    marks, found = numbers.DecimalMarks(path), []
    for line, cells in sheet.rows:
        for name in _NUMBERS:
            if sheet.separator != "," or "," in cells[name]:
                cells[name] = marks.with_point(cells[name], line)
        try:
            box, (start, end) = _box(cells, sheet), spans.read(cells, sheet)
            if end is not None and end <= (start or 0):
                raise ValueError("the end is not after the start. Leave it empty for no end.")
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
        kind = _kind(cells["kind"])
        zone = kind(camera=cells["camera"], box=box, start=start, end=end, label=cells["label"])
        found.append(Row(line, cells["case"], zone))
    marks.check_settled()
    return found


def _check_headings(path: Path, sheet: sheets.Sheet) -> None:
    for size, corner in (("w", "x2"), ("h", "y2")):
        if not {size, corner} & sheet.headings.keys():
            raise InputError(f"{path}: no column {size!r} or {corner!r}. It needs {_USUAL}.")
    spans.check_none_unused(path, sheet)
    if sheet.unused and "camera" not in sheet.headings:
        raise InputError(
            f"{path}: no column 'camera', and {sheet.unused[0][:30]!r} may be meant as that. "
            "Rename it, or add the column, with * for all cameras."
        )


def on_both_clocks(zone: Zone | Keep, given: float, found: SharedClock) -> Zone | Keep:
    """Its times may be by the `given` offset, or from the review page, which has the one found."""
    # Either way the error is toward covering more.
    bounds = (min, max) if isinstance(zone, Zone) else (max, min)
    start, end = (
        time if time is None else bound(time, round(float(found.own(time + given)), 6))
        for time, bound in zip((zone.start, zone.end), bounds, strict=True)
    )
    return zone.model_copy(update={"start": start, "end": end})


def _kind(cell: str) -> type[Zone | Keep]:
    """Files may have had a column `kind` of the user's own. Such a zone is covered, as it was."""
    if cell.casefold() not in _KINDS:
        log.warning("A zone's kind is %r, and not cover or keep. It is covered.", cell[:30])
    return _KINDS.get(cell.casefold(), Zone)


def _folded(name: str) -> str:
    return spelling.composed(name).casefold()


def _box(cells: dict[str, str], sheet: sheets.Sheet) -> Box:
    def pixels(name: str) -> float:
        if not numbers.is_number(cells[name]) or abs(float(cells[name])) > MOST_PIXELS:
            stated = repr(cells[name][:30]) if cells[name] else "empty"
            raise ValueError(f"{name} is {stated}. Give a plain number of pixels.")
        return float(cells[name])

    x, y = pixels("x"), pixels("y")
    width = pixels("w") if "w" in sheet.headings else pixels("x2") - x
    height = pixels("h") if "h" in sheet.headings else pixels("y2") - y
    if min(width, height) <= 1:
        raise ValueError(f"the zone is {width:g} by {height:g}. Give w and h in pixels, above 1.")
    return x, y, x + width, y + height


def _check_within(where: str, box: Box, camera: Camera) -> None:
    if box[0] >= camera.width or box[1] >= camera.height or min(box[2:]) <= 0:
        raise InputError(
            f"{where}: the zone lies outside the {camera.width}x{camera.height} picture of "
            f"{camera.name}. x and y are its top left corner, in pixels."
        )
