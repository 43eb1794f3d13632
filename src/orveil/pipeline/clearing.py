"""`orveil clear`: deletes what the models found, and keeps what people did."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from orveil.core.errors import OrveilError
from orveil.core.progress import Progress
from orveil.pipeline import auditing
from orveil.pipeline.standing import Standing
from orveil.release import checks
from orveil.work import folder
from orveil.work.folder import WorkFolder


def clear(works: Sequence[Path], unreviewed: bool, progress: Progress) -> dict[Path, int]:
    """All or none of them. Returns the bytes that each gave back."""
    paths = folder.among_all(works)
    for path in progress.through("Checking", paths):
        with folder.opened(path) as work:
            _check(work, unreviewed)
    freed = {}
    for path in progress.through("Clearing", paths):
        with folder.opened(path) as work:
            freed[path] = _clear(work)
    return freed


def _check(work: WorkFolder, unreviewed: bool) -> None:
    if work.manifest.cleared:
        return
    standing = Standing(work)
    if standing.render != "current" or not standing.output:
        reason = "its render is missing or out of date. Run `orveil render` first."
    elif not (standing.history.sign_off or unreviewed):
        reason = "it is not signed off. Run `orveil release`, or add --unreviewed."
    elif faults := checks.faults_in(standing.output, standing.history):
        reason = faults[0]
    else:
        return
    raise OrveilError(f"{work.path}: not cleared: {reason}")


def _clear(work: WorkFolder) -> int:
    if not work.manifest.cleared:
        auditing.write(Standing(work), work.path / auditing.NAME)  # it cannot be made later
        work.update(cleared=True)
    results = work.path / "results"
    size = sum(path.stat().st_size for path in results.rglob("*") if path.is_file())
    if results.exists():
        shutil.rmtree(results)
    return size
