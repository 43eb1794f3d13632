"""Fixed rectangles, as CSV: `camera,x,y,w,h`, and perhaps `start,end,label,kind`."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from orveil.core.errors import InputError
from orveil.core.records import Box, Camera, by_any_name
from orveil.core.shared_clock import SharedClock
from orveil.corrections.marks import Keep, Zone
from orveil.formats import numbers, sheets, spelling
from orveil.formats.mot import MOST_PIXELS

log = logging.getLogger("orveil")

MOST_ROWS = 1000

_REQUIRED = ("camera", "x|left", "y|top", "w|width", "h|height")
_OPTIONAL = ("start", "end", "label", "kind")
_KINDS: dict[str, type[Zone | Keep]] = {"": Zone, "cover": Zone, "keep": Keep}


def read(path: Path, cameras: Sequence[Camera]) -> list[Zone | Keep]:
    """The file's times are on the shared clock, and a zone's are its camera's own."""
    sheet = sheets.read(path, _REQUIRED, _OPTIONAL, strict=False)
    if len(sheet.rows) > MOST_ROWS:
        raise InputError(f"{path}: has over {MOST_ROWS} zones. Join some into larger ones.")
    if not sheet.rows:
        log.warning("%s: holds no zone. Those of any earlier file are no longer covered.", path)
    marks, zones = numbers.DecimalMarks(path), []
    for line, cells in sheet.rows:
        for name in (*"xywh", "start", "end"):
            if sheet.separator != "," or "," in cells[name]:
                cells[name] = marks.with_point(cells[name], line)
        try:
            box, (start, end), kind = _box(cells), _span(cells), _kind(cells["kind"])
            for camera in _named(cells["camera"], cameras):
                _check_within(box, camera)
                first, last = (t if t is None else t - camera.offset for t in (start, end))
                zones.append(
                    kind(camera=camera.name, box=box, start=first, end=last, label=cells["label"])
                )
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
    marks.check_settled()
    return zones


def on_both_clocks(zone: Zone | Keep, given: float, found: SharedClock) -> Zone | Keep:
    """Its times may be by the `given` offset, or from the review page, which has the one found."""
    # Either way the error is toward covering more.
    bounds = (min, max) if isinstance(zone, Zone) else (max, min)
    start, end = (
        time if time is None else bound(time, round(float(found.own(time + given)), 6))
        for time, bound in zip((zone.start, zone.end), bounds, strict=True)
    )
    return zone.model_copy(update={"start": start, "end": end})


def tell_of_late(zones: Sequence[Zone | Keep], seconds: Mapping[str, float]) -> None:
    """`seconds`: each camera's last frame. A spreadsheet saves a typed 1:30 as 01:30:00."""
    if late := [zone for zone in zones if (zone.start or 0) > seconds[zone.camera]]:
        log.warning(
            "Zones that start after the end of %s cover nothing: %d. Are their times H:MM:SS?",
            *(late[0].camera, sum(zone.camera == late[0].camera for zone in late)),
        )


def _kind(cell: str) -> type[Zone | Keep]:
    """Files may have had a column `kind` of the user's own. Such a zone is covered, as it was."""
    if cell.casefold() not in _KINDS:
        log.warning("A zone's kind is %r, and not cover or keep. It is covered.", cell[:30])
    return _KINDS.get(cell.casefold(), Zone)


def _named(name: str, cameras: Sequence[Camera]) -> Sequence[Camera]:
    if name in ("", "*"):
        return cameras
    known = by_any_name(cameras)
    for spell in (str, lambda text: spelling.composed(text).casefold()):
        if found := [camera for own, camera in known.items() if spell(own) == spell(name)]:
            return found[:1]
    cure = "Save it as CSV UTF-8." if "\ufffd" in name else sheets.suggestion(name, known)
    raise ValueError(f"there is no camera {name[:40]!r}. {cure}")


def _box(cells: dict[str, str]) -> Box:
    for name in "xywh":
        if not numbers.is_number(cells[name]) or abs(float(cells[name])) > MOST_PIXELS:
            stated = repr(cells[name][:30]) if cells[name] else "empty"
            raise ValueError(f"{name} is {stated}. Give a plain number of pixels.")
    x, y, width, height = (float(cells[name]) for name in "xywh")
    if min(width, height) <= 1:
        raise ValueError(f"the zone is {width:g} by {height:g}. Give w and h in pixels, above 1.")
    return x, y, x + width, y + height


def _check_within(box: Box, camera: Camera) -> None:
    if box[0] >= camera.width or box[1] >= camera.height or min(box[2:]) <= 0:
        raise ValueError(
            f"the zone lies outside the {camera.width}x{camera.height} picture of {camera.name}. "
            "x and y are its top left corner, in pixels."
        )


def _span(cells: dict[str, str]) -> tuple[float | None, float | None]:
    start, end = (sheets.seconds(n, cells[n]) if cells[n] else None for n in ("start", "end"))
    if end is not None and end <= (start or 0):
        raise ValueError("the end is not after the start. Leave it empty for no end.")
    return start, end
