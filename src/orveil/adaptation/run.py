"""`orveil adapt`: the paper's self-training, within a budget of time.

clips -> bodies -> track, join -> fine-tune -+-> close look -+-> heads, pose
           ^------------ rounds -------------+               +-> student
"""

import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import numpy as np
from safetensors.torch import save_file
from torch import nn

from orveil.adaptation import clips, decoders, report, workshop
from orveil.adaptation.album import Album
from orveil.adaptation.budget import Budget
from orveil.adaptation.examples import Example
from orveil.adaptation.lessons import Lessons
from orveil.adaptation.request import Request
from orveil.adaptation.rounds import Rounds
from orveil.adaptation.schedules import COURSES
from orveil.adaptation.sitting import Sitting
from orveil.core.progress import Progress
from orveil.core.tables import Origin, People
from orveil.media.footage import footage_of
from orveil.models import selection
from orveil.models.general import GeneralModels
from orveil.models.students import kinds
from orveil.site import landmarks, stored
from orveil.views.sampling import spread
from orveil.work.folder import result_key

log = logging.getLogger("orveil")

_LEAST_BODIES = 10
_VIEW_PICTURES = 40


def adapt(request: Request, progress: Progress) -> stored.Manifest:
    models = GeneralModels(request.detector, request.pose, request.device)
    start = selection.student(request.student)
    kind, networks = kinds.kind_in(start.path), models.networks  # now, so that a bad file shows
    student = kinds.load(kind, start.path, models.device, whole=False)
    for notice in models.notices:
        log.warning("%s", notice)
    with seated(request, models, progress) as sitting:
        rounds = Rounds(sitting, models)
        rounds.begin()
        _check_people(rounds.people, sitting.album)
        for name in round_names(request.training.rounds):
            if not rounds.repeat(name):
                break
        lessons = Lessons(sitting, models, rounds.people)
        tuned = {
            file: decoder
            for file, name, subject, decoder, plan in (
                (
                    stored.HEADS,
                    "heads",
                    decoders.HEADS,
                    networks.head_decoder,
                    sitting.course.heads,
                ),
                (
                    stored.KEYPOINTS,
                    "pose",
                    decoders.POSE,
                    networks.keypoint_decoder,
                    sitting.course.pose,
                ),
            )
            if lessons.decoder(name, subject, decoder, plan)
        }
        record = lessons.student(student, kind)

        checks = list(sitting.workshop.ledger.checks.values())
        if not any(check.kept for check in checks) and (request.output / stored.MANIFEST).exists():
            raise workshop.NothingToLearnError(
                f"{request.output}: left as it was, since no model got better. Give more --minutes."
            )

        with stored.written_whole(request.output) as folder:
            if rounds.tuned:
                rounds.tuned.save(folder / stored.DETECTOR)
            if record:
                student.save(folder / stored.STUDENT)
            for file, decoder in tuned.items():
                _save(decoder, folder / file)
            landmarks.save(_views(lessons.taught), folder / stored.LANDMARKS)
            notices = [*rounds.notices, *_shortfalls(checks, rounds, request.training.rounds)]
            facts = _facts(sitting, rounds.people, lessons.taught)
            (folder / stored.REPORT).write_text(report.page(facts, checks, notices), "utf-8")
            manifest = stored.Manifest(
                orveil=version("orveil"),
                teachers=models.models | {"student": start.record()},
                student=record,
                checks=checks,
                notices=notices,
                files=stored.hashes(folder),
            )
            (folder / stored.MANIFEST).write_text(manifest.model_dump_json(indent=1), "utf-8")
    for notice in notices:
        log.warning("%s", notice)
    return manifest


def round_names(count: int) -> list[str]:
    return [f"detector, round {number + 1}" for number in range(count)]


