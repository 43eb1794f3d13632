"""The rules for doubts: signs of an uncovered face, and stages that did not run."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from orveil.core import boxes
from orveil.core.interpolation import equal_pairs
from orveil.core.records import Camera, Doubt, DoubtKind, Role
from orveil.core.tables import COVER_SCORE, Detections
from orveil.redaction.doubt_chances import MOTION_SCALE, describe_signs, miss_chances
from orveil.redaction.doubt_evidence import (
    DoubtEvidence,
    centre_inside,
    intersection_areas,
    moving_share,
)
from orveil.redaction.doubt_signs import Signs, Source, gather_signs

# Where signs of several kinds are as likely, the first kind names the doubt.
_KINDS = {
    Source.PREDICTED: DoubtKind.SEEN_ELSEWHERE,
    Source.HEAD_BREAK: DoubtKind.TRACK_BREAKS,
    Source.BODY_BREAK: DoubtKind.TRACK_BREAKS,
    Source.RESTING_BREAK: DoubtKind.TRACK_BREAKS,
    Source.HEAD_LOST: DoubtKind.BODY_ALONE,
    Source.HEAD_SHOWS: DoubtKind.BODY_ALONE,
    Source.REJECTED_BODY: DoubtKind.BODY_ALONE,
    Source.GUESSED_HEAD: DoubtKind.BODY_ALONE,
    Source.FAINT_HEAD: DoubtKind.FAINT_HEAD,
    Source.MOTION: DoubtKind.MOTION,
}
_SIGHTINGS = Source.FAINT_HEAD, Source.HEAD_SHOWS  # a model sees a head, though too weakly
MIN_CHANCE = 0.2  # a less likely sign counts only if it stays in place
_PREDICTED_CHANCE = MIN_CHANCE  # the crop pass found nobody there, so it has to last
_LOST_CHANCE = 0.6  # a confident track ends though nothing moves: a patient lies still
_PICTURE_CHANCE = 0.3  # a single picture has no motion or track to tell faces from things
GUESSED_CHANCE = 0.1
STILL_CHANCE = 0.02  # times the sign's strength
_MIN_STILL_STRENGTH = 0.25  # of a sign, where 1 is as good as a head that gets a cover
_HEAD_OVER_PATCH = 0.7  # a head with this share of a patch's chance takes the patch's place
_STAGE_OFF_WEIGHT = 0.001  # ranks below every doubt that points at a place
_SECONDS_PATTERN = re.compile(r"(\d+\.\d) s\b")

SignsByKind = Mapping[DoubtKind, Detections]  # each `score` is the chance that a face shows


def find_signs(evidence: DoubtEvidence) -> dict[str, SignsByKind]:
    """Applies each of `DOUBT_RULES`. No two rules may give the same kind of doubt."""
    signs: dict[str, SignsByKind] = {}
    for group, by_kind in (pair for rule in DOUBT_RULES for pair in rule(evidence).items()):
        signs[group] = {**signs.get(group, {}), **by_kind}
    return signs


def find_face_signs(evidence: DoubtEvidence) -> dict[str, SignsByKind]:
    """Returns signs by group: "open" ones are likely, and "lost" and "still" ones do not move.

    Only "guessed" ones have a cover, which may lie beside the head.
    """
    by_source = gather_signs(evidence)
    signs, features = Signs.join(by_source.values()), describe_signs(evidence, by_source)
    source = np.repeat(np.array(list(by_source), object), list(map(len, by_source.values())))
    strength = np.where(_is_any(source, _SIGHTINGS), signs.score / COVER_SCORE, 0).clip(max=1)
    strength[strength < _MIN_STILL_STRENGTH] = 0
    at_rest = moving_share(signs, boxes.scale(signs.box, MOTION_SCALE), evidence.local_motion) == 0
    guessed, resting = source == Source.GUESSED_HEAD, source == Source.RESTING_BREAK

    # The model was fitted on people who walk. These least chances are for what it could not learn.
    is_lost = resting & at_rest & (signs.score > 0)
    in_picture = (strength > 0) & (len(evidence.keyframes) == 1)
    least = np.select(
        [source == Source.PREDICTED, guessed, is_lost, in_picture],
        [_PREDICTED_CHANCE, GUESSED_CHANCE, _LOST_CHANCE * signs.score, _PICTURE_CHANCE],
    )
    signs = replace(signs, score=np.maximum(miss_chances(features), least))

    lost = resting & at_rest & ((signs.score >= MIN_CHANCE) | is_lost)
    likely = (signs.score >= MIN_CHANCE) & ~guessed & ~resting & ~centre_inside(signs, signs[lost])
    # With no motion at all, a weak detection is a thing that flickers, unless it lasts.
    is_weak = _is_any(source, (*_SIGHTINGS, Source.REJECTED_BODY))
    likely &= ~(is_weak & at_rest & (features["trunk moves"] == 0))
    # A head in a patch of motion is the same person, and points at the face.
    patch = source == Source.MOTION
    likely[patch] &= ~_holds_likely_head(signs[patch], signs[likely & ~patch])
    still, faint = at_rest & ~likely & (strength > 0), replace(signs, score=STILL_CHANCE * strength)
    return {
        "open": _by_kind(signs[likely], source[likely]),
        "lost": _by_kind(signs[lost], source[lost]),
        "guessed": _by_kind(signs[guessed], source[guessed]),
        "still": _by_kind(faint[still], source[still]),
    }


DOUBT_RULES = [find_face_signs]


def _is_any(source: np.ndarray, wanted: tuple[Source, ...]) -> np.ndarray:
    return np.array([one in wanted for one in source], bool)


def _holds_likely_head(patches: Signs, heads: Signs) -> np.ndarray:
    j, i = equal_pairs(heads.frame, patches.frame)
    overlaps = intersection_areas(patches.box[i], heads.box[j]) > 0
    is_likely = heads.score[j] >= _HEAD_OVER_PATCH * patches.score[i]
    return np.bincount(i, overlaps & is_likely, len(patches)) > 0


def _by_kind(signs: Signs, source: np.ndarray) -> SignsByKind:
    kinds = np.array([_KINDS[one] for one in source], object)
    return {kind: signs[kinds == kind] for kind in _KINDS.values()}


@dataclass(frozen=True)
class StageSummary:
    """What ran for a camera. `seconds`: its last frame's time. `faults`: notices from decoding."""

    camera: Camera
    seconds: float
    faults: list[str]
    tracked: bool
    has_motion: bool
    has_covers: bool


