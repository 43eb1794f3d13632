"""Kept sound stays in step with the picture, and its silences are silent once encoded."""

import io
import tracemalloc
import wave
from fractions import Fraction

import av
import numpy as np
import pytest
from contents import FPS, RATE, loudness
from fakes import FakeContent, drawn, run, write_video

from orveil.core.settings import RenderSettings, TimingSettings
from orveil.core.timing import Spans
from orveil.inference.listening import listen
from orveil.io.media import inputs
from orveil.io.media.footage import open_footage
from orveil.io.media.sound import read_sound, wav_clip
from orveil.redaction.speech import speech_spans
from orveil.release.sound_check import check_sound

NONE = Spans()


def click(at, seconds=2, rate=RATE):
    """A pulse that every codec and sample rate keeps in shape."""
    times = np.arange(round(seconds * rate)) / rate - at
    return 0.8 * np.exp(-((times / 3e-4) ** 2))


def noise(seconds=2):
    return np.random.default_rng(0).uniform(-1, 1, seconds * RATE)


def film(path, *tracks, codec="pcm_s16le", rate=RATE, layout="mono", start=0, first=0, seconds=2):
    """The sound begins at the timestamp `start`, and the picture at `first`."""

    def add(container, _):
        streams = [container.add_stream(codec, rate, layout=layout) for _ in tracks]
        for stream, sound in zip(streams, tracks, strict=True):
            packed = np.ascontiguousarray(np.atleast_2d(sound).T, np.float32)
            for at in range(0, len(packed), rate // 10):
                block = packed[at : at + rate // 10].reshape(1, -1)
                frame = av.AudioFrame.from_ndarray(block, "flt", layout)
                frame.rate, frame.time_base = rate, Fraction(1, rate)
                frame.pts = round(start * rate) + at
                container.mux(stream.encode(frame))
            container.mux(stream.encode(None))

    numbers = range(round(first * FPS), round((first + seconds) * FPS))
    return write_video(path, [drawn(size=(32, 32))] * len(numbers), FPS, pts=numbers, prepare=add)


def camera_of(path, **timing):
    return inputs.load_cameras([path], timing=TimingSettings(**timing))[0]


def release(path, silences=NONE, cuts=NONE, **timing):
    camera = camera_of(path, **timing)
    (folder := path.parent / "released").mkdir(exist_ok=True)
    open_footage(camera).write(folder, lambda _: None, RenderSettings(), silences, cuts)
    return folder / camera.output


def played(path):
    """Times since the first frame, and samples, for a player that heeds one timestamp."""
    with av.open(path) as container:
        origin = next(container.decode(video=0)).time
    with av.open(path) as container:
        frames = list(container.decode(audio=0))
    samples = np.hstack([frame.to_ndarray() for frame in frames])
    return frames[0].time - origin + np.arange(samples.shape[1]) / frames[0].rate, samples


def clicks_in(path):
    times, samples = played(path)
    level = np.abs(samples).max(axis=0)
    loud = np.flatnonzero(level > level.max() / 2)
    groups = np.split(loud, np.flatnonzero(np.diff(loud) > 100) + 1)
    return [np.average(times[group], weights=level[group] ** 4) for group in groups]


def within(samples, *times):
    return pytest.approx(list(times), abs=samples / RATE)


@pytest.mark.parametrize(
    ("name", "codec", "rate"),
    [
        ("a.mp4", "aac", 48_000),
        ("a.mp4", "aac", 44_100),
        ("a.mp4", "libopus", 48_000),
        ("a.mov", "pcm_s16le", 11_025),
        ("a.mov", "pcm_s24le", 37_801),
        ("a.mov", "pcm_mulaw", 8_000),
        ("a.mkv", "flac", 96_000),
    ],
)
def test_click_keeps_its_sample_in_any_codec_and_rate(tmp_path, name, codec, rate):
    source = film(tmp_path / name, click(1.234, rate=rate), codec=codec, rate=rate)
    assert clicks_in(release(source)) == within(1, 1.234)


def test_matroska_keeps_the_click_to_the_millisecond_of_its_timestamps(tmp_path):
    source = film(tmp_path / "a.mkv", click(1.234), codec="libopus")
    assert clicks_in(release(source)) == within(RATE / 1000, 1.234)


@pytest.mark.parametrize(("start", "first"), [(0.613, 0), (0, 0.5), (7.25, 7), (0.01, 0)])
def test_sound_that_starts_late_or_early_is_in_step(tmp_path, start, first):
    source = film(tmp_path / "a.mkv", click(1), start=start, first=first)
    due = start + 1 - first
    assert clicks_in(release(source)) == within(1, due)
    [(since, until)] = speech_spans(listen(camera_of(source), FakeContent()["speech"])).spans
    assert due - 0.25 < since < due - 0.15 and due + 0.05 < until < due + 0.15


@pytest.mark.parametrize("timing", [{"start": 0.7}, {"start": 0.65, "end": 1.5}])
def test_span_keeps_its_own_sound_only(tmp_path, timing):
    sound = click(0.6) + click(1.234) + click(1.7) * ("end" in timing)
    assert clicks_in(release(film(tmp_path / "a.mov", sound), **timing)) == within(1, 0.534)


def test_sound_is_in_step_after_cuts(tmp_path):
    source = film(tmp_path / "a.mov", click(0.15) + click(0.45) + click(1.7))
    cuts = Spans(((0, 0), (0.3, 0.5), (1, 1.1)))
    assert clicks_in(release(source, cuts=cuts)) == within(1, 0.05, 1.1)


@pytest.mark.parametrize("codec", ["pcm_s16le", "aac"])
def test_joined_files_are_in_step_and_one_may_have_no_sound(tmp_path, codec):
    (folder := tmp_path / "cam").mkdir()
    film(folder / "1.mov", click(1), codec=codec)
    film(folder / "2.mov", click(1, rate=44_100), codec=codec, rate=44_100)
    film(folder / "3.mov", click(1), codec=codec)
    film(folder / "4.mov")
    film(folder / "5.mov", [click(1)] * 2, codec=codec, layout="stereo")
    assert clicks_in(release(folder)) == within(1, 1, 3, 5, 9)
    assert clicks_in(release(folder, Spans(((4.99, 5.01),)))) == within(1, 1, 3, 9)


def test_offset_moves_neither_the_sound_nor_its_silences(tmp_path, out):
    sound = 0.2 * click(0.7) + click(1.5)
    sources = [film(tmp_path / f"{name}.mov", sound) for name in "ab"]
    run(sources, out, keep_audio=True, hide="speech", start=0.5, offsets={"b": 0.3})
    assert clicks_in(out / "a.mp4") + clicks_in(out / "b.mp4") == within(1, 0.2, 0.5)
    assert max(loudness(out / name, 0, 2) for name in ("a.mp4", "b.mp4")) < 0.2


@pytest.mark.parametrize("layout", ["mono", "stereo", "5.1", "quad"])
def test_silence_is_silent_beside_noise_at_full_scale(tmp_path, layout):
    channels = [np.roll(noise(), n) for n in range(av.AudioLayout(layout).nb_channels)]
    source = film(tmp_path / "a.mov", channels, layout=layout)
    silences = Spans(((-np.inf, 0.2), (0.61, 0.62), (1.003, 1.3), (1.8, np.inf)))
    times, samples = played(released := release(source, silences))
    assert np.abs(samples[:, silences.mask(times)]).max() < 2**-16
    assert samples[:, (times > 1.4) & (times < 1.7)].std() > 0.2
    assert check_sound(released, silences, float, None) == ([], [])


def test_check_finds_one_click_in_a_silence(tmp_path):
    released = release(film(tmp_path / "a.mov", 0.01 * click(1.2)))
    [fault], _ = check_sound(released, Spans(((1, 1.5),)), float, None)
    assert "has sound at 1.2 s" in fault


def test_second_track_is_dropped(tmp_path):
    released = release(film(tmp_path / "a.mov", click(0.5), click(1.5)))
    with av.open(released) as container:
        assert len(container.streams.audio) == 1
    assert clicks_in(released) == within(1, 0.5)


def test_file_with_no_sound_has_no_speech(tmp_path, out):
    source = film(tmp_path / "a.mov")
    report = run([source], out, keep_audio=True, hide="speech")
    assert report.cameras[0].seconds_silenced is None
    assert not list(read_sound(camera_of(source), RATE))
    assert check_sound(out / "a.mp4", Spans(((0, 1),)), float, FakeContent()["speech"]) == ([], [])


def test_reviewers_clip_sounds_like_the_render(tmp_path):
    source = film(tmp_path / "a.mov", click(3.2, 4) + click(3.6, 4), seconds=4)
    clip = wav_clip(camera_of(source, start=0.5), 2.5, 3.5, Spans(((3.05, 3.15),)))
    with wave.open(io.BytesIO(clip)) as reader:
        samples = np.frombuffer(reader.readframes(2 * RATE), "<i2")
    assert (len(samples), samples.argmax(), samples[RATE // 2 :].any()) == (RATE, RATE // 5, False)


def test_memory_does_not_grow_with_length(tmp_path):
    def peak(seconds):
        source = film(tmp_path / f"{seconds}.mov", np.zeros(seconds * 8000), rate=8000)
        camera = camera_of(source)
        tracemalloc.start()
        windows = sum(len(block) for block in listen(camera, FakeContent()["speech"]))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert windows == seconds * 16_000 // 512
        return most

    assert peak(160) < 1.2 * peak(64)
