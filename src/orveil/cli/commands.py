"""Defines the commands. Their names, flags and outputs are a contract."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from orveil.adaptation.request import AdaptRequest
from orveil.cli import batch, demo_data, display, options, terminal, work_commands
from orveil.cli.options import with_options
from orveil.core import settings
from orveil.core.errors import InputError
from orveil.core.records import Camera
from orveil.core.settings import AdaptSettings, LiveSettings, RunSettings, Schedule, validate
from orveil.evaluation import evaluator
from orveil.evaluation.metrics import EvalSettings
from orveil.evaluation.plot import check_suffix, save_curves
from orveil.io.media import inputs
from orveil.models import site_store
from orveil.release.json_report import ReleaseReport
from orveil.release.rendering import check_zones, render_again
from orveil.runners import offline
from orveil.runners.associate import associate_files
from orveil.runners.live import live_run
from orveil.runners.live.addresses import StreamSecurity
from orveil.runners.loading import apply_paper, paper_differences
from orveil.runners.offline import OfflineJob
from orveil.store import work_folder

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_RUN, _ADAPT, _LIVE, _EVAL = RunSettings(), AdaptSettings(), LiveSettings(), EvalSettings()
_CAMERAS_HELP = "Videos, or folders of numbered pictures or of one camera's files."
_Cameras = Annotated[list[Path], Argument(metavar="CAMERA...", help=_CAMERAS_HELP)]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"orveil {version('orveil')}")
        raise typer.Exit


@app.callback()
def _orveil(
    _: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Hides every face in video from several fixed cameras."""


@with_options(
    options.VIDEO_RUN, options.WORK, options.TIMING, options.SPAN, options.GRID, options.DETECTIONS
)
def anonymize(cameras: _Cameras, output: options.Output, *, run: RunSettings) -> None:
    """Cover the people in one recording, from one or more cameras."""
    job = OfflineJob.create(output, run)
    _run_job(inputs.load_cameras(cameras, run.timing, run.layout), job)


@with_options(options.ANY_RUN, options.WORK)
def images(
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Pictures, or folders of them.")],
    output: options.Output,
    *,
    run: RunSettings,
) -> None:
    """Cover the people in unrelated pictures."""
    # Full precision, since a still has no neighbouring frame to make up for an int8 miss.
    analysis = run.analysis.model_copy(update={"cross_view": False, "full_precision": True})
    job = OfflineJob.create(output, replace(run, analysis=analysis))
    _run_job(inputs.load_stills(paths, run.layout), job)


@with_options(options.VIDEO_RUN, options.WORK, options.TIMING, options.DETECTIONS)
def demo(output: options.Output = Path("orveil-demo"), *, run: RunSettings) -> None:
    """Download real four-camera footage and anonymize it."""
    job = OfflineJob.create(output, run)
    videos = demo_data.fetch_footage()
    report = _run_job(inputs.load_cameras(videos, run.timing, run.layout), job)
    picture = Path(f"{output.resolve()}-before-after.jpg")
    covered = [output / camera.output for camera in report.cameras]
    demo_data.write_comparison(videos, covered, picture)
    terminal.echo(f"Before and after: {picture}")


@with_options(options.MODELS, options.TIMING, options.GRID, options.ROLES)
def adapt(
    cameras: _Cameras,
    output: Annotated[Path, Option("--output", "-o", metavar="SITE", help="The folder to write.")],
    rounds: Annotated[
        int, Option(metavar="N", help="Of fine-tuning the detector.")
    ] = _ADAPT.rounds,
    minutes: Annotated[
        float | None, Option(metavar="M", help="The most time to take.", show_default="30")
    ] = None,
    schedule: Annotated[
        Schedule, Option(case_sensitive=False, help="paper: all layers and epochs, for a GPU.")
    ] = _ADAPT.schedule,
    replay: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE", help="Labelled pictures to mix in: COCO's .json, CrowdHuman's .odgt."
        ),
    ] = None,
    student: Annotated[
        str | None,
        Option(metavar="NAME", help="What the student starts from.", show_default="resnet18"),
    ] = None,
    work: Annotated[
        Path | None,
        Option(metavar="DIR", help="Holds pictures until it is done.", show_default="SITE.work"),
    ] = None,
    corrections: Annotated[
        list[Path] | None,
        Option(metavar="WORK", help="Learn from what reviewers corrected in these work folders."),
    ] = None,
    paper: options.Paper = False,
    *,
    run: RunSettings,
) -> None:
    """Train on a site's own footage, with no labels. Then give --site to the other commands."""
    run = apply_paper(replace(run, work=work, paper=paper))
    schedule = Schedule.PAPER if paper else schedule
    for notice in paper_differences(replace(run, site=output)):
        terminal.warn(notice)
    loaded = inputs.load_cameras(cameras, run.timing, run.layout)
    training = validate(AdaptSettings, rounds=rounds, minutes=minutes, schedule=schedule)
    request = AdaptRequest.create(loaded, output, run, training, student, replay, corrections)
    from orveil.adaptation import self_training  # importing PyTorch takes seconds

    with terminal.progress() as progress:
        manifest = self_training.adapt(request, progress)
    for check in manifest.checks:
        before, after = check.covered
        verdict = "kept" if check.kept else "not kept"
        terminal.echo(f"{check.name}: covers {after:.1%} held back, from {before:.1%}; {verdict}.")
    report = output / site_store.REPORT
    terminal.echo(f"Wrote {output}: see {report}. Keep it as private as the footage.")


