"""The review of a whole study in real Chromium: the overview, the sheets and several reviewers."""

import re
import sys

import cv2
import numpy as np
import pytest
from batching import run_in_this_process
from browsing import FPS, FRAMES, SIGN, VIEWPORT, Reviewer, head
from fakes import RADIUS, ROOM, SKIN, drawn, near, read_video, write_video
from playwright.sync_api import expect
from reviewing import blind_from

from orveil import cli
from orveil.redaction.cover_plan import CoverPlan
from orveil.runners import loading
from orveil.store.work_folder import WorkFolder

LAMP = (285, 30)
DAYS = ("monday", "tuesday")
ASKED_OR_STOPPED = "[data-command=no-face][aria-disabled=false], body[data-mode=overview]"
PRESS = "options => document.body.dispatchEvent(new KeyboardEvent('keydown', options))"


def batch(folder):
    """Two recordings in which the models miss a head for three seconds, and a broken one."""
    frames = [drawn(head(n)) for n in range(FRAMES)]
    for rgb in frames:
        # Tiles on the wall, by which two recordings are known to show one room.
        for x in range(0, rgb.shape[1], 16):
            rgb[:, x][near(rgb, ROOM, 0)[:, x]] = 150
        cv2.circle(rgb, LAMP, RADIUS, SKIN, -1)  # which the models take for a head
    for name in (*DAYS, "wednesday"):
        (folder / "archive" / name).mkdir(parents=True)
        film = write_video(folder / "archive" / name / "cam.mp4", frames, FPS)
    film.write_bytes(b"no video")
    words = ["orveil", "batch", str(folder / "archive"), "-o", str(folder / "out")]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loading, "load_models", lambda *_, **__: blind_from(1.05, 3.95))
        run_in_this_process(patch)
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


def black_out_in_monday(reviewer, frame):
    reviewer.button("Open monday").click()
    # It opens on a doubt, or on the Finish panel if none is free.
    reviewer.page.wait_for_selector("#doubt[data-seen=true]:visible, #finish-panel:visible")
    reviewer.go(frame)
    reviewer.press("e", "i", "o", "k")
    reviewer.told("Blacked out")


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


def test_batch_goes_from_the_overview_to_the_study_report(reviewer, work):
    expect(row(reviewer, "wednesday")).to_contain_text(re.compile("Failed.*cam.mp4"))
    reviewer.button("In sheets").click(force=True)
    reviewer.told("Enter your name first")
    introduce(reviewer, "Dr Kay")

    open_sheet(reviewer)
    reviewer[".tile"].filter(has_text="monday").locator(".crop").first.click()
    doubt_in_hand(reviewer)
    reviewer.cover_head(25)
    reviewer.go(5)
    reviewer.click(*LAMP)
    reviewer.press("h")
    reviewer.button("In all of the room's recordings").click()
    reviewer.told("Other recordings of this view: 1")
    reviewer.press("Shift+O")
    reviewer.button("Check tuesday for screens and text").click()
    reviewer.settle()
    reviewer.add_zone(SIGN, "the date")
    reviewer.pass_zones()
    expect(row(reviewer, "tuesday")).to_contain_text("Checked")
    expect(row(reviewer, "monday")).not_to_contain_text("Checked")
    reviewer.button("Open tuesday").click()
    doubt_in_hand(reviewer)
    reviewer.drag_span(1.04, 4.04)
    reviewer.press("k")
    reviewer.told("Blacked out")

    reviewer.press("Shift+O")
    for step in ("render", "verify"):
        reviewer.button(f"{step.title()} all").click()
        expect(reviewer[f"#study-{step}"]).to_have_attribute("data-state", "done")
    reviewer.start_sample(50)
    while reviewer["#sample-panel"].is_visible():
        reviewer.press_once_enabled("no-face", "a")
        reviewer.page.wait_for_selector(ASKED_OR_STOPPED)
    reviewer.told("The bound of 50% is reached")
    expect(reviewer["#study-sample"]).to_contain_text("95% confidence")

    expect(reviewer.button("Sign off")).to_be_disabled()
    tick = reviewer["#study-release .tick"]
    left = int(re.fullmatch(r"Sign with (\d+) doubts? still open", tick.inner_text())[1])
    tick.click()
    reviewer.button("Sign off").dblclick()
    expect(reviewer["#study-release"]).to_contain_text("2 of 3 recordings signed off; 1 failed")
    expect(reviewer["#study-release"]).not_to_have_attribute("data-state", "done")
    assert sum(url.endswith("/api/release") for url in reviewer.asked) == 1
    with reviewer.page.expect_popup() as report:
        reviewer["#study-report"].click()
    for words in ("Dr Kay", "wednesday", f"{left} open", "95% confidence"):
        expect(report.value.locator("body")).to_contain_text(words)
    report.value.close()

    monday, tuesday = (read_video(work.with_suffix("") / day / "cam.mp4")[1] for day in DAYS)
    for n in range(FRAMES):
        is_black = 10 <= n <= 40
        assert (tuesday[n].max() < 30) == is_black
        for rgb in [monday[n]] + [tuesday[n]] * (not is_black):
            assert near(rgb, SKIN)[LAMP[::-1]]
            assert not near(rgb, SKIN)[:, : LAMP[0] - 2 * RADIUS].any()
        sign = np.s_[SIGN[1] + 2 : SIGN[3] - 2, SIGN[0] + 2 : SIGN[2] - 2]
        assert tuesday[n][sign].max() < 30 < monday[n][sign].min()


