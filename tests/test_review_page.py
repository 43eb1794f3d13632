"""The review page in real Chromium, against the real command."""

import os
import re
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import uvicorn
from fakes import (
    ROOM,
    SIZE,
    SKIN,
    FakeModels,
    clear_frames,
    drawn,
    near,
    read_video,
    run,
    write_video,
)
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from reviewing import TOKEN, app_of

from orveil.core.records import Ties
from orveil.pipeline.covering import Plan
from orveil.work.folder import WorkFolder

FPS, FRAMES = 10, 50
MARKUP = "<img src=x onerror=alert(1)>"
PATIENCE = 60_000  # ms, for a busy machine
SIGN = (250, 130, 300, 170)

# `verify` searches the output afresh, and the real networks would see nobody in drawn footage.
WITH_FAKES = """
import fakes
from orveil import cli
from orveil.pipeline import runs
runs._general_models = lambda *_, **__: fakes.FakeModels()
cli.main()
"""

expect.set_options(timeout=PATIENCE)


def head(frame):
    return 60 + 3 * frame, 40


def analysed(folder, names, blind=False):
    """The output folder. Blind models see nobody from 1 s to 4 s."""
    folder.mkdir(parents=True)
    frames = [drawn(head(n)) for n in range(FRAMES)]
    films = [write_video(folder / f"{name}.mp4", frames, FPS) for name in names]

    def score(time):
        return 0 if blind and 1 < time < 4 else 0.9

    run(films, folder / "out", FakeModels(body=score, head=score, close=score))
    return folder / "out"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        found = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
        path = next(filter(None, found), playwright.chromium.executable_path)
        if not Path(path).exists():
            give_up = pytest.fail if os.environ.get("CI") else pytest.skip
            give_up("there is no Chromium: install it, or run `playwright install chromium`")
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
        yield browser
        browser.close()


