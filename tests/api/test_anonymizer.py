"""`Anonymizer` around the stand-in models. `test_real_library.py` has the real ones."""

import pickle
import weakref
from fractions import Fraction
from itertools import count, islice

import numpy as np
import pytest
from contents import MONITOR, NAME, PULSE, labelled, with_patch
from fakes import GLOW, INK, SKIN, FakeContent, FakeModels, drawn, near, run, walk
from hypothesis import given, settings
from hypothesis import strategies as st
from inference.test_site import FakeSite
from PIL import Image

import orveil
from orveil.api import arrays
from orveil.io.media import pictures
from orveil.runners import loading, process_models

RGB = drawn((160, 40))


@pytest.fixture
def make(monkeypatch):
    """Makes an `Anonymizer`. `make.loads` has the precision of each load."""

    def make(models=None, **options):
        def load(_, full_precision, **__):
            make.loads.append(full_precision)
            return models or FakeModels()

        monkeypatch.setattr(loading, "load_models", load)
        return orveil.Anonymizer(**options)

    make.loads = []
    monkeypatch.setattr(loading, "content_models", lambda *_: FakeContent())
    return make


def clear(frames):
    return [number for number, rgb in enumerate(frames) if near(rgb, SKIN).any()]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"region": "eyes", "color": "#ff00ff", "margin": 1.5},
        {"region": "half-body", "style": "blur", "hide": ["text", "screens"]},
    ],
)
def test_image_has_the_pixels_of_the_command(make, options, tmp_path, out):
    [rgb] = labelled([drawn((100, 40), (200, 60))])
    pictures.write(tmp_path / "a.png", rgb)
    run([tmp_path / "a.png"], out, stills=True, **options)
    before, covered = rgb.copy(), make(**options).image(rgb)
    assert np.array_equal(covered, pictures.read(out / "a.png"))
    assert np.array_equal(rgb, before)
    assert not np.array_equal(covered, rgb)


def test_video_has_the_covers_of_the_command_through_misses(make, tmp_path, out):
    def score(time):  # faint for seconds before it is sure, and missed twice
        return 0 if 4.7 < time < 5.3 or 8.9 < time < 9.4 else 0.25 if time < 1.9 else 0.9

    size, fps = (321, 180), 5  # an odd size is painted pixel by pixel, as pictures are
    frames = [with_patch(rgb, NAME, INK) for rgb in walk(12, fps, size)]
    (tmp_path / "cam").mkdir()
    for number, rgb in enumerate(frames):
        pictures.write(tmp_path / f"cam/{number}.bmp", rgb)
    scores = {"body": score, "head": score, "close": 0}
    run([tmp_path / "cam"], out, FakeModels(**scores), fps=fps, hide="text")
    covered = list(make(FakeModels(**scores), hide="text").video(frames, fps=fps))
    assert (len(covered), clear(covered)) == (len(frames), [])
    theirs = np.array([pictures.read(out / f"cam/{n}.bmp") for n in range(len(frames))])
    differing = np.count_nonzero((theirs != covered).any(axis=3), axis=(1, 2))
    assert differing.max() < 30  # of 600: the command knows earlier that the faint body is one
    assert not differing[2 * fps :].any()


def test_endless_video_in_one_buffer_is_read_five_seconds_ahead(make, monkeypatch):
    held, copy_rgb, taken = [], arrays.copy_rgb, count()

    def copy(*arguments):
        held.append(weakref.ref(rgb := copy_rgb(*arguments)))
        return rgb

    def endless(buffer):
        for number in taken:
            buffer[:] = drawn((60 + number, 40))
            buffer[-1, 0] = number
            yield buffer

    monkeypatch.setattr(arrays, "copy_rgb", copy)
    covered = make().video(endless(RGB.copy()), fps=Fraction(5))
    for number, rgb in enumerate(islice(covered, 40)):
        assert (rgb[-1, 0, 0], clear([rgb])) == (number, [])
        assert len(held) - number <= 5 * 5 + 2
    assert sum(one() is not None for one in held) <= 5 * 5 + 3


@settings(max_examples=10, suppress_health_check=["function_scoped_fixture"])
@given(st.integers(0, 12), st.sampled_from([0.01, 0.7, 1, 2.5, 29.97, 1000]), st.booleans())
def test_every_frame_comes_out_once_and_covered(make, length, fps, every_frame):
    frames = np.array([drawn((100 + n, 40)) for n in range(12)])[:length]
    frames[:, -1, 0, 0] = range(length)
    covered = list(make(every_frame=every_frame).video(frames, fps))
    assert ([rgb[-1, 0, 0] for rgb in covered], clear(covered)) == (list(range(length)), [])


def test_text_that_comes_late_is_covered_from_its_first_frame(make):
    frames = [RGB] * 13 + labelled([RGB] * 8) + [RGB] * 11
    covered = list(make(hide="text,screens", style="blur").video(frames, fps=5))
    assert not any((near(rgb, INK) | near(rgb, GLOW)).any() for rgb in covered)
    assert np.array_equal(covered[0][140:], RGB[140:])


def test_site_does_the_work_of_a_video(make, monkeypatch):
    site, general = FakeSite(), FakeModels()
    monkeypatch.setattr(loading, "site_loader", lambda _: lambda _: site)
    anonymizer = make(general, site="room")
    general.calls.clear()
    assert clear([*anonymizer.video(walk(2, 10), 10), anonymizer.image(RGB)]) == []
    assert site.student.calls["body"] > 9
    assert not general.calls


