"""Files that have tripped other anonymizers: unusual pictures, hidden extras and damage."""

import io
import tracemalloc
from fractions import Fraction
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest
from fakes import (
    GOWN,
    SKIN,
    FakeModels,
    clear_frames,
    drawn,
    job_for,
    near,
    read_video,
    run,
    walk,
    write_video,
)
from PIL import Image
from recorded import assert_seeks_and_verifies, cut_to

from orveil import InputError
from orveil.core.progress import Progress
from orveil.core.protocols import Frame
from orveil.core.settings import TimingSettings
from orveil.io.media import decoding, encoding, inputs, pictures
from orveil.runners import loading, offline

FRAMES = walk(0.2)
NAME = "Jane Roe"


def test_1080p_comes_out_at_its_size_and_covered(tmp_path, out):
    frames = [drawn((1900, 1060), size=(1920, 1080))]
    run([write_video(tmp_path / "cam.mp4", frames, options={"preset": "ultrafast"})], out)
    assert read_video(out / "cam.mp4")[1][0].shape == (1080, 1920, 3)
    assert clear_frames(out / "cam.mp4") == []


@pytest.mark.parametrize("pixels", ["gray", "gray16le", "yuv422p10le", "yuv411p"])
def test_uncovered_pixels_look_the_same(tmp_path, out, pixels):
    rgb = drawn((160, 40))
    rgb[150:] = np.linspace(0, 255, 320)[:, None]
    source = write_video(tmp_path / "cam.mkv", [rgb], codec="ffv1", pix_fmt=pixels)
    run([source], out)
    before, after = (read_video(path)[1][0].astype(int) for path in (source, out / "cam.mp4"))
    assert np.abs(before - after)[155:].mean() < 2
    assert np.abs(before - after)[100, 160].max() <= 5


@pytest.mark.parametrize("order", ["tff", "bff"])
def test_interlaced_video_keeps_its_fields_and_both_are_covered(tmp_path, out, order):
    woven = drawn((150, 40))
    woven[1::2] = drawn((156, 40))[1::2]
    options = {"x264-params": f"{order}=1", "flags": "+ildct"}
    with av.open(tmp_path / "cam.ts", "w") as container:
        stream = container.add_stream("libx264", 25, options, width=320, height=180)
        for pts in range(3):
            frame = av.VideoFrame.from_ndarray(woven, "rgb24").reformat(format="yuv420p")
            frame.pts, frame.time_base = pts, Fraction(1, 25)
            container.mux(stream.encode(encoding.set_field_order(frame, order)))
        container.mux(stream.encode(None))
    models = FakeModels()  # it goes by colour, which the fields share, so it is shown the original
    models.detect = lambda frames: FakeModels().detect(
        Frame(f.number, f.time, woven) for f in frames
    )
    run([tmp_path / "cam.ts"], out, models)
    before, after = (
        next(decoding.read_frames(p, 0)) for p in (tmp_path / "cam.ts", out / "cam.mp4")
    )
    assert encoding.field_order(before.source) == encoding.field_order(after.source) == order
    assert np.abs(before.rgb().astype(int) - after.rgb())[80:130, 130:176].mean() < 3
    assert near(after.rgb(), (0, 0, 0))[40, [143, 163]].all()


def test_mirror_tag_is_applied(tmp_path, out):
    def tag(_, stream):
        stream.set_display_rotation(0, hflip=True)

    run([write_video(tmp_path / "cam.mp4", [drawn((60, 40))], prepare=tag)], out)
    assert near(read_video(out / "cam.mp4")[1][0], GOWN)[100, 259]
    assert_seeks_and_verifies(tmp_path / "out.work")


def test_size_that_changes_in_mid_file_is_scaled_and_covered(tmp_path, out):
    halves = FRAMES, [cv2.resize(rgb, (480, 270)) for rgb in FRAMES]
    parts = [write_video(tmp_path / "part.ts", frames).read_bytes() for frames in halves]
    (tmp_path / "cam.ts").write_bytes(b"".join(parts))
    run([tmp_path / "cam.ts"], out)
    assert [rgb.shape for rgb in read_video(out / "cam.mp4")[1]] == [(180, 320, 3)] * 10
    assert clear_frames(out / "cam.mp4") == []


