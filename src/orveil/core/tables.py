"""The data that passes between stages: dataclasses of parallel arrays, one row per thing."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Self

import numpy as np

from orveil.core import boxes, skeleton

# Every detector's scores are mapped to the paper's scale, where these two thresholds hold.
LOW_SCORE = 0.1
HIGH_SCORE = 0.6
COVER_SCORE = 0.35  # a head with this score is covered, with no other evidence
EMBEDDING_SIZE = 384  # the length of an appearance vector
SOUND_RATE, SOUND_WINDOW = 16_000, 512  # samples in a second, and in a window that gets one score

_COLUMNS: dict[str, tuple[type, tuple[int, ...]]] = {
    "frame": (np.int64, ()),
    "time": (np.float64, ()),
    "box": (np.float32, (4,)),
    "score": (np.float32, ()),
    "track": (np.int64, ()),
    "origin": (np.uint8, ()),
    "accepted": (np.bool_, ()),
    "points": (np.float32, (len(skeleton.NAMES), 3)),
    "whole_body": (np.float32, (skeleton.WHOLE_BODY, 3)),
    "head": (np.float32, (4,)),
    "head_score": (np.float32, ()),
    "key": (np.bool_, ()),
    "rank": (np.int64, ()),
    "to_frame": (np.int64, ()),
    "to_rank": (np.int64, ()),
    "state": (np.float64, (2, 4)),
    "covariance": (np.float64, (2, 2)),
    "shape": (np.uint8, ()),
    "doubtful": (np.bool_, ()),
    "edit": (np.int64, ()),
    "person": (np.int64, ()),
    "category": (np.uint8, ()),
    "by": (np.uint8, ()),
    "row": (np.int64, ()),
    "appearance": (np.float16, (EMBEDDING_SIZE,)),
}
OPTIONAL_COLUMNS = {"whole_body", "edit", "category"}  # all zeros where they are left out


def rows_by(keys: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yields each distinct value of the integer `keys`, in rising order, with its indices."""
    order = np.argsort(keys, kind="stable")
    values, starts = np.unique(keys[order], return_index=True)
    return zip(values.tolist(), np.split(order, starts[1:]), strict=False)


