"""`export` and `import`. CVAT itself is stood in for by `through_cvat`."""

import json
import shutil
import zipfile
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree as Xml

import numpy as np
import pytest
from fakes import FakeModels, clear_frames, drawn, run, write_video
from hypothesis import given
from hypothesis import strategies as st

from orveil import InputError
from orveil.core import boxes, corrections, skeleton
from orveil.core.progress import Progress
from orveil.core.tables import Covers
from orveil.io.formats import cvat_reader, track_export
from orveil.io.media import pictures
from orveil.redaction import cover_plan
from orveil.redaction.cover_plan import CoverPlan
from orveil.review import exporters
from orveil.store import edit_log
from orveil.store.work_folder import WorkFolder

FPS, FRAMES = 5, 35  # two chunks
SIDES = ("xtl", "ytl", "xbr", "ybr")
LEFT, RIGHT = 0, 1


def head_at(frame, side=LEFT):
    return (20 + 3 * frame, 12 + 9 * np.sin(frame) ** 2) if side == LEFT else (270 - frame, 50)


@pytest.fixture(scope="module")
def scenes_made_once():
    """They depend on the results alone, and would take most of these tests' time."""
    scenes, make = {}, cover_plan.load_scene

    def scene_around(view, chunk):
        if (key := (*view.keys.values(), chunk)) not in scenes:
            scenes[key] = make(view, chunk)
        return scenes[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cover_plan, "load_scene", scene_around)
        yield


@pytest.fixture(scope="module")
def made(tmp_path_factory, scenes_made_once):
    folder = tmp_path_factory.mktemp("patient")
    frames = [drawn(head_at(n), head_at(n, RIGHT)) for n in range(FRAMES)]
    north = write_video(folder / "north.mp4", frames, FPS)
    south = write_video(folder / "south.mp4", frames[::-1], FPS)
    run([north, south], folder / "pair", cross_view=False)

    def score(time):
        return 0 if time > 3 else 0.9

    run([north], folder / "missed", FakeModels(score, score, score, bodies="weak"))
    (folder / "roll").mkdir()
    for n in (1, 2, 10):
        pictures.write(folder / f"roll/{n}.png", frames[n])
    run([folder / "roll"], folder / "rolled")
    run([folder / "roll"], folder / "stills", stills=True, cross_view=False)
    for work in list(folder.glob("*.work")):
        exporters.export_cvat(WorkFolder(work), work.with_suffix(".cvat"), True, Progress())
    return folder


@pytest.fixture
def sent(made, command):
    """The files for CVAT of a work folder, which is copied to `out.work`."""

    def files(name="pair"):
        shutil.copytree(made / f"{name}.work", "out.work")
        return made / f"{name}.cvat"

    return files


@pytest.fixture
def export(made, tmp_path, command):
    """Of a copy, which is `out.work`."""

    def exported(name="pair", kind="cvat", *options):
        if not Path("out.work").exists():
            shutil.copytree(made / f"{name}.work", "out.work")
        assert command("export", "out.work", "--format", kind, "-o", "sent", *options)[0] == 0
        return tmp_path / "sent"

    return exported


def through_cvat(file, edit=None, source=None, deleted=(), digits=2, attributes=True):
    """As its loader and dumper do: new meta, ids and sources, and a shape in every frame."""
    root = Xml.parse(file).getroot()
    if edit:
        edit(root)
    task = root.find("meta/task")
    size, task.find("name").text = int(task.findtext("size")), "Tuesday"
    if (original := task.find("original_size")) is not None:
        task.remove(original)
        root.find("meta").append(original)
        Xml.SubElement(root.find("meta"), "source").text = source or f"{file.stem}.mp4"
    for number, track in enumerate(root.findall("track")):
        track.attrib["id"] = str(number + 7)
        if keys := [box for box in track.findall("box") if int(box.get("frame")) not in deleted]:
            track[:] = [b for b in every_frame(keys, size) if int(b.get("frame")) not in deleted]
    for image in root.findall("image"):
        if int(image.get("id")) in deleted:
            root.remove(image)
    for box in root.iter("box"):
        box.attrib |= {side: f"{float(box.get(side)):.{digits}f}" for side in SIDES}
        box[:] = box[:] * attributes
    with zipfile.ZipFile(saved := Path(f"task_{file.stem}_2026.zip"), "w") as archive:
        archive.writestr("annotations.xml", Xml.tostring(root, "utf-8"))
    return saved


