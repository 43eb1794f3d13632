"""The `batch` command and its printed summary."""

from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from rich import filesize
from rich.cells import cell_len, set_cell_size
from typer import Argument, Option

from orveil.cli import options, terminal
from orveil.core import machine
from orveil.core.errors import InputError
from orveil.core.progress import Progress
from orveil.core.records import Role
from orveil.core.settings import RunSettings
from orveil.runners.batch import driver, forecast
from orveil.runners.batch.case import BatchListener, Case, CaseOutcome, CaseStatus
from orveil.runners.batch.request import BatchRequest
from orveil.runners.batch.shards import Shard
from orveil.runners.batch.slots import WorkerSlot
from orveil.store.case_table import COLUMNS, format_hms

_MAX_LISTED = 10


@options.with_options(options.VIDEO_RUN, options.TIMING, options.GRID)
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
        bool, Option("--dry-run", help="Only show the grouping, bad files, time and disk needed.")
    ] = False,
    redo_signed: Annotated[
        bool, Option("--redo-signed", help="Redo a changed case even if that undoes its sign-off.")
    ] = False,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Ray cluster: HOST:PORT, or auto.")
    ] = None,
    jobs: Annotated[
        int | None,
        Option(
            metavar="N",
            min=1,
            help="How many cases run at once on a machine.",
            show_default="as its GPUs, cores and memory allow",
        ),
    ] = None,
    shard: Annotated[
        str | None,
        Option(metavar="I/N", help="Do only the Ith of N shares of the cases. I counts from 1."),
    ] = None,
    *,
    run: RunSettings,
) -> None:
    """Cover the people in many recordings. Run it again to do what is new, changed or failed."""
    share = None if shard is None else Shard.parse(shard)
    if ray and share:
        raise InputError("Ray shares out the cases itself. Give --ray or --shard.")
    run = replace(run, work=work)
    request = BatchRequest.create(archive, output, run, depth, redo_signed, jobs, share)
    if dry_run:
        expected = forecast.estimate_batch(request, _TerminalListener())
        _print_forecast(expected)
        if expected.cameras:
            _print_time(expected, request, on_ray=bool(ray))
        raise typer.Exit(1 if expected.plan.count(CaseStatus.FAILED) else 0)
    result = driver.run_batch(request, _TerminalListener(), ray)
    _print_result(result, request)
    if result.stopped_by:
        raise result.stopped_by
    raise typer.Exit(1 if result.plan.count(CaseStatus.FAILED) else 0)


class _TerminalListener(BatchListener):
    def __init__(self) -> None:
        self._bars = terminal.NamedProgress()

    def progress(self) -> AbstractContextManager[Progress]:
        return terminal.progress()

    def running(self, slots: Sequence[WorkerSlot]) -> AbstractContextManager[object]:
        if slots:
            terminal.info(f"Running {_describe_workers(slots)}.")
        return self._bars.shown()

    def case_progress(self, case: Case) -> Progress:
        return self._bars.add(case.name)

    def on_start(self, case: Case, number: int, total: int) -> None:
        terminal.info(f"Case {number} of {total}: {case.name}")

    def on_end(self, case: Case, outcome: CaseOutcome) -> None:
        self._bars.remove(case.name)
        if outcome.status is CaseStatus.FAILED:
            terminal.error(f"{case.name}: {outcome.reason}")
        else:
            terminal.info(f"{case.name}: {outcome.status}.")


def _describe_workers(slots: Sequence[WorkerSlot]) -> str:
    def some(count: int, thing: str) -> str:
        return f"{count} {thing}{'s' * (count != 1)}"

    cases, gpus = sum(slot.cases for slot in slots), sum(slot.gpus for slot in slots)
    cores = min(sum(slot.cores for slot in slots), machine.usable_cores())
    devices = f"{some(gpus, 'GPU')} and " * bool(gpus) + some(cores, "core")
    return f"{some(cases, 'case')} at a time on {devices}"


