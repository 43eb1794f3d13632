"""Input past a stated limit is refused before any model loads, and input at the limit is taken."""

import os
from pathlib import Path

import av
import pytest
from fakes import drawn, write_video
from PIL import Image

from orveil.core import limits
from orveil.core.settings import LayoutSettings, TimingSettings
from orveil.io.media import inputs


@pytest.fixture
def refusal(command, tmp_path):
    def said(*words):
        code, _, error = command(*words, "-o", "out")
        assert (code, error.count("\n")) == (2, 1)
        assert not list(tmp_path.glob("out*"))
        return error

    return said


def stating(path, size):
    """A small video whose header states another size."""
    with (
        av.open(write_video(path.with_stem("small"), [drawn()], codec="wmv2")) as small,
        av.open(path, "w") as container,
    ):
        stream = container.add_stream_from_template(small.streams.video[0])
        stream.width, stream.height = size
        packet = next(small.demux())
        packet.stream = stream
        container.mux(packet)
    return path


@pytest.mark.parametrize("size", [(16_386, 16), (10_000, 8002)], ids=["side", "area"])
def test_frame_too_large(refusal, tmp_path, size):
    assert "over the limit of 80 megapixels" in refusal(
        "anonymize", stating(tmp_path / "a.wmv", size)
    )


@pytest.mark.parametrize("size", [(16_385, 1), (10_000, 8001), (14_000, 14_000)], ids=str)
def test_picture_too_large(refusal, tmp_path, size):
    Image.new("1", size).save(tmp_path / "a.tif", compression="packbits")
    assert "over the limit of 80 megapixels" in refusal("images", "a.tif")


def test_frame_as_wide_as_the_limit_is_taken(tmp_path):
    source = write_video(tmp_path / "a.mp4", [drawn(size=(limits.MAX_SIDE, 16))])
    assert inputs.load_cameras([source], TimingSettings())[0].width == 16_384


def test_too_many_cameras(refusal, clip):
    for number in range(65):
        os.link(clip, f"{number}.mp4")
    assert "65 cameras or more, and the limit is 64" in refusal("anonymize", *Path().glob("[0-9]*"))
    assert "the limit is 64" in refusal("anonymize", clip, "--grid", "13x5")
    assert len(inputs.load_cameras([clip], TimingSettings(), LayoutSettings(grid="8x8"))) == 64


def test_too_many_files_for_one_camera(refusal, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILES", 20)
    (tmp_path / "cam").mkdir()
    for number in range(21):
        (tmp_path / f"cam/{number}.mp4").touch()
    assert "21 files for one camera, and the limit is 20" in refusal("anonymize", "cam")


def test_too_many_boxes_in_a_frame(refusal, clip, tmp_path):
    (tmp_path / "cam.txt").write_text("1,-1,10,10,30,90,0.9\n" * 1001)
    assert "the limit is 1000" in refusal("anonymize", clip, "--detections", tmp_path)
