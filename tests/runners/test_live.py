"""`live`, around stand-ins for the networks. Its speed is measured in benchmarks/live.py."""

import json
import shutil
import socketserver
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import av
import numpy as np
import pytest
import streams
from fakes import (
    ROOM,
    FakeContent,
    FakeModels,
    clear_frames,
    drawn,
    near,
    read_video,
    walk,
    write_video,
)
from hypothesis import given
from hypothesis import strategies as st
from inference.test_search import with_lone_head
from inference.test_site import FakeSite

from orveil import InputError, OrveilError
from orveil.core.files import sha256
from orveil.core.settings import LiveSettings, RunSettings
from orveil.runners.live import addresses, camera_worker, live_run
from orveil.runners.live.addresses import StreamSecurity
from orveil.runners.live.capture import StreamClock

SECRET = "hunter2"
CAMERA = {"bf": "0", "g": "10"}


def live(sources, outputs, models=None, site=None, stop=None, content=None, **choices):
    security = StreamSecurity(
        **{n: choices.pop(n) for n in ("trust", "insecure", "proxy") if n in choices}
    )
    streaming = LiveSettings(
        **{n: choices.pop(n) for n in LiveSettings.model_fields if n in choices}
    )
    report, ends = choices.pop("report", None), (list(map(str, own)) for own in (sources, outputs))
    job = live_run.LiveJob.create(
        *ends, RunSettings.from_flags(**choices), streaming, security, report
    )
    job = replace(job, models=lambda: models or FakeModels(), detectors=content or FakeContent())
    job = replace(job, site=(lambda _: site) if site else None)
    return live_run.run_live(job, stop or threading.Event(), lambda _: None)


def played(out, camera):
    """The times and frames of all its segments, none of which shows a face."""
    times, frames = [], []
    for segment in camera.segments:
        assert clear_frames(out / segment.file) == [], segment.file
        assert sha256(out / segment.file) == segment.sha256
        own = read_video(out / segment.file)
        times, frames = times + [segment.start + time for time in own[0]], frames + own[1]
    return np.array(times), frames


def shown(frames):
    """The share of the room that can still be seen."""
    return np.median([near(rgb, ROOM, 20).mean() for rgb in frames])


class Slow(FakeModels):
    def detect_bodies(self, frame):
        time.sleep(0.9 if frame.time else 0)
        return super().detect_bodies(frame)


@pytest.fixture(scope="module")
def walker(tmp_path_factory):
    path = tmp_path_factory.mktemp("live") / "door.mp4"
    return write_video(path, walk(3, fps=10), fps=10, options=CAMERA)


@pytest.fixture
def never_late(monkeypatch):
    monkeypatch.setattr(camera_worker, "_MAX_LATE_SECONDS", 30)


@pytest.mark.usefixtures("never_late")
def test_files_play_at_their_own_speed_into_segments(walker, out):
    began = time.monotonic()
    report = live([walker, f"bed={walker}"], [out], segment=2)
    assert time.monotonic() - began > 3.8
    assert sorted(path.name for path in out.iterdir()) == [
        "bed-000001.mp4", "bed-000002.mp4", "door-000001.mp4", "door-000002.mp4", "report.json",
    ]  # fmt: skip
    for camera in report.cameras:
        times, frames = played(out, camera)
        np.testing.assert_allclose(times, np.arange(30) / 10, atol=0.002)
        assert shown(frames) > 0.7
        assert camera.mean_delay >= 1
    assert json.loads((out / "report.json").read_text())["finished"]


def test_second_run_adds_to_the_folder(clip, out):
    live([clip], [out], look_ahead=0.2)
    before = {path: path.read_bytes() for path in out.iterdir()}
    live([clip], [out], look_ahead=0.2)
    assert {path: path.read_bytes() for path in before} == before
    assert {p.name for p in set(out.iterdir()) - set(before)} == {"cam-000002.mp4", "report-2.json"}


@pytest.mark.usefixtures("never_late")
def test_look_ahead_covers_someone_before_they_are_found_for_sure(walker, out):
    def rising(time):
        return 0.9 if time > 0.7 else 0.2

    models = FakeModels(body=rising, head=0, close=lambda time: 0.9 if time > 0.7 else 0.15)
    [camera] = live([walker], [out], models, look_ahead=2.5).cameras
    assert shown(played(out, camera)[1]) > 0.7


def test_slow_models_cover_more_and_the_speed_stays_true(tmp_path, out):
    frames = with_lone_head(walk(4, fps=10), lambda time: (20, 160) if 1.5 < time < 2 else None)
    report = live([write_video(tmp_path / "cam.mp4", frames, fps=10)], [out], Slow())
    times, frames = played(out, report.cameras[0])
    assert report.cameras[0].frames_carried + report.cameras[0].frames_covered_more > 15
    assert any("carried over" in notice for notice in report.notices)
    assert times[-1] - times[0] > 3
    assert 0.7 < shown(frames) < 0.93


