"""`verify`, `release` and the report for a data-protection officer."""

import hashlib
import json
import shutil

import av
import numpy as np
import pytest
from fakes import FakeModels, drawn, read_video, run, walk, write_video
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from reviewing import Reviewer, blind_from

from orveil.core.records import DoubtKind
from orveil.core.settings import RenderSettings
from orveil.core.tables import Covers, Shape
from orveil.io.media import encoding, pictures
from orveil.redaction.painting import find_missing_covers
from orveil.release import rendering
from orveil.runners import loading

FPS = 10


@pytest.fixture
def orveil(command, monkeypatch):
    monkeypatch.setattr(loading, "load_models", lambda *_, **__: FakeModels())
    return command


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """With tracking off, it has one doubt."""
    folder = tmp_path_factory.mktemp("made")
    run([write_video(folder / "<b>cam.mp4", walk(2, FPS), FPS)], folder / "out", tracking=False)
    return folder.rename(f"{folder}-moved")  # so that no copy of it finds this output


@pytest.fixture
def video(made, tmp_path):
    """Released, with `out` and `out.work` in the folder where commands run."""
    return shutil.copytree(made, tmp_path, dirs_exist_ok=True) / "out/<b>cam.mp4"


def report(out):
    return json.loads((out / "report.json").read_text())


@pytest.mark.parametrize(
    ("style", "quality"), [("fill", 1), ("fill", 40), ("blur", 18), ("blur", 40), ("pixelate", 40)]
)
def test_verify_tells_a_painted_frame_from_one_that_was_passed_over(
    orveil, video, monkeypatch, style, quality
):
    look = ["render", "out.work", "-o", "out", "--style", style, "--quality", quality]
    orveil(*look)
    code, said, warned = orveil("verify", "out.work")
    assert (code, "20 frames, 20 covers" in said, "Open doubts" in warned) == (0, True, True)

    paint, numbers = rendering.paint, iter(range(99))
    monkeypatch.setattr(rendering, "paint", lambda *a: next(numbers) != 12 and paint(*a))
    orveil(*look)
    code, _, error = orveil("verify", "out.work")
    assert (code, "frame 13 (1.20 s) lacks the cover" in error) == (1, True)
    assert ("use --quality 28" in error) == (quality == 40)


def lacks_cover(level, grain, shown):
    """`shown` makes the output's pixels under a black cover from those of the source."""
    noise = np.random.default_rng(0).uniform(-grain, grain, (32, 32, 3))
    source = np.uint8((level + noise).clip(0, 255))
    covers = Covers([0], [0], np.array([[4, 4, 28, 28]]), [Shape.OVAL], [False])
    output = np.uint8(shown(source.astype(float)).round())
    return len(find_missing_covers(output, source, covers, RenderSettings(), 2)) == 1


@given(st.integers(0, 255), st.integers(0, 30), st.integers(0, 5))
def test_cover_that_compression_shifted_passes_however_dark_the_source(level, grain, shift):
    assert not lacks_cover(level, grain, lambda source: 0 * source + shift)


@given(st.integers(8, 255), st.integers(0, 30))
def test_frame_that_was_passed_over_fails_even_in_the_dark(level, grain):
    assert lacks_cover(level, grain, lambda source: source)


@given(st.integers(70, 255), st.integers(0, 30))
def test_cover_that_lets_a_fifth_through_fails(level, grain):
    assert lacks_cover(level, grain, lambda source: source / 5)


def tagged(container, _):
    container.metadata["title"] = "Jane"


def with_sound(container, _):
    block = av.AudioFrame.from_ndarray(np.zeros((1, 4800), np.float32), "fltp", "mono")
    block.rate, block.pts, sound = 48_000, 0, container.add_stream("aac", 48_000, layout="mono")
    container.mux([*sound.encode(block), *sound.encode(None)])


