"""Builds the report for a data-protection officer. It holds no path, picture or keypoint."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

from orveil.core.corrections import Correction, CoverZone, KeepZone, PathCorrection, Uncovering
from orveil.core.errors import InputError
from orveil.core.files import REPORT_FILE, atomic_write, check_outside_output, sha256
from orveil.core.records import DOUBT_REASONS, ModelRecord, Role
from orveil.core.settings import Hide, RenderSettings
from orveil.core.timing import format_time
from orveil.io.formats.html_page import bullet_list, key_value_table, page, table, tag
from orveil.release import history, random_sample
from orveil.release.history import SampleResult, SignOff
from orveil.release.json_report import ReleaseReport
from orveil.release.review_status import ReviewStatus
from orveil.store.edit_log import Edit

HTML_FILE = "report.html"  # in the work folder, unless another place is named

_TITLE = "Anonymization report"
_MAX_DOUBTS_LISTED = 100
RENDER_FAULTS = {
    "none": "Nothing is rendered yet.",
    "stale": "The files are older than the last edit or analysis.",
    "missing": "The files are missing from the output folder.",
}
NO_HEAD_SOUGHT = "No head is sought, since every camera is an endoscope."
_SEARCHES = {
    "text": "searched frames for text",
    "screens": "searched frames for screens",
    "speech": "listened to all the sound for speech",
    "scope": "tested whether the endoscope's frames are inside the body",
}
_UNCOVERED = {
    "removal": "A cover was deleted, moved or made smaller",
    "not-a-head": "A thing was marked as not a head",
    "clear": "A person was left clear",
    "keep": "In a zone, only sure heads are covered, and no text or screen",
    "inside": "The endoscope's blackout was lifted",
}


def write(status: ReviewStatus, path: Path) -> None:
    """Writes the full report to `path`, which must be free or hold an earlier report."""
    if status.render != "current":
        work = status.work.path
        raise InputError(
            f"{work}: its render is missing or out of date. Run `orveil render` first."
        )
    write_page(path, build_page(status))


def rewrite(work: Path, status: ReviewStatus | None, lapsed: str | None) -> None:
    """Updates a work folder's report, if it has one. With no results, only a lapse changes it."""
    if not opens_with(path := work / HTML_FILE, f"<title>{_TITLE}"):
        return
    if status and not (status.sign_off and status.render == "missing"):  # else it was handed over
        write_page(path, build_page(status))
    elif lapsed:
        write_page(path, page(_TITLE, [tag("p", f"Unreviewed. {lapsed}", "warning"), date_line()]))


