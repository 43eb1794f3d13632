"""Writes the adapted models as a site, with an int8 student and `report.html`."""

import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from matplotlib.figure import Figure

from orveil.adaptation import checkpoints
from orveil.adaptation.detector_rounds import DetectorRounds, round_names
from orveil.adaptation.distillation import HEADS_AND_POSE
from orveil.adaptation.request import AdaptRequest
from orveil.adaptation.trainer import TrainingSession
from orveil.adaptation.training_data import Example
from orveil.adaptation.tune_detector import TunableDetector
from orveil.adaptation.tune_network import TunableNetwork
from orveil.core import boxes
from orveil.core.records import ModelRecord
from orveil.core.tables import People
from orveil.io.formats import html_page
from orveil.models import landmarks, sessions, site_store
from orveil.models.arrays import ConversionError, Weights
from orveil.models.runtime import onnx_export
from orveil.models.site_store import ValidationResult
from orveil.models.students import predict
from orveil.models.students.base import Student
from orveil.models.students.predict import RESNET, Predictor, StudentOutput
from orveil.multiview.pair_sampling import pick_evenly

_CALIBRATION_FRAMES, _LANDMARK_FRAMES = 24, 40
_AGREEMENT_IOU = 0.5
_SCORE_TOLERANCE = 0.8  # of a high score, which the int8 student must still give
_MIN_AGREEMENT = 0.97

_METHOD_TEXT = (
    "There are no labels, so each model is checked against pseudo labels of footage that it was "
    "not taught. It is kept only if it covers at least as much as the one before it, with few more "
    "extra boxes. The student is compared with the large network. These shares say how well "
    "the models agree, and not how many faces are hidden."
)


def add_int8_student(
    site: Path, student: Student, record: site_store.StudentRecord, train_set: Sequence[Example],
    val_set: Sequence[Example],
) -> bool:  # fmt: skip
    """Adds an int8 copy of the saved student, if the two agree on the validation set."""
    inputs = [predict.prepare_input(e.rgb(), record.area)[0] for e in _sample_with_heads(train_set)]
    weights = Weights("student", site / site_store.STUDENT, "")
    with TemporaryDirectory(dir=site) as scratch:
        try:
            path = onnx_export.convert_to_onnx(weights, Path(scratch), inputs)
        except ConversionError:
            return False
        quantized = predict.make_predictor(sessions.wrap_session(sessions.open_session(str(path))))
        share = measure_agreement(student.predict, quantized, _sample_with_heads(val_set), record)
        if agrees := share >= _MIN_AGREEMENT:
            path.replace(site / site_store.STUDENT_INT8)
        return agrees


def _sample_with_heads(examples: Sequence[Example]) -> list[Example]:
    with_heads = [e for e in examples if len(e.labels.heads.sure)]
    return [with_heads[n] for n in pick_evenly(np.arange(len(with_heads)), _CALIBRATION_FRAMES)]


def measure_agreement(
    full: Predictor,
    quantized: Predictor,
    examples: Sequence[Example],
    record: site_store.StudentRecord,
) -> float:
    """Returns the share of sure bodies, or of sure heads if less, that `quantized` finds too."""
    kept: list[list[bool]] = [[], []]
    for example in examples:
        outputs = (predict.run_student(p, example.rgb(), record.area) for p in (full, quantized))
        classes = zip(kept, record.highs, *map(_boxes_by_class, outputs), strict=True)
        for matched, high, (box, score), (other, other_score) in classes:
            overlap = boxes.iou(box[score >= high], other[other_score >= _SCORE_TOLERANCE * high])
            matched += list(overlap.max(axis=1, initial=0) >= _AGREEMENT_IOU)
    return min(sum(matched) / max(len(matched), 1) for matched in kept)


def _boxes_by_class(output: StudentOutput) -> list[tuple[np.ndarray, np.ndarray]]:
    return [(output.bodies, output.body_scores), (output.heads, output.head_scores)]


def render_report(facts: dict[str, str], checks: list[ValidationResult], notices: list[str]) -> str:
    heading = ["Model", "Covered, before", "After", "Extra, before", "After", "Kept"]
    results = [
        [c.name, *(f"{share:.1%}" for share in (*c.covered, *c.extra)), "yes" if c.kept else "no"]
        for c in checks
    ]
    parts = [
        *(html_page.tag("p", notice, "warning") for notice in notices),
        html_page.key_value_table(facts),
        html_page.tag("h2", "Checks"),
        html_page.tag("p", _METHOD_TEXT),
        html_page.table(heading, results),
        _plot_checks(checks) if checks else "",
    ]
    return html_page.page("Adaptation report", parts)