class Reviewer:
    """A server, and a person at its page."""

    def __init__(self, page):
        self.page, self.running = page, ExitStack()
        self.origins, self.asked, self.errors = [], [], []
        page.set_default_timeout(PATIENCE)
        page.on("request", lambda request: self.asked.append(request.url))
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("console", lambda line: line.type == "error" and self.errors.append(line.text))

    def start_command(self, work):
        words = [sys.executable, "-c", WITH_FAKES, "review", work, "--no-browser"]
        options = {"cwd": Path(__file__).parent, "stdout": subprocess.PIPE, "text": True}
        server = self.running.enter_context(subprocess.Popen(words, **options))
        self.running.callback(server.kill)
        address = server.stdout.readline().strip()
        assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?token=[\w-]{32}", address)
        self._visit(address)

    def open(self, work):
        """The same application in this process, which saves seconds."""
        listener = self.running.enter_context(socket.create_server(("127.0.0.1", 0)))
        server = uvicorn.Server(uvicorn.Config(app_of(work), lifespan="off", log_config=None))
        self.running.enter_context(ThreadPoolExecutor(1)).submit(server.run, [listener])
        self.running.callback(setattr, server, "should_exit", True)
        self._visit(f"http://127.0.0.1:{listener.getsockname()[1]}/?token={TOKEN}")

    def _visit(self, address):
        self.origins.append(address.partition("?")[0])
        self.page.goto(address)
        self.settle()

    def kill(self):
        self.running.close()

    def __getitem__(self, selector):
        return self.page.locator(selector)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def told(self, words):
        expect(self["#message"]).to_contain_text(words)

    def settle(self):
        """Until what was asked for is on screen."""
        self.page.evaluate("new Promise(requestAnimationFrame)")
        expect(self["#stage"]).to_have_attribute("aria-busy", "false")

    def pass_zones(self):
        self.button("Done").click()
        expect(self["#zones-panel"]).to_be_hidden()

    def go(self, frame):
        """Counted from 0, where the page counts from 1."""
        if self["#play"].inner_text().startswith("Pause"):
            self.press("Space")
        self.press("Home")
        self.settle()
        self.press(*["Shift+ArrowRight"] * (frame // FPS))
        self.settle()
        self.press(*["ArrowRight"] * (frame % FPS))
        expect(self[".view[aria-current=true] .frame"]).to_have_text(f"frame {frame + 1}")

    def _on_screen(self, x, y):
        place = self[".view[aria-current=true] canvas"].bounding_box()
        return place["x"] + x / SIZE[0] * place["width"], place["y"] + y / SIZE[1] * place["height"]

    def click(self, x, y):
        self.page.mouse.click(*self._on_screen(x, y))

    def drag(self, x1, y1, x2, y2):
        self.page.mouse.move(*self._on_screen(x1, y1))
        self.page.mouse.down()
        self.page.mouse.move(*self._on_screen(x2, y2), steps=2)
        self.page.mouse.up()

    def sees(self, colour, x, y):
        """Whether the picture in focus has that colour there."""
        self.settle()
        pixel = self[".view[aria-current=true] canvas"].evaluate(
            """(canvas, [x, y]) => [...canvas.getContext("2d")
                .getImageData(x * canvas.width, y * canvas.height, 1, 1).data]""",
            [x / SIZE[0], y / SIZE[1]],
        )
        return np.abs(np.subtract(pixel[:3], colour)).max() < 12

    def selected(self):
        return self.page.evaluate("import('/static/state.js').then(({state}) => state.cover.box)")

    def finish(self, step):
        self.press("g")
        self.button(step.title()).click()
        expect(self[f"#step-{step}"]).to_have_attribute("data-state", "done")


@pytest.fixture
def reviewer(browser):
    page = browser.new_page(viewport={"width": 1280, "height": 720})
    reviewer = Reviewer(page)
    yield reviewer
    stored = page.evaluate("localStorage.length + sessionStorage.length")
    page.close()
    reviewer.kill()
    assert not stored
    assert not reviewer.errors
    assert all(url.startswith((*reviewer.origins, "data:")) for url in reviewer.asked)


def test_a_missed_head_is_drawn_rendered_verified_and_signed_off(reviewer, tmp_path):
    out = analysed(tmp_path / "day", ["cam"], blind=True)
    missed = clear_frames(out / "cam.mp4")
    assert {20, 25, 30} <= set(missed)
    reviewer.start_command(out.with_suffix(".work"))

    reviewer.drag(*SIGN)
    reviewer.page.get_by_label("Label of the zone").fill("the date")
    reviewer.press("Enter")
    expect(reviewer["#zones"]).to_contain_text("the date")
    reviewer.pass_zones()
    expect(reviewer["#queue [aria-current=true]"]).to_have_count(1)

    reviewer.press("g")
    reviewer.button("Check frames").click()
    reviewer.button("A face shows").click()
    reviewer.told("Counted as a miss")
    reviewer.press("u")
    reviewer.told("Undone: Sample: a face shows")

    reviewer.go(25)
    x, y = head(25)
    reviewer.drag(x - 13, y - 13, x + 13, y + 13)
    reviewer.told("Covered a box")
    reviewer.finish("render")
    assert not clear_frames(out / "cam.mp4")
    frames = read_video(out / "cam.mp4")[1]
    fill = frames[0][head(0)[::-1]].astype(int)
    for n in missed:
        assert np.abs(frames[n][head(n)[::-1]] - fill).max() < 12
        assert (
            np.abs(frames[n][SIGN[1] + 2 : SIGN[3] - 2, SIGN[0] + 2 : SIGN[2] - 2] - fill).max()
            < 25
        )
        assert near(frames[n], ROOM, 8).mean() > 0.8

    expect(reviewer.button("Sign off")).to_be_disabled()
    reviewer.press("q")
    while left := reviewer["#queue li"].count():
        reviewer.press("n")
        reviewer.button("Accept").click()
        expect(reviewer["#queue li"]).to_have_count(left - 1)
    expect(reviewer["#finish-panel"]).to_be_visible()
    reviewer.finish("verify")

    reviewer.button("Check frames").click()
    reviewer.button("No face shows").click()
    expect(reviewer["#sample-result"]).to_contain_text("1 frame checked, none with a face")
    expect(reviewer["#sample-result"]).to_contain_text("95% confidence")
    reviewer.button("Stop checking").click()

    reviewer.page.get_by_label("Your name").fill("Dr Kay")
    reviewer.press("Enter")
    expect(reviewer["#step-release"]).to_contain_text("Signed off by Dr Kay")
    assert "Dr Kay" in (out / "report.json").read_text()
    with reviewer.page.expect_popup() as report:
        reviewer["#report"].click()
    expect(report.value.locator("body")).to_contain_text("Dr Kay")


def test_covers_are_changed_by_hand_and_the_edits_outlive_the_server(reviewer, tmp_path):
    work = analysed(tmp_path / "day", [MARKUP]).with_suffix(".work")
    reviewer.start_command(work)
    expect(reviewer[".view .name"]).to_have_text(MARKUP)
    reviewer.pass_zones()
    reviewer.go(12)
    x, y = head(12)
    reviewer.press("v")
    assert not reviewer.sees(SKIN, x, y)

    reviewer.click(x, y)
    reviewer.drag(x, y, x + 100, y)
    reviewer.told("Moved")
    assert reviewer.sees(SKIN, x, y)
    assert not reviewer.sees(ROOM, x + 100, y)
    reviewer.press("u")
    reviewer.told("Undone")
    assert not reviewer.sees(SKIN, x, y)
    assert reviewer.sees(ROOM, x + 100, y)

    reviewer.press("t")
    reviewer.drag(*reviewer.selected()[2:], x + 100, y + 100)
    reviewer.told("resized")
    assert not reviewer.sees(ROOM, x + 80, y + 80)
    reviewer.press("u")
    reviewer.told("Undone")
    reviewer.settle()

    reviewer.press("t", "Delete")
    reviewer.told("Deleted")
    assert reviewer.sees(SKIN, x, y)
    reviewer.press("e")
    reviewer.page.get_by_role("button", name="Revoke: Deleted").click()
    expect(reviewer["#edits li"]).to_have_count(0)
    assert not reviewer.sees(SKIN, x, y)

    reviewer.press("w")
    reviewer.click(x, y + 50)
    reviewer.told(f"Covered a whole body in {MARKUP}")
    reviewer.press("k")
    reviewer.told("Select a span first")
    reviewer.press("i", "o", "k")
    reviewer.told("Blacked out")
    assert not reviewer.sees(ROOM, 300, 20)
    reviewer.go(30)
    reviewer.press("Escape", "i", "Shift+ArrowRight")
    reviewer.settle()
    reviewer.press("o", "x")
    expect(reviewer[".view .cut"]).to_be_visible()
    expect(reviewer["#saved"]).to_have_text("All saved")
    edits = reviewer["#edits .row"].all_inner_texts()
    assert len(edits) == 3
    assert reviewer["img"].count() == 0
    assert not reviewer.errors

    reviewer.kill()
    reviewer.press("u")
    expect(reviewer["#gone"]).to_contain_text("The server is gone")
    before = WorkFolder(work).manifest.cameras
    run([before[0].camera.path], work.with_suffix(""), FakeModels(bodies="1", heads="1"))
    assert WorkFolder(work).manifest.cameras != before
    reviewer.open(work)
    reviewer.errors = [error for error in reviewer.errors if "net::ERR_" not in error]
    reviewer.press("e")
    expect(reviewer["#edits .row"]).to_have_text(edits)


def test_cameras_stay_in_step_and_a_person_is_left_clear_only_where_watched(reviewer, tmp_path):
    work = analysed(tmp_path / "day", ["left", "right"]).with_suffix(".work")
    # The right camera loses a second at 0.5 s, and then drifts by half a second.
    slips = (0.5, 0), (0.5, 1), (3, 1), (3.5, 1.5)
    WorkFolder(work).cameras()[1].save_ties(Ties(offset=0, slips=slips))
    reviewer.open(work)
    reviewer.pass_zones()
    reviewer.press("1")
    for left, right in ((3, "frame 4"), (10, ""), (15, "frame 6"), (47, "frame 34")):
        reviewer.go(left)
        expect(reviewer[".view .frame"].last).to_have_text(right)
        expect(reviewer[".view .note"].last).to_contain_text("" if right else "recorded nothing")
    reviewer.go(45)
    reviewer.press("i", "o", "Shift+K")
    reviewer.told("Blacked out all cameras")
    assert [mark.start for plan in Plan.of(WorkFolder(work)) for _, mark in plan.marks] == [
        4.5,
        3.25,
    ]

    reviewer.press("Escape", "c")
    reviewer.go(20)
    reviewer.click(*head(20))
    reviewer.told("only within a span")

    reviewer.press("i", "Shift+ArrowRight")
    expect(reviewer[".view .frame"]).to_have_text(["frame 31", "frame 21"])
    reviewer.press("o")
    reviewer.click(*head(30))
    reviewer.told("first watch every frame")

    reviewer.press("Shift+ArrowLeft", "Space")
    expect(reviewer["#clock"]).to_have_text(re.compile(r"0:0(3\.[1-9]|4)"))
    reviewer.go(25)
    reviewer.click(*head(25))
    reviewer.told("Left someone clear in left")
    reviewer.press("v")
    assert reviewer.sees(SKIN, *head(25))
    reviewer.press("2")
    assert not reviewer.sees(SKIN, *head(15))

    # What only the server can know is refused in its words.
    reviewer.press("c")
    reviewer.click(300, 170)
    reviewer.told("Nobody is known to be there")
    expect(reviewer["#saved"]).to_have_text("Last change not saved")
    reviewer.errors = [error for error in reviewer.errors if "status of 400" not in error]


def test_one_queue_leads_through_recordings_and_undo_leads_back(reviewer, tmp_path):
    for day in ("monday", "tuesday"):
        analysed(tmp_path / day, ["cam"], blind=True)
    photos = [tmp_path / f"photo-{n}.png" for n in range(2)]
    for n, path in enumerate(photos):
        Image.fromarray(drawn(head(40 * n))).save(path)
    run(photos, tmp_path / "x-photos", stills=True)
    reviewer.open(tmp_path)
    rows, name = reviewer["#queue .row"], reviewer["#name"]
    reviewer.pass_zones()

    reviewer["#recordings"].get_by_text("x-photos").click()
    reviewer.pass_zones()
    reviewer.press(".", "k")
    reviewer.told("Blacked out")
    expect(reviewer[".view .name"]).to_have_text("photo-1")
    assert not reviewer.sees(ROOM, 300, 20)
    reviewer.press(",")
    assert reviewer.sees(ROOM, 300, 20)

    reviewer["#recordings"].get_by_text("tuesday").click()
    reviewer.pass_zones()
    total = rows.count()
    rows.first.click()
    expect(name).to_contain_text("monday")
    for key, row in (("n", 1), ("p", 0)):
        reviewer.press(key)
        expect(rows.nth(row)).to_have_attribute("aria-current", "true")
    for key, word in (("d", "Dismissed"), ("u", "Undone")):
        expect(reviewer.button("Accept")).to_be_enabled()
        reviewer.press(key)
        reviewer.told(word)
    expect(reviewer["#closed"]).to_have_text(f"0 of {total} doubts closed")

    for closed in range(1, total + 1):
        expect(reviewer.button("Accept")).to_be_enabled()
        if "tuesday" in name.inner_text():
            break
        reviewer.press("a")
        expect(reviewer["#closed"]).to_have_text(f"{closed} of {total} doubts closed")
    expect(name).to_contain_text("tuesday")
    reviewer.press("u")
    reviewer.told("Undone: Accepted")
    expect(name).to_contain_text("monday")
    expect(rows.first).to_have_attribute("aria-current", "true")

    # Along the timeline's lane: a drag selects a span, and a click goes to a doubt.
    lane = reviewer["#timeline"].bounding_box()
    left, right, y = lane["x"] + 92, lane["x"] + lane["width"], lane["y"] + 38
    reviewer.page.mouse.move(left + (right - left) / 4.9, y)
    reviewer.page.mouse.down()
    reviewer.page.mouse.move(right, y)
    reviewer.page.mouse.up()
    expect(reviewer["#span"]).to_have_text("0:01.00 + 3.9 s")
    reviewer.page.mouse.click((left + right) / 2, y)
    expect(reviewer["#span"]).to_be_empty()
    expect(reviewer["#play"]).to_contain_text("Pause")

    reviewer.press("?")
    expect(reviewer["#help"]).to_contain_text("Next doubt")