def test_cameras_of_different_size_rate_and_length_work_together(tmp_path, out):
    shapes = {"a": (1, 5, (320, 180)), "b": (0.25, 12, (300, 400))}
    run([write_video(tmp_path / f"{n}.mp4", walk(*how), how[1]) for n, how in shapes.items()], out)
    for name, (seconds, fps, size) in shapes.items():
        frames = read_video(out / f"{name}.mp4")[1]
        assert (len(frames), frames[0].shape[1::-1]) == (seconds * fps, size)
        assert clear_frames(out / f"{name}.mp4") == []


def jpeg_of(rgb):
    Image.fromarray(rgb).save(file := io.BytesIO(), "JPEG", comment=NAME)
    return file.getvalue()


def test_place_dates_chapters_subtitles_and_cover_picture_stay_behind(tmp_path, out):
    def extras(container, _):
        tags = {"location": "+48.5734+007.7521/", "creation_time": "2024-01-31T09:00:00Z"}
        container.metadata.update(tags)
        chapter = {"id": 1, "start": 0, "end": 1, "time_base": Fraction(1, 5)}
        container.set_chapters([chapter | {"metadata": {"title": NAME}}])
        line = av.Packet(NAME.encode())
        line.stream = container.add_mux_stream("subrip", time_base=Fraction(1, 1000))
        line.pts, line.dts, line.duration, line.time_base = 0, 0, 100, Fraction(1, 1000)
        container.add_attachment("cover.jpg", "image/jpeg", jpeg_of(FRAMES[0]))
        container.mux(line)

    source = write_video(tmp_path / "cam.mkv", FRAMES, prepare=extras)
    with av.open(source) as container:
        assert [stream.type for stream in container.streams] == ["video", "subtitle", "video"]
        assert container.chapters()
    assert list(run([source], out, keep_audio=True).files) == ["cam.mp4"]
    with av.open(out / "cam.mp4") as container:
        assert (len(container.streams), container.chapters()) == (1, [])
        assert not {"location", "creation_time"} & container.metadata.keys()
    assert NAME.encode() not in (out / "cam.mp4").read_bytes()


def test_closed_captions_do_not_ride_along(tmp_path, out):
    def side_data(path):
        every = (f.source.side_data.keys() for f in decoding.read_frames(path, 0))
        return {kind.name for kinds in every for kind in kinds}

    caption = b"\xb5\x00\x31GA94\x03\x41\xff\xfcJR\xff"  # ATSC A/53
    source, first_slice = write_video(tmp_path / "cam.h264", FRAMES), b"\x00\x00\x01\x65"
    message = b"\x00\x00\x01\x06\x04" + bytes([len(caption)]) + caption + b"\x80"
    source.write_bytes(source.read_bytes().replace(first_slice, message + first_slice, 1))
    run([source], out)
    assert side_data(source) - side_data(out / "cam.mp4") == {"A53_CC"}


def test_exif_thumbnail_stays_behind(tmp_path, out):
    thumbnail, exif = jpeg_of(FRAMES[0]), Image.Exif()
    exif.get_ifd(0x8825)[1] = "N"
    Image.fromarray(FRAMES[0]).save(tmp_path / "a.jpg", exif=exif.tobytes() + thumbnail)
    run([tmp_path / "a.jpg"], out, stills=True)
    start_of_picture = b"\xff\xd8\xff"
    assert (tmp_path / "a.jpg").read_bytes().count(start_of_picture) == 2
    assert (out / "a.jpg").read_bytes().count(start_of_picture) == 1
    assert b"Exif" not in (out / "a.jpg").read_bytes()


