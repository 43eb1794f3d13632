"""Whether an output folder holds just what a render, and any sign-off, put there."""

import json
from collections.abc import Iterator
from pathlib import Path

from orveil.core.files import sha256
from orveil.release import report
from orveil.release.history import History, SignOff
from orveil.release.output import CHECKSUMS, checksums

_NAMED = 5


def faults_in(output: Path, history: History) -> list[str]:
    path = output / report.NAME
    if not (history.rendered and report.is_named(path, history.rendered.report)):
        return [f"{path}: missing, or not the report that the last render wrote."]
    content = json.loads(path.read_bytes())
    faults = [*_of_the_files(output, content["files"]), *_of_the_sign_off(path, content, history)]
    return faults[:_NAMED] + [f"And {len(faults) - _NAMED} more."] * (len(faults) > _NAMED)


def _of_the_files(output: Path, files: dict[str, str]) -> Iterator[str]:
    for name, digest in files.items():
        if not (output / name).is_file():
            yield f"{output / name}: missing."
        elif sha256(output / name) != digest:
            yield f"{output / name}: changed since it was rendered."
    known = {output / name for name in (*files, report.NAME, CHECKSUMS)}
    for path in sorted(output.rglob("*")):
        if path not in known and (path.is_symlink() or not path.is_dir()):
            yield f"{path}: orveil did not write it. Move it out of the output folder."
    sums = output / CHECKSUMS
    if sums.exists() and sums.read_bytes() != checksums(files, sha256(output / report.NAME)):
        yield f"{sums}: does not list these files."


def _of_the_sign_off(path: Path, content: dict, history: History) -> Iterator[str]:
    claimed = content.get("sign_off")
    true = [
        one.model_dump(mode="json", include=set(SignOff.model_fields))
        for one in history.signed
        if history.rendered and one.report == history.rendered.report
    ]
    if (claimed or content.get("reviewed")) and claimed not in true:
        yield f"{path}: claims a sign-off that was not made."
