"""From a camera's stored results to each frame's covers. No network runs here."""

from collections.abc import Iterator

from orveil.core.settings import Region
from orveil.core.tables import Covers, Detections, Frames, Poses, Tracks
from orveil.cover import witnesses
from orveil.cover.plan import plan
from orveil.cover.scene import Scene
from orveil.tracking import bytetrack, judging, merging
from orveil.work.results import Results

_HEAD_EVIDENCE = 0.4  # clutter passes the heads' low bar now and then, and must not be kept alive


def covers_by_frame(view: Results, region: Region) -> Iterator[Covers]:
    for chunk in range(view.timeline.chunks):
        frames = view["frames"].read(chunk, "frames", Frames)
        covers = plan(scene_around(view, chunk), region, frames)
        for frame in frames.frame:
            yield covers[covers.frame == frame]


def scene_around(view: Results, chunk: int) -> Scene:
    window = view.around(chunk)
    keyframes = view.keyframes(window)
    poses = view.close_looks.read(window, "poses", Poses)
    camera = view.camera
    heads = head_tracks(
        view["heads"].read(window, "heads", Detections),
        view.close_looks.read(window, "heads", Detections),
        poses,
        keyframes,
        (camera.width * camera.height) ** 0.5,
    )
    return Scene(camera.width, camera.height, keyframes, poses, heads[heads.accepted])


def head_tracks(
    in_frames: Detections, in_crops: Detections, poses: Poses, keyframes: Frames, frame_side: float
) -> Tracks:
    sightings = witnesses.joined(
        in_frames,
        witnesses.discounted(in_crops, poses, frame_side),
        witnesses.vouched_for(poses, bytetrack.HEADS.high_score + 0.01),
    )
    heads = merging.two_way(sightings, bytetrack.HEADS)
    return judging.supported(merging.filled(heads[heads.accepted], keyframes), _HEAD_EVIDENCE)