def write_page(path: Path, text: str) -> None:
    check_outside_output(path)
    if path.exists() and not opens_with(path, f"<title>{_TITLE}"):
        raise InputError(f"{path}: in the way, and not an earlier report. Choose another -o.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as file:
        file.write(text.encode())


def opens_with(path: Path, text: str) -> bool:
    """Returns whether `text` is near the start of a file."""
    try:
        with path.open("rb") as file:
            return text.encode() in file.read(4000)
    except OSError:
        return False


def build_page(status: ReviewStatus) -> str:
    top = [_status_banner(status), date_line()]
    if status.render != "current" or not status.output:
        advice = f"{RENDER_FAULTS[status.render]} Render, and this report will describe the files."
        return page(_TITLE, [*top, tag("p", advice)])
    path = status.output / REPORT_FILE
    report = ReleaseReport.model_validate_json(path.read_bytes())
    files = [*report.files.items(), (REPORT_FILE, sha256(path))]
    sections = {
        "What was covered": _covers_section(report, status),
        "Review": _review_section(status),
        "Random sample": _sample_section(status),
        "Edits": _edits_section(status),
        "Models and settings": _models_section(report),
        "Limits": iter([limits_list(status.stills, [report.look])]),
        "Files": iter([table(["File", "SHA-256"], files)]),
    }
    return page(_TITLE, [*top, *joined(sections)])


def joined(sections: Mapping[str, Iterable[str]]) -> Iterator[str]:
    return (part for name, body in sections.items() for part in (tag("h2", name), *body))


def limits_list(stills: bool, looks: Iterable[RenderSettings]) -> str:
    """Lists the limits. What one of the `looks` does not hide counts as not hidden."""
    hidden = set(Hide).intersection(*(look.hide for look in looks))
    text = "Badges, whiteboards and burned-in names or dates are hidden only where a zone is."
    screens = "In a view of the room, screens are hidden only where a zone is."
    speech = "Where sound is kept, voices and spoken names are not hidden."
    if Hide.TEXT in hidden:
        text = "No model finds all text. Faint, tiny, brief or handwritten text may be readable."
    if Hide.SCREENS in hidden:
        screens = "No model finds every screen. A small, turned or half-hidden one may show."
    if Hide.SPEECH in hidden:
        speech = (
            "No model hears all speech. A word under loud noise, a laugh or a cough may remain."
        )
    return bullet_list([
        "No model finds every face. A face that the models and the reviewer both missed is clear.",
        "Build, tattoos and clothes stay visible, and can identify a person.",
        *([] if stills else ["Gait stays visible, and can identify a person.", speech]),
        text,
        screens,
        "Someone who knows when and where this was recorded may know who was there.",
        "The sources and the work folder are not anonymous.",
        "This report states what was done. It makes no claim of legal compliance.",
    ])  # fmt: skip


def _format_utc(at: datetime) -> str:
    return f"{at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def date_line() -> str:
    return tag("p", f"As of {_format_utc(history.now())}.")


def signed_by(sign_off: SignOff) -> str:
    left = f" Doubts left open: {sign_off.open_doubts}." * bool(sign_off.open_doubts)
    return f"Signed off by {sign_off.by} on {_format_utc(sign_off.at)}.{left}"


def _status_banner(status: ReviewStatus) -> str:
    if signed := status.sign_off:
        text = f"Signed off by {signed.by} on {_format_utc(signed.at)}. {signed.statement}"
        return tag("p", text.strip(), "good")
    text = "Unreviewed: nobody has signed off these files."
    if lapsed := status.checked_history.lapsed:
        text = f"Unreviewed. {lapsed}"
    if status.verify == "failed":
        text = f"The files failed their last check. Do not release them. {lapsed or ''}"
    return tag("p", text.strip(), "warning")


def _covers_section(report: ReleaseReport, status: ReviewStatus) -> Iterator[str]:
    region, style = report.look.region, f"in the style \u201c{report.look.style}\u201d"
    covered = f"Every {region} that was found is covered, {style}."
    if status.uncovered:
        covered = f"Covers hide each person's {region}, {style}, but reviewers took some away."
    if not status.seeks_heads:
        covered = NO_HEAD_SOUGHT
    sound = "kept" if report.keep_audio else "dropped"
    dropped = f"Sound is {sound}. Captions, data streams and metadata are dropped."
    yield tag("p", f"{covered} {'Metadata is dropped.' if status.stills else dropped}")
    if status.uncovered:
        yield table(
            ["Uncovered", "In", "When", "Box"], (_uncovered_row(c) for _, c in status.uncovered)
        )
    if status.stills:
        rows = [[c.name, f"{c.width}x{c.height}", f"{c.share_covered:.1%}"] for c in report.cameras]
        yield table(["Photograph", "Size", "Covered"], rows)
    else:
        header = ["Camera", "Size", "Length", "Frames", "With covers", "Cut", "Picture covered"]
        yield table(header, (
            [c.name, f"{c.width}x{c.height}", format_time(c.seconds), c.frames, c.frames_covered,
             c.frames_cut, f"{c.share_covered:.1%}"]
            for c in report.cameras
        ))  # fmt: skip
    yield key_value_table(dict(_content_lines(report, status)))
    yield bullet_list(report.notices)


def _content_lines(report: ReleaseReport, status: ReviewStatus) -> Iterator[tuple[str, str]]:
    """Yields a line each on text, screens, speech and the cameras' roles."""
    cameras, units = report.cameras, "photographs" if status.stills else "frames"

    def covered(counts: list[int | None]) -> str:
        sought = [(c, n) for c, n in zip(cameras, counts, strict=True) if n is not None]
        if not sought:
            return "Not hidden."
        where = f", in {', '.join(c.name for c, _ in sought)} only" * (len(sought) < len(cameras))
        found, total = sum(n for _, n in sought), sum(c.frames for c, _ in sought)
        return f"Covered where found{where}: in {found} of {total} {units}."

    warned = sum(map(len, status.text_warnings))
    warning = f" The check of the files found text that shows, in {warned} places." * bool(warned)
    yield "Text", covered([c.frames_with_text for c in cameras]) + warning
    yield "Screens", covered([c.frames_with_screens for c in cameras])
    if not status.stills:
        yield "Speech", _speech_line(report, status)
    if screens := ", ".join(c.name for c in cameras if c.role is Role.SCREEN):
        yield "Streams of a screen", f"{screens}: only text and sure heads are covered."
    for scope in (c for c in cameras if c.role is Role.ENDOSCOPE):
        yield (
            f"Endoscope {scope.name}",
            (
                f"Blacked out in {scope.frames_outside_body} of {scope.frames} frames, as outside "
                "the body or unsure. No head is sought in the rest. The model was trained and "
                "measured on out-of-body pictures that were made, and not on real ones."
            ),
        )


def _speech_line(report: ReleaseReport, status: ReviewStatus) -> str:
    if not report.keep_audio:
        return "All sound is dropped."
    if not (status.history.rendered and status.history.rendered.silences):
        return "Not hidden, even under a blackout."
    heard = [camera for camera in report.cameras if camera.seconds_silenced is not None]
    if not heard:
        return "The sources have no sound."
    silenced = format_time(sum(camera.seconds_silenced or 0 for camera in heard))
    length = format_time(sum(camera.seconds for camera in heard))
    if Hide.SPEECH in report.look.hide:
        return f"Silenced where heard. With blackouts and edits, {silenced} of {length} is silent."
    return f"Not hidden. Blackouts and edits silence {silenced} of {length}."


def _uncovered_row(correction: Uncovering) -> list[str]:
    fixed = getattr(correction, "box", ())
    box = correction.path[0][1:] if isinstance(correction, PathCorrection) else fixed
    place = ", ".join(f"{side:.0f}" for side in box)
    what = _UNCOVERED[correction.mark]
    if isinstance(correction, KeepZone) and correction.objects_only:
        what = "In a zone, no text or screen is covered"
    return [what, correction.camera, _during(correction), place]


def _during(correction: Correction) -> str:
    start, end = getattr(correction, "start", None), getattr(correction, "end", None)
    if not start and not end:
        return "Throughout"
    return f"{format_time(start or 0)} to {'the end' if end is None else format_time(end)}"


def _review_section(status: ReviewStatus) -> Iterator[str]:
    verdict, doubts = status.history.verdict, status.doubts
    check = "Not run on these files."
    if verdict and verdict.faults:
        check = f"Failed on {_format_utc(verdict.at)}."
    elif verdict:
        units = "photographs" if status.stills else "frames"
        heads = f"{verdict.searched} {units} were searched afresh for heads."
        check = (
            f"Passed on {_format_utc(verdict.at)}: {verdict.frames} {units}"
            f"{'' if status.stills else ' at their times'}, with {verdict.covers} covers in their "
            f"pixels, no other stream or metadata, and the hashes below. "
            f"{heads if status.seeks_heads else NO_HEAD_SOUGHT}"
        )
        if more := [text for role, text in _SEARCHES.items() if role in verdict.models]:
            check += f" The check also {', and '.join(more)}, with the same models as hide them."
    summary = {
        "Check of the files": check,
        "Screens and text": _zones_checked(status),
        "Doubts": f"{doubts.open_count} open, {len(doubts.groups) - doubts.open_count} closed.",
    }
    yield key_value_table(summary)
    counts = Counter(zip((g.lead.kind for g in doubts.groups), doubts.open.tolist(), strict=True))
    kinds = [kind for kind in DOUBT_REASONS if counts[kind, True] or counts[kind, False]]
    if kinds:
        rows = [[DOUBT_REASONS[kind], counts[kind, True], counts[kind, False]] for kind in kinds]
        yield table(["Doubt", "Open", "Closed"], rows)
    listed = []
    for camera, doubt in (g.parts[0] for g in islice(doubts.open_groups(), _MAX_DOUBTS_LISTED)):
        reason, name = doubt.detail or DOUBT_REASONS[doubt.kind], status.cameras[camera].camera.name
        times = [] if status.stills else [format_time(doubt.start), format_time(doubt.end)]
        listed.append([reason, name, *times])
    if listed:
        where = ["Photograph"] if status.stills else ["Camera", "From", "To"]
        yield table(["Open, the weightiest first", *where], listed)


def _zones_checked(status: ReviewStatus) -> str:
    count, unchecked = len(status.cameras), len(status.zones_unchecked)
    if unchecked in (0, count):
        return "Not checked." if unchecked else "Checked."
    units = "photographs" if status.stills else "cameras"
    return f"Looked at in only {count - unchecked} of {count} {units}."


def _sample_section(status: ReviewStatus) -> Iterator[str]:
    quoted = status.sign_off.sample if status.sign_off else None
    own = status.answers.sample.result
    if not quoted or quoted.recordings == 1:
        yield from sample_paragraphs(own)
        return
    yield tag("h3", "The study, at the sign-off")
    yield from sample_paragraphs(quoted)
    yield tag("h3", "This recording's part")
    yield tag("p", random_sample.describe(own) if own.checked else "None of its frames was drawn.")


def sample_paragraphs(sample: SampleResult) -> Iterator[str]:
    yield tag("p", random_sample.describe(sample))
    if sample.checked and not sample.complete:
        yield tag(
            "p",
            "The bound is Clopper-Pearson's, one-sided. It takes it that the reviewer saw every "
            "face, and did not choose when to stop by the answers. A miss that was mended "
            "afterwards still counts.",
        )


def _edits_section(status: ReviewStatus) -> Iterator[str]:
    if not status.edits:
        yield tag("p", "None.")
        return
    rows = [[_format_utc(e.at), e.by or "", e.origin, _edit_text(e)] for e in status.edits]
    note = "" if status.stills else " (times are from before any cut)"
    yield table(["When", "By", "From", f"Edit{note}"], rows)


def _edit_text(edit: Edit) -> str:
    """A zones file's summary only counts them, and an older zone's gives no times."""
    zones = [c for c in edit.marks if isinstance(c, CoverZone)]
    if edit.origin == "page" and edit.by is not None:
        return edit.summary
    timed = [f"{c.camera}, {_during(c)}" for c in zones if c.start or c.end]
    return f"{edit.summary} ({'; '.join(timed)})" if timed else edit.summary


def models_table(models: Iterable[tuple[str, ModelRecord]]) -> str:
    rows = [
        [role, m.name, m.source, m.revision[:12], m.licence, m.sha256[:12]] for role, m in models
    ]
    return table(["Role", "Model", "Source", "Revision", "Licence", "SHA-256"], rows)


def _models_section(report: ReleaseReport) -> Iterator[str]:
    yield models_table(report.models.items())
    settings = report.look.model_dump(exclude={"hide"}) | report.analysis.model_dump(
        exclude_none=True
    )
    labelled = {key.replace("_", " "): value for key, value in settings.items()}
    yield key_value_table({"orveil": report.orveil} | labelled)
