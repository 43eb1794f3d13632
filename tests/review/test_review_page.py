"""The review page in real Chromium, against the real command.

Loading the page takes seconds, so the tests of a class share one load and are reset in between.
"""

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

from orveil.core.records import CameraSync
from orveil.redaction.cover_plan import CoverPlan
from orveil.store.work_folder import WorkFolder

FPS, FRAMES = 10, 50
MARKUP = "<img src=x onerror=alert(1)>"
PATIENCE = 60_000  # ms, for a busy machine
SIGN = (250, 130, 300, 170)

# `verify` searches the output afresh, and the real networks would see nobody in drawn footage.
WITH_FAKES = """
import fakes
from orveil import cli
from orveil.runners import loading
loading.load_models = lambda *_, **__: fakes.FakeModels()
cli.main()
"""

# Undoes all edits but the first, which passed the zones screen, and drops what a test selected.
RESET = """async () => {
    const { editedRecordings, undo } = await import("/static/actions/edits.js");
    const { update } = await import("/static/core/state.js");
    while (editedRecordings.length > 1) await undo();
    document.querySelector("dialog[open]")?.close();
    update({ span: null, cover: null, sample: null, message: null, unsaved: false });
    update({ tool: "box", panel: "doubts", opaque: false });
}"""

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
        self.listeners = {
            "request": lambda request: self.asked.append(request.url),
            "pageerror": lambda error: self.errors.append(str(error)),
            "console": lambda line: line.type == "error" and self.errors.append(line.text),
        }
        for event, listener in self.listeners.items():
            page.on(event, listener)

    def start_command(self, work):
        words = [sys.executable, "-c", WITH_FAKES, "review", work, "--no-browser"]
        options = {"cwd": Path(__file__).parents[1], "stdout": subprocess.PIPE, "text": True}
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
        # Checked on every frame, where `expect` would back off for up to a second.
        self.page.wait_for_function("() => document.getElementById('stage').ariaBusy === 'false'")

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
        script = "import('/static/core/state.js').then(({state}) => state.cover.box)"
        return self.page.evaluate(script)

    def finish(self, step):
        self.press("g")
        self.button(step.title()).click()
        expect(self[f"#step-{step}"]).to_have_attribute("data-state", "done")

    def add_zone(self, box, label):
        self.drag(*box)
        self.page.get_by_label("Label of the zone").fill(label)
        self.press("Enter")
        expect(self["#zones"]).to_contain_text(label)

    def cover_head(self, frame):
        self.go(frame)
        x, y = head(frame)
        self.drag(x - 13, y - 13, x + 13, y + 13)
        self.told("Covered a box")

    def allow_errors(self, text):
        self.errors = [error for error in self.errors if text not in error]


@pytest.fixture(scope="module")
def tab(browser):
    """One tab serves all tests, as opening one takes over a second."""
    return browser.new_page(viewport={"width": 1280, "height": 720})


@pytest.fixture(scope="class")
def reviewer(tab):
    reviewer = Reviewer(tab)
    yield reviewer
    stored = tab.evaluate("localStorage.length + sessionStorage.length")
    for event, listener in reviewer.listeners.items():
        tab.remove_listener(event, listener)
    tab.goto("about:blank")
    reviewer.kill()
    assert not stored
    assert not reviewer.errors
    assert all(url.startswith((*reviewer.origins, "data:")) for url in reviewer.asked)


@pytest.fixture(scope="module")
def analysis_cache():
    return {}


@pytest.fixture(scope="class")
def recording(analysis_cache, tmp_path_factory):
    """Calls `build(folder)` once per module, and restores its files on each later call.

    They are restored in place, because a work folder records the paths of its sources and output.
    """

    def restore(build):
        if build not in analysis_cache:
            root = tmp_path_factory.mktemp(build.__name__)
            analysis_cache[build] = root, build(root / "live")
            shutil.copytree(root / "live", root / "saved")
        root, work = analysis_cache[build]
        shutil.rmtree(root / "live")
        shutil.copytree(root / "saved", root / "live")
        return work

    return restore


def missed_head(folder):
    return analysed(folder / "day", ["cam"], blind=True).with_suffix(".work")


