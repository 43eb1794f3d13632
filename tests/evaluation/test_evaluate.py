"""`orveil evaluate`, on box files and on work folders."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from fakes import RADIUS, SKIN, FakeModels, drawn, near, run, write_video
from pytest import approx

from orveil.core.tables import Detections, Poses
from orveil.io.media import pictures

METRICS = ["f3", "precision", "recall", "hard_recall", "holistic_recall"]


@pytest.fixture
def evaluate(command):
    """The JSON, with what was said on standard error under `notices`."""

    def call(*arguments):
        code, printed, notices = command("evaluate", *arguments, "--json")
        assert code == 0, notices
        return json.loads(printed) | {"notices": notices}

    return call


def box_files(folder, **cameras):
    """A row is frame, id and left, and then any fields after the box."""
    Path(folder).mkdir(exist_ok=True)
    for name, rows in cameras.items():
        lines = [",".join(map(str, (*row[:3], 0, 50, 100, *row[3:]))) for row in rows]
        Path(folder, f"{name}.txt").write_text("\n".join(lines))
    return folder


def label(x, person=1, hard=False, y=40):
    """Of someone whose head is `drawn` at (x, 40). `y` moves only the face."""
    points = [x + 3, y], [x - 3, y], [x, y + RADIUS]
    return [[x - 15, 40 - RADIUS, x + 16, 141], *points, person, hard]


def labels(content):
    Path("labels.json").write_text(json.dumps(content))
    return "labels.json"


def draw(path, *places):
    path = Path(path).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    pictures.write(path, drawn(*((x, 40) for x in places)))
    return path


def figures(part):
    return [part[name] for name in METRICS]


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """Of the video `cam`. In frame n, from 1, heads are at 60 + n and at 250."""
    folder = tmp_path_factory.mktemp("evaluate")
    frames = [drawn((60 + n, 40), (250, 40)) for n in range(1, 21)]
    run([write_video(folder / "cam.mp4", frames)], folder / "out")
    return folder / "out.work"


def test_box_files_against_box_files(command, evaluate):
    box_files("true", a=[(1, 1, 0, 1, 1, 1), (1, 2, 99, 1, 1, 0.3)], b=[(1, 1, 0), (1, 2, 99)])
    box_files("found", a=[(1, -1, 0, 0.9), (1, -1, 300, 0.8)], b=[(1, 5, 0, 0.7), (1, 6, 99, 0.6)])
    # Three of four boxes are right. The one missed is hard, and is person 2 in one of two views.
    assert evaluate("found", "true") == {
        "body": {
            "f3": approx(3 / 4), "precision": 3 / 4, "recall": 3 / 4, "hard_recall": 0,
            "holistic_recall": 1 / 2, "threshold": 0.6, "labelled": 4,
        },
        "face": None, "eyes": None, "notices": "",
    }  # fmt: skip
    assert [line.split() for line in command("evaluate", "found", "true")[1].splitlines()] == [
        ["F3", "Precision", "Recall", "Hard", "Holistic", "Threshold", "Labelled"],
        ["body", "0.750", "0.750", "0.750", "0.000", "0.500", "0.600", "4"],
        ["face", *"-" * 7],
        ["eyes", *"-" * 7],
    ]


def test_iou_is_an_option_and_two_files_need_not_share_a_name(evaluate):
    box_files(".", found=[(1, -1, 20)], gt=[(1, -1, 0)])  # IoU 30 / 70
    assert figures(evaluate("found.txt", "gt.txt")["body"]) == [0, 0, 0, None, None]
    assert evaluate("found.txt", "gt.txt", "--iou", 0.4)["body"]["f3"] == 1


@pytest.mark.parametrize(
    ("frames", "precision", "notice"),
    [
        ([1, 5, 9, 13, 17], 1, "one frame in 4 is labelled"),
        ([1, 2, 9, 20], 4 / 20, "16 boxes are in frames that have no label"),
    ],
)
def test_frames_without_labels(evaluate, frames, precision, notice):
    box_files("found", a=[(n, 1, 0) for n in range(1, 21)])
    result = evaluate("found", box_files("true", a=[(n, 1, 0) for n in frames]))
    assert result["body"]["precision"] == precision
    assert notice in result["notices"]


def test_what_is_left_out_or_empty_is_named(evaluate):
    box_files("found", a=[(1, 1, 0), (1, 2, 99)], b=[], c=[(1, 1, 0)])
    box_files("true", a=[(1, 1, 0, 1), (1, 2, 99, 0)], b=[(1, 1, 0)], d=[(1, 1, 0)])
    result = evaluate("found", "true")
    assert (result["body"]["precision"], result["body"]["recall"]) == (1, 1 / 2)
    for notice in ("predictions: d.", "labels: c.", "b.txt: holds no boxes"):
        assert notice in result["notices"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("found nowhere", "nowhere: no such file"),
        ("bare found", "bare: neither a work folder"),
        ("labels.json found", "labels.json: predictions are"),
        ("found bare", "bare: holds no labels for these cameras"),
        ("found empty", "empty: holds no labelled person"),
        ("found broken", "a.txt, line 2: x is 'left'"),
        ("found labels.json", "labels.json: a/0.jpg comes before the first frame"),
        ("found found --failures", "--failures needs a work folder"),
        ("found found --plot curve.gif", "must end in .png"),
        ("found found --iou 0", "iou"),
        ("WORK long", "labels frame 21, but the camera has 20"),
        ("WORK other.json", "other.json: no picture is of these cameras"),
        ("WORK twice.json", "cam/1.jpg and cam/01.jpg would be the same picture"),
    ],
)
def test_bad_input_is_named(command, work, arguments, message):
    box_files("found", a=[(1, 1, 0)])
    box_files("bare")
    box_files("empty", a=[])
    box_files("broken", a=[(1, 1, 0), (2, 1, "left")])
    box_files("long", cam=[(21, 1, 0)])
    labels({"a/0.jpg": [label(50)]})
    Path("other.json").write_text('{"north_1.jpg": []}')
    Path("twice.json").write_text('{"cam/1.jpg": [], "cam/01.jpg": []}')
    words = [work if word == "WORK" else word for word in arguments.split()]
    code, printed, error = command("evaluate", *words)
    assert (code, printed) == (2, "")
    assert message in error


def test_a_work_folder_scores_as_its_export_does(command, evaluate, work):
    rows = [f"{n},1,{45 + n},31,31,110\n{n},2,150,31,31,110\n" for n in range(1, 21)]
    Path("gt.txt").write_text("".join(rows))
    command("export", work, "-o", "export")
    result = evaluate(work, "gt.txt")
    assert figures(result["body"]) == approx([1 / 2, 1 / 2, 1 / 2, None, 1 / 2])
    assert result == evaluate("export", "gt.txt")


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("cam/000013.jpg", []),
        ("C:\\labels\\cam\\13.png", []),
        ("cam_frame_13.jpg", []),
        ("13.jpg", []),
        ("frame_000012.PNG", ["--first-frame", 0]),
    ],
)
def test_a_pictures_number_is_a_videos_frame(evaluate, work, name, flags):
    truth = labels({name: [label(73), label(250, 2, True)]})
    # So tight that the frame before or after would not match.
    result = evaluate(work, truth, "--face-size", 10, "--face-iou", 0.85, *flags)
    assert [figures(result[part]) for part in ("body", "face", "eyes")] == [[1] * 5] * 3


def test_coco_without_chins_tells_of_eyes_and_not_of_faces(evaluate, work):
    annotations = [
        {"image_id": 1, "bbox": [x - 15, 31, 31, 110], "keypoints": [0, 0, 0, eye, 40, 2]}
        for x, eye in ((61, 61), (250, 200))
    ]
    images = [{"id": 1, "file_name": "cam/1.jpg"}]
    result = evaluate(work, labels({"images": images, "annotations": annotations}))
    assert (result["body"]["f3"], result["face"], result["eyes"]["recall"]) == (1, None, 1 / 2)


@pytest.fixture
def some_missed(command):
    """One face is found, one lies 30 px from its keypoints, and two have no body."""
    return labels({"cam/1.jpg": [label(61), label(250, 2, y=70), label(130, 3), label(180, 4)]})


def test_failures(command, evaluate, work, some_missed):
    result = evaluate(work, some_missed, "--failures")
    assert result["patterns"] == {
        "missed_body": 2, "missed_keypoints": 0, "duplicated_keypoints": 0, "merged_bodies": 0,
        "inaccurate_keypoints": 1,
    }  # fmt: skip
    assert result["oracle"] == {"recall": 0.5, "missed_by_detection": 0.5, "missed_by_pose": 0.25}
    printed = " ".join(command("evaluate", work, some_missed, "--failures")[1].split())
    assert "Missed body 2 Missed keypoints 0" in printed
    assert "Missed by detection 50.0%, by pose 25.0%" in printed


def test_the_plot_shows_each_part(evaluate, work, some_missed):
    evaluate(work, some_missed, "--plot", "plots/curve.PNG")
    assert pictures.read(Path("plots/curve.PNG")).shape == (750, 900, 3)
    evaluate(work, some_missed, "--plot", "curve.svg")
    # F3(1/2, 1/4) = 1.25 / 4.75
    for entry in ("body: F3 0.526", "face: F3 0.263", "eyes: F3 0.263"):
        assert entry in Path("curve.svg").read_text()


def test_unrelated_pictures_share_no_instant(evaluate, out):
    sources = [draw("x/a.png", 60), draw("y/a.png", 120), draw("y/a.jpg", 180), draw("b.png")]
    run(sources, out, stills=True, cross_view=False)
    truth = {"x/a.png": [label(60)], "y/a.png": [label(120)], "y/a.jpg": [label(180)]}
    result = evaluate("out.work", labels(truth | {"b.png": [label(60)]}))
    assert (result["face"]["recall"], result["face"]["holistic_recall"]) == (3 / 4, 3 / 4)
    Path("true").mkdir()
    for name in ("a", "b"):
        Path("true", f"{name}.txt").write_text("1,1,45,31,31,110")
    assert evaluate("out.work", "true")["body"]["holistic_recall"] == 1 / 2


def test_labels_of_a_camera_that_was_not_run_are_left_out(evaluate, out):
    run([draw("north/color/1.png", 60).parent, draw("north/color/2.png", 60).parent], out)
    truth = {"north/color/1.png": [label(60)]}
    truth |= {f"south/color/{n}.png": [label(200)] for n in (1, 2)}
    result = evaluate("out.work", labels(truth))
    assert (result["body"]["f3"], result["body"]["labelled"]) == (1, 1)
    assert "Left out: 2 pictures" in result["notices"]


class Unposed(FakeModels):
    """Finds a second, wide body that overlaps the first, and no pose in it."""

    def detect_bodies(self, frame):
        return self._found("body", frame, np.array([[45.0, 31, 76, 141], [70, 31, 170, 141]]))

    def estimate_poses(self, frame, bodies):
        return Poses.upright(bodies), Detections.empty()


def test_a_body_with_no_pose_has_no_face(evaluate, out):
    run([draw("a.png", 60, 120)], out, Unposed(), stills=True, cross_view=False)
    result = evaluate("out.work", labels({"a.png": [label(60), label(120, 2)]}), "--failures")
    assert (result["face"]["precision"], result["patterns"]["missed_keypoints"]) == (1, 1)


def take_name(camera, number):
    return f"camera0{camera}_colorimage-{number:06}.jpg"


def test_4d_or_from_its_folder_to_the_table(command, evaluate, out, caplog):
    take = Path("export_holistic_take1_processed").absolute()
    # The second camera starts late, skips long enough to leave a chunk empty, and misses the
    # person at 6.
    numbers = {1: range(4, 19), 2: [5, 6, 17, 18]}
    for camera, own in numbers.items():
        for n in own:
            seen = [] if (camera, n) == (2, 6) else [60 * camera + 3 * n]
            draw(take / "colorimage" / take_name(camera, n), *seen)
    draw(take / "colorimage/overview.jpg", 60)
    report = run([take], out, tracking=False)
    assert [(c.name, c.frames) for c in report.cameras] == [("camera01", 15), ("camera02", 4)]
    assert "skipped what is no camera's picture: overview.jpg" in caplog.text
    written = sorted(out.glob("*/*"))
    assert written == [out / f"camera0{c}" / take_name(c, n) for c in (1, 2) for n in numbers[c]]
    assert not any(near(pictures.read(path), SKIN).any() for path in written)

    truth = {take_name(c, n): [label(60 * c + 3 * n)] for c in (1, 2) for n in (5, 6, 17)}
    result = evaluate("out.work", labels(truth), "--face-size", 160)
    for part in ("body", "face", "eyes"):
        assert figures(result[part]) == approx([50 / 59, 1, 5 / 6, None, 2 / 3])

    shutil.rmtree(take)
    code, _, error = command("evaluate", "out.work", "labels.json")
    assert (code, "no longer holds the 15 pictures of camera01" in error) == (2, True)
