"""Plans the head covers of a live frame from whichever keyframes were analysed in time.

Between two consecutive keyframes, a frame is covered as in a recording. Otherwise optical flow
carries the covers of the analysed keyframe on each side to it, and what has changed where nobody is
known is covered too. If neither keyframe is near enough for that, all that has changed is covered.
"""

from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from orveil.core import boxes
from orveil.core.images import crop_box
from orveil.core.settings import Region, RenderSettings
from orveil.core.tables import Category, Covers, Frames, Poses, Shape
from orveil.inference import motion
from orveil.redaction.apply_edits import make_covers
from orveil.redaction.cover_rules import Scene
from orveil.runners.live.capture import BufferedFrame, frame_table
from orveil.runners.live.optical_flow import FlowHistory, FrameThumbnail

_STALE_SECONDS = 10.0  # a frame this far from any analysed keyframe is covered whole
_MAX_CARRY_SECONDS = 1.5
_CARRIED_SCALE, _GROWTH = 1.1, 0.8  # a carried cover's size, and its growth for each second
_BODY_SCALE = 1.3  # a body's box is grown by this before it explains change


class CoverBasis(Enum):
    ANALYSED = auto()
    CARRIED = auto()
    COMPARED = auto()
    NONE = auto()


@dataclass(frozen=True)
class AnalysedWindow:
    """The latest analysed keyframes, in order, and what was found in them."""

    scene: Scene
    keyframes: list[FrameThumbnail]


class LiveCoverPlanner:
    """Takes one camera's frames in order, each when it is due."""

    def __init__(self, settings: RenderSettings) -> None:
        self._region, self._margin = settings.region, settings.margin
        # Flow cannot tell when a face turns, so it carries the whole head.
        narrow = settings.region in (Region.FACE, Region.EYES)
        self._carried_region = Region.HEAD if narrow else settings.region
        self._history = FlowHistory()
        self._window: AnalysedWindow | None = None
        self._planned: dict[Region, Covers] = {}
        self._frames = Frames.empty()

    def plan_covers(
        self, waiting: list[BufferedFrame], window: AnalysedWindow | None
    ) -> tuple[Covers, CoverBasis]:
        """Returns the covers of the first waiting frame, and what they are based on."""
        buffered, keys = waiting[0], window.keyframes if window else []
        number, time = buffered.number, buffered.decoded.time
        self._history.update(waiting, time - _MAX_CARRY_SECONDS)
        nearest = min(keys, key=lambda key: abs(key.time - time), default=None)
        if not window or not nearest or abs(nearest.time - time) > _STALE_SECONDS:
            return cover_whole_frame(buffered), CoverBasis.NONE
        if window is not self._window or number not in self._frames.frame:
            others = [one for one in waiting if one.number not in window.scene.keyframes.frame]
            self._frames = Frames.join([window.scene.keyframes, frame_table(others)])
            self._window, self._planned = window, {}
        scene, now = window.scene, self._history.thumbnails[number]
        covers = self._covers(scene, self._region, number)
        if {now.stretch, now.stretch + (not buffered.is_key)} <= {key.stretch for key in keys}:
            return covers, CoverBasis.ANALYSED

        changed = motion.changed_boxes(now.small, nearest.small, scene.width)
        held = self._covers(scene, self._region, nearest.number)
        basis = CoverBasis.COMPARED if len(changed) else CoverBasis.ANALYSED
        reachable = self._history.near(time, _MAX_CARRY_SECONDS)
        before, after = [k for k in keys if k.time < time], [k for k in keys if k.time > time]
        sides = [key for key in before[-1:] + after[:1] if key.number in reachable]
        if len(changed) and sides:
            (held, changed), basis = self._carry(scene, sides, now), CoverBasis.CARRIED
        at = frame_table([buffered] * len(changed))
        return Covers.join([covers, held, make_covers(at, changed, Shape.RECTANGLE)]), basis

    def _covers(self, scene: Scene, region: Region, number: int) -> Covers:
        if region not in self._planned:
            self._planned[region] = scene.covers(region, self._frames, self._margin)
        return self._planned[region].of_frames([number])

    def _carry(
        self, scene: Scene, keys: list[FrameThumbnail], now: FrameThumbnail
    ) -> tuple[Covers, np.ndarray]:
        """Returns the covers of `keys` moved to `now`, and the changes that nobody explains."""
        parts, known, size = [], [], (scene.width, scene.height)
        for key in keys:
            covers = self._covers(scene, self._carried_region, key.number)
            then = np.vstack([covers.box, _below_heads(scene.poses.of_frames([key.number]))])
            moved = self._history.carry(then, key.number, now.number, size)
            scale = _CARRIED_SCALE + _GROWTH * abs(key.time - now.time)
            carried = replace(covers, box=boxes.scale(moved[: len(covers)], scale))
            parts += [covers, carried]  # its old place too, where someone behind may now show
            known += [then, moved, carried.box]
        nearest = min(keys, key=lambda key: abs(key.time - now.time))
        masked = now.small.copy()
        for box in np.vstack(known) * now.small.shape[1] / scene.width:
            crop_box(masked, box)[:] = crop_box(nearest.small, box)
        return Covers.join(parts), motion.changed_boxes(masked, nearest.small, scene.width)


def _below_heads(poses: Poses) -> np.ndarray:
    """Returns the bodies' boxes from the chin down. Beside a head, a change may be another head."""
    poses = poses[poses.accepted]
    box = boxes.scale(poses.box, _BODY_SCALE)
    box[:, 1] = poses.head[:, 3].clip(box[:, 1], box[:, 3])
    return box


def cover_whole_frame(buffered: BufferedFrame, category: int = Category.UNKNOWN) -> Covers:
    whole = np.array([0, 0, *buffered.decoded.upright_size])
    return make_covers(frame_table([buffered]), whole, Shape.BLOCK, category=category)