def every_frame(keys, size):
    for key, after in pairwise([*keys, None]):
        yield key
        first, last = int(key.get("frame")), size if after is None else int(after.get("frame"))
        for frame in range(first + 1, last) if key.get("outside") == "0" else ():
            start, end = corners(key), corners(key if after is None else after)
            between = shape(start + (end - start) * (frame - first) / (last - first), frame=frame)
            between.set("keyframe", "0")
            between[:] = key[:]
            yield between


def corners(box):
    return np.array([float(box.get(side)) for side in SIDES])


def shape(box, **more):
    stated = {"keyframe": 1, "outside": 0, **dict(zip(SIDES, box, strict=True)), **more}
    return Xml.Element("box", {name: str(value) for name, value in stated.items()})


def covers_of(root, side):
    found = [e for e in root.iter() if e.get("label") == "cover"]
    return [e for e in found if (corners(next(e.iter("box")))[0] > 160) == side]


def delete(side):
    def edit(root):
        for parent in (root, *root.findall("image")):
            parent[:] = [child for child in parent if child not in covers_of(parent, side)]

    return edit


def draw(*keys, label="cover"):
    def edit(root):
        track = Xml.SubElement(root, "track", id="99", label=label, source="manual")
        track.extend(shape(box, frame=frame, outside=int(gone)) for frame, box, gone in keys)

    return edit


BADGE = draw((3, (150, 100, 170, 120), False), (6, (150, 100, 170, 120), True))


def planned(camera=0):
    plan = CoverPlan.load_all(WorkFolder(Path("out.work")))[camera]
    return Covers.join(plan.chunk(n)[1] for n in range(plan.results.timeline.chunks))


def covered(place, camera=0):
    """The frames with a cover on a point, or on the head of one side."""
    covers = planned(camera)
    points = [head_at(n, place) if place in (LEFT, RIGHT) else place for n in covers.frame]
    return sorted(
        set(covers.frame[boxes.contains(covers.box, np.reshape(points, (-1, 2)))].tolist())
    )


def edits():
    return edit_log.read(Path("out.work")).edits


EVERY = list(range(FRAMES))


@pytest.mark.parametrize("name", ["pair", "rolled", "stills"])
def test_coco_is_whole_and_scores_perfectly_against_its_own_work_folder(export, command, name):
    text = (export(name, "coco") / "coco.json").read_text()
    content, scores = json.loads(text), command("evaluate", "out.work", "sent/coco.json", "--json")
    assert [part["f3"] for part in json.loads(scores[1]).values()] == [1, 1, 1]
    assert ("patient" in text, scores[2]) == (False, "")
    images, rows = content["images"], content["annotations"]
    assert [row["id"] for row in rows] == list(range(1, 2 * len(images) + 1))
    assert {row["image_id"] for row in rows} == {image["id"] for image in images}
    assert {(len(r["keypoints"]), r["num_keypoints"], r["iscrowd"]) for r in rows} == {(51, 6, 0)}


def test_coco_has_the_bodies_and_ids_of_mot_and_points_on_the_head(export):
    rows = json.loads((export("pair", "coco") / "coco.json").read_text())["annotations"]
    mot = np.loadtxt(export("pair", "mot") / "north.txt", delimiter=",")
    north = [[row["image_id"], row["track_id"], *row["bbox"]] for row in rows[: len(mot)]]
    np.testing.assert_allclose(north, mot[:, :6], atol=0.011)
    for row in rows[: len(mot)]:
        head = head_at(row["image_id"] - 1, int(row["bbox"][0] > 160))
        np.testing.assert_allclose(row["keypoints"][3:5], np.add(head, (3, 0)), atol=4)