def _print_result(result: driver.BatchResult, request: BatchRequest) -> None:
    plan = result.plan
    _warn_list("Left out", [f"{path} ({why})" for path, why in plan.left_out.items()])
    _warn_list("In the output folder, and not of this batch", list(map(str, result.stray_outputs)))
    rows = result.summary.cases
    _print_table([COLUMNS, *(rows[case.name].cells(case.name) for case in plan.cases)])
    counts = [f"{count} {status}" for status in CaseStatus if (count := plan.count(status))]
    terminal.echo(f"Cases: {', '.join(counts) or 'none'}. Files left out: {len(plan.left_out)}.")
    if request.shard:
        totals = Counter(row.status for row in rows.values())
        whole = ", ".join(f"{totals[status]} {status}" for status in CaseStatus if totals[status])
        terminal.echo(f"That was shard {request.shard}. The whole batch, so far: {whole}.")
    if result.tables:
        terminal.echo(f"For a spreadsheet: {' and '.join(map(str, result.tables))}")
    if plan.count(CaseStatus.DONE):
        review = f"orveil review {request.work}"
        terminal.echo(f"Wrote {request.output}. See the doubts with `{review}`.")
    terminal.echo(f"Keep {request.work} private: it names the sources and says where everyone is.")


def _warn_list(what: str, names: Sequence[str]) -> None:
    for name in names[:_MAX_LISTED]:
        terminal.warn(f"{what}: {name}")
    if names[_MAX_LISTED:]:
        terminal.warn(f"{what}: {len(names) - _MAX_LISTED} more.")


def _print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        terminal.echo("  ".join(map(set_cell_size, row, widths)).rstrip())


def _print_forecast(expected: forecast.Forecast) -> None:
    plan, cameras = expected.plan, expected.all_cameras
    states = {
        CaseStatus.NOT_RUN: "to do",
        CaseStatus.SKIPPED: "finished",
        CaseStatus.FAILED: "would fail",
    }
    for case in plan.cases:
        outcome = plan.outcome(case)
        terminal.echo(f"{case.name}: {states[outcome.status]}, from {case.origin}")
        for line in outcome.reason.splitlines():
            terminal.echo(f"  {line}")
        for one in expected.cameras.get(case.name, []):
            camera, length = one.camera, format_hms(one.seconds)
            span = f" from {format_hms(camera.start)}" if camera.start else ""
            files = f" ({one.files} files)" if one.files > 1 else ""
            size = f"{camera.width}x{camera.height}"
            role = f"  as {camera.role}" * (camera.role is not Role.ROOM)
            terminal.echo(f"  {camera.output}  {size}  {length}{span}{role}  {camera.path}{files}")
    for path, why in plan.left_out.items():
        terminal.echo(f"Left out: {path} ({why})")
    counts = [f"{plan.count(status)} {state}" for status, state in states.items()]
    seconds = sum(one.seconds for one in cameras)
    terminal.echo(f"Cases: {', '.join(counts)}.")
    terminal.echo(f"To do: {format_hms(seconds)} of footage, in {len(cameras)} cameras.")
    needs = {"output": [one.output for one in cameras], "work": [one.work for one in cameras]}
    for (what, sizes), free in zip(needs.items(), expected.free, strict=True):
        least, most = (int(sum(size[end] for size in sizes)) for end in (0, 1))
        terminal.echo(
            f"Disk for the {what}: {filesize.decimal(least)} to {filesize.decimal(most)}, "
            f"with {filesize.decimal(free)} free." + " That may not be enough." * (most > free)
        )


def _print_time(expected: forecast.Forecast, request: BatchRequest, on_ray: bool) -> None:
    if forecast.may_use_gpu(request.settings.models.device, on_ray):
        terminal.echo("Time on a GPU: unknown, since no rate was measured on one.")
    hours = " to ".join(f"{float(f'{end / 3600:.2g}'):,g}" for end in expected.core_seconds)
    line = f"Time on a CPU: about {hours} core-hours"
    if on_ray:
        terminal.echo(f"{line}, to be shared among the cluster's cores.")
    else:
        workers = forecast.cpu_workers(request, expected)
        wall = " to ".join(map(_round_duration, expected.wall_seconds(workers)))
        terminal.echo(f"{line}. That is {wall} here, with {_describe_workers(workers)}.")
    terminal.echo(
        "  This is scaled from one short recording on another machine, and counts each case as "
        "not yet begun. Time a real case."
    )
    if extra := forecast.uncounted(request.settings, expected.all_cameras):
        terminal.echo(f"  Not counted: {', '.join(extra)}.")


def _round_duration(seconds: float) -> str:
    """Rounds coarsely, since more digits would claim more than an estimate knows."""
    for unit, size in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{float(f'{round(seconds / size):.2g}'):,g} {unit}"
    return f"{max(round(seconds), 1)} s"
