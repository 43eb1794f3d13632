"""Replay sets for `adapt`."""

import json

import pytest

from orveil import InputError
from orveil.core import skeleton
from orveil.core.labels import PRESENT
from orveil.io.formats import replay_labels

PERSON = {"image_id": 1, "category_id": 1, "bbox": [10, 20, 30, 40]}
COCO = {"images": [{"id": 1, "file_name": "a.jpg"}], "categories": [{"id": 1, "name": "person"}]}
FIGURE = {"tag": "person", "fbox": [10, 20, 30, 40], "hbox": [20, 20, 8, 8]}


@pytest.fixture
def saved(tmp_path):
    """As the sets are published: labels and pictures in folders side by side."""
    for folder in ("annotations", "train2017"):
        (tmp_path / folder).mkdir()
    (tmp_path / "train2017/a.jpg").touch()

    def save(name, text, encoding="utf-8"):
        (tmp_path / "annotations" / name).write_text(text, encoding)
        return tmp_path / "annotations" / name

    return save


def test_whole_body_gives_boxes_crowds_points_and_the_chin(saved):
    points = {"keypoints": [15, 25, 2] + [0] * 48, "face_kpts": [0] * 24 + [16, 30, 1] + [0] * 177}
    rows = [PERSON | {"iscrowd": 1}, PERSON | points]
    [(path, labels)] = replay_labels.read(saved("a.json", json.dumps(COCO | {"annotations": rows})))
    assert path.parent.name == "train2017"
    assert labels.bodies.sure.tolist() == labels.bodies.unknown.tolist() == [[10, 20, 40, 60]]
    known = labels.points[0, :, 2] == PRESENT
    assert labels.points[0, known].tolist() == [[15, 25, PRESENT], [16, 30, PRESENT]]
    assert known[skeleton.CHIN]
    assert not labels.heads.labelled


def test_set_of_heads_says_nothing_of_bodies(saved):
    heads = COCO | {"categories": [{"id": 1, "name": "Head"}], "annotations": [PERSON]}
    [(_, labels)] = replay_labels.read(saved("a.json", json.dumps(heads)))
    assert (len(labels.heads.sure), labels.bodies.labelled) == (1, False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_crowd_human_gives_whole_bodies_and_heads(saved, encoding):
    figures = [
        FIGURE | {"extra": {"ignore": "0"}},
        FIGURE | {"head_attr": {"ignore": 1}},
        FIGURE | {"tag": "mask"},
    ]
    text = json.dumps({"ID": "a", "gtboxes": figures}) + "\r\n\r\n"
    [(_, labels)] = replay_labels.read(saved("a.odgt", text, encoding))
    assert [len(b) for m in (labels.bodies, labels.heads) for b in (m.sure, m.unknown)] == [
        2,
        1,
        1,
        2,
    ]


def test_picture_is_found_with_its_accent_stored_apart(saved):
    saved("e\u0301.jpg", "its own")
    [(path, _)] = replay_labels.read(
        saved("a.odgt", json.dumps({"ID": "\u00e9", "gtboxes": [FIGURE]}))
    )
    assert path.read_text() == "its own"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.odgt", {"ID": "a"}, "line 1: not CrowdHuman's: gtboxes"),
        ("a.odgt", {"ID": "b", "gtboxes": [FIGURE]}, "no picture b.jpg"),
        ("a.json", COCO | {"annotations": []}, "holds no box"),
        ("a.json", COCO | {"annotations": [PERSON | {"keypoints": [1, 2]}]}, "a.json: .*threes"),
        ("a.odgt", {"ID": "a", "gtboxes": [FIGURE] * 1001}, "at most 1000"),
        ("a.odgt", {"ID": "a", "gtboxes": [FIGURE | {"hbox": [0, 0, 1e9, 9]}]}, "hbox.2"),
        ("a.json", [], "not COCO's labels"),
    ],
)
def test_bad_set_is_named(saved, name, content, message):
    with pytest.raises(InputError, match=message):
        replay_labels.read(saved(name, json.dumps(content)))
