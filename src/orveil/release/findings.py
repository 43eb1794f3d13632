"""What `verify` finds in the output: which findings count, how they group, how long they stay."""

from collections.abc import Sequence

import numpy as np

from orveil.core import boxes
from orveil.core.corrections import ClearHead, NotAHead
from orveil.core.records import DoubtKind
from orveil.core.settings import Region
from orveil.core.tables import Covers, Detections, Frames, Shape
from orveil.core.timing import Spans
from orveil.redaction.apply_edits import make_covers, time_span
from orveil.redaction.cover_plan import CoverPlan
from orveil.redaction.painting import covered_fraction
from orveil.release.history import Finding
from orveil.store.frame_lookup import frame_at

# A head counts as covered from this share, since the model also takes a cover for a head.
_MIN_COVERED = {Region.EYES: 0.1, Region.FACE: 0.3}
_MIN_HEAD_COVERED = 0.5
_MIN_OTHER_COVERED = {
    DoubtKind.TEXT_IN_OUTPUT: 0.8,
    DoubtKind.SCREEN_IN_OUTPUT: 0.5,
    DoubtKind.OUTSIDE_IN_OUTPUT: 0.99,
}
_HEAD_MATCH_IOU, _THING_MATCH_IOU = 0.2, 0.5
_MAX_SECONDS = 5.0  # of one finding, unless it keeps its place
_STILL_IOU, _MAX_STILL_GAP = 0.6, 120.0  # so that a lamp is found once, and not every few seconds
_PAD_SECONDS = 0.5
_MAX_RECENT_RUNS, _MAX_SIGHTINGS = 50, 20


def keep_uncovered(
    found: Detections, covers: Covers, plan: CoverPlan, kind: DoubtKind = DoubtKind.FOUND_IN_OUTPUT
) -> Detections:
    """Returns the detections of one frame that have no cover, and are not left clear on purpose."""
    camera = plan.results.camera
    if not len(found):
        return found
    if kind in (DoubtKind.TEXT_IN_OUTPUT, DoubtKind.SCREEN_IN_OUTPUT):
        frame = Frames(found.frame[:1], found.time[:1], np.zeros(1))
        zones = (zone for zone in plan.keep_zones if time_span(zone).contains(frame.time).all())
        kept = (make_covers(frame, np.array(zone.box), Shape.BLOCK) for zone in zones)
        covers = Covers.join([covers, *kept])
    covered = covered_fraction(found.box, covers, camera.width, camera.height)
    if kind != DoubtKind.FOUND_IN_OUTPUT:
        declared = plan.declared_inside.mask(found.time) & (kind == DoubtKind.OUTSIDE_IN_OUTPUT)
        return found[(covered < _MIN_OTHER_COVERED[kind]) & ~declared]
    heads = found[covered < _MIN_COVERED.get(plan.region, _MIN_HEAD_COVERED)]
    for person in (c for _, c in plan.corrections if isinstance(c, ClearHead)):
        matches = boxes.paired_iou(heads.box, person.at(heads.time)) >= _HEAD_MATCH_IOU
        heads = heads[~(matches & person.contains(heads.time))]
    for thing in (c for _, c in plan.corrections if isinstance(c, NotAHead)):
        matches = boxes.iou(heads.box, np.array([thing.box]))[:, 0] >= _THING_MATCH_IOU
        heads = heads[~(matches & time_span(thing).contains(heads.time))]
    return heads


def group(
    heads: Detections, gap: float, seconds: float, kind: DoubtKind = DoubtKind.FOUND_IN_OUTPUT
) -> list[Finding]:
    """Groups detections, in order of time. `gap`: the seconds between the searched frames."""
    runs: list[list[int]] = []
    for row in range(len(heads)):
        recent = range(len(runs))[: -_MAX_RECENT_RUNS - 1 : -1]
        index = next((n for n in recent if _continues(heads, runs[n], row, gap)), None)
        runs.append([] if index is None else runs.pop(index))
        runs[-1].append(row)
    return [_to_finding(heads[run], seconds, kind) for run in sorted(runs)]


def _continues(heads: Detections, run: list[int], row: int, gap: float) -> bool:
    since_first, since_last = heads.time[row] - heads.time[[run[0], run[-1]]]
    with_first, with_last = boxes.iou(heads.box[[row]], heads.box[[run[0], run[-1]]])[0]
    if min(with_first, with_last) >= _STILL_IOU and since_last <= _MAX_STILL_GAP:
        return True
    is_near = since_first <= _MAX_SECONDS and since_last <= 2 * gap + _PAD_SECONDS
    return bool(is_near and with_last >= _HEAD_MATCH_IOU)


def _to_finding(heads: Detections, seconds: float, kind: DoubtKind) -> Finding:
    spread = np.linspace(0, len(heads) - 1, _MAX_SIGHTINGS).round().astype(int)
    some = heads[np.union1d(spread, heads.score.argmax())]
    return Finding(
        kind=kind,
        start=max(heads.time[0] - _PAD_SECONDS, 0),
        end=min(heads.time[-1] + _PAD_SECONDS, seconds),
        time=heads.time[heads.score.argmax()],
        box=boxes.bounds(heads.box.reshape(-1, 2)).astype(float).round(1).tolist(),
        weight=round(0.9 + 0.1 * float(heads.score.max()), 3),
        sightings=np.column_stack([some.time, some.box.astype(float).round(1)]).tolist(),
    )


def merge(earlier: Sequence[Finding], new: Sequence[Finding], plan: CoverPlan) -> list[Finding]:
    """Keeps the earlier findings, marking those now covered, and adds the new that none holds."""
    kept = [
        one.model_copy(update={"covered": one not in new and not _still_shows(one, plan)})
        for one in earlier
    ]
    showing = [one for one in kept if not one.covered]
    return [*kept, *(one for one in new if not any(_contains(old, one) for old in showing))]


def _still_shows(finding: Finding, plan: CoverPlan) -> bool:
    if not finding.box:  # speech
        left = Spans(((finding.start, finding.end),)).without(plan.silences).without(plan.cuts)
        return "speech" in plan.results and bool(left.spans)
    for time, *box in finding.sightings or [(finding.time, *finding.box)]:
        row = frame_at(plan.results, time)
        covers = plan.chunk(int(plan.results.chunk_at(row.time[0])))[1].of_frames([*row.frame])
        head = Detections(row.frame, row.time, np.array([box]), np.ones(1))
        if len(keep_uncovered(head, covers, plan, finding.kind)):
            return True
    return False


def _contains(outer: Finding, inner: Finding) -> bool:
    if not (outer.kind == inner.kind and outer.start <= inner.start and inner.end <= outer.end):
        return False
    if not inner.box:
        return True
    return bool(boxes.iou(np.array([outer.box]), np.array([inner.box]))[0, 0] >= _STILL_IOU)
