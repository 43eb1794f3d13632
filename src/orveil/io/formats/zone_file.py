"""Reads fixed zones from CSV: `x,y,w,h`, and optionally `camera,case,start,end,label,kind`."""

import logging
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from orveil.core.corrections import CoverZone, KeepZone
from orveil.core.errors import InputError
from orveil.core.records import Box, Camera, by_any_name
from orveil.core.timing import SharedClock
from orveil.io.formats import plain_text, sheets
from orveil.io.formats.mot import MAX_COORDINATE

log = logging.getLogger("orveil")

MAX_ROWS = 1000
_REQUIRED = ("x|left|x1|xmin", "y|top|y1|ymin")
_OPTIONAL = (
    *("w|width", "h|height", "x2|right|xmax", "y2|bottom|ymax", "camera|cam", "case|pseudonym"),
    *(*sheets.SPAN_COLUMNS, "label", "kind"),
)
_EXAMPLE_HEADER = "camera,x,y,w,h"
_NUMERIC_COLUMNS = ("x", "y", "w", "h", "x2", "y2", "start", "end", "duration")
_Zone = CoverZone | KeepZone
_KINDS: dict[str, type[_Zone]] = {"": CoverZone, "cover": CoverZone, "keep": KeepZone}

CaseCameras = tuple[Collection[str], Sequence[Camera]]  # the names and cameras of one case


@dataclass(frozen=True)
class ZoneRow:
    """A zone as the file states it: with the file's camera name, and on the shared clock."""

    line: int
    case: str
    zone: _Zone

    def applies_to(self, names: Collection[str]) -> bool:
        """Returns whether the row is for the case with these names, or for a folder above it."""
        wanted = _fold_name(self.case.replace("\\", "/")).strip("/") or "*"
        folded = map(_fold_name, names)
        return any(f"{n}/".startswith(f"{wanted}/") or fnmatchcase(n, wanted) for n in folded)

    def match_cameras(self, cameras: Sequence[Camera]) -> Sequence[Camera]:
        if (name := self.zone.camera) in ("", "*"):
            return cameras
        known = by_any_name(cameras)
        for fold in (str, _fold_name):
            if found := [camera for alias, camera in known.items() if fold(alias) == fold(name)]:
                return found[:1]
        return []


def read(path: Path, cameras: Sequence[Camera], case: Collection[str] = ()) -> list[_Zone]:
    """Returns the zones on each camera's clock. `case` holds the recording's names in a batch."""
    rows, zones = read_rows(path), []
    if not rows:
        log.warning("%s: holds no zone. Those of any earlier file are no longer covered.", path)
    if not case and any(row.case for row in rows):
        log.warning("%s: this is no batch, so the zones of every case apply.", path)
    for row in (row for row in rows if not case or row.applies_to(case)):
        if not (matched := row.match_cameras(cameras)):
            if row.case or not case:
                raise _unknown_camera_error(path, row, by_any_name(cameras))
            log.warning(
                "%s, line %d: not used here, since this case has no such camera.", path, row.line
            )
        for camera in matched:
            _check_within(f"{path}, line {row.line}", row.zone.box, camera)
            span = row.zone.start, row.zone.end
            start, end = (t if t is None else t - camera.offset for t in span)
            changes = {"camera": camera.name, "start": start, "end": end}
            zones.append(row.zone.model_copy(update=changes))
    return zones


def check_all_used(path: Path, batch: Iterable[CaseCameras]) -> None:
    """Rejects a row for a case or camera that is nowhere in the batch."""
    unused = read_rows(path)
    cases: list[str] = []
    known: dict[str, Camera] = {}
    for names, cameras in batch:
        cases += names
        known |= by_any_name(cameras)
        unused = [r for r in unused if not (r.applies_to(names) and r.match_cameras(cameras))]
        if not unused:
            return
    if stray := next((row for row in unused if not row.applies_to(cases)), None):
        hint = sheets.suggest_name(stray.case, cases)
        raise InputError(f"{path}, line {stray.line}: there is no case {stray.case[:40]!r}. {hint}")
    # A row that names a case is checked with that case, which may merely be unreadable.
    if known and (stray := next((row for row in unused if not row.case), None)):
        raise _unknown_camera_error(path, stray, known)


def _unknown_camera_error(path: Path, row: ZoneRow, known: Collection[str]) -> InputError:
    name = row.zone.camera
    hint = "Save it as CSV UTF-8." if "\ufffd" in name else sheets.suggest_name(name, known)
    return InputError(f"{path}, line {row.line}: there is no camera {name[:40]!r}. {hint}")


def read_rows(path: Path) -> list[ZoneRow]:
    sheet = sheets.read_sheet(path, _REQUIRED, _OPTIONAL, strict=False, usual=_EXAMPLE_HEADER)
    _check_headings(path, sheet)
    if len(sheet.rows) > MAX_ROWS:
        raise InputError(f"{path}: has over {MAX_ROWS} zones. Join some into larger ones.")
    decimals, found = plain_text.DecimalMarks(path), []
    for line, cells in sheet.rows:
        for name in _NUMERIC_COLUMNS:
            if sheet.separator != "," or "," in cells[name]:
                cells[name] = decimals.normalize(cells[name], line)
        try:
            box, (start, end) = _parse_box(cells, sheet), sheets.parse_span(cells, sheet)
            if end is not None and end <= (start or 0):
                raise ValueError("the end is not after the start. Leave it empty for no end.")
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
        kind = _parse_kind(cells["kind"])
        zone = kind(camera=cells["camera"], box=box, start=start, end=end, label=cells["label"])
        found.append(ZoneRow(line, cells["case"], zone))
    decimals.check_unambiguous()
    return found


def _check_headings(path: Path, sheet: sheets.Sheet) -> None:
    for size, corner in (("w", "x2"), ("h", "y2")):
        if not {size, corner} & sheet.headings.keys():
            raise InputError(
                f"{path}: no column {size!r} or {corner!r}. It needs {_EXAMPLE_HEADER}."
            )
    sheets.check_span_headings(path, sheet)
    if sheet.unused and "camera" not in sheet.headings:
        raise InputError(
            f"{path}: no column 'camera', and {sheet.unused[0][:30]!r} may be meant as that. "
            "Rename it, or add the column, with * for all cameras."
        )


def adjust_for_sync(zone: _Zone, offset: float, clock: SharedClock) -> _Zone:
    """Widens a cover zone, or narrows a keep zone, to hold under both the offset and the sync."""
    # Times may follow the stated offset or the review page's clock, so err toward covering more.
    bounds = (min, max) if isinstance(zone, CoverZone) else (max, min)
    start, end = (
        time if time is None else bound(time, round(float(clock.to_camera(time + offset)), 6))
        for time, bound in zip((zone.start, zone.end), bounds, strict=True)
    )
    return zone.model_copy(update={"start": start, "end": end})


def _parse_kind(cell: str) -> type[_Zone]:
    """Returns the zone's class. An unknown kind is covered: the column may be the user's own."""
    if cell.casefold() not in _KINDS:
        log.warning("A zone's kind is %r, and not cover or keep. It is covered.", cell[:30])
    return _KINDS.get(cell.casefold(), CoverZone)


def _fold_name(name: str) -> str:
    return plain_text.nfc(name).casefold()


def _parse_box(cells: dict[str, str], sheet: sheets.Sheet) -> Box:
    def pixels(name: str) -> float:
        if not plain_text.is_number(cells[name]) or abs(float(cells[name])) > MAX_COORDINATE:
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
