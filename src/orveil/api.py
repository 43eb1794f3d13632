"""The front door for Python programs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, TypeGuard

from orveil.core.errors import InputError
from orveil.core.progress import Progress
from orveil.core.settings import Layout, Timing, chosen

_Path = str | PathLike[str]
_PATHS = ("output", "work", "detector", "pose", "appearance", "detections", "site", "zones")


@dataclass(frozen=True, kw_only=True)
class Result:
    """What a run made.

    `cameras`: each camera's covered video or picture folder, by name. `report`: `report.json`.
    `work`: the work folder, which is sensitive. `notices`: what to know before any release.
    """

    cameras: Mapping[str, Path]
    report: Path
    work: Path
    notices: tuple[str, ...]


def anonymize(
    cameras: _Path | Iterable[_Path | Iterable[_Path]],
    output: _Path,
    *,
    region: str = "head",
    style: str = "fill",
    color: str = "#000000",
    work: _Path | None = None,
    device: str | None = None,
    detector: _Path | None = None,
    pose: _Path | None = None,
    appearance: _Path | None = None,
    fps: float | None = None,
    offsets: Mapping[str, float] | None = None,
    keep_audio: bool = False,
    every_frame: bool = False,
    smallest_head: float | None = None,
    detections: _Path | None = None,
    tracking: bool = True,
    cross_view: bool = True,
    association: str = "mixture",
    site: _Path | None = None,
    start: float | str | None = None,
    end: float | str | None = None,
    codec: str = "h264",
    quality: int = 18,
    preset: str = "superfast",
    full_precision: bool = False,
    zones: _Path | None = None,
    grid: str | None = None,
    neutral_names: bool = False,
    margin: float = 1.0,
    paper: bool = False,
) -> Result:
    """Covers the people in one recording, given as video files or folders of numbered pictures.

    An inner list holds one camera's consecutive files. The options are those of `orveil anonymize`.
    Raises `InputError` for a bad path or option, `OSError` if the disk fails, and `OrveilError`
    otherwise. A second call goes on where the first stopped.
    """
    choices = dict(locals())
    from orveil.media import inputs  # here, so that `import orveil` is quick
    from orveil.pipeline import runs
    from orveil.release.report import NAME

    for name in _PATHS:
        if name == "output" or choices[name] is not None:
            _path(choices[name], name)
    job = runs.Job.of(choices)
    paths = [
        [_path(part, "cameras") for part in one] if _is_several(one) else _path(one, "cameras")
        for one in (cameras if _is_several(cameras) else [cameras])
    ]
    found = inputs.cameras(paths, chosen(Timing, choices), chosen(Layout, choices))
    report = runs.run(found, job, Progress())
    return Result(
        cameras={camera.name: job.output / camera.output for camera in report.cameras},
        report=job.output / NAME,
        work=job.work,
        notices=tuple(report.notices),
    )


def _is_several(value: object) -> TypeGuard[Iterable[Any]]:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | PathLike)


def _path(value: Any, name: str) -> Path:
    try:
        return Path(value)
    except TypeError:
        raise InputError(
            f"{name} takes paths, and not {type(value).__name__}. Frames must be saved to files."
        ) from None
