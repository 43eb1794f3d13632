"""The rules for doubts: signs of an uncovered face, and stages that did not run."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from orveil.core import boxes
from orveil.core.records import Camera, CameraSync, Doubt, DoubtKind
from orveil.core.tables import COVER_SCORE, Detections, Origin, Poses, Tracks
from orveil.redaction import regions
from orveil.redaction.cover_rules import MIN_POSE_HEAD_SCORE
from orveil.redaction.doubt_evidence import (
    DoubtEvidence,
    ResidualMotion,
    as_detections,
    centre_inside,
    extrapolate_tracks,
    is_static,
)

# Rounded from how often each sign lay on a missed face, in footage covered by weakened models.
_MISS_CHANCES = {
    DoubtKind.SEEN_ELSEWHERE: 0.6,
    DoubtKind.TRACK_BREAKS: 0.6,
    DoubtKind.BODY_ALONE: 0.6,
    DoubtKind.FAINT_HEAD: 0.3,
    DoubtKind.MOTION: 0.45,
}
LOW_CHANCE = 0.02  # the chance of a miss for whatever is still, or has a cover
_MIN_TRACK_SCORE = 0.8  # a mean score that furniture does not keep up
_STILL_BREAK_FACTOR = 0.35  # scales a confident track's break where nothing moves
_PASSING_FACTOR = 0.2  # scales a weak body that shows no motion but does not stay in place
_UNSEEN_SECONDS = 0.7  # from the nearest detection
_UPRIGHT_HEAD_SCALE = 0.5  # a head's size, relative to the cover for the top of a body
_MIN_UNCOVERED = 0.5  # share of a face
_STAGE_OFF_WEIGHT = 0.001  # ranks below every doubt that points at a place
_SECONDS_PATTERN = re.compile(r"(\d+\.\d) s\b")

Signs = dict[DoubtKind, Detections]


def find_signs(evidence: DoubtEvidence) -> dict[str, Signs]:
    """Applies each of `DOUBT_RULES`. No two rules may give the same kind of doubt."""
    signs: defaultdict[str, Signs] = defaultdict(dict)
    for group, by_kind in (pair for rule in DOUBT_RULES for pair in rule(evidence).items()):
        signs[group] |= by_kind
    return signs


def find_face_signs(evidence: DoubtEvidence) -> dict[str, Signs]:
    """Returns signs by group: "open" has no cover, "still" may have one, and the others do."""
    motion, current = ResidualMotion(evidence), evidence.current
    poses, heads, found = current(evidence.poses), current(evidence.heads), evidence.detections
    rejected = evidence.poses[~evidence.poses.accepted]
    guesses, predicted = _estimate_heads(rejected), rejected.origin == Origin.PREDICTED
    weak = _keep_uncovered(evidence, current(guesses[~predicted]))
    faint = _keep_uncovered(evidence, _scale_scores(found, 1 / found.score.clip(COVER_SCORE)))
    lone = _as_signs(heads[~centre_inside(heads, evidence.bodies)])
    weak_moves, faint_moves, lone_moves = map(motion.is_moving, (weak, faint, lone))
    # Behind someone else, a person's own motion does not show. Furniture keeps its place.
    passing = ~weak_moves & ~is_static(weak, guesses)
    bodies = _scale_scores(weak, np.where(weak_moves, 1, _PASSING_FACTOR))
    uncovered = {
        DoubtKind.SEEN_ELSEWHERE: _keep_uncovered(evidence, current(guesses[predicted])),
        DoubtKind.TRACK_BREAKS: _keep_uncovered(evidence, _track_breaks(evidence, motion)),
        DoubtKind.BODY_ALONE: bodies[weak_moves | passing],
        DoubtKind.FAINT_HEAD: faint[faint_moves],
        DoubtKind.MOTION: motion.unexplained(),
    }
    headless = _estimate_heads(poses[poses.accepted & (poses.head_score < MIN_POSE_HEAD_SCORE)])
    guessed = heads[heads.origin == Origin.GUESSED]
    carried = evidence.heads[evidence.heads.seconds_unseen() >= _UNSEEN_SECONDS]
    unlikely = {
        "carried": {DoubtKind.CARRIED: _as_signs(current(carried))},
        "guessed": {DoubtKind.BODY_ALONE: _as_signs(guessed)},
        "covered": {
            DoubtKind.HEAD_ALONE: lone[lone_moves],
            DoubtKind.BODY_ALONE: headless[~centre_inside(headless, guessed)],
        },
        "still": {
            DoubtKind.HEAD_ALONE: lone[~lone_moves],
            DoubtKind.BODY_ALONE: weak[~weak_moves & ~passing],
            DoubtKind.FAINT_HEAD: faint[~faint_moves],
        },
    }
    likely = {kind: _scale_scores(rows, _MISS_CHANCES[kind]) for kind, rows in uncovered.items()}
    return {"open": likely} | {
        group: {kind: _scale_scores(rows, LOW_CHANCE) for kind, rows in signs.items()}
        for group, signs in unlikely.items()
    }


DOUBT_RULES = [find_face_signs]


def _scale_scores(signs: Detections, factor: np.ndarray | float) -> Detections:
    return replace(signs, score=signs.score * factor)


def _as_signs(rows: Tracks) -> Detections:
    return as_detections(rows, rows.box, 1.0)


def _keep_uncovered(evidence: DoubtEvidence, signs: Detections) -> Detections:
    fraction = evidence.uncovered_fraction(signs)
    return _scale_scores(signs, fraction)[fraction >= _MIN_UNCOVERED]


def _estimate_heads(bodies: Poses) -> Detections:
    """Returns each body's head box from its pose, or else where an upright person's would be."""
    upright = np.reshape(list(map(regions.upright_head, bodies.box)), (-1, 4))
    has_point = regions.has_head_point(bodies.points)[:, None]
    box = np.where(has_point, bodies.head, boxes.scale(upright, _UPRIGHT_HEAD_SCALE))
    return as_detections(bodies, box, 1.0)


def _track_breaks(evidence: DoubtEvidence, motion: ResidualMotion) -> Detections:
    """Finds breaks where there is motion, and all of a confident track's: a patient lies still."""
    bodies = Tracks.of(evidence.bodies.columns() | {"box": _estimate_heads(evidence.bodies).box})
    parts = []
    for tracks in (bodies, evidence.heads):
        signs, confidence = extrapolate_tracks(evidence, tracks)
        moving = motion.is_moving(signs) & (evidence.motion is not None)
        if_still = _STILL_BREAK_FACTOR * (confidence >= _MIN_TRACK_SCORE)
        parts.append(_scale_scores(signs, np.where(moving, confidence, if_still)))
    breaks = Detections.join(parts)
    return breaks[breaks.score > 0]


