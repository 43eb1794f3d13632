"""Hands the bodies in a work folder to other tools."""

from pathlib import Path

from orveil.core.errors import InputError
from orveil.core.files import written_whole
from orveil.core.tables import Frames, Tracks
from orveil.formats import mot
from orveil.release.output import refuse_if_released
from orveil.tracking import merging
from orveil.work.folder import WorkFolder
from orveil.work.results import Results


def export_mot(work: WorkFolder, folder: Path) -> None:
    views = work.finished_cameras()
    refuse_if_released(folder)
    for view in views:
        if (path := folder / f"{view.camera.name}.txt").exists() and not mot.is_ours(path):
            raise InputError(f"{path}: in the way, and not an export. Move it, or change -o.")
    folder.mkdir(parents=True, exist_ok=True)
    for view in views:
        with written_whole(folder / f"{view.camera.name}.txt") as file:
            for chunk in range(view.timeline.chunks):
                file.write(mot.text(_bodies_in_every_frame(view, chunk)).encode())


def _bodies_in_every_frame(view: Results, chunk: int) -> Tracks:
    tracks = view["tracks"].read(view.around(chunk), "tracks", Tracks)
    bodies = merging.filled(tracks, view["frames"].read(chunk, "frames", Frames))
    return bodies[bodies.accepted & (view.chunk_at(bodies.time) == chunk)]