def test_folder_of_16_bit_and_transparent_pictures_is_covered(tmp_path, out):
    (tmp_path / "cam").mkdir()
    bgr = FRAMES[0][..., ::-1]
    cv2.imwrite(tmp_path / "cam/1.png", bgr.astype(np.uint16) * 257)
    cv2.imwrite(tmp_path / "cam/2.png", np.dstack([bgr, np.full(bgr.shape[:2], 250, np.uint8)]))
    run([tmp_path / "cam"], out)
    for name in ("1.png", "2.png"):
        rgb = pictures.read(out / "cam" / name)
        assert (near(rgb, SKIN).any(), near(rgb, GOWN, 8)[100, 160]) == (False, True)


def zeroed(path):
    whole = bytearray(path.read_bytes())
    whole[len(whole) // 2 : len(whole) * 6 // 10] = bytes(len(whole) * 6 // 10 - len(whole) // 2)
    path.write_bytes(whole)


_DAMAGE = {
    "half": lambda path: cut_to(path, 0.5),
    "last frames": lambda path: cut_to(path, 0.9),
    "middle": zeroed,
}


@pytest.fixture(scope="module")
def noisy():
    """So that a share of the bytes is about that share of the time."""
    return np.random.default_rng(0).integers(90, 130, (30, 64, 64, 3), np.uint8)


@pytest.mark.parametrize("damage", _DAMAGE)
@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("cam.mp4", "libx264"),
        ("cam.mkv", "libx265"),
        ("cam.ts", "libx265"),
        ("cam.avi", "mjpeg"),
        ("cam.wmv", "wmv2"),
    ],
)
def test_damaged_file_is_never_quietly_shorter(tmp_path, out, noisy, name, codec, damage):
    pixels, options = "yuvj420p" if codec == "mjpeg" else "yuv420p", {"g": "3"}
    source = write_video(tmp_path / name, noisy, 8, codec, pixels, options=options)
    _DAMAGE[damage](source)
    try:
        told = " ".join(run([source], out, cross_view=False).notices)
    except InputError as error:
        told = str(error).replace(f"{source}: ", "cam: ")
    kinds = "damaged", "The picture is damaged", "Frames are missing", "The file is cut short"
    assert any(f"cam: {kind}" in told for kind in (*kinds, "not a readable video")), told


def test_stray_old_frame_does_not_move_the_frames_after_it():
    clock = decoding._MonotonicPts(40)
    stamps = [1000, 1040, 200, 1120, 1160, 0, 40]
    assert [clock.next(stamp) for stamp in stamps] == list(range(1000, 1280, 40))


def test_stream_that_begins_in_mid_file_is_no_error():
    class Container:
        """As PyAV behaves, when the memory behind its list of streams is not zero."""

        def demux(self, _):
            yield SimpleNamespace(decode=lambda: ["last frame"])
            raise IndexError

    assert list(decoding.decode_stream(Container(), None)) == ["last frame"]


def test_odd_names_are_just_names_on_the_command_line(command, tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "load_models", lambda *_, **__: FakeModels())
    name = "-y %03d 'é'.MP4"
    write_video(tmp_path / "cam.mp4", FRAMES).rename(tmp_path / name)
    assert command("anonymize", "--output=-%d é", "--", name)[0] == 0
    assert clear_frames(tmp_path / "-%d é/-y %03d 'é'.mp4") == []


class Steps(Progress):
    def __init__(self):
        self.tasks = {}

    def begin(self, task, total):
        self.shares = self.tasks.setdefault(task, [])
        self.total = total

    def advance(self, units=1):
        self.shares.append(units / self.total)


def test_memory_is_flat_and_progress_steady_as_a_recording_grows(tmp_path):
    peaks, progress = [], Steps()
    for seconds in (15, 40):
        frames = [drawn((160 + 9 * (n % 2), 40)) for n in range(seconds)]
        cameras = inputs.load_cameras(
            [write_video(tmp_path / "cam.mp4", frames, 1)], TimingSettings()
        )
        job = job_for(tmp_path / f"{seconds}")
        progress.tasks.clear()
        tracemalloc.start()
        offline.run_recording(cameras, job, progress)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 8 * frames[0].nbytes  # of the 25 frames that were added
    for task in ("Finding bodies", "Estimating poses", "Painting"):
        assert sum(progress.tasks[task]) == pytest.approx(1, abs=0.03)
        assert max(progress.tasks[task]) < 0.15
