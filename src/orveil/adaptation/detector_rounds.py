"""Self-training rounds of the body detector: detect, track, associate, fine-tune, repeat."""

from dataclasses import replace
from functools import cached_property, partial
from uuid import uuid4

import numpy as np
import torch
from torch import Tensor

from orveil.adaptation import pseudo_labels, training_data
from orveil.adaptation.frame_dataset import SampledFrame
from orveil.adaptation.schedules import TimeLimit
from orveil.adaptation.trainer import LossFn, TrainingSession
from orveil.adaptation.training_data import CopyPaste, Example, ReplaySampler
from orveil.adaptation.tune_detector import TUNABLE_TYPES, ImageSource, TunableDetector
from orveil.adaptation.tune_network import TunableNetwork
from orveil.adaptation.validation import Coverage
from orveil.core.labels import TrainingLabels, unknown_points
from orveil.core.protocols import Frame
from orveil.core.tables import HIGH_SCORE, Detections, People
from orveil.io.media import pictures
from orveil.models import catalogue, selection
from orveil.models.general import GeneralModels, filter_bodies

_MAX_VAL_FRAMES = 120
_MAX_PASTED = 9  # people
_COPY_PASTE_SHARE = 0.6  # of the training time, during which new copy-paste images are made
_TRAINING_SHARE = 0.85  # of a round's time; the rest is for labelling again


def round_names(count: int) -> list[str]:
    return [f"detector, round {number + 1}" for number in range(count)]


def image_source(example: Example) -> ImageSource:
    return str(example.path), example.rgb


class DetectorRounds:
    """Runs the rounds. `people` has the latest pseudo labels, and `tuned` the detector if kept."""

    def __init__(self, session: TrainingSession, models: GeneralModels) -> None:
        self._session, self._models = session, models
        located, device = models.located["bodies"], torch.device(models.engine.device)
        cache = session.checkpoint_dir.path / "features" if session.recipe.frozen else None
        self._device_and_cache = device, cache
        self.detector: TunableDetector | TunableNetwork | None = None
        self.tuned: TunableDetector | TunableNetwork | None = None
        self._spec, self._tuned_spec = located.model, selection.tuned_detector_spec(located.path)
        self._crowded: list[Example] = []
        if located.model.built_in:
            self.detector, self._tuned_spec = self.network, located.model
        elif located.is_trainable and selection.model_type(located.path) in TUNABLE_TYPES:
            self.detector = TunableDetector(located.path, device, cache)

    @cached_property
    def network(self) -> TunableNetwork:
        """The built-in network, which is also the detector unless the user named another."""
        heads, features = self._models.located["heads"], self._models.located["features"]
        return TunableNetwork(heads.path, features.path, *self._device_and_cache)

    def detect(self, sample: SampledFrame, frame: Frame) -> Detections:
        if not self.detector:
            found = self._models.detect_bodies(frame)
            assert found is not None
            return found
        source = image_source(Example(sample.path))
        return filter_bodies(frame, *self.detector(source), self._spec)

    def label_initial(self) -> None:
        """Samples the frames, and labels them with the detector before any fine-tuning."""
        session, dataset = self._session, self._session.dataset
        if "bodies" not in session.checkpoint_dir.state.finished:
            limit = session.budget.begin_phase("bodies")
            count = len(list(dataset.folder.glob("pictures/*")))
            session.progress.begin("Finding bodies", len(dataset.planned))
            for clip, clip_limit in pseudo_labels.schedule_clips(dataset.planned, limit):
                if not dataset.has("bodies", clip) and count < session.recipe.max_frames:
                    count += pseudo_labels.collect_bodies(dataset, clip, self.detect, clip_limit)
                    session.save()
                session.progress.advance()
            session.checkpoint_dir.state.finished.add("bodies")
        self._label(dataset.read("bodies", "bodies", Detections))
        self._reference = self.people

    def _label(self, found: list[Detections]) -> None:
        session, start = self._session, self._session.budget.spent()
        result = pseudo_labels.track_and_associate(session.dataset, found, session.progress)
        self.people: list[People] = result[0]
        self.notices = result[1]
        self._labelling_seconds = session.budget.spent() - start

    def run_round(self, name: str) -> bool:
        """Fine-tunes the detector and labels again. Returns whether the round was kept."""
        session, dataset, detector = self._session, self._session.dataset, self.detector
        state = session.checkpoint_dir.state
        # Once the crop pass has begun, its labels must not change, even if a rerun has more time.
        if not detector or ("looks" in state.begun and name not in state.checks):
            return False
        examples = list(map(self._make_example, session.train_split(dataset.samples)))
        phase = session.budget.begin_phase(name)
        limit = replace(phase, seconds=_TRAINING_SHARE * phase.seconds)
        limit = limit.shorten(self._labelling_seconds)
        params, old_spec = session.recipe.detector, self._spec

        loss = partial(self._make_loss, detector, examples)
        validators = partial(self._validate, old_spec), partial(self._validate, self._tuned_spec)
        if not session.train_and_validate(
            name, detector.model, loss, params, len(examples), limit, *validators
        ):
            self._spec = old_spec
            return False
        self.tuned, self._spec = detector, self._tuned_spec
        samples = session.progress.through("Finding bodies again", dataset.samples)
        found = ((sample, self.detect(sample, sample.read())) for sample in samples)
        self._label(dataset.group_by_camera(found, Detections))
        return True

    def _make_example(self, sample: SampledFrame) -> Example:
        bodies = pseudo_labels.label_bodies(sample.select_rows(self.people))
        labels = TrainingLabels(bodies, points=unknown_points(len(bodies.sure)))
        example = Example(sample.path, labels, sample.setting)
        return self._session.reviewer_labels.apply(sample, example)

    def _make_loss(
        self, detector: TunableDetector | TunableNetwork, train_set: list[Example], limit: TimeLimit
    ) -> LossFn:
        """Builds the loss. A copy-paste image costs more than a step, so they are reused."""
        session, size = self._session, self._session.recipe.detector.batch
        copy_paste = CopyPaste(train_set)
        sampler = ReplaySampler(train_set, [e for e in session.replay if e.labels.bodies.labelled])
        fresh = limit.take_share(_COPY_PASTE_SHARE)

        def batch_loss(examples: list[Example]) -> Tensor:
            sources = list(map(image_source, examples))
            return detector.loss(sources, [e.labels.bodies for e in examples])

        def loss(rng: np.random.Generator) -> Tensor:
            examples = sampler.sample(size, rng)
            if examples[0].setting is None:  # from the replay set
                return batch_loss(examples)
            if fresh.remaining > 0 and len(self._crowded) < session.recipe.max_frames:
                base = train_set[rng.integers(len(train_set))]
                rgb, labels = copy_paste.augment(base, _MAX_PASTED, rng)
                path = session.dataset.image_path(-1, uuid4().int)
                pictures.write(path, training_data.jitter_colour(rgb, rng))
                self._crowded.append(Example(path, labels))
                examples[-1] = self._crowded[-1]
            reused = min(size // 2, len(self._crowded))
            examples[:reused] = ReplaySampler(self._crowded, []).sample(reused, rng)
            return batch_loss(examples)

        return loss

    def _validate(self, spec: catalogue.ModelSpec) -> Coverage:
        self._spec, parts = spec, []
        for sample in self._session.val_split(self._session.dataset.samples, _MAX_VAL_FRAMES):
            found = self.detect(sample, sample.read())
            labels = pseudo_labels.label_bodies(sample.select_rows(self._reference))
            parts.append(Coverage.measure(found.box[found.score >= HIGH_SCORE], labels))
        return Coverage.total(parts)
