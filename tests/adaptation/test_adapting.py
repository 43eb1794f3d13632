"""The parts of `adapt`. The whole, with real models, is in test_real_adapting.py."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import tiny_models
import torch
from fakes import SKIN, Killed, drawn, near, walk, write_video
from hypothesis import given
from hypothesis import strategies as st

from orveil import InputError
from orveil.adaptation import checkpoints, frame_dataset, pseudo_labels, trainer, training_data
from orveil.adaptation.frame_dataset import FrameDataset
from orveil.adaptation.schedules import RECIPES, Hyperparameters, TimeBudget, TimeLimit
from orveil.adaptation.site_export import measure_agreement
from orveil.adaptation.trainer import TrainingSession
from orveil.adaptation.training_data import CopyPaste, Example, cache_in_memory
from orveil.adaptation.tune_detector import TunableDetector
from orveil.adaptation.validation import Coverage
from orveil.core import boxes, skeleton
from orveil.core.labels import PRESENT, BoxLabels, TrainingLabels, unknown_points
from orveil.core.progress import Progress
from orveil.core.settings import Schedule, TimingSettings
from orveil.core.tables import Origin, People
from orveil.io.media import inputs, pictures
from orveil.io.media.footage import open_footage
from orveil.models import catalogue, selection
from orveil.models.site_store import StudentRecord
from orveil.models.students import predict, registry, resnet

CPU = torch.device("cpu")
FOREVER = TimeLimit(lambda: 0.0, 0.0, np.inf)
NONE = np.empty((0, 4))


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """With models this small, threads only wait for each other, the more so beside other tests."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def labels_of(*heads):
    points = unknown_points(len(heads))
    points[:, skeleton.HEAD_CENTRE] = [(*head, PRESENT) for head in heads]
    points[:, skeleton.EYES] = [[(x + 3, y, PRESENT), (x - 3, y, PRESENT)] for x, y in heads]
    at = np.tile(heads, 2)
    return TrainingLabels(
        BoxLabels(np.add(at, (-15.0, -9, 15, 100)), NONE),
        BoxLabels(np.add(at, (-9.0, -9, 9, 9)), NONE),
        points,
    )


@given(st.floats(1, 600), st.lists(st.floats(0, 1), min_size=3, max_size=3))
def test_phases_never_overrun_the_budget_and_the_last_gets_what_is_left(minutes, used):
    spent, begun = 0.0, {}
    for name, share in zip("abc", used, strict=True):
        allowance = TimeBudget(minutes, {"a": 1, "b": 5, "c": 2}, spent, begun).begin_phase(name)
        spent += share * allowance.seconds
    assert 0.75 * minutes * 60 < allowance.start + allowance.seconds < minutes * 60


def test_time_in_store_is_what_the_last_phase_then_gets():
    shares, begun = {"a": 1, "b": 5, "c": 2}, {}
    foreseen, spent = TimeBudget(20, shares, 100, begun).last_phase_seconds("b"), 100
    spent += TimeBudget(20, shares, spent, begun).begin_phase("b").seconds
    assert TimeBudget(20, shares, spent, begun).begin_phase("c").seconds == pytest.approx(
        foreseen, abs=1
    )


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("cam.mp4", "libx264"),
        ("cam.avi", "mjpeg"),
        ("cam.ts", "libx264"),
        ("cam.flv", "libx264"),
        ("cam.h264", "libx264"),
    ],
)
def test_sample_from_the_middle_has_the_right_pictures(tmp_path, name, codec):
    frames = [np.full((32, 32, 3), n, np.uint8) for n in range(250)]
    formats = (
        {"pix_fmt": "yuvj420p"}
        if codec == "mjpeg"
        else {"options": {"g": "200", "sc_threshold": "0"}}
    )
    [camera] = inputs.load_cameras(
        [write_video(tmp_path / name, frames, codec=codec, **formats)], TimingSettings()
    )
    sample = list(open_footage(camera).between(6, 7, 0.2))
    np.testing.assert_allclose([frame.time for frame in sample], [6, 6.2, 6.4, 6.6, 6.8], atol=0.05)
    np.testing.assert_allclose([f.rgb().mean() for f in sample], range(150, 175, 5), atol=3)


