"""What ends up under a cover, when the networks do well and when they fail."""

from fractions import Fraction

import numpy as np
import pytest
from fakes import (
    GOWN,
    ROOM,
    SKIN,
    FakeModels,
    clear_frames,
    drawn,
    near,
    read_video,
    run,
    walk,
    write_video,
)
from hypothesis import given
from hypothesis import strategies as st

from orveil.core import boxes
from orveil.core.images import Plane
from orveil.core.settings import Region, Style
from orveil.core.tables import Covers, Detections, Frames, Origin, Poses, Shape, Tracks
from orveil.io.media import pictures
from orveil.multiview.association import ONE_CAMERA_NOTICE
from orveil.redaction import regions
from orveil.redaction.cover_interpolation import interpolate_covers
from orveil.redaction.cover_rules import GROWTH, Scene, plan_covers
from orveil.redaction.head_tracking import track_heads
from orveil.redaction.painting import paint

BLACK = (0, 0, 0)


def lost_between(start, end):
    return lambda time: 0 if start < time < end else 0.9


def covered_areas(video):
    return np.array([near(rgb, BLACK).sum() for rgb in read_video(video)[1]])


def still(tmp_path, models=None, **choices):
    """The mask of what is covered on one person whose head is at (160, 40)."""
    pictures.write(tmp_path / "one.png", drawn((160, 40)))
    report = run([tmp_path / "one.png"], tmp_path / "out", models, stills=True, **choices)
    return near(pictures.read(tmp_path / "out/one.png"), BLACK), report


def test_the_check_for_clear_frames_sees_an_uncovered_head(clip, out):
    report = run([clip], out, FakeModels(body=0, head=0))
    assert len(clear_frames(out / "cam.mp4")) == 30
    assert any("Nobody was found in cam" in notice for notice in report.notices)


def test_head_is_covered_steadily_across_chunks_and_little_else_is(long_clip, out):
    run([long_clip], out)
    areas = covered_areas(out / "cam.mp4")
    assert clear_frames(out / "cam.mp4") == []
    assert areas.max() < 3.5 * near(drawn((160, 40)), SKIN).sum()
    assert (np.abs(np.diff(areas)) / areas[1:]).max() < 0.15


@pytest.mark.parametrize(
    "models",
    [
        {"body": 0},
        {"head": 0},
        {"head": 0, "close": 0},
        {"head": 0, "body": lost_between(4.4, 5.5)},
        {"body": 0, "head": lost_between(4.6, 5.4)},
        {"head": 0.2, "body": lambda time: 0.9 if time > 11 else 0.35, "close": 0.2},
        {"body": 0.15},
    ],
    ids=[
        "no body",
        "no head in the frame",
        "no head at all",
        "body lost for a second",
        "lone head lost",
        "weak until the last second",
        "body judged false",
    ],
)
def test_head_stays_covered_when_part_of_the_network_fails(long_clip, out, models):
    run([long_clip], out, FakeModels(**models))
    assert clear_frames(out / "cam.mp4") == []


def test_head_that_runs_in_and_out_at_the_edges_is_covered(tmp_path, out):
    frames = [drawn((x, 40)) for x in np.arange(-80, 400, 9)]
    run([write_video(tmp_path / "cam.mp4", frames)], out)
    assert clear_frames(out / "cam.mp4") == []


@pytest.mark.parametrize("at", [7, 13])
def test_face_shown_for_one_frame_between_keyframes_is_covered(tmp_path, out, at):
    frames = [drawn((160, 40)) if n == at else drawn() for n in range(25)]
    run([write_video(tmp_path / "cam.mp4", frames)], out)
    assert clear_frames(out / "cam.mp4") == []


def test_keyframes_follow_motion(tmp_path, out):
    videos = {"still": [drawn((160, 40))] * 100, "walk": walk(4)}
    report = run([write_video(tmp_path / f"{n}.mp4", frames) for n, frames in videos.items()], out)
    quiet, busy = (camera.keyframes for camera in report.cameras)
    assert 5 <= quiet <= 6
    assert 20 <= busy <= 26
    assert clear_frames(out / "still.mp4") == []


def test_every_frame_turns_keyframes_off(clip, out):
    assert run([clip], out, every_frame=True).cameras[0].keyframes == 30


