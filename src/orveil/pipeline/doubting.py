"""From a camera's stored results to its doubts, which are kept in the work folder."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter, ValidationError

from orveil.core.doubts import Doubt
from orveil.core.files import written_whole
from orveil.core.progress import Progress
from orveil.core.settings import Region
from orveil.core.tables import Detections, Frames
from orveil.cover.scene import Scene
from orveil.doubts.evidence import Evidence
from orveil.doubts.raising import Raising
from orveil.doubts.stages import Stages, stages_off
from orveil.pipeline.covering import scene_around, sightings
from orveil.work.folder import result_key
from orveil.work.results import Results

_REVISION = 4  # raise it when the same results would give other doubts
_COVER_REACH = 1.2  # seconds: a cover depends on nothing further away
_LIST = TypeAdapter(list[Doubt])


def doubts_of(view: Results, progress: Progress) -> list[Doubt]:
    """Best first. `progress` advances by the camera's chunks."""
    if (known := stored(view)) is not None:
        progress.advance(view.timeline.chunks)
        return known
    collector = Collector(view)
    for chunk in range(view.timeline.chunks):
        collector.add(chunk, scene_around(view, chunk))
        progress.advance()
    return collector.finish()


def stored(view: Results) -> list[Doubt] | None:
    try:
        return _LIST.validate_json(_path(view).read_bytes())
    except (OSError, ValidationError):
        return None


def _path(view: Results) -> Path:
    return view.root / "doubts" / result_key(_REVISION, sorted(view.keys.items())) / "doubts.json"


class Collector:
    """Takes every chunk of a camera, in order."""

    def __init__(self, view: Results) -> None:
        self._view, self._raising = view, Raising()
        self._has_motion, self._has_covers = True, False

    def add(self, chunk: int, scene: Scene) -> None:
        view = self._view
        now = scene.keyframes[view.chunk_at(scene.keyframes.time) == chunk]
        if not len(now):
            return
        motion = view["frames"].read_if_there(chunk, "motion", Detections)
        self._has_motion &= motion is not None
        if view.camera.kind == "picture":
            motion = None
        seen = _evidence(scene, now, sightings(view, chunk, scene.poses), motion)
        self._raising.add(seen, view["frames"].read(view.around(chunk), "frames", Frames))
        self._has_covers |= len(seen.covers) > 0

    def finish(self) -> list[Doubt]:
        view, timeline = self._view, self._view.timeline
        stages = Stages(
            view.camera, timeline.seconds, timeline.notices, view.ties, "forward" in view,
            self._has_motion, self._has_covers,
        )  # fmt: skip
        doubts = [*self._raising.finish(), *stages_off(stages)]
        doubts.sort(key=lambda doubt: (-doubt.weight, doubt.start))
        path = _path(view)
        with suppress(OSError):  # a folder that cannot be written to costs only time
            path.parent.mkdir(parents=True, exist_ok=True)
            with written_whole(path) as file:
                file.write(_LIST.dump_json(doubts))
        return doubts


def _evidence(
    scene: Scene, now: Frames, sightings: Detections, motion: Detections | None
) -> Evidence:
    near = now.time[0] - _COVER_REACH, now.time[-1] + _COVER_REACH
    nearby = replace(scene, poses=scene.poses.between(*near), heads=scene.heads.between(*near))
    covers = nearby.covers(Region.HEAD, now)
    return Evidence(
        scene.width, scene.height, now, scene.keyframes, scene.poses, scene.heads, sightings,
        motion, covers[np.argsort(covers.frame, kind="stable")],
    )  # fmt: skip