def test_every_state_of_the_lighting_is_among_the_first_clips(tmp_path):
    frames = [
        np.uint8(rgb * (0.2 if 70 <= n < 80 else 1)) for n, rgb in enumerate(walk(100, fps=1))
    ]
    cameras = inputs.load_cameras(
        [write_video(tmp_path / "cam.mp4", frames, fps=1)], TimingSettings()
    )
    chosen = frame_dataset.select_clips(
        cameras, frame_dataset.count_clips(cameras), FOREVER, Progress()
    )
    assert sorted(clip.number for clip in chosen) == list(range(10))
    assert [clip.number for clip in chosen if clip.light] == [chosen[1].number] == [7]
    hurried = pseudo_labels.schedule_clips(chosen, TimeLimit(lambda: 0.0, 0.0, 100.0))
    assert [allowance.seconds for _, allowance in hurried][:3] == [25, 50, 100]


def test_held_back_clip_has_people_and_is_not_the_only_one_of_its_light():
    counts = [(0, 0), (1, 5), (0, 30), (0, 10), (0, 20)]
    people = {frame_dataset.Clip(number=n, start=0, light=c[0]): c[1] for n, c in enumerate(counts)}
    held = [(clip.number, clip.held_back) for clip in frame_dataset.split_validation(people)]
    assert held == [(4, True), (0, False), (1, False), (2, False), (3, False)]


def test_doubtful_boxes_are_unknown_and_only_duplicates_and_faint_ones_are_background():
    rows = [
        ((0, 0, 30, 100), 0.9, Origin.DETECTED, True),
        ((2, 2, 28, 50), 0.5, Origin.WEAK, False),  # a piece of the first
        ((100, 0, 130, 100), 0.5, Origin.WEAK, False),
        ((150, 0, 180, 100), 0.12, Origin.WEAK, False),
        ((200, 0, 230, 100), 0.2, Origin.PREDICTED, False),
    ]
    box, score, origin, accepted = zip(*rows, strict=True)
    zeros = np.zeros(5)
    marks = pseudo_labels.label_bodies(
        People(zeros, zeros, box, score, zeros, origin, accepted, zeros)
    )
    assert (marks.sure[:, 0].tolist(), marks.unknown[:, 0].tolist()) == ([0], [100, 200])


def test_student_is_not_punished_for_a_head_in_an_unknown_area():
    quiet = (
        torch.zeros(1, 16, 16, predict.BODY_CHANNELS),
        torch.zeros(1, 32, 32, predict.HEAD_CHANNELS),
    )
    loud = (
        quiet[0],
        quiet[1].index_put((torch.tensor(0), *torch.tensor([20, 20, 0])), torch.tensor(9.0)),
    )
    known = labels_of((30, 20))
    unknown = replace(known, heads=BoxLabels(known.heads.sure, np.array([[70, 70, 94, 94.0]])))
    costs = [
        resnet.centre_loss(*loud, [one]) - resnet.centre_loss(*quiet, [one])
        for one in (known, unknown)
    ]
    assert costs[0] > 1
    assert costs[1] == 0


@given(st.integers(0, 999), st.floats(0.5, 2))
def test_labels_follow_a_varied_picture(seed, scale):
    rgb, rng = drawn((160, 60)), np.random.default_rng(seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training_data, "jitter_colour", lambda rgb, _: rgb)
        cut, labels = training_data.random_crop(
            rgb, labels_of((160, 60)), np.array([170, 80]), (192, 192), scale, rng
        )
    skin = np.argwhere(near(cut, SKIN)).mean(axis=0)[::-1] + 0.5
    np.testing.assert_allclose(boxes.centres(labels.heads.sure[0]), skin, atol=2 * scale)
    left, right = labels.faces()[0, :2, 0]
    assert left > right


def test_crowd_brings_its_labels_and_hidden_people_keep_their_boxes(tmp_path):
    examples = []
    for n, x in enumerate(range(20, 300, 20)):
        pictures.write(tmp_path / f"{n}.png", drawn((x, 30 + 3 * n)))
        examples.append(Example(tmp_path / f"{n}.png", labels_of((x, 30 + 3 * n)), (0, 0)))
    rgb, labels = CopyPaste(examples).augment(examples[0], 6, np.random.default_rng(0))
    assert len(labels.bodies.sure) == len(labels.points) > 2
    assert (labels.bodies.sure[0] == examples[0].labels.bodies.sure[0]).all()
    skin = near(rgb, rgb[30, 20].tolist())
    assert all(skin[y, x] for x, y in boxes.centres(labels.heads.sure).astype(int))