def test_body_with_no_trustworthy_head_gets_a_head_sized_cover_and_a_notice(tmp_path):
    sure, quiet = still(tmp_path)
    unsure, report = still(tmp_path, FakeModels(head=0, close=0, heads="blind"))
    assert unsure[sure].all()
    assert unsure.sum() < 1.5 * sure.sum()
    assert report.doubts.first[0].kind == "body-alone"
    assert report.cameras[0].frames_in_doubt == 1
    assert "more was covered" in report.notices[-1]
    assert quiet.notices == [ONE_CAMERA_NOTICE]


def test_each_region_covers_its_part_and_no_more(tmp_path):
    order = ["eyes", "face", "head", "half-body", "body"]
    masks = {region: still(tmp_path, region=region)[0] for region in order}
    assert np.all(np.diff([masks[region].sum() for region in order]) > 0)
    eye, chin, hip, foot = (40, 163), (49, 160), (90, 169), (139, 160)
    hides = {region: [bool(masks[region][at]) for at in (eye, chin, hip, foot)] for region in order}
    assert hides == {
        "eyes": [True, False, False, False],
        "face": [True, True, False, False],
        "head": [True, True, False, False],
        "half-body": [True, True, True, False],
        "body": [True, True, True, True],
    }


@pytest.mark.parametrize("region", ["face", "eyes"])
@pytest.mark.parametrize("models", [{"face": 0.2}, {"head": 0.4, "close": 0.4}])
def test_head_with_no_trustworthy_face_points_is_covered_whole(tmp_path, region, models):
    mask, report = still(tmp_path, FakeModels(**models), region=region)
    assert mask[near(drawn((160, 40)), SKIN)].all()
    assert report.cameras[0].frames_in_doubt == 1


def test_face_points_that_come_and_go_do_not_make_the_cover_flicker(clip, out):
    flickering = FakeModels(face=lambda time: 0.9 * (round(time * 5) % 2))
    run([clip], out, flickering, region="eyes")
    assert clear_frames(out / "cam.mp4") == []


def test_body_region_covers_below_a_head_whose_body_was_missed(tmp_path):
    mask, _ = still(tmp_path, FakeModels(body=0), region="body")
    assert mask[near(drawn((160, 40)), GOWN)].all()


@pytest.mark.parametrize("down", [(0, 1), (0, -1), (1, 0), (-1, 0)])
def test_half_body_keeps_the_head_end_however_the_person_lies(down):
    down, points = np.array(down), np.zeros((20, 3))
    points[[19, 5, 6, 11, 12]] = [(*(200 + along * down), 1) for along in (-80, -60, -60, 0, 0)]
    half = regions.half_body_cover(
        boxes.from_centres(np.full(2, 200.0), 50 + 130 * np.abs(down)), points
    )
    held = boxes.contains(half, 200 + np.outer([-90, 0, 40], down))
    assert held.tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("rules", "side", "extra"), [(4, 20, 13), (4, 100, 26), (4, 400, 41), (3, 20, 16), (3, 100, 31)]
)
def test_margin_in_a_picture_grows_little_with_the_head(rules, side, extra):
    frames = Frames([0], [0], [True])
    head = boxes.from_centres(np.full((1, 2), 500), side)
    heads = Tracks([0], [0], head, [0.9], [1], [Origin.DETECTED], [True])
    scene = Scene(1000, 1000, frames, Poses.empty(), heads, plan_covers, rules=rules)
    assert boxes.sizes(scene.covers(Region.HEAD, frames).box) == pytest.approx(side + extra)


@pytest.mark.parametrize(
    ("rules", "side", "extra"), [(3, 20, 8.2), (3, 75, 18.5), (3, 400, 75), (2, 20, 6.6)]
)
def test_small_head_in_video_gets_a_wider_margin_for_its_size(rules, side, extra):
    frames = Frames([0, 5], [0, 0.2], [True] * 2)
    head = boxes.from_centres(np.full((2, 2), 500), side)
    heads = Tracks([0, 5], [0, 0.2], head, [0.9] * 2, [1] * 2, [Origin.DETECTED] * 2, [True] * 2)
    scene = Scene(1000, 1000, frames, Poses.empty(), heads, plan_covers, rules=rules)
    assert boxes.sizes(scene.covers(Region.HEAD, frames).box) == pytest.approx(side + extra, 1e-4)