def test_cvat_gets_whole_tracks_and_the_labels_that_they_need(export):
    sent = export()
    root, labels = (
        Xml.parse(sent / "north.xml"),
        json.loads((sent / "cvat-labels.json").read_text()),
    )
    kinds = [track.get("label") for track in root.findall("track")]
    assert sorted(kinds) == ["cover"] * 2 + ["orveil"] + ["person"] * 2 + ["pose"] * 2
    known = {label["name"]: label for label in labels}
    for track in root.findall("track"):
        named = {attribute["name"] for attribute in known[track.get("label")]["attributes"]}
        assert {attribute.get("name") for attribute in track.iter("attribute")} == named
    points = [point.get("label") for point in root.find("track/skeleton").findall("points")]
    assert points == [part["name"] for part in known["pose"]["sublabels"]] == list(skeleton.NAMES)
    assert "patient" not in (sent / "north.xml").read_text()
    assert "<skeleton" not in (export("pair", "cvat", "--covers-only") / "north.xml").read_text()


@pytest.mark.parametrize(("kind", "name"), [("coco", "coco.json"), ("cvat", "south.xml")])
def test_export_replaces_only_an_export(export, command, made, kind, name):
    export("pair", kind)
    (export("pair", kind) / name).write_text("<annotations>hours of work")
    assert "not an export" in command("export", "out.work", "--format", kind, "-o", "sent")[2]
    assert Path("sent", name).read_text() == "<annotations>hours of work"
    assert "sensitive" in command("export", "out.work", "--format", kind, "-o", made / "pair")[2]


@pytest.mark.parametrize("how", [{}, {"digits": 0}, {"attributes": False}])
@pytest.mark.parametrize(
    ("name", "file"), [("pair", "south"), ("rolled", "roll"), ("stills", "images")]
)
def test_unchanged_round_trip_stores_nothing(sent, command, name, file, how):
    original = sent(name) / f"{file}.xml"
    code, said, warned = command("import", "out.work", original, through_cvat(original, **how))
    assert (code, said.count("nothing new"), edits()) == (0, 2, [])
    assert ("only add" in warned) == ("attributes" in how)


def test_drawn_track_reaches_the_pixels_once_and_can_be_undone(sent, command):
    def both(root):
        for side in (LEFT, RIGHT):
            ends = [
                (n, boxes.from_centres(np.array(head_at(n, side)), 40), False) for n in (14, 34)
            ]
            draw(*ends)(root)

    saved = through_cvat(sent("missed") / "north.xml", both)
    assert "added: 2; removed: 0" in command("import", "out.work", saved)[1]
    assert "nothing new" in command("import", "out.work", saved)[1]
    assert [mark.what for edit in edits() for mark in edit.marks] == ["head", "head"]
    assert (command("render", "out.work", "-o", "out")[0], clear_frames("out/north.mp4")) == (0, [])
    edit_log.undo(Path("out.work"))
    assert max(covered(LEFT)) < 25


def test_deleted_track_goes_and_comes_back_with_a_later_file_but_additions_stay(sent, command):
    original = sent() / "north.xml"
    saved = through_cvat(original, lambda root: (delete(LEFT)(root), BADGE(root)))
    assert (
        "deleted or moved: north, 0.0 to 6.8 s." in command("import", "out.work", saved, saved)[2]
    )
    assert (covered(LEFT), covered(RIGHT), len(edits())) == ([], EVERY, 1)
    assert len(planned(1)) == 2 * FRAMES
    command("import", "out.work", through_cvat(original, delete(RIGHT)))
    assert (covered(LEFT), covered(RIGHT), covered((160, 110))) == (EVERY, [], [3, 4, 5])
    command("import", "out.work", original)
    assert (covered(LEFT), covered(RIGHT), covered((160, 110))) == (EVERY, EVERY, [3, 4, 5])


@pytest.mark.parametrize(("options", "left"), [([], []), (["--only-add"], EVERY)])
def test_moved_track_covers_its_new_place(sent, command, options, left):
    def lower(root):
        for box in covers_of(root, RIGHT)[0]:
            box.attrib |= {side: str(float(box.get(side)) + 100) for side in ("ytl", "ybr")}

    command("import", "out.work", through_cvat(sent() / "north.xml", lower), *options)
    covers = planned()
    lowered = boxes.contains(covers.box, np.array([(270 - n, 150) for n in covers.frame]))
    assert (covers.frame[lowered].tolist(), covered(RIGHT)) == (EVERY, left)


def test_enlarged_cover_is_not_taken_for_the_outline_of_a_head(sent, command):
    def taller(root):
        for box in covers_of(root, RIGHT)[0]:
            box.set("ybr", str(float(box.get("ybr")) + 5))

    command("import", "out.work", through_cvat(sent() / "north.xml", taller))
    assert [m.what for m in edits()[0].marks if isinstance(m, corrections.DrawnCover)] == ["other"]
    assert covered(RIGHT) == EVERY