def stage_off_doubts(stages: StageSummary) -> list[Doubt]:
    """Returns one doubt for each time span in which stages were off, naming all of them."""
    by_span: defaultdict[tuple[float, float], list[str]] = defaultdict(list)
    for detail in _camera_notices(stages):
        by_span[0.0, stages.seconds].append(detail)
    for detail in stages.faults:
        by_span[_parse_span(detail, stages.seconds)].append(detail)
    return [
        Doubt(
            kind=DoubtKind.STAGE_OFF, start=start, end=end, time=start, weight=_STAGE_OFF_WEIGHT,
            detail=" ".join(details),
        )
        for (start, end), details in by_span.items()
    ]  # fmt: skip


def _camera_notices(stages: StageSummary) -> Iterator[str]:
    if stages.camera.role is not Role.ROOM:  # nobody is expected there
        return
    if not stages.has_covers:
        yield "Nobody was found."
    if stages.camera.kind == "picture":  # the other stages do not apply to a picture
        return
    if not stages.tracked:
        yield "Tracking was off."
    if not stages.has_motion:
        yield "Motion was not checked: the orveil that made this work folder did not record it."


def _parse_span(notice: str, seconds: float) -> tuple[float, float]:
    """Reads the time span from a notice, which is stored only as text. A lone time is a start."""
    times = sorted(min(float(time), seconds) for time in _SECONDS_PATTERN.findall(notice)) or [0.0]
    return times[0], times[-1] if len(times) > 1 else seconds
