"""The review page in real Chromium, against the real command.

Loading the page takes seconds, so the tests of a class share one load and are reset in between.
"""

import io
import re
import shutil

import numpy as np
import pytest
import room
from browsing import FPS, FRAMES, SIGN, head
from contents import NAME, loudness, room_video, scope_video, showing, tone
from fakes import (
    INK,
    ROOM,
    SKIN,
    FakeContent,
    FakeModels,
    clear_frames,
    drawn,
    near,
    read_video,
    run,
    write_video,
)
from PIL import Image
from playwright.sync_api import expect

from orveil.core.records import CameraSync
from orveil.redaction.cover_plan import CoverPlan
from orveil.store.work_folder import WorkFolder

MARKUP = "<img src=x onerror=alert(1)>"
BRACKETS = (109, 179, 255)

# Pauses on the first part whose person another camera sees, and returns its time.
GO_TO_SEEN_ELSEWHERE = """async () => {
    const { goToDoubt } = await import("/static/actions/queue.js");
    const { get } = await import("/static/core/api.js");
    const { state, update } = await import("/static/core/state.js");
    for (const doubt of state.recording.doubts) {
        const { parts } = await get(`/api/recordings/0/doubt?id=${encodeURIComponent(doubt.id)}`);
        const index = parts.findIndex(({ others }) => others?.length);
        if (index < 0) continue;
        await goToDoubt(doubt, index);
        update({ playing: false });
        return state.part.time;
    }
}"""

# Notes the loudest sample of each piece of sound that is played.
EAVESDROP = """() => {
    const { start } = AudioBufferSourceNode.prototype;
    window.peaks = [];
    AudioBufferSourceNode.prototype.start = function (when, offset, seconds) {
        const ends = [offset, offset + seconds].map((time) => time * this.buffer.sampleRate);
        const samples = this.buffer.getChannelData(0).subarray(...ends);
        peaks.push(samples.reduce((a, b) => Math.max(a, b), 0));
        start.call(this, when, offset, seconds);
    };
}"""

# Undoes all edits but the first, which passed the zones screen, and drops what a test selected.
RESET = """async () => {
    const { undoStack } = await import("/static/actions/saving.js");
    const { undo } = await import("/static/actions/undo.js");
    const { update } = await import("/static/core/state.js");
    while (undoStack.length > 1) await undo();
    document.querySelector("dialog[open]")?.close();
    update({ span: null, cover: null, message: null, tool: "box", panel: "doubts", opaque: false });
}"""


def analysed(folder, names, blind=False):
    """The output folder. Blind models see nobody from 1 s to 4 s."""
    folder.mkdir(parents=True)
    frames = [drawn(head(n)) for n in range(FRAMES)]
    films = [write_video(folder / f"{name}.mp4", frames, FPS) for name in names]

    def score(time):
        return 0 if blind and 1 < time < 4 else 0.9

    run(films, folder / "out", FakeModels(body=score, head=score, close=score))
    return folder / "out"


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


def photographs(folder):
    folder.mkdir()
    photos = [folder / f"photo-{n}.png" for n in range(3)]
    for n, path in enumerate(photos):
        Image.fromarray(drawn(head(20 * n))).save(path)
    run(photos, folder / "out", stills=True)
    return folder / "out.work"


class SharedPage:
    """Opens the recording that `build` makes once for a class, and resets it after each test."""

    @pytest.fixture(scope="class")
    @classmethod
    def work(cls, reviewer, recording):
        work = recording(cls.build)
        reviewer.open(work)
        reviewer.pass_zones()
        return work

    @pytest.fixture(autouse=True)
    def reset(self, reviewer, work):
        yield
        expect(reviewer["#saved"]).to_have_text("All saved")
        reviewer.page.evaluate(RESET)
        reviewer.settle()
        assert not reviewer.errors


class UnsureOfVoices(FakeContent):
    """It also blacks out the endoscope without being sure."""

    def __getitem__(self, role):
        return FakeContent(score={"speech": 0.25, "scope": 0.5}.get(role, 0.9))[role]


