"""Builds one report for a data-protection officer on a whole study. It holds no path or picture."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from orveil.io.formats.html_page import bullet_list, key_value_table, page, table, tag
from orveil.io.media.pictures import escape_surrogates
from orveil.release import html_report, random_sample, study
from orveil.release.json_report import render_warnings
from orveil.release.overview import Facts, Overview
from orveil.store.case_table import format_hms

_TITLE = "Anonymization report for a study"
_MAINTAINED = "<!-- orveil keeps this file in step with the folder that it is in -->"
# The reasons stay out of the report, since they may name a source.
_UNREADABLE = {
    "failed": "Failed, and not signed off.",
    "not run": "Not run.",
    "unfinished": "Unfinished, or its records cannot be read.",
}
_CHECKS = {"none": "Not run", "failed": "Failed", "passed": "Passed"}

_Row = tuple[study.Member, Overview | None]


def is_maintained(root: Path) -> bool:
    """Returns whether a folder holds a report on itself, and not one that `-o` put there."""
    return html_report.opens_with(root / html_report.HTML_FILE, _MAINTAINED)


def build_page(root: Path, maintained: bool = False) -> str:
    rows = [(member, member.try_overview()) for member in study.find_members(root)]
    known = [one for _, one in rows if one]
    files = [
        [_name(member), one.facts.report_sha256]
        for member, one in rows
        if one and one.facts.report_sha256
    ]
    sections = {
        "Review": _review_section(known),
        "Random sample": _sample_section(known),
        "Recordings": _recordings_section(rows),
        "What was covered": _covers_section([one.facts for one in known]),
        "Models": _models_section([one.facts for one in known]),
        "Limits": iter([html_report.limits_list(False, [one.facts.look for one in known])]),
        "Files": iter([table(["Recording", "SHA-256 of its report.json"], files)]),
    }
    top = [_MAINTAINED * maintained, _banner(rows), html_report.date_line()]
    return page(_TITLE, [*top, *html_report.joined(sections)])


def _name(member: study.Member) -> str:
    return escape_surrogates(member.name)


def _banner(rows: Sequence[_Row]) -> str:
    signed = sum(bool(one and one.facts.sign_off) for _, one in rows)
    if signed == len(rows):
        return tag("p", f"Every recording is signed off: {signed} in all.", "good")
    text = f"Recordings signed off: {signed} of {len(rows)}. Do not release the others."
    return tag("p", text, "warning")


def _review_section(known: Sequence[Overview]) -> Iterator[str]:
    left, total = sum(one.open for one in known), sum(one.total for one in known)
    pending = " More are still being worked out." * any(one.pending for one in known)
    signed = [one.facts.sign_off for one in known if one.facts.sign_off]
    edits = sum((Counter(one.facts.edits) for one in known), Counter[str]())
    checked = sum(one.facts.zones_checked == one.facts.cameras for one in known)
    passed = sum(one.facts.verify == "passed" for one in known)
    summary = {
        "Doubts": f"{left} open, {total - left} closed.{pending}",
        "Doubts left open at sign-off": sum(one.open_doubts for one in signed),
        "Faces and other findings not yet dealt with": sum(one.blocking for one in known),
        "Check of the files": f"Passed in {passed} of {len(known)} recordings.",
        "Screens and text": f"Checked throughout in {checked} of {len(known)} recordings.",
        "Edits": ", ".join(f"{n} by {by or 'no named reviewer'}" for by, n in edits.items()) or 0,
    }
    yield key_value_table(summary)


def _sample_section(known: Sequence[Overview]) -> Iterator[str]:
    sample = random_sample.combine([one.facts.sample for one in known if one.facts.sample])
    cleared = [one.facts.sign_off for one in known if one.cleared and one.facts.sign_off]
    if sample.recordings or not cleared:
        yield from html_report.sample_paragraphs(sample)
    if cleared:
        yield tag("p", f"Recordings cleared since their sign-off: {len(cleared)}. Those stated:")
        yield bullet_list(sorted({random_sample.describe(one.sample) for one in cleared}))


def _recordings_section(rows: Sequence[_Row]) -> Iterator[str]:
    header = [
        "Recording",
        "Cameras",
        "Length",
        "Open doubts",
        "Check",
        "Covers taken off",
        "Status",
    ]
    yield table(header, ([_name(member), *_cells(member, one)] for member, one in rows))


def _cells(member: study.Member, known: Overview | None) -> list[object]:
    if not known:
        return ["", "", "", "", "", _UNREADABLE[member.state_if_unreadable]]
    facts = known.facts
    status = html_report.signed_by(facts.sign_off) if facts.sign_off else facts.lapsed
    status = status or "Not signed off."
    if facts.render != "current" and not known.cleared:
        status += f" {html_report.RENDER_FAULTS[facts.render]}"
    if member.case and member.case.status == "failed":
        status += " Its last run failed."
    length = format_hms(facts.seconds) if facts.seconds else ""
    return [facts.cameras, length, known.open, _CHECKS[facts.verify], facts.uncovered, status]


def _covers_section(facts: Sequence[Facts]) -> Iterator[str]:
    looks = Counter(
        (f.look.region, f.look.style, ", ".join(f.look.hide) or "nothing",
         "kept" if f.keep_audio else "dropped")
        for f in facts
    )  # fmt: skip
    header = ["Recordings", "Region", "Style", "Also hidden", "Sound"]
    yield table(header, ([count, *look] for look, count in looks.items()))
    if scopes := sum("scope" in one.models for one in facts):
        yield tag("p", f"Recordings with an endoscope, blacked out outside the body: {scopes}.")
    if with_text := sum(one.text_warnings > 0 for one in facts):
        yield tag("p", f"Recordings in which the check found text that is not hidden: {with_text}.")
    if uncovered := sum(one.uncovered for one in facts):
        text = f"Edits that took a cover away: {uncovered}. Each recording's own report lists them."
        yield tag("p", text)
    warnings = (text for one in facts for text in render_warnings(one.look))
    yield bullet_list(dict.fromkeys(warnings))


def _models_section(facts: Sequence[Facts]) -> Iterator[str]:
    yield html_report.models_table(dict.fromkeys(pair for f in facts for pair in f.models.items()))
