"""A batch's validated options, in a form that can be sent to another process."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from orveil.core.errors import InputError
from orveil.core.files import sha256
from orveil.core.protocols import ContentDetectors
from orveil.core.records import Role
from orveil.core.settings import RunSettings
from orveil.io.media import decoding
from orveil.models import site_store
from orveil.release.output_folder import OutputFolder
from orveil.runners import loading, offline
from orveil.runners.batch.case import Case
from orveil.runners.batch.shards import Shard
from orveil.store.work_folder import result_key


@dataclass(frozen=True)
class BatchRequest:
    """A batch's options, with absolute paths. `settings_key` hashes those that decide a result."""

    archive: Path
    output: Path
    work: Path
    settings: RunSettings
    settings_key: str
    models: loading.ModelLoader
    detectors: Callable[[], ContentDetectors]
    depth: int | None
    redo_signed: bool
    jobs: int | None
    shard: Shard | None

    @staticmethod
    def create(
        archive: Path,
        output: Path,
        settings: RunSettings,
        depth: int | None,
        redo_signed: bool,
        jobs: int | None = None,
        shard: Shard | None = None,
    ) -> "BatchRequest":
        if not archive.exists():
            raise InputError(f"{archive}: no such folder or case list. Check the path.")
        if archive.is_file() and archive.suffix.lower() in decoding.SUFFIXES:
            raise InputError(f"{archive}: a video. For one recording, use `orveil anonymize`.")
        if archive.is_file() and depth:
            raise InputError("--depth is for a folder. With a case list, leave it out.")
        job = offline.OfflineJob.create(output, _with_absolute_paths(settings))
        settings = job.settings
        output, work = job.output.resolve(), job.work.resolve()
        OutputFolder(output, work).check([])
        for folder in (output, work):
            if archive.resolve().is_relative_to(folder):
                raise InputError(f"{archive}: lies inside {folder}. Choose another -o or --work.")
        if settings.zones and not settings.zones.is_file():
            raise InputError(f"{settings.zones}: no such file. Check the path.")
        if archive.is_file():
            neutral = settings.layout.model_copy(update={"neutral_names": True})
            settings = replace(settings, layout=neutral)
        source = archive.resolve() if archive.is_dir() else archive.absolute()
        key = _settings_key(settings)
        device, precise = settings.models.device, settings.analysis.full_precision
        detectors = partial(loading.content_models, device, precise)
        return BatchRequest(
            source, output, work, settings, key, job.models, detectors, depth, redo_signed, jobs,
            shard,
        )  # fmt: skip

    def case_names(self, case: Case) -> tuple[str, ...]:
        """Returns the names that a zone file may use: the case's in the output and the archive."""
        origin = Path(case.origin)
        inside = [origin.relative_to(self.archive)] if origin.is_relative_to(self.archive) else []
        return case.name, *(path.as_posix() for path in inside)

    @property
    def files(self) -> list[Path]:
        """The model, site and zone files that the options name."""
        settings = self.settings
        return [*_local_models(settings).values(), *filter(None, (settings.site, settings.zones))]


def _named_models(settings: RunSettings) -> dict[str, str]:
    return {role: name for role, name in vars(settings.models).items() if name and role != "device"}


def _local_models(settings: RunSettings) -> dict[str, Path]:
    paths = {role: Path(name).expanduser() for role, name in _named_models(settings).items()}
    local = {role: p for role, p in paths.items() if p.is_file() or (p / "config.json").is_file()}
    return {role: path.absolute() for role, path in local.items()}


def _with_absolute_paths(settings: RunSettings) -> RunSettings:
    local = {role: str(path) for role, path in _local_models(settings).items()}
    site, zones = (path and path.absolute() for path in (settings.site, settings.zones))
    return replace(settings, models=replace(settings.models, **local), site=site, zones=zones)


def _settings_key(settings: RunSettings) -> str:
    """Hashes the options that differ from their defaults, so that a new option changes no key."""
    files: dict[str, object] = dict(_named_models(settings))
    files |= {role: _file_stats(path) for role, path in _local_models(settings).items()}
    if settings.zones:
        files["zones"] = sha256(settings.zones)
    if settings.site:
        files["site"] = sha256(settings.site / site_store.MANIFEST)
    roles = {n: role for n, role in sorted(settings.layout.roles.items()) if role is not Role.ROOM}
    layout = settings.layout.model_copy(update={"roles": roles})
    records = (settings.render, settings.analysis, settings.timing, layout)
    stated = [record.model_dump(exclude_defaults=True) for record in records]
    return result_key(stated, settings.keep_audio, files)


def _file_stats(model: Path) -> list[tuple[str, int, int]]:
    files = sorted(model.iterdir()) if model.is_dir() else [model]
    return [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