@with_options(
    options.SITE,
    options.RENDERING,
    options.ROLES,
    options.MODELS,
    options.ENCODING,
    options.PRECISION,
)
def live(
    sources: Annotated[
        list[str],
        Argument(metavar="[NAME=]SOURCE...", help="Streams, capture devices, or files to play."),
    ],
    output: Annotated[
        list[str],
        Option("--output", "-o", metavar="OUT", help="A folder, or an address for each source."),
    ],
    look_ahead: Annotated[
        float | None,
        Option(
            metavar="SECONDS",
            help="How long each frame is held back.",
            show_default="1, or 3 to hide more than heads",
        ),
    ] = None,
    segment: Annotated[
        float, Option(metavar="SECONDS", help="The length of each file.")
    ] = _LIVE.segment,
    duration: Annotated[
        float | None, Option(metavar="SECONDS", help="Stop after this long.")
    ] = None,
    patience: Annotated[
        float, Option(metavar="SECONDS", help="How long to wait for a source's first frame.")
    ] = _LIVE.patience,
    report: Annotated[Path | None, Option(metavar="FILE", show_default="OUT/report.json")] = None,
    fps: Annotated[
        float | None, Option("--capture-fps", metavar="N", help="The rate to ask of a device.")
    ] = None,
    trust: Annotated[
        Path | None, Option(metavar="FILE", help="Trust these certificates (PEM), and no others.")
    ] = None,
    insecure: Annotated[bool, Option("--insecure", help="Accept any certificate.")] = False,
    proxy: Annotated[
        str | None, Option(metavar="ADDRESS", help="An HTTP proxy for the streams.")
    ] = None,
    *,
    run: RunSettings,
) -> None:
    """Cover streams as they come. It runs until they end, or Ctrl-C is pressed."""
    run = replace(run, timing=validate(settings.TimingSettings, fps=fps))
    security = StreamSecurity(trust, insecure, proxy)
    streaming = validate(
        LiveSettings, look_ahead=look_ahead, segment=segment, duration=duration, patience=patience
    )
    job = live_run.LiveJob.create(sources, output, run, streaming, security, report)
    terminal.info("Loading the models...")
    with display.stop_on_signal() as stop:
        display.print_live_summary(live_run.run_live(job, stop, display.LiveStatusPrinter()))


@with_options(options.RENDERING, options.ZONES, options.SOUND, options.ENCODING)
def render(work: work_commands.WorkArgument, output: options.Output, *, run: RunSettings) -> None:
    """Paint again. The look, --hide and the encoding stay as they were unless stated."""
    changes = run.render.model_dump(exclude_unset=True)
    sound, zones = run.keep_audio, run.zones
    if zones and not work_folder.is_work_folder(work):
        check_zones(work, zones)

    def repaint(case: Path) -> None:
        names = (case.as_posix(),) if case.parts else ()
        with terminal.progress() as progress:
            done = render_again(work / case, output / case, changes, sound, progress, zones, names)
        _print_summary(done, output / case, work / case)

    work_commands.for_each_case(work, repaint)


