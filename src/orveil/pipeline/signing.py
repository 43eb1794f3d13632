"""`orveil release`: the sign-off."""

import json
from collections.abc import Sequence
from pathlib import Path

from orveil.core.errors import InputError, OrveilError
from orveil.core.progress import Progress
from orveil.pipeline import auditing
from orveil.pipeline.standing import Standing
from orveil.release import checks, history, report
from orveil.release.history import Signed
from orveil.release.output import OutputFolder
from orveil.work import folder

_LONGEST_NAME = 200


def release(works: Sequence[Path], by: str, progress: Progress) -> dict[Path, Path]:
    """All or none of them. Returns each work folder's output."""
    by = " ".join(by.split())
    if not by or len(by) > _LONGEST_NAME or not by.isprintable():
        raise InputError(
            f"--by needs the name of who signs off, in at most {_LONGEST_NAME} letters."
        )
    paths = [path for path in folder.among_all(works) if not _is_done_with(path)]
    for path in progress.through("Checking", paths):
        with folder.opened(path) as work:
            _ready(Standing(work))
    outputs = {}
    for path in paths:
        with folder.opened(path) as work:
            outputs[path] = _sign(Standing(work), by)
            auditing.write(Standing(work), path / auditing.NAME)
    return outputs


def _is_done_with(path: Path) -> bool:
    return folder.WorkFolder(path).manifest.cleared and history.read(path).sign_off is not None


def _ready(standing: Standing, hashes: bool = True) -> Path:
    verdict, output = standing.history.verdict, standing.output
    if standing.render != "current" or not output:
        reason = "its render is missing or out of date. Run `orveil render`, then `orveil verify`."
    elif not verdict or verdict.faults:
        reason = "its render has not passed `orveil verify`. Run that first."
    elif still := standing.tally().open:
        reason = f"it has open doubts ({still}). Close them in `orveil review`."
    elif hashes and (faults := checks.faults_in(output, standing.history)):
        reason = faults[0]
    else:
        return output
    raise OrveilError(f"{standing.work.path}: not released: {reason}")


def _sign(standing: Standing, by: str) -> Path:
    output, before = _ready(standing, hashes=False), standing.history
    assert before.rendered
    text = (output / report.NAME).read_bytes()
    signed = Signed(
        by=by, at=history.now(), report=report.digest(text), files=json.loads(text)["files"]
    )
    # The record first, so that no report ever claims a sign-off that is not on record.
    history.update(standing.work.path, signed=[*before.signed, signed])
    OutputFolder(output, standing.work.path).seal(report.signed(text, signed, standing.tally()))
    history.update(standing.work.path, rendered=before.rendered.model_copy(update={"signed": True}))
    return output
