"""Cross-view association: fits an associator, assigns person ids and recovers missed boxes."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from orveil.core import boxes
from orveil.core.progress import Progress
from orveil.core.records import CameraSync
from orveil.core.settings import Association
from orveil.core.tables import HIGH_SCORE, Frames, Origin, People, Poses, Tracks, rows_by
from orveil.multiview.box_grouping import Associator, BoxGroups, PredictedBoxes, TimeWindow
from orveil.multiview.camera_sync import synchronize
from orveil.multiview.pair_sampling import TrackedCamera
from orveil.multiview.relation_associator import RelationAssociator
from orveil.multiview.sync_report import TimeFormat, describe_sync, no_footage_notice

ONE_CAMERA_NOTICE = "Cross-view recovery is off: there is only one camera of the room."

_VOTE_DECAY_SECONDS = 4.0  # in which a track's vote for an id falls to a third
_MIN_VOTE = 0.02
_MAX_AGE_SECONDS = 10.0  # for which an unseen track's votes are kept
_WINDOW_SECONDS, _LOOKAHEAD_SECONDS = 10.0, 3.0
_PREDICTED_TRACK_BASE = 1 << 40  # plus the person's id, so above any real track id
_MIN_VISIBLE_SHARE = 0.5  # of a predicted box, inside the frame
_MIN_HEAD_SCORE = 0.5  # of a head in a predicted box
_HEAD_MATCH_IOU = 0.3
_MIN_OCCLUDED_SHARE = 0.6  # of a predicted box, behind other bodies
_OCCLUSION_GRID = (np.stack(np.meshgrid(range(6), range(6)), axis=-1).reshape(-1, 2) + 0.5) / 6


@dataclass(frozen=True)
class AssociationModel:
    """A fitted associator, the `cameras` on their estimated clocks, and their `sync` records."""

    cameras: list[TrackedCamera]
    associator: Associator
    sync: list[CameraSync]


def fit_associator(
    cameras: list[TrackedCamera],
    method: Association,
    max_offset: float,
    fmt: TimeFormat,
    progress: Progress,
) -> AssociationModel:
    """Fits an associator. Only the mixture method syncs clocks, by up to `max_offset` seconds."""
    if method is Association.MIXTURE:
        calibration = synchronize(cameras, max_offset, progress)
        associator = RelationAssociator(calibration.related)
        return AssociationModel(calibration.cameras, associator, describe_sync(calibration, fmt))

    from orveil.multiview import self_mva  # importing PyTorch takes seconds

    network = self_mva.MvaAssociator.train(cameras, self_mva.PRESETS[method], progress)
    names = [camera.name for camera in cameras]
    sync = [
        CameraSync(offset=camera.offset, partners=[name for name in names if name != camera.name])
        if network
        else CameraSync(offset=camera.offset, notices=[no_footage_notice(names)])
        for camera in cameras
    ]
    return AssociationModel(cameras, network or RelationAssociator({}), sync)


@dataclass
class _IdVotes:
    """A track's decaying votes for the ids it has had, which outlast a wrong match or two."""

    time: float
    weights: dict[int, float] = field(default_factory=dict)

    def add(self, person: int, time: float) -> None:
        kept, self.time = np.exp(-np.clip(time - self.time, 0.01, 0.3) / _VOTE_DECAY_SECONDS), time
        self.weights = {p: w * kept for p, w in self.weights.items() if w >= _MIN_VOTE}
        self.weights[person] = self.weights.get(person, 0.0) + 1 - kept


class PersonIds:
    """Gives each group the id its tracks vote for, so an id survives while any camera keeps it."""

    def __init__(self) -> None:
        self._max_id = 0
        self._votes: dict[tuple[int, int], _IdVotes] = {}

    def assign(self, window: TimeWindow, groupings: list[BoxGroups]) -> np.ndarray:
        """Returns an id for each group, followed by a 0 that the group -1 indexes."""
        per_camera = [
            np.column_stack([rows.frame, groups.group, np.full(len(rows), camera), rows.track])
            for camera, (rows, groups) in enumerate(zip(window.seen, groupings, strict=True))
        ]
        members = np.concatenate(per_camera)
        members = members[members[:, 1] >= 0]
        ids = np.zeros(members[:, 1].max(initial=-1) + 2, np.int64)
        for instant, at in rows_by(members[:, 0]):
            self._assign_instant(members[at, 1:].tolist(), float(window.times[instant]), ids)
        start = window.times[0] - _MAX_AGE_SECONDS
        self._votes = {key: votes for key, votes in self._votes.items() if votes.time >= start}
        return ids

    def _assign_instant(self, members: list[list[int]], time: float, ids: np.ndarray) -> None:
        """Fills in `ids` for one instant. `members` holds each box's group, camera and track."""
        groups = sorted({group for group, _, _ in members})
        tracked = [(g, self._votes.setdefault((c, t), _IdVotes(time))) for g, c, t in members if t]
        known = sorted({person for _, history in tracked for person in history.weights})
        votes = np.zeros((len(groups), len(known)))
        for group, history in tracked:
            for person, weight in history.weights.items():
                votes[groups.index(group), known.index(person)] += weight
        for row, column in zip(*linear_sum_assignment(votes, maximize=True), strict=True):
            ids[groups[row]] = known[column] if votes[row, column] else 0
        for group in groups:
            if not ids[group]:
                ids[group] = self._max_id = self._max_id + 1
        for group, history in tracked:
            history.add(int(ids[group]), time)


