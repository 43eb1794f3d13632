"""Hands the bodies in a work folder to other tools."""

from pathlib import Path

from orveil.core.files import written_whole
from orveil.core.instants import Watched
from orveil.core.tables import Frames, People, Tracks
from orveil.formats import mot
from orveil.release.output import refuse_if_released
from orveil.tracking import merging
from orveil.work.folder import WorkFolder
from orveil.work.results import Results


def export_mot(work: WorkFolder, folder: Path) -> None:
    views = work.finished_cameras()
    refuse_if_released(folder)
    for view in views:
        mot.check_free(folder / f"{view.camera.name}.txt")
    folder.mkdir(parents=True, exist_ok=True)
    for view in views:
        with written_whole(folder / f"{view.camera.name}.txt") as file:
            for chunk in range(view.timeline.chunks):
                file.write(mot.text(bodies_in_every_frame(view, chunk)).encode())


def bodies_in_every_frame(view: Results, chunk: int) -> Tracks:
    """The accepted ones. `track` is the person's id where the cameras were joined."""
    frames, window = view["frames"].read(chunk, "frames", Frames), view.around(chunk)
    if "people" in view:
        rows = view["people"].read(window, "people", People).by_person()
    else:
        rows = view["tracks"].read(window, "tracks", Tracks)
        if "forward" in view:
            bodies = merging.filled(rows, frames)
            return bodies[bodies.accepted & (view.chunk_at(bodies.time) == chunk)]
        rows = rows[rows.accepted]
    bodies = Watched(rows, view.keyframes(window)).at(frames.time)
    return Tracks.of(bodies.columns() | {"frame": frames.frame[bodies.frame]})
