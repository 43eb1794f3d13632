"""What the user asked of a batch, in a form that can be sent to another process."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orveil.batch.case import Case
from orveil.core.errors import InputError
from orveil.core.files import sha256
from orveil.core.frame import Perception
from orveil.core.settings import Layout, Timing, chosen
from orveil.media import decoding
from orveil.pipeline import paper, runs
from orveil.release.output import OutputFolder
from orveil.site import stored
from orveil.work.folder import result_key

_MODELS = ("detector", "pose", "appearance")


@dataclass(frozen=True)
class Request:
    """`settings` names all the options that decide a result. Every path is absolute."""

    archive: Path
    output: Path
    work: Path
    given: Mapping[str, Any]
    models: Callable[[], Perception]
    timing: Timing
    layout: Layout
    settings: str

    @staticmethod
    def of(archive: Path, given: Mapping[str, Any], timing: Timing) -> "Request":
        """`given`: as for `runs.Job.of`, with `depth` and `redo_signed`."""
        if not archive.exists():
            raise InputError(f"{archive}: no such folder or case list. Check the path.")
        if archive.is_file() and archive.suffix.lower() in decoding.SUFFIXES:
            raise InputError(f"{archive}: a video. For one recording, use `orveil anonymize`.")
        if archive.is_file() and given.get("depth"):
            raise InputError("--depth is for a folder. With a case list, leave it out.")
        given = paper.options({**given, **_local_files(given)})
        job = runs.Job.of(given)
        output, work = job.output.resolve(), job.work.resolve()
        OutputFolder(output, work).check([])
        for own in (output, work):
            if archive.resolve().is_relative_to(own):
                raise InputError(f"{archive}: lies inside {own}. Choose another -o or --work.")
        if job.zones and not job.zones.is_file():
            raise InputError(f"{job.zones}: no such file. Check the path.")
        layout = chosen(Layout, {**given, **({"neutral_names": True} if archive.is_file() else {})})
        settings = _settings_key(job, given, timing, layout)
        place = archive.resolve() if archive.is_dir() else archive.absolute()
        return Request(place, output, work, given, job.models, timing, layout, settings)

    @property
    def depth(self) -> int | None:
        return self.given.get("depth")

    @property
    def redo_signed(self) -> bool:
        return bool(self.given.get("redo_signed"))

    def names_of(self, case: Case) -> tuple[str, ...]:
        """By which a zone may call it: as in the output, and as in the archive."""
        origin = Path(case.origin)
        inside = [origin.relative_to(self.archive)] if origin.is_relative_to(self.archive) else []
        return case.name, *(path.as_posix() for path in inside)

    @property
    def files(self) -> list[Path]:
        """Those that the options name."""
        return list(_local_files(self.given).values())


def _local_files(given: Mapping[str, Any]) -> dict[str, Path]:
    models = {name: Path(given[name]).expanduser() for name in _MODELS if given.get(name)}
    paths = {n: p for n, p in models.items() if p.is_file() or (p.is_dir() and _is_model(p))}
    paths |= {name: Path(given[name]) for name in ("site", "zones") if given.get(name)}
    return {name: path.absolute() for name, path in paths.items()}


def _is_model(folder: Path) -> bool:
    return (folder / "config.json").is_file()


def _settings_key(job: runs.Job, given: Mapping[str, Any], timing: Timing, layout: Layout) -> str:
    """Without defaults, so that an option which a later orveil adds changes no key."""
    files = _local_files(given)
    chosen = {name: given[name] for name in _MODELS if given.get(name)}
    chosen |= {name: _contents(files[name]) for name in _MODELS if name in files}
    if job.zones:
        chosen["zones"] = sha256(job.zones)
    if job.site:
        chosen["site"] = sha256(files["site"] / stored.MANIFEST)
    records = (job.look, job.analysis, timing, layout)
    stated = [record.model_dump(exclude_defaults=True) for record in records]
    return result_key(stated, job.keep_audio, chosen)


def _contents(model: Path) -> list[tuple[str, int, int]]:
    files = sorted(model.iterdir()) if model.is_dir() else [model]
    return [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
