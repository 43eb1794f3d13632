"""`orveil adapt`: the paper's self-training, within a time budget.

clips -> bodies -> track, associate -> fine-tune -+-> poses, heads -+-> the network's heads and pose
           ^--------------- rounds ---------------+                 +-> student
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version

import torch

from orveil.adaptation import checkpoints, frame_dataset
from orveil.adaptation.detector_rounds import DetectorRounds, round_names
from orveil.adaptation.distillation import HEADS_AND_POSE, Distillation, estimate_student_seconds
from orveil.adaptation.frame_dataset import MIN_FOOTAGE_SECONDS, FrameDataset
from orveil.adaptation.request import AdaptRequest
from orveil.adaptation.reviewer_labels import ReviewerLabels
from orveil.adaptation.schedules import RECIPES, TimeBudget
from orveil.adaptation.site_export import AdaptedModels, write_site
from orveil.adaptation.trainer import TrainingSession
from orveil.adaptation.training_data import Example
from orveil.core.progress import Progress
from orveil.core.tables import Origin, People
from orveil.io.media.footage import open_footage
from orveil.models import selection, site_store
from orveil.models.general import GeneralModels
from orveil.models.students import registry
from orveil.store.work_folder import result_key

log = logging.getLogger("orveil")

_MIN_BODIES = 10


def adapt(request: AdaptRequest, progress: Progress) -> site_store.SiteManifest:
    """Trains the models on the request's footage, and writes them as a site."""
    models = GeneralModels(request.models.detector, request.models.pose, request.models.device)
    initial = selection.select_student(request.student)
    kind, _ = registry.read_kind(initial.path), models.networks  # now, so that a bad file shows
    device = torch.device(models.engine.device)
    student = registry.load_student(kind, initial.path, device, whole=False)
    for notice in models.notices:
        log.warning("%s", notice)
    with open_session(request, models, progress) as session:
        rounds = DetectorRounds(session, models)
        rounds.label_initial()
        _check_people(rounds.people, session.dataset)
        needed = estimate_student_seconds(student, session.recipe.student.batch)
        for number, name in enumerate(round_names(request.training.rounds)):
            optional = number > 0 and name not in session.checkpoint_dir.state.begun
            too_late = optional and session.budget.last_phase_seconds(name) < needed
            if too_late or not rounds.run_round(name):
                break
        distillation = Distillation(session, models, rounds.people)
        adapted = AdaptedModels(rounds, distillation.train_set, distillation.val_set)
        if distillation.train_heads_and_pose(rounds.network) or rounds.tuned is rounds.network:
            adapted.network = rounds.network
        if record := distillation.train_student(student, kind):
            adapted.student = student, record
        teachers = models.models | {"student": initial.record()}
        manifest = write_site(adapted, session, request, teachers)
    for notice in manifest.notices:
        log.warning("%s", notice)
    return manifest


@contextmanager
def open_session(
    request: AdaptRequest, models: GeneralModels, progress: Progress
) -> Iterator[TrainingSession]:
    """Opens a session with its clips chosen. The key omits the minutes, so a rerun may add some."""
    cameras, training = request.cameras, request.training
    files = [f for camera in cameras for f in open_footage(camera).files()] + request.replay_files
    key = result_key(
        [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files],
        [camera.model_dump(include={"stream", "fps", "offset", "tile"}) for camera in cameras],
        [record.sha256 for record in models.models.values()],
        training.model_dump(exclude={"minutes"}),
        (request.student, models.engine.device, version("orveil")),
        [item.key for item in request.corrections],
    )
    rounds = dict.fromkeys(round_names(training.rounds), 18 / max(training.rounds, 1))
    shares = {"clips": 3, "bodies": 20, **rounds, "looks": 20, HEADS_AND_POSE: 9, "student": 30}
    with checkpoints.open_checkpoint_dir(request.work, key) as directory:
        state = directory.state
        budget = TimeBudget(training.budget, shares, state.spent + request.elapsed(), state.begun)
        state.clips = state.clips or frame_dataset.select_clips(
            cameras, request.clips, budget.begin_phase("clips"), progress
        )
        dataset = FrameDataset(directory.path, cameras, state.clips)
        replay = [Example(*item) for item in request.replay]
        reviewed = ReviewerLabels.load(request.corrections, dataset, training.budget, progress)
        recipe = RECIPES[training.schedule]
        session = TrainingSession(directory, dataset, budget, recipe, replay, progress, reviewed)
        session.save()
        yield session


def _check_people(people: list[People], dataset: FrameDataset) -> None:
    found = sum(int((rows.origin == Origin.DETECTED).sum()) for rows in people)
    if found < _MIN_BODIES or not any(clip.held_back for clip in dataset.clips):
        raise checkpoints.NothingToLearnError(
            f"{dataset.cameras[0].path}: hardly any people were found in what was sampled. Give at "
            f"least {MIN_FOOTAGE_SECONDS:g} s of footage with people in it, or more --minutes."
        )
