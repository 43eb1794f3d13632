"""`report.json`. It is released with the media, so it holds no path, picture or keypoint."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field

from orveil.core.doubts import Kind
from orveil.core.files import sha256
from orveil.core.records import ModelRecord, Record
from orveil.core.settings import FINEST_HEAD, Analysis, Look, Region, Style
from orveil.core.shared_clock import Slips
from orveil.core.tables import Authors, By, Covers, Origin, Tracks
from orveil.release.history import SignOff
from orveil.work.manifest import Manifest
from orveil.work.results import Results

NAME = "report.json"
_SET_BY_SIGN_OFF = {"reviewed", "sign_off", "doubts"}
_MOST = 0.5  # of a picture


@dataclass
class Coverage:
    frames: int = 0
    frames_covered: int = 0
    frames_in_doubt: int = 0
    frames_mostly_covered: int = 0
    summed_share: float = 0.0

    def add(self, covers: Covers, share: float) -> None:
        self.frames += 1
        self.frames_covered += share > 0
        self.frames_in_doubt += bool(covers.doubtful.any())
        self.frames_mostly_covered += share > _MOST and not covers.edit.any()
        self.summed_share += share


class BodyCounts(Record):
    """Boxes at keyframes."""

    detected: int = 0
    recovered_by_tracking: int = 0
    filled_in: int = 0
    recovered_across_views: int = 0
    placed_from_other_views: int = 0
    rejected: int = 0


class CrossView(Record):
    """See `Ties`."""

    offset: float
    slips: Slips = ()
    partners: list[str]
    moved_at: list[float]


class Answered(Record):
    """Keyframes, by who answered for them: see `By`."""

    student: int
    site: int
    general: int


class CameraReport(Record):
    name: str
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
    cross_view: CrossView | None = None
    answered_by: Answered | None = None
    frames_covered: int
    frames_in_doubt: int
    frames_mostly_covered: int = 0
    share_covered: float


class Moment(Record):
    camera: str
    kind: Kind
    start: float
    end: float


class Doubts(Record):
    """`first`: the open ones that are most worth a look."""

    open: int = 0
    closed: int = 0
    first: list[Moment] = Field(default_factory=list)


class Review(Record):
    """What corrections and doubts add to a report."""

    doubts: Doubts
    edits: dict[str, int]
    notices: list[str]


class Report(Record):
    """`files`: the SHA-256 of every released file, by its path in the output folder."""

    format: Literal["orveil-report"] = "orveil-report"
    version: int = 1
    orveil: str
    reviewed: bool = False
    sign_off: SignOff | None = None
    doubts: Doubts = Doubts()
    edits: dict[str, int] = Field(default_factory=dict)
    look: Look
    analysis: Analysis
    keep_audio: bool
    models: dict[str, ModelRecord]
    notices: list[str]
    cameras: list[CameraReport]
    files: dict[str, str]


def digest(text: bytes) -> str:
    """Names a report, and so the files that it lists, both before and after its sign-off."""
    content = {key: part for key, part in json.loads(text).items() if key not in _SET_BY_SIGN_OFF}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def is_named(path: Path, name: str) -> bool:
    """Whether this is the report that has that `digest`."""
    try:
        return digest(path.read_bytes()) == name
    except (FileNotFoundError, ValueError, AttributeError):
        return False


def signed(text: bytes, sign_off: SignOff, doubts: Doubts) -> bytes:
    changes = {
        "reviewed": True,
        "sign_off": sign_off.model_dump(mode="json", include=set(SignOff.model_fields)),
        "doubts": doubts.model_dump(mode="json"),
    }
    return json.dumps(json.loads(text) | changes, indent=1, ensure_ascii=False).encode()


def describe(
    manifest: Manifest,
    views: list[Results],
    coverage: list[Coverage],
    review: Review,
    sound: bool,
    media: Path,
) -> Report:
    cameras = [_camera(*pair, manifest) for pair in zip(views, coverage, strict=True)]
    faults = [f"{view.camera.name}: {notice}" for view in views for notice in view.timeline.notices]
    faults += ties.notices if (ties := views[0].ties) else []
    files = sorted(path for path in media.rglob("*") if path.is_file())
    return Report(
        orveil=version("orveil"),
        doubts=review.doubts,
        edits=review.edits,
        look=manifest.look,
        analysis=manifest.analysis,
        keep_audio=sound,
        models=manifest.models,
        notices=[
            *manifest.notices,
            *faults,
            *_cautions(manifest.look, sound, cameras),
            *review.notices,
        ],
        cameras=cameras,
        files={path.relative_to(media).as_posix(): sha256(path) for path in files},
    )


def _camera(view: Results, coverage: Coverage, manifest: Manifest) -> CameraReport:
    return CameraReport(
        **view.camera.model_dump(include={"name", "output", "width", "height", "offset", "start"}),
        **view.timeline.model_dump(include={"seconds", "keyframes"}),
        frames=coverage.frames,
        frames_cut=view.timeline.frames - coverage.frames,
        smallest_head=manifest.analysis.smallest_head_in(view.camera),
        bodies=_count_bodies(view),
        cross_view=CrossView(**ties.model_dump()) if (ties := view.ties) else None,
        answered_by=_count_authors(view) if "site" in manifest.models else None,
        frames_covered=coverage.frames_covered,
        frames_in_doubt=coverage.frames_in_doubt,
        frames_mostly_covered=coverage.frames_mostly_covered,
        share_covered=round(coverage.summed_share / coverage.frames, 4),
    )


def _count_bodies(view: Results) -> BodyCounts:
    names = {
        Origin.DETECTED: "detected",
        Origin.WEAK: "recovered_by_tracking",
        Origin.FILLED: "filled_in",
        Origin.VOUCHED: "recovered_across_views",
        Origin.PREDICTED: "placed_from_other_views",
    }
    counts = BodyCounts().model_dump()
    stage = "people" if "people" in view else "tracks"
    for chunk in range(view.timeline.chunks):
        tracks = view[stage].read(chunk, stage, Tracks)
        counts["rejected"] += int((~tracks.accepted).sum())
        for origin, rows in tracks[tracks.accepted].groups("origin"):
            counts[names[origin]] += len(rows)
    return BodyCounts(**counts)


def _count_authors(view: Results) -> Answered:
    stage = view["glance" if view.is_legacy else "detections"]
    chunks = (stage.read(n, "authors", Authors) for n in range(view.timeline.chunks))
    counts = sum(np.bincount(authors.by, minlength=3) for authors in chunks)
    return Answered(student=counts[By.STUDENT], site=counts[By.SITE], general=counts[By.GENERAL])  # type: ignore[index]


def _listed(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


def _of_the_site(cameras: list[CameraReport]) -> Iterator[str]:
    answers = {camera.name: camera.answered_by for camera in cameras if camera.answered_by}
    keyframes = sum(camera.keyframes for camera in cameras)
    if strange := [name for name, by in answers.items() if by.general]:
        yield (
            f"The site does not know the view of {_listed(strange)}: another room, a moved camera "
            f"or other light. The general models took {sum(by.general for by in answers.values())} "
            f"of {keyframes} keyframes."
        )
    if doubted := sum(by.site for by in answers.values()):
        yield f"The site's large models stood in for its student in {doubted} keyframes."


def _cautions(look: Look, sound: bool, cameras: list[CameraReport]) -> list[str]:
    cautions = list(_of_the_site(cameras))
    if doubtful := sum(camera.frames_in_doubt for camera in cameras):
        cautions.append(
            f"In {doubtful} of {sum(camera.frames for camera in cameras)} frames someone's "
            f"{look.region} could not be placed with confidence, so more was covered."
        )
    if spoiled := [camera for camera in cameras if camera.frames_mostly_covered]:
        cautions.append(
            f"Covers take over half of the picture in "
            f"{sum(camera.frames_mostly_covered for camera in spoiled)} frames of "
            f"{_listed([camera.name for camera in spoiled])}, which may be of little use."
        )
    if bare := [camera.name for camera in cameras if not camera.frames_covered]:
        cautions.append(f"Nobody was found in {_listed(bare)}: nothing is covered there.")
    if (smallest := max(camera.smallest_head for camera in cameras)) > FINEST_HEAD:
        cautions.append(
            f"A head under {smallest:g} px is often missed. "
            f"--smallest-head {FINEST_HEAD:g} searches more finely, and more slowly."
        )
    cautions += cautions_on(look)
    if sound:
        cautions.append("Any sound is kept as it was: voices and spoken names are not hidden.")
    return cautions


def cautions_on(look: Look) -> Iterator[str]:
    if look.style != Style.FILL:
        yield f"The style {look.style} can be partly undone. Only fill is opaque."
    if look.margin < 1:
        yield f"A margin of {look.margin:g} makes covers smaller than measured. Faces may show."
    if look.region == Region.EYES:
        yield "People can often be recognized with only their eyes covered."
