"""Shows clips to the large models for as long as the time lasts, and keeps what they saw."""

from collections.abc import Callable, Iterator
from heapq import merge

import numpy as np

from orveil.adaptation import clips
from orveil.adaptation.album import IN_A_CLIP, Album, Picture
from orveil.adaptation.budget import Allowance
from orveil.adaptation.clips import Clip
from orveil.core.frame import Frame, Perception
from orveil.core.scaling import shrunk
from orveil.core.settings import finest_head_in
from orveil.core.tables import HIGH_SCORE, Authors, By, Detections, Frames, People, Poses, Tracks
from orveil.media import keyframes, pictures
from orveil.media.footage import footage_of
from orveil.media.protocols import Decoded
from orveil.pipeline.detecting import Detected
from orveil.pipeline.seeing import Eyes

MOST_AREA = 1280 * 720

_FIRST_CHECK = 0.25  # of the time, for the first clip: if only two are reached, it is held back
_FINER_GAP = 5  # keyframes: tracks carry a small head between them

Detect = Callable[[Picture, Frame], Detections]


def turns(todo: list[Clip], allowance: Allowance) -> Iterator[tuple[Clip, Allowance]]:
    """Each clip with its time. Some is kept for each state of the lighting that has had none."""
    for place, clip in enumerate(todo):
        if allowance.left <= 0 and place > 1:
            return
        unlit = {c.light for c in todo[place:]} - {c.light for c in todo[1:place]}
        yield clip, allowance.part(_FIRST_CHECK if place == 0 else 1 / max(len(unlit), 1))


def bodies(album: Album, clip: Clip, detect: Detect, allowance: Allowance) -> int:
    """Returns the number of pictures. A camera that shows nobody rests for a second."""
    found: list[tuple[Picture, Detections]] = []
    resting = np.full(len(album.cameras), -np.inf)
    (album.folder / "pictures").mkdir(exist_ok=True)
    sources = [_frames(album, camera, clip) for camera in range(len(album.cameras))]
    for time, camera, number, decoded in merge(*sources):
        if allowance.left <= 0 and len(found) >= len(album.cameras):
            break
        if time >= resting[camera]:
            picture = Picture(camera, number, time, clip, album.path_of(camera, number))
            pictures.write(picture.path, shrunk(decoded.rgb(), MOST_AREA))
            found.append((picture, detect(picture, picture.read())))
            if not (found[-1][1].score >= HIGH_SCORE / 2).any():
                resting[camera] = time + keyframes.LONGEST_GAP - keyframes.USUAL_GAP / 2
    frames = album.by_camera(((p, Frames([p.frame], [p.time], [True])) for p, _ in found), Frames)  # type: ignore[arg-type]
    album.write("bodies", clip, frames=frames, bodies=album.by_camera(found, Detections))
    return len(found)


def _frames(album: Album, camera: int, clip: Clip) -> Iterator[tuple[float, int, int, Decoded]]:
    source = album.cameras[camera]
    start = clip.start - source.offset
    frames = footage_of(source).between(start, start + clips.SECONDS, keyframes.USUAL_GAP)
    for place, frame in enumerate(frames):
        yield frame.time + source.offset, camera, clip.number * IN_A_CLIP + place, frame


def scanned(models: Perception, frame: Frame, only_finer: bool = False) -> Detections:
    """The search of the whole picture, as fine as that of a run on video."""
    return models.heads(frame, finest_head_in(frame.rgb[..., 0].size), None, only_finer)


def looks(
    album: Album, clip: Clip, people: list[People], models: Perception, allowance: Allowance
) -> None:
    """Everyone's pose and every head, and now and then the finer search for small heads."""
    poses: list[tuple[Picture, Poses]] = []
    heads: list[tuple[Picture, Detections]] = []
    for picture in album.by_clip.get(clip.number, []):
        if allowance.left <= 0 and len(poses) >= len(album.cameras):
            break
        frame, rows = picture.read(), picture.among(people)
        authors = Authors(*np.array([[frame.number], [frame.time], [By.GENERAL]]))
        seen = Detected(authors, models.detect([frame]))
        found, in_crops = Eyes(models, None, seen).look(
            frame, Tracks.of(rows[rows.accepted | (rows.person > 0)].columns())
        )
        finer = [] if picture.frame % _FINER_GAP else [scanned(models, frame, only_finer=True)]
        poses.append((picture, found))
        heads.append((picture, Detections.join([seen.found.heads, in_crops, *finer])))
    frames = album.by_camera(((p, p.among(album.keyframes)) for p, _ in poses), Frames)
    seen_heads, seen_poses = album.by_camera(heads, Detections), album.by_camera(poses, Poses)
    album.write("looks", clip, frames=frames, poses=seen_poses, heads=seen_heads)
