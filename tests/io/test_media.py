"""Files as cameras really write them."""

import os
import sys
from fractions import Fraction

import av
import numpy as np
import pytest
from fakes import ROOM, SKIN, clear_frames, drawn, near, read_video, run, walk, write_video
from PIL import Image
from recorded import beeping, cut_to

from orveil import InputError
from orveil.io.media import pictures
from orveil.multiview.association import ONE_CAMERA_NOTICE

FRAMES = walk(0.8)


@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt"),
    [
        ("cam.MOV", "libx264", "yuv420p"),
        ("cam.mkv", "libx265", "yuv420p10le"),
        ("cam.avi", "mjpeg", "yuvj422p"),
        ("cam.avi", "libx264", "yuv420p"),
        ("cam.ts", "mpeg2video", "yuv420p"),
        ("cam.wmv", "wmv2", "yuv420p"),
        ("cam.h264", "libx264", "yuv420p"),
        ("cam.mov", "png", "rgb24"),
    ],
)
def test_common_formats_give_every_frame_evenly_and_covered(tmp_path, out, name, codec, pix_fmt):
    report = run([write_video(tmp_path / name, FRAMES, codec=codec, pix_fmt=pix_fmt)], out)
    times, frames = read_video(out / "cam.mp4")
    np.testing.assert_allclose(np.diff(times), [0.04] * 19, atol=0.002)
    assert near(frames[3][150:], ROOM, 12).all()
    assert clear_frames(out / "cam.mp4") == []
    assert report.notices == [ONE_CAMERA_NOTICE]


@pytest.mark.parametrize(
    ("tick", "pts"),
    [
        (Fraction(1, 30000), np.arange(20) * 1001),
        (Fraction(1, 1000), 7000 + np.arange(20) * 40),
        (Fraction(1, 1000), np.cumsum([0, *[13, 71, 40] * 6, 11_000])),
    ],
    ids=["29.97", "late start", "variable"],
)
def test_frames_keep_their_times(tmp_path, out, tick, pts):
    source = write_video(tmp_path / "cam.mkv", FRAMES, tick=tick, pts=pts.tolist())
    run([source], out)
    assert read_video(out / "cam.mp4")[0] == read_video(source)[0]
    assert clear_frames(out / "cam.mp4") == []


def test_odd_size_is_kept(tmp_path, out):
    run([write_video(tmp_path / "cam.mp4", walk(0.4, size=(321, 181)), pix_fmt="yuv444p")], out)
    assert read_video(out / "cam.mp4")[1][0].shape == (181, 321, 3)
    assert clear_frames(out / "cam.mp4") == []


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_rotation_tag_is_applied(tmp_path, out, turns):
    def tag(_, stream):
        stream.set_display_rotation(90 * turns)

    run(
        [write_video(tmp_path / "cam.mp4", [np.rot90(f, -turns) for f in FRAMES], prepare=tag)], out
    )
    first = read_video(out / "cam.mp4")[1][0]
    assert np.abs(first[70:].astype(int) - FRAMES[0][70:]).mean() < 3
    assert clear_frames(out / "cam.mp4") == []


@pytest.mark.parametrize("colour_range", [1, 2])
def test_bt709_colours_the_fill_and_the_pixel_shape_survive(tmp_path, out, colour_range):
    def tag(_, stream):
        stream.codec_context.colorspace, stream.codec_context.color_range = 1, colour_range
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)

    colour = {"dst_colorspace": "ITU709", "dst_color_range": colour_range}
    source = write_video(tmp_path / "cam.mp4", FRAMES, prepare=tag, colour=colour)
    run([source], out, color="#c81e96")
    before, after = read_video(source)[1][0], read_video(out / "cam.mp4")[1][0]
    np.testing.assert_allclose(after[100, 160], before[100, 160], atol=3)
    np.testing.assert_allclose(after[40, 160], (200, 30, 150), atol=5)
    with av.open(out / "cam.mp4") as container:
        assert container.streams.video[0].sample_aspect_ratio == Fraction(4, 3)


def with_sound(path):
    """Tagged with a name, and silent but for a beep from 0.4 s."""

    def add(container, stream):
        container.metadata["title"] = stream.metadata["title"] = "Jane Roe"
        sound = container.add_stream("pcm_s16le", 8000, layout="mono")
        wave = np.sin(np.arange(6400) * 0.5) * 20_000 * (np.arange(6400) >= 3200)
        frame = av.AudioFrame.from_ndarray(wave.astype(np.int16)[None], "s16", "mono")
        frame.rate, frame.pts, frame.time_base = 8000, 0, Fraction(1, 8000)
        container.mux(sound.encode(frame))

    return write_video(path, FRAMES, prepare=add)