def associate_cameras(
    cameras: list[TrackedCamera],
    associator: Associator,
    progress: Progress,
    predict: bool = True,
    box_times: np.ndarray | None = None,
) -> Iterator[tuple[float, list[People]]]:
    """Yields the end of each window on the shared clock, and each camera's rows in that window.

    The rows are its tracks, with recovered boxes accepted. `predict` adds unconfirmed predictions.
    `box_times` are the times of all boxes, if known, so that empty hours cost nothing.
    """
    person_ids = PersonIds()
    starts = _window_starts(cameras, box_times)
    progress.begin("Joining the cameras", len(starts))
    for start in starts:
        end = start + _WINDOW_SECONDS
        if (window := _read_window(cameras, start, end)).core:
            groupings = associator.associate(window)
            ids = person_ids.assign(window, groupings)
            people = [_tracked_rows(window, c, g, ids) for c, g in enumerate(groupings)]
            for index in range(len(cameras) if predict else 0):
                expected = associator.predict_missing(window, groupings, index)
                both = People.join([people[index], _predicted_rows(window, index, expected, ids)])
                people[index] = both[np.argsort(both.frame, kind="stable")]
            yield end, people
        progress.advance()
    yield np.inf, [People.empty()] * len(cameras)


def _window_starts(cameras: list[TrackedCamera], box_times: np.ndarray | None) -> list[float]:
    """Returns only the windows in which a camera is recording, as offsets may lie far apart."""
    if box_times is not None:
        return (np.unique(box_times.round(4) // _WINDOW_SECONDS) * _WINDOW_SECONDS).tolist()
    spans = [np.floor_divide((c.offset - 0.1, c.end + 0.1), _WINDOW_SECONDS) for c in cameras]
    return sorted({n * _WINDOW_SECONDS for a, b in spans for n in range(int(a), int(b) + 1)})


def _shared_times(rows: Frames | Tracks, camera: TrackedCamera) -> np.ndarray:
    return camera.clock.to_shared(rows.time).round(4)


def _read_window(cameras: list[TrackedCamera], start: float, end: float) -> TimeWindow:
    """Reads a window whose instants are the keyframes of all the cameras."""
    tracks = [c.during(start, end + _LOOKAHEAD_SECONDS) for c in cameras]
    key_times = [_shared_times(t.keyframes, c) for t, c in zip(tracks, cameras, strict=True)]
    times = np.unique(np.concatenate(key_times))
    times = times[(times >= start) & (times < end + _LOOKAHEAD_SECONDS)]
    return TimeWindow(cameras, tracks, times, int((times < end).sum()))


def _tracked_rows(window: TimeWindow, index: int, groups: BoxGroups, ids: np.ndarray) -> People:
    """Returns a camera's rows at its own keyframes, with person ids and recovered boxes."""
    rows, sampled = window.watched[index].rows, window.seen[index]
    times = _shared_times(rows, window.cameras[index])
    exact = times[sampled.row] == window.times[sampled.frame]
    person, support = np.zeros(len(rows), np.int64), np.zeros(len(rows))
    person[sampled.row[exact]] = ids[groups.group[exact]]
    support[sampled.row[exact]] = groups.support[exact]
    recovered = (person > 0) & ~rows.accepted
    changes = {
        "person": person,
        "accepted": rows.accepted | recovered,
        "origin": np.where(recovered, Origin.VOUCHED, rows.origin),
        # The other cameras count as one more detection, at most as good as a high score.
        "score": 1 - (1 - rows.score) * (1 - HIGH_SCORE * support * (person > 0)),
    }
    return People.of(rows.columns() | changes)[np.isin(times, window.times[: window.core])]


def _predicted_rows(
    window: TimeWindow, index: int, predicted: PredictedBoxes, ids: np.ndarray
) -> People:
    """Returns the predicted boxes that fall on the camera's keyframes and inside its frame."""
    camera, keyframes = window.cameras[index], window.watched[index].keyframes
    projected = predicted.boxes
    times, wanted = _shared_times(keyframes, camera), window.times[projected.frame]
    inside = replace(projected, box=boxes.clip(projected.box, *camera.size))
    kept = np.isin(wanted, times) & (boxes.sizes(inside.box).min(axis=1) >= 2)
    kept &= boxes.areas(inside.box) >= _MIN_VISIBLE_SHARE * boxes.areas(projected.box)
    at, person = keyframes[np.searchsorted(times, wanted[kept])], ids[predicted.group[kept]]
    box, score = inside.box[kept], HIGH_SCORE * projected.score[kept]
    track, origin = _PREDICTED_TRACK_BASE + person, np.full(len(at), Origin.PREDICTED)
    accepted = np.zeros(len(at), bool)
    return People(at.frame, at.time, box, score, track, origin, accepted, person)


def confirm_predicted(predicted: Poses, known: Poses) -> np.ndarray:
    """Returns a mask of the predictions that show an unclaimed head or are occluded by `known`.

    A prediction at an empty place in plain view is a mistake of the other cameras.
    """
    claimed = (boxes.iou(predicted.head, known.head) >= _HEAD_MATCH_IOU).any(axis=1)
    has_head = (predicted.head_score >= _MIN_HEAD_SCORE) & ~claimed
    points = predicted.box[:, None, :2] + _OCCLUSION_GRID * boxes.sizes(predicted.box)[:, None]
    behind = boxes.contains(known.box, points[:, :, None]).any(axis=-1).mean(axis=-1)
    return has_head | (behind >= _MIN_OCCLUDED_SHARE)