def one_camera(folder):
    return analysed(folder / "day", [MARKUP]).with_suffix(".work")


def two_cameras(folder):
    work = analysed(folder / "day", ["left", "right"]).with_suffix(".work")
    # The right camera loses a second at 0.5 s, and then drifts by half a second.
    slips = (0.5, 0), (0.5, 1), (3, 1), (3.5, 1.5)
    WorkFolder(work).cameras()[1].save_sync(CameraSync(offset=0, slips=slips))
    return work


def several_recordings(folder):
    for day in ("monday", "tuesday"):
        analysed(folder / day, ["cam"], blind=True)
    photos = [folder / f"photo-{n}.png" for n in range(2)]
    for n, path in enumerate(photos):
        Image.fromarray(drawn(head(40 * n))).save(path)
    run(photos, folder / "x-photos", stills=True)
    return folder


@pytest.fixture
def shared_page(reviewer, work):
    """Resets the page that a class's `work` fixture opened, after each test."""
    yield
    reviewer.page.evaluate(RESET)
    reviewer.settle()
    assert not reviewer.errors


def test_drawn_box_and_zone_are_filled_in_the_rendered_video(reviewer, recording):
    work = recording(missed_head)
    video = work.with_suffix("") / "cam.mp4"
    missed = clear_frames(video)
    assert {20, 25, 30} <= set(missed)
    reviewer.open(work)
    reviewer.add_zone(SIGN, "the date")
    reviewer.pass_zones()
    expect(reviewer["#queue [aria-current=true]"]).to_have_count(1)
    reviewer.cover_head(25)
    reviewer.finish("render")

    assert not clear_frames(video)
    frames = read_video(video)[1]
    fill = frames[0][head(0)[::-1]].astype(int)
    for n in missed:
        sign = frames[n][SIGN[1] + 2 : SIGN[3] - 2, SIGN[0] + 2 : SIGN[2] - 2]
        assert np.abs(frames[n][head(n)[::-1]] - fill).max() < 12
        assert np.abs(sign - fill).max() < 25
        assert near(frames[n], ROOM, 8).mean() > 0.8


def test_sign_off_follows_closed_doubts_and_verification_and_is_reported(reviewer, recording):
    work = recording(missed_head)
    reviewer.start_command(work)
    reviewer.pass_zones()
    expect(reviewer["#queue [aria-current=true]"]).to_have_count(1)
    reviewer.cover_head(25)
    reviewer.finish("render")
    expect(reviewer.button("Sign off")).to_be_disabled()

    reviewer.press("q")
    while left := reviewer["#queue li"].count():
        reviewer.press("n")
        reviewer.button("Accept").click()
        expect(reviewer["#queue li"]).to_have_count(left - 1)
    expect(reviewer["#finish-panel"]).to_be_visible()
    reviewer.finish("verify")

    reviewer.page.get_by_label("Your name").fill("Dr Kay")
    reviewer.press("Enter")
    expect(reviewer["#step-release"]).to_contain_text("Signed off by Dr Kay")
    assert "Dr Kay" in (work.with_suffix("") / "report.json").read_text()
    with reviewer.page.expect_popup() as report:
        reviewer["#report"].click()
    expect(report.value.locator("body")).to_contain_text("Dr Kay")
    report.value.close()


def test_edits_outlive_the_server_and_a_new_analysis(reviewer, recording):
    work = recording(one_camera)
    reviewer.start_command(work)
    reviewer.pass_zones()
    reviewer.go(12)
    x, y = head(12)
    reviewer.press("e", "w")
    reviewer.click(x, y + 50)
    reviewer.told("Covered a whole body")
    reviewer.press("i", "o", "k")
    reviewer.told("Blacked out")
    reviewer.go(30)
    reviewer.press("Escape", "i", "Shift+ArrowRight")
    reviewer.settle()
    reviewer.press("o", "x")
    expect(reviewer[".view .cut"]).to_be_visible()
    expect(reviewer["#saved"]).to_have_text("All saved")
    edits = reviewer["#edits .row"].all_inner_texts()
    assert len(edits) == 3
    assert not reviewer.errors

    reviewer.kill()
    reviewer.press("u")
    expect(reviewer["#gone"]).to_contain_text("The server is gone")
    before = WorkFolder(work).manifest.cameras
    run([before[0].camera.path], work.with_suffix(""), FakeModels(bodies="1", heads="1"))
    assert WorkFolder(work).manifest.cameras != before
    reviewer.open(work)
    reviewer.allow_errors("net::ERR_")
    reviewer.press("e")
    expect(reviewer["#edits .row"]).to_have_text(edits)


