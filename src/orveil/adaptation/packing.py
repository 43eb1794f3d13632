"""Writes what was learned as a site."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version

import numpy as np

from orveil.adaptation import quantizing, report, workshop
from orveil.adaptation.detector import Tunable
from orveil.adaptation.examples import Example
from orveil.adaptation.lessons import HEADS_AND_POSE
from orveil.adaptation.network import TunableNetwork
from orveil.adaptation.request import Request
from orveil.adaptation.rounds import Rounds, round_names
from orveil.adaptation.sitting import Sitting
from orveil.core.records import ModelRecord
from orveil.core.tables import People
from orveil.models.students.glance import RESNET
from orveil.models.students.student import Student
from orveil.site import landmarks, stored
from orveil.views.sampling import spread

_VIEW_PICTURES = 40


@dataclass
class Parts:
    """The models that were kept."""

    rounds: Rounds
    taught: list[Example]
    held_back: list[Example]
    network: TunableNetwork | None = None
    student: tuple[Student, stored.StudentRecord] | None = None


def packed(
    parts: Parts, sitting: Sitting, request: Request, teachers: dict[str, ModelRecord]
) -> stored.Manifest:
    rounds, checks = parts.rounds, list(sitting.workshop.ledger.checks.values())
    if not any(check.kept for check in checks) and (request.output / stored.MANIFEST).exists():
        raise workshop.NothingToLearnError(
            f"{request.output}: left as it was, since no model got better. Give more --minutes."
        )
    notices = [*rounds.notices, *_shortfalls(checks, rounds, request.training.rounds)]
    with stored.written_whole(request.output) as folder:
        if isinstance(rounds.tuned, Tunable):
            rounds.tuned.save(folder / stored.DETECTOR)
        if parts.student:
            student, record = parts.student
            student.save(folder / stored.STUDENT)
            if record.kind == RESNET and not quantizing.add_int8(
                folder, student, record, parts.taught, parts.held_back
            ):
                notices.append("The student falls short as int8, so on a CPU it is slower.")
        if parts.network:
            parts.network.save(folder / stored.NETWORK)
        landmarks.save(_views(parts.taught), folder / stored.LANDMARKS)
        facts = _facts(sitting, rounds.people, parts.taught)
        (folder / stored.REPORT).write_text(report.page(facts, checks, notices), "utf-8")
        manifest = stored.Manifest(
            orveil=version("orveil"),
            teachers=teachers,
            student=parts.student[1] if parts.student else None,
            checks=checks,
            notices=notices,
            files=stored.hashes(folder),
        )
        (folder / stored.MANIFEST).write_text(manifest.model_dump_json(indent=1), "utf-8")
    return manifest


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
    detector = round_names(wanted) if rounds.detector else []
    kept = sum(check.kept for check in checks if check.name in detector)
    names = [*detector[: kept + 1], HEADS_AND_POSE, "student"]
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
        "Corrections": sitting.advice.summary,
        "Replay set": f"{len(sitting.replay)} pictures" if sitting.replay else "none",
        "Minutes": f"{sitting.budget.spent() / 60:.1f}",
    }