class UpsideDown(FakeModels):
    def _points(self, frame, centre, head_seen):
        points = super()._points(frame, centre, head_seen)
        points[..., :2] = 2 * centre[:, None] - points[..., :2]
        return points


@pytest.mark.parametrize("region", ["face", "eyes"])
def test_head_that_is_not_upright_is_covered_whole(tmp_path, region):
    whole, _ = still(tmp_path, UpsideDown(heads="turned"))
    assert (still(tmp_path, UpsideDown(heads="turned"), region=region)[0] == whole).all()
    assert (still(tmp_path, region=region)[0] != whole).any()


def test_head_cut_by_the_corner_is_covered_into_the_corner():
    rgb = np.full((100, 100, 3), 255, np.uint8)
    box = regions.head_cover(np.array([[0.0, 0, 40, 30]]), 100, 100, 0.12)
    paint([Plane(rgb, 1, BLACK)], Covers([0], [0], box, [Shape.OVAL], [False]), Style.FILL)
    assert not rgb[[0, 0, 26], [0, 36, 0]].any()


@pytest.mark.parametrize("style", [Style.BLUR, Style.PIXELATE])
@pytest.mark.parametrize("side", [24, 400])
def test_blur_and_pixelation_leave_no_detail_at_any_size(style, side):
    stripes = np.indices((side + 20, side + 20))[0] // (side // 24) % 2 * 255
    rgb = np.dstack([stripes] * 3).astype(np.uint8)
    before, inner = rgb.copy(), np.s_[10:-10, 10:-10]
    box = [[10, 10, side + 10, side + 10]]
    paint([Plane(rgb, 1, BLACK)], Covers([0], [0], box, [Shape.RECTANGLE], [False]), style)
    assert rgb[inner].std() < 0.2 * before[inner].std()
    rgb[inner] = before[inner]
    assert (rgb == before).all()


@pytest.mark.parametrize("style", ["blur", "pixelate"])
def test_soft_styles_reach_the_video_with_a_warning(clip, out, style):
    report = run([clip], out, style=style)
    before, after = read_video(clip)[1][5], read_video(out / "cam.mp4")[1][5]
    assert np.abs(before.astype(int) - after)[near(before, SKIN)].mean() > 10
    assert near(after[150:], ROOM, 12).all()
    assert any("partly undone" in notice for notice in report.notices)


positions, lengths = st.floats(-50, 400), st.floats(1, 200)


@given(
    st.lists(st.tuples(positions, positions, lengths, lengths), min_size=1, max_size=8),
    st.lists(st.floats(0.01, 0.5), min_size=30, max_size=30),
    st.sampled_from([0, 1]),
)
def test_any_marks_are_inside_their_covers_and_no_frame_near_them_is_bare(found, steps, track):
    frames = Frames(np.arange(30), np.cumsum(steps), np.arange(30) % 3 == 0)
    keys = frames[frames.key]
    at, ones = keys[1 : len(found) + 1], np.ones(len(found))
    box = boxes.from_centres(np.array(found)[:, :2], np.array(found)[:, 2:])
    marks = Tracks(at.frame, at.time, box, ones, track * ones, Origin.DETECTED * ones, ones)
    covers = interpolate_covers(marks, keys, frames, Shape.OVAL, False, GROWTH)
    assert set(range(1, at.frame[-1] + 3)) <= set(covers.frame)
    for frame, mark in zip(marks.frame, marks.box, strict=True):
        assert boxes.ioa(mark[None], covers.box[covers.frame == frame]).max() > 0.999


