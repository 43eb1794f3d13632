"""The options that several commands share, and their defaults from a `--settings` file."""

import inspect
import os
import re
from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from orveil.cli import terminal
from orveil.core import settings
from orveil.core.errors import InputError
from orveil.core.records import Role
from orveil.io.formats import settings_file
from orveil.io.formats.sheets import suggest_name

_PATH_METAVARS = {"DIR", "FILE", "OUT", "SITE", "WORK"}  # as --help shows them
_MODEL_OPTIONS = {"detector", "pose", "appearance", "student"}
_PRIVACY_OPTIONS = {
    "start",
    "end",
    "zones",
    "hide",
    "role",
}  # ignoring these shows more than the user meant
_BY_CAMERA = {"offset": "SECONDS", "role": "|".join(Role)}  # options typed as NAME=VALUE
_Options = Mapping[str, Any]  # by their long names, without the dashes in front

Output = Annotated[
    Path, Option("--output", "-o", metavar="OUT", help="The folder for the covered files.")
]
Folder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write.")]
Zones = Annotated[
    Path | None, Option(metavar="FILE", help="Places to cover or keep: a CSV of camera,x,y,w,h.")
]
Region = Annotated[
    settings.Region | None,
    Option(case_sensitive=False, help="What to cover: the head, unless stated."),
]
Style = Annotated[
    settings.Style | None,
    Option(case_sensitive=False, help="How: fill, unless stated. The others can be partly undone."),
]
Color = Annotated[str | None, Option(metavar="#RRGGBB", help="The fill: black, unless stated.")]
Margin = Annotated[
    float | None, Option(metavar="X", help="Scale the covers' sides by 0.5 to 4: 1, unless stated.")
]
Work = Annotated[
    Path | None,
    Option(metavar="DIR", help="The work folder, which is sensitive.", show_default="OUT.work"),
]
Site = Annotated[
    Path | None, Option(metavar="DIR", help="Models from `orveil adapt`, for the same cameras.")
]
Device = Annotated[
    str | None, Option(metavar="NAME", help="cpu, cuda or mps.", show_default="the best present")
]
Detector = Annotated[
    str | None,
    Option(metavar="NAME", help="Finds bodies: a name from `orveil models`, a hub id or a path."),
]
Pose = Annotated[
    str | None,
    Option(
        metavar="NAME", help="Finds keypoints: a name from `orveil models`, a hub id or a path."
    ),
]
Appearance = Annotated[
    str | None,
    Option(metavar="NAME", help="Describes people for --association paper: osnet or an ONNX file."),
]
Fps = Annotated[
    float | None,
    Option(metavar="N", help="The rate of picture folders. Without it each picture is a keyframe."),
]
Offset = Annotated[
    list[str] | None,
    Option(metavar="NAME=SECONDS", help="When this camera starts, on the cameras' shared clock."),
]
Start = Annotated[
    str | None, Option(metavar="TIME", help="Leave out what comes before: seconds or H:MM:SS.")
]
End = Annotated[str | None, Option(metavar="TIME", help="Leave out what comes from then on.")]
Codec = Annotated[
    settings.Codec | None, Option(case_sensitive=False, help="For video: h264, unless stated.")
]
Quality = Annotated[
    int | None, Option(metavar="CRF", help="From 1, the best, to 51: 18, unless stated.")
]
Preset = Annotated[
    settings.Preset | None,
    Option(case_sensitive=False, help="Slower makes smaller files: superfast, or ultrafast live."),
]
FullPrecision = Annotated[
    bool, Option("--full-precision", help="No int8, half precision or reuse of unchanged patches.")
]
KeepAudio = Annotated[
    bool, Option("--keep-audio/--no-keep-audio", help="Keep the sound, and voices unless hidden.")
]
Hide = Annotated[
    list[str] | None,
    Option(metavar="LIST", help="What to hide besides heads: any of text,screens,speech."),
]
Roles = Annotated[
    list[str] | None,
    Option(metavar="NAME=ROLE", help="What this camera shows: room, screen or endoscope."),
]
Grid = Annotated[
    str | None, Option(metavar="CxR", help="Split each video into so many cameras, such as 2x2.")
]
NeutralNames = Annotated[
    bool, Option("--neutral-names", help="Name the outputs camera-1, camera-2 and so on.")
]
EveryFrame = Annotated[
    bool, Option("--every-frame", help="Run the networks on all frames, not only on keyframes.")
]
SmallestHead = Annotated[
    float | None,
    Option(metavar="PX", help="Search large frames for heads this small (10 or more). Slower."),
]
Detections = Annotated[
    Path | None,
    Option(metavar="DIR", help="Take the bodies from DIR/<camera>.txt (MOT), with no detector."),
]
Tracking = Annotated[
    bool, Option("--tracking/--no-tracking", help="Recover missed bodies through time.")
]
CrossView = Annotated[
    bool, Option("--cross-view/--no-cross-view", help="Recover them through the other cameras.")
]
Association = Annotated[
    settings.Association,
    Option(case_sensitive=False, help="How cameras are joined. small and paper are Self-MVA."),
]
Paper = Annotated[
    bool, Option("--paper", help="Use the paper's method as nearly as the models allow. Slow.")
]


