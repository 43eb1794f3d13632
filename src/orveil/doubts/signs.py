"""The signs that a face may be uncovered. Each is a place at a keyframe, scored by that chance."""

from dataclasses import replace

import numpy as np

from orveil.core import boxes
from orveil.core.doubts import Kind
from orveil.core.tables import COVERED_HEAD, Detections, Origin, Poses, Tracks
from orveil.cover import regions
from orveil.cover.scene import TRUSTED_HEAD
from orveil.doubts.breaks import beyond_ends
from orveil.doubts.evidence import Evidence, held_by, placed
from orveil.doubts.motion import Motion, stay

# Rounded from how often each lay on a missed face, in footage that weakened models had covered.
_CHANCES = {
    Kind.SEEN_ELSEWHERE: 0.6,
    Kind.TRACK_BREAKS: 0.6,
    Kind.BODY_ALONE: 0.6,
    Kind.FAINT_HEAD: 0.3,
    Kind.MOTION: 0.45,
}
SLIGHT = 0.02  # the chance of whatever is still, or has a cover
_SURE_TRACK = 0.8  # a mean score, which furniture does not keep up
_UNSTIRRED = 0.35  # what is left of a sure track's break where nothing moves
_PASSING = 0.2  # what is left of a weak body where nothing moves, if it does not stay
_LONG_UNSEEN = 0.7  # seconds from the nearest sighting
_OF_THE_TOP = 0.5  # a head's size, in that of the cover for the top of a body
_SHOWN = 0.5  # of a face

Signs = dict[Kind, Detections]


def signs(seen: Evidence) -> dict[str, Signs]:
    """By sort. "open": no cover is there. "still": one may be. The others: one is."""
    motion, poses, heads = Motion(seen), seen.current(seen.poses), seen.current(seen.heads)
    rejected = seen.poses[~seen.poses.accepted]
    guesses, foretold = _heads_of(rejected), rejected.origin == Origin.PREDICTED
    weak = _bare(seen, seen.current(guesses[~foretold]))
    faint = _bare(seen, _scaled(seen.sightings, 1 / seen.sightings.score.clip(COVERED_HEAD)))
    lone = _whole(heads[~held_by(heads, seen.bodies)])
    walks, nods, roams = map(motion.stirs, (weak, faint, lone))
    # Behind someone else, a person's own motion does not show. Furniture keeps its place.
    passes = ~walks & ~stay(weak, guesses)
    uncovered = {
        Kind.SEEN_ELSEWHERE: _bare(seen, seen.current(guesses[foretold])),
        Kind.TRACK_BREAKS: _bare(seen, _breaks(seen, motion)),
        Kind.BODY_ALONE: _scaled(weak, np.where(walks, 1, _PASSING))[walks | passes],
        Kind.FAINT_HEAD: faint[nods],
        Kind.MOTION: motion.unexplained(),
    }
    headless = _heads_of(poses[poses.accepted & (poses.head_score < TRUSTED_HEAD)])
    guessed = heads[heads.origin == Origin.GUESSED]
    carried = seen.heads[seen.heads.unseen() >= _LONG_UNSEEN]
    slight = {
        "carried": {Kind.CARRIED: _whole(seen.current(carried))},
        "guessed": {Kind.BODY_ALONE: _whole(guessed)},
        "covered": {
            Kind.HEAD_ALONE: lone[roams],
            Kind.BODY_ALONE: headless[~held_by(headless, guessed)],
        },
        "still": {
            Kind.HEAD_ALONE: lone[~roams],
            Kind.BODY_ALONE: weak[~walks & ~passes],
            Kind.FAINT_HEAD: faint[~nods],
        },
    }
    return {"open": {kind: _scaled(rows, _CHANCES[kind]) for kind, rows in uncovered.items()}} | {
        sort: {kind: _scaled(rows, SLIGHT) for kind, rows in own.items()}
        for sort, own in slight.items()
    }


def _scaled(places: Detections, by: np.ndarray | float) -> Detections:
    return replace(places, score=places.score * by)


def _whole(rows: Tracks) -> Detections:
    return placed(rows, rows.box, 1.0)


def _bare(seen: Evidence, places: Detections) -> Detections:
    bare = seen.bare(places)
    return _scaled(places, bare)[bare >= _SHOWN]


def _heads_of(bodies: Poses) -> Detections:
    """Where the network put them, or else where an upright person's is."""
    upright = np.reshape(list(map(regions.top_of_body, bodies.box)), (-1, 4))
    pointed = regions.head_is_placed(bodies.points)[:, None]
    return placed(bodies, np.where(pointed, bodies.head, boxes.grown(upright, _OF_THE_TOP)), 1.0)


def _breaks(seen: Evidence, motion: Motion) -> Detections:
    """Any track's where something stirs, and a sure one's anyway: a patient does not move."""
    bodies = Tracks.of(seen.bodies.columns() | {"box": _heads_of(seen.bodies).box})
    parts = []
    for tracks in (bodies, seen.heads):
        places, trust = beyond_ends(seen, tracks)
        stirs = motion.stirs(places) & (seen.motion is not None)
        parts.append(_scaled(places, np.where(stirs, trust, _UNSTIRRED * (trust >= _SURE_TRACK))))
    both = Detections.join(parts)
    return both[both.score > 0]
