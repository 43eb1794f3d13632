"""The data flow, from footage to everything that a render needs.

    frames -+-> bodies -> forward, backward -> tracks -> poses
            +-> heads

Every stage does only the chunks that the work folder lacks.
"""

from collections.abc import Sequence

from orveil.core.frame import Perception
from orveil.core.progress import Progress
from orveil.core.records import Camera
from orveil.core.settings import Analysis
from orveil.media.footage import fingerprint
from orveil.pipeline import indexing, looking, tracking
from orveil.work.folder import WorkFolder, result_key
from orveil.work.manifest import CameraWork


def analyse(
    work: WorkFolder,
    cameras: Sequence[Camera],
    perception: Perception,
    analysis: Analysis,
    progress: Progress,
) -> None:
    work.update(
        cameras=[
            _planned(work, camera, perception, analysis)
            for camera in progress.through("Hashing the sources", cameras)
        ],
        models=perception.models,
        analysis=analysis,
        notices=perception.notices,
    )
    views = work.cameras()
    indexing.index(views, analysis, progress)
    looking.find_bodies(views, perception, progress)
    looking.find_heads(views, perception, analysis, progress)
    tracking.track(views, progress)
    # Every camera's tracks are complete here, so this is where one camera can help another.
    looking.read_poses(views, perception, progress)


def _planned(
    work: WorkFolder, camera: Camera, perception: Perception, analysis: Analysis
) -> CameraWork:
    """Raise a stage's number when it would give other results, so that old ones are redone."""
    model = {role: (m.sha256, m.low, m.high) for role, m in perception.models.items()}
    head_model = model["features"], model["heads"]
    sha256 = fingerprint(camera)
    frames = result_key(1, sha256, camera.stream, camera.fps, indexing.all_keys(camera, analysis))
    bodies = result_key(1, frames, model["bodies"])
    passes = result_key(1, bodies)
    tracks = result_key(1, passes)
    results = {
        "frames": frames,
        "bodies": bodies,
        "heads": result_key(1, frames, head_model, float(analysis.smallest_head_in(camera))),
        "forward": passes,
        "backward": passes,
        "tracks": tracks,
        "poses": result_key(1, tracks, head_model, model["keypoints"]),
    }
    return CameraWork(
        camera=camera, nearby=work.way_to(camera.path), sha256=sha256, results=results
    )
