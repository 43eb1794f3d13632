"""The report for a data-protection officer. It holds no picture, path or keypoint."""

import math
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from orveil.core.clock import clock
from orveil.core.doubts import WHY
from orveil.core.errors import InputError
from orveil.core.files import sha256, written_whole
from orveil.corrections.sampling import CONFIDENCE
from orveil.formats import html
from orveil.pipeline.standing import Standing
from orveil.release import report
from orveil.release.output import refuse_if_released
from orveil.release.report import Report

NAME = "report.html"  # in the work folder, unless another place is named

_TITLE = "Anonymization report"
_LISTED = 100
_LIMITS = (
    "No model finds every face. A face that the models and the reviewer both missed is clear.",
    "Gait, build, tattoos and clothes stay visible, and can identify a person.",
    "Badges, screens, whiteboards and burned-in names or dates are hidden only where a zone is.",
    "Where sound is kept, voices and spoken names are not hidden, even under a blackout.",
    "Someone who knows when and where this was filmed may know who was there.",
    "The sources and the work folder are not anonymous.",
    "This report states what was done. It makes no claim of legal compliance.",
)


def write(standing: Standing, path: Path) -> None:
    refuse_if_released(path)
    if path.exists() and not (path.is_file() and _is_ours(path)):
        raise InputError(f"{path}: in the way, and not an earlier report. Choose another -o.")
    text = page(standing)
    path.parent.mkdir(parents=True, exist_ok=True)
    with written_whole(path) as file:
        file.write(text.encode())


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return html.tag("title", _TITLE).encode() in file.read(4000)


def page(standing: Standing) -> str:
    released, own_hash = _released(standing)
    sections = {
        "What was covered": _covered(released),
        "Review": _review(standing),
        "Random sample": _sample(standing),
        "Edits": _edits(standing),
        "Models and settings": _models(released),
        "Limits": iter([html.listed(_LIMITS)]),
        "Files": iter([html.table(["File", "SHA-256"], [*released.files.items(), own_hash])]),
    }
    parts = (part for name, own in sections.items() for part in (html.tag("h2", name), *own))
    return html.page(_TITLE, [_verdict(standing), *parts])


def _released(standing: Standing) -> tuple[Report, tuple[str, str]]:
    rendered, output = standing.history.rendered, standing.output
    if rendered and output and standing.render == "current":
        path = output / report.NAME
        if report.is_named(path, rendered.report):
            return Report.model_validate_json(path.read_bytes()), (report.NAME, sha256(path))
    raise InputError(
        f"{standing.work.path}: its render is missing or out of date. Run `orveil render` first."
    )


def _when(at: datetime) -> str:
    return f"{at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def _verdict(standing: Standing) -> str:
    verdict = standing.history.verdict
    if verdict and verdict.faults:
        return html.tag("p", "The files failed their last check. Do not release them.", "warning")
    if signed := standing.history.sign_off:
        return html.tag("p", f"Signed off by {signed.by} on {_when(signed.at)}.", "good")
    return html.tag("p", "Unreviewed: nobody has signed off these files.", "warning")


def _covered(released: Report) -> Iterator[str]:
    look = released.look
    sound = "kept" if released.keep_audio else "dropped"
    yield html.tag(
        "p",
        f"Every {look.region} that was found is covered, in the style \u201c{look.style}\u201d. "
        f"Sound is {sound}. Captions, data streams and metadata are dropped.",
    )
    yield html.table(
        ["Camera", "Size", "Length", "Frames", "With covers", "Cut", "Picture covered"],
        [
            [c.name, f"{c.width}x{c.height}", clock(c.seconds), c.frames, c.frames_covered,
             c.frames_cut, f"{c.share_covered:.1%}"]
            for c in released.cameras
        ],
    )  # fmt: skip
    yield html.listed(released.notices)


def _review(standing: Standing) -> Iterator[str]:
    verdict, doubts = standing.history.verdict, standing.doubts()
    check = "Not run on these files."
    if verdict:
        check = f"Failed on {_when(verdict.at)}." if verdict.faults else (
            f"Passed on {_when(verdict.at)}: {verdict.frames} frames at their times, with "
            f"{verdict.covers} covers in their pixels, no other stream or metadata, and the hashes "
            f"below. {verdict.searched} frames were searched afresh for heads."
        )  # fmt: skip
    still = [one for one in doubts if one.open]
    yield html.facts(
        {
            "Check of the files": check,
            "Screens and text": "Checked." if standing.zones_checked else "Not checked.",
            "Doubts": f"{len(still)} open, {len(doubts) - len(still)} closed.",
        }
    )
    counts = Counter((one.doubt.kind, one.open) for one in doubts)
    kinds = [kind for kind in WHY if counts[kind, True] or counts[kind, False]]
    if kinds:
        rows = [[WHY[kind], counts[kind, True], counts[kind, False]] for kind in kinds]
        yield html.table(["Doubt", "Open", "Closed"], rows)
    if still:
        yield html.table(
            ["Open, the weightiest first", "Camera", "From", "To"],
            [
                [one.doubt.detail or WHY[one.doubt.kind], standing.views[one.camera].camera.name,
                 clock(one.doubt.start), clock(one.doubt.end)]
                for one in still[:_LISTED]
            ],
        )  # fmt: skip


def _sample(standing: Standing) -> Iterator[str]:
    sample = standing.sample
    if sample.bound is None:
        yield html.tag("p", "None was checked, so nothing can be said of the miss rate.")
        return
    yield html.tag(
        "p",
        f"A reviewer checked {len(sample.checked)} frames drawn at random, and saw a face in "
        f"{sample.missed}. With {CONFIDENCE:.0%} confidence, at most "
        f"{math.ceil(sample.bound * 1000) / 10:g}% of all frames show a face (Clopper-Pearson, "
        "one-sided). This takes it that the reviewer saw every face, and did not choose when to "
        "stop by the answers. A miss that was mended afterwards still counts.",
    )


def _edits(standing: Standing) -> Iterator[str]:
    if not standing.edits:
        yield html.tag("p", "None.")
        return
    rows = [[_when(edit.at), edit.origin, edit.summary] for edit in standing.edits]
    yield html.table(["When", "From", "Edit (times are from before any cut)"], rows)


def _models(released: Report) -> Iterator[str]:
    yield html.table(
        ["Role", "Model", "Source", "Revision", "Licence", "SHA-256"],
        [
            [role, m.name, m.source, m.revision[:12], m.licence, m.sha256[:12]]
            for role, m in released.models.items()
        ],
    )
    settings = released.look.model_dump() | released.analysis.model_dump(exclude_none=True)
    yield html.facts(
        {"orveil": released.orveil} | {k.replace("_", " "): v for k, v in settings.items()}
    )
