"""`live` with `--hide` and `--role`, around stand-ins for the networks."""

import time
from pathlib import Path

import numpy as np
import pytest
from contents import MONITOR, NAME, room_video, scope_video, showing
from fakes import GLOW, INK, ROOM, TISSUE, FakeContent, FakeModels, clear_frames, near, read_video
from hypothesis import given
from hypothesis import strategies as st
from runners.test_live import live, never_late  # noqa: F401
from runners.test_live_planning import buffered

from orveil import InputError
from orveil.core.records import Role
from orveil.core.settings import LiveSettings, RunSettings
from orveil.core.tables import Scores
from orveil.redaction import endoscope
from orveil.runners.live import live_run, online_content
from orveil.runners.live.addresses import StreamSecurity

pytestmark = pytest.mark.usefixtures("never_late")


def test_each_camera_hides_what_its_role_and_the_list_say(tmp_path, out):
    room, scope = room_video(tmp_path / "room.mp4"), scope_video(tmp_path / "lap.mp4", 2, (1, 1.4))
    report = live(
        [room, f"vitals={room}", scope], [out], FakeModels(), hide="screens,speech", style="blur",
        roles={"vitals": "screen", "lap": "endoscope"},
    )  # fmt: skip
    room, vitals, lap = (out / camera.segments[0].file for camera in report.cameras)
    assert (showing(room, MONITOR, GLOW).max(), showing(room, NAME, INK).min() > 0.8) == (0, True)
    assert (showing(vitals, NAME, INK).max(), showing(vitals, MONITOR, GLOW).min() > 0.8) == (
        0,
        True,
    )
    assert showing(lap, NAME, INK).max() == 0
    frames = read_video(lap)[1]
    assert [n for n, rgb in enumerate(frames) if rgb.max() < 5] == [10, 11, 12, 13, 14]
    assert clear_frames(lap) == [*range(10), *range(15, 20)]  # what looks like a head is an organ
    assert near(frames[0], TISSUE).mean() > 0.8
    assert [
        (c.role, c.frames_with_text, c.frames_with_screens, c.frames_outside_body)
        for c in report.cameras
    ] == [("room", None, 20, None), ("screen", 20, None, None), ("endoscope", 20, None, 5)]
    assert {"text", "screens", "scope"} <= report.models.keys()
    assert live_run.NO_SOUND_NOTICE in report.notices


class Stalling(FakeContent):
    """One model stalls on its first frame after the warm-up."""

    def __init__(self, kind, stall):
        super().__init__()
        self.kind, self.stalls = kind, [lambda: None, stall]

    def __getitem__(self, role):
        model = super().__getitem__(role)

        def stalling(*given):
            if self.stalls:
                self.stalls.pop(0)()
            return model(*given)

        return stalling if role == self.kind else model


@pytest.mark.parametrize("kind", ["text", "scope"])
def test_frames_that_a_scan_is_late_for_are_covered_whole_and_then_it_catches_up(
    tmp_path, out, kind
):
    source, content = (
        scope_video(tmp_path / "lap.mp4", 3, (9, 9)),
        Stalling(kind, lambda: time.sleep(1.8)),
    )
    report = live([source], [out], content=content, roles={"lap": "endoscope"}, look_ahead=1)
    [camera], frames = report.cameras, read_video(out / "lap-000001.mp4")[1]
    assert max(rgb.max() for rgb in frames[:6]) < 5
    assert showing(out / "lap-000001.mp4", NAME, INK).max() == 0
    assert near(frames[-1], TISSUE).mean() > 0.8
    assert camera.frames_blanked >= camera.frames_unscanned[kind] >= 6
    assert any("--look-ahead" in notice for notice in report.notices)


def test_text_model_that_fails_ends_the_run_with_nothing_clear(tmp_path, out):
    source, content = room_video(tmp_path / "room.mp4"), Stalling("text", lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        live([source], [out], content=content, hide="text", look_ahead=0.2)
    assert not any(near(rgb, ROOM).any() for rgb in read_video(out / "room-000001.mp4")[1])


@given(st.lists(st.sampled_from([0, 0, 0.2, 0.2, 0.9]), max_size=8), st.sampled_from([1, 4]))
def test_endoscope_is_blacked_out_as_in_a_recording_however_long_it_stays_unsure(runs, length):
    scores = np.repeat([*runs, 0.9, *[0.2] * 12, 0], length)
    frames = buffered([np.zeros((2, 2, 3), np.uint8)] * len(scores))
    scan = online_content.start_scan("scope", {"scope": lambda _: scores})
    scan.scan(frames, -1)
    hidden = [len(scan.plan_covers(frames[n : n + 10])) > 0 for n in range(len(frames))]
    times = np.array([frame.decoded.time for frame in frames])
    offline = endoscope.outside_spans([Scores(np.arange(len(times)), times, scores)])
    assert hidden == offline.mask(times).tolist()


def job(source, streaming, **flags):
    settings = RunSettings.from_flags(**flags)
    return live_run.LiveJob.create(
        [str(source)], ["udp://127.0.0.1:1"], settings, streaming, StreamSecurity()
    )


def test_scans_get_a_longer_look_ahead_unless_one_is_given(clip):
    default, stated = LiveSettings(), LiveSettings(look_ahead=1)
    jobs = (
        job(clip, default, hide="speech"),
        job(clip, default, hide="text"),
        job(clip, default, roles={"cam": "screen"}),
        job(clip, stated, hide="text"),
    )
    assert [one.streaming.look_ahead for one in jobs] == [1, 3, 3, 1]


def test_command_passes_on_roles_and_the_list_from_settings(command, clip, tmp_path, monkeypatch):
    def run_live(job, *_):
        raise InputError(
            f"{job.sources[0].role} {job.render_settings.hide[0]} {job.streaming.look_ahead}"
        )

    monkeypatch.setattr(live_run, "run_live", run_live)
    (tmp_path / "a.toml").write_text('hide = ["text"]\nrole = { cam = "Endoscope" }')
    assert "endoscope text 3" in command("live", clip, "-o", "out", "--settings", "a.toml")[2]


def test_role_of_an_address_is_refused_and_not_shown(clip):
    with pytest.raises(InputError, match="names no camera: an address"):
        job(clip, LiveSettings(), roles={"rtsp://nurse:hunter2@127.0.0.1/a": "screen"})


def test_report_from_before_roles_still_opens():
    stored = Path(__file__).parents[1] / "stored/live-report-version-1.json"
    [camera] = live_run.LiveReport.model_validate_json(stored.read_bytes()).cameras
    assert (camera.frames_written, camera.role, camera.frames_with_text) == (10, Role.ROOM, None)
