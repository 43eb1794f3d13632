"""Sound, text and the endoscope on the review page, in real Chromium."""

from contents import NAME, loudness, room_video, scope_video, showing, tone
from fakes import INK, FakeContent, read_video, run
from playwright.sync_api import expect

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


class UnsureOfVoices(FakeContent):
    """It also blacks out the endoscope without being sure."""

    def __getitem__(self, role):
        return FakeContent(score={"speech": 0.25, "scope": 0.5}.get(role, 0.9))[role]


def test_reviewer_silences_a_voice_lifts_a_blackout_and_answers_for_text(reviewer, tmp_path):
    room = room_video(tmp_path / "room.mp4", 2, tone(2, (0.5, 0.8)))
    sources, out = [room, scope_video(tmp_path / "lap.mp4", 2, (1, 1.3))], tmp_path / "out"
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