def test_pictures_in_memory_keep_their_labels_and_are_not_drawn_on(tmp_path):
    pictures.write(tmp_path / "a.png", drawn((200, 40)))
    large = Example(tmp_path / "a.png", labels_of((200, 40)), (0, 0))
    [small] = cache_in_memory([large], 160 * 90)
    small.rgb()[:] = 0
    assert small.rgb().shape == (90, 160, 3)
    assert small.labels.heads.sure.tolist() == [[95.5, 15.5, 104.5, 24.5]]
    assert small.labels.points[0, skeleton.HEAD_CENTRE].tolist() == [100, 20, PRESENT]
    skin = near(small.rgb(), large.rgb()[40, 200].tolist())
    assert (skin[20, 100], skin[20, 50]) == (True, False)


def lesson_for(model, loss, folder, allowance=FOREVER, plan=None):
    return trainer.TrainingJob(
        "test", model, loss, plan or Hyperparameters(0.1, 100, 1), 1, allowance, folder / "test.pt"
    )


def line():
    model = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.zeros_(model.weight)
    return model, lambda rng: (model.weight - 3 - rng.normal(0, 0.1)).square().sum()


def test_training_ends_with_its_time(tmp_path):
    clock = itertools.count()
    losses = trainer.fit(
        lesson_for(*line(), tmp_path, TimeLimit(clock.__next__, 0, 20)), Progress()
    )
    assert 5 <= len(losses) <= 20


def test_killed_training_goes_on_from_its_checkpoint(tmp_path):
    whole = trainer.fit(lesson_for(*line(), tmp_path), Progress())
    (tmp_path / "test.pt").unlink()

    def killed():
        raise Killed

    ticking = TimeLimit(itertools.count().__next__, 0, np.inf)
    with pytest.raises(Killed):
        trainer.fit(
            replace(lesson_for(*line(), tmp_path, ticking), on_checkpoint=killed), Progress()
        )
    model, loss = line()
    calls = []
    resumed = trainer.fit(
        lesson_for(model, lambda rng: calls.append(1) or loss(rng), tmp_path), Progress()
    )
    assert resumed == whole
    assert len(calls) < len(whole) - 5


def test_anchor_holds_weights_near_their_start(tmp_path):
    model, loss = line()
    trainer.fit(
        lesson_for(model, loss, tmp_path, plan=Hyperparameters(0.1, 100, 1, anchor=5)), Progress()
    )
    assert 0.05 < model.weight.item() < 0.5


@pytest.mark.parametrize(
    ("after", "bar", "kept"),
    [
        ((90, 5), (), True),
        ((79, 0), (), False),
        ((99, 60), (), False),
        ((85, 5), (0.9,), False),
        ((76, 5), (0, 0.75), True),
        ((74, 5), (0, 0.75), False),
    ],
)
def test_model_is_kept_only_if_it_covers_as_much(tmp_path, after, bar, kept):
    with checkpoints.open_checkpoint_dir(tmp_path / "work", "key") as shop:
        budget = TimeBudget(None, {}, 0, {})
        sitting = TrainingSession(
            shop, FrameDataset(shop.path, [], []), budget, RECIPES[Schedule.BUDGET], [], Progress()
        )
        for _ in ("at first", "after an interruption"):
            model, loss = line()
            checks = lambda: Coverage(80, 5, 100), lambda: Coverage(*after, 100)
            assert (
                sitting.train_and_validate(
                    "test",
                    model,
                    lambda _, f=loss: f,
                    Hyperparameters(0.1, 30, 1),
                    1,
                    FOREVER,
                    *checks,
                    *bar,
                )
                == kept
            )
            assert (model.weight.item() != 0) == kept
    assert not (tmp_path / "work").exists()


def test_workshop_stays_for_the_same_job_only_and_never_takes_over_a_folder(tmp_path):
    for key, resumed in (("a", False), ("a", True), ("b", False)):
        with pytest.raises(Killed), checkpoints.open_checkpoint_dir(tmp_path / "work", key) as shop:
            assert (shop.path / "picture").exists() == resumed == (shop.state.spent == 5)
            (shop.path / "picture").touch()
            shop.save(5)
            raise Killed
    with (
        pytest.raises(InputError, match="did not make it"),
        checkpoints.open_checkpoint_dir(tmp_path, "a"),
    ):
        pass


