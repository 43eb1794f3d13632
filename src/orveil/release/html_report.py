"""Builds the report for a data-protection officer. It holds no path, picture or keypoint."""

import math
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from orveil.core.errors import InputError
from orveil.core.files import REPORT_FILE, atomic_write, check_outside_output, sha256
from orveil.core.records import DOUBT_REASONS
from orveil.core.timing import format_time
from orveil.io.formats.html_page import bullet_list, key_value_table, page, table, tag
from orveil.release import json_report
from orveil.release.json_report import ReleaseReport
from orveil.release.review_status import CONFIDENCE, ReviewStatus

HTML_FILE = "report.html"  # in the work folder, unless another place is named

_TITLE = "Anonymization report"
_MAX_DOUBTS_LISTED = 100
_LIMITS = (
    "No model finds every face. A face that the models and the reviewer both missed is clear.",
    "Gait, build, tattoos and clothes stay visible, and can identify a person.",
    "Badges, screens, whiteboards and burned-in names or dates are hidden only where a zone is.",
    "Where sound is kept, voices and spoken names are not hidden, even under a blackout.",
    "Someone who knows when and where this was filmed may know who was there.",
    "The sources and the work folder are not anonymous.",
    "This report states what was done. It makes no claim of legal compliance.",
)


def write(status: ReviewStatus, path: Path) -> None:
    """Writes the report to `path`, which must be free or hold an earlier report."""
    check_outside_output(path)
    if path.exists() and not (path.is_file() and _is_earlier_report(path)):
        raise InputError(f"{path}: in the way, and not an earlier report. Choose another -o.")
    text = build_page(status)
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as file:
        file.write(text.encode())


def _is_earlier_report(path: Path) -> bool:
    with path.open("rb") as file:
        return tag("title", _TITLE).encode() in file.read(4000)


def build_page(status: ReviewStatus) -> str:
    report, report_hash = _read_json_report(status)
    sections = {
        "What was covered": _covers_section(report),
        "Review": _review_section(status),
        "Random sample": _sample_section(status),
        "Edits": _edits_section(status),
        "Models and settings": _models_section(report),
        "Limits": iter([bullet_list(_LIMITS)]),
        "Files": iter([table(["File", "SHA-256"], [*report.files.items(), report_hash])]),
    }
    parts = (part for name, body in sections.items() for part in (tag("h2", name), *body))
    return page(_TITLE, [_status_banner(status), *parts])


def _read_json_report(status: ReviewStatus) -> tuple[ReleaseReport, tuple[str, str]]:
    rendered, output = status.history.rendered, status.output
    if rendered and output and status.render == "current":
        path = output / REPORT_FILE
        if json_report.has_digest(path, rendered.report):
            return ReleaseReport.model_validate_json(path.read_bytes()), (REPORT_FILE, sha256(path))
    work = status.work.path
    raise InputError(f"{work}: its render is missing or out of date. Run `orveil render` first.")


def _format_utc(at: datetime) -> str:
    return f"{at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def _status_banner(status: ReviewStatus) -> str:
    verdict = status.history.verdict
    if verdict and verdict.faults:
        return tag("p", "The files failed their last check. Do not release them.", "warning")
    if signed := status.history.sign_off:
        return tag("p", f"Signed off by {signed.by} on {_format_utc(signed.at)}.", "good")
    return tag("p", "Unreviewed: nobody has signed off these files.", "warning")


def _covers_section(report: ReleaseReport) -> Iterator[str]:
    sound = "kept" if report.keep_audio else "dropped"
    yield tag(
        "p",
        f"Every {report.look.region} that was found is covered, in the style "
        f"\u201c{report.look.style}\u201d. Sound is {sound}. "
        "Captions, data streams and metadata are dropped.",
    )
    rows = [
        [c.name, f"{c.width}x{c.height}", format_time(c.seconds), c.frames, c.frames_covered,
         c.frames_cut, f"{c.share_covered:.1%}"]
        for c in report.cameras
    ]  # fmt: skip
    header = ["Camera", "Size", "Length", "Frames", "With covers", "Cut", "Picture covered"]
    yield table(header, rows)
    yield bullet_list(report.notices)


def _review_section(status: ReviewStatus) -> Iterator[str]:
    verdict, doubts = status.history.verdict, status.doubts()
    check = "Not run on these files."
    if verdict:
        check = f"Failed on {_format_utc(verdict.at)}." if verdict.faults else (
            f"Passed on {_format_utc(verdict.at)}: {verdict.frames} frames at their times, with "
            f"{verdict.covers} covers in their pixels, no other stream or metadata, and the hashes "
            f"below. {verdict.searched} frames were searched afresh for heads."
        )  # fmt: skip
    unresolved = [one for one in doubts if one.open]
    summary = {
        "Check of the files": check,
        "Screens and text": "Checked." if status.zones_checked else "Not checked.",
        "Doubts": f"{len(unresolved)} open, {len(doubts) - len(unresolved)} closed.",
    }
    yield key_value_table(summary)
    counts = Counter((one.doubt.kind, one.open) for one in doubts)
    kinds = [kind for kind in DOUBT_REASONS if counts[kind, True] or counts[kind, False]]
    if kinds:
        rows = [[DOUBT_REASONS[kind], counts[kind, True], counts[kind, False]] for kind in kinds]
        yield table(["Doubt", "Open", "Closed"], rows)
    if unresolved:
        listed = []
        for one in unresolved[:_MAX_DOUBTS_LISTED]:
            doubt, name = one.doubt, status.cameras[one.camera].camera.name
            reason = doubt.detail or DOUBT_REASONS[doubt.kind]
            listed.append([reason, name, format_time(doubt.start), format_time(doubt.end)])
        yield table(["Open, the weightiest first", "Camera", "From", "To"], listed)


def _sample_section(status: ReviewStatus) -> Iterator[str]:
    sample = status.sample
    if sample.upper_bound is None:
        yield tag("p", "None was checked, so nothing can be said of the miss rate.")
        return
    yield tag(
        "p",
        f"A reviewer checked {len(sample.checked)} frames drawn at random, and saw a face in "
        f"{sample.missed}. With {CONFIDENCE:.0%} confidence, at most "
        f"{math.ceil(sample.upper_bound * 1000) / 10:g}% of all frames show a face "
        "(Clopper-Pearson, one-sided). This takes it that the reviewer saw every face, and did not "
        "choose when to stop by the answers. A miss that was mended afterwards still counts.",
    )


def _edits_section(status: ReviewStatus) -> Iterator[str]:
    if not status.edits:
        yield tag("p", "None.")
        return
    rows = [[_format_utc(edit.at), edit.origin, edit.summary] for edit in status.edits]
    yield table(["When", "From", "Edit (times are from before any cut)"], rows)


def _models_section(report: ReleaseReport) -> Iterator[str]:
    rows = [
        [role, m.name, m.source, m.revision[:12], m.licence, m.sha256[:12]]
        for role, m in report.models.items()
    ]
    yield table(["Role", "Model", "Source", "Revision", "Licence", "SHA-256"], rows)
    settings = report.look.model_dump() | report.analysis.model_dump(exclude_none=True)
    labelled = {key.replace("_", " "): value for key, value in settings.items()}
    yield key_value_table({"orveil": report.orveil} | labelled)