@dataclass(frozen=True)
class StageSummary:
    """What ran for a camera. `seconds`: its last frame's time. `faults`: notices from decoding."""

    camera: Camera
    seconds: float
    faults: list[str]
    sync: CameraSync | None
    tracked: bool
    has_motion: bool
    has_covers: bool


def stage_off_doubts(stages: StageSummary) -> list[Doubt]:
    """Returns one doubt for each time span in which stages were off, naming all of them."""
    by_span: defaultdict[tuple[float, float], list[str]] = defaultdict(list)
    for detail in _camera_notices(stages):
        by_span[0.0, stages.seconds].append(detail)
    for detail in (*stages.faults, *_cross_view_gaps(stages)):
        by_span[_parse_span(detail, stages.seconds)].append(detail)
    return [
        Doubt(
            kind=DoubtKind.STAGE_OFF, start=start, end=end, time=start, weight=_STAGE_OFF_WEIGHT,
            detail=" ".join(details),
        )
        for (start, end), details in by_span.items()
    ]  # fmt: skip


def _camera_notices(stages: StageSummary) -> Iterator[str]:
    if not stages.has_covers:
        yield "Nobody was found."
    if stages.camera.kind == "picture":  # the other stages do not apply to a picture
        return
    if not stages.tracked:
        yield "Tracking was off."
    if stages.sync is None:
        yield "Cross-view recovery was off, or there is no other camera."
    elif not stages.sync.partners:
        yield "Cross-view recovery was off: no other camera could be related to this one."
    if not stages.has_motion:
        yield "Motion was not checked: the orveil that made this work folder did not record it."


def _cross_view_gaps(stages: StageSummary) -> Iterator[str]:
    opening = f"Cross-view recovery is off for {stages.camera.name} from "
    for notice in stages.sync.notices if stages.sync else []:
        if notice.startswith(opening):
            yield f"Cross-view recovery was off from {notice.removeprefix(opening)}"


def _parse_span(notice: str, seconds: float) -> tuple[float, float]:
    """Reads the time span from a notice, which is stored only as text. A lone time is a start."""
    times = sorted(min(float(time), seconds) for time in _SECONDS_PATTERN.findall(notice)) or [0.0]
    return times[0], times[-1] if len(times) > 1 else seconds