def test_two_reviewers_never_get_the_same_doubt_nor_undo_each_other(reviewer, colleague, work):
    introduce(reviewer, "Ann")
    introduce(colleague, "Bo")
    expect(reviewer["#reviewers"]).to_contain_text("Bo")
    for person in (reviewer, colleague):
        person.press("Shift+P")
        doubt_in_hand(person)
    assert doubt_in_hand(reviewer) != doubt_in_hand(colleague)
    reviewer["#queue .row"].nth(1).click()  # her list is from before he took it
    reviewer.told("Another reviewer has that doubt")
    assert doubt_in_hand(reviewer) != doubt_in_hand(colleague)
    his = "{}/{}".format(*doubt_in_hand(colleague))
    assert his not in open_sheet(reviewer)

    for person, frame in ((reviewer, 3), (colleague, 6)):
        person.press("Shift+O")
        black_out_in_monday(person, frame)
    expect(colleague["#edits small"]).to_have_text(["Bo", "Ann"])
    reviewer.undo()
    expect(reviewer["#edits small"]).to_have_text(["Bo"])
    expect(reviewer.button("Undo")).to_have_attribute("title", "Undo: nothing")

    colleague.page.reload()
    expect(colleague["#reviewer"]).to_have_value("Bo")


def test_undo_in_a_tab_that_is_behind_is_refused_and_the_tab_catches_up(reviewer, colleague):
    for person, frame in ((reviewer, 3), (colleague, 6)):
        introduce(person, "Ann")
        black_out_in_monday(person, frame)
    reviewer.press("u")
    expect(reviewer["#message"]).to_have_attribute("data-tone", "error")
    reviewer.allow_errors("status of 4")
    expect(reviewer["#edits li"]).to_have_count(2)
    expect(reviewer["#saved"]).to_have_text("All saved")
    reviewer.undo()
    expect(reviewer["#edits li"]).to_have_text([re.compile(r"0\.3")])


