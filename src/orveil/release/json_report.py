"""Builds `report.json`. It is released, so it holds no path, picture or keypoint."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field

from orveil.core.files import REPORT_FILE, sha256
from orveil.core.records import DoubtKind, ModelRecord, Record, Role
from orveil.core.settings import (
    MIN_HEAD_SIZE,
    AnalysisSettings,
    Hide,
    Region,
    RenderSettings,
    Style,
)
from orveil.core.tables import Category, Covers, Origin, Routes, Tracks
from orveil.core.timing import OffsetKnots
from orveil.release.history import SignOff, SignOffRecord
from orveil.store.camera_results import CameraResults
from orveil.store.documents import WorkManifest

_SET_BY_SIGN_OFF = {"reviewed", "sign_off", "doubts"}
_MOSTLY_COVERED = 0.5  # share of a picture


@dataclass
class CoverStats:
    """Running totals of how much of one camera's frames is covered."""

    frames: int = 0
    frames_covered: int = 0
    frames_in_doubt: int = 0
    frames_mostly_covered: int = 0
    summed_share: float = 0.0
    has_people: bool = False  # or a reviewer's cover
    by_category: Counter[int] = field(default_factory=Counter)  # frames
    seconds_silenced: float | None = None  # None if it has no sound

    def add(self, covers: Covers, share: float) -> None:
        self.frames += 1
        self.frames_covered += share > 0
        self.frames_in_doubt += bool(covers.doubtful.any())
        kinds = set(covers.category.tolist())
        is_meant = covers.edit.any() or Category.OUTSIDE_BODY in kinds
        self.frames_mostly_covered += share > _MOSTLY_COVERED and not is_meant
        self.has_people |= share > 0 and bool(kinds - {Category.TEXT, Category.SCREEN})
        self.by_category.update(kinds)
        self.summed_share += share


class BodyCounts(Record):
    """Counts of body boxes at keyframes, by origin."""

    detected: int = 0
    recovered_by_tracking: int = 0
    filled_in: int = 0
    recovered_across_views: int = 0
    placed_from_other_views: int = 0
    rejected: int = 0


class CrossViewReport(Record):
    """The released part of a `CameraSync`."""

    offset: float
    slips: OffsetKnots = ()
    partners: list[str]
    moved_at: list[float]


class KeyframesByModel(Record):
    """Counts of keyframes, by the `Route` that they took."""

    student: int
    site: int
    general: int


class CameraReport(Record):
    """Of the last four fields, each is None where that was not sought, or there is no sound."""

    name: str
    role: Role = Role.ROOM
    output: str
    width: int
    height: int
    offset: float
    start: float = 0.0
    seconds: float
    frames: int
    frames_cut: int = 0
    keyframes: int
    smallest_head: float
    bodies: BodyCounts
    cross_view: CrossViewReport | None = None
    answered_by: KeyframesByModel | None = None
    frames_covered: int
    frames_in_doubt: int
    frames_mostly_covered: int = 0
    share_covered: float
    frames_with_text: int | None = None
    frames_with_screens: int | None = None
    frames_outside_body: int | None = None
    seconds_silenced: float | None = None


class DoubtEntry(Record):
    camera: str
    kind: DoubtKind
    start: float
    end: float


class DoubtSummary(Record):
    """Counts of doubts. `first` lists the open ones of highest weight."""

    open: int = 0
    closed: int = 0
    first: list[DoubtEntry] = Field(default_factory=list)


class ReviewSummary(Record):
    """What corrections and doubts add to a report."""

    doubts: DoubtSummary
    edits: dict[str, int]
    notices: list[str]


class ReleaseReport(Record):
    """The content of `report.json`. `files`: each released file's SHA-256, by relative path."""

    format: Literal["orveil-report"] = "orveil-report"
    version: int = 1
    orveil: str
    reviewed: bool = False
    sign_off: SignOff | None = None
    doubts: DoubtSummary = DoubtSummary()
    edits: dict[str, int] = Field(default_factory=dict)
    look: RenderSettings
    analysis: AnalysisSettings
    keep_audio: bool
    models: dict[str, ModelRecord]
    notices: list[str]
    cameras: list[CameraReport]
    files: dict[str, str]