def test_reviewer_silences_a_voice_lifts_a_blackout_and_answers_for_text(reviewer, tmp_path):
    film = room_video(tmp_path / "room.mp4", 2, tone(2, (0.5, 0.8)))
    sources, out = [film, scope_video(tmp_path / "lap.mp4", 2, (1, 1.3))], tmp_path / "out"
    choices = {"hide": "speech", "keep_audio": True, "roles": {"lap": "endoscope"}}
    run(sources, out, content=UnsureOfVoices(), **choices)
    reviewer.open(out.with_suffix(".work"))
    reviewer.page.evaluate(EAVESDROP)
    reviewer.pass_zones()

    expect(reviewer["#doubt-why"]).to_contain_text("like a voice")
    expect(reviewer["#doubt"]).to_have_attribute("data-seen", "true")
    assert reviewer.page.evaluate("peaks[0]") > 0.7
    reviewer.button("Silence it").click()
    expect(reviewer["#doubt-why"]).to_contain_text("inside the body")
    expect(reviewer[".view[aria-current=true] .outside"]).to_be_visible()
    reviewer.page.wait_for_function(
        "() => import('/static/playback/watched.js').then((m) => window.watched = m)"
    )
    reviewer.page.wait_for_function("() => watched.isSpanWatched(1, 1, 1.3)")
    reviewer.press("Shift+L")
    reviewer.told("Lifted the endoscope's blackout")

    reviewer.press("1")
    reviewer.drag_span(0.5, 0.8)
    for key, is_loud in (("m", False), ("Shift+M", True)):
        reviewer.page.evaluate("peaks.length = 0")
        reviewer.press(key)
        reviewer.page.wait_for_function("() => peaks.length > 1")
        assert (reviewer.page.evaluate("peaks.at(-1)") > 0.01) == is_loud
    reviewer.press("Shift+M", "Shift+Delete")
    reviewer.told("Took back: Silenced room")
    reviewer.undo()

    reviewer.press("Escape", "2")
    reviewer.go(2)
    reviewer.click(40, 158)
    reviewer.press("h")
    reviewer.told("This covers text")
    reviewer.press("Shift+R")
    expect(reviewer["#label-keep"]).to_be_visible()
    reviewer.press("Enter")
    reviewer.told("Keep zone in lap")

    reviewer.finish("render")
    reviewer.finish("verify")
    expect(reviewer["#step-zones"]).to_contain_text("uncovered text in 2 places")
    reviewer.button("Check").click()
    reviewer.press("y")
    expect(reviewer["#offers li"]).to_have_count(1)
    reviewer.press_once_enabled("dismiss-offer", "d")
    expect(reviewer["#offers"]).to_be_hidden()
    expect(reviewer["#zones"]).to_contain_text("Zone over text in room")

    assert loudness(out / "room.mp4", 0.4, 0.9) < 1e-4
    assert showing(out / "lap.mp4", NAME, INK)[:9].all()
    assert all(rgb.max() > 100 for rgb in read_video(out / "lap.mp4")[1])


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
        reviewer.accept()
        expect(reviewer["#queue li"]).to_have_count(left - 1)
    expect(reviewer["#finish-panel"]).to_be_visible()
    reviewer.finish("verify")

    reviewer["#step-release [name=by]"].fill("Dr Kay")
    reviewer.press("Enter")
    expect(reviewer["#step-release"]).to_contain_text("Signed off by Dr Kay")
    assert "Dr Kay" in (work.with_suffix("") / "report.json").read_text()
    with reviewer.page.expect_popup() as report:
        reviewer["#report"].click()
    expect(report.value.locator("body")).to_contain_text("Dr Kay")
    report.value.close()

    reviewer.press("Escape", "r")
    reviewer.drag(*SIGN)
    reviewer.press("Enter")
    expect(reviewer["#lapsed"]).to_contain_text("lapsed")
    expect(reviewer["#step-release"]).not_to_contain_text("Signed off")
    reviewer.finish("render")
    shutil.rmtree(work.with_suffix(""))
    reviewer.page.evaluate("dispatchEvent(new Event('focus'))")
    expect(reviewer["#step-render"]).to_contain_text("The files are missing")
    expect(reviewer["#step-verify"]).not_to_contain_text("passed")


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
    edits = reviewer["#edits .row"].all_text_contents()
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
    reviewer.open(recording(photographs))
    reviewer.pass_zones()
    reviewer.press(".", "k")
    reviewer.told("Blacked out")
    expect(reviewer[".view .name"]).to_have_text("photo-1")
    assert not reviewer.sees(ROOM, 300, 20)
    reviewer.press(",")
    assert reviewer.sees(ROOM, 300, 20)


