"""The review page's HTTP routes and their background jobs. They are not a public API."""

import mimetypes
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from fastapi import Body, Depends, FastAPI, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from orveil.core.errors import InputError, OrveilError
from orveil.core.progress import Progress
from orveil.core.protocols import Models
from orveil.io.media.pictures import escape_surrogates
from orveil.release import finalizing, html_report, verification
from orveil.release.rendering import render_again
from orveil.review import editing, payloads, schemas
from orveil.review.recording import Recording
from orveil.store import edit_log, work_folder

_PAGE_DIR = Path(__file__).with_name("page")
_REPORT_HEADERS = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'"}
_Second = Annotated[int, Query(gt=-(10**7), lt=10**7)]
_Time = Annotated[float, Query(gt=-(10**7), lt=10**7)]
_Width = Annotated[int, Query(ge=64, le=3840)]


class JobRunner(Progress):
    """Runs one background job at a time, and keeps its progress for the page to poll."""

    def __init__(self) -> None:
        self._busy = threading.Lock()
        self._job: dict[str, Any] = {"name": None, "recording": None, "error": None}
        self.begin("", 0)

    def begin(self, task: str, total: float) -> None:
        self._task, self._total, self._done = task, total, 0.0

    def advance(self, units: float = 1) -> None:
        self._done += units

    @property
    def status(self) -> dict[str, Any]:
        running, total = self._busy.locked(), self._total
        share = min(self._done / total, 1) if total else None
        return {"running": running, "task": self._task, "share": share, **self._job}

    def start(self, name: str, recording: int, work: Callable[[Progress], object]) -> None:
        if not self._busy.acquire(blocking=False):
            raise InputError(f"Wait for the {self._job['name']} that is running.")
        self._job = {"name": name, "recording": recording, "error": None}
        self.begin("Starting", 0)
        # A daemon thread dies with the server. Like any killed run, it leaves no partial file.
        threading.Thread(target=self._run, args=(work,), daemon=True).start()

    def _run(self, work: Callable[[Progress], object]) -> None:
        try:
            work(self)
        except (OrveilError, OSError) as error:
            self._job["error"] = escape_surrogates(str(error))
        except Exception as error:
            self._job["error"] = f"A fault in orveil: {error!r}"
            raise
        finally:
            self._busy.release()


mimetypes.add_type("text/javascript", ".js")  # Windows may say otherwise, and modules then fail


def create_app(recordings: Sequence[Recording], models: Callable[[], Models]) -> FastAPI:
    """Builds the app, without authentication. `models` loads the models when they are needed."""
    app = FastAPI(
        openapi_url=None,
        # Or an OpenTelemetry set-up on the machine would be given every request, and the token.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.add_exception_handler(OrveilError, _error_response)
    app.add_exception_handler(OSError, _error_response)
    app.add_exception_handler(RequestValidationError, _error_response)
    app.mount("/static", StaticFiles(directory=_PAGE_DIR))
    jobs, editing_lock = JobRunner(), threading.Lock()

    def get_recording(number: int) -> Recording:
        if not 0 <= number < len(recordings):
            raise InputError("There is no such recording. Load the page again.")
        return recordings[number]

    one, chosen = "/api/recordings/{number}", Depends(get_recording)

    @app.get("/")
    def page() -> FileResponse:
        return FileResponse(_PAGE_DIR / "index.html")

    @app.get("/api/queue")
    def queue() -> JSONResponse:
        return JSONResponse(payloads.describe_queue(recordings))

    @app.get("/api/job")
    def job() -> JSONResponse:
        return JSONResponse(jobs.status)

    @app.get(one)
    def whole(number: int, known: str = "", recording: Recording = chosen) -> JSONResponse:
        return JSONResponse(payloads.describe_recording(number, recording, known))

    @app.get(one + "/cameras/{camera}/pictures")
    def pictures(
        camera: int, second: _Second, width: _Width = 960, recording: Recording = chosen
    ) -> JSONResponse:
        return JSONResponse({"frames": payloads.encode_second(recording, camera, second, width)})

    @app.get(one + "/cameras/{camera}/glimpse")
    def glimpse(
        camera: int, time: _Time, width: _Width = 960, recording: Recording = chosen
    ) -> JSONResponse:
        return JSONResponse({"frames": payloads.encode_frame(recording, camera, time, width)})

    @app.get(one + "/cameras/{camera}/covers")
    def covers(camera: int, second: _Second, recording: Recording = chosen) -> JSONResponse:
        return JSONResponse({"frames": payloads.describe_covers(recording, camera, second)})

    @app.post(one + "/edits")
    def edit(
        wish: Annotated[schemas.EditRequest, Body()], recording: Recording = chosen
    ) -> JSONResponse:
        with editing_lock:
            stored, partly = editing.apply_edit(recording, wish)
        [described] = payloads.describe_edits(recording.status, [stored])
        return JSONResponse({"edit": described, "partly": partly})

    @app.post(one + "/undo")
    def undo(recording: Recording = chosen) -> JSONResponse:
        with editing_lock:
            return JSONResponse({"undone": edit_log.undo(recording.path).summary})

    @app.get(one + "/sample")
    def sample(recording: Recording = chosen) -> JSONResponse:
        camera, row = editing.next_sample(recording)
        return JSONResponse({"camera": camera, "frame": int(row.frame[0]), "time": row.time[0]})

    @app.post(one + "/render")
    def render(number: int, recording: Recording = chosen) -> JSONResponse:
        path, rendered = recording.path, recording.status.history.rendered
        output = recording.status.output or _default_output(path)
        sound = bool(rendered and rendered.keep_audio)
        jobs.start("render", number, partial(render_again, path, output, {}, sound))
        return JSONResponse({})

    @app.post(one + "/verify")
    def verify(number: int, recording: Recording = chosen) -> JSONResponse:
        def work(progress: Progress) -> None:
            with work_folder.open_work(recording.path) as opened:
                verification.verify(opened, models, verification.SEARCH_GAP, progress)

        jobs.start("verify", number, work)
        return JSONResponse({})

    @app.post(one + "/release")
    def release(signature: schemas.ReleaseRequest, recording: Recording = chosen) -> JSONResponse:
        finalizing.sign_off([recording.path], signature.by, Progress())
        return JSONResponse({})

    @app.get(one + "/report")
    def report(recording: Recording = chosen) -> HTMLResponse:
        return HTMLResponse(html_report.build_page(recording.status), headers=_REPORT_HEADERS)

    return app


def _default_output(work: Path) -> Path:
    if work.resolve().suffix != ".work":
        raise InputError(f"No output is on record. Run `orveil render {work} -o OUT` once.")
    return work.resolve().with_suffix("")


def _error_response(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        fault = error.errors()[0]
        reason = f"Bad {fault['loc'][-1]}: {fault['msg'].removeprefix('Value error, ')}."
        return JSONResponse({"error": escape_surrogates(reason)}, 422)
    status = 400 if isinstance(error, InputError) else 409
    return JSONResponse({"error": escape_surrogates(str(error))}, status)