@pytest.mark.parametrize(
    ("name", "frozen"),
    [("dfine", True), ("dfine", False), ("deim", True), ("deformable_detr", True)],
)
def test_detector_learns_and_loads_as_any_other(name, frozen, tmp_path):
    (detector := tmp_path / name).mkdir()
    getattr(tiny_models, name)(detector)
    torch.manual_seed(0)
    rgb, marks = drawn((160, 40)), labels_of((160, 40)).bodies
    tunable, source = (
        TunableDetector(detector, CPU, tmp_path / "cache" if frozen else None),
        ("a", lambda: rgb),
    )
    plan = Hyperparameters(2e-3, 12, 1)
    losses = trainer.fit(
        lesson_for(tunable.model, lambda _: tunable.loss([source], [marks]), tmp_path, plan=plan),
        Progress(),
    )
    assert losses[-1] < 0.95 * losses[0]
    tunable.save(tmp_path / "saved")
    scores = [
        np.sort(own[1]) for own in (tunable(source), tiny_models.finder(tmp_path / "saved")(rgb))
    ]
    np.testing.assert_allclose(*scores, atol=0.05)


@pytest.mark.parametrize("frozen", [True, False])
def test_d_fine_keeps_its_constants_and_its_own_thresholds_when_it_is_tuned(frozen, tmp_path):
    folder = tiny_models.dfine(tmp_path / "start")
    tunable = TunableDetector(folder, CPU, tmp_path / "cache" if frozen else None)
    weights = dict(tunable.model.named_parameters())
    assert [weights[f"model.decoder.{n}"].requires_grad for n in ("reg_scale", "up")] == [False] * 2
    tunable.save(tmp_path / "saved")
    assert selection.tuned_detector_spec(tmp_path / "saved").low == catalogue.DFINE.low


@pytest.mark.parametrize("name", ["dfine", "deim"])
def test_detector_can_be_the_student(name, tmp_path):
    torch.manual_seed(0)
    kind = registry.read_kind(folder := getattr(tiny_models, name)(tmp_path / "start"))
    student = registry.load_student(kind, folder, CPU, whole=False).train()
    student.model.config.num_denoising = 10  # of 100
    rgb, labels = drawn((60, 20), size=(128, 128)), labels_of((60, 20))

    def loss(_):
        torch.manual_seed(0)  # with the same noise on its boxes, a few steps show that it learns
        return student.loss(np.stack([rgb, rgb]), [labels, labels])

    losses = trainer.fit(
        lesson_for(student, loss, tmp_path, plan=Hyperparameters(3e-3, 48, 1)), Progress()
    )
    assert np.mean(losses[-5:]) < 0.95 * np.mean(losses[:5])
    student.eval().save(tmp_path / "student")
    seen = registry.load_student(kind, tmp_path / "student", CPU).predict(rgb)
    np.testing.assert_allclose(seen.head_scores, student.predict(rgb).head_scores, atol=1e-4)
    assert seen.faces.shape == (len(seen.heads), 3, 3)


@pytest.mark.parametrize(
    ("bodies", "heads", "shift", "agreement"),
    [
        ([0.41, 0.9, 0], [0.41, 0.9, 0], 1, 1),
        ([0.39, 0.9, 0.9], [0.9, 0.9, 0.9], 0, 0.5),
        ([0.9, 0.9, 0.9], [0.9, 0.39, 0.9], 0, 0.5),
        ([0.9, 0.9, 0.9], [0.9, 0.9, 0.9], 10, 0),
    ],
)
def test_int8_student_must_keep_the_sure_boxes(tmp_path, bodies, heads, shift, agreement):
    def student(body_scores, head_scores, shift=0):
        box = np.array([[x, 40.0, x + 20, 60] for x in (20, 80, 140)]) + shift
        found = box, np.array(body_scores), box[:, :2], box, np.array(head_scores)
        return lambda _: predict.StudentOutput(*found, np.zeros((3, 3, 3)))

    pictures.write(path := tmp_path / "room.png", rgb := drawn())
    record = StudentRecord(kind=predict.RESNET, area=rgb[..., 0].size, highs=(0.5, 0.5))
    full, quantized = student([0.9, 0.9, 0.4], [0.9, 0.9, 0.4]), student(bodies, heads, shift)
    assert measure_agreement(full, quantized, [Example(path)], record) == agreement


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "only 1.2 s of footage"),
        (["--minutes", "0"], "Bad minutes"),
        (["--rounds", "-1"], "Bad rounds"),
        (["--work", "site/work"], "must lie apart"),
        (["-o", "."], "must lie apart"),
    ],
)
def test_bad_request_is_refused_and_leaves_nothing(command, clip, tmp_path, options, message):
    code, _, error = command("adapt", clip, "-o", "site", "--work", "work", *options)
    assert (code, message in error, list(tmp_path.iterdir())) == (2, True, [clip])
