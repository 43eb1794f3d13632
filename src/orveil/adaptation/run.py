"""`orveil adapt`: the paper's self-training, within a budget of time.

clips -> bodies -> track, join -> fine-tune -+-> poses, heads -+-> the network's heads and pose
           ^------------ rounds -------------+                 +-> student
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version

import torch

from orveil.adaptation import clips, workshop
from orveil.adaptation.advice import Advice
from orveil.adaptation.album import Album
from orveil.adaptation.budget import Budget
from orveil.adaptation.examples import Example
from orveil.adaptation.lessons import HEADS_AND_POSE, Lessons
from orveil.adaptation.packing import Parts, packed
from orveil.adaptation.request import Request
from orveil.adaptation.rounds import Rounds, round_names
from orveil.adaptation.schedules import COURSES
from orveil.adaptation.sitting import Sitting
from orveil.adaptation.student import seconds_needed
from orveil.core.progress import Progress
from orveil.core.tables import Origin, People
from orveil.media.footage import footage_of
from orveil.models import selection
from orveil.models.general import GeneralModels
from orveil.models.students import kinds
from orveil.site import stored
from orveil.work.folder import result_key

log = logging.getLogger("orveil")

_LEAST_BODIES = 10


def adapt(request: Request, progress: Progress) -> stored.Manifest:
    models = GeneralModels(request.detector, request.pose, request.device)
    start = selection.student(request.student)
    kind, _ = kinds.kind_in(start.path), models.networks  # now, so that a bad file shows
    device = torch.device(models.engine.device)
    student = kinds.load(kind, start.path, device, whole=False)
    for notice in models.notices:
        log.warning("%s", notice)
    with seated(request, models, progress) as sitting:
        rounds = Rounds(sitting, models)
        rounds.begin()
        _check_people(rounds.people, sitting.album)
        needed = seconds_needed(student, sitting.course.student.batch)
        for number, name in enumerate(round_names(request.training.rounds)):
            optional = number > 0 and name not in sitting.workshop.ledger.begun
            if (optional and sitting.budget.in_store(name) < needed) or not rounds.repeat(name):
                break
        lessons = Lessons(sitting, models, rounds.people)
        parts = Parts(rounds, lessons.taught, lessons.held_back)
        if lessons.heads_and_pose(rounds.network) or rounds.tuned is rounds.network:
            parts.network = rounds.network
        if record := lessons.student(student, kind):
            parts.student = student, record
        manifest = packed(parts, sitting, request, models.models | {"student": start.record()})
    for notice in manifest.notices:
        log.warning("%s", notice)
    return manifest


@contextmanager
def seated(request: Request, models: GeneralModels, progress: Progress) -> Iterator[Sitting]:
    """With the clips chosen. The minutes are no part of the key, so a rerun may have more."""
    cameras, training = request.cameras, request.training
    files = [*(f for camera in cameras for f in footage_of(camera).files()), *request.replay_files]
    key = result_key(
        [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files],
        [camera.model_dump(include={"stream", "fps", "offset", "tile"}) for camera in cameras],
        [record.sha256 for record in models.models.values()],
        training.model_dump(exclude={"minutes"}),
        (request.student, models.engine.device, version("orveil")),
        [one.key for one in request.corrections],
    )
    rounds = dict.fromkeys(round_names(training.rounds), 18 / max(training.rounds, 1))
    shares = {"clips": 3, "bodies": 20, **rounds, "looks": 20, HEADS_AND_POSE: 9, "student": 30}
    with workshop.opened(request.work, key) as shop:
        ledger = shop.ledger
        budget = Budget(
            training.budget, shares, ledger.spent + request.seconds_so_far(), ledger.begun
        )
        ledger.clips = ledger.clips or clips.chosen(
            cameras, request.clips, budget.phase("clips"), progress
        )
        album = Album(shop.path, cameras, ledger.clips)
        replay = [Example(*one) for one in request.replay]
        advice = Advice.of(request.corrections, album, training.budget, progress)
        course = COURSES[training.schedule]
        sitting = Sitting(shop, album, budget, course, replay, progress, advice)
        sitting.save()
        yield sitting


def _check_people(people: list[People], album: Album) -> None:
    found = sum(int((rows.origin == Origin.DETECTED).sum()) for rows in people)
    if found < _LEAST_BODIES or not any(clip.held_back for clip in album.clips):
        raise workshop.NothingToLearnError(
            f"{album.cameras[0].path}: hardly any people were found in what was sampled. Give at "
            f"least {clips.LEAST_SECONDS:g} s of footage with people in it, or more --minutes."
        )