def test_sheet_accepts_only_what_was_shown_and_one_undo_takes_it_back(reviewer, work):
    introduce(reviewer, "Ann")
    closed, shown = reviewer["#closed"], reviewer[".tile[data-state=seen]"]
    reviewer.page.route(re.compile("/recordings/1/.*/crop"), lambda route: route.abort())
    reviewer.press("Shift+S")
    expect(reviewer[".tile"].first).to_be_visible()
    total, mondays = reviewer[".tile"].count(), reviewer[".tile"].filter(has_text="monday").count()
    expect(shown).to_have_count(mondays)
    expect(reviewer["#accept-sheet"]).to_contain_text(f"Accept {mondays} of {total}")
    reviewer.page.evaluate(PRESS, {"key": "a", "repeat": True, "bubbles": True})
    expect(shown).to_have_count(mondays)
    reviewer.press("a")
    expect(closed).to_have_text(re.compile(f"^{mondays} of"))
    expect(reviewer[".tile"]).to_contain_text(["tuesday"] * (total - mondays))
    reviewer.page.unroute_all()
    reviewer.allow_errors("net::ERR_FAILED")
    reviewer.undo()

    expect(shown).to_have_count(total)
    reviewer.press_once_enabled("accept-sheet", "a")
    expect(closed).to_have_text(re.compile(f"^{total} of .* 1 failed"))
    reviewer.undo()
    expect(closed).to_have_text(re.compile("^0 of"))

    expect(shown).to_have_count(total)
    reviewer.press("ArrowRight", "s")
    aside = reviewer[".tile[data-state=aside]"].get_attribute("data-doubt")
    reviewer.press_once_enabled("accept-sheet", "a")
    expect(reviewer["#sheet-empty"]).to_contain_text("You set 1 aside")
    expect(closed).to_have_text(re.compile(f"^{total - 1} of"))
    reviewer.button("Bring back 1").click()
    expect(shown).to_have_attribute("data-doubt", aside)


def test_not_a_head_on_a_track_clears_the_room_and_one_undo_restores_it(reviewer, work):
    def lamps_covered():
        plans = (CoverPlan.load_all(WorkFolder(work / day))[0] for day in DAYS)
        return [not any(mark.mark == "not-a-head" for _, mark in p.corrections) for p in plans]

    introduce(reviewer, "Ann")
    reviewer.button("Tracks of monday").click()
    expect(reviewer[".tile"].first).to_be_visible()
    lamp = reviewer[".tile"].filter(has=reviewer['img[src*="x1=27"]']).first
    lamp.hover()
    lamp.get_by_role("button", name="Not a head").click()
    reviewer.button("In all of the room's recordings").click()
    reviewer.told("Other recordings of this view: 1")
    expect(lamp).to_have_count(0)
    assert lamps_covered() == [False, False]
    reviewer.undo()
    expect(lamp).to_have_count(1)
    assert lamps_covered() == [True, True]


def test_queue_leads_across_recordings_and_ends_on_the_overview(reviewer, work):
    introduce(reviewer, "Ann")
    reviewer.press("Shift+P")
    first, rows = doubt_in_hand(reviewer), reviewer["#queue .row"]
    for key, index in (("n", 1), ("p", 0)):
        reviewer.press(key)
        expect(rows.nth(index)).to_have_attribute("aria-current", "true")
        doubt_in_hand(reviewer)
    reviewer.drag_span(1.04, 4.9)
    expect(reviewer["#span"]).to_have_text("0:01.00 + 3.9 s")
    reviewer.page.mouse.click(*reviewer.on_timeline(2.5))
    expect(reviewer["#span"]).to_be_empty()
    expect(reviewer["#play"]).to_contain_text("Pause")

    reviewer.see_all_parts()
    reviewer.press("d")
    reviewer.told("Dismissed")
    assert doubt_in_hand(reviewer) != first
    reviewer.undo()
    assert doubt_in_hand(reviewer) == first
    for closed in range(1, rows.count() + 1):
        reviewer.accept()
        expect(reviewer["#closed"]).to_contain_text(f"{closed} of")
    expect(row(reviewer, "wednesday")).to_be_visible()
