"""Labels heads and poses, fine-tunes the teacher on them, and trains the student."""

import timeit
from collections.abc import Sequence
from functools import cache

import numpy as np
from torch import Tensor

from orveil.adaptation import pseudo_labels, training_data, tune_network
from orveil.adaptation.frame_dataset import SampledFrame
from orveil.adaptation.pseudo_labels import HeadPoseLabels
from orveil.adaptation.schedules import TimeLimit
from orveil.adaptation.trainer import LossFn, TrainingSession
from orveil.adaptation.training_data import CopyPaste, Example, ReplaySampler, cache_in_memory
from orveil.adaptation.validation import Coverage, find_best_threshold
from orveil.core import boxes
from orveil.core.settings import SCANNED_VIDEO_AREA
from orveil.core.tables import COVER_SCORE, HIGH_SCORE, People
from orveil.inference.head_search import KnownBoxes
from orveil.models import torch_ops
from orveil.models.general import GeneralModels
from orveil.models.site_store import StudentRecord
from orveil.models.students import predict
from orveil.models.students.base import Student

HEADS_AND_POSE = "heads and pose"

_CROP_SIZE = (192, 192)
_SMALL_HEAD_PIXELS = 13.0  # what the smaller heads should measure in the student's input
_MIN_INPUT_AREA = 320 * 240
_PERSON_CROP_SHARE = 0.85  # of the crops, which are centred near a person
_MAX_PASTED = 4  # people
_CACHE_AREA_FACTOR = 1.4  # leaves detail for the crops that are enlarged
_MIN_STUDENT_STEPS = 600  # with fewer, a student seldom passes validation
_NEW_BATCH_SHARE = 0.6  # of the network's training time, during which new batches are made
# The head recall that a student must reach, and the recall that is enough whatever the teacher's.
# The teacher helped to make the labels and is validated on few frames, so it often scores 100%.
_STUDENT_RECALL_BOUNDS = (0.9, 0.95)
_MAX_VAL_BATCHES, _MAX_VAL_FRAMES, _MAX_TEACHER_FRAMES = 10, 100, 12
_SECONDS_PER_CHECK = 6.0  # of a phase, for each batch or frame on which the teacher is validated


def estimate_student_seconds(student: Student, batch: int) -> float:
    """Estimates the student's training time here. A step costs twice the inference on its crops."""
    blank = np.zeros((*_CROP_SIZE, 3), np.uint8)
    seconds = min(timeit.repeat(lambda: student.predict(blank), number=1, repeat=3))
    return _MIN_STUDENT_STEPS * 2 * batch * seconds


def choose_input_area(examples: Sequence[Example]) -> float:
    """Returns the smallest input area that the site's heads allow, since cost grows with it."""
    by_setting = {example.setting: example for example in examples}
    sides = {setting: np.prod(e.rgb().shape[:2]) ** 0.5 for setting, e in by_setting.items()}
    shares = [boxes.sizes(e.labels.heads.sure).max(axis=1) / sides[e.setting] for e in examples]
    small = np.percentile(np.concatenate(shares), 10)
    area = (_SMALL_HEAD_PIXELS / small) ** 2
    return float(np.clip(area, _MIN_INPUT_AREA, SCANNED_VIDEO_AREA).round())


def make_student_loss(student: Student, sampler: ReplaySampler, size: int, area: float) -> LossFn:
    sampler = ReplaySampler(cache_in_memory(sampler.own, _CACHE_AREA_FACTOR * area), sampler.replay)
    copy_paste = CopyPaste(sampler.own)

    def loss(rng: np.random.Generator) -> Tensor:
        samples = []
        for example in sampler.sample(size, rng):
            rgb, labels = copy_paste.augment(example, _MAX_PASTED, rng)
            scale = (area / np.prod(rgb.shape[:2])) ** 0.5 * rng.lognormal(0, 0.17)
            centre = rng.random(2) * rgb.shape[1::-1]
            targets = np.vstack([labels.bodies.sure, labels.heads.sure])
            if len(targets) and rng.random() < _PERSON_CROP_SHARE:
                centre = boxes.centres(rng.choice(targets))
                centre = centre + rng.normal(0, 0.2, 2) * _CROP_SIZE / scale
            centre = training_data.clamp_centre(centre, _CROP_SIZE, scale, rgb)
            samples.append(training_data.random_crop(rgb, labels, centre, _CROP_SIZE, scale, rng))
        with torch_ops.autocast(student.device):
            return student.loss(np.stack([s[0] for s in samples]), [s[1] for s in samples])

    return loss


def validate_student(
    student: Student, val_set: Sequence[Example], area: float
) -> tuple[tuple[float, float], Coverage]:
    """Returns the raw body and head scores that count as high, and the head coverage at them."""
    frames = [example.frame() for example in val_set]
    outputs = [
        (predict.run_student(student.predict, f.rgb, area), e.labels)
        for f, e in zip(frames, val_set, strict=True)
    ]
    highs = (
        find_best_threshold((out.bodies, out.body_scores, true.bodies) for out, true in outputs),
        find_best_threshold((out.heads, out.head_scores, true.heads) for out, true in outputs),
    )
    parts = []
    for (output, labels), frame in zip(outputs, frames, strict=True):
        bodies, heads = predict.to_tables(output, frame, highs)
        found = KnownBoxes.from_student(bodies, heads).accounted_for(labels.heads.sure).sum()
        other = Coverage.measure(heads.box[heads.score >= HIGH_SCORE], labels.heads).other
        parts.append(Coverage(found, other, len(labels.heads.sure)))
    return highs, Coverage.total(parts)