def test_blackout_of_a_still_hides_only_that_picture(reviewer, recording):
    reviewer.open(recording(several_recordings))
    reviewer.pass_zones()
    reviewer["#recordings"].get_by_text("x-photos").click()
    reviewer.pass_zones()
    reviewer.press(".", "k")
    reviewer.told("Blacked out")
    expect(reviewer[".view .name"]).to_have_text("photo-1")
    assert not reviewer.sees(ROOM, 300, 20)
    reviewer.press(",")
    assert reviewer.sees(ROOM, 300, 20)


@pytest.mark.usefixtures("shared_page")
class TestRandomSample:
    @pytest.fixture(scope="class")
    @classmethod
    def work(cls, reviewer, recording):
        work = recording(missed_head)
        reviewer.open(work)
        reviewer.pass_zones()
        return work

    def test_face_in_the_random_sample_counts_as_a_miss_until_undone(self, reviewer):
        reviewer.press("g")
        reviewer.button("Check frames").click()
        reviewer.button("A face shows").click()
        reviewer.told("Counted as a miss")
        reviewer.press("u")
        reviewer.told("Undone: Sample: a face shows")

    def test_random_sample_bounds_the_miss_rate(self, reviewer):
        reviewer.press("g")
        reviewer.button("Check frames").click()
        reviewer.button("No face shows").click()
        expect(reviewer["#sample-result"]).to_contain_text("1 frame checked, none with a face")
        expect(reviewer["#sample-result"]).to_contain_text("95% confidence")
        reviewer.button("Stop checking").click()
        expect(reviewer["#finish-panel"]).to_be_visible()


@pytest.mark.usefixtures("shared_page")
class TestOneCamera:
    @pytest.fixture(scope="class")
    @classmethod
    def work(cls, reviewer, recording):
        work = recording(one_camera)
        reviewer.open(work)
        reviewer.pass_zones()
        return work

    @pytest.fixture
    def covered_head(self, reviewer):
        """Shows a frame with its covers as released, and returns where the head is."""
        reviewer.go(12)
        reviewer.press("v")
        assert not reviewer.sees(SKIN, *head(12))
        return head(12)

    def test_dragging_a_cover_moves_it_and_undo_moves_it_back(self, reviewer, covered_head):
        x, y = covered_head
        reviewer.click(x, y)
        reviewer.drag(x, y, x + 100, y)
        reviewer.told("Moved")
        assert reviewer.sees(SKIN, x, y)
        assert not reviewer.sees(ROOM, x + 100, y)
        reviewer.press("u")
        reviewer.told("Undone")
        assert not reviewer.sees(SKIN, x, y)
        assert reviewer.sees(ROOM, x + 100, y)

    def test_dragging_a_corner_resizes_the_cover(self, reviewer, covered_head):
        x, y = covered_head
        reviewer.press("t")
        reviewer.drag(*reviewer.selected()[2:], x + 100, y + 100)
        reviewer.told("resized")
        assert not reviewer.sees(ROOM, x + 80, y + 80)
        reviewer.press("u")
        reviewer.told("Undone")

    def test_deleted_cover_returns_when_the_edit_is_revoked(self, reviewer, covered_head):
        reviewer.press("t", "Delete")
        reviewer.told("Deleted")
        assert reviewer.sees(SKIN, *covered_head)
        reviewer.press("e")
        reviewer.page.get_by_role("button", name="Revoke: Deleted").click()
        expect(reviewer["#edits li"]).to_have_count(0)
        assert not reviewer.sees(SKIN, *covered_head)

    def test_markup_in_a_camera_name_is_shown_as_text(self, reviewer, covered_head):
        x, y = covered_head
        expect(reviewer[".view .name"]).to_have_text(MARKUP)
        reviewer.press("w")
        reviewer.click(x, y + 50)
        reviewer.told(f"Covered a whole body in {MARKUP}")
        assert reviewer["img"].count() == 0

    def test_blackout_needs_a_span_and_hides_the_whole_picture(self, reviewer, covered_head):
        reviewer.press("k")
        reviewer.told("Select a span first")
        reviewer.press("i", "o", "k")
        reviewer.told("Blacked out")
        assert not reviewer.sees(ROOM, 300, 20)

    def test_edit_that_the_server_refuses_shows_its_reason_and_is_not_saved(self, reviewer):
        reviewer.go(12)
        reviewer.press("i", "o", "c")
        reviewer.click(300, 170)
        reviewer.told("Nobody is known to be there")
        expect(reviewer["#saved"]).to_have_text("Last change not saved")
        reviewer.allow_errors("status of 400")

    def test_question_mark_lists_the_keys(self, reviewer):
        reviewer.press("?")
        expect(reviewer["#help"]).to_contain_text("Next doubt")