def digest(text: bytes) -> str:
    """Hashes a report, and so the files that it lists, ignoring what a sign-off changes."""
    content = {key: part for key, part in json.loads(text).items() if key not in _SET_BY_SIGN_OFF}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def with_review(text: bytes, sign_off: SignOff | None, doubts: DoubtSummary | None) -> bytes:
    """Returns a report with this sign-off or with none, and with these doubts if given."""
    changes = {
        "reviewed": bool(sign_off),
        "sign_off": sign_off and sign_off.model_dump(mode="json"),
    }
    if doubts:
        changes["doubts"] = doubts.model_dump(mode="json")
    return json.dumps(json.loads(text) | changes, indent=1, ensure_ascii=False).encode()


class ReviewClaims(Record):
    """What a report says of its review, whatever its version."""

    reviewed: bool = False
    sign_off: SignOff | None = None
    doubts: DoubtSummary = DoubtSummary()
    digest: str
    files: dict[str, str]

    @property
    def is_signed(self) -> bool:
        return self.reviewed or self.sign_off is not None

    def repeats(self, record: SignOffRecord) -> bool:
        """Returns whether the report claims this sign-off, even if it was changed in other ways."""
        same_files = self.digest == record.report or self.files == record.files
        claimed = self.sign_off
        return bool(same_files and claimed and (claimed.by, claimed.at) == (record.by, record.at))


def read_claims(output: Path) -> ReviewClaims | None:
    try:
        text = (output / REPORT_FILE).read_bytes()
        return ReviewClaims.model_validate(json.loads(text) | {"digest": digest(text)})
    except (OSError, ValueError, AttributeError, TypeError):
        return None


def build_report(
    manifest: WorkManifest,
    all_results: list[CameraResults],
    coverage: list[CoverStats],
    review: ReviewSummary,
    sound: bool,
    media: Path,
) -> ReleaseReport:
    cameras = [_camera_report(*pair, manifest) for pair in zip(all_results, coverage, strict=True)]
    faults = [f"{r.camera.name}: {notice}" for r in all_results for notice in r.timeline.notices]
    faults += next((results.sync.notices for results in all_results if results.sync), [])
    pairs = zip(cameras, coverage, strict=True)
    empty = [c.name for c, stats in pairs if c.role is Role.ROOM and not stats.has_people]
    warnings = _warnings(manifest.look, sound, cameras, empty)
    has_video = any(results.camera.kind == "video" for results in all_results)
    if Hide.SPEECH in manifest.look.hide and has_video and not sound:
        warnings.append("All sound is dropped. --keep-audio would keep what is not speech.")
    files = sorted(path for path in media.rglob("*") if path.is_file())
    return ReleaseReport(
        orveil=version("orveil"),
        doubts=review.doubts,
        edits=review.edits,
        look=manifest.look,
        analysis=manifest.analysis,
        keep_audio=sound,
        models=manifest.models,
        notices=[*manifest.notices, *faults, *warnings, *review.notices],
        cameras=cameras,
        files={path.relative_to(media).as_posix(): sha256(path) for path in files},
    )


def _camera_report(
    results: CameraResults, stats: CoverStats, manifest: WorkManifest
) -> CameraReport:
    camera = results.camera

    def frames_with(stage: str, category: int) -> int | None:
        return stats.by_category[category] if stage in results else None

    return CameraReport(
        **camera.model_dump(
            include={"name", "role", "output", "width", "height", "offset", "start"}
        ),
        **results.timeline.model_dump(include={"seconds", "keyframes"}),
        frames=stats.frames,
        frames_cut=results.timeline.frames - stats.frames,
        smallest_head=manifest.analysis.smallest_head_in(camera),
        bodies=_count_bodies(results),
        cross_view=CrossViewReport(**sync.model_dump()) if (sync := results.sync) else None,
        answered_by=_count_by_model(results) if "site" in manifest.models else None,
        frames_covered=stats.frames_covered,
        frames_in_doubt=stats.frames_in_doubt,
        frames_mostly_covered=stats.frames_mostly_covered,
        share_covered=round(stats.summed_share / stats.frames, 4),
        frames_with_text=frames_with("text", Category.TEXT),
        frames_with_screens=frames_with("screens", Category.SCREEN),
        frames_outside_body=frames_with("scope", Category.OUTSIDE_BODY),
        seconds_silenced=stats.seconds_silenced,
    )