@contextmanager
def seated(request: Request, models: GeneralModels, progress: Progress) -> Iterator[Sitting]:
    """With the clips chosen. The minutes are no part of the key, so a rerun may have more."""
    cameras, training = request.cameras, request.training
    files = [*(f for camera in cameras for f in footage_of(camera).files()), *request.replay_files]
    key = result_key(
        [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files],
        [camera.model_dump(include={"stream", "fps", "offset"}) for camera in cameras],
        [record.sha256 for record in models.models.values()],
        (
            training.rounds,
            training.schedule,
            request.student,
            str(models.device),
            version("orveil"),
        ),
    )
    rounds = dict.fromkeys(round_names(training.rounds), 28 / max(training.rounds, 1))
    shares = {"clips": 3, "bodies": 16, **rounds, "looks": 20, "heads": 4, "pose": 3, "student": 26}
    with workshop.opened(request.work, key) as shop:
        ledger = shop.ledger
        budget = Budget(
            training.budget, shares, ledger.spent + request.seconds_so_far(), ledger.begun
        )
        ledger.clips = ledger.clips or clips.chosen(
            cameras, request.clips, budget.phase("clips"), progress
        )
        album, replay = (
            Album(shop.path, cameras, ledger.clips),
            [Example(*one) for one in request.replay],
        )
        sitting = Sitting(shop, album, budget, COURSES[training.schedule], replay, progress)
        sitting.save()
        yield sitting


def _check_people(people: list[People], album: Album) -> None:
    found = sum(int((rows.origin == Origin.DETECTED).sum()) for rows in people)
    if found < _LEAST_BODIES or not any(clip.held_back for clip in album.clips):
        raise workshop.NothingToLearnError(
            f"{album.cameras[0].path}: hardly any people were found in what was sampled. Give at "
            f"least {clips.LEAST_SECONDS:g} s of footage with people in it, or more --minutes."
        )


def _save(decoder: nn.Module, path: Path) -> None:
    save_file({name: value.contiguous() for name, value in decoder.state_dict().items()}, path)


def _views(taught: list[Example]) -> list[landmarks.View]:
    """One for each camera in each light, if any head was taught there."""
    by_setting = defaultdict(list)
    for example in taught:
        by_setting[example.setting].append(example)
    return [
        landmarks.of([own[n].frame().rgb for n in spread(np.arange(len(own)), _VIEW_PICTURES)])
        for own in by_setting.values()
        if any(len(example.labels.heads.sure) for example in own)
    ]


def _shortfalls(checks: list[stored.Check], rounds: Rounds, wanted: int) -> Iterator[str]:
    if not rounds.detector:
        yield "This detector cannot be fine-tuned. It taught the student as it is."
    names = [*round_names(wanted)[: bool(rounds.detector)], "heads", "pose", "student"]
    if skipped := [name for name in names if name not in {check.name for check in checks}]:
        yield f"Not trained, for want of time or of sure labels: {'; '.join(skipped)}."
    if worse := [check.name for check in checks if not check.kept]:
        yield f"Not kept, having fallen short on held-back footage: {'; '.join(worse)}."
    if not any(check.kept for check in checks if check.name == "student"):
        yield "The site has no student, so it is no faster. Give more --minutes, or more footage."


def _facts(sitting: Sitting, people: list[People], taught: list[Example]) -> dict[str, str]:
    album = sitting.album
    origins = np.bincount(
        np.concatenate([rows.origin[rows.accepted] for rows in people]), minlength=4
    )
    held_back = sum(picture.clip.held_back for picture in album.pictures)
    lights = [len({clip.light for clip in own}) for own in (album.clips, album.planned)]
    heads = sum(len(example.labels.heads.sure) for example in taught)
    return {
        "Pictures": f"{len(album.pictures)} of {len(album.cameras)} cameras; {held_back} held back",
        "States of the lighting": "{} sampled, of {} seen".format(*lights),
        "Bodies, model-labelled": "{} detected, {} recovered by tracking, {} filled in, {} "
        "recovered across views".format(*origins),
        "Heads, model-labelled": f"{heads}; {sum(len(e.hard) for e in taught)} carried by tracking",
        "Replay set": f"{len(sitting.replay)} pictures" if sitting.replay else "none",
        "Minutes": f"{sitting.budget.spent() / 60:.1f}",
    }
