"""Several cameras in one file, as tracks or as a grid."""

from fractions import Fraction

import av
import numpy as np
import pytest
from fakes import FakeModels, clear_frames, drawn, near, read_video, run, write_video
from recorded import FPS, assert_seeks_and_verifies
from reviewing import Reviewer

import orveil
from orveil.runners import loading

BLACK = (0, 0, 0)
PLACES = 30, 60, 90, 120


def mosaic(size=(160, 150)):
    tiles = [drawn((x, 30), size=size) for x in PLACES]
    return tiles, np.vstack([np.hstack(tiles[:2]), np.hstack(tiles[2:])])


def test_each_track_is_a_camera_on_the_files_clock(tmp_path, out):
    with av.open(tmp_path / "room.mkv", "w") as container:
        streams = [container.add_stream("libx264", FPS, width=320, height=180) for _ in range(2)]
        for stream, x, first in zip(streams, (60, 260), (0, 2), strict=True):
            for pts in range(first, 6):
                frame = av.VideoFrame.from_ndarray(drawn((x + 4 * pts, 40)), "rgb24")
                frame.pts, frame.time_base = pts, Fraction(1, FPS)
                container.mux(stream.encode(frame))
            container.mux(stream.encode(None))
    run([tmp_path / "room.mkv"], out, start=0.6)
    for name, x in (("room-track1.mp4", 60), ("room-track2.mp4", 260)):
        frames = read_video(out / name)[1]
        assert (len(frames), clear_frames(out / name)) == (3, [])
        assert near(frames[0], BLACK)[40, x + 12]
    assert_seeks_and_verifies(tmp_path / "out.work")


@pytest.mark.parametrize(
    ("size", "turns"), [((160, 150), 0), ((161, 151), 0), ((160, 150), 1)], ids=str
)
def test_grid_is_split_row_by_row_as_it_is_seen(tmp_path, out, monkeypatch, size, turns):
    def tag(_, stream):
        stream.set_display_rotation(90 * turns)

    monkeypatch.setattr(loading, "load_models", lambda *_, **__: FakeModels())
    tiles, whole = mosaic(size)
    source = write_video(tmp_path / "quad.mp4", [np.rot90(whole, -turns)] * 2, FPS, prepare=tag)
    result = orveil.anonymize(source, out, grid="2x2", cross_view=False)
    assert list(result.cameras) == [f"quad-tile{number}" for number in range(1, 5)]
    for path, tile, x in zip(result.cameras.values(), tiles, PLACES, strict=True):
        first = read_video(path)[1][0]
        assert np.abs(first[60:].astype(int) - tile[60:]).mean() < 4
        assert (near(first, BLACK)[30, x], clear_frames(path)) == (True, [])
    assert_seeks_and_verifies(result.work)


def test_tile_that_begins_between_two_samples_of_colour_keeps_its_colours(tmp_path, out):
    whole = drawn((40, 30), (120, 30), (200, 30), size=(245, 150))  # from 0, 81 and 163 px
    run([write_video(tmp_path / "row.mp4", [whole], FPS, pix_fmt="yuv444p")], out, grid="3x1")
    parts = [read_video(out / f"row-tile{number}.mp4")[1][0] for number in (1, 2, 3)]
    assert np.abs(np.hstack(parts)[60:].astype(int) - whole[60:]).mean() < 4


def test_correction_stays_on_its_own_tile(tmp_path, out):
    source = write_video(tmp_path / "quad.mp4", [mosaic()[1]], FPS)
    run([source], out, grid="1x2")
    Reviewer(tmp_path / "out.work").do("zone", camera=1, box=[0, 130, 10, 150])
    run([source], out, grid="1x2", neutral_names=True)
    corners = [read_video(out / f"camera-{number}.mp4")[1][0][140, 5] for number in (1, 2)]
    assert [corner.max() < 20 for corner in corners] == [False, True]


@pytest.mark.parametrize(
    ("grid", "said"), [("2", "COLUMNSxROWS"), ("0x2", "COLUMNSxROWS"), ("1x12", "too small")]
)
def test_bad_grid_is_refused(command, clip, grid, said):
    code, _, error = command("anonymize", clip, "--grid", grid, "-o", "out")
    assert (code, said in error) == (2, True)