def load_defaults(context: typer.Context, path: Path | None) -> None:
    """Loads `--settings`. Top-level keys apply to every command, a table such as [live] to one."""
    if path is None:
        return
    commands = context.find_root().command.commands  # type: ignore[attr-defined]
    all_options = {name: _command_options(command) for name, command in commands.items()}
    options = {name: flags for name, flags in all_options.items() if flags}
    content = settings_file.read(path)
    tables = {name: content.pop(name) for name in options if isinstance(content.get(name), dict)}
    anywhere = {key: option for flags in options.values() for key, option in flags.items()}
    top = _normalize_keys(path, content, anywhere, list(options))
    by_command = {n: _normalize_keys(path, table, options[n]) for n, table in tables.items()}
    name = str(context.command.name)
    for key in sorted(_PRIVACY_OPTIONS & top.keys() - options[name].keys()):
        terminal.warn(f"{path}: {key} is not used, since `orveil {name}` has no such option.")
    context.default_map = {
        options[name][key].name: _parse_value(path, key, value, options[name][key], context)
        for key, value in (top | by_command.get(name, {})).items()
        if key in options[name]
    }


def _command_options(command: Any) -> _Options:
    """Returns a command's options by long name, or none if it takes no `--settings`."""
    options = {
        flag.removeprefix("--"): option
        for option in command.params
        for flag in option.opts
        if flag.startswith("--")
    }
    return options if options.pop("settings", None) else {}


def _normalize_keys(
    path: Path, table: dict[str, Any], options: _Options, tables: list[str] | None = None
) -> dict[str, Any]:
    values = {}
    for written, value in table.items():
        key = written.strip().casefold().replace("_", "-").lstrip("-")
        if key not in options:
            known = [*(tables or []), *options] if isinstance(value, dict) else list(options)
            raise InputError(f"{path}: there is no setting {written!r}. {suggest_name(key, known)}")
        if key in values:
            raise InputError(f"{path}: {key} is set twice. Delete one.")
        values[key] = value
    return values


def _parse_value(path: Path, key: str, value: Any, option: Any, context: typer.Context) -> Any:
    if key in _BY_CAMERA and isinstance(value, dict):
        value = [f"{name}={own}" for name, own in value.items()]
    values = value if option.multiple and isinstance(value, list) else [value]
    if any(isinstance(one, dict | list) for one in values):
        raise InputError(f"{path}: {key} takes a single value.")
    typed = [_resolve_path(path, key, settings_file.to_argument(one), option) for one in values]
    try:
        checked = option.process_value(context, typed if option.multiple else typed[0])
    except typer.BadParameter as error:
        raise InputError(f"{path}: bad {key}: {error.message}") from None
    return typed if option.multiple else checked if option.is_flag else typed[0]


