"""`orveil evaluate` on the covers: its figures are those of the rendered pixels."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from fakes import GLOW, RADIUS, SIZE, drawn, near, read_video, run, write_video
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from orveil.core.corrections import Blackout, CoverZone, Cut
from orveil.core.labels import FaceLabel
from orveil.evaluation.covers import covered_share
from orveil.io.media import pictures
from orveil.store import case_table, edit_log
from orveil.store.work_folder import WorkFolder

MAGENTA = (255, 0, 255)
FRAMES = 10


def face(x, y=40, radius=RADIUS - 2):
    return [x - radius, y - radius, x + radius, y + radius]


SEEN, UNSEEN = face(60), face(160)


def save(content, name="faces.json"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(json.dumps(content))
    return name


def edit(work, *corrections):
    edit_log.add(Path(work), WorkFolder(Path(work)).cameras(), "An edit", corrections)


@pytest.fixture(scope="module")
def analysed(tmp_path_factory):
    """`north` has a head at 60 and a screen. `south` has heads at 60 and 250."""
    folder = tmp_path_factory.mktemp("covers")
    north = drawn((60, 40))
    north[100:140, 200:260] = GLOW
    frames = {"north": north, "south": drawn((60, 40), (250, 40))}
    videos = [write_video(folder / f"{n}.mp4", [rgb] * FRAMES, 10) for n, rgb in frames.items()]
    run(videos, folder / "run/out", cross_view=False, hide="screens", color="#ff00ff")
    return folder / "run"


@pytest.fixture
def covers(command, analysed):
    """Returns the JSON of the covers. A copy of the run is in `out` and `out.work`."""
    shutil.copytree(analysed, ".", dirs_exist_ok=True)

    def call(truth, *options, predicted="out.work"):
        code, said, call.told = command("evaluate", predicted, truth, "--json", *options)
        assert code == 0, call.told
        return json.loads(said)["covers"]

    return call


def share_by_pixels(fill, box):
    rows, columns = (axis + 0.5 for axis in np.indices(fill.shape, sparse=True))
    x1, y1, x2, y2 = box
    across, down = (2 * columns - x1 - x2) / (x2 - x1), (2 * rows - y1 - y2) / (y2 - y1)
    return fill[across**2 + down**2 <= 1].mean()


@pytest.mark.parametrize("look", [[], ["--region", "eyes"], ["--margin", 1.5, "--hide", "heads"]])
def test_the_figures_are_those_of_the_rendered_pixels(command, covers, look):
    edit(
        "out.work",
        CoverZone(camera="north", box=(131, 21, 163, 61), start=0.3),
        Blackout(camera="south", start=0.75, end=0.85),
    )
    assert command("render", "out.work", "-o", "out", *look)[0] == 0
    # Across the rims of the head's oval, the zone and the screen's cover.
    faces = [face(x, y) for x in range(45, 270, 7) for y in (31, 40, 100)]
    numbers = (0, 5, 8)
    result = covers(save({c: dict.fromkeys(numbers, faces) for c in ("north", "south")}))
    exposed, masked = {}, []
    for camera, scores in result["cameras"].items():
        frames = read_video(f"out/{camera}.mp4")[1]
        fills = {n: near(frames[n], MAGENTA, 100) for n in numbers}
        shares = {(camera, n, *f): share_by_pixels(fills[n], f) for n in numbers for f in faces}
        exposed |= {key: share for key, share in shares.items() if share < 0.9}
        masked += [fill.mean() for fill in fills.values()]
        assert scores["hidden"] == sum(share >= 0.9 for share in shares.values())
        assert scores["masked_share"] == approx(np.mean(masked[-3:]), abs=1e-4)
    listed = {(f["camera"], f["frame"], *f["box"]): f["covered"] for f in result["exposed"]}
    assert listed == approx(exposed, abs=0.02)
    assert any(0.1 < share < 0.9 for share in exposed.values())
    assert result["hidden_share"] == approx(1 - len(exposed) / (6 * len(faces)))
    assert (result["masked_share"], covers.told) == (approx(np.mean(masked), abs=1e-4), "")


def test_a_pictures_figures_are_exact(command, covers):
    pictures.write(source := Path("a.png").absolute(), drawn((61, 41)))
    run([source], "stills", stills=True, cross_view=False, color="#ff00ff")
    fill, box = near(pictures.read(Path("stills/a.png")), MAGENTA, 0), face(75, 49)
    result = covers(save({"a.png": {0: [box]}}), predicted="stills")
    assert result["masked_share"] == fill.mean()
    assert 0 < result["exposed"][0]["covered"] == share_by_pixels(fill, box)


def test_the_table(command, covers):
    truth = save({"north": {0: [SEEN, UNSEEN, UNSEEN], 4: []}, "south": {3: [SEEN]}})
    masked = f"{covers(truth)['masked_share']:.1%}"
    code, said, _ = command("evaluate", "out", truth)
    rows = [line.split() for line in said.splitlines()]
    assert (code, rows[0]) == (0, ["Covers", "Hidden", "Faces", "Exposed", "Masked", "Frames"])
    assert [row[:4] for row in rows[1:3]] == [
        ["north", "33.3%", "3", "2"],
        ["south", "100.0%", "1", "0"],
    ]
    assert rows[3] == ["All", "50.0%", "4", "2", masked, "3"]
    assert said.count("north, frame 0 at 0.00 s: [153, 33, 167, 47], 0% covered") == 2


def test_what_is_not_shared_does_not_count_and_unrendered_edits_do(covers):
    truth = save({"north": {1: [UNSEEN], 5: [UNSEEN], 8: [UNSEEN, face(900)]}, "south": {}})
    edit("out.work", Cut(camera="north", start=0.4, end=0.6))
    edit("out.work", CoverZone(camera="north", box=UNSEEN, start=0.7))
    result = covers(truth)
    assert [result[key] for key in ("faces", "hidden", "cut", "outside", "frames")] == [
        2,
        1,
        1,
        1,
        2,
    ]
    assert [(one["frame"], one["time"]) for one in result["exposed"]] == [(1, 0.1)]
    assert "not in the output yet" in covers.told
    assert "1 faces that lie outside" in covers.told


def coco(category, *annotations, others=()):
    return {
        "images": [{"id": 1, "file_name": "north/3.jpg"}],
        "categories": [{"id": n, "name": name} for n, name in enumerate((category, *others))],
        "annotations": [{"image_id": 1, "category_id": 0} | one for one in annotations],
    }


XYWH = [53, 33, 14, 14], [153, 33, 14, 14]
BOXES = [{"bbox": box} for box in XYWH] + [{"bbox": [0, 0, 9, 9], "iscrowd": 1}]
BODY = {"bbox": [45, 31, 31, 110]}


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ({"north": {"2": [[*SEEN, 1, 0], UNSEEN]}}, []),
        ({"north.mp4": {"003": [SEEN, UNSEEN]}}, ["--first-frame", 1]),
        (coco("Face", *BOXES), []),
        (coco("head", *BOXES, BODY | {"category_id": 1}, others=["tool"]), []),
        (coco("face", *BOXES, BODY | {"category_id": 1}, others=["person"]), ["--covers"]),
        (coco("Gesicht", *BOXES), ["--face-boxes"]),
        (coco("person", *(BODY | {"face_box": b} for b in (*XYWH, [0] * 4))), ["--covers"]),
        ("3,1,53,33,14,14,1\n3,2,153,33,14,14,1\n3,3,0,0,9,9,0", ["--face-boxes"]),
    ],
)
def test_every_format_of_boxes_gives_the_same(covers, content, options):
    Path("true").mkdir()
    Path("true/north.txt").write_text(str(content))
    result = covers("true" if isinstance(content, str) else save(content), *options)
    assert [result[key] for key in ("faces", "hidden", "frames", "by_points")] == [2, 1, 1, 0]
    assert [(one["frame"], one["box"]) for one in result["exposed"]] == [(2, UNSEEN)]


def test_a_face_of_points_is_hidden_if_all_between_them_is(command, covers):
    body, eyes = [45, 31, 76, 141], ([63, 40], [57, 40])
    people = [(*eyes, [60, 49]), (*eyes, [60, 70]), (eyes[0], [], []), ([], [], [200, 9])]
    truth = save({"north/1.jpg": [[body, *points, -1, False] for points in people]})
    result = covers(truth, "--covers")
    assert [result[key] for key in ("faces", "hidden", "by_points")] == [3, 2, 3]
    assert [(f["picture"], f["box"]) for f in result["exposed"]] == [
        ("north/1.jpg", [57, 40, 63, 70])
    ]
    said = command("evaluate", "out.work", truth)[1]
    assert ("Holistic" in said, "66.6%" in said, "judged by their points: 3" in said) == (True,) * 3
    plain = json.loads(command("evaluate", "out.work", truth, "--json")[1])
    assert list(plain) == ["body", "face", "eyes"]


def test_a_batch_is_pooled_by_counts_and_names_what_it_leaves_out(command, covers):
    for name in ("a", "or/b", "bodies", "unlabelled", "broken"):
        shutil.copytree("out.work", f"tree/{name}")
    shutil.rmtree("tree/broken/results/screens")
    rows = {"failed": case_table.CaseRow(status="failed")}
    case_table.write(Path("tree"), case_table.CaseTable(cases=rows))
    first = save({"north": {0: [UNSEEN]}}, "true/a.json")
    second = save({"south": {n: [SEEN] for n in range(3)}}, "true/or/b/any.json")
    save({"south": {0: [SEEN]}}, "true/broken.json")
    save(coco("person", BODY), "true/bodies.json")
    a, b = (covers(truth)["masked_share"] for truth in (first, second))
    result = covers("true", predicted="tree")
    assert (result["hidden_share"], result["masked_share"]) == (3 / 4, approx((a + 3 * b) / 4))
    assert {n: case["hidden_share"] for n, case in result["cases"].items()} == {"a": 0, "or/b": 1}
    assert [(one["case"], one["camera"]) for one in result["exposed"]] == [("a", "north")]
    assert result["left_out"] == {
        "bodies": "no face labels", "broken": "unfinished", "failed": "unfinished",
        "unlabelled": "no labels",
    }  # fmt: skip
    said = " ".join(command("evaluate", "tree", "true")[1].split())
    for row in ("a 0.0% 1 1", "or/b 100.0% 3 0", "failed unfinished", "All 75.0% 4 1", "body 1.0"):
        assert row in said


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        ({"north": {FRAMES: []}}, "out.work", "labels frame 10 of north, whose frames are 0 to 9"),
        ({"north": {0: []}}, "out.work --first-frame 1", "whose frames are 1 to 10"),
        ({"west": {0: []}}, "out.work", "holds no labels for these cameras, such as north."),
        ({"north": {0: []}, "north.mp4": {1: []}}, "out.work", "the camera north twice"),
        ({"north": {"1": [], "01": []}}, "out.work", "a frame of north occurs twice"),
        ({"north": {"first": []}}, "out.work", "at ['north']['first']"),
        ({"north": {0: [[1, 2, 3]]}}, "out.work", "at ['north']['0'][0]"),
        ({"north": {0: [[50, 30, 14, 14]]}}, "out.work", "which enclose nothing"),
        ({"north": {0: [[0.1, 0.2, 0.3, 0.4]]}}, "out.work", "fractions of the picture"),
        ({"north": {0: []}}, "out.work --plot a.png", "--plot needs labels of bodies"),
        (coco("person", BODY), "out.work --covers", "add --face-boxes"),
        ({"north": {0: []}}, "boxes", "box files hold no covers"),
        ({"north": {0: []}}, "copy", "its work folder is not beside it"),
        ({"north": {0: []}}, "stale", "not the last render of"),
    ],
)
def test_bad_input_is_named(command, covers, content, arguments, message):
    Path("boxes").mkdir()
    Path("boxes/north.txt").write_text("1,1,0,0,9,9")
    for source, copy in (("out", "copy"), ("out", "stale"), ("out.work", "stale.work")):
        shutil.copytree(source, copy)
    predicted, *options = arguments.split()
    code, said, told = command("evaluate", predicted, save(content), *options)
    assert (code, said) == (2, "")
    assert message in told


POINTS = st.tuples(st.floats(0, SIZE[0]), st.floats(0, SIZE[1]))


@given(st.lists(POINTS, min_size=1, max_size=3), st.booleans(), st.integers(0, SIZE[0]))
def test_a_mask_and_its_inverse_share_any_face_between_them(points, as_box, edge):
    points, painted = np.array(points), np.zeros(SIZE[::-1], np.uint8)
    painted[:, :edge] = 1
    label = FaceLabel(np.append(points.min(0), points.max(0)), None if as_box else points)
    assert covered_share(painted, label) + covered_share(1 - painted, label) == approx(1)
    assert covered_share(painted, label) == 1 or points[:, 0].max() >= edge - 1
