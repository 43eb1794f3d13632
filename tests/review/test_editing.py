"""Edits among people who cross: each does what it says, on the right person, or raises a doubt."""

import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from fakes import SKIN, FakeModels, drawn, near, read_video, run, write_video
from pydantic import TypeAdapter

from orveil import InputError
from orveil.adaptation import reviewer_labels
from orveil.core import boxes, corrections
from orveil.core.protocols import Findings
from orveil.core.settings import Region
from orveil.core.tables import Covers, Detections, People, Poses, Shape
from orveil.redaction import cover_tracks
from orveil.redaction.doubt_closing import lost_cover_doubts
from orveil.review import false_heads, schemas
from orveil.review.cover_edits import draft_edit
from orveil.review.server import open_recordings
from orveil.store import edit_log

FPS = 10
STANDING, LAMP = np.array([160.0, 40]), np.array([250.0, 50])
LAMP_BOX = boxes.from_centres(LAMP, 19)
STORED = Path(__file__).parents[1] / "stored"


class Editor:
    def __init__(self, work):
        [self.recording] = open_recordings(work).recordings
        for results in self.recording.status.cameras:
            self.recording.served[results.camera.name].update(range(100))

    def store(self, changes):
        recording = self.recording
        self.last = edit_log.add(recording.path, recording.status.cameras, "edit", changes).id

    def do(self, what, camera=0, **fields):
        fields = {name: np.asarray(value).tolist() for name, value in fields.items()}
        request = TypeAdapter(schemas.EditRequest).validate_python(
            {"do": what, "camera": camera, **fields}
        )
        draft = draft_edit(request, self.recording)
        self.store(draft.corrections)
        return draft

    def covers(self, camera=0):
        chunks = range(self.recording.results(camera).timeline.chunks)
        return Covers.join(self.recording.covers(camera, chunk)[1] for chunk in chunks)

    def cover_at(self, time, point):
        covers = self.covers()
        rows = np.isclose(covers.time, time) & boxes.contains(covers.box, np.array(point))
        return covers.box[rows][-1].astype(float).round(2)

    def frames_over(self, place, camera=0, drawn=False):
        """The frames with a cover on a point, which may be a function of the time."""
        covers = self.covers(camera)
        covers = covers[covers.edit > 0] if drawn else covers
        points = np.reshape([place(t) for t in covers.time], (-1, 2)) if callable(place) else place
        return set(covers.frame[boxes.contains(covers.box, np.array(points))].tolist())

    def doubts(self, camera=0):
        changes = [change for _, change in self.recording.status.plans[camera].corrections]
        seconds = self.recording.results(camera).timeline.seconds
        return [doubt.time for doubt in lost_cover_doubts(changes, seconds)]


def film(path, seconds, *people, fps=FPS):
    frames = [drawn(*(person(n / fps) for person in people)) for n in range(seconds * fps)]
    return write_video(path, frames, fps)


def route(*stops):
    """A head that goes through (time, x, y) in straight lines."""
    times, *axes = np.transpose(stops)
    return lambda time: np.array([np.interp(time, times, axis) for axis in axes])


RIGHTWARD, LEFTWARD = route((0, 60, 40), (5, 260, 40)), route((0, 260, 42), (5, 60, 42))
PASSER = route((5, 40, 42), (11, 280, 42))
VISITOR = route((0, 30, 50), (4, 30, 50), (8, *LAMP), (28, *LAMP), (32, 30, 50))


class Lamp(FakeModels):
    """Takes a lamp for two heads, one inside the other, on and off. It finds no bodies."""

    def __init__(self):
        super().__init__(body=0, head=0.7, close=0)

    def detect(self, frames):
        found = super().detect(frames := list(frames))
        box = np.array([LAMP_BOX, boxes.from_centres(LAMP + 3, 10)])
        lit = [frame for frame in frames if frame.time % 9 < 6]
        lamps = [Detections.at(frame.number, frame.time, box, [0.65, 0.62]) for frame in lit]
        heads = Detections.join([found.heads, *lamps])
        return Findings(found.poses, heads[np.argsort(heads.frame, kind="stable")])