def test_sound_and_tags_are_dropped(tmp_path, out):
    source = with_sound(tmp_path / "cam.mkv")
    run([source], out)
    with av.open(out / "cam.mp4") as container:
        assert [stream.type for stream in container.streams] == ["video"]
    assert b"Jane Roe" in source.read_bytes()
    assert b"Jane Roe" not in (out / "cam.mp4").read_bytes()


def test_kept_sound_is_in_step_and_a_silent_camera_is_no_error(tmp_path, out):
    sources = [with_sound(tmp_path / "cam.mkv"), write_video(tmp_path / "mute.mp4", FRAMES)]
    run(sources, out, keep_audio=True)
    with av.open(out / "cam.mp4") as container:
        loud = [f.time for f in container.decode(audio=0) if np.abs(f.to_ndarray()).max() > 0.2]
    assert loud[0] == pytest.approx(0.4, abs=0.04)
    assert b"Jane Roe" not in (out / "cam.mp4").read_bytes()


def test_kept_sound_is_cut_to_the_span(tmp_path, out):
    source = write_video(tmp_path / "cam.mkv", walk(2), prepare=beeping(0, 2))
    run([source], out, keep_audio=True, start=0.6, end=1.6)
    with av.open(out / "cam.mp4") as container:
        blocks = {f.time: np.abs(f.to_ndarray()).max() for f in container.decode(audio=0)}
    assert min(time for time in blocks if blocks[time] > 0.2) == pytest.approx(0.4, abs=0.04)
    assert max(blocks) == pytest.approx(1, abs=0.06)


def counting(count):
    """Each frame has its number as the grey of a corner."""
    frames = walk(count / 5, fps=5)
    for number, rgb in enumerate(frames):
        rgb[160:, :20] = 2 * number
    return frames


def numbers_in(frames):
    return [round(rgb[165:, :15].mean() / 2) for rgb in frames]


@pytest.mark.parametrize("name", ["cam.mp4", "cam.mkv", "cam.ts", "cam.avi"])
def test_output_holds_just_the_span_from_time_zero(tmp_path, out, name):
    options = {"g": "12", "qp": "4"}
    source = write_video(tmp_path / name, counting(100), fps=5, options=options)
    report = run([source], out, start="0:16.4", end=18)
    times, frames = read_video(out / "cam.mp4")
    assert numbers_in(frames) == numbers_in(read_video(source)[1][82:90])
    np.testing.assert_allclose(times, np.arange(8) / 5, atol=0.002)
    assert (report.cameras[0].start, clear_frames(out / "cam.mp4")) == (16.4, [])
    assert report.notices == [ONE_CAMERA_NOTICE]


def test_span_is_on_the_cameras_shared_clock(tmp_path, out):
    sources = [write_video(tmp_path / f"{name}.mp4", counting(20), fps=5) for name in "ab"]
    run(sources, out, offsets={"b": 1}, start=2, end=3)
    source = numbers_in(read_video(sources[0])[1])
    for name, first in (("a", 10), ("b", 5)):
        assert numbers_in(read_video(out / f"{name}.mp4")[1]) == source[first : first + 5]


def test_codec_and_quality_can_be_chosen(clip, out):
    sizes = []
    for quality in (10, 35):
        run([clip], out, codec="h265", quality=quality, preset="ultrafast")
        sizes.append((out / "cam.mp4").stat().st_size)
    with av.open(out / "cam.mp4") as container:
        assert container.streams.video[0].codec_tag == "hvc1"
    assert sizes[1] < sizes[0]
    assert (len(read_video(out / "cam.mp4")[1]), clear_frames(out / "cam.mp4")) == (30, [])


@pytest.mark.parametrize("name", ["cam.mkv", "cam.avi"])
def test_file_cut_short_is_never_quietly_shorter(tmp_path, out, name):
    source = write_video(tmp_path / name, walk(4), codec="mjpeg", pix_fmt="yuvj420p")
    cut_to(source, 0.5)
    try:
        told = " ".join(run([source], out).notices)
    except InputError as error:
        told = str(error)
    assert "cut short: it states 4.0 s" in told or "damaged after" in told