def _resolve_path(path: Path, key: str, value: str, option: Any) -> str:
    """Resolves a path relative to the settings file, so that the current folder does not matter."""
    if not value.strip():
        raise InputError(f"{path}: {key} is empty. Give it a value, or delete the line.")
    place = path.parent / os.path.expanduser(value)  # noqa: PTH111, which fails on "~nobody"
    is_path = option.metavar in _PATH_METAVARS or (key in _MODEL_OPTIONS and place.exists())
    return str(place) if is_path and "://" not in value else value


Settings = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="A TOML file of options. Those given here come first.",
        is_eager=True,
        callback=load_defaults,
    ),
]

# Groups of options: each one's name, type and default.
_ANALYSIS = settings.RunSettings().analysis
_Group = Mapping[str, tuple[Any, Any]]
RENDERING: _Group = {
    "region": (Region, None),
    "style": (Style, None),
    "color": (Color, None),
    "margin": (Margin, None),
    "hide": (Hide, None),
}
ENCODING: _Group = {"codec": (Codec, None), "quality": (Quality, None), "preset": (Preset, None)}
MODELS: _Group = {"device": (Device, None), "detector": (Detector, None), "pose": (Pose, None)}
TIMING: _Group = {"fps": (Fps, None), "offset": (Offset, None)}
SPAN: _Group = {"start": (Start, None), "end": (End, None)}
ROLES: _Group = {"role": (Roles, None)}
GRID: _Group = {"grid": (Grid, None)}
WORK: _Group = {"work": (Work, None)}
SITE: _Group = {"site": (Site, None)}
ZONES: _Group = {"zones": (Zones, None)}
SOUND: _Group = {"keep_audio": (KeepAudio, False)}
PRECISION: _Group = {"full_precision": (FullPrecision, False)}
DETECTIONS: _Group = {"detections": (Detections, None)}
ANY_RUN: _Group = {
    **RENDERING,
    **ZONES,
    "neutral_names": (NeutralNames, False),
    **SITE,
    **MODELS,
    "smallest_head": (SmallestHead, None),
}
VIDEO_RUN: _Group = {
    **ANY_RUN,
    **SOUND,
    **ROLES,
    **ENCODING,
    **PRECISION,
    "every_frame": (EveryFrame, False),
    "tracking": (Tracking, _ANALYSIS.tracking),
    "cross_view": (CrossView, _ANALYSIS.cross_view),
    "association": (Association, _ANALYSIS.association),
    "appearance": (Appearance, None),
    "paper": (Paper, False),
}

_Command = Callable[..., None]


def with_options(*groups: _Group) -> Callable[[_Command], _Command]:
    """Gives a command these options and `--settings`. They reach it as its argument `run`."""
    shared = {name: option for group in groups for name, option in group.items()}
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind)
        for name, (kind, default) in (shared | {"settings": (Settings, None)}).items()
    ]

    def extend(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def call(**arguments: Any) -> None:
            flags = {name: arguments.pop(name) for name in shared}
            flags |= {f"{n}s": _parse_pairs(n, flags.pop(n, None) or []) for n in _BY_CAMERA}
            del arguments["settings"]
            command(**arguments, run=settings.RunSettings.from_flags(**flags))

        kept = [one for one in inspect.signature(command).parameters.values() if one.name != "run"]
        call.__signature__ = inspect.Signature([*kept, *added])  # type: ignore[attr-defined]
        call.__annotations__ = {one.name: one.annotation for one in (*kept, *added)}
        return call

    return extend


def parse_size(text: str) -> tuple[int, int]:
    if not (sides := re.fullmatch(r"\s*([1-9]\d{0,4})\s*[xX\u00d7]\s*([1-9]\d{0,4})\s*", text)):
        raise InputError(f"Bad size {text!r}: write it as WxH, such as 1920x1080.")
    return int(sides[1]), int(sides[2])


def _parse_pairs(option: str, texts: list[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for name, equals, value in (text.rpartition("=") for text in texts):
        if not name:
            form = f"NAME={_BY_CAMERA[option]}"
            raise InputError(f"Bad {option} {equals + value!r}: write it as {form}.")
        if option == "role" and values.get(name, value).casefold() != value.casefold():
            raise InputError(f"The camera {name!r} is given two roles. Give it one.")
        values[name] = value
    return values
