"""Finds the signs of an uncovered face at each keyframe, and whom each belongs to."""

from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from orveil.core import boxes
from orveil.core.interpolation import equal_pairs
from orveil.core.tables import Detections, Frames, Origin, Tracks
from orveil.redaction.doubt_evidence import MIN_UNCOVERED, DoubtEvidence
from orveil.redaction.head_tracking import HEAD_POSE_IOU

_EXTRAPOLATE_SECONDS = 1.5  # an extrapolated box's score fades to 0 over this time
_VELOCITY_SECONDS = 0.8  # how much of a track gives its velocity
_CONFIDENT_LENGTH = 5, 1.0  # detections, or seconds: a shorter track is often false
_EDGE_DISTANCE = 1.0  # in head sizes: a head this near the edge may have left the picture
_MIN_RESTING_SCORE = 0.8  # a mean score that furniture does not keep up
_MAX_RESTING_SPEED = 0.5  # head sizes a second


class Source(Enum):
    """What a sign comes from, and so what its score means."""

    PREDICTED = auto()  # a body that only other cameras see: how sure they are
    HEAD_BREAK = auto()  # past the end of a head's track: its confidence, fading with time
    BODY_BREAK = auto()  # the same, for a body's track
    RESTING_BREAK = auto()  # again, if the track ended without moving; 0 unless it was confident
    HEAD_LOST = auto()  # an accepted body whose head was found at a nearby time: the body's score
    HEAD_SHOWS = auto()  # any body: its score, times the chance that its head shows
    REJECTED_BODY = auto()  # its score
    FAINT_HEAD = auto()  # its score
    GUESSED_HEAD = auto()  # always 1
    MOTION = auto()  # the size of the patch


@dataclass(frozen=True)
class Signs(Detections):
    """Places where a face may show. `person` and `track` name the body it belongs to, or are 0."""

    person: np.ndarray
    track: np.ndarray

    @staticmethod
    def unowned(rows: Detections) -> "Signs":
        nobody = np.zeros(len(rows))
        return Signs.of(rows.columns() | {"person": nobody, "track": nobody})


def gather_signs(evidence: DoubtEvidence) -> dict[Source, Signs]:
    """Returns the signs at the keyframes `now`, in order of frame. Only a guess has a cover."""
    poses, heads, found = evidence.poses, evidence.heads, evidence.detections
    bodies = _owned_bodies(evidence)
    shows, predicted = (
        evidence.head_visibility,
        (poses.origin == Origin.PREDICTED) & ~poses.accepted,
    )
    owned_heads = _with_owners(heads, bodies[poses.accepted])
    head_breaks = _extrapolate_tracks(evidence, heads, owned_heads)
    tracked = evidence.body_heads[poses.accepted], bodies[poses.accepted]
    body_breaks = _extrapolate_tracks(evidence, *tracked)
    signs = {
        Source.PREDICTED: bodies[predicted],
        Source.HEAD_BREAK: head_breaks[0],
        Source.BODY_BREAK: body_breaks[0],
        Source.RESTING_BREAK: Signs.join([head_breaks[1], body_breaks[1]]),
        Source.HEAD_LOST: bodies[poses.accepted & evidence.has_head_nearby],
        Source.HEAD_SHOWS: replace(bodies, score=shows * poses.score)[(shows > 0) & ~predicted],
        Source.REJECTED_BODY: bodies[~poses.accepted & ~predicted],
        Source.FAINT_HEAD: _with_owners(found, bodies),
    }
    for source, rows in signs.items():
        now = evidence.current(rows[np.argsort(rows.frame, kind="stable")])
        signs[source] = now[evidence.uncovered_fraction(now) >= MIN_UNCOVERED]
    guessed = replace(owned_heads, score=np.ones(len(heads)))[heads.origin == Origin.GUESSED]
    signs[Source.GUESSED_HEAD] = evidence.current(guessed)
    signs[Source.MOTION] = Signs.unowned(evidence.motion_patches())
    return signs