class MissesRightward(FakeModels):
    """Finds only the head that walks to the left."""

    def __init__(self):
        super().__init__(body=0, close=0)

    def _found(self, what, frame, box):
        return super()._found(what, frame, box[boxes.contains(box, LEFTWARD(frame.time))])


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Returns a function that analyses one of the scenes, once."""
    folder = tmp_path_factory.mktemp("scenes")

    def crossing(path):
        return film(path, 5, RIGHTWARD, LEFTWARD)

    scenes = {
        "crossing": (crossing, FakeModels),
        "one missed": (crossing, MissesRightward),
        "both missed": (crossing, lambda: FakeModels(0, 0, 0)),
        "standing": (lambda path: film(path, 24, lambda _: STANDING, PASSER), FakeModels),
        "lamp": (lambda path: film(path, 42, VISITOR, fps=5), Lamp),
        "dummy": (lambda path: film(path, 42, lambda _: LAMP, VISITOR, fps=5), FakeModels),
    }

    def make(name):
        if not (work := folder / f"{name}.work").exists():
            write, models = scenes[name]
            run([write(folder / f"{name}.mp4")], folder / name, models())
        return work

    return make


@pytest.fixture
def editor(made, tmp_path):
    def open_copy(name, region="head"):
        editor = Editor(shutil.copytree(made(name), tmp_path / "work"))
        work = editor.recording.status.work
        work.update(look=work.manifest.look.model_copy(update={"region": Region(region)}))
        return editor

    return open_copy


@pytest.mark.parametrize("scene", ["crossing", "one missed", "both missed"])
@pytest.mark.parametrize("span", [{}, {"start": 0, "end": 4.9}])
def test_drawn_box_stays_on_its_head_or_stops_with_a_doubt(editor, scene, span):
    editor = editor(scene)
    draft = editor.do("draw", time=1, box=boxes.from_centres(RIGHTWARD(1), 22), **span)
    end = draft.corrections[0].end
    assert end >= 2
    assert editor.frames_over(RIGHTWARD, drawn=True) >= set(range(round(end * FPS) + 1))
    assert not editor.frames_over(LEFTWARD, drawn=True) & set(range(35, 50))
    assert draft.summary.endswith(f"0:00.0 to 0:0{end:.1f}")
    assert (editor.doubts(), bool(draft.warning)) == (([end], True) if end < 4.9 else ([], False))
    if span:
        covers = editor.covers()
        assert sorted(covers.frame[covers.edit > 0]) == list(range(50))


def test_box_that_is_lost_at_once_raises_a_doubt_until_it_is_deleted(tmp_path):
    frames = [drawn((100, 40)), *[np.zeros_like(drawn())] * 19]
    run([write_video(tmp_path / "a.mp4", frames, FPS)], tmp_path / "out", FakeModels(0, 0, 0))
    editor = Editor(tmp_path / "out.work")
    editor.do("draw", time=0, box=[85, 25, 115, 55])
    assert (editor.doubts(), editor.frames_over((100, 40))) == ([0], {0})
    editor.do("delete", time=0, cover=editor.cover_at(0, (100, 40)))
    assert (editor.doubts(), len(editor.covers())) == ([], 0)


@pytest.mark.parametrize("change", ["passes to someone else", "is only renewed"])
def test_body_whose_identity_changes_in_another_camera_never_glides(tmp_path, change):
    left, right = route((0, 40, 40), (6, 100, 40)), route((0, 280, 40), (6, 240, 40))
    cameras = [film(tmp_path / f"{name}.mp4", 5, left, right) for name in "ab"]
    run(cameras, tmp_path / "out")
    editor = Editor(tmp_path / "out.work")
    for index, results in enumerate(editor.recording.status.cameras):
        rows = results["people"].read(0, "people", People)
        person = np.where(rows.box[:, 0] < 160, 1, 2)
        if index and change == "passes to someone else":
            person = np.where(rows.time < 1.5, person, np.where(rows.time < 3, 7, 3 - person))
        elif index:
            person = np.where(rows.time < 2, person, person + 2)
        store = results["people"]
        rest = {"poses": store.read(0, "poses", Poses), "heads": store.read(0, "heads", Detections)}
        store.write(0, people=replace(rows, person=person), **rest)
    draft = editor.do("body", time=0, point=[40, 90])
    followed = editor.frames_over(lambda time: left(time) + np.array([0, 50]), 1, drawn=True)
    assert not editor.frames_over((160, 90), 1)
    assert ("queue" in draft.warning, editor.doubts(0)) == (True, [])
    if change == "is only renewed":
        assert (followed, editor.doubts(1)) == (set(range(50)), [pytest.approx(2, abs=0.3)])
    else:
        assert followed == set(range(max(followed) + 1)) >= set(range(30))
        assert min(abs(time - max(followed) / FPS) for time in editor.doubts(1)) <= 1


@pytest.fixture
def pair(tmp_path):
    """The second camera's frames fall between the first one's."""
    cameras = [film(tmp_path / f"{name}.mp4", 2, RIGHTWARD) for name in "ab"]
    run(cameras, tmp_path / "out", cross_view=False, offsets={"b": 0.06})
    return Editor(tmp_path / "out.work")


@pytest.mark.parametrize(
    ("what", "more", "in_second"),
    [
        ("blackout", {}, []),
        ("zone", {"box": [0, 0, 50, 50]}, []),
        ("blackout", {"everywhere": True}, [9, 10, 11, 12]),
        ("cut", {}, [9, 10, 11, 12]),
    ],
)
def test_dragged_span_takes_the_frames_that_show_in_it_and_only_once(pair, what, more, in_second):
    draft = pair.do(what, start=1.04, end=1.27, **more)
    blocks = [c.frame[c.shape == Shape.BLOCK].tolist() for c in map(pair.covers, (0, 1))]
    assert blocks == [[10, 11, 12], in_second]
    assert "0:01.0 to 0:01." in draft.summary
    with pytest.raises(InputError, match=f"That {what} is there already"):
        pair.do(what, start=1.05, end=1.28, **more)
    with pytest.raises(InputError, match="holds no frame"):
        pair.do(what, start=7, end=8, **more)


def test_doubled_delete_never_takes_the_cover_beneath(editor):
    editor = editor("standing")
    below = editor.cover_at(2, STANDING)
    editor.store(
        [corrections.DrawnCover(camera="standing", start=1, end=3, path=[(1, *below + 1)])]
    )
    drawn_by, request = editor.last, {"time": 2, "cover": editor.cover_at(2, STANDING)}
    assert editor.do("delete", **request).amends == [drawn_by]
    with pytest.raises(InputError, match="not there any more"):
        editor.do("delete", **request)
    assert (len(editor.frames_over(STANDING)), editor.frames_over(STANDING, drawn=True)) == (
        240,
        set(),
    )


@pytest.mark.parametrize("region", ["head", "face", "body"])
def test_enlarged_cover_holds_for_the_whole_track_while_someone_passes(editor, region):
    editor = editor("standing", region)
    before, point = editor.covers(), STANDING + np.array([0, 60 * (region == "body")])
    cover = editor.cover_at(2, point)
    draft = editor.do("adjust", time=2, cover=cover, box=np.add(cover, (0, -15, 0, 0)))
    above = (STANDING[0], cover[1] - 8)
    assert editor.frames_over(above, drawn=True) >= set(range(65)) | set(range(95, 240))
    removals = [c for c in draft.corrections if isinstance(c, corrections.CoverRemoval)]
    assert {removal.enlarged for removal in removals} == {True}
    for frame, covers in editor.covers().groups("frame"):
        assert boxes.ioa(before.box[before.frame == frame], covers.box).max(axis=1).min() > 0.9999


def test_deleted_cover_goes_for_its_whole_track_but_a_passer_by_stays_covered(editor):
    editor = editor("standing")
    editor.do("delete", time=2, cover=editor.cover_at(2, STANDING))
    assert editor.frames_over(STANDING) <= set(range(65, 95))
    assert len(editor.frames_over(PASSER)) == 240


def test_deleted_cover_is_not_followed_onto_a_head_that_it_crosses(editor):
    editor = editor("crossing")
    editor.do("delete", time=1, cover=editor.cover_at(1, RIGHTWARD(1)))
    assert not editor.frames_over(RIGHTWARD) & set(range(18))
    assert len(editor.frames_over(LEFTWARD)) == 50


def test_deleted_false_cover_stays_on_a_head_that_takes_its_track_over(tmp_path):
    # The lamp is drawn as a head until a real one, with a body, is first found in its place.
    leaving = route((3, *LAMP), (6, 130, 50))
    models = FakeModels(body=lambda time: 0.9 * (time >= 3), head=0.7, close=0)
    run([film(tmp_path / "a.mp4", 6, leaving)], tmp_path / "out", models)
    editor = Editor(tmp_path / "out.work")
    assert editor.do("delete", time=0.5, cover=editor.cover_at(0.5, LAMP)).warning
    assert set(range(30, 60)) <= editor.frames_over(leaving) <= set(range(10, 60))


@pytest.mark.parametrize("region", ["head", "body"])
def test_person_whose_cover_was_adjusted_twice_can_be_left_clear(editor, region):
    editor = editor("standing", region)
    for _ in range(2):
        cover = editor.cover_at(2, STANDING)
        draft = editor.do("adjust", time=2, cover=cover, box=np.add(cover, (-9, -9, 25, 3)))
    assert draft.amends == [editor.last - 1]
    assert not editor.do("clear", time=2, point=STANDING, start=1, end=3).warning
    assert set(range(240)) - editor.frames_over(STANDING) == set(range(10, 31))
    assert len(editor.frames_over(PASSER)) == 240


def test_leave_clear_says_so_if_another_edit_still_hides_the_person(editor):
    editor = editor("standing")
    editor.do("zone", box=[100, 0, 200, 100])
    assert "still lies" in editor.do("clear", time=2, point=STANDING, start=1, end=3).warning


@pytest.mark.parametrize(
    ("scene", "region"), [("lamp", "head"), ("dummy", "head"), ("dummy", "body")]
)
def test_not_a_head_clears_a_thing_but_never_someone_who_stops_in_front_of_it(
    editor, scene, region
):
    editor = editor(scene, region)
    assert len(editor.frames_over(LAMP)) > 180
    point = LAMP + np.array([0, 60 * (region == "body")])
    cover = editor.cover_at(1, point - 8)
    editor.store(false_heads.not_a_head(editor.recording, 0, 1, cover))
    for place in (LAMP, LAMP + 3, point):
        assert editor.frames_over(place) <= set(range(5, 175))
    assert len(editor.frames_over(VISITOR)) == 210
    for time in (6, 18):
        with pytest.raises(InputError, match="use Delete"):
            false_heads.not_a_head(editor.recording, 0, time, boxes.from_centres(VISITOR(time), 20))
    assert false_heads.not_a_head(editor.recording, 0, 1, np.array([100, 100, 120, 120])) == []


def test_not_a_head_keeps_a_head_that_appears_there_with_a_body(tmp_path, command):
    models = FakeModels(body=lambda time: 0.9 * (time >= 12), head=0.7, close=0)
    run([film(tmp_path / "a.mp4", 15, lambda _: LAMP, fps=5)], tmp_path / "out", models)
    editor = Editor(tmp_path / "out.work")
    editor.store(false_heads.not_a_head(editor.recording, 0, 1, LAMP_BOX))
    assert command("render", "out.work", "-o", "out")[0] == 0
    shows = [near(rgb, SKIN).sum() > 2 for rgb in read_video(tmp_path / "out/a.mp4")[1]]
    assert (all(shows[:20]), any(shows[60:])) == (True, False)


def test_not_a_head_in_a_legacy_work_folder(tmp_path):
    shutil.copytree(STORED / "version-1", tmp_path, dirs_exist_ok=True)
    editor = Editor(tmp_path / "work")
    scene, results = editor.recording.scene(0, 0), editor.recording.results(0)
    assert results.is_legacy
    # Its people walk, so one of them is made to stand, first with a head and then with none.
    poses = scene.poses[scene.poses.track == scene.poses.track[0]]
    poses = replace(poses, box=poses.box[[0] * len(poses)], head=poses.head[[0] * len(poses)])
    heads = replace(scene.heads[: len(poses)], frame=poses.frame, time=poses.time, box=poses.head)
    thing = corrections.NotAHead(
        camera=results.camera.name, box=poses.head[0], score=1, bodies=poses.box[:1].tolist()
    )
    plain = editor.recording.status.plans[0]
    for rows in (replace(heads, track=heads.track * 0 + 1), heads[:0]):
        standing = replace(scene, poses=poses, heads=rows)
        assert len(replace(plain, corrections=[]).chunk(0, standing)[1])
        assert not len(replace(plain, corrections=[(1, thing)]).chunk(0, standing)[1])


def test_false_head_is_taught_as_background_and_survives_cvat(editor, command, tmp_path):
    editor = editor("lamp")
    editor.store(false_heads.not_a_head(editor.recording, 0, 1, LAMP_BOX))
    [camera] = reviewer_labels.load_reviewed_cameras([tmp_path / "work"])
    keys = [camera.results.keyframes(chunk)[:1] for chunk in (0, 3)]
    (_, _, lamp), (_, _, visitor) = (
        camera.labels(n, key)[0] for n, key in zip((0, 3), keys, strict=True)
    )
    assert (boxes.contains(lamp, LAMP).any(), len(visitor)) == (True, 0)
    assert all(len(reviewer_labels._sample_frames(camera, c)) for c in camera.head_corrections)
    before = editor.covers()
    assert command("export", "work", "--format", "cvat", "-o", "task")[0] == 0
    assert command("import", "work", *(tmp_path / "task").glob("*.xml"))[0] == 0
    assert np.array_equal(editor.covers().box, before.box)


def test_thing_that_keeps_its_place_is_one_track_and_comes_first(made, tmp_path):
    work = shutil.copytree(made("lamp"), tmp_path / "work")
    shutil.rmtree(work / "results/tracks-of-covers", ignore_errors=True)
    results = Editor(work).recording.results(0)
    assert cover_tracks.read_cached(results) is None
    tracks = cover_tracks.find_tracks(results)
    [lamp] = [
        t
        for t in tracks
        if boxes.iou(np.array([t.box]), LAMP_BOX[None]) > 0.5
        and t.start < 1
        and "Keeps" in t.detail
    ]
    assert (lamp.end > 40, lamp.weight > max(t.weight for t in tracks if "Moves" in t.detail)) == (
        True,
        True,
    )
    assert cover_tracks.read_cached(results) == tracks


def test_thing_is_cleared_in_another_recording_only_from_the_same_view(tmp_path):
    def record(name, room, light=1.0, lamp=True, models=Lamp):
        noise = np.random.default_rng(room).integers(40, 160, (18, 32, 1), np.uint8)
        rgb = cv2.resize(noise.repeat(3, axis=2), (320, 180), interpolation=cv2.INTER_CUBIC)
        cv2.circle(rgb, LAMP.astype(int).tolist(), 9, (255 * lamp,) * 3, -1)
        rgb = (rgb * light).astype(np.uint8)
        rgb[30:, round(light * 150) :][:, :40] = 10  # somebody stands in another place each time
        (tmp_path / name).mkdir()
        run(
            [write_video(tmp_path / name / "cam1.mp4", [rgb] * 5, 5)],
            tmp_path / name / "out",
            models(),
        )
        return Editor(tmp_path / name / "out.work")

    def look_in(other):
        return false_heads.in_other_recording(first.recording, 0, 0, LAMP_BOX, other.recording)

    first, darker = record("first", 1), record("darker", 1, 0.6)
    index, changes = look_in(darker)
    darker.store(changes)
    assert (index, len(first.covers()) > 0, len(darker.covers())) == (0, True, 0)
    assert look_in(record("uncovered", 1, models=FakeModels)) == (0, [])
    assert look_in(record("other room", 2)) is None
    assert look_in(record("other thing", 1, lamp=False)) is None