def test_only_the_photographs_that_were_shown_count_as_checked(reviewer, recording):
    reviewer.open(recording(photographs))
    expect(reviewer["#zones-shown"]).to_contain_text("2 of 3 photographs not shown")
    reviewer.pass_zones()
    reviewer.press("g")
    expect(reviewer["#step-zones"]).to_contain_text("2 of 3 photographs not checked")
    reviewer.button("Check").click()
    expect(reviewer["#zones-shown"]).to_contain_text("1 of 3")
    reviewer.press(".")
    expect(reviewer["#zones-shown"]).to_be_empty()
    reviewer.pass_zones()
    expect(reviewer["#step-zones"]).to_contain_text("Every photograph was checked")


def test_sample_of_every_photograph_ends_without_an_error_or_a_bound(reviewer, recording):
    reviewer.open(recording(photographs))
    reviewer.pass_zones()
    reviewer.press("g")
    reviewer.start_sample(5)
    for _ in range(3):
        reviewer.press_once_enabled("no-face", "a")
    reviewer.told("All have been checked")
    expect(reviewer["#message"]).to_have_attribute("data-tone", "done")
    expect(reviewer["#step-sample"]).to_contain_text("every photograph")
    expect(reviewer["#step-sample"]).not_to_contain_text("%")


def test_sample_shows_the_released_style_and_a_face_in_it_blocks(reviewer, tmp_path):
    film = write_video(tmp_path / "cam.mp4", [drawn(head(0))] * 10, FPS)
    run([film], tmp_path / "out", style="blur")
    cheek = head(0)[0] + 6, head(0)[1]
    blurred = read_video(tmp_path / "out/cam.mp4")[1][0][cheek[::-1]]
    assert blurred.max() > 100
    reviewer.open(tmp_path / "out.work")
    reviewer.pass_zones()
    reviewer.press("g")
    reviewer.start_sample(5)
    assert reviewer.sees(blurred, *cheek, slack=25)  # both were compressed
    assert not reviewer.sees(SKIN, *cheek, slack=25)

    reviewer.button("A face shows").click()
    reviewer.told("Counted as a miss")
    expect(reviewer["#doubt-where"]).to_contain_text("Blocks the sign-off")
    reviewer.accept()
    expect(reviewer["#message"]).to_have_attribute("data-tone", "error")
    reviewer.allow_errors("status of 4")
    expect(reviewer["#step-release"]).to_contain_text("Blocked by 1 finding")
    reviewer.drag(30, 10, 90, 70)
    reviewer.told("Covered a box")
    reviewer.accept()
    expect(reviewer["#step-release"]).not_to_contain_text("Blocked")
    expect(reviewer["#step-sample"]).not_to_have_attribute("data-state", "done")


