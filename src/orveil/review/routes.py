"""The review page's HTTP routes: those of the whole study, and those of one recording."""

import mimetypes
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import unquote

import numpy as np
from fastapi import APIRouter, Body, Depends, FastAPI, Header, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse, Response
from fastapi.staticfiles import StaticFiles

from orveil.core.errors import InputError, OrveilError
from orveil.core.progress import Progress
from orveil.core.protocols import ContentDetectors, Models
from orveil.io.media.pictures import escape_surrogates
from orveil.release import finalizing, html_report, random_sample, study_report
from orveil.release.doubt_queue import is_track
from orveil.review import editing, jobs, open_study, payloads, pictures, schemas, sheets, sound
from orveil.review.open_study import OpenStudy
from orveil.review.recording import Recording
from orveil.review.reviewers import Reviewers, Tab
from orveil.store import edit_log

_PAGE_DIR = Path(__file__).with_name("page")
_REPORT_HEADERS = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'"}
_Second = Annotated[int, Query(gt=-(10**7), lt=10**7)]
_Number = Annotated[float, Query(gt=-(10**7), lt=10**7)]
_Width = Annotated[int, Query(ge=64, le=3840)]

mimetypes.add_type("text/javascript", ".js")  # Windows may say otherwise, and modules then fail


@dataclass(frozen=True)
class _Review:
    """What the routes share. `models` loads the models when they are needed."""

    study: OpenStudy
    models: Callable[[], Models]
    detectors: ContentDetectors
    reviewers: Reviewers = field(default_factory=Reviewers)
    runner: jobs.JobRunner = field(default_factory=jobs.JobRunner)
    editing: threading.Lock = field(default_factory=threading.Lock)

    def recording(self, number: int) -> Recording:
        if not 0 <= number < len(self.study.recordings):
            raise InputError("There is no such recording. Load the page again.")
        return self.study.recordings[number]


async def _get_review(request: Request) -> _Review:
    review: _Review = request.app.state.review
    return review


_Shared = Annotated[_Review, Depends(_get_review)]


async def _get_recording(number: int, review: _Shared) -> Recording:
    return review.recording(number)


async def _get_tab(
    review: _Shared,
    x_reviewer: Annotated[str, Header()] = "",
    x_session: Annotated[str, Header(max_length=200)] = "",
) -> Tab:
    typed = unquote(x_reviewer).strip()
    name = finalizing.clean_name(typed, "The page") if typed else edit_log.login_name()
    tab = review.reviewers.tab(x_session, name)
    tab.is_named = bool(typed)
    return tab


_Chosen = Annotated[Recording, Depends(_get_recording)]
_Tab = Annotated[Tab, Depends(_get_tab)]
_study, _one = APIRouter(prefix="/api"), APIRouter(prefix="/api/recordings/{number}")


