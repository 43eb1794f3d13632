"""`anonymize` and its `Result`: one recording, from files to an output folder."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import Any, TypeGuard

from orveil.core.errors import InputError
from orveil.core.progress import Progress
from orveil.core.settings import (
    AnalysisSettings,
    LayoutSettings,
    ModelSettings,
    RenderSettings,
    RunSettings,
    TimingSettings,
    validate,
)

_Path = str | PathLike[str]
_DEFAULT = RunSettings()


@dataclass(frozen=True, kw_only=True)
class Result:
    """The paths and notices of a finished run.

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
    region: str = _DEFAULT.render.region.value,
    style: str = _DEFAULT.render.style.value,
    color: str = _DEFAULT.render.color,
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
    tracking: bool = _DEFAULT.analysis.tracking,
    cross_view: bool = _DEFAULT.analysis.cross_view,
    association: str = _DEFAULT.analysis.association.value,
    site: _Path | None = None,
    start: float | str | None = None,
    end: float | str | None = None,
    codec: str = _DEFAULT.render.codec.value,
    quality: int = _DEFAULT.render.quality,
    preset: str = _DEFAULT.render.preset.value,
    full_precision: bool = False,
    zones: _Path | None = None,
    grid: str | None = None,
    neutral_names: bool = False,
    margin: float = _DEFAULT.render.margin,
    paper: bool = False,
    hide: str | Collection[str] = (),
    roles: Mapping[str, str] | None = None,
) -> Result:
    """Covers the people in one recording, given as video files or folders of numbered pictures.

    An inner list holds one camera's consecutive files. The options are those of `orveil anonymize`.
    Raises `InputError` for a bad path or option, `OSError` if the disk fails, and `OrveilError`
    otherwise. A second call resumes where the first stopped.
    """
    from orveil.core.files import REPORT_FILE  # here, so that `import orveil` is quick
    from orveil.io.media import inputs
    from orveil.runners import offline

    def path(value: _Path | None, name: str) -> Path | None:
        return None if value is None or value == "" else as_path(value, name)

    # fmt: off
    settings = RunSettings(
        ModelSettings(model_name(detector, "detector"), model_name(pose, "pose"),
                      model_name(appearance, "appearance"), device=device),
        validate(AnalysisSettings, every_frame=every_frame, smallest_head=smallest_head,
                 tracking=tracking, cross_view=cross_view, association=association,
                 full_precision=full_precision),
        validate(RenderSettings, region=region, style=style, color=color, codec=codec,
                 quality=quality, preset=preset, margin=margin, hide=hide),
        validate(TimingSettings, fps=fps, offsets=offsets, start=start, end=end),
        validate(LayoutSettings, grid=grid, neutral_names=neutral_names, roles=roles),
        path(work, "work"), path(site, "site"), path(detections, "detections"),
        path(zones, "zones"), keep_audio, paper,
    )
    # fmt: on
    job = offline.OfflineJob.create(as_path(output, "output"), settings)
    paths = [
        [as_path(part, "cameras") for part in one] if _is_several(one) else as_path(one, "cameras")
        for one in (cameras if _is_several(cameras) else [cameras])
    ]
    loaded = inputs.load_cameras(paths, settings.timing, settings.layout)
    report = offline.run_recording(loaded, job, Progress())
    return Result(
        cameras={camera.name: job.output / camera.output for camera in report.cameras},
        report=job.output / REPORT_FILE,
        work=job.work,
        notices=tuple(report.notices),
    )


def _is_several(value: object) -> TypeGuard[Iterable[Any]]:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | PathLike)


def model_name(value: _Path | None, name: str) -> str | None:
    return None if value is None or value == "" or not as_path(value, name) else fspath(value)


def as_path(value: Any, name: str) -> Path:
    try:
        return Path(value)
    except TypeError:
        problem = f"{name} takes paths, and not {type(value).__name__}."
        raise InputError(f"{problem} Frames must be saved to files.") from None
