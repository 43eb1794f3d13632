"""Tracks each camera's bodies through a recording of any length, a chunk at a time."""

from dataclasses import replace

from orveil.core.progress import Progress
from orveil.core.tables import Detections, Links, Tracklets, Tracks
from orveil.tracking import bytetrack, identities, judging, merging
from orveil.work.results import Results


def track(views: list[Results], progress: Progress) -> None:
    todo = [view for view in views if not view.complete("forward", "backward", "tracks")]
    progress.begin("Tracking", sum(3 * view.timeline.chunks for view in todo))
    for view in todo:
        _one_pass(view, "forward", progress)
        _one_pass(view, "backward", progress)
        _merge(view, progress)


def threshold(views: list[Results], progress: Progress) -> None:
    """In place of tracking: each high score is a body, with an id of its own."""
    for view in progress.through("Applying the threshold", views):
        highest = 0
        for chunk in range(view.timeline.chunks):
            rows = merging.untracked(view["bodies"].read(chunk, "bodies", Detections))
            ids = (highest + rows.accepted.cumsum()) * rows.accepted
            highest += int(rows.accepted.sum())
            if not view["tracks"].has(chunk):
                view["tracks"].write(chunk, tracks=replace(rows, track=ids))


def _one_pass(view: Results, direction: str, progress: Progress) -> None:
    backward, alive = direction == "backward", Tracklets.empty()
    for chunk in range(view.timeline.chunks)[:: -1 if backward else 1]:
        if not view[direction].has(chunk):
            found = view["bodies"].read(chunk, "bodies", Detections)
            links, alive = bytetrack.follow(found, alive, bytetrack.BODIES, backward)
            view[direction].write(chunk, links=links, alive=alive)
        alive = view[direction].read(chunk, "alive", Tracklets)
        progress.advance()


def _merge(view: Results, progress: Progress) -> None:
    settled, highest = Tracks.empty(), 0
    for chunk in range(view.timeline.chunks):
        if not view["tracks"].has(chunk):
            tracks = identities.continued(_tracks_around(view, chunk), settled, highest)
            view["tracks"].write(chunk, tracks=tracks[view.chunk_at(tracks.time) == chunk])
        settled = view["tracks"].read(chunk, "tracks", Tracks)
        highest = int(settled.track.max(initial=highest))
        progress.advance()


def _tracks_around(view: Results, chunk: int) -> Tracks:
    window = view.around(chunk)
    tracks = merging.merged(
        view["bodies"].read(window, "bodies", Detections),
        view["forward"].read(window, "links", Links),
        view["backward"].read(window, "links", Links),
        bytetrack.BODIES,
    )
    return judging.judged(merging.filled(tracks, view.keyframes(window)))
