"""A recording's status in brief. It is cached, so that a study opens without reading each one."""

from collections import Counter
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Literal

from pydantic import Field

from orveil.core.files import REPORT_FILE, FileStamp, atomic_write, sha256
from orveil.core.records import ModelRecord, Record
from orveil.core.settings import RenderSettings
from orveil.redaction import camera_doubts
from orveil.release import history
from orveil.release.doubt_queue import DoubtGroup
from orveil.release.history import OutputPlace, SignOff
from orveil.release.random_sample import SampleProgress
from orveil.release.review_status import (
    RenderState,
    ReviewStatus,
    VerifyState,
    stamp_output,
    stamp_work,
)
from orveil.store.work_folder import WorkFolder

MAX_DOUBTS = 200
_CACHE_FILE = "overview.json"
_REVISION = 1, camera_doubts.REVISION

RecordingState = Literal["loading", "cleared", "open", "ready", "signed off", "lapsed"]


class Facts(Record):
    """What reports say of a recording, apart from its doubts."""

    cameras: int
    stills: bool
    seconds: float = 0.0
    look: RenderSettings
    keep_audio: bool = False
    models: dict[str, ModelRecord]
    render: RenderState = "none"
    verify: VerifyState = "none"
    sign_off: SignOff | None = None
    lapsed: str | None = None
    report_sha256: str = ""
    zones_checked: int = 0  # cameras
    text_warnings: int = 0
    edits: dict[str, int] = Field(default_factory=dict)  # by reviewer
    uncovered: int = 0  # edits
    sample: SampleProgress | None = None


class Overview(Record):
    """`first`: the heaviest open doubts. `pending`: more may follow. `stamps`: of its sources."""

    revision: tuple[int, int] = _REVISION
    stamps: list[FileStamp]
    output: OutputPlace | None
    facts: Facts
    cleared: bool = False
    pending: bool = False
    open: int = 0
    total: int = 0
    blocking: int = 0
    first: list[DoubtGroup] = Field(default_factory=list)

    @property
    def state(self) -> RecordingState:
        if self.facts.sign_off:
            return "signed off"
        if self.facts.lapsed:
            return "lapsed"
        if self.cleared or self.pending:
            return "cleared" if self.cleared else "loading"
        return "open" if self.open else "ready"

    def is_current(self, work: Path) -> bool:
        stamps = stamp_work(work) + stamp_output(work, self.output)
        return self.revision == _REVISION and self.stamps == stamps


def build(status: ReviewStatus) -> Overview:
    manifest, doubts, rendered = status.work.manifest, status.doubts, status.history.rendered
    report = status.output / REPORT_FILE if status.output and status.render == "current" else None
    facts = Facts(
        cameras=len(status.cameras),
        stills=status.stills,
        seconds=max(results.timeline.seconds for results in status.cameras),
        look=manifest.look,
        keep_audio=bool(rendered and rendered.keep_audio),
        models=manifest.models,
        render=status.render,
        verify=status.verify,
        sign_off=status.sign_off and status.sign_off.public,
        lapsed=status.checked_history.lapsed,
        report_sha256=sha256(report) if report else "",
        zones_checked=len(status.cameras) - len(status.zones_unchecked),
        text_warnings=sum(map(len, status.text_warnings)),
        edits=Counter(edit.by or "" for edit in status.edits),
        uncovered=len({edit for edit, _ in status.uncovered}),
        sample=status.answers.sample.progress,
    )
    return Overview(
        stamps=status.stamps,
        output=rendered and rendered.place,
        facts=facts,
        pending=status.is_pending,
        open=doubts.open_count,
        total=len(doubts.groups),
        blocking=len(doubts.blocking),
        first=list(islice(doubts.open_groups(), MAX_DOUBTS)),
    )


def build_cleared(work: WorkFolder) -> Overview:
    """Returns the last overview from before the results were cleared, with today's sign-off."""
    stamps, record, manifest = stamp_work(work.path), history.read(work.path), work.manifest
    stills = any(entry.camera.kind == "picture" for entry in manifest.cameras)
    known = Facts(
        cameras=len(manifest.cameras), stills=stills, look=manifest.look, models=manifest.models
    )
    last = read_last(work.path) or Overview(stamps=[], output=None, facts=known)
    facts = {"sign_off": record.sign_off and record.sign_off.public, "lapsed": record.lapsed}
    if record.verdict and record.verdict.faults:
        facts["verify"] = "failed"
    if record.lapsed:  # its report.json was rewritten
        facts["report_sha256"] = ""
    return last.model_copy(
        update={
            "revision": _REVISION,
            "stamps": stamps + stamp_output(work.path, record.rendered),
            "output": record.rendered and record.rendered.place,
            "facts": last.facts.model_copy(update=facts | {"sample": None}),
            "cleared": True,
            "pending": False,
            "first": [],
        }
    )


_latest: dict[Path, Overview] = {}


def read_last(work: Path) -> Overview | None:
    """Returns the overview that was stored last, whether or not it is current."""
    if (known := _latest.get(work)) and known.is_current(work):
        return known
    try:
        return Overview.model_validate_json((work / _CACHE_FILE).read_bytes())
    except (OSError, ValueError):
        return None


def read_current(work: Path) -> Overview | None:
    if (known := _latest.get(work)) and known.is_current(work):
        return known
    if not (last := read_last(work)) or not last.is_current(work):
        return None
    _latest[work] = last
    return last


def store(work: Path, overview: Overview) -> None:
    """Caches an overview. The caller must hold `history.lock`."""
    if overview.pending:
        overview = overview.model_copy(update={"stamps": []})
    _latest[work] = overview
    # Without the cache it is only built again. A path that is not Unicode cannot be written.
    with suppress(OSError, ValueError), atomic_write(work / _CACHE_FILE) as file:
        file.write(overview.model_dump_json().encode())


def load(work: Path) -> Overview:
    """Returns the present overview and writes nothing. Raises `InputError` if it has none."""
    if current := read_current(work):
        return current
    folder = WorkFolder(work)
    return build_cleared(folder) if folder.manifest.cleared else build(ReviewStatus.load(work))
