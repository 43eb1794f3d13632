"""From a camera's stored results to its doubts, which are kept in the work folder."""

from contextlib import suppress
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter, ValidationError

from orveil.core.doubts import Doubt
from orveil.core.files import written_whole
from orveil.core.progress import Progress
from orveil.core.settings import Region
from orveil.core.tables import Detections, Frames, People
from orveil.cover import witnesses
from orveil.cover.plan import plan
from orveil.cover.scene import Scene
from orveil.doubts.evidence import Evidence
from orveil.doubts.signs import signs
from orveil.doubts.spans import Spans
from orveil.pipeline.covering import scene_around
from orveil.work.folder import result_key
from orveil.work.results import Results

_REVISION = 1  # raise it when the same results would give other doubts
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
        self._view, self._spans = view, Spans()

    def add(self, chunk: int, scene: Scene) -> None:
        view = self._view
        frames = view["frames"].read(view.around(chunk), "frames", Frames)
        own = scene.keyframes[view.chunk_at(scene.keyframes.time) == chunk]
        if len(own):
            self._spans.add(signs(evidence(view, chunk, scene)), frames, own)

    def finish(self) -> list[Doubt]:
        doubts = sorted(self._spans.finish(), key=lambda doubt: (-doubt.weight, doubt.start))
        path = _path(self._view)
        with suppress(OSError):  # a folder that cannot be written to costs only time
            path.parent.mkdir(parents=True, exist_ok=True)
            with written_whole(path) as file:
                file.write(_LIST.dump_json(doubts))
        return doubts


def evidence(view: Results, chunk: int, scene: Scene) -> Evidence:
    window = view.around(chunk)
    side = (scene.width * scene.height) ** 0.5
    sightings = witnesses.joined(
        view["heads"].read(window, "heads", Detections),
        witnesses.discounted(view.close_looks.read(window, "heads", Detections), scene.poses, side),
    )
    people = view["people"].read(window, "people", People) if "people" in view else People.empty()
    motion = view["frames"].read_if_there(chunk, "motion", Detections) or Detections.empty()
    covers = plan(scene, Region.HEAD, scene.keyframes)
    covers = covers[np.argsort(covers.frame, kind="stable")]
    return Evidence(
        scene.width,
        scene.height,
        scene.keyframes,
        scene.poses,
        scene.heads,
        sightings,
        people,
        motion,
        covers,
    )
