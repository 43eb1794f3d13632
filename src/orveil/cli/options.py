"""The options that several commands share."""

import inspect
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Option

from orveil.cli import defaults
from orveil.core import settings
from orveil.core.errors import InputError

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
    float | None,
    Option(metavar="X", help="Scale the covers' sides by 0.5 to 4: 1, unless stated."),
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
    bool, Option("--full-precision", help="No int8 on a CPU, and no half precision on a GPU.")
]
KeepAudio = Annotated[
    bool, Option("--keep-audio/--no-keep-audio", help="Keep the sound. Voices are not hidden.")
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
Settings = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="A TOML file of options. Those given here come first.",
        is_eager=True,
        callback=defaults.from_file,
    ),
]

# Groups of options: each one's name, type and default.
_Group = Mapping[str, tuple[Any, Any]]
LOOK: _Group = {
    "region": (Region, None),
    "style": (Style, None),
    "color": (Color, None),
    "margin": (Margin, None),
}
ENCODING: _Group = {"codec": (Codec, None), "quality": (Quality, None), "preset": (Preset, None)}
MODELS: _Group = {"device": (Device, None), "detector": (Detector, None), "pose": (Pose, None)}
TIMING: _Group = {"fps": (Fps, None), "offset": (Offset, None)}
SPAN: _Group = {"start": (Start, None), "end": (End, None)}
GRID: _Group = {"grid": (Grid, None)}
WORK: _Group = {"work": (Work, None)}
SITE: _Group = {"site": (Site, None)}
ZONES: _Group = {"zones": (Zones, None)}
SOUND: _Group = {"keep_audio": (KeepAudio, False)}
PRECISION: _Group = {"full_precision": (FullPrecision, False)}
DETECTIONS: _Group = {"detections": (Detections, None)}
ANY_RUN: _Group = {
    **LOOK,
    **ZONES,
    "neutral_names": (NeutralNames, False),
    **SITE,
    **MODELS,
    "smallest_head": (SmallestHead, None),
}
VIDEO_RUN: _Group = {
    **ANY_RUN,
    **SOUND,
    **ENCODING,
    **PRECISION,
    "every_frame": (EveryFrame, False),
    "tracking": (Tracking, True),
    "cross_view": (CrossView, True),
    "association": (Association, settings.Association.MIXTURE),
    "appearance": (Appearance, None),
    "paper": (Paper, False),
}

_Command = TypeVar("_Command", bound=Callable[..., None])


def taking(*groups: _Group) -> Callable[[_Command], _Command]:
    """Gives a command these options and `--settings`. They arrive in its `**given`."""
    shared = {name: option for group in groups for name, option in group.items()}
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind)
        for name, (kind, default) in (shared | {"settings": (Settings, None)}).items()
    ]

    def extended(command: _Command) -> _Command:
        *own, _ = inspect.signature(command).parameters.values()
        command.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        command.__annotations__ = {one.name: one.annotation for one in (*own, *added)}
        return command

    return extended


def size(text: str) -> tuple[int, int]:
    if not (sides := re.fullmatch(r"\s*([1-9]\d{0,4})\s*[xX\u00d7]\s*([1-9]\d{0,4})\s*", text)):
        raise InputError(f"Bad size {text!r}: write it as WxH, such as 1920x1080.")
    return int(sides[1]), int(sides[2])


def timing(given: Mapping[str, Any]) -> settings.Timing:
    pairs = [offset.rpartition("=") for offset in given.get("offset") or []]
    for name, equals, seconds in pairs:
        if not name:
            raise InputError(f"Bad offset {equals + seconds!r}: write it as NAME=SECONDS.")
    offsets = {name: seconds for name, _, seconds in pairs}
    return settings.chosen(settings.Timing, {**given, "offsets": offsets})
