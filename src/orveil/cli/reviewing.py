"""The commands between a render and its release."""

from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from orveil.cli import options, terminal
from orveil.cli.works import Works, for_each
from orveil.core.errors import InputError, OrveilError
from orveil.core.frame import Perception
from orveil.pipeline import auditing, clearing, runs, signing, verifying
from orveil.pipeline.standing import Standing
from orveil.work import folder

_SeveralWorks = Annotated[
    list[Path], Argument(metavar="WORK...", help="Work folders, or folders of them.")
]


def review(
    work: Works,
    port: Annotated[
        int, Option(metavar="N", min=0, max=65535, show_default="any that is free")
    ] = 0,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the address.")] = False,
    device: options.Device = None,
) -> None:
    """Look at the doubtful moments in a browser, and correct them."""
    if not all(map(find_spec, ("fastapi", "uvicorn"))):
        raise OrveilError(
            "The page needs the extra `review`. In the clone: pip install '.[review]'"
        )
    from orveil.review import opening, serving

    with suppress(KeyboardInterrupt), opening.browser(wanted=not no_browser) as show:

        def announce(address: str) -> None:
            terminal.tell("Open this address, and keep it to yourself. Ctrl-C ends the review.")
            print(address, flush=True)
            show(address)

        serving.serve(work, port, runs.head_models(device), announce)


def verify(
    work: Works,
    search_every: Annotated[
        float, Option(metavar="SECONDS", min=0, help="How often to search afresh; 0: every frame.")
    ] = verifying.SEARCH_GAP,
    device: options.Device = None,
) -> None:
    """Check the output against the work folder. Then search it afresh for heads."""
    models, paths, passed = runs.head_models(device), folder.among(work), True
    for path in paths:
        try:
            faults = _verify(path, models, search_every)
        except OrveilError as error:
            if path == work:
                raise
            faults = [str(error)]
        for fault in faults:
            terminal.fail(fault)
        passed &= not faults
    raise typer.Exit(0 if passed else 1)


def _verify(path: Path, models: Callable[[], Perception], search_every: float) -> list[str]:
    with folder.opened(path) as work:
        if work.manifest.cleared:
            if not (faults := verifying.faults_in_hashes(path)):
                terminal.say(f"{path} was cleared, so only the hashes were checked. They match.")
            return faults
        with terminal.progress() as progress:
            verdict = verifying.verify(work, models, search_every, progress)
        standing = Standing(work)
    if not verdict.faults:
        terminal.say(
            f"Verified {standing.output}: {verdict.frames} frames, {verdict.covers} covers. "
            f"Searched {verdict.searched} afresh; uncovered heads: "
            f"{sum(map(len, verdict.found.values()))}."
        )
        if still := standing.tally().open:
            terminal.warn(f"Open doubts: {still}. See them with `orveil review {path}`.")
    return verdict.faults


def release(
    works: _SeveralWorks,
    by: Annotated[str, Option(metavar="NAME", help="Who signs off. It goes into report.json.")],
) -> None:
    """Sign off, and write checksums. It needs a passed verify and no open doubts."""
    with terminal.progress() as progress:
        released = signing.release(works, by, progress)
    if not released:
        terminal.say("All are signed off and cleared already.")
    for work, output in released.items():
        terminal.say(f"Released {output}. For the data-protection officer: {work / auditing.NAME}")


def report(
    work: Works,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", show_default=f"WORK/{auditing.NAME}")
    ] = None,
) -> None:
    """Write the report for a data-protection officer. It is one HTML page, with no faces."""
    if output and folder.among(work) != [work]:
        raise InputError(f"{work}: each case has a report of its own. Leave out -o, or name one.")

    def write(case: Path) -> None:
        path = output or work / case / auditing.NAME
        with folder.opened(work / case) as opened:
            auditing.write(Standing(opened), path)
        terminal.say(f"Wrote {path}")

    for_each(work, write)


def clear(
    works: _SeveralWorks,
    unreviewed: Annotated[
        bool, Option("--unreviewed", help="Also those that nobody has signed off.")
    ] = False,
) -> None:
    """Delete what the models found. Corrections, sign-offs and the officer's report stay."""
    with terminal.progress() as progress:
        freed = clearing.clear(works, unreviewed, progress)
    for work, size in freed.items():
        terminal.say(f"Cleared {work}: {size / 1e6:.1f} MB.")
