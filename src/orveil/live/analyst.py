"""Analyses one camera's keyframes as they come. The last few seconds stand in for a recording."""

from concurrent.futures import Executor, Future
from dataclasses import dataclass, field, replace

import numpy as np

from orveil.core import boxes
from orveil.core.frame import Frame, Perception, Site
from orveil.core.records import Camera
from orveil.core.settings import Analysis
from orveil.core.tables import By, Detections, Faces, Frames, Poses, Tracks
from orveil.cover.heads import tracked
from orveil.cover.plan import plan
from orveil.cover.scene import Scene
from orveil.live.buffer import Shot
from orveil.live.outlook import Landmark, Outlook
from orveil.live.tally import Tally
from orveil.pipeline import detecting, seeing
from orveil.pipeline.pieces import Key
from orveil.pipeline.seeing import Eyes
from orveil.search.following import Moment
from orveil.search.known import Known
from orveil.search.watching import Watch
from orveil.site.asking import Asking
from orveil.tracking import bytetrack, judging, merging

_MEMORY = 2.3  # seconds behind the look-ahead: as long as a track lives unseen
_SAME_BOX = 0.9  # IoU


@dataclass
class _Seen:
    """`shot` is let go once the frame is out. `in_crops`, `heads`: of the looks and the rest."""

    shot: Shot | None
    landmark: Landmark
    eyes: Eyes
    bodies: Detections
    heads: Detections
    in_crops: Detections
    faces: Faces
    poses: Poses = field(default_factory=Poses.empty)


class Analyst:
    """`scanner` runs the searches of the whole picture, which take too long to wait for."""

    def __init__(
        self, camera: Camera, general: Perception, site: Site | None, scanner: Executor,
        tally: Tally,
    ) -> None:  # fmt: skip
        self._camera, self._general, self._site = camera, general, site
        self._scanner, self._tally = scanner, tally
        self._window: list[_Seen] = []
        self._watch, self._ask = Watch(), Asking(site.large if site else general)
        self._scan: tuple[Moment, Known | None, Future[Detections]] | None = None
        self._scanned_at: float | None = None
        self._trusts_student = True

    def see(self, keys: list[Shot], released: float) -> Outlook:
        """`released`: the time up to which frames have left."""
        self._window = [s for s in self._window if s.landmark.time >= released - _MEMORY]
        for seen in self._window:
            seen.shot = seen.shot if seen.landmark.time > released else None
        frames = [key.frame() for key in keys]
        new = [self._detected(key, frame) for key, frame in zip(keys, frames, strict=True)]
        self._window += [seen for seen, _ in new]

        numbers, times = zip(
            *((s.landmark.number, s.landmark.time) for s in self._window), strict=True
        )
        keyframes = Frames(np.array(numbers), np.array(times), np.ones(len(times)))
        found = Detections.join(seen.bodies for seen in self._window)
        tracks = judging.judged(merging.filled(merging.two_way(found, bytetrack.BODIES), keyframes))
        fresh = {frame.number: frame for frame in frames}
        for seen in self._window:
            number = seen.landmark.number
            _look(seen, tracks[tracks.frame == number], fresh.get(number))
        for key, (seen, to_the_student) in zip(keys, new, strict=True):
            self._search(key, seen, to_the_student)
        return Outlook(self._scene(keyframes), [seen.landmark for seen in self._window])

    def _detected(self, key: Shot, frame: Frame) -> tuple[_Seen, Known | None]:
        keys, known = [Key(key.number, key.decoded)], None
        if self._site:
            seen = detecting.by_the_student(keys, self._site, self._camera, self._ask)
            if seen.authors.by[0] == By.STUDENT:
                known = seen.known(key.number)
                seen.authors.by[0] = By.STUDENT if self._trusts_student else By.SITE
            seen = detecting.by_large_models(keys, seen, self._general, self._site)
        else:
            seen = detecting.detected(keys, self._general, None, self._camera)
        eyes = Eyes(self._general, self._site, seen)
        self._tally.keyframes_seen += 1
        self._tally.keyframes_by_large_models += not (known and self._trusts_student)
        found = eyes.bodies(frame), seen.found.heads, seen.in_crops, seen.found.faces
        return _Seen(key, Landmark.of(key), eyes, *found), known

    def _search(self, key: Shot, seen: _Seen, to_the_student: Known | None) -> None:
        large = seen.eyes.large(key.number)
        known = seen.eyes.known(key.number, seen.poses, seen.in_crops)
        if to_the_student and not large:
            known = to_the_student
        models = large or (self._site.large if self._site else self._general)
        # A student that is out of favour is judged by a whole search, as it was at first.
        only_finer = to_the_student is None
        now = detecting.moment(
            Key(key.number, key.decoded), known, self._camera, models, Analysis(), only_finer
        )

        first, gap = (
            self._scanned_at is None,
            seeing.SCAN_GAP if large else detecting.SPOT_CHECK_GAP,
        )
        if not self._scan and (self._scanned_at is None or now.time >= self._scanned_at + gap):
            self._scanned_at = now.time
            self._scan = now, to_the_student, self._scanner.submit(now.find, None)
        # Nothing is shown before the first: only a scan finds a head that lies still, alone.
        if self._scan and (first or self._scan[2].done()):
            (then, claimed, scan), self._scan = self._scan, None
            self._watch.learn(then, scan.result())
            self._trusts_student = not (claimed and claimed.is_refuted_by(scan.result()))
        seen.heads = Detections.join([seen.heads, self._watch.heads(now, sparingly=not large)])

    def _scene(self, keyframes: Frames) -> Scene:
        width, height = self._camera.width, self._camera.height
        poses = Poses.join(seen.poses for seen in self._window)
        sightings = Detections.join(own for s in self._window for own in (s.heads, s.in_crops))
        heads, faces = tracked(sightings, poses, keyframes), (s.faces for s in self._window)
        return Scene(
            width, height, keyframes, poses, heads[heads.accepted], plan, Faces.join(faces)
        )


def _look(seen: _Seen, tracks: Tracks, fresh: Frame | None) -> None:
    """Earlier poses take their tracks as now known, and bodies that are new get theirs."""
    same = boxes.iou(seen.poses.box, tracks.box) >= _SAME_BOX
    rows = np.hstack([same, np.ones((len(same), 1), bool)]).argmax(axis=1)
    seen.poses = replace(
        seen.poses,
        track=np.append(tracks.track, 0)[rows],
        accepted=seen.poses.accepted | np.append(tracks.accepted, False)[rows],
    )
    wanted = seeing.worth_a_look(tracks) if fresh else tracks[tracks.accepted & ~same.any(axis=0)]
    if seen.shot and len(wanted):
        poses, heads = seen.eyes.look(fresh or seen.shot.frame(), wanted)
        seen.poses = Poses.join([seen.poses, poses])
        seen.in_crops = Detections.join([seen.in_crops, heads])