@dataclass(frozen=True)
class Table:
    """Parallel arrays of rows. `frame` counts from 0; `time` is seconds since the first frame."""

    frame: np.ndarray
    time: np.ndarray

    def __post_init__(self) -> None:
        rows = len(self.frame)
        for name, values in self.columns().items():
            dtype, shape = _COLUMNS[name]
            if name in OPTIONAL_COLUMNS and not len(values):
                values = np.zeros((rows, *shape), dtype)
            object.__setattr__(self, name, np.asarray(values, dtype).reshape(rows, *shape))

    def columns(self) -> dict[str, np.ndarray]:
        return dict(vars(self))

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, rows: Any) -> Self:
        """Returns the rows picked by a mask, a slice or a list of indices."""
        picked = object.__new__(type(self))  # its columns need no check, and this is done often
        vars(picked).update({name: values[rows] for name, values in vars(self).items()})
        return picked

    def groups(self, column: str) -> Iterator[tuple[int, Self]]:
        """Yields each value of an integer column, in rising order, with its rows."""
        for key, rows in rows_by(getattr(self, column)):
            yield key, self[rows]

    def of_frames(self, numbers: list[int]) -> Self:
        return self[np.isin(self.frame, numbers)]

    def between(self, start: float, end: float) -> Self:
        """Returns the rows from `start` up to `end`. The table must be in time order."""
        return self[slice(*np.searchsorted(self.time, (start, end)))]

    def within(self, starts: np.ndarray, ends: np.ndarray) -> Self:
        """Returns the rows in any of several spans, which may overlap. See `between`."""
        bounds = np.searchsorted(self.time, starts), np.searchsorted(self.time, ends)
        return self[np.unique(np.concatenate([np.empty(0, int), *map(np.arange, *bounds)]))]

    def interpolate(self, values: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Interpolates `values`, one for each row in time order, to other times."""
        columns = values.reshape(len(self), -1).T
        result = np.stack([np.interp(times, self.time, column) for column in columns], axis=-1)
        return result.reshape(len(times), *values.shape[1:])

    @classmethod
    def of(cls, columns: Mapping[str, np.ndarray]) -> Self:
        """Builds a table from these columns, ignoring any that it does not have."""
        names = {field.name for field in fields(cls)} - (OPTIONAL_COLUMNS - columns.keys())
        return cls(**{name: columns[name] for name in names})

    @classmethod
    def empty(cls) -> Self:
        return cls(**{field.name: np.empty(0) for field in fields(cls)})

    @classmethod
    def join(cls, tables: Iterable[Self]) -> Self:
        parts = list(map(vars, tables)) or [vars(cls.empty())]
        return cls(**{f.name: np.concatenate([p[f.name] for p in parts]) for f in fields(cls)})


@dataclass(frozen=True)
class Frames(Table):
    """A row for every frame. `key`: whether it is a keyframe, on which the networks run."""

    key: np.ndarray


@dataclass(frozen=True)
class Detections(Table):
    """Bodies or heads. `box`: (x1, y1, x2, y2) in pixels of the upright frame. `score`: 0 to 1."""

    box: np.ndarray
    score: np.ndarray

    @staticmethod
    def at(frame: int, time: float, box: np.ndarray, score: np.ndarray) -> "Detections":
        return Detections(np.full(len(box), frame), np.full(len(box), time), box, score)


@dataclass(frozen=True)
class Links(Table):
    """For each detection, its predecessor on the same track in one tracking pass.

    A detection is identified by its frame and its rank, which is its index within that frame.
    """

    to_frame: np.ndarray
    to_rank: np.ndarray

    NONE: ClassVar = -1


@dataclass(frozen=True)
class Tracklets(Table):
    """The tracks alive in a pass: each one's latest detection, and its Kalman filter there."""

    rank: np.ndarray
    state: np.ndarray
    covariance: np.ndarray


class Origin:
    """Why a tracked box is there."""

    DETECTED = 0  # a high score
    WEAK = 1  # a low score, which counts only if a track supports it
    FILLED = 2  # no detection: interpolated along its track
    VOUCHED = 3  # rejected in its own camera, but another camera sees a person there
    PREDICTED = 4  # no detection: projected from the other cameras
    GUESSED = 5  # a head that was not found, on a body that seems to show one


@dataclass(frozen=True)
class Tracks(Detections):
    """Boxes linked through time.

    `track`: an id from 1, unique in its camera, or 0 for an unmatched weak box. `origin`: an
    `Origin`. `accepted`: false for a false or duplicate box, which is still searched for a head.
    """

    track: np.ndarray
    origin: np.ndarray
    accepted: np.ndarray

    def runs(self, keyframes: Frames) -> Iterator[Self]:
        """Yields each run of a track on consecutive keyframes. An untracked row is its own run."""
        for track, rows in self.groups("track"):
            apart = np.diff(np.searchsorted(keyframes.frame, rows.frame)) != 1
            for run in np.split(np.arange(len(rows)), np.flatnonzero(apart | (track == 0)) + 1):
                yield rows[run]

    def seconds_unseen(self, limit: float = np.inf) -> np.ndarray:
        """Returns the seconds from each row to its track's nearest row that is not interpolated."""
        seconds, filled = np.zeros(len(self)), self.origin == Origin.FILLED
        for row in np.flatnonzero(filled):
            detected = self.time[~filled & (self.track == self.track[row])]
            seconds[row] = np.abs(detected - self.time[row]).min(initial=limit)
        return seconds


@dataclass(frozen=True)
class Embeddings(Tracks):
    """Tracks with an `appearance`: a unit vector, close to those of people who look alike."""

    appearance: np.ndarray


@dataclass(frozen=True)
class People(Tracks):
    """Tracks associated across cameras. `person`: an id from 1 that all cameras share, or 0."""

    person: np.ndarray

    def by_person(self) -> Tracks:
        """Returns the accepted rows, with the person's id as `track`."""
        return Tracks.of(self.columns() | {"track": self.person})[self.accepted]


@dataclass(frozen=True)
class Poses(Tracks):
    """Bodies with their keypoints and their heads.

    `points`: (x, y, score) for each of `skeleton.NAMES`; the score of `head_centre` is the chance
    that the head shows at all. `head`: its box, a best guess where `head_score` is low.
    `whole_body`: COCO-WholeBody's points, or zeros if the pose model has none.
    """

    points: np.ndarray
    head: np.ndarray
    head_score: np.ndarray
    whole_body: np.ndarray = field(default_factory=lambda: np.empty(0), kw_only=True)

    @staticmethod
    def untracked(
        bodies: Detections, points: np.ndarray, head: np.ndarray, head_score: np.ndarray
    ) -> "Poses":
        tracking = dict.fromkeys(("track", "origin", "accepted"), np.zeros(len(bodies)))
        columns = bodies.columns()
        return Poses(**columns, **tracking, points=points, head=head, head_score=head_score)

    @staticmethod
    def upright(bodies: Tracks) -> "Poses":
        """Returns a default upright pose, with all scores 0, for bodies that have no estimate."""
        width, height = boxes.sizes(bodies.box).T
        side = np.minimum(width, 0.17 * height)
        centre = np.column_stack([boxes.centres(bodies.box)[:, 0], bodies.box[:, 1] + side / 2])
        points = np.zeros((len(bodies), len(skeleton.NAMES), 3))
        points[..., :2] = centre[:, None]
        head = boxes.from_centres(centre, side[:, None])
        return Poses(**bodies.columns(), points=points, head=head, head_score=np.zeros(len(bodies)))


@dataclass(frozen=True)
class Faces(Detections):
    """Faces with `points` as in `Poses`. `score`: the chance that the `head` box shows a face."""

    points: np.ndarray
    head: np.ndarray

    @property
    def uprightness(self) -> np.ndarray:
        """How far each head's top is above its chin, as a share of the head's size."""
        rise = self.points[:, skeleton.CHIN, 1] - self.points[:, skeleton.HEAD_TOP, 1]
        return np.asarray(rise / boxes.sizes(self.head).max(axis=1).clip(1))


class Category:
    """What a cover hides. The numbers are stored, so only add to them."""

    UNKNOWN, HEAD, FACE, BODY, TEXT, SCREEN, OUTSIDE_BODY = range(7)


@dataclass(frozen=True)
class Scores(Table):
    """A chance for each frame, or for each short window of sound, which starts at its `time`."""

    score: np.ndarray


class Route:
    """Which models processed a keyframe."""

    STUDENT = 0
    SITE = 1  # the site's teacher, as the student failed a check
    GENERAL = 2  # there is no site, or it does not know this camera


@dataclass(frozen=True)
class Routes(Table):
    """The `Route` of each keyframe, in the column `by`."""

    by: np.ndarray


class Shape:
    OVAL = 0
    RECTANGLE = 1
    BLOCK = 2  # a rectangle that is filled whatever the style


@dataclass(frozen=True)
class Covers(Table):
    """What to paint: a `Shape` that fills `box`, which may reach outside the frame.

    `doubtful`: larger than the region asked for, because that could not be placed. `edit`: the id
    of the edit that asks for it, or 0 for the models.
    """

    box: np.ndarray
    shape: np.ndarray
    doubtful: np.ndarray
    edit: np.ndarray = field(default_factory=lambda: np.empty(0), kw_only=True)
    category: np.ndarray = field(default_factory=lambda: np.empty(0), kw_only=True)