def create_app(
    study: OpenStudy, models: Callable[[], Models], detectors: ContentDetectors
) -> FastAPI:
    """Builds the app, without authentication."""
    app = FastAPI(
        openapi_url=None,
        # Or an OpenTelemetry set-up on the machine would be given every request, and the token.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.review = _Review(study, models, detectors)
    app.add_exception_handler(OrveilError, _error_response)
    app.add_exception_handler(OSError, _error_response)
    app.add_exception_handler(RequestValidationError, _error_response)
    app.mount("/static", StaticFiles(directory=_PAGE_DIR))
    app.add_api_route("/", lambda: FileResponse(_PAGE_DIR / "index.html"))
    app.include_router(_study)
    app.include_router(_one)
    return app


def _error_response(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        fault = error.errors()[0]
        reason = f"Bad {fault['loc'][-1]}: {fault['msg'].removeprefix('Value error, ')}."
        return JSONResponse({"error": escape_surrogates(reason)}, 422)
    status = 400 if isinstance(error, InputError) else 500 if isinstance(error, OSError) else 409
    return JSONResponse({"error": escape_surrogates(str(error))}, status)


def _acknowledge(stored: editing.Stored, tab: Tab) -> pictures.Json:
    tab.edits.update((index, edit.id) for index, edit in stored.edits.items())
    edits = [{"recording": index, "id": edit.id} for index, edit in stored.edits.items()]
    return {"edits": edits, "summary": stored.summary, "partly": stored.partly}


@_study.get("/queue")
def _queue(review: _Shared, tab: _Tab) -> JSONResponse:
    return JSONResponse(payloads.describe_queue(review.study, review.reviewers, tab))


@_study.get("/job")
def _job(review: _Shared, _: _Tab) -> JSONResponse:
    return JSONResponse(review.runner.status)


@_study.post("/claim")
def _claim(wanted: schemas.DoubtsRequest, review: _Shared, tab: _Tab) -> JSONResponse:
    refused = review.reviewers.claim(tab, (one.key for one in wanted.doubts))
    return JSONResponse({"refused": [vars(one) for one in wanted.doubts if one.key in refused]})


@_study.post("/sheet")
def _sheet(wanted: schemas.SheetRequest, review: _Shared, tab: _Tab) -> JSONResponse:
    skipped = {one.key for one in wanted.skip}
    tiles: Iterator[sheets.Tile]
    if (index := wanted.tracks) is None:
        entries = review.study.entries()
        tiles, pending = sheets.doubt_tiles(entries, skipped), any(e.is_pending for e in entries)
        left = sum(e.overview.open for e in entries if e.overview and e.is_reviewable)
    else:
        tracks = review.recording(index).tracks
        groups = tracks.open_groups() if tracks else ()
        tiles = ((index, group) for group in groups if (index, group.id) not in skipped)
        left, pending = tracks.open_count if tracks else 0, not tracks
    first, second = (
        [payloads.describe_doubt(*tile) for tile in sheet]
        for sheet in sheets.deal(tiles, wanted.count, review.reviewers, tab)
    )
    return JSONResponse({"tiles": first, "next": second, "open": left, "pending": pending})


@_study.post("/accept")
def _accept(wanted: schemas.DoubtsRequest, review: _Shared, tab: _Tab) -> JSONResponse:
    for one in wanted.doubts:
        review.recording(one.recording)
    with review.editing:
        keys = [one.key for one in wanted.doubts]
        stored = editing.accept_many(review.study.recordings, keys, tab.reviewer)
    if doubts := sum(not is_track(name) for _, name in keys):
        review.reviewers.count_accepted(tab, doubts)
    return JSONResponse(_acknowledge(stored, tab))


@_study.get("/sample")
def _study_sample(
    review: _Shared, tab: _Tab, bound: Annotated[float, Query(gt=0, le=1)] = 0.01
) -> JSONResponse:
    entries = review.study.entries()
    more = random_sample.frames_needed(open_study.sample_result(entries), bound)
    with review.reviewers.lock:
        entry = open_study.next_to_sample(entries, review.reviewers.sampled_by_others(tab))
        tab.sampling = entry.index if entry else None
    if not entry or not (drawn := _describe_next_sample(entry.recording)):
        return JSONResponse({"done": True, "more": 0})
    return JSONResponse({"recording": entry.index, "more": more, **drawn})


def _describe_next_sample(recording: Recording) -> pictures.Json | None:
    if not (drawn := editing.next_sample(recording)):
        return None
    return {"camera": drawn[0], "frame": int(drawn[1].frame[0]), "time": drawn[1].time[0]}


@_study.post("/render")
def _render_all(review: _Shared) -> JSONResponse:
    chosen = [one for one, facts in review.study.unsigned() if facts.render != "current"]
    review.runner.start("render", partial(jobs.render, review.detectors), chosen, None)
    return JSONResponse({})


@_study.post("/verify")
def _verify_all(review: _Shared) -> JSONResponse:
    chosen = [one for one, facts in review.study.unsigned() if facts.verify != "passed"]
    review.runner.start(
        "verify", partial(jobs.verify, review.models, review.detectors), chosen, None
    )
    return JSONResponse({})


@_study.post("/release")
def _release_all(signature: schemas.ReleaseRequest, review: _Shared) -> JSONResponse:
    signed = finalizing.sign_off(
        [review.study.root], signature.by, Progress(), signature.accept_open, skip_unfinished=True
    )
    return JSONResponse({"signed": len(signed)})


@_study.get("/report")
def _study_report(review: _Shared) -> HTMLResponse:
    return HTMLResponse(study_report.build_page(review.study.root), headers=_REPORT_HEADERS)


@_one.get("")
def _recording(number: int, recording: _Chosen, tab: _Tab, known: str = "") -> JSONResponse:
    return JSONResponse(payloads.describe_recording(number, recording, tab.reviewer, known))


@_one.get("/doubt")
def _doubt(
    number: int, recording: _Chosen, name: Annotated[str, Query(alias="id")]
) -> JSONResponse:
    return JSONResponse(payloads.describe_with_others(number, recording, name))


@_one.get("/cameras/{camera}/pictures")
def _pictures(
    recording: _Chosen, camera: int, second: _Second, width: _Width = 960
) -> JSONResponse:
    return JSONResponse({"frames": pictures.encode_second(recording, camera, second, width)})


@_one.get("/cameras/{camera}/glimpse")
def _glimpse(recording: _Chosen, camera: int, time: _Number, width: _Width = 960) -> JSONResponse:
    return JSONResponse({"frames": pictures.encode_frame(recording, camera, time, width)})


@_one.get("/cameras/{camera}/released")
def _released(recording: _Chosen, camera: int, time: _Number, width: _Width = 960) -> JSONResponse:
    return JSONResponse({"frames": pictures.encode_released(recording, camera, time, width)})


@_one.get("/cameras/{camera}/covers")
def _covers(recording: _Chosen, camera: int, second: _Second) -> JSONResponse:
    return JSONResponse({"frames": pictures.describe_covers(recording, camera, second)})


@_one.get("/cameras/{camera}/sound")
def _sound(
    recording: _Chosen, camera: int, start: _Number, end: _Number, source: bool = False
) -> Response:
    return Response(sound.clip(recording, camera, start, end, source), media_type="audio/wav")


def _get_box(x1: _Number, y1: _Number, x2: _Number, y2: _Number) -> np.ndarray:
    if x2 < x1 or y2 < y1:
        raise InputError("A box must not end before it starts.")
    return np.array([x1, y1, x2, y2])


@_one.get("/cameras/{camera}/crop")
def _crop(
    recording: _Chosen,
    camera: int,
    time: _Number,
    box: Annotated[np.ndarray, Depends(_get_box)],
    covers: Literal["fill", "outline"] = "fill",
) -> Response:
    jpeg = sheets.crop(recording, camera, time, box, covers == "fill")
    return Response(jpeg, media_type="image/jpeg")


@_one.post("/edits")
def _edit(
    number: int, wish: Annotated[schemas.EditRequest, Body()], review: _Shared, tab: _Tab
) -> JSONResponse:
    recording = review.recording(number)
    with review.editing:
        stored = editing.apply_edit(review.study.recordings, number, wish, tab.reviewer)
    if isinstance(wish, schemas.CloseDoubt):
        review.reviewers.count_accepted(tab, 1)
    [edit] = payloads.describe_edits(recording.status, [stored.edits[number]])
    return JSONResponse(_acknowledge(stored, tab) | {"edit": edit | {"summary": stored.summary}})


@_one.post("/undo")
def _undo(
    number: int, review: _Shared, tab: _Tab, wanted: schemas.UndoRequest | None = None
) -> JSONResponse:
    recording = review.recording(number)
    with review.editing:
        last = recording.status.corrections.last_by(tab.reviewer)
        if last and not tab.is_named and review.reviewers.made_by_other(tab, number, last.id):
            raise InputError("The last edit is another tab's. If you are two, enter your names.")
        undone = editing.undo(recording, tab.reviewer, wanted.edit if wanted else None)
    return JSONResponse({"undone": undone.summary})


@_one.get("/sample")
def _sample(recording: _Chosen) -> JSONResponse:
    if not (drawn := _describe_next_sample(recording)):
        raise InputError("Every frame has been checked.")
    return JSONResponse(drawn)


@_one.post("/render")
def _render(number: int, recording: _Chosen, review: _Shared) -> JSONResponse:
    review.runner.start("render", partial(jobs.render, review.detectors), [recording], number)
    return JSONResponse({})


@_one.post("/verify")
def _verify(number: int, recording: _Chosen, review: _Shared) -> JSONResponse:
    review.runner.start(
        "verify", partial(jobs.verify, review.models, review.detectors), [recording], number
    )
    return JSONResponse({})


@_one.post("/release")
def _release(signature: schemas.ReleaseRequest, recording: _Chosen) -> JSONResponse:
    finalizing.sign_off([recording.path], signature.by, Progress(), signature.accept_open)
    return JSONResponse({})


@_one.get("/report")
def _report(recording: _Chosen) -> HTMLResponse:
    return HTMLResponse(html_report.build_page(recording.status), headers=_REPORT_HEADERS)