class Distillation:
    """Runs the crop pass, builds the training and validation sets, and trains on them."""

    def __init__(
        self, session: TrainingSession, models: GeneralModels, people: list[People]
    ) -> None:
        self._session, self._models, dataset = session, models, session.dataset
        if "looks" not in session.checkpoint_dir.state.finished:
            session.progress.begin("Estimating poses", len(dataset.clips))
            limit = session.budget.begin_phase("looks")
            for clip, clip_limit in pseudo_labels.schedule_clips(dataset.clips, limit):
                if not dataset.has("looks", clip):
                    pseudo_labels.collect_poses_and_heads(dataset, clip, people, models, clip_limit)
                    session.save()
                session.progress.advance()
            session.checkpoint_dir.state.finished.add("looks")
        labelled = HeadPoseLabels.from_dataset(dataset)

        def make_example(sample: SampledFrame) -> Example:
            labels = labelled.labels(sample, sample.select_rows(people))
            uncorrected = Example(sample.path, labels, sample.setting, labelled.hard_heads(sample))
            return session.reviewer_labels.apply(sample, uncorrected)

        samples = list(filter(labelled.has, dataset.samples))
        self.train_set = list(map(make_example, session.train_split(samples)))
        self.with_corrected = session.reviewer_labels.mix_into(self.train_set)
        self.val_set = list(map(make_example, session.val_split(samples, _MAX_VAL_FRAMES)))

    def train_heads_and_pose(self, tunable: tune_network.TunableNetwork) -> bool:
        session, name, params = self._session, HEADS_AND_POSE, self._session.recipe.heads
        train_set, replay, val_set = (
            list(filter(tune_network.has_targets, examples))
            for examples in (self.with_corrected, session.replay, self.val_set)
        )
        limit, rng = session.budget.begin_phase(name), np.random.default_rng(0)
        count = int(np.clip(limit.seconds / _SECONDS_PER_CHECK, 1, _MAX_VAL_BATCHES))
        sampler = ReplaySampler(train_set, replay)

        @cache
        def batches() -> list[tune_network.FeatureBatch]:
            drawn = (ReplaySampler(val_set, []).sample(params.batch, rng) for _ in range(count))
            return [tunable.make_batch(*tune_network.sample_crops(some, rng)) for some in drawn]

        def coverage() -> Coverage:
            return Coverage.total(map(tunable.validate, batches()))

        def loss(train_limit: TimeLimit) -> LossFn:
            fresh = train_limit.take_share(_NEW_BATCH_SHARE if session.recipe.frozen else 1)
            return tune_network.make_loss(tunable, sampler, params.batch, fresh)

        examples = sum(len(e.labels.points) + 1 for e in train_set) * bool(val_set)
        return session.train_and_validate(
            name, tunable.model, loss, params, examples, limit, coverage, coverage
        )

    def train_student(self, model: Student, kind: str) -> StudentRecord | None:
        session, params = self._session, self._session.recipe.student
        with_heads = [example for example in self.val_set if len(example.labels.heads.sure)]
        if not (with_heads and any(len(example.labels.heads.sure) for example in self.train_set)):
            return None
        area, limit = choose_input_area(self.train_set), session.budget.begin_phase("student")
        replay = [e for e in session.replay if e.labels.bodies.labelled and e.labels.heads.labelled]
        if session.recipe.frozen:
            model.freeze_early_layers()
        count = int(np.clip(limit.seconds / _SECONDS_PER_CHECK / 3, 2, _MAX_TEACHER_FRAMES))
        validate = cache(lambda: validate_student(model.eval(), self.val_set, area))
        sampler = ReplaySampler(self.with_corrected, replay)
        kept = session.train_and_validate(
            "student",
            model.train(),
            lambda _: make_student_loss(model, sampler, params.batch, area),
            params,
            len(self.with_corrected),
            limit,
            lambda: self._validate_teacher(with_heads[:: -(-len(with_heads) // count)]),
            lambda: validate()[1],
            *_STUDENT_RECALL_BOUNDS,
        )
        return StudentRecord(kind=kind, area=area, highs=validate()[0]) if kept else None

    def _validate_teacher(self, examples: Sequence[Example]) -> Coverage:
        parts = []
        for example in examples:
            heads = pseudo_labels.scan_heads(self._models, example.frame())
            found, sure = (
                Coverage.measure(heads.box[heads.score >= least], example.labels.heads)
                for least in (COVER_SCORE, HIGH_SCORE)
            )
            parts.append(Coverage(found.found, sure.other, found.reference))
        return Coverage.total(parts)
