"""From a reviewer's corrections to what `adapt` teaches."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from fakes import SKIN, FakeModels, drawn, near, run, write_video

from orveil.adaptation import (
    pseudo_labels,
    reviewer_labels,
    self_training,
    site_export,
    tune_network,
)
from orveil.adaptation.detector_rounds import DetectorRounds
from orveil.adaptation.distillation import Distillation
from orveil.adaptation.request import AdaptRequest
from orveil.adaptation.training_data import Example
from orveil.core import boxes, corrections
from orveil.core.progress import Progress
from orveil.core.protocols import Findings
from orveil.core.settings import AdaptSettings, RunSettings, TimingSettings
from orveil.core.tables import Detections
from orveil.io.media import inputs
from orveil.models.catalogue import SAM3
from orveil.models.selection import LocalModel
from orveil.redaction.cover_plan import CoverPlan
from orveil.store import edit_log
from orveil.store.work_folder import WorkFolder

FPS = 2
SEEN, MISSED, LAMP = np.array([[60.0, 40], [160, 40], [270, 150]])


class Erring(FakeModels):
    """Misses the person in the middle, and takes a lamp for a head."""

    def __init__(self, lamp=0.65):
        super().__init__()
        self.lamp, self.engine = lamp, SimpleNamespace(device="cpu")
        self.located = dict.fromkeys(("bodies", "heads", "features"), LocalModel(SAM3, Path()))

    def detect(self, frames):
        parts = []
        for frame in frames:
            poses, heads, _ = vars(super().detect([frame])).values()
            lamp = boxes.from_centres(LAMP, 18)[None]
            lamp = Detections.at(frame.number, frame.time, lamp, [self.lamp])
            heads = Detections.join([heads[heads.box[:, 0] < 100], lamp])
            parts.append(Findings(poses[poses.box[:, 0] < 100], heads))
        return Findings.join(parts)

    def detect_bodies(self, frame):
        return Detections.of(self.detect([frame]).poses.columns())


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    write_video(folder / "cam.mp4", [drawn(SEEN, MISSED)] * 20 * FPS, FPS)
    run([folder / "cam.mp4"], folder / "out", Erring(), start="4", end="14")
    return folder


@pytest.fixture
def work(made, tmp_path):
    return shutil.copytree(made / "out.work", tmp_path / "out.work")


def correct(work, *made):
    edit_log.add(work, WorkFolder(work).cameras(), "", made)


def trail(box, start=0.8, end=4.2):
    return {"camera": "cam", "start": start, "end": end, "path": [(start, *box)]}


def deletion(work, place):
    covers = CoverPlan.load_all(WorkFolder(work))[0].chunk(0)[1]
    return corrections.CoverRemoval(
        **trail(covers.box[boxes.contains(covers.box, place)][2].tolist())
    )


HEAD = corrections.DrawnCover(**trail(boxes.from_centres(MISSED, 22)))


def seated(made, work, **given):
    cameras = inputs.load_cameras([made / "cam.mp4"], TimingSettings(offsets={"cam": 7}))
    site, training = work.with_name("site"), AdaptSettings(**given)
    request = AdaptRequest.create(cameras, site, RunSettings(), training, corrections=[work])
    return self_training.open_session(request, Erring(), Progress())


def state(marked, place):
    sure, unknown = (boxes.contains(box, place).any() for box in (marked.sure, marked.unknown))
    return "sure" if sure else "unknown" if unknown else "background"


def labels_at(work, frame=4):
    [camera] = reviewer_labels.load_reviewed_cameras([work])
    return camera.labels(0, camera.plan.chunk(0)[0].of_frames([frame]))[0][0]


def test_corrections_are_taught_and_counted_and_no_sampled_picture_contradicts_them(made, work):
    correct(
        work, HEAD, deletion(work, LAMP), corrections.CoverZone(camera="cam", box=(0, 0, 20, 20))
    )
    with seated(made, work) as sitting:
        (rounds := DetectorRounds(sitting, Erring())).label_initial()
        lessons = Distillation(sitting, Erring(), rounds.people)
        own = [example for example in lessons.with_corrected if example.setting[0] < 0]
        assert 0.1 < len(own) / len(lessons.with_corrected) < 0.3
        for example in own:
            states = [state(example.labels.heads, place) for place in (SEEN, MISSED, LAMP)]
            assert states == ["sure", "sure", "background"]
            assert state(example.labels.bodies, MISSED + np.array([0, 60])) == "unknown"
            assert near(example.frame().rgb, SKIN)[40, 160]
        by_path = {e.path: e.labels.heads for e in (*lessons.train_set, *lessons.val_set)}
        for picture in sitting.dataset.samples:
            during = 5 <= picture.frame % 1000 / FPS + picture.clip.start - 7 <= 8
            states = [state(by_path[picture.path], place) for place in (MISSED, LAMP)]
            assert states == (["sure", "unknown"] if during else ["background", "sure"])
        count = len(sitting.reviewer_labels.examples)
        summary = f"2 of 2 used, in {count} pictures, with {count} drawn heads and {count} false"
        assert summary in site_export.render_report(
            {"Corrections": sitting.reviewer_labels.summary}, [], []
        )


@pytest.mark.parametrize(
    ("mark", "place", "taught"),
    [
        (lambda work: deletion(work, SEEN), SEEN, "unknown"),
        (lambda _: corrections.ClearHead(**trail(boxes.from_centres(LAMP, 18))), LAMP, "sure"),
        (
            lambda _: corrections.CoverRemoval(**trail(boxes.from_centres(LAMP, 150))),
            LAMP,
            "unknown",
        ),
        (lambda _: corrections.CoverRemoval(**trail(HEAD.path[0][1:])), MISSED, "background"),
        (
            lambda _: corrections.DrawnCover(**trail((0, 150, 20, 170)), what="other"),
            (10, 160),
            "unknown",
        ),
        (
            lambda _: corrections.CoverZone(camera="cam", box=(0, 150, 20, 170)),
            (10, 160),
            "background",
        ),
    ],
    ids=["on a body", "left clear", "took no cover", "taken back", "a badge", "a zone"],
)
def test_only_a_safe_deletion_is_background_and_only_a_head_is_a_head(work, mark, place, taught):
    correct(work, HEAD, mark(work))
    assert state(labels_at(work).heads, np.array(place)) == taught


def test_deleting_a_sure_head_teaches_nothing(made, tmp_path):
    run([made / "cam.mp4"], tmp_path / "out", Erring(lamp=0.95), end="5")
    correct(work := tmp_path / "out.work", deletion(work, LAMP))
    assert state(labels_at(work).heads, LAMP) == "unknown"


def test_each_correction_gets_a_picture_however_short_the_time_unless_it_is_blacked_out(
    made, work, monkeypatch
):
    monkeypatch.setattr(pseudo_labels, "MAX_FRAME_AREA", 160 * 90)
    box = boxes.from_centres(MISSED, 22)
    single = [corrections.DrawnCover(**trail(box, n / FPS, n / FPS)) for n in range(14)]
    correct(work, *single, corrections.Blackout(camera="cam", start=0, end=0.5))
    with seated(made, work, minutes=1) as sitting:
        assert sitting.reviewer_labels.summary.startswith("12 of 14 used, in 12 pictures")
        for example in sitting.reviewer_labels.examples:
            assert state(example.labels.heads, MISSED / 2) == "sure"
            assert example.frame().rgb.shape == (90, 160, 3)


def test_network_is_shown_a_false_head_in_a_picture_with_no_other(made, work):
    correct(work, deletion(work, LAMP))
    with seated(made, work) as sitting:
        one = sitting.reviewer_labels.examples[0]
        alone = Example(one.path, one.labels.with_unknown(*np.ones((2, 1), bool)), hard=one.hard)
        _, labels = tune_network.sample_crops([alone] * 4, np.random.default_rng(0))
    assert (tune_network.has_targets(alone), sum(len(one.heads.sure) for one in labels)) == (
        True,
        0,
    )


def test_changed_source_is_refused_and_a_folder_with_no_corrections_gets_a_notice(
    made, tmp_path, caplog, command
):
    run([source := write_video(tmp_path / "cam.mp4", [drawn(SEEN)])], tmp_path / "out")
    assert (
        reviewer_labels.load_reviewed_cameras([tmp_path]),
        "teaches nothing" in caplog.text,
    ) == ([], True)
    correct(tmp_path / "out.work", HEAD)
    shutil.copy(made / "cam.mp4", source)
    code, _, error = command("adapt", source, "-o", "site", "--corrections", tmp_path)
    assert (code, "changed since it was analysed" in error) == (2, True)
    WorkFolder(tmp_path / "out.work").update(cleared=True)
    assert (reviewer_labels.load_reviewed_cameras([tmp_path]), "was cleared" in caplog.text) == (
        [],
        True,
    )


@pytest.mark.parametrize("role", ["screen", "endoscope"])
@pytest.mark.parametrize("stored", [False, True])
def test_monitors_and_endoscopes_are_left_out_of_training(made, tmp_path, caplog, role, stored):
    other, work = write_video(tmp_path / "lap.mp4", [drawn(SEEN)], FPS), tmp_path / "out.work"
    if stored:  # under another name, so that only the footage says which camera it was
        run([shutil.copy(other, tmp_path / "old.mp4")], tmp_path / "out", roles={"old": role})
        correct(work, HEAD.model_copy(update={"camera": "old", "start": 0}))
    settings = RunSettings.from_flags(roles={} if stored else {"lap": role})
    cameras = inputs.load_cameras([other, made / "cam.mp4"], settings.timing, settings.layout)
    request = AdaptRequest.create(
        cameras, tmp_path / "site", settings, AdaptSettings(), corrections=[work] * stored
    )
    assert ([camera.name for camera in request.cameras], request.corrections) == (["cam"], [])
    assert f"lap: its role is {role}, so it is left out" in caplog.text
    assert ("its corrections are left out" in caplog.text) == stored
