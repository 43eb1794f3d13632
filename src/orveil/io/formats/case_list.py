"""Reads a CSV case list: `pseudonym,file` and maybe `start,end,camera,role,offset,case,note`."""

import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

from orveil.core.errors import InputError
from orveil.core.records import Role
from orveil.io.formats import plain_text, sheets

_REQUIRED = ("pseudonym|alias|study id", "file|files|path|paths|folder|video|videos|file name")
_CASE_COLUMN = "case|case id|patient|patient id|patient name|name"
_NOTE_COLUMN = "note|notes|comment|comments"
_OPTIONAL = (*sheets.SPAN_COLUMNS, "camera", "role|roles", "offset", _CASE_COLUMN, _NOTE_COLUMN)
_LIKE_ROLE = re.compile(r"(?=.*role).*(cam|stream|video|view|file|source)", re.IGNORECASE)
_MAX_PSEUDONYM_LENGTH = 60
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|(com|lpt)[\d¹²³]) *(\..*)?", re.IGNORECASE)
_NO_VALUE = {"na", "nan", "none", "null", "true", "false"}  # what programs write in an empty cell
_NO_ROLE = {*_NO_VALUE, "-", "n/a", "#n/a"} - {"true", "false"}


@dataclass
class CaseInput:
    """The consecutive files of a named `camera`, or else a single file or folder."""

    files: list[Path]
    camera: str
    offset: float | None
    role: Role | None = None


@dataclass
class ListedCase:
    """A case whose first row is at `line`. `case` is the hospital's name, which is sensitive.

    `roles` holds those that were written as NAME=ROLE, by `name_key`.
    """

    pseudonym: str
    line: int
    case: str = ""
    start: float | None = None
    end: float | None = None
    entries: list[CaseInput] = field(default_factory=list)
    roles: dict[str, Role] = field(default_factory=dict)


def name_key(camera: str) -> str:
    """Returns a camera's name in the form in which it is compared."""
    return " ".join(unicodedata.normalize("NFKC", camera).split()).casefold().rstrip(".")


def read(path: Path, reserved: Collection[str] = ()) -> list[ListedCase]:
    """Returns a case for each pseudonym. Paths are relative to the list's folder."""
    cases: dict[str, ListedCase] = {}
    sheet = _load_sheet(path)
    for line, cells in sheet.rows:
        try:
            pseudonym = _parse_pseudonym(cells, reserved)
            case = cases.setdefault(pseudonym.casefold(), ListedCase(pseudonym, line))
            if case.pseudonym != pseudonym:
                raise ValueError(
                    f"the pseudonym {pseudonym!r} differs from {case.pseudonym!r}, in line "
                    f"{case.line}, only by capitals. Write both alike, or change one."
                )
            _add_case_fields(case, cells, sheets.parse_span(cells, sheet))
            _add_files(case, cells, path.absolute().parent)
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
    return list(cases.values())


def _load_sheet(path: Path) -> sheets.Sheet:
    """Reads the list with decimal commas as points, and allows the hospital's own columns."""
    sheet = sheets.read_sheet(path, _REQUIRED, _OPTIONAL, strict=False, repeatable=("case", "note"))
    sheets.check_span_headings(path, sheet)
    if "role" not in sheet.headings and (like := next(filter(_LIKE_ROLE.match, sheet.unused), "")):
        raise InputError(f"{path}: the column {like[:30]!r} is not understood. Call it 'role'.")
    if not sheet.rows:
        raise InputError(f"{path}: has no cases below its header. Add some.")
    decimals = plain_text.DecimalMarks(path)
    for (line, cells), name in product(sheet.rows, ("start", "end", "duration", "offset")):
        cell = cells[name] = cells[name].replace("\u2212", "-")
        if sheet.separator != "," or "," in cell:
            cells[name] = decimals.normalize(cell, line)
    decimals.check_unambiguous()
    return sheet


def _parse_pseudonym(cells: dict[str, str], reserved: Collection[str]) -> str:
    name = plain_text.nfc(cells["pseudonym"])
    if not name or name.casefold() in _NO_VALUE:
        raise ValueError("there is no pseudonym. Give one in every row.")
    if not re.fullmatch(r"[^\W_]([\w .-]*\w)?", name) or len(name) > _MAX_PSEUDONYM_LENGTH:
        raise ValueError(
            f"the pseudonym {name[:30]!r} cannot name a folder. Use up to {_MAX_PSEUDONYM_LENGTH} "
            "letters and digits, with - _ . or spaces between them."
        )
    if _WINDOWS_DEVICE.fullmatch(name) or name.casefold() in reserved:
        raise ValueError(f"Windows or orveil reserves the name {name!r}. Choose another pseudonym.")
    if f" {name.casefold()} " in f" {cells['case'].casefold()} ":
        raise ValueError(f"the pseudonym {name!r} is the case's own name. Choose another.")
    return name