@pytest.mark.usefixtures("shared_page")
class TestTwoCameras:
    @pytest.fixture(scope="class")
    @classmethod
    def work(cls, reviewer, recording):
        work = recording(two_cameras)
        reviewer.open(work)
        reviewer.pass_zones()
        return work

    def test_cameras_stay_in_sync_through_dropped_frames_and_drift(self, reviewer):
        reviewer.press("1")
        for left, right in ((3, "frame 4"), (10, ""), (15, "frame 6"), (47, "frame 34")):
            reviewer.go(left)
            expect(reviewer[".view .frame"].last).to_have_text(right)
            expect(reviewer[".view .note"].last).to_contain_text(
                "" if right else "recorded nothing"
            )

    def test_blackout_of_all_cameras_is_stored_in_each_cameras_own_time(self, reviewer, work):
        reviewer.press("1")
        reviewer.go(45)
        reviewer.press("i", "o", "Shift+K")
        reviewer.told("Blacked out all cameras")
        starts = [
            mark.start
            for plan in CoverPlan.load_all(WorkFolder(work))
            for _, mark in plan.corrections
        ]
        assert starts == [4.5, 3.25]

    def test_person_is_left_clear_only_in_the_watched_span_and_camera(self, reviewer):
        reviewer.press("1", "c")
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


@pytest.mark.usefixtures("shared_page")
class TestQueue:
    @pytest.fixture(scope="class")
    @classmethod
    def work(cls, reviewer, recording):
        work = recording(several_recordings)
        reviewer.open(work)
        reviewer.pass_zones()
        reviewer["#recordings"].get_by_text("tuesday").click()
        reviewer.pass_zones()
        return work

    @pytest.fixture(autouse=True)
    def queue_rows(self, reviewer, shared_page):
        """The queue of two videos, at its first doubt."""
        rows = reviewer["#queue .row"]
        rows.first.click()
        expect(reviewer["#name"]).to_contain_text("monday")
        return rows

    def test_keys_step_through_the_queue(self, reviewer, queue_rows):
        for key, row in (("n", 1), ("p", 0)):
            reviewer.press(key)
            expect(queue_rows.nth(row)).to_have_attribute("aria-current", "true")

    def test_undo_reopens_dismissed_doubts(self, reviewer, queue_rows):
        total = queue_rows.count()
        for key, word in (("d", "Dismissed"), ("u", "Undone")):
            expect(reviewer.button("Accept")).to_be_enabled()
            reviewer.press(key)
            reviewer.told(word)
        expect(reviewer["#closed"]).to_have_text(f"0 of {total} doubts closed")

    def test_accepting_leads_to_the_next_recording_and_undo_leads_back(self, reviewer, queue_rows):
        total, name = queue_rows.count(), reviewer["#name"]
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
        expect(queue_rows.first).to_have_attribute("aria-current", "true")

    def test_timeline_drag_selects_a_span_and_a_click_goes_to_a_doubt(self, reviewer):
        expect(reviewer.button("Accept")).to_be_enabled()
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
