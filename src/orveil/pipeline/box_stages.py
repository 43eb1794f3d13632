"""The stages that need only boxes: box files, tracking and cross-view association."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np

from orveil.core.interpolation import KeyframeTracks
from orveil.core.progress import Progress
from orveil.core.tables import Detections, Embeddings, Frames, Links, People, Tracklets, Tracks
from orveil.multiview.association import associate_cameras, fit_associator
from orveil.multiview.pair_sampling import MARGIN_SECONDS, TrackedCamera
from orveil.pipeline.scheduler import Analysis
from orveil.store.camera_results import CameraResults
from orveil.tracking import bytetrack, tracker

MAX_CLOCK_ERROR = 5.0  # seconds by which a camera's clock may be out
_CACHED_CHUNKS = 600  # as many as one sample of a camera pair touches


def import_bodies(analysis: Analysis) -> None:
    assert analysis.box_files
    for results in analysis.results:
        if analysis.imports_bodies(results.camera):
            analysis.box_files.store(results)


def track_bodies(analysis: Analysis) -> None:
    """Tracks each camera's bodies forward and backward, and merges the two passes."""
    cameras, progress = analysis.results, analysis.progress
    if not analysis.settings.tracking:
        _threshold_bodies(cameras, progress)
        return
    todo = [r for r in cameras if not r.is_complete("forward", "backward", "tracks")]
    progress.begin("Tracking", sum(3 * results.timeline.chunks for results in todo))
    for results in todo:
        _run_pass(results, "forward", progress)
        _run_pass(results, "backward", progress)
        _merge_passes(results, progress)


def _threshold_bodies(cameras: list[CameraResults], progress: Progress) -> None:
    """Stands in for tracking: each high-scoring detection is a body with an id of its own."""
    for results in progress.through("Applying the threshold", cameras):
        last_id = 0
        for chunk in range(results.timeline.chunks):
            rows = tracker.threshold_only(results["bodies"].read(chunk, "bodies", Detections))
            ids = (last_id + rows.accepted.cumsum()) * rows.accepted
            last_id += int(rows.accepted.sum())
            if not results["tracks"].has(chunk):
                results["tracks"].write(chunk, tracks=replace(rows, track=ids))


def _run_pass(results: CameraResults, direction: str, progress: Progress) -> None:
    backward, alive = direction == "backward", Tracklets.empty()
    for chunk in range(results.timeline.chunks)[:: -1 if backward else 1]:
        if not results[direction].has(chunk):
            bodies = results["bodies"].read(chunk, "bodies", Detections)
            links, alive = bytetrack.run_pass(bodies, alive, bytetrack.BODIES, backward)
            results[direction].write(chunk, links=links, alive=alive)
        alive = results[direction].read(chunk, "alive", Tracklets)
        progress.advance()


def _merge_passes(results: CameraResults, progress: Progress) -> None:
    previous, last_id = Tracks.empty(), 0
    for chunk in range(results.timeline.chunks):
        if not results["tracks"].has(chunk):
            tracks = tracker.continue_ids(_tracks_around(results, chunk), previous, last_id)
            results["tracks"].write(chunk, tracks=tracks[results.chunk_at(tracks.time) == chunk])
        previous = results["tracks"].read(chunk, "tracks", Tracks)
        last_id = int(previous.track.max(initial=last_id))
        progress.advance()


def _tracks_around(results: CameraResults, chunk: int) -> Tracks:
    window = results.window(chunk)
    bodies = results["bodies"].read(window, "bodies", Detections)
    forward = results["forward"].read(window, "links", Links)
    backward = results["backward"].read(window, "links", Links)
    tracks = tracker.merge_passes(bodies, forward, backward, bytetrack.BODIES)
    return tracker.finish_tracks(tracks, results.keyframes(window))


class SecondsFormat:
    def moment(self, seconds: float) -> str:
        return f"{max(seconds, 0):.1f} s"

    def length(self, seconds: float) -> str:
        return f"{seconds:.3g} s"


def associate(analysis: Analysis) -> None:
    """Associates people across cameras, with no network. A restart gives the same result."""
    cameras, progress = [one for one in analysis.results if "linked" in one], analysis.progress
    if all(camera.is_complete("linked") and camera.sync for camera in cameras):
        return
    tracked, method = list(map(_multiview_camera, cameras)), analysis.settings.association
    learned = fit_associator(tracked, method, MAX_CLOCK_ERROR, SecondsFormat(), progress)
    for camera, sync in zip(cameras, learned.sync, strict=True):
        camera.save_sync(sync)
    waiting, written = [People.empty() for _ in cameras], [0] * len(cameras)
    for until, people in associate_cameras(learned.cameras, learned.associator, progress):
        for n, (camera, fitted) in enumerate(zip(cameras, learned.cameras, strict=True)):
            rows = People.join([waiting[n], people[n]])
            chunks, settled = camera.chunk_at(rows.time), fitted.clock.to_camera(until) - 0.001
            while written[n] < camera.timeline.chunks and camera.span(written[n])[1] <= settled:
                camera["linked"].write(written[n], people=rows[chunks == written[n]])
                written[n] += 1
            waiting[n] = rows[chunks >= written[n]]


def _multiview_camera(results: CameraResults) -> TrackedCamera:
    camera, timeline = results.camera, results.timeline
    step = timeline.frame_seconds or 1.0
    size, read = (camera.width, camera.height), _track_reader(results)
    joins = tuple(part.start - camera.start for part in camera.continued_in)
    return TrackedCamera(camera.name, size, camera.offset, timeline.seconds, step, read, joins)


def _track_reader(results: CameraResults) -> Callable[[np.ndarray, np.ndarray], KeyframeTracks]:
    stage = "appearance" if "appearance" in results else "tracks"
    kind: type[Tracks] = Embeddings if "appearance" in results else Tracks

    @lru_cache(_CACHED_CHUNKS)
    def chunk(number: int) -> tuple[Tracks, Frames]:
        return results[stage].read(number, "tracks", kind), results.keyframes(number)

    def read(starts: np.ndarray, ends: np.ndarray) -> KeyframeTracks:
        first = results.chunk_at(starts - MARGIN_SECONDS).clip(0)
        last = results.chunk_at(ends + MARGIN_SECONDS).clip(max=results.timeline.chunks - 1)
        numbers = sorted({n for span in map(range, first, last + 1) for n in span})
        parts = list(map(chunk, numbers))
        tracks = kind.join(rows for rows, _ in parts)
        return KeyframeTracks(tracks, Frames.join(keys for _, keys in parts))

    return read