@pytest.mark.parametrize(
    ("change", "extra", "message"),
    [
        (lambda frames: frames[:-1], {}, "too few frames"),
        (lambda frames: [*frames, frames[-1]], {}, "too many frames"),
        (lambda frames: [f[:, :300] for f in frames], {}, "another size"),
        (list, {"pts": [*range(10), *range(11, 21)]}, "plays at 1.100 s, and not at 1.000 s"),
        (list, {"prepare": tagged}, "also holds the tag 'title'"),
        (list, {"prepare": with_sound}, "also holds a stream of audio"),
    ],
)
def test_verify_finds_what_a_faulty_writer_did(orveil, video, monkeypatch, change, extra, message):
    """The hashes in the report are then true, so only decoding can tell."""
    write = encoding.encode_video

    def faulty(camera, frames, path, *rest):
        write(camera, frames, path, *rest)
        write_video(path, change(read_video(path)[1]), FPS, **extra)

    monkeypatch.setattr(encoding, "encode_video", faulty)
    orveil("render", "out.work", "-o", "out")
    code, _, error = orveil("verify", "out.work")
    assert (code, message in error) == (1, True), error


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "tif", "webp"])
def test_verify_finds_a_tag_in_a_picture(orveil, tmp_path, monkeypatch, suffix):
    pictures.write(tmp_path / f"a.{suffix}", drawn((100, 40)))
    run([tmp_path / f"a.{suffix}"], tmp_path / "out", stills=True)
    assert orveil("verify", "out.work")[0] == 0
    (exif := Image.Exif())[270] = "Jane"
    monkeypatch.setattr(
        pictures, "write", lambda path, rgb: Image.fromarray(rgb).save(path, exif=exif)
    )
    orveil("render", "out.work", "-o", "out")
    assert orveil("verify", "out.work")[0] == (suffix != "bmp")  # which can hold none


def claim_a_review(video):
    path = video.with_name("report.json")
    path.write_text(json.dumps(report(video.parent) | {"reviewed": True}))


@pytest.mark.parametrize(
    ("tamper", "message"),
    [
        (lambda video: video.write_bytes(video.read_bytes() + b"0"), "changed since"),
        (lambda video: video.unlink(), "cam.mp4: missing"),
        (lambda video: video.with_name("names.txt").touch(), "names.txt: orveil did not write"),
        (lambda video: video.with_name("report.json").write_text("[]"), "not the report"),
        (lambda video: shutil.rmtree(video.parent), "report.json"),
        (claim_a_review, "claims a sign-off"),
        (
            lambda v: Reviewer(v.parent.with_suffix(".work")).do("cut", start=0, end=1),
            "Render again",
        ),
    ],
)
def test_change_after_the_check_fails_verify_and_stops_the_release(
    orveil, video, tmp_path, tamper, message
):
    assert orveil("verify", "out.work")[0] == 0
    Reviewer(tmp_path / "out.work").accept_all()
    tamper(video)
    assert orveil("release", "out.work", "--by", "A. Reviewer")[0] == 1
    code, _, error = orveil("verify", "out.work")
    assert (code, message in error) == (1, True), error


def test_head_that_the_analysis_missed_joins_the_queue_from_between_keyframes(
    orveil, tmp_path, monkeypatch
):
    run([write_video(tmp_path / "cam.mp4", walk(4, 15), 15)], tmp_path / "out", blind_from(1.5, 9))
    models = FakeModels()
    monkeypatch.setattr(loading, "load_models", lambda *_, **__: models)
    assert orveil("verify", "out.work")[0] == 0
    queue = Reviewer(tmp_path / "out.work").get("/api/queue")["doubts"]
    found = [doubt for doubt in queue if doubt["kind"] == DoubtKind.FOUND_IN_OUTPUT]
    assert found[0] == queue[0]
    assert sorted(int(doubt["time"]) for doubt in found) == [2, 3]
    keys = np.load(next(tmp_path.glob("out.work/results/frames/*/000000.npz")))
    searched = models.scans
    assert len(searched) == 4
    assert not set(searched) & set(keys["frames.time"][keys["frames.key"]])


