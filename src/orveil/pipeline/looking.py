"""The stages that show keyframes to the networks."""

from collections.abc import Callable, Iterator

import numpy as np

from orveil.core import boxes
from orveil.core.errors import InputError
from orveil.core.frame import Frame, Perception
from orveil.core.instants import equal_pairs
from orveil.core.progress import Progress
from orveil.core.settings import Analysis
from orveil.core.tables import Described, Detections, Frames, People, Poses, Tracks
from orveil.media.footage import footage_of
from orveil.views.confirming import confirmed
from orveil.work.results import Results

_SAME_CROP = 0.6  # IoU from which a rejected box within another needs no crop of its own

Eyes = Callable[[Results, int], Perception]  # the models for one chunk of one camera


def find_bodies(views: list[Results], eyes: Eyes, progress: Progress) -> None:
    for view, chunk, frames in to_do(views, "bodies", "Finding bodies", progress):
        view["bodies"].write(chunk, bodies=Detections.join(map(eyes(view, chunk).bodies, frames)))


def find_heads(views: list[Results], eyes: Eyes, analysis: Analysis, progress: Progress) -> None:
    for view, chunk, frames in to_do(views, "heads", "Finding heads", progress):
        smallest = analysis.smallest_head_in(view.camera)
        heads = Detections.join(eyes(view, chunk).heads(frame, smallest) for frame in frames)
        view["heads"].write(chunk, heads=heads)


def read_poses(views: list[Results], eyes: Eyes, progress: Progress) -> None:
    for view, chunk, frames in to_do(views, "poses", "Looking closely", progress):
        tracks = view["tracks"].read(chunk, "tracks", Tracks)
        seen = [
            eyes(view, chunk).look(f, _worth_a_look(tracks[tracks.frame == f.number]))
            for f in frames
        ]
        view["poses"].write(
            chunk,
            poses=Poses.join(poses for poses, _ in seen),
            heads=Detections.join(heads for _, heads in seen),
        )


def describe(views: list[Results], eyes: Eyes, progress: Progress) -> None:
    for view, chunk, frames in to_do(views, "appearance", "Describing people", progress):
        tracks, parts = view["tracks"].read(chunk, "tracks", Tracks), []
        for frame in frames:
            if len(rows := tracks[tracks.frame == frame.number]):
                looks = eyes(view, chunk).appearance(frame, rows)
                parts.append(Described(**rows.columns(), appearance=looks))
        view["appearance"].write(chunk, tracks=Described.join(parts))


def look_again(views: list[Results], eyes: Eyes, progress: Progress) -> None:
    """Wherever another camera vouches for someone whom the first look passed over."""
    todo = to_do(views, "people", "Looking again", progress, _needing_a_look)
    for view, chunk, frames in todo:
        people = view["linked"].read(chunk, "people", People)
        poses = view["poses"].read(chunk, "poses", Poses)
        pose_of = _row_in(poses, people)
        poses.accepted[pose_of[people.accepted & (pose_of >= 0)]] = True
        new_poses, heads = [], [view["poses"].read(chunk, "heads", Detections)]
        for frame in frames:
            rows = np.flatnonzero((people.frame == frame.number) & _unseen(people, pose_of))
            found, seen = eyes(view, chunk).look(frame, Tracks.of(people[rows].columns()))
            known = Poses.join([poses[poses.frame == frame.number], found])
            found.accepted[:] |= confirmed(found, known[known.accepted])
            people.accepted[rows] = found.accepted
            new_poses.append(found)
            heads.append(seen)
        poses = Poses.join([poses, *new_poses])
        view["people"].write(
            chunk,
            people=people,
            poses=poses[np.argsort(poses.frame, kind="stable")],
            heads=Detections.join(heads),
        )


def _needing_a_look(view: Results, chunk: int) -> Frames:
    people, keyframes = view["linked"].read(chunk, "people", People), view.keyframes(chunk)
    unseen = _unseen(people, _row_in(view["poses"].read(chunk, "poses", Poses), people))
    return keyframes[np.isin(keyframes.frame, people.frame[unseen])]


def _unseen(people: People, pose_of: np.ndarray) -> np.ndarray:
    return (people.person > 0) & (pose_of < 0)


def _row_in(poses: Poses, people: People) -> np.ndarray:
    """The pose that the first look found for each box, or -1."""
    i, j = equal_pairs(people.frame, poses.frame)
    same = (people.box[i] == poses.box[j]).all(axis=1) & (people.track[i] == poses.track[j])
    rows = np.full(len(people), -1)
    rows[i[same]] = j[same]
    return rows


def _worth_a_look(bodies: Tracks) -> Tracks:
    """Rejected boxes too: dropping a body must never uncover a head."""
    alike = boxes.iou(bodies.box, bodies.box) >= _SAME_CROP
    shown_by = alike & (boxes.share_inside(bodies.box, boxes.grown(bodies.box, 1.1)) > 0.99)
    wanted = bodies.accepted.copy()
    for row in np.argsort(-bodies.score):
        wanted[row] |= not shown_by[row, wanted].any()
    return bodies[wanted]


def to_do(
    views: list[Results],
    stage: str,
    task: str,
    progress: Progress,
    wanted: Callable[[Results, int], Frames] = Results.keyframes,
) -> Iterator[tuple[Results, int, Iterator[Frame]]]:
    """Each chunk that `stage` lacks, with the frames to look at."""
    missing = [(view, view[stage].missing(view.timeline.chunks)) for view in views]
    progress.begin(task, sum(len(wanted(v, chunk)) for v, chunks in missing for chunk in chunks))
    for view, chunks in missing:
        take = _reader(view, progress)
        for chunk in chunks:
            if not view[stage].has(chunk):  # a camera with the same footage may have done it
                yield view, chunk, take(wanted(view, chunk))


def _reader(view: Results, progress: Progress) -> Callable[[Frames], Iterator[Frame]]:
    source = enumerate(footage_of(view.camera).frames())

    def take(wanted: Frames) -> Iterator[Frame]:
        for number, time in zip(wanted.frame.tolist(), wanted.time.tolist(), strict=True):
            decoded = next((frame for at, frame in source if at == number), None)
            if decoded is None or not np.isclose(decoded.time, time):
                raise InputError(f"{view.camera.path}: changed while it was read. Run again.")
            yield Frame(number, time, decoded.rgb())
            progress.advance()

    return take
