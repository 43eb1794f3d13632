"""The commands. Their names, flags and outputs are a contract."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from orveil import demo as demo_footage
from orveil.adaptation.request import Request
from orveil.cli import (
    batch,
    exchange,
    live_status,
    model_list,
    options,
    reviewing,
    scores,
    terminal,
    works,
)
from orveil.cli.options import taking
from orveil.core.records import Camera
from orveil.core.settings import Association, Layout, Look, Schedule, checked, chosen
from orveil.evaluation import plot as plots
from orveil.evaluation.metrics import Rules
from orveil.live import run as live_run
from orveil.media import inputs
from orveil.pipeline import associating, evaluating, runs
from orveil.pipeline import paper as paper_method
from orveil.release.report import Report
from orveil.site import stored
from orveil.work import folder

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_Cameras = Annotated[
    list[Path],
    Argument(
        metavar="CAMERA...",
        help="Videos, or folders of numbered pictures or of one camera's files.",
    ),
]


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


@taking(
    options.VIDEO_RUN, options.WORK, options.TIMING, options.SPAN, options.GRID, options.DETECTIONS
)
def anonymize(cameras: _Cameras, output: options.Output, **given: Any) -> None:
    """Cover the people in one recording, from one or more cameras."""
    job = runs.Job.of(given | {"output": output})
    _run(_cameras(cameras, given), job)


@taking(options.ANY_RUN, options.WORK)
def images(
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Pictures, or folders of them.")],
    output: options.Output,
    **given: Any,
) -> None:
    """Cover the people in unrelated pictures."""
    # No other frame can make up for what int8 shifts.
    job = runs.Job.of(given | {"output": output, "cross_view": False, "full_precision": True})
    _run(inputs.stills(paths, chosen(Layout, given)), job)


@taking(options.VIDEO_RUN, options.WORK, options.TIMING, options.DETECTIONS)
def demo(output: options.Output = Path("orveil-demo"), **given: Any) -> None:
    """Download real four-camera footage and anonymize it."""
    job = runs.Job.of(given | {"output": output})
    videos = demo_footage.footage()
    report = _run(_cameras(videos, given), job)
    picture = Path(f"{output.resolve()}-before-after.jpg")
    demo_footage.compare(videos, [output / camera.output for camera in report.cameras], picture)
    terminal.say(f"Before and after: {picture}")


@taking(options.MODELS, options.TIMING, options.GRID)
def adapt(
    cameras: _Cameras,
    output: Annotated[Path, Option("--output", "-o", metavar="SITE", help="The folder to write.")],
    rounds: Annotated[int, Option(metavar="N", help="Of fine-tuning the detector.")] = 2,
    minutes: Annotated[
        float | None, Option(metavar="M", help="The most time to take.", show_default="30")
    ] = None,
    schedule: Annotated[
        Schedule, Option(case_sensitive=False, help="paper: all layers and epochs, for a GPU.")
    ] = Schedule.BUDGET,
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
    **given: Any,
) -> None:
    """Train on a site's own footage, with no labels. Then give --site to the other commands."""
    if paper:
        given, schedule = paper_method.options(given | {"paper": True}), Schedule.PAPER
        terminal.warn(*paper_method.differences(given | {"site": output}))
    request = Request.of(_cameras(cameras, given), given | locals())
    from orveil.adaptation import run  # importing PyTorch takes seconds

    with terminal.progress() as progress:
        manifest = run.adapt(request, progress)
    for check in manifest.checks:
        before, after = check.covered
        verdict = "kept" if check.kept else "not kept"
        terminal.say(f"{check.name}: covers {after:.1%} held back, from {before:.1%}; {verdict}.")
    terminal.say(
        f"Wrote {output}: see {output / stored.REPORT}. Keep it as private as the footage."
    )


@taking(options.SITE, options.LOOK, options.MODELS, options.ENCODING, options.PRECISION)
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
        float, Option(metavar="SECONDS", help="How long each frame is held back.")
    ] = 1,
    segment: Annotated[float, Option(metavar="SECONDS", help="The length of each file.")] = 60,
    duration: Annotated[
        float | None, Option(metavar="SECONDS", help="Stop after this long.")
    ] = None,
    patience: Annotated[
        float, Option(metavar="SECONDS", help="How long to wait for a source's first frame.")
    ] = 30,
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
    **given: Any,
) -> None:
    """Cover streams as they come. It runs until they end, or Ctrl-C is pressed."""
    job = live_run.Job.of(given | locals())
    terminal.tell("Loading the models...")
    with live_status.stop_on_signal() as stop:
        live_status.summarize(live_run.run(job, stop, live_status.Status()))