def test_frames_are_covered_whole_until_the_first_is_analysed(walker, out):
    class Late(FakeModels):
        def search_heads(self, frame, *search):
            time.sleep(2 if frame.number and not self.scans[1:] else 0)
            return super().search_heads(frame, *search)

    report = live([walker], [out], Late(), style="blur")
    assert report.cameras[0].frames_blanked >= 5
    assert any("too late" in notice for notice in report.notices)
    assert read_video(out / "door-000001.mp4")[1][0].max() < 5


def test_slow_writing_drops_frames_and_keeps_the_times(walker, out, monkeypatch):
    paint = camera_worker.paint
    monkeypatch.setattr(camera_worker, "paint", lambda *given: time.sleep(0.3) or paint(*given))
    [camera] = live([walker], [out]).cameras
    times, _ = played(out, camera)
    assert camera.frames_dropped >= 10
    assert camera.frames_dropped + len(times) == camera.frames_received == 30
    assert times[-1] > 2


def test_model_that_fails_ends_the_run_with_nothing_clear(walker, out):
    with pytest.raises(ZeroDivisionError):
        live([walker], [out], FakeModels(body=lambda time: 0.9 if time < 1.2 else 1 / 0))
    assert clear_frames(out / "door-000001.mp4") == []


@pytest.mark.parametrize("still", [True, False])
def test_person_whom_the_student_misses_is_covered(tmp_path, walker, out, still):
    source = write_video(tmp_path / "bed.mp4", [drawn((160, 40))] * 25, fps=10) if still else walker
    report = live([source], [out], site=FakeSite(body=0, head=0, close=0))
    assert shown(played(out, report.cameras[0])[1]) > 0.7
    assert any("stood in" in notice for notice in report.notices)


def test_student_does_the_work(walker, out):
    site = FakeSite()
    [camera] = live([walker], [out], site=site).cameras
    played(out, camera)
    assert (camera.keyframes_by_large_models, len(site.teacher.scans[1:])) == (0, 1)


@contextmanager
def in_the_background(*given, **choices):
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        try:
            yield pool.submit(live, *given, stop=stop, **choices)
        finally:
            stop.set()


@pytest.mark.usefixtures("never_late")
def test_stream_that_drops_out_is_joined_again_at_true_speed(tmp_path, walker, out, caplog):
    place = f"127.0.0.1:{streams.free_port()}/live?key={SECRET}"
    other = write_video(tmp_path / "b.mp4", walk(3, 10, (400, 200)), fps=10, options=CAMERA)
    with in_the_background([f"http://nurse:{SECRET}@{place}"], [out]) as result:
        for source in (walker, other):
            with streams.running("send", source, f"http://{place}", "mpegts") as camera:
                assert camera.wait(60) == 0
            time.sleep(1.5)
    [camera] = result.result().cameras
    times, frames = played(out, camera)
    assert (camera.connections_lost, len(times), frames[-1].shape) == (2, 60, (180, 320, 3))
    np.testing.assert_allclose(np.delete(np.diff(times), 29), 0.1, atol=0.002)
    assert times[30] - times[29] > 1
    assert "Trying again" in caplog.text
    assert SECRET not in caplog.text + (out / "report.json").read_text()


@pytest.mark.usefixtures("never_late")
@pytest.mark.parametrize("scheme", ["rtsp", "tcp"])
def test_output_can_be_a_stream(tmp_path, walker, scheme):
    address = f"{scheme}://127.0.0.1:{streams.free_port()}/or1"
    with streams.running("record", address, tmp_path / "got.mkv") as recorder:
        live([walker], [address], report=tmp_path / "said.json")
        recorder.wait(30)
    times, frames = read_video(tmp_path / "got.mkv")
    assert len(times) >= 15
    np.testing.assert_allclose(np.diff(times), 0.1, atol=0.002)
    assert (clear_frames(tmp_path / "got.mkv"), shown(frames) > 0.7) == ([], True)
    assert "127.0.0.1" not in (tmp_path / "said.json").read_text()


def test_stop_while_the_models_load_does_not_blame_the_source(clip, out):
    (stop := threading.Event()).set()
    with pytest.raises(OrveilError, match="while the models were loading"):
        live([clip], [out], stop=stop)
    assert not out.exists()


@pytest.mark.parametrize("scheme", addresses._PROTOCOLS)
def test_every_scheme_is_one_that_pyav_was_built_with(scheme):
    [source] = addresses.parse_sources([f"{scheme}://127.0.0.1:{streams.free_port()}/a"])
    with pytest.raises((ConnectionRefusedError, av.ExitError)):
        av.open(source.address.target, container_options=source.address.options, timeout=0.3)