def test_what_was_covered_after_the_export_is_never_taken_for_deleted(sent, command):
    saved = through_cvat(sent() / "north.xml", delete(RIGHT))
    own = planned()[planned().box[:, 0] > 160]
    trail = {"camera": "north", "start": 0, "end": 9}
    path = np.column_stack([own.time, own.box])
    resized = corrections.DrawnCover(**trail, path=(path + np.array([0, -1, -1, 1, 1])).tolist())
    views = WorkFolder(Path("out.work")).cameras()
    edit_log.add(
        Path("out.work"),
        views,
        "",
        [corrections.CoverRemoval(**trail, path=path.tolist()), resized],
    )
    assert "35 deleted boxes were not removed" in command("import", "out.work", saved)[2]
    assert covered(RIGHT) == EVERY


@pytest.mark.parametrize(
    ("how", "reason"),
    [
        ({"attributes": False}, "lacks the 'orveil' box"),
        ({"deleted": range(4)}, "lacks the 'orveil' box"),
        ({"deleted": [20]}, "lacks the 'orveil' box"),
        ({"source": "monday.mp4"}, "called monday.mp4"),
        ({"edit": lambda root: [delete(side)(root) for side in (LEFT, RIGHT)]}, "no cover at all"),
        ({}, "no record of its export"),
    ],
)
def test_ambiguous_file_uncovers_nothing(sent, command, how, reason):
    saved = through_cvat(sent() / "north.xml", **{"edit": delete(LEFT), **how})
    if not how:
        shutil.rmtree("out.work/results/exported")
    code, _, warned = command("import", "out.work", saved)
    assert (code, reason in warned, covered(LEFT), covered(RIGHT)) == (0, True, EVERY, EVERY)


def test_task_that_began_empty_adds_its_boxes_once(sent, command):
    def from_scratch(root):
        root[:] = root[:2]
        draw((30, (150, 100, 170, 120), False), label="Badge")(root)
        draw((0, (0, 100, 30, 170), False), label="person")(root)

    saved = through_cvat(sent() / "south.xml", from_scratch)
    assert "'person' covers nothing" in command("import", "out.work", saved, saved)[2]
    assert (covered((160, 110), 1), covered((10, 150), 1)) == (EVERY[30:], [])
    assert [mark.what for edit in edits() for mark in edit.marks] == ["other"]


def setting(path, value):
    return lambda root: setattr(root.find(path), "text", value)


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"edit": setting("meta/task/size", "70")}, "is of 70 frames, but north has 35"),
        ({"edit": setting(".//width", "640")}, "640x180, but north has 320x180"),
        ({"edit": setting("meta/task/start_frame", "5")}, "leaves frames out"),
        ({"edit": setting("track/box/attribute", "0123456789-0123456789")}, "another recording"),
        ({"source": "south.mp4"}, "covers of north on the video south.mp4"),
        ({"source": "monday.mp4", "attributes": False}, "no camera of this recording"),
    ],
)
def test_file_of_other_footage_is_refused_with_all_that_came_with_it(sent, command, how, message):
    files = sent()
    good, bad = through_cvat(files / "south.xml", BADGE), through_cvat(files / "north.xml", **how)
    code, _, error = command("import", "out.work", good, bad)
    assert (code, message in error, edits()) == (2, True, [])


@pytest.mark.parametrize(("name", "file"), [("rolled", "roll"), ("stills", "images")])
def test_pictures_are_matched_by_name_whatever_their_order(sent, command, name, file):
    def edit(root):
        for image, number in zip(root.findall("image"), "021", strict=True):
            image.set("id", number)
        (tenth := root.find("image[@name='10.png']")).append(
            shape((150, 99, 170, 120), label="cover")
        )
        tenth.remove(covers_of(tenth, RIGHT)[0])

    assert command("import", "out.work", through_cvat(sent(name) / f"{file}.xml", edit))[0] == 0
    camera, frame = (0, 2) if name == "rolled" else (2, 0)
    assert covered((160, 110), camera) == [frame]
    assert frame not in covered(head_at(10, RIGHT), camera)
    assert 0 in covered(head_at(1, RIGHT))