def test_equal_and_odd_names_are_just_names(tmp_path, out):
    names = ["a/cam.mp4", "b/Cam.mp4", "b/cam-2.mp4", "b/-é 'x': %d [red].mp4"]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
    report = run([write_video(tmp_path / name, FRAMES[:2]) for name in names], out)
    written = ["cam.mp4", "Cam-3.mp4", "cam-2.mp4", "-é 'x': %d [red].mp4"]
    assert [camera.output for camera in report.cameras] == written
    assert {path.name for path in out.iterdir()} == {*written, "report.json"}


@pytest.fixture
def picture_folder(tmp_path):
    folder = tmp_path / "cam"
    folder.mkdir()
    for number, rgb in enumerate(FRAMES[:12], 1):
        pictures.write(folder / f"{number}.png", rgb)
    return folder


def test_picture_folder_is_a_camera_in_natural_order_without_strays(picture_folder, out, caplog):
    (picture_folder / ".DS_Store").write_text("x")
    (picture_folder / "._1.png").write_text("x")
    report = run([picture_folder], out)
    names = [f"{number}.png" for number in range(1, 13)]
    assert [path.name for path in pictures.list_folder(picture_folder)[0]] == names
    assert {path.name for path in (out / "cam").iterdir()} == set(names)
    assert not any(near(pictures.read(out / "cam" / name), SKIN).any() for name in names)
    assert report.cameras[0].keyframes == 12
    assert ".DS_Store" in caplog.text
    assert ".DS_Store" not in (out / "report.json").read_text()


def test_picture_folder_with_a_rate_has_keyframes(picture_folder, out):
    assert run([picture_folder], out, fps=25).cameras[0].keyframes < 6


def test_picture_of_another_size_in_a_camera_is_named(picture_folder, out):
    pictures.write(picture_folder / "5.png", drawn(size=(100, 100)))
    with pytest.raises(InputError, match=r"5\.png: not the size"):
        run([picture_folder], out)


def test_picture_is_turned_upright_and_loses_its_exif(tmp_path, out):
    exif = Image.Exif()
    exif[0x0112], exif[0x013B] = 6, "Jane Roe"
    sideways = Image.fromarray(np.rot90(FRAMES[0]))
    sideways.save(tmp_path / "a.JPG", exif=exif, comment="Jane Roe", quality=95)
    run([tmp_path / "a.JPG"], out, stills=True)
    result = np.array(Image.open(out / "a.JPG"))
    assert result.shape == FRAMES[0].shape
    assert not near(result, SKIN).any()
    assert b"Jane Roe" not in (out / "a.JPG").read_bytes()


def test_nothing_hides_under_transparency(tmp_path, out):
    Image.fromarray(np.dstack([FRAMES[0], np.zeros((180, 320), np.uint8)])).save(tmp_path / "a.png")
    run([tmp_path / "a.png"], out, stills=True)
    assert (np.array(Image.open(out / "a.png")) == 255).all()


def test_16_bit_grey_is_scaled_and_not_clipped(tmp_path):
    Image.fromarray(np.array([[0, 32768, 65535]], np.uint16)).save(tmp_path / "a.png")
    assert pictures.read(tmp_path / "a.png")[0, :, 0].tolist() == [0, 128, 255]


def test_pictures_that_differ_only_in_kind_keep_their_file_names(tmp_path, out):
    for name in ("a.png", "a.jpg"):
        pictures.write(tmp_path / name, FRAMES[0])
    report = run([tmp_path / "a.png", tmp_path / "a.jpg"], out, stills=True)
    assert sorted(report.files) == ["a.jpg", "a.png"]
    assert len({camera.name for camera in report.cameras}) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such names")
def test_name_in_an_old_encoding_is_written_as_text(picture_folder, out, caplog):
    caplog.set_level("ERROR", "orveil")  # pytest's workers cannot pass such a name on in a log
    (picture_folder / "1.png").rename(picture_folder / os.fsdecode(b"1\xe9.png"))
    report = run([picture_folder.rename(picture_folder.with_name(os.fsdecode(b"caf\xe9")))], out)
    assert "caf%E9/1%E9.png" in report.files


def test_clock_that_jumps_by_a_day_is_refused(tmp_path, out):
    source = write_video(tmp_path / "cam.mkv", FRAMES[:3], pts=[0, 1, 25 * 86_400])
    with pytest.raises(InputError, match="clock jumps"):
        run([source], out)