def painted_whole(covers, box):
    """Whether no brightness and no colour is left of any pixel in the ellipse within the box."""
    planes = [Plane(np.ones((180 // step, 320 // step), np.uint8), step, 0) for step in (1, 2)]
    paint(planes, covers, Style.FILL)
    left = planes[0].pixels | planes[1].pixels.repeat(2, axis=0).repeat(2, axis=1)
    places = np.indices(left.shape)[::-1].transpose(1, 2, 0) + 0.5
    away = (places - boxes.centres(box)) / (boxes.sizes(box) / 2).clip(0.5)
    return not left[np.linalg.norm(away, axis=-1) <= 1].any()


head_boxes = st.tuples(st.floats(0, 320), st.floats(0, 180), lengths, lengths).map(
    lambda head: boxes.clip(boxes.from_centres(np.array(head[:2]), np.array(head[2:])), 320, 180)
)
# From a stalled clock to a pause, and from every frame a keyframe to one in five.
timelines = st.lists(
    st.tuples(st.sampled_from([1e-5, 1 / 60, 0.04, 0.2, 1, 30]), st.integers(1, 5)),
    min_size=8, max_size=8,
)  # fmt: skip


def frames_on(timeline, start):
    steps, counts = np.transpose(timeline)
    key = np.concatenate([np.arange(count) == count - 1 for count in counts])
    return Frames(np.arange(len(key)), start + np.repeat(steps, counts.astype(int)).cumsum(), key)


@given(
    timelines,
    st.floats(0, 36_000),
    st.lists(st.none() | head_boxes, min_size=8, max_size=8),
    st.sampled_from(Region),
)
def test_any_head_seen_at_any_time_is_painted_over_whole(timeline, start, seen, region):
    frames = frames_on(timeline, start)
    keys = frames[frames.key]
    at, box = keys[np.array([b is not None for b in seen])], [b for b in seen if b is not None]
    found = Detections(at.frame, at.time, np.reshape(box, (-1, 4)), np.full(len(at), 0.9))
    heads = track_heads(found, Poses.empty(), keys)
    covers = Scene(320, 180, keys, Poses.empty(), heads[heads.accepted], plan_covers).covers(
        region, frames
    )
    for frame, head in zip(found.frame, found.box, strict=True):
        assert painted_whole(covers[covers.frame == frame], head)


@given(timelines, st.lists(st.lists(head_boxes, min_size=8, max_size=8), min_size=1, max_size=3))
def test_any_tracked_heads_are_painted_over_on_their_way_between_keyframes(timeline, paths):
    frames = frames_on(timeline, 0)
    keys, ones = frames[frames.key], np.ones(8)
    tracks = [
        Tracks(keys.frame, keys.time, np.array(path), ones, n * ones, Origin.DETECTED * ones, ones)
        for n, path in enumerate(paths, 1)
    ]
    covers = Scene(320, 180, keys, Poses.empty(), Tracks.join(tracks), plan_covers).covers(
        Region.HEAD, frames
    )
    between = frames[keys.frame[0] :]
    for track in tracks:
        way = track.interpolate(track.box, between.time).clip(0)
        for frame, head in zip(between.frame, way, strict=True):
            assert painted_whole(covers[covers.frame == frame], head)


@pytest.mark.parametrize("lost", [0, 0.96, 1.92, 2.96])
def test_still_head_with_no_body_stays_covered_through_a_missed_keyframe(tmp_path, out, lost):
    source = write_video(tmp_path / "cam.mp4", [drawn((160, 40))] * 75)
    run([source], out, FakeModels(body=0, head=lost_between(lost - 0.03, lost + 0.03)))
    assert clear_frames(out / "cam.mp4") == []


def test_head_too_fast_for_its_own_track_is_carried_by_its_body():
    frames = Frames(np.arange(6), np.arange(6) * 0.04, [1, 0, 0, 0, 0, 1])
    keys, head = frames[frames.key], np.array([[100, 20, 120, 40], [180, 20, 200, 40]])
    heads = Tracks(keys.frame, keys.time, head, [0.9] * 2, [1, 2], [0, 0], [True] * 2)
    bodies = heads.columns() | {"track": [1, 1], "box": [[90, 20, 210, 170]] * 2}
    poses = Poses(**bodies, points=np.ones((2, 20, 3)), head=head, head_score=[0.9] * 2)
    covers = Scene(320, 180, keys, poses, heads, plan_covers).covers(Region.HEAD, frames)
    midway = np.array([[132, 20, 152, 40]])
    assert boxes.ioa(midway, covers.box[covers.frame == 2]).max() == 1


def test_frames_stamped_with_one_time_still_get_keyframes(tmp_path, out):
    source = write_video(tmp_path / "cam.mkv", walk(4), tick=Fraction(1, 1000), pts=range(100))
    assert run([source], out).cameras[0].keyframes >= 20
    assert clear_frames(out / "cam.mp4") == []