def test_person_whom_another_camera_sees_is_marked_there(reviewer, tmp_path):
    boxes, scores = room.cameras(room.wandering(40, people=2)), np.full((200, 2), 0.9)
    scores[150:, 0] = 0
    room.write_boxes(tmp_path / "boxes", boxes, {"cam1": scores})
    models = FakeModels(head=0, close=lambda time: 0.9 * (time < 30))
    run(room.write_films(tmp_path, boxes), tmp_path / "out", models, detections=tmp_path / "boxes")
    reviewer.open(tmp_path / "out.work")
    reviewer.pass_zones()
    expect(reviewer["#doubt"]).to_have_attribute("data-seen", "true")
    time = reviewer.page.evaluate(GO_TO_SEEN_ELSEWHERE)
    there = reviewer[".view"].first
    expect(there.locator(".seen")).to_be_visible()
    reviewer.settle()

    rgb = np.array(Image.open(io.BytesIO(there.locator("canvas").screenshot())).convert("RGB"))
    ys, xs = np.nonzero(near(rgb, BRACKETS, 12))
    marked = np.multiply([xs.min(), ys.min(), xs.max(), ys.max()], room.SIZE[0] / rgb.shape[1])
    assert marked == pytest.approx(boxes["cam0"][round(time * room.FPS), 0], abs=20)


class TestOneCamera(SharedPage):
    build = one_camera

    @pytest.fixture
    def covered_head(self, reviewer):
        """Shows a frame with its covers filled, and returns where the head is."""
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
        reviewer.undo()
        assert not reviewer.sees(SKIN, x, y)
        assert reviewer.sees(ROOM, x + 100, y)

    def test_dragging_a_corner_resizes_the_cover(self, reviewer, covered_head):
        x, y = covered_head
        reviewer.press("t")
        reviewer.drag(*reviewer.selected()[2:], x + 100, y + 100)
        reviewer.told("resized")
        assert not reviewer.sees(ROOM, x + 80, y + 80)
        reviewer.undo()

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

    def test_refused_edit_shows_its_reason_and_leaves_nothing_unsaved(self, reviewer):
        reviewer.go(12)
        reviewer.press("i", "o", "c")
        reviewer.click(300, 170)
        reviewer.told("Nobody is known to be there")
        expect(reviewer["#saved"]).to_have_text("All saved")
        reviewer.allow_errors("status of 400")

    def test_double_click_or_double_key_press_makes_one_edit(self, reviewer, covered_head):
        reviewer.press("e", "i", "o")
        reviewer.button("Cut").dblclick(delay=100)
        reviewer.told("Cut")
        reviewer.press("k", "k")
        reviewer.told("Blacked out")
        expect(reviewer.button("Black out")).to_be_enabled()
        expect(reviewer["#edits li"]).to_have_count(2)
        reviewer.page.get_by_role("button", name="Revoke: Blacked").dblclick(delay=200)
        reviewer.told("Took back")
        expect(reviewer["#edits li"]).to_have_text([re.compile("Cut")])

    def test_dragged_span_begins_with_the_frame_that_is_shown(self, reviewer):
        reviewer.drag_span(1.26, 2.03)
        expect(reviewer["#span"]).to_have_text("0:01.20 + 0.80 s")
        expect(reviewer[".view .frame"]).to_have_text("frame 13")
        reviewer.press("v", "k")
        reviewer.told("Blacked out")
        assert not reviewer.sees(ROOM, 300, 20)
        reviewer.go(11)
        assert reviewer.sees(ROOM, 300, 20)

    def test_sheet_of_tracks_is_accepted_and_undone(self, reviewer):
        reviewer.press("Shift+T")
        expect(reviewer[".tile"]).to_have_count(1)
        reviewer.press_once_enabled("accept-sheet", "a")
        expect(reviewer["#sheet-empty"]).to_contain_text("Every track")
        reviewer.undo()
        reviewer[".tile .crop"].first.click()
        reviewer.accept()
        expect(reviewer["#sheet-empty"]).to_contain_text("Every track")
        reviewer.button("Player").click()
        expect(reviewer["#stage"]).to_be_visible()

    def test_question_mark_lists_the_keys(self, reviewer):
        reviewer.press("?")
        expect(reviewer["#help"]).to_contain_text("Next doubt")


class TestTwoCameras(SharedPage):
    build = two_cameras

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
        # It begins with the right camera's frame that shows at 3.25 s of its own time.
        assert starts == pytest.approx([4.4, 3.2])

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