def _count_bodies(results: CameraResults) -> BodyCounts:
    names = {
        Origin.DETECTED: "detected",
        Origin.WEAK: "recovered_by_tracking",
        Origin.FILLED: "filled_in",
        Origin.VOUCHED: "recovered_across_views",
        Origin.PREDICTED: "placed_from_other_views",
    }
    counts = BodyCounts().model_dump()
    stage = "people" if "people" in results else "tracks"
    for chunk in range(results.timeline.chunks):
        tracks = results[stage].read(chunk, stage, Tracks)
        counts["rejected"] += int((~tracks.accepted).sum())
        for origin, rows in tracks[tracks.accepted].groups("origin"):
            counts[names[origin]] += len(rows)
    return BodyCounts(**counts)


def _count_by_model(results: CameraResults) -> KeyframesByModel:
    stage = results["glance" if results.is_legacy else "detections"]
    chunks = (stage.read(n, "authors", Routes) for n in range(results.timeline.chunks))
    student, site, general = np.sum([np.bincount(one.by, minlength=3) for one in chunks], axis=0)
    return KeyframesByModel(student=student, site=site, general=general)


def _join_names(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


def _site_warnings(cameras: list[CameraReport]) -> Iterator[str]:
    counts = {camera.name: camera.answered_by for camera in cameras if camera.answered_by}
    keyframes = sum(camera.keyframes for camera in cameras)
    if unknown := [name for name, by in counts.items() if by.general]:
        general = sum(by.general for by in counts.values())
        yield (
            f"The site does not know the view of {_join_names(unknown)}: another room, a moved "
            f"camera or other light. The general models took {general} of {keyframes} keyframes."
        )
    if by_teacher := sum(by.site for by in counts.values()):
        yield f"The site's large models stood in for its student in {by_teacher} keyframes."


def _warnings(
    settings: RenderSettings, sound: bool, cameras: list[CameraReport], empty: list[str]
) -> list[str]:
    warnings = list(_site_warnings(cameras))
    if doubtful := sum(camera.frames_in_doubt for camera in cameras):
        warnings.append(
            f"In {doubtful} of {sum(camera.frames for camera in cameras)} frames someone's "
            f"{settings.region} could not be placed with confidence, so more was covered."
        )
    if obscured := [camera for camera in cameras if camera.frames_mostly_covered]:
        warnings.append(
            f"Covers take over half of the picture in "
            f"{sum(camera.frames_mostly_covered for camera in obscured)} frames of "
            f"{_join_names([camera.name for camera in obscured])}, which may be of little use."
        )
    if empty:
        what = "no head" if any(c.frames_covered for c in cameras if c.name in empty) else "nothing"
        warnings.append(f"Nobody was found in {_join_names(empty)}: {what} is covered there.")
    searched = [camera.smallest_head for camera in cameras if camera.role is not Role.ENDOSCOPE]
    if (smallest := max(searched, default=0)) > MIN_HEAD_SIZE:
        warnings.append(
            f"A head under {smallest:g} px is often missed. "
            f"--smallest-head {MIN_HEAD_SIZE:g} searches more finely, and more slowly."
        )
    warnings += render_warnings(settings)
    if sound and Hide.SPEECH not in settings.hide:
        warnings.append(
            "Any sound is kept: voices and spoken names are not hidden without --hide speech."
        )
    return warnings


def render_warnings(settings: RenderSettings) -> Iterator[str]:
    if settings.style != Style.FILL:
        yield f"The style {settings.style} can be partly undone. Only fill is opaque."
    if settings.margin < 1:
        yield f"A margin of {settings.margin:g} makes covers smaller than measured. Faces may show."
    if settings.region == Region.EYES:
        yield "People can often be recognized with only their eyes covered."
