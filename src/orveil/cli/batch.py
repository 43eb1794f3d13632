"""The command `batch`."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, Any

import typer
from rich import filesize
from rich.cells import cell_len, set_cell_size
from typer import Argument, Option

from orveil.batch import forecast, run, summary
from orveil.batch.case import Case, Outcome, Status
from orveil.batch.request import Request
from orveil.batch.watching import Watcher
from orveil.cli import options, terminal
from orveil.core.progress import Progress

_NAMED = 10


@options.taking(options.VIDEO_RUN, options.TIMING, options.GRID)
def batch(
    archive: Annotated[
        Path,
        Argument(metavar="FOLDER|CASES.csv", help="A recording in each subfolder, or a case list."),
    ],
    output: options.Output,
    work: options.Work = None,
    depth: Annotated[
        int | None,
        Option(
            metavar="N",
            min=1,
            help="How far down the recordings' folders are: 3 for year/month/case.",
            show_default="as the files suggest",
        ),
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only show the grouping, bad files, hours and disk needed.")
    ] = False,
    redo_signed: Annotated[
        bool, Option("--redo-signed", help="Redo a changed case even if that undoes its sign-off.")
    ] = False,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Ray cluster: HOST:PORT, or auto.")
    ] = None,
    **given: Any,
) -> None:
    """Cover the people in many recordings. Run it again to do what is new, changed or failed."""
    given |= {"output": output, "work": work, "depth": depth, "redo_signed": redo_signed}
    request = Request.of(archive, given, options.timing(given))
    if dry_run:
        expected = forecast.forecast(request, _Printing())
        _show_forecast(expected)
        raise typer.Exit(1 if expected.plan.count(Status.FAILED) else 0)
    ending = run.run(request, _Printing(), ray)
    _show_ending(ending, request)
    if ending.stopped_by:
        raise ending.stopped_by
    raise typer.Exit(1 if ending.plan.count(Status.FAILED) else 0)


class _Printing(Watcher):
    def progress(self) -> AbstractContextManager[Progress]:
        return terminal.progress()

    def began(self, case: Case, number: int, total: int) -> None:
        terminal.tell(f"Case {number} of {total}: {case.name}")

    def ended(self, case: Case, outcome: Outcome) -> None:
        if outcome.status is Status.FAILED:
            terminal.fail(f"{case.name}: {outcome.reason}")
        else:
            terminal.tell(f"{case.name}: {outcome.status}.")


def _show_ending(ending: run.Ending, request: Request) -> None:
    plan = ending.plan
    _name_some("Left out", [f"{path} ({why})" for path, why in plan.left_out.items()])
    _name_some("In the output folder, and not of this batch", list(map(str, ending.strangers)))
    _table([summary.COLUMNS, *(summary.row(case, plan.outcome(case)) for case in plan.cases)])
    counts = [f"{count} {status}" for status in Status if (count := plan.count(status))]
    terminal.say(f"Cases: {', '.join(counts)}. Files left out: {len(plan.left_out)}.")
    if ending.tables:
        terminal.say(f"For a spreadsheet: {' and '.join(map(str, ending.tables))}")
    if plan.count(Status.DONE):
        terminal.say(f"Wrote {request.output}. See the doubts with `orveil review {request.work}`.")
    terminal.say(f"Keep {request.work} private: it names the sources and says where everyone is.")


def _name_some(what: str, names: Sequence[str]) -> None:
    for name in names[:_NAMED]:
        terminal.warn(f"{what}: {name}")
    if names[_NAMED:]:
        terminal.warn(f"{what}: {len(names) - _NAMED} more.")


def _table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        terminal.say("  ".join(map(set_cell_size, row, widths)).rstrip())


def _show_forecast(expected: forecast.Forecast) -> None:
    plan, filmed = expected.plan, expected.filmed
    states = {Status.NOT_RUN: "to do", Status.SKIPPED: "finished", Status.FAILED: "would fail"}
    for case in plan.cases:
        outcome = plan.outcome(case)
        terminal.say(f"{case.name}: {states[outcome.status]}, from {case.origin}")
        for line in outcome.reason.splitlines():
            terminal.say(f"  {line}")
        for one in expected.cameras.get(case.name, []):
            camera, length = one.camera, summary.hours(one.seconds)
            span = f" from {summary.hours(camera.start)}" if camera.start else ""
            files = f" ({one.files} files)" if one.files > 1 else ""
            size = f"{camera.width}x{camera.height}"
            terminal.say(f"  {camera.output}  {size}  {length}{span}  {camera.path}{files}")
    for path, why in plan.left_out.items():
        terminal.say(f"Left out: {path} ({why})")
    counts = [f"{plan.count(status)} {state}" for status, state in states.items()]
    seconds = sum(one.seconds for one in filmed)
    terminal.say(f"Cases: {', '.join(counts)}.")
    terminal.say(f"To do: {summary.hours(seconds)} of footage, in {len(filmed)} cameras.")
    needs = {"output": [one.output for one in filmed], "work": [one.work for one in filmed]}
    for (what, sizes), free in zip(needs.items(), expected.free, strict=True):
        least, most = (int(sum(size[end] for size in sizes)) for end in (0, 1))
        terminal.say(
            f"Disk for the {what}: {filesize.decimal(least)} to {filesize.decimal(most)}, "
            f"with {filesize.decimal(free)} free." + " That may not be enough." * (most > free)
        )