def read(tmp_path, inner, meta="<meta><job><size>5</size></job></meta>", encoding="utf-8"):
    (tmp_path / "a.xml").write_text(f"<annotations>{meta}{inner}</annotations>", encoding)
    return cvat_reader.read(tmp_path / "a.xml").covers


def track(*shapes):
    return f'<track id="3" label="Face">{"".join(f"<{one}/>" for one in shapes)}</track>'


BOX = 'xtl="10" ytl="20" xbr="30" ybr="60"'


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "one",
    [
        f"box {BOX}",
        'box xtl="0" ytl="30" xbr="40" ybr="50" rotation="90.00"',
        'ellipse cx="20" cy="40" rx="10" ry="20"',
        'polygon points="10,20;30,25;15,60"',
        'mask rle="1, 2" left="10" top="20" width="20" height="40"',
    ],
)
def test_any_shape_is_covered_by_its_bounds(tmp_path, one, encoding):
    covers = read(tmp_path, track(f'{one} frame="4"'), encoding=encoding)
    np.testing.assert_allclose(covers, [[4, 10, 20, 30, 60, 1]], atol=1e-4)


@pytest.mark.parametrize(
    ("inner", "message"),
    [
        (track(f'box frame="5" {BOX}'), "track 3, frame is 5, but must lie from 0 to 4"),
        (track('box frame="1" ' + BOX.replace("10", "10,5")), "frame 1, xtl is '10,5'"),
        (track('box frame="1" ' + BOX.replace("10", "nan")), "xtl is 'nan'"),
        (track(f'box frame="1" outside="yes" {BOX}'), "outside is 'yes'"),
        (track(*[f'box frame="1" {BOX}'] * 2), "frame 1 twice"),
        (track('blob frame="1"'), "no shape of CVAT's"),
        ("<meta><project/></meta>", "whole project"),
        ("<meta><task><size>99999999</size></task></meta>", "from 0 to 10,000,000"),
        ("<track>", "not whole XML"),
    ],
)
def test_bad_xml_is_refused_with_the_cause(tmp_path, inner, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, inner)


def test_too_many_boxes_in_a_frame_are_refused(tmp_path):
    with pytest.raises(InputError, match="frame 4 has 1001 boxes"):
        read(tmp_path, track(f'box frame="4" {BOX}') * 1001)


def test_entities_other_archives_and_too_many_boxes_are_refused(tmp_path, monkeypatch):
    (tmp_path / "e.xml").write_text('<!DOCTYPE a [<!ENTITY b "c">]><annotations>&b;</annotations>')
    (tmp_path / "cut.zip").write_bytes(b"PK\3\4")
    with zipfile.ZipFile(tmp_path / "coco.zip", "w") as archive:
        archive.writestr("annotations/instances.json", "{}")
    for name, message in {"e.xml": "entities", "cut.zip": "again", "coco.zip": "0 XML"}.items():
        with pytest.raises(InputError, match=message):
            cvat_reader.read(tmp_path / name)
    monkeypatch.setattr(cvat_reader, "MAX_TOTAL_BOXES", 4)
    with pytest.raises(InputError, match="over 4 covers"):
        read(tmp_path, track(f'box frame="0" {BOX}'))


@given(st.integers(0, 999))
def test_tracks_glide_through_every_cover_once(seed):
    rng = np.random.default_rng(seed)
    frame = np.repeat(np.arange(12), 3)[keep := rng.random(36) < 0.8]
    centre = (rng.normal(0, 2, (12, 3, 2)).cumsum(axis=0) + rng.random((3, 2)) * 60).reshape(-1, 2)
    covers = Covers(
        frame, frame, boxes.from_centres(centre[keep], rng.uniform(20, 90)), *[frame * 0] * 2
    )
    found = list(track_export.cover_runs(covers[frame // 4 == n] for n in range(3)))
    rows = [
        sorted(r for t in ts for r in zip(t.frame, t.box.tolist(), strict=True))
        for ts in (found, [covers])
    ]
    assert rows[0] == rows[1]
    for one in found:
        known, *sides = np.transpose(track_export.fit_waypoints(one.frame, one.box, 0.5))
        glided = [np.interp(np.arange(known[0], known[-1] + 1), known, side) for side in sides]
        np.testing.assert_allclose(np.transpose(glided), one.box, atol=0.551)
