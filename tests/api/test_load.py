"""`orveil.load`, against what a render really paints."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from contents import FPS, PULSE, labelled, scope_video, video
from fakes import FakeContent, FakeModels, Killed, drawn, run, walk, write_video

import orveil
from orveil.core.corrections import Blackout, CoverZone, Cut, DrawnCover, KeepZone
from orveil.core.progress import Progress
from orveil.io.media import pictures
from orveil.redaction import painting
from orveil.release import rendering
from orveil.store import edit_log
from orveil.store.work_folder import WorkFolder, find_under

STORED = Path(__file__).parents[1] / "stored"


def edit(work, *corrections):
    for one in corrections:
        edit_log.add(work, WorkFolder(work).cameras(), "An edit", [one])


def render(work, out, monkeypatch):
    """Returns the pixels that were painted in each frame, as the encoder is given them."""
    masks = []

    def paint(planes, covers, style):
        luma = planes[0].pixels
        luma[:] = 1 + planes[0].ink
        share = painting.paint(planes, covers, style)
        masks.append(luma == planes[0].ink)
        return share

    def in_turn(work, cameras, progress):
        return [work(camera, progress) for camera in cameras]

    monkeypatch.setattr(rendering, "paint", paint)
    monkeypatch.setattr(rendering, "side_by_side", in_turn)
    rendering.render_again(work, out, {}, False, Progress(), detectors=FakeContent())
    return masks


def all_masks(opened):
    return [opened.mask(name, n) for name, c in opened.cameras.items() for n in range(c.frames)]


def listing(folder):
    return {path: path.stat().st_mtime_ns for path in (folder, *folder.rglob("*"))}


@pytest.fixture
def work(clip, out):
    run([clip], out)
    return out.with_suffix(".work")


def test_masks_are_what_a_render_paints_with_every_kind_of_cover(tmp_path, out, monkeypatch):
    room = video(tmp_path / "room.mp4", labelled(walk(6, FPS)))
    sources, work = [room, scope_video(tmp_path / "lap.mp4", 2, (0, 0.3))], tmp_path / "out.work"
    run(sources, out, hide="text,screens", roles={"lap": "endoscope"}, margin=1.3)
    edit(
        work,
        CoverZone(camera="room", box=(3, 5, 41, 28), start=1, end=5.2),
        KeepZone(camera="room", box=(250, 140, 320, 180), end=3),
        DrawnCover(camera="room", start=2, end=3, path=[(2, 9, 60, 30, 80), (3, 50, 70, 81, 99)]),
        Blackout(camera="room", start=4, end=4.2),
        Cut(camera="room", start=5.5, end=5.6),
    )
    opened = orveil.load(work)
    assert opened.cameras == {
        "room": orveil.CameraInfo(width=320, height=180, frames=60),
        "lap": orveil.CameraInfo(width=320, height=180, frames=20),
    }
    masks = all_masks(opened)
    assert all(mask.dtype == bool for mask in masks)
    assert np.all([masks.pop(55), masks.pop(55)])
    assert np.array_equal(masks, render(work, out, monkeypatch))

    def kinds(camera, frame):
        return {cover.kind for cover in opened.covers(camera, frame)}

    assert kinds("room", 30) == {"head", "text", "screen", "zone", "drawn"}
    assert ("blackout" in kinds("room", 41), "cut" in kinds("room", 55)) == (True, True)
    assert kinds("lap", 0) == {"blackout"}
    zone = orveil.Cover(box=(3, 5, 41, 28), shape="rectangle", kind="zone")
    assert zone in opened.covers("room", np.int32(52))
    assert [c.shape for c in opened.covers("room", 0) if c.kind == "head"] == ["oval"]
    assert [masks[n][PULSE[1] + 5, PULSE[2] - 5] for n in (0, 35)] == [False, True]


def test_mask_of_a_picture_is_where_its_file_differs(tmp_path, out):
    pictures.write(tmp_path / "a.png", rgb := drawn((101, 41)))
    run([tmp_path / "a.png"], out, stills=True)
    changed = (pictures.read(out / "a.png") != rgb).any(axis=2)
    assert changed.any()
    assert np.array_equal(orveil.load(out).mask("a", 0), changed)


def test_frames_are_found_in_any_order_across_a_pause(tmp_path, out, monkeypatch):
    pts = [0, 1, 2, 170, 171, 200, 201]
    run([write_video(tmp_path / "cam.mp4", walk(7, 1), fps=10, pts=pts)], out)
    opened, painted = orveil.load(str(out)), render(tmp_path / "out.work", out, monkeypatch)
    for number in (5, 2, 6, 0, 3, 4, 1):
        assert np.array_equal(opened.mask("cam", number), painted[number])


@pytest.mark.parametrize("sample", find_under(STORED), ids=lambda p: str(p.relative_to(STORED)))
def test_old_folder_gives_its_render_and_is_not_written_to(sample, tmp_path, monkeypatch):
    name, *inner = sample.relative_to(STORED).parts
    root = shutil.copytree(STORED / name, tmp_path / name)
    before, opened = listing(root), orveil.load(root.joinpath(*inner))
    covers = [opened.covers(n, f) for n, c in opened.cameras.items() for f in range(c.frames)]
    assert any(opened.mask(n, f).any() for n, c in opened.cameras.items() for f in range(c.frames))
    assert listing(root) == before
    if name in ("version-2", "version-3"):  # these have corrections
        uncut = [all(cover.kind != "cut" for cover in own) for own in covers]
        painted = render(root / "work", tmp_path / "again", monkeypatch)
        assert np.array_equal(np.array(all_masks(opened))[uncut], painted)


def test_it_needs_no_source_and_no_lock_and_pickles_as_it_was_loaded(work, clip, monkeypatch):
    clip.unlink()
    monkeypatch.chdir(work.parent)
    with rendering.status_sync.open_work(work):
        opened = orveil.load("out.work")
    edit(work, Blackout(camera="cam", start=0, end=9))
    monkeypatch.chdir(work)
    first = opened.mask("cam", 3)
    assert 0 < first.mean() < 0.1
    assert np.array_equal(pickle.loads(pickle.dumps(opened)).mask("cam", 3), first)
    assert orveil.load(work).mask("cam", 3).all()


def test_output_folder_leads_only_to_the_work_folder_that_rendered_it(work, clip, out, tmp_path):
    assert list(orveil.load(out).cameras) == ["cam"]
    run([clip], out, work=tmp_path / "other", margin=2)
    with pytest.raises(orveil.InputError, match="Give the work folder"):
        orveil.load(out)


def test_batch_is_loaded_by_case(tmp_path):
    shutil.copytree(STORED / "study-version-1/out", tmp_path / "out")
    shutil.copytree(STORED / "study-version-1/work", tmp_path / "out.work")
    assert list(orveil.load(tmp_path / "out/b").cameras) == ["cam"]
    for whole in ("out", "out.work"):
        with pytest.raises(orveil.InputError, match="one of its cases"):
            orveil.load(tmp_path / whole)


def test_unknown_camera_or_frame_is_refused(work):
    opened = orveil.load(work)
    for camera in ("north", 0, ["cam"]):
        with pytest.raises(orveil.InputError, match="It has 'cam'"):
            opened.covers(camera, 0)
    for frame in (-1, 30, 1.0, "1", None, True):
        with pytest.raises(orveil.InputError, match="from 0 to 29"):
            opened.mask("cam", frame)
    shutil.rmtree(work / "results")
    with pytest.raises(orveil.InputError, match="Load it again"):
        opened.mask("cam", 0)


def test_what_is_not_a_finished_run_is_refused(clip, out, tmp_path):
    with pytest.raises(Killed):
        run([clip], out, FakeModels(dies_after=3))
    cases = {"out.work": "not finished", "nowhere": "no such", clip: "not a work", "": "not a work"}
    for path, said in cases.items():
        with pytest.raises(orveil.InputError, match=said):
            orveil.load(tmp_path / path)


def test_run_that_stopped_before_it_sought_text_is_refused(work):
    folder = WorkFolder(work)
    folder.update(look=folder.manifest.look.model_validate({"hide": "text"}))
    with pytest.raises(orveil.InputError, match="not finished"):
        orveil.load(work)


def test_half_saved_edit_is_refused_and_left_alone(work, monkeypatch):
    def cut_short(path, offset, ending):
        path.write_bytes(path.read_bytes()[:offset] + ending[:9])
        raise Killed

    monkeypatch.setattr(edit_log.appendable, "_write_ending", cut_short)
    with pytest.raises(Killed):
        edit(work, Blackout(camera="cam", start=0, end=9))
    before = listing(work)
    with pytest.raises(orveil.InputError, match="half saved"):
        orveil.load(work)
    assert listing(work) == before