def associate(
    files: Annotated[list[Path], Argument(metavar="CAM.txt...", help="A MOT file per camera.")],
    size: Annotated[str, Option(metavar="WxH", help="The size of the cameras' pictures.")],
    output: options.Folder,
    association: options.Association = _RUN.analysis.association,
) -> None:
    """Join any detector's boxes between cameras. It needs no video, and gives a person one id."""
    with terminal.progress() as progress:
        summary = associate_files(files, options.parse_size(size), output, association, progress)
    terminal.echo(
        f"Wrote {summary.kept} boxes to {output}. Tracking recovered "
        f"{summary.recovered_by_tracking}, and other cameras {summary.recovered_across_views}."
    )


def evaluate(
    predicted: Annotated[
        Path,
        Argument(metavar="PREDICTED", help="A work or output folder, a batch's, or MOT files."),
    ],
    truth: Annotated[
        Path,
        Argument(metavar="TRUTH", help="MOT files, or JSON: COCO's, the paper's or face boxes."),
    ],
    iou: Annotated[
        float, Option(metavar="X", help="The overlap at which bodies match.")
    ] = _EVAL.iou,
    face_iou: Annotated[
        float, Option(metavar="X", help="The same for faces and eyes.")
    ] = _EVAL.face_iou,
    face_size: Annotated[
        float, Option(metavar="PX", help="The side of a face's square.")
    ] = _EVAL.face_size,
    first_frame: Annotated[
        int | None, Option(metavar="N", help="A video's first frame, in labelled pictures' names.")
    ] = None,
    covers: Annotated[
        bool, Option("--covers", help="Insist on the covers' scores, and add them to --json.")
    ] = False,
    face_boxes: Annotated[
        bool, Option("--face-boxes", help="The boxes in TRUTH are faces, and not bodies.")
    ] = False,
    failures: Annotated[bool, Option("--failures", help="Say why faces were missed.")] = False,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Save a precision-recall plot: PNG, SVG or PDF.")
    ] = None,
    json: Annotated[bool, Option("--json", help="Print JSON in place of a table.")] = False,
) -> None:
    """Measure against labels: the faces that the covers hide, and the paper's metrics."""
    rules = validate(EvalSettings, iou=iou, face_iou=face_iou, face_size=face_size)
    if plot:
        check_suffix(plot)
    with terminal.progress() as progress:
        # Scripts that read the JSON get a further key only if they ask for it.
        result = evaluator.evaluate(
            predicted, truth, rules, first_frame, covers=covers or not json, face_boxes=face_boxes,
            progress=progress,
        )  # fmt: skip
    if covers and not result.covers:
        raise InputError(
            f"{truth}: --covers needs a work folder, and labels of faces or eyes. If these boxes "
            "are faces, add --face-boxes."
        )
    if plot and not any(result.parts.values()):
        raise InputError(f"{truth}: --plot needs labels of bodies.")
    show = display.print_scores_json if json else display.print_scores_table
    show(result.parts, result.failures() if failures else None, result.covers)
    if plot:
        save_curves(result.parts, plot)


def models(
    names: Annotated[
        list[str] | None, Argument(metavar="[NAME]...", help="Models to fetch besides the default.")
    ] = None,
    fetch: Annotated[
        Path | None, Option(metavar="DIR", help="Fill a folder for a machine with no network.")
    ] = None,
) -> None:
    """List the models, their licences and the devices."""
    if fetch:
        display.fetch_models(fetch, names or ())
    else:
        display.print_models()


# In the order of --help: first the steps that take a recording to release.
for _command in (
    anonymize, work_commands.review, render, work_commands.verify, work_commands.release,
    work_commands.report, work_commands.clear, batch.batch, images, demo, adapt, live,
    work_commands.export, work_commands.import_, associate, evaluate, models,
):  # fmt: skip
    app.command(_command.__name__.rstrip("_"))(_command)


def _run_job(cameras: Sequence[Camera], job: OfflineJob) -> ReleaseReport:
    with terminal.progress() as progress:
        report = offline.run_recording(cameras, job, progress)
    _print_summary(report, job.output, job.work)
    return report


def _print_summary(report: ReleaseReport, output: Path, work: Path) -> None:
    frames = sum(camera.frames for camera in report.cameras)
    covered = sum(camera.frames_covered for camera in report.cameras)
    terminal.echo(f"Wrote {output}: covers in {covered} of {frames} frames. It is unreviewed.")
    terminal.echo(f"Open doubts: {report.doubts.open}. See them with `orveil review {work}`.")
    terminal.echo(f"Keep {work} private: it says where every person is.")
