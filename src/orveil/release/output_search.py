"""Searches the released frames afresh for heads, text, screens and a scope outside the body."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from orveil.core.images import Plane, shrink
from orveil.core.parallel import parallel_map
from orveil.core.protocols import ContentDetectors, Frame, Models
from orveil.core.records import DoubtKind, Role
from orveil.core.settings import AnalysisSettings, Style
from orveil.core.tables import COVER_SCORE, HIGH_SCORE, Covers, Detections, Faces, Shape
from orveil.inference.rotated_search import RotatedFrame, search_rotated
from orveil.io.media.keyframes import DEFAULT_GAP
from orveil.redaction.cover_plan import CoverPlan
from orveil.redaction.painting import paint
from orveil.release import findings
from orveil.release.history import Finding

_SCREENS_GAP = 5.0  # seconds; the detector is slow, and most screens stay where they are
# Where text is not hidden, it is only warned of: so many frames are searched, but one a minute.
_WARNING_FRAMES, _MAX_WARNING_GAP = 8, 60.0
_INPAINTED_AREA = 240 * 135
_RIM = np.array([-3, -3, 3, 3])  # where compression mixes a cover with the picture


@dataclass(frozen=True)
class OutputFrame:
    """A released frame with its planned covers. `key`: whether it was a keyframe."""

    frame: Frame
    key: bool
    covers: Covers


@dataclass(frozen=True)
class _Search:
    """A detector that runs every `gap` seconds. A score from `least` counts."""

    kind: DoubtKind
    detect: Callable[[OutputFrame], Detections]
    least: float
    gap: float


def search_output(
    frames: Iterable[OutputFrame], plan: CoverPlan, analysis: AnalysisSettings, models: Models,
    detectors: ContentDetectors, gap: float, for_text: bool,
) -> tuple[list[Finding], int]:  # fmt: skip
    """Exhausts `frames`, and returns what shows in them and how many it searched."""
    every = _searches(plan, analysis, models, detectors, gap)
    searches = [one for one in every if for_text or one.kind != DoubtKind.TEXT_IN_OUTPUT]

    def with_due(sampled: Iterator[OutputFrame]) -> Iterator[tuple[OutputFrame, list[_Search]]]:
        before = -np.inf
        for output in sampled:
            time = output.frame.time
            yield output, [s for s in searches if s.gap <= gap or time // s.gap * s.gap > before]
            before = time

    def uncovered(task: tuple[OutputFrame, list[_Search]]) -> dict[DoubtKind, Detections]:
        output, due = task
        found = ((s, s.detect(output)) for s in due)
        return {
            s.kind: findings.keep_uncovered(
                rows[rows.score >= s.least], output.covers, plan, s.kind
            )
            for s, rows in found
        }

    by_frame = parallel_map(uncovered, with_due(_sample_frames(frames, gap)))
    rows: dict[DoubtKind, list[Detections]] = {search.kind: [] for search in searches}
    count = 0
    for by_kind in by_frame:
        count += 1
        for kind, found in by_kind.items():
            rows[kind] += [found] if len(found) else []
    seconds = plan.results.timeline.seconds
    groups = (
        findings.group(Detections.join(rows[s.kind]), s.gap, seconds, s.kind) for s in searches
    )
    return [finding for group in groups for finding in group], count


def _searches(
    plan: CoverPlan, analysis: AnalysisSettings, models: Models, detectors: ContentDetectors,
    gap: float,
) -> Iterator[_Search]:  # fmt: skip
    results, camera = plan.results, plan.results.camera

    def objects(role: str, frame: Frame) -> Detections:
        return Detections.at(frame.number, frame.time, *detectors[role](frame.rgb))

    def heads(output: OutputFrame) -> Detections:
        frame = output.frame
        found = models.search_heads(frame, smallest=analysis.smallest_head_in(camera))
        found = findings.keep_uncovered(found, output.covers, plan)
        rotated = RotatedFrame.of(frame.number, frame.time, lambda: frame, models)
        return Detections.join([found, search_rotated([rotated], found, Faces.empty())])

    def text(output: OutputFrame) -> Detections:
        return objects("text", _inpainted(output))

    def screens(output: OutputFrame) -> Detections:
        return objects("screens", output.frame)

    def outside(output: OutputFrame) -> Detections:
        frame, whole = output.frame, np.array([[0, 0, camera.width, camera.height]])
        return Detections.at(frame.number, frame.time, whole, detectors["scope"]([frame.rgb]))

    if camera.role is Role.ENDOSCOPE:
        yield _Search(DoubtKind.OUTSIDE_IN_OUTPUT, outside, HIGH_SCORE, gap)
    else:
        least = COVER_SCORE if camera.role is Role.ROOM else HIGH_SCORE
        yield _Search(DoubtKind.FOUND_IN_OUTPUT, heads, least, gap)
    sparse = gap and max(gap, min(results.timeline.seconds / _WARNING_FRAMES, _MAX_WARNING_GAP))
    text_gap = gap if "text" in results else sparse
    yield _Search(DoubtKind.TEXT_IN_OUTPUT, text, HIGH_SCORE, text_gap)
    if "screens" in results:
        screens_gap = gap and max(gap, _SCREENS_GAP)
        yield _Search(DoubtKind.SCREEN_IN_OUTPUT, screens, HIGH_SCORE, screens_gap)


def _inpainted(output: OutputFrame) -> Frame:
    """Blends rectangular covers into the picture: a strip between two looks like a line of text."""
    frame, blocks = output.frame, output.covers[output.covers.shape == Shape.BLOCK]
    if not len(blocks):
        return frame
    hole = np.zeros(frame.rgb.shape[:2], np.uint8)
    paint([Plane(hole, 1, 255)], replace(blocks, box=blocks.box + _RIM), Style.FILL)
    small = shrink(frame.rgb, _INPAINTED_AREA)
    filled = cv2.inpaint(small, shrink(hole, _INPAINTED_AREA), 1, cv2.INPAINT_TELEA)
    rgb = cv2.copyTo(cv2.resize(filled, hole.shape[::-1]), hole, frame.rgb.copy())
    return Frame(frame.number, frame.time, rgb)


def _sample_frames(frames: Iterable[OutputFrame], gap: float) -> Iterator[OutputFrame]:
    """Yields one frame per `gap`, preferably midway between keyframes, and else a keyframe."""
    best: tuple[float, OutputFrame] | None = None
    slot, last_key = 0.0, 0.0
    for output in frames:
        time = output.frame.time
        if best and (not gap or time // gap != slot):
            yield best[1]
            best = None
        slot, last_key = time // gap if gap else 0, time if output.key else last_key
        rank = -np.inf if output.key else -abs(time - last_key - DEFAULT_GAP / 2)
        if best is None or rank > best[0]:
            best = rank, output
    if best:
        yield best[1]