def test_sign_off_needs_a_check_and_no_open_doubt_and_ends_with_a_new_render(
    orveil, video, tmp_path
):
    def release():
        code, _, error = orveil("release", "out.work", "--by", "Zo\u00eb <i>")
        return code, error

    out = video.parent
    assert release()[0] == 1
    assert "has not passed `orveil verify`" in release()[1]
    orveil("verify", "out.work")
    assert "open doubts" in release()[1]
    assert (report(out)["reviewed"], len(report(out)["doubts"]["first"]) > 0) == (False, True)
    Reviewer(tmp_path / "out.work").accept_all()
    assert orveil("release", "out.work", "--by", " ")[0] == 2
    assert release()[0] == 0
    assert (report(out)["reviewed"], report(out)["sign_off"]["by"]) == (True, "Zo\u00eb <i>")
    assert report(out)["doubts"]["open"] == 0
    assert (out / "SHA256SUMS").read_text().splitlines() == [
        f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}"
        for path in (video, out / "report.json")
    ]
    assert "Signed off by Zo\u00eb &lt;i&gt;" in (tmp_path / "out.work/report.html").read_text()
    assert orveil("verify", "out.work")[0] == 0

    assert "sign-off by Zo" in orveil("render", "out.work", "-o", "out", "--region", "eyes")[2]
    assert (report(out)["reviewed"], (out / "SHA256SUMS").exists()) == (False, False)
    assert release()[0] == 1
    assert len(json.loads((tmp_path / "out.work/release.json").read_text())["signed"]) == 1


def test_doubts_stop_a_release_even_where_they_cannot_be_stored(orveil, video, tmp_path):
    orveil("verify", "out.work")
    shutil.rmtree(doubts := tmp_path / "out.work/results/doubts")
    doubts.touch()
    assert "open doubts" in orveil("release", "out.work", "--by", "A")[2]


def test_one_recording_that_is_not_ready_stops_the_release_of_all(orveil, video, tmp_path):
    run([tmp_path / "<b>cam.mp4"], tmp_path / "second")
    orveil("verify", "out.work")
    Reviewer(tmp_path).accept_all()
    assert orveil("release", "out.work", "second.work", "--by", "A")[0] == 1
    assert report(video.parent)["reviewed"] is False
    assert orveil("verify", ".")[0] == orveil("release", ".", "--by", "A")[0] == 0
    assert report(tmp_path / "second")["reviewed"] is True


def test_officers_report_has_the_facts_as_text_and_no_picture_or_path(orveil, video, tmp_path):
    reviewer = Reviewer(tmp_path / "out.work")
    reviewer.do("zone", box=[0, 0, 20, 20], label="<script>")
    assert "out of date" in orveil("report", "out.work")[2]
    reviewer.job("render")
    for missed in (False, True, False):
        reviewer.do("sample", **reviewer.get("/sample"), missed=missed)
    assert orveil("report", "out.work", "-o", "out/officer.html")[0] == 2
    assert orveil("report", "out.work", "-o", "<b>cam.mp4")[0] == 2
    assert orveil("report", "out.work", "-o", "officer.html")[0] == 0
    page = (tmp_path / "officer.html").read_text()
    wanted = ["Unreviewed", "Zone over &lt;script&gt;", "&lt;b&gt;cam", "Gait", "Badges", "voices"]
    wanted += ["checked 3 frames", "at most 86.5%", *report(video.parent)["files"].values()]
    assert [fact for fact in wanted if fact not in page] == []
    assert [bad for bad in ("<img", "<script", "<b>", "data:", tmp_path.name) if bad in page] == []


def test_clearing_keeps_corrections_and_the_sign_off_and_a_new_run_applies_them(
    orveil, video, tmp_path
):
    work, reviewer = tmp_path / "out.work", Reviewer(tmp_path / "out.work")
    reviewer.do("zone", box=[0, 150, 40, 180])
    assert "out of date" in orveil("clear", work, "--unreviewed")[2]
    reviewer.job("render")
    assert (orveil("clear", work)[0], (work / "results").is_dir()) == (1, True)
    orveil("verify", work)
    reviewer.accept_all()
    orveil("release", work, "--by", "A")
    kept = {name: (work / name).read_bytes() for name in ("corrections.json", "release.json")}

    assert orveil("clear", work)[0] == orveil("clear", ".")[0] == 0
    assert list(work.rglob("*.npz")) == []
    assert {name: (work / name).read_bytes() for name in kept} == kept
    assert "Signed off by A" in (work / "report.html").read_text()
    assert "only the hashes" in orveil("verify", work)[1]
    assert "was cleared" in orveil("render", work, "-o", "out")[2]
    video.with_name("names.txt").touch()
    assert orveil("verify", work)[0] == 1

    run([tmp_path / "<b>cam.mp4"], tmp_path / "out")
    assert read_video(video)[1][0][155:, :35].max() < 20