def test_output_that_nobody_takes_is_an_error(clip, caplog):
    with pytest.raises(OrveilError, match="no frame was written"):
        live([clip], [f"rtsp://nurse:{SECRET}@127.0.0.1:{streams.free_port()}/a"], look_ahead=0.2)
    assert "cannot send" in caplog.text
    assert SECRET not in caplog.text


def test_camera_that_never_answers_does_not_stop_the_others(clip, out):
    dead = f"rtsp://nurse:{SECRET}@127.0.0.1:{streams.free_port()}/a"
    with pytest.raises(OrveilError, match=r"^cam1: gave no picture \(Connection refused\)\. "):
        live([dead, clip], [out], patience=0, look_ahead=0.2)
    assert clear_frames(out / "cam-000001.mp4") == []


@pytest.mark.skipif(not shutil.which("mediamtx"), reason="the RTSP server mediamtx is not here")
def test_rtsp_server_with_a_password(tmp_path, out):
    place = f"127.0.0.1:{streams.free_port()}"
    rights = [{"action": "publish"}, {"action": "read"}]
    settings = dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False) | {
        "rtspAddress": place,
        "rtspTransports": ["tcp"],
        "authInternalUsers": [{"user": "nurse", "pass": SECRET, "permissions": rights}],
        "paths": {"all_others": None},
    }
    (tmp_path / "server.yml").write_text(json.dumps(settings))
    address = f"rtsp://nurse:{SECRET}@{place}/or1"
    with subprocess.Popen(
        ["mediamtx", "server.yml"], cwd=tmp_path, stdout=subprocess.PIPE
    ) as server:
        try:
            assert any(b"[RTSP]" in line for line in server.stdout)
            source = write_video(tmp_path / "a.mp4", walk(20, 10), fps=10, options=CAMERA)
            with streams.running("send", source, address, "rtsp"):
                [camera] = live([address], [out], duration=5).cameras
        finally:
            server.kill()
    assert shown(played(out, camera)[1]) > 0.7


class Refusing(socketserver.StreamRequestHandler):
    def handle(self):
        while line := self.rfile.readline():
            if line.startswith(b"CSeq"):
                self.wfile.write(b"RTSP/1.0 401 Unauthorized\r\n" + line + b"\r\n")


def test_wrong_password_ends_the_run_and_is_not_shown(out):
    with socketserver.TCPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with pytest.raises(OrveilError, match=r"^cam1: refuses the login\. ") as fault:
            live([f"rtsp://nurse:{SECRET}@127.0.0.1:{server.server_address[1]}/a"], [out])
    assert fault.value.__suppress_context__


@pytest.mark.parametrize(
    "typed",
    ["rtsp:/a:{}@cam/1", "a:{}@cam/1", "rtps://a:{}@cam", "rtsp://a:{}/x@cam", "cam/1?key={}"],
)
def test_mistyped_address_is_refused_and_not_shown(typed):
    with pytest.raises(InputError) as fault:
        addresses.parse_sources([typed.format(SECRET)])
    assert SECRET not in str(fault.value)


def test_devices_and_names():
    found = addresses.parse_sources(
        ["/dev/null", "bed=dshow:video=USB Camera", "bed=rtsp://cam/?a=b"]
    )
    assert [(s.name, s.kind, s.address.target) for s in found] == [
        ("null", "v4l2", "/dev/null"),
        ("bed", "dshow", "video=USB Camera"),
        ("bed-2", "rtsp", "rtsp://cam/?a=b"),
    ]


def test_source_in_the_output_folder_is_refused(clip):
    with pytest.raises(InputError, match="inside the output folder"):
        live([clip], [clip.parent])


@given(st.lists(st.sampled_from([0.1] * 5 + [-500, 3600, 0, None]), min_size=1, max_size=40))
def test_timeline_keeps_to_the_wall_clock_whatever_the_timestamps_do(steps):
    clock, said = StreamClock(), 77.0
    clock.stamp(said, 1000, 1)
    for number, step in enumerate(steps, 1):
        said += step or 0
        stamped = clock.stamp(None if step is None else said, 1000 + number / 10, 0.1)
        assert stamped == pytest.approx((number / 10, 1000 + number / 10))


def test_frames_that_queued_count_as_late_and_a_slow_camera_clock_does_not():
    queued, drifting = StreamClock(), StreamClock()
    for number in range(100):
        behind = queued.stamp(number / 10, number / 5, 0)[1] - number / 5
        in_time = drifting.stamp(number / 10, number / 9.9, 0.1)[1] - number / 9.9
    assert (behind, in_time) == pytest.approx((-9.9, 0))
