"""The review of a whole study in real Chromium: the overview, the sheets and several reviewers."""

import sys

import cv2
import numpy as np
import pytest
from browsing import FPS, FRAMES, SIGN, VIEWPORT, Reviewer, head
from fakes import RADIUS, SKIN, drawn, near, read_video, write_video
from playwright.sync_api import expect
from reviewing import blind_from

from orveil import cli
from orveil.runners import loading
from orveil.runners.batch import workers

LAMP = (285, 30)
DAYS = ("monday", "tuesday")


class _InThisProcess(workers.BatchWorker):
    def end(self):
        pass


def batch(folder):
    """Two recordings in which the models miss a head for three seconds, and a broken one."""
    frames = [drawn(head(n)) for n in range(FRAMES)]
    for rgb in frames:
        cv2.circle(rgb, LAMP, RADIUS, SKIN, -1)  # which the models take for a head
    for name in (*DAYS, "wednesday"):
        (folder / "archive" / name).mkdir(parents=True)
        film = write_video(folder / "archive" / name / "cam.mp4", frames, FPS)
    film.write_bytes(b"no video")
    words = ["orveil", "batch", str(folder / "archive"), "-o", str(folder / "out")]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loading, "load_models", lambda *_, **__: blind_from(1.05, 3.95))
        patch.setattr(workers, "_WorkerProcess", _InThisProcess)
        patch.setattr(sys, "argv", words)
        with pytest.raises(SystemExit, match="1"):
            cli.main()
    return folder / "out.work"


def introduce(reviewer, name):
    reviewer["#who"].fill(name)
    reviewer.press("Enter")
    expect(reviewer["#study-doubts"]).to_contain_text("open. About")


def row(reviewer, name):
    return reviewer["#recordings tr"].filter(has_text=name)


def open_sheet(reviewer):
    """Returns the doubts on it, once all can be accepted."""
    reviewer.press("Shift+S")
    expect(reviewer[".tile"].first).to_be_visible()
    expect(reviewer[".tile[data-state=loading]"]).to_have_count(0)
    return reviewer[".tile"].evaluate_all("tiles => tiles.map(tile => tile.dataset.doubt)")


def doubt_in_hand(reviewer):
    expect(reviewer["#doubt"]).to_have_attribute("data-seen", "true")
    return reviewer.page.evaluate(
        "import('/static/core/state.js').then(({state: {doubt}}) => [doubt.recording, doubt.id])"
    )


@pytest.fixture
def work(reviewer, recording):
    work = recording(batch)
    reviewer.open(work)
    return work


@pytest.fixture
def colleague(browser, reviewer, work):
    """Another person, with a browser profile of their own, at the same server."""
    with browser.new_context(viewport=VIEWPORT) as context:
        colleague = Reviewer(context.new_page())
        colleague.visit(reviewer.page.url)
        yield colleague
        colleague.leave()