def _owned_bodies(evidence: DoubtEvidence) -> Signs:
    """Returns `body_heads`, with the ids of the people that association made of these bodies."""
    poses, people = evidence.poses, evidence.people
    i, j = equal_pairs(poses.frame, people.frame)
    same = (poses.box[i] == people.box[j]).all(axis=1) & (poses.track[i] == people.track[j])
    person = np.zeros(len(poses), int)
    person[i[same]] = people.person[j[same]]
    return Signs.of(evidence.body_heads.columns() | {"person": person})


def _with_owners(heads: Detections, bodies: Signs) -> Signs:
    """Gives each head the ids of the body whose own head it overlaps most."""
    signs = Signs.unowned(heads)
    i, j = equal_pairs(heads.frame, bodies.frame)
    overlap = boxes.paired_iou(heads.box[i], bodies.box[j])
    for pair in np.argsort(overlap, kind="stable")[np.sort(overlap) >= HEAD_POSE_IOU]:
        signs.person[i[pair]], signs.track[i[pair]] = bodies.person[j[pair]], bodies.track[j[pair]]
    return signs


def _extrapolate_tracks(
    evidence: DoubtEvidence, tracks: Tracks, owners: Signs
) -> tuple[Signs, Signs]:
    """Returns boxes past the tracks' ends: of all tracks, and of those that end at rest.

    `owners` has a row for each row of `tracks`.
    """
    every, resting = [], []
    for run in tracks[tracks.track > 0].runs(evidence.keyframes):
        confidence = _track_confidence(run[run.origin != Origin.FILLED])
        own = owners[(tracks.track == run.track[0]) & np.isin(tracks.frame, run.frame)]
        for direction in (1, -1):
            toward = run[::direction]
            since = direction * (evidence.now.time - toward.time[-1])
            near = (since > 0) & (since < _EXTRAPOLATE_SECONDS)
            if not near.any() or not _is_away_from_edge(toward.box[-1], evidence):
                continue
            velocity, now = _end_velocity(toward), evidence.now[near]
            box = toward.box[-1] + np.tile(velocity, 2) * since[near, None]
            score = confidence * (1 - since[near] / _EXTRAPOLATE_SECONDS)
            every.append(
                Signs(now.frame, now.time, box, score, *_last_owner(own[::direction], now))
            )
            if np.linalg.norm(velocity) <= _MAX_RESTING_SPEED * boxes.sizes(toward.box[-1]).max():
                resting.append(replace(every[-1], score=score * (confidence >= _MIN_RESTING_SCORE)))
    return Signs.join(every), Signs.join(resting)


def _last_owner(rows: Signs, frames: Frames) -> np.ndarray:
    """Returns the last person and track that `rows` name, repeated for each of `frames`."""
    ids = np.column_stack([rows.person, rows.track])
    return np.tile(np.vstack([(0, 0), ids[ids.any(axis=1)]])[-1], (len(frames), 1)).T


def _track_confidence(detected: Tracks) -> float:
    if not len(detected):
        return 0.0
    length = np.divide((len(detected), np.ptp(detected.time)), _CONFIDENT_LENGTH).max()
    return float(detected.score.mean() * min(length, 1))


def _is_away_from_edge(head: np.ndarray, evidence: DoubtEvidence) -> bool:
    margin = _EDGE_DISTANCE * boxes.sizes(head)
    interior = np.concatenate([margin * (1, 0), (evidence.width, evidence.height) - margin])
    return bool(boxes.contains(interior, boxes.centres(head)))


def _end_velocity(run: Tracks) -> np.ndarray:
    """Returns the velocity toward the run's last row, in pixels a second."""
    apart = np.abs(run.time - run.time[-1])
    first = int(np.argmax(apart <= _VELOCITY_SECONDS))
    start, end = boxes.centres(run.box[[first, -1]])
    return np.asarray((end - start) / max(apart[first], _VELOCITY_SECONDS / 2))