def test_detect_names_what_it_finds(make):
    anonymizer = make(hide=["text", "screens"])
    found, nothing = anonymizer.detect(iter([*labelled([RGB]), drawn(size=(64, 48))]))
    assert sorted(found.classes) == ["face", "head", "person", "screen", "text", "text"]
    assert found.boxes[found.classes == "head"] == pytest.approx(np.array([[151, 31, 170, 50]]))
    assert found.boxes[found.classes == "screen"].tolist() == [list(MONITOR)]
    assert sorted(found.boxes[found.classes == "text"].tolist()) == [list(NAME), list(PULSE)]
    assert found.scores == pytest.approx(0.9)
    assert (len(nothing), nothing.boxes.shape, (nothing.classes == "head").shape) == (
        0,
        (0, 4),
        (0,),
    )
    assert [len(one) for one in anonymizer.detect(RGB)] == [3]
    assert [len(one) for one in anonymizer.detect(np.stack([RGB, RGB]))] == [3, 3]
    assert anonymizer.detect([]) == []


def test_any_layout_in_memory_gives_the_same_pixels(make):
    anonymizer, bgr = make(), np.ascontiguousarray(RGB[..., ::-1])
    read_only = np.broadcast_to(RGB, RGB.shape)
    for same in (bgr[..., ::-1], np.asfortranarray(RGB), read_only, Image.fromarray(RGB)):
        covered = anonymizer.image(same)
        assert np.array_equal(covered, anonymizer.image(RGB))
        assert (covered.flags.c_contiguous, covered.flags.writeable) == (True, True)
        assert len(anonymizer.detect(same)) == 1


@pytest.mark.parametrize(
    ("bad", "said"),
    [
        (RGB / 255, "float64. Convert it to uint8"),
        (RGB.astype(np.uint16), "uint16"),
        (RGB[..., 0], "If it is grey"),
        (RGB[..., :1], "If it is grey"),
        (np.dstack([RGB, RGB[..., 0]]), "If it is RGBA"),
        (np.moveaxis(RGB, -1, 0), "channels come first"),
        (RGB[:0], "empty"),
        (RGB[None], r"shape \(1, 180, 320, 3\)"),
        (np.broadcast_to(np.uint8(0), (20_000, 20_000, 3)), "over the limit"),
        (None, "NoneType"),
        ("a.png", "of type str"),
    ],
    ids=range(11),
)
def test_bad_array_is_refused(make, bad, said):
    anonymizer = make()
    with pytest.raises(orveil.InputError, match=said):
        anonymizer.image(bad)
    with pytest.raises(orveil.InputError, match=f"Frame 1.*{said}"):
        anonymizer.detect([RGB, bad])
    with pytest.raises(orveil.InputError, match=f"Frame 1.*{said}"):
        next(anonymizer.video([RGB, bad], 25))


def test_bad_video_is_refused(make):
    anonymizer = make()
    for fps in (0, -1, float("nan"), float("inf"), None, "25", True):
        with pytest.raises(orveil.InputError, match="Bad fps"):
            anonymizer.video([RGB], fps)
    for frames in (RGB, "a.mp4", None, {"a": RGB}):
        with pytest.raises(orveil.InputError, match="iterable of RGB arrays"):
            anonymizer.video(frames, 25)
    with pytest.raises(orveil.InputError, match="Frame 1 is 320x90, and the first was 320x180"):
        list(anonymizer.video([RGB, RGB[:90]], 25))


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"colour": "#ff00ff"}, "Did you mean color"),
        ({"xyz": 1}, "It takes region, "),
        ({"fps": 25}, "Give it to video"),
        ({"codec": "h265"}, "only for orveil.anonymize"),
        ({"hide": "speech"}, "no sound"),
        ({"region": "nose"}, "Bad region"),
        ({"detector": 3}, "detector takes paths"),
        ({"site": "room", "smallest_head": 12}, "its own scale"),
        ({"site": "nowhere"}, "nowhere"),
    ],
)
def test_bad_option_is_refused_before_any_model_loads(make, options, said):
    with pytest.raises(orveil.InputError, match=said):
        make(**options)
    assert make.loads == []


def test_models_load_once_and_once_more_for_all_copies(make):
    anonymizer = make(color="#ff00ff")
    assert make.loads == [True, False]
    covered = anonymizer.image(RGB)
    list(anonymizer.video([RGB], 25))
    pickled = pickle.dumps(anonymizer)
    assert (len(pickled) < 3000, make.loads) == (True, [True, False])
    assert all(np.array_equal(pickle.loads(pickled).image(RGB), covered) for _ in range(3))
    assert make.loads == [True, False, True]


def test_worker_that_cannot_open_the_gpu_uses_the_cpu_unless_it_was_named(monkeypatch, caplog):
    monkeypatch.setattr(process_models, "select_device", lambda _: "cuda:0")
    monkeypatch.setattr(process_models, "_can_open", lambda _: False)
    assert process_models._device_in_worker(None) == "cpu"
    assert "spawn" in caplog.text
    with pytest.raises(orveil.InputError, match="spawn"):
        process_models._device_in_worker("cuda")
