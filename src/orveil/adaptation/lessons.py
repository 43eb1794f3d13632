"""What follows the detector's rounds: poses and heads, their fine-tuning, and the student."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from orveil.adaptation import gathering, network, student
from orveil.adaptation.album import Picture
from orveil.adaptation.budget import Allowance
from orveil.adaptation.coverage import Coverage
from orveil.adaptation.examples import Example, Mix
from orveil.adaptation.fitting import Loss
from orveil.adaptation.pseudo_labels import Looked
from orveil.adaptation.sitting import Sitting
from orveil.core.tables import COVERED_HEAD, HIGH_SCORE, People
from orveil.models.general import GeneralModels
from orveil.models.students.student import Student
from orveil.site.stored import StudentRecord

HEADS_AND_POSE = "heads and pose"
_FRESH = 0.6  # of the network's time goes to new variations
# Of the heads: the least that a student must notice, and what is enough whatever the network
# does. That one helped to make the labels, and is checked on a few pictures, so often scores 100%.
_STUDENT_BAR = (0.9, 0.95)
_CHECKED_BATCHES, _CHECKED_PICTURES, _LARGE_PICTURES = 10, 100, 12
_SECONDS_PER_CHECK = 6.0  # of a phase, that pay for one batch or picture of a large model's check


class Lessons:
    def __init__(self, sitting: Sitting, models: GeneralModels, people: list[People]) -> None:
        self._sitting, self._models, album = sitting, models, sitting.album
        if "looks" not in sitting.workshop.ledger.finished:
            sitting.progress.begin("Looking closely", len(album.clips))
            for clip, own in gathering.turns(album.clips, sitting.budget.phase("looks")):
                if not album.has("looks", clip):
                    gathering.looks(album, clip, people, models, own)
                    sitting.save()
                sitting.progress.advance()
            sitting.workshop.ledger.finished.add("looks")
        looked = Looked.of(album)

        def example(picture: Picture) -> Example:
            labels = looked.labels(picture, picture.among(people))
            plain = Example(picture.path, labels, picture.setting, looked.carried(picture))
            return sitting.advice.heeded(picture, plain)

        pictures = list(filter(looked.has, album.pictures))
        self.taught = list(map(example, sitting.taught(pictures)))
        self.with_corrected = sitting.advice.mixed_into(self.taught)
        self.held_back = list(map(example, sitting.held_back(pictures, _CHECKED_PICTURES)))

    def heads_and_pose(self, tunable: network.TunableNetwork) -> bool:
        sitting, name, plan = self._sitting, HEADS_AND_POSE, self._sitting.course.heads
        own, replay, held_back = (
            list(filter(network.suits, examples))
            for examples in (self.with_corrected, sitting.replay, self.held_back)
        )
        allowance, rng = sitting.budget.phase(name), np.random.default_rng(0)
        count = int(np.clip(allowance.seconds / _SECONDS_PER_CHECK, 1, _CHECKED_BATCHES))

        @cache
        def batches() -> list[network.Batch]:
            drawn = (Mix(held_back, []).draw(plan.batch, rng) for _ in range(count))
            return [tunable.batch(*network.windows(some, rng)) for some in drawn]

        def coverage() -> Coverage:
            return Coverage.summed(map(tunable.coverage, batches()))

        def loss(own_time: Allowance) -> Loss:
            fresh = own_time.part(_FRESH if sitting.course.frozen else 1)
            return network.loss_of(tunable, Mix(own, replay), plan.batch, fresh)

        examples = sum(len(e.labels.points) + 1 for e in own) * bool(held_back)
        return sitting.improved(
            name, tunable.model, loss, plan, examples, allowance, coverage, coverage
        )

    def student(self, model: Student, kind: str) -> StudentRecord | None:
        sitting, plan = self._sitting, self._sitting.course.student
        peopled = [example for example in self.held_back if len(example.labels.heads.sure)]
        if not (peopled and any(len(example.labels.heads.sure) for example in self.taught)):
            return None
        area, allowance = student.input_area(self.taught), sitting.budget.phase("student")
        replay = [e for e in sitting.replay if e.labels.bodies.labelled and e.labels.heads.labelled]
        if sitting.course.frozen:
            model.freeze_early_layers()
        count = int(np.clip(allowance.seconds / _SECONDS_PER_CHECK / 3, 2, _LARGE_PICTURES))
        judged = cache(lambda: student.judged(model.eval(), self.held_back, area))
        kept = sitting.improved(
            "student",
            model.train(),
            lambda _: student.loss_of(model, Mix(self.with_corrected, replay), plan.batch, area),
            plan,
            len(self.with_corrected),
            allowance,
            lambda: self._of_the_network(peopled[:: -(-len(peopled) // count)]),
            lambda: judged()[1],
            *_STUDENT_BAR,
        )
        return StudentRecord(kind=kind, area=area, highs=judged()[0]) if kept else None

    def _of_the_network(self, examples: Sequence[Example]) -> Coverage:
        parts = []
        for example in examples:
            heads = gathering.scanned(self._models, example.frame())
            found, sure = (
                Coverage.of(heads.box[heads.score >= least], example.labels.heads)
                for least in (COVERED_HEAD, HIGH_SCORE)
            )
            parts.append(Coverage(found.found, sure.other, found.reference))
        return Coverage.summed(parts)
