"""Who gets an answer from the review server, and which frames it shows."""

import base64
import io
import shutil
import socket
from pathlib import Path

import av
import numpy as np
import pytest
from fakes import FakeModels, drawn, run, walk, write_video
from PIL import Image
from reviewing import ADDRESS, TOKEN, Reviewer, blind_from

from orveil.core.records import DoubtKind
from orveil.core.settings import LayoutSettings, TimingSettings
from orveil.io.media import inputs
from orveil.io.media.footage import FrameSeeker, open_footage
from orveil.store import work_folder
from orveil.store.camera_results import ChunkStore


@pytest.fixture(scope="module")
def works(tmp_path_factory):
    root = tmp_path_factory.mktemp("works")
    source = write_video(root / "cam.mp4", walk(6, 5), 5)
    run([source], root / "first", tracking=False, work=root / "all/first.work")
    run([source], root / "second", blind_from(2, 5), work=root / "all/second.work")
    return root / "all"


PATHS = ["/", "/api/queue", "/api/recordings/0/cameras/0/pictures?second=0", "/api/recordings/0"]


@pytest.mark.parametrize(
    "headers",
    [
        {"Authorization": ""},
        {"Authorization": "Bearer secre"},
        {"Authorization": "Bearer \u00e9".encode()},
        {"Host": "clinic.example:8000"},
        {"Host": "127.0.0.1.clinic.example"},
        {"Origin": "http://clinic.example"},
        {"Origin": "http://127.0.0.1:8001"},
        {"Origin": "null"},
    ],
)
def test_request_with_no_token_or_from_elsewhere_is_refused(works, headers):
    client = Reviewer(works).client
    assert {client.get(path, headers=headers).status_code for path in PATHS} == {403}
    wish = {"do": "zones-checked"}
    assert client.post("/api/recordings/0/edits", json=wish, headers=headers).status_code == 403
    assert not list(works.glob("*/corrections.json"))


def test_own_page_is_answered_and_nothing_is_cached(works):
    client = Reviewer(works).client
    for path in PATHS:
        answer = client.get(path, headers={"Origin": ADDRESS})
        assert (answer.status_code, answer.headers["cache-control"]) == (200, "no-store")
    assert client.get(f"/?token={TOKEN}", headers={"Authorization": ""}).status_code == 200


@pytest.mark.parametrize(
    "path",
    [
        "/static/%2e%2e/routes.py",
        "/docs",
        "/redoc",
        "/openapi.json",
        "/api/recordings/2",
        "/api/recordings/-1",
        "/api/recordings/0/cameras/1/pictures?second=0",
        "/api/recordings/0/cameras/-1/covers?second=0",
        "/api/recordings/0/cameras/0/glimpse?time=nan",
        "/api/recordings/0/cameras/0/pictures?second=0&width=99999",
    ],
)
def test_nothing_but_these_recordings_is_served(works, path):
    assert Reviewer(works).client.get(path).is_client_error


@pytest.mark.parametrize(
    ("what", "wish", "message"),
    [
        ("draw", {"time": 1, "box": [5, 5, 5, 9]}, "at least a pixel"),
        ("draw", {"time": 1, "box": [500, 5, 600, 9]}, "outside the picture"),
        ("draw", {"time": 1, "box": [5, 5, 9, 9], "start": 2, "end": 3}, "outside the chosen span"),
        ("cut", {"start": 2, "end": 1}, "must not end before"),
        ("delete", {"time": 1, "cover": [0, 150, 20, 170]}, "not there any more"),
        ("body", {"time": 1, "point": [0, 0]}, "No body is known"),
        ("body", {"time": 9999, "point": [0, 0]}, "No body is known"),
        ("accept", {"doubt": "0"}, "no longer in the queue"),
        ("zone", {"box": [0, 0, 9, 9], "label": "x" * 99_000}, "too large"),
    ],
)
def test_bad_wish_gets_a_reason_and_changes_nothing(works, what, wish, message):
    with pytest.raises(PermissionError, match=message):
        Reviewer(works).do(what, **wish)
    assert not list(works.glob("*/corrections.json"))


def test_folder_of_recordings_has_one_queue_with_progress(works, tmp_path):
    reviewer = Reviewer(shutil.copytree(works, tmp_path / "all"))
    queue = reviewer.queue()
    assert [one["name"] for one in queue["recordings"]] == ["first", "second"]
    weights = [doubt["weight"] for doubt in queue["doubts"]]
    assert weights == sorted(weights, reverse=True)
    assert {doubt["recording"] for doubt in queue["doubts"]} == {0, 1}
    reviewer.accept_all()
    after = Reviewer(tmp_path / "all").get("/api/queue")
    assert (after["open"], after["total"]) == (0, queue["open"])


def test_recording_that_cannot_be_read_says_why_and_holds_up_no_other(works, tmp_path):
    copy = shutil.copytree(works, tmp_path / "all")
    shutil.rmtree(copy / "first.work/results/doubts")
    for chunk in copy.glob("first.work/results/heads/*/*.npz"):
        chunk.write_bytes(b"")
    reviewer = Reviewer(copy)
    first, second = reviewer.queue()["recordings"]
    assert ("damaged" in first["fault"], second["open"] > 0) == (True, True)
    with work_folder.open_work(copy / "second.work") as work:
        work.update(cleared=True)
    assert "it was cleared" in reviewer.queue()["recordings"][1]["fault"]