def _plot_checks(checks: list[ValidationResult]) -> str:
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    bars, curves = figure.subplots(1, 2)
    places, names = np.arange(len(checks)), [check.name for check in checks]
    for side, label in enumerate(("before", "after")):
        bars.barh(places + 0.4 * side - 0.2, [c.covered[side] for c in checks], 0.4, label=label)
    bars.set(yticks=places, yticklabels=names, xlim=(0, 1), title="Covered, held back")
    bars.invert_yaxis()
    bars.legend(loc="lower left")
    for check in checks:
        relative = np.divide(check.losses, check.losses[0])
        curves.plot(np.linspace(0, 1, len(relative)), relative, label=check.name)
    curves.set_title("Loss, as a share of the first")
    curves.set(xlabel="Share of the training", ylim=(0, None))
    curves.legend()
    svg = io.StringIO()
    figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return svg.getvalue()[svg.getvalue().index("<svg") :]


@dataclass
class AdaptedModels:
    """The models that passed validation, and the data that they were trained on."""

    rounds: DetectorRounds
    train_set: list[Example]
    val_set: list[Example]
    network: TunableNetwork | None = None
    student: tuple[Student, site_store.StudentRecord] | None = None


def write_site(
    adapted: AdaptedModels,
    session: TrainingSession,
    request: AdaptRequest,
    teachers: dict[str, ModelRecord],
) -> site_store.SiteManifest:
    """Writes the site folder atomically. An existing site stays if no model improved."""
    rounds, checks = adapted.rounds, list(session.checkpoint_dir.state.checks.values())
    if not any(check.kept for check in checks) and (request.output / site_store.MANIFEST).exists():
        raise checkpoints.NothingToLearnError(
            f"{request.output}: left as it was, since no model got better. Give more --minutes."
        )
    notices = [*rounds.notices, *_list_shortfalls(checks, rounds, request.training.rounds)]
    with site_store.atomic_folder(request.output) as folder:
        if isinstance(rounds.tuned, TunableDetector):
            rounds.tuned.save(folder / site_store.DETECTOR)
        if adapted.student:
            student, record = adapted.student
            student.save(folder / site_store.STUDENT)
            if record.kind == RESNET and not add_int8_student(
                folder, student, record, adapted.train_set, adapted.val_set
            ):
                notices.append("The student falls short as int8, so on a CPU it is slower.")
        if adapted.network:
            adapted.network.save(folder / site_store.NETWORK)
        landmarks.save(_extract_landmarks(adapted.train_set), folder / site_store.LANDMARKS)
        facts = _summarize_training(session, rounds.people, adapted.train_set)
        (folder / site_store.REPORT).write_text(render_report(facts, checks, notices), "utf-8")
        manifest = site_store.SiteManifest(
            orveil=version("orveil"),
            teachers=teachers,
            student=adapted.student[1] if adapted.student else None,
            checks=checks,
            notices=notices,
            files=site_store.hash_files(folder),
        )
        (folder / site_store.MANIFEST).write_text(manifest.model_dump_json(indent=1), "utf-8")
    return manifest


def _extract_landmarks(train_set: list[Example]) -> list[landmarks.SceneLandmarks]:
    """Returns landmarks for each camera and lighting state that has a labelled head."""
    by_setting = defaultdict(list)
    for example in train_set:
        by_setting[example.setting].append(example)
    return [
        landmarks.extract(
            [group[n].frame().rgb for n in pick_evenly(np.arange(len(group)), _LANDMARK_FRAMES)]
        )
        for group in by_setting.values()
        if any(len(example.labels.heads.sure) for example in group)
    ]


def _list_shortfalls(
    checks: list[site_store.ValidationResult], rounds: DetectorRounds, wanted: int
) -> Iterator[str]:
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


def _summarize_training(
    session: TrainingSession, people: list[People], train_set: list[Example]
) -> dict[str, str]:
    dataset, frames = session.dataset, len(session.dataset.samples)
    accepted = np.concatenate([rows.origin[rows.accepted] for rows in people])
    origins = np.bincount(accepted, minlength=4)
    val_count = sum(sample.clip.held_back for sample in dataset.samples)
    lights = [len({clip.light for clip in clips}) for clips in (dataset.clips, dataset.planned)]
    heads = sum(len(example.labels.heads.sure) for example in train_set)
    hard = sum(len(example.hard) for example in train_set)
    return {
        "Pictures": f"{frames} of {len(dataset.cameras)} cameras; {val_count} held back",
        "States of the lighting": "{} sampled, of {} seen".format(*lights),
        "Bodies, model-labelled": "{} detected, {} recovered by tracking, {} filled in, {} "
        "recovered across views".format(*origins),
        "Heads, model-labelled": f"{heads}; {hard} carried by tracking",
        "Corrections": session.reviewer_labels.summary,
        "Replay set": f"{len(session.replay)} pictures" if session.replay else "none",
        "Minutes": f"{session.budget.spent() / 60:.1f}",
    }