@taking(options.LOOK, options.ZONES, options.SOUND, options.ENCODING)
def render(work: works.Works, output: options.Output, **given: Any) -> None:
    """Paint again, running no model. The look and the encoding stay as they were unless stated."""
    changes = chosen(Look, given).model_dump(exclude_unset=True)
    sound, zones_file = given["keep_audio"], given["zones"]
    if zones_file and not folder.is_work(work):
        runs.check_zones(work, zones_file)

    def repaint(case: Path) -> None:
        names = (case.as_posix(),) if case.parts else ()
        with terminal.progress() as progress:
            report = runs.repaint(
                work / case, output / case, changes, sound, progress, zones_file, names
            )
        _summarize(report, output / case, work / case)

    works.for_each(work, repaint)


def associate(
    files: Annotated[list[Path], Argument(metavar="CAM.txt...", help="A MOT file per camera.")],
    size: Annotated[str, Option(metavar="WxH", help="The size of the cameras' pictures.")],
    output: options.Folder,
    association: options.Association = Association.MIXTURE,
) -> None:
    """Join any detector's boxes between cameras. It needs no video, and gives a person one id."""
    with terminal.progress() as progress:
        summary = associating.associate(files, options.size(size), output, association, progress)
    terminal.say(
        f"Wrote {summary.kept} boxes to {output}. Tracking recovered "
        f"{summary.recovered_by_tracking}, and other cameras {summary.recovered_across_views}."
    )


def evaluate(
    predicted: Annotated[
        Path, Argument(metavar="PREDICTED", help="A work folder, a batch's, or MOT files.")
    ],
    truth: Annotated[
        Path,
        Argument(metavar="TRUTH", help="A folder of MOT files, or COCO's or the paper's JSON."),
    ],
    iou: Annotated[float, Option(metavar="X", help="The overlap at which bodies match.")] = 0.5,
    face_iou: Annotated[float, Option(metavar="X", help="The same for faces and eyes.")] = 0.3,
    face_size: Annotated[float, Option(metavar="PX", help="The side of a face's square.")] = 40,
    first_frame: Annotated[
        int | None, Option(metavar="N", help="A video's first frame, in labelled pictures' names.")
    ] = None,
    failures: Annotated[bool, Option("--failures", help="Say why faces were missed.")] = False,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Save a precision-recall plot: PNG, SVG or PDF.")
    ] = None,
    json: Annotated[bool, Option("--json", help="Print JSON in place of a table.")] = False,
) -> None:
    """Measure against labels. Bodies, faces and eyes are scored as in the paper."""
    rules = checked(Rules, iou=iou, face_iou=face_iou, face_size=face_size)
    if plot:
        plots.check_name(plot)
    result = evaluating.evaluate(predicted, truth, rules, first_frame)
    show = scores.as_json if json else scores.as_table
    show(result.parts, result.failures() if failures else None)
    if plot:
        plots.save(result.parts, plot)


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
        model_list.fetch(fetch, names or ())
    else:
        model_list.show()


# In the order of --help: a recording's way to release first.
for _command in (
    *(anonymize, reviewing.review, render, reviewing.verify, reviewing.release, reviewing.report),
    *(reviewing.clear, batch.batch, images, demo, adapt, live, exchange.export, exchange.import_),
    *(associate, evaluate, models),
):
    app.command(_command.__name__.rstrip("_"))(_command)


def _cameras(paths: Sequence[Path], given: Mapping[str, Any]) -> list[Camera]:
    return inputs.cameras(paths, options.timing(given), chosen(Layout, given))


def _run(cameras: Sequence[Camera], job: runs.Job) -> Report:
    with terminal.progress() as progress:
        report = runs.run(cameras, job, progress)
    _summarize(report, job.output, job.work)
    return report


def _summarize(report: Report, output: Path, work: Path) -> None:
    frames = sum(camera.frames for camera in report.cameras)
    covered = sum(camera.frames_covered for camera in report.cameras)
    terminal.say(f"Wrote {output}: covers in {covered} of {frames} frames. It is unreviewed.")
    terminal.say(f"Open doubts: {report.doubts.open}. See them with `orveil review {work}`.")
    terminal.say(f"Keep {work} private: it says where every person is.")