def test_drawn_box_raises_a_doubt_where_it_stops_and_no_cover_takes_over(tmp_path):
    """It is followed back for ten seconds, to where the models cover the head, and lost at 14 s."""
    frames = [drawn((60 + n // 2 if n < 70 else 250, 40)) for n in range(80)]
    run([write_video(tmp_path / "cam.mp4", frames, 5)], tmp_path / "out", blind_from(5, 99))
    reviewer = Reviewer(tmp_path / "out.work")
    assert "in the queue" in reviewer.do("draw", time=12, box=[78, 28, 102, 52]).summary
    [raised] = [d for d in reviewer.queue()["doubts"] if d["kind"] == DoubtKind.BODY_COVER_ENDS]
    assert 13.8 <= raised["time"] <= 14.6


def test_opening_reads_no_chunk_and_leaves_the_folder_free_for_commands(works, monkeypatch):
    monkeypatch.setattr(ChunkStore, "read", lambda *_: pytest.fail("a chunk was read"))
    reviewer = Reviewer(works)
    assert reviewer.get("/api/queue")["total"] > len(reviewer.get()["doubts"]) > 0
    with work_folder.open_work(works / "first.work") as work:
        assert work.cameras()


def test_folder_from_before_there_were_doubts_can_be_reviewed_and_released(tmp_path, command):
    copy = shutil.copytree(Path(__file__).parents[1] / "stored/version-1", tmp_path / "copy")
    reviewer = Reviewer((copy / "work").rename(copy / "out.work"))
    assert "Run `orveil render` first" in command("verify", copy / "out.work")[2]
    assert reviewer.queue()["total"] > 0
    reviewer.accept_all()
    reviewer.job("render")
    reviewer.job("verify")
    reviewer.post("/release", by="A")
    assert reviewer.get()["status"]["signed_by"] == "A"


def test_port_in_use_is_named(works, command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        code, _, error = command("review", works, "--no-browser", "--port", taken.getsockname()[1])
    assert (code, "Change --port" in error) == (2, True)


def counting(count):
    """Each frame shows its number in binary."""
    bits = (np.arange(count)[:, None] >> np.arange(9)) & 1
    return [np.tile(row.repeat(16)[:, None] * 255, (32, 1, 3)).astype(np.uint8) for row in bits]


def number_in(rgb):
    return int((np.asarray(rgb)[16, 8::16, 0] > 128) @ (1 << np.arange(9)))


def assert_jumps_land_right(camera):
    read = [(frame.time, number_in(frame.rgb())) for frame in open_footage(camera).frames()]
    times, numbers = zip(*(read[n] for n in (300, 301, 5, 0, -1, 150, 149, 149, 200)), strict=True)
    found = FrameSeeker(camera, read[-1][0]).frames_at(times)
    assert tuple(number_in(frame.rgb()) for frame in found) == numbers


def filmed(path, frames, codec="libx264"):
    options = {"g": "30", "x265-params": "log-level=none", "preset": "veryfast"}
    return write_video(path, frames, 25, codec, options=options)


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [
        ("mp4", "libx264"),
        ("ts", "libx264"),
        ("avi", "libx264"),
        ("mkv", "libx265"),
        ("wmv", "wmv2"),
    ],
)
def test_jumping_about_gives_the_very_frames_that_were_analysed(tmp_path, suffix, codec):
    path = filmed(tmp_path / f"a.{suffix}", counting(400), codec)
    for start in (0, 1.03):
        assert_jumps_land_right(*inputs.load_cameras([path], TimingSettings(start=start)))


def test_jumping_about_in_consecutive_files_and_in_a_clock_that_starts_over(tmp_path):
    frames = counting(400)
    parts = [
        filmed(tmp_path / f"{n}.ts", own) for n, own in enumerate((frames[:120], frames[120:]))
    ]
    for start in (0, 1.03):
        assert_jumps_land_right(*inputs.load_cameras([parts], TimingSettings(start=start)))
    (tmp_path / "both.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert_jumps_land_right(*inputs.load_cameras([tmp_path / "both.ts"], TimingSettings()))


def test_jumping_about_in_a_tile_or_a_later_track(tmp_path):
    frames = counting(320)
    grid = filmed(
        tmp_path / "grid.mp4", list(map(np.vstack, zip(frames, frames[::-1], strict=True)))
    )
    with av.open(tmp_path / "tracks.mkv", "w") as file:
        streams = [file.add_stream("libx264", 25, width=144, height=32) for _ in range(2)]
        for stream, own in zip(streams, (frames, frames[::-1]), strict=True):
            for frame in [*(av.VideoFrame.from_ndarray(rgb, "rgb24") for rgb in own), None]:
                file.mux(stream.encode(frame))
    for camera in (
        inputs.load_cameras([grid], TimingSettings(), LayoutSettings(grid="1x2"))[1],
        inputs.load_cameras([tmp_path / "tracks.mkv"], TimingSettings())[1],
    ):
        assert_jumps_land_right(camera)
        [half] = FrameSeeker(camera, 12.76).pictures([8.0], 0.5)
        assert (half.shape, number_in(half.repeat(2, 0).repeat(2, 1))) == ((16, 72, 3), 319 - 200)


def test_second_begins_with_the_frame_that_is_still_showing(tmp_path):
    source = write_video(tmp_path / "cam.mp4", counting(4), 10, pts=[0, 5, 23, 27])
    run([source], tmp_path / "out", FakeModels())
    reviewer = Reviewer(tmp_path / "out.work")
    for second, numbers in enumerate([[0, 1], [1], [1, 2, 3]]):
        frames = reviewer.get("/cameras/0/pictures", second=second)["frames"]
        jpegs = [Image.open(io.BytesIO(base64.b64decode(frame["jpeg"]))) for frame in frames]
        assert [frame["frame"] for frame in frames] == list(map(number_in, jpegs)) == numbers
    assert reviewer.get("/cameras/0/glimpse", time=2.5)["frames"] == frames[1:2]
