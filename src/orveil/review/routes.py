"""What the page can ask. These routes are the page's own, and no public interface."""

import mimetypes
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

from fastapi import Body, Depends, FastAPI, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from orveil.core.errors import InputError, OrveilError
from orveil.core.frame import Perception
from orveil.core.progress import Progress
from orveil.corrections import store
from orveil.media.pictures import as_text
from orveil.pipeline import auditing, runs, signing, verifying
from orveil.review import describing, editing, requests, showing
from orveil.review.jobs import Jobs
from orveil.review.recording import Recording
from orveil.work import folder

_PAGE = Path(__file__).with_name("page")
_REPORT_POLICY = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'"}
_Second = Annotated[int, Query(gt=-(10**7), lt=10**7)]
_Time = Annotated[float, Query(gt=-(10**7), lt=10**7)]
_Width = Annotated[int, Query(ge=64, le=3840)]

mimetypes.add_type("text/javascript", ".js")  # Windows may say otherwise, and modules then fail


def application(recordings: Sequence[Recording], models: Callable[[], Perception]) -> FastAPI:
    app = FastAPI(
        openapi_url=None,
        # Or an OpenTelemetry set-up on the machine would be given every request, and the token.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.add_exception_handler(OrveilError, _refused)
    app.add_exception_handler(OSError, _refused)
    app.add_exception_handler(RequestValidationError, _refused)
    app.mount("/static", StaticFiles(directory=_PAGE))
    jobs, editing_lock = Jobs(), threading.Lock()

    def numbered(number: int) -> Recording:
        if not 0 <= number < len(recordings):
            raise InputError("There is no such recording. Load the page again.")
        return recordings[number]

    one, chosen = "/api/recordings/{number}", Depends(numbered)

    @app.get("/")
    def page() -> FileResponse:
        return FileResponse(_PAGE / "index.html")

    @app.get("/api/queue")
    def queue() -> JSONResponse:
        return JSONResponse(describing.queue(recordings))

    @app.get("/api/job")
    def job() -> JSONResponse:
        return JSONResponse(jobs.status)

    @app.get(one)
    def whole(number: int, known: str = "", recording: Recording = chosen) -> JSONResponse:
        return JSONResponse(describing.whole(number, recording, known))

    @app.get(one + "/cameras/{camera}/pictures")
    def pictures(
        camera: int, second: _Second, width: _Width = 960, recording: Recording = chosen
    ) -> JSONResponse:
        return JSONResponse({"frames": showing.pictures(recording, camera, second, width)})

    @app.get(one + "/cameras/{camera}/glimpse")
    def glimpse(
        camera: int, time: _Time, width: _Width = 960, recording: Recording = chosen
    ) -> JSONResponse:
        return JSONResponse({"frames": showing.glimpse(recording, camera, time, width)})

    @app.get(one + "/cameras/{camera}/covers")
    def covers(camera: int, second: _Second, recording: Recording = chosen) -> JSONResponse:
        return JSONResponse({"frames": showing.covers(recording, camera, second)})

    @app.post(one + "/edits")
    def edit(wish: Annotated[requests.Wish, Body()], recording: Recording = chosen) -> JSONResponse:
        with editing_lock:
            made, partly = editing.make(recording, wish)
        [described] = describing.edits(recording.standing, [made])
        return JSONResponse({"edit": described, "partly": partly})

    @app.post(one + "/undo")
    def undo(recording: Recording = chosen) -> JSONResponse:
        with editing_lock:
            return JSONResponse({"undone": store.undo(recording.path).summary})

    @app.get(one + "/sample")
    def sample(recording: Recording = chosen) -> JSONResponse:
        camera, row = editing.next_sample(recording)
        return JSONResponse({"camera": camera, "frame": int(row.frame[0]), "time": row.time[0]})

    @app.post(one + "/render")
    def render(number: int, recording: Recording = chosen) -> JSONResponse:
        path, rendered = recording.path, recording.standing.history.rendered
        output = recording.standing.output or _beside(path)
        sound = bool(rendered and rendered.keep_audio)
        jobs.start("render", number, lambda told: runs.repaint(path, output, {}, sound, told))
        return JSONResponse({})

    @app.post(one + "/verify")
    def verify(number: int, recording: Recording = chosen) -> JSONResponse:
        def work(progress: Progress) -> None:
            with folder.opened(recording.path) as opened:
                verifying.verify(opened, models, verifying.SEARCH_GAP, progress)

        jobs.start("verify", number, work)
        return JSONResponse({})

    @app.post(one + "/release")
    def release(signature: requests.Signature, recording: Recording = chosen) -> JSONResponse:
        signing.release([recording.path], signature.by, Progress())
        return JSONResponse({})

    @app.get(one + "/report")
    def report(recording: Recording = chosen) -> HTMLResponse:
        return HTMLResponse(auditing.page(recording.standing), headers=_REPORT_POLICY)

    return app


def _beside(work: Path) -> Path:
    if work.resolve().suffix != ".work":
        raise InputError(f"No output is on record. Run `orveil render {work} -o OUT` once.")
    return work.resolve().with_suffix("")


def _refused(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        fault = error.errors()[0]
        reason = f"Bad {fault['loc'][-1]}: {fault['msg'].removeprefix('Value error, ')}."
        return JSONResponse({"error": as_text(reason)}, 422)
    return JSONResponse(
        {"error": as_text(str(error))}, 400 if isinstance(error, InputError) else 409
    )
