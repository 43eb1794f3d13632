"""The detector's rounds: detect, track, recover across views, fine-tune, and again."""

from dataclasses import replace
from functools import cached_property, partial
from uuid import uuid4

import numpy as np
import torch
from torch import Tensor

from orveil.adaptation import augmenting, gathering, pseudo_labels
from orveil.adaptation.album import Picture
from orveil.adaptation.budget import Allowance
from orveil.adaptation.coverage import Coverage
from orveil.adaptation.crowding import Crowds
from orveil.adaptation.detector import TUNABLE, Source, Tunable
from orveil.adaptation.examples import Example, Mix
from orveil.adaptation.fitting import Loss
from orveil.adaptation.network import TunableNetwork
from orveil.adaptation.sitting import Sitting
from orveil.core.examples import Labels, unknown_points
from orveil.core.frame import Frame
from orveil.core.tables import HIGH_SCORE, Detections, People
from orveil.media import pictures as files
from orveil.models import catalogue, selection
from orveil.models.general import GeneralModels, bodies_among

_CHECKED = 120  # pictures
_MOST_ADDED = 9  # people
_FRESH = 0.6  # of the training's time, in which crowded pictures are made
_FOR_TRAINING = 0.85  # of a round's time. The rest is for the next labels


def round_names(count: int) -> list[str]:
    return [f"detector, round {number + 1}" for number in range(count)]


def source(example: Example) -> Source:
    return str(example.path), example.rgb


class Rounds:
    """`people`: the latest pseudo labels. `tuned`: the detector, once a round has been kept."""

    def __init__(self, sitting: Sitting, models: GeneralModels) -> None:
        self._sitting, self._models = sitting, models
        located, device = models.located["bodies"], torch.device(models.engine.device)
        cache = sitting.workshop.path / "features" if sitting.course.frozen else None
        self._on = device, cache
        self.detector: Tunable | TunableNetwork | None = None
        self.tuned: Tunable | TunableNetwork | None = None
        self._scale, self._tuned_scale = located.model, selection.tuned_from(located.path)
        self._crowded: list[Example] = []
        if located.model.built_in:
            self.detector, self._tuned_scale = self.network, located.model
        elif located.is_trainable and selection.model_type(located.path) in TUNABLE:
            self.detector = Tunable(located.path, device, cache)

    @cached_property
    def network(self) -> TunableNetwork:
        """The built-in one, which is the detector too unless the user named another."""
        located = self._models.located
        return TunableNetwork(located["heads"].path, located["features"].path, *self._on)

    def detect(self, picture: Picture, frame: Frame) -> Detections:
        if not self.detector:
            found = self._models.bodies(frame)
            assert found is not None
            return found
        return bodies_among(frame, *self.detector(source(Example(picture.path))), self._scale)

    def begin(self) -> None:
        """Gathers the pictures, and labels them with the detector as it is."""
        sitting, album = self._sitting, self._sitting.album
        if "bodies" not in sitting.workshop.ledger.finished:
            allowance = sitting.budget.phase("bodies")
            count = len(list(album.folder.glob("pictures/*")))
            sitting.progress.begin("Finding bodies", len(album.planned))
            for clip, own in gathering.turns(album.planned, allowance):
                if not album.has("bodies", clip) and count < sitting.course.most_pictures:
                    count += gathering.bodies(album, clip, self.detect, own)
                    sitting.save()
                sitting.progress.advance()
            sitting.workshop.ledger.finished.add("bodies")
        self._label(album.read("bodies", "bodies", Detections))
        self._reference = self.people

    def _label(self, found: list[Detections]) -> None:
        start = self._sitting.budget.spent()
        self.people: list[People]
        self.people, self.notices = pseudo_labels.people(
            self._sitting.album, found, self._sitting.progress
        )
        self._labelling_seconds = self._sitting.budget.spent() - start

    def repeat(self, name: str) -> bool:
        """One round. Returns whether it was kept."""
        sitting, album, detector = self._sitting, self._sitting.album, self.detector
        ledger = sitting.workshop.ledger
        # The poses are those of the labels as they stood, even if a rerun has more time.
        if not detector or ("looks" in ledger.begun and name not in ledger.checks):
            return False
        own = list(map(self._example, sitting.taught(album.pictures)))
        whole = sitting.budget.phase(name)
        allowance = replace(whole, seconds=_FOR_TRAINING * whole.seconds).less(
            self._labelling_seconds
        )
        plan, earlier = sitting.course.detector, self._scale

        loss = partial(self._loss, detector, own)
        checks = partial(self._coverage, earlier), partial(self._coverage, self._tuned_scale)
        if not sitting.improved(name, detector.model, loss, plan, len(own), allowance, *checks):
            self._scale = earlier
            return False
        self.tuned, self._scale = detector, self._tuned_scale
        pictures = sitting.progress.through("Finding bodies again", album.pictures)
        self._label(album.by_camera(((p, self.detect(p, p.read())) for p in pictures), Detections))
        return True

    def _example(self, picture: Picture) -> Example:
        marks = pseudo_labels.bodies(picture.among(self.people))
        labels = Labels(marks, points=unknown_points(len(marks.sure)))
        return self._sitting.advice.heeded(picture, Example(picture.path, labels, picture.setting))

    def _loss(
        self, detector: Tunable | TunableNetwork, own: list[Example], allowance: Allowance
    ) -> Loss:
        """A new crowded picture costs more than a whole step, so most of them come round again."""
        sitting, crowds, size = self._sitting, Crowds(own), self._sitting.course.detector.batch
        mix = Mix(own, [example for example in sitting.replay if example.labels.bodies.labelled])
        fresh = allowance.part(_FRESH)

        def of(examples: list[Example]) -> Tensor:
            return detector.loss(list(map(source, examples)), [e.labels.bodies for e in examples])

        def loss(rng: np.random.Generator) -> Tensor:
            examples = mix.draw(size, rng)
            if examples[0].setting is None:  # from the replay set
                return of(examples)
            if fresh.left > 0 and len(self._crowded) < sitting.course.most_pictures:
                rgb, labels = crowds.around(own[rng.integers(len(own))], _MOST_ADDED, rng)
                path = sitting.album.path_of(-1, uuid4().int)
                files.write(path, augmenting.recoloured(rgb, rng))
                self._crowded.append(Example(path, labels))
                examples[-1] = self._crowded[-1]
            again = min(size // 2, len(self._crowded))
            examples[:again] = Mix(self._crowded, []).draw(again, rng)
            return of(examples)

        return loss

    def _coverage(self, scale: catalogue.Model) -> Coverage:
        self._scale, parts = scale, []
        for picture in self._sitting.held_back(self._sitting.album.pictures, _CHECKED):
            found, marks = self.detect(picture, picture.read()), picture.among(self._reference)
            parts.append(
                Coverage.of(found.box[found.score >= HIGH_SCORE], pseudo_labels.bodies(marks))
            )
        return Coverage.summed(parts)