def _add_case_fields(
    case: ListedCase, cells: dict[str, str], span: tuple[float | None, ...]
) -> None:
    """Merges a row's span and case name into its case. One row may state them for all."""
    times = {name: t for name, t in zip(("start", "end"), span, strict=True) if t is not None}
    real_name = " ".join(plain_text.nfc(cells["case"]).split())  # pasted names differ in spaces
    for name, value in (times | ({"case": real_name} if real_name else {})).items():
        if getattr(case, name) not in (None, "", value):
            raise ValueError(
                f"{case.pseudonym} has another {name} in an earlier row. "
                "Make them agree, or give this row a pseudonym of its own."
            )
        setattr(case, name, value)
    if case.end is not None and case.end <= (case.start or 0):
        raise ValueError("the end is not after the start. Leave it empty for no end.")


def _add_files(case: ListedCase, cells: dict[str, str], folder: Path) -> None:
    camera, offset = name_key(cells["camera"]), _parse_offset(cells["offset"])
    files = list(_parse_files(cells["file"], folder))
    roles = _add_roles(case, cells["role"], len(files), is_one_camera=bool(camera))
    for file, role in zip(files, roles, strict=True):
        if any(file in entry.files for entry in case.entries):
            raise ValueError(f"{case.pseudonym} has the file {file.name!r} twice. Delete one.")
        entry = next((one for one in case.entries if camera and one.camera == camera), None)
        if not entry:
            case.entries.append(CaseInput([file], camera, offset, role))
        elif offset not in (None, entry.offset):
            raise ValueError("a camera has one offset. Give it in the row of its first file.")
        elif role and entry.role not in (None, role):
            raise ValueError(f"the camera {camera!r} is given two roles. Give it one.")
        else:
            entry.files.append(file)
            entry.role = entry.role or role


def _add_roles(case: ListedCase, cell: str, files: int, is_one_camera: bool) -> list[Role | None]:
    """Adds each NAME=ROLE to the case, and returns the role that each of the row's files has."""
    parts = [part.strip(' "') for part in re.split(r"[;|,\n]", cell)]
    bare: list[Role | None] = []
    for name, equals, text in (part.rpartition("=") for part in parts if part):
        if not equals:
            bare.append(None if text.casefold() in _NO_ROLE else _parse_role(text))
        elif case.roles.setdefault(name_key(name), role := _parse_role(text)) is not role:
            raise ValueError(f"the camera {name.strip()!r} is given two roles. Give it one.")
    if len(bare) == files:
        return bare
    if not bare or (len(bare) == 1 and (is_one_camera or bare[0] in (None, Role.ROOM))):
        return (bare or [None]) * files
    raise ValueError(
        "the roles and the files differ in number. Give a role for each file, in their order, "
        "or write NAME=ROLE."
    )


def _parse_role(text: str) -> Role:
    try:
        return Role(text.strip().casefold())
    except ValueError:
        raise ValueError(
            f"the role is {text[:30]!r}. Give room, screen or endoscope, or rename the column "
            "if it means something else."
        ) from None


def _parse_offset(text: str) -> float | None:
    if text and not plain_text.is_number(text):
        raise ValueError(f"offset is {text[:30]!r}. Give a plain number of seconds.")
    return float(text) if text else None


def _parse_files(cell: str, folder: Path) -> Iterator[Path]:
    if "\ufffd" in cell:
        raise ValueError("the file's name has letters that are not UTF-8. Save it as CSV UTF-8.")
    parts = [cell] if _exists(_resolve_path(cell, folder)) else re.split(r"[;|\n]", cell)
    if not (named := [part for part in parts if part.strip(' "')]):
        raise ValueError("there is no file. Name one, or delete the row.")
    return (_resolve_path(part, folder) for part in named)


def _resolve_path(text: str, folder: Path) -> Path:
    """Finds a pasted path: Windows adds quotes and backslashes, and macOS decomposes accents."""
    plain = text.strip().strip('"').replace("\\", "/")
    spellings = [text, *plain_text.unicode_forms(plain)]
    return next((folder / one for one in spellings if _exists(folder / one)), folder / plain)


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # too long for a name, or not to be read: that fails this case alone
        return False
