"""MOT text, COCO's JSON and the paper's, as people save them."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from orveil.core.errors import InputError
from orveil.core.tables import Tracks
from orveil.io.formats import coco_json, mot, picture_names
from orveil.io.formats.picture_names import CameraFrames

CLEAN = "1,7,10.5,20,30,40,0.9,-1,-1,-1\n2,8,-5,60,70,80,0.25,-1,-1,-1\n"
HEADER = "frame,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z\n"
NAN = [np.nan, np.nan]
ACCENTS = "s\u00fcd", "su\u0308d"


def mirrored(text):
    return "".join(",".join(line.split(",")[::-1]) + "\n" for line in text.splitlines())


@pytest.fixture
def saved(tmp_path):
    def save(content):
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        (tmp_path / "file").write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / "file"

    return save


SAME_ROWS = {
    "clean": CLEAN,
    "header": HEADER + CLEAN,
    "unknown header": "a,b,c,d,e,f,g\n" + CLEAN,
    "title": "Camera top right\n\n" + HEADER + CLEAN,
    "comments": "# made by v2, run 3\n" + CLEAN + "#3,1,1,1,1,1\n# the end\n",
    "a comment on the columns": "# columns: frame id x y w h score a b\n" + CLEAN,
    "code fence": f"```\n{CLEAN}```\n",
    "columns in reverse": mirrored(HEADER + CLEAN),
    "NumPy's header": "# " + mirrored(HEADER + CLEAN).replace(",", " "),
    "rows in reverse": "".join(CLEAN.splitlines(True)[::-1]),
    "spaces after commas": CLEAN.replace(",", " , "),
    "spaces": CLEAN.replace(",", "  "),
    "tabs": CLEAN.replace(",", "\t"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "empty rows": CLEAN.replace("\n", ",\n\n  \n,,,\n"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": (HEADER + CLEAN).encode("utf-16"),
    "Windows-1252": ("Caméra\n" + CLEAN).encode("cp1252"),
    "semicolons": "sep=;\n" + CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "a file name beside them": CLEAN.replace(",", ";").replace(".", ",").replace("\n", ";a.jpg\n"),
    "a Nordic minus": CLEAN.replace(",", ";").replace("-", "\u2212"),
    "exponents": CLEAN.replace("1,7,10.5", '1.0e+00,7.0,"1.05e1"'),
}


@pytest.mark.parametrize("content", SAME_ROWS.values(), ids=SAME_ROWS)
def test_box_files_read_the_same_however_they_were_saved(saved, content):
    rows = mot.read(saved(content))
    assert (rows.frame.tolist(), rows.id.tolist()) == ([0, 1], [7, 8])
    assert rows.box.tolist() == [[10.5, 20, 40.5, 60], [-5, 60, 65, 140]]
    assert rows.score.tolist() == [0.9, 0.25]
    assert np.isnan(rows.visibility).all()


@pytest.mark.parametrize(
    ("content", "identity", "score", "visibility"),
    [
        ("1,-1,1,2,3,4", -1, 1, np.nan),
        ("1,,1,2,3,4,-1", -1, 1, np.nan),
        ("1,5,1,2,3,4,0,1,0.25", 5, 0, 0.25),
        ("frame,x,y,w,h\n1,1,2,3,4", -1, 1, np.nan),
        ("frame,who,x,y,w,h,flag\n1,5,1,2,3,4,0", 5, 0, np.nan),
        ("frame,id,x,y,w,h,class\n1,5,1,2,3,4,0", 5, 1, np.nan),
        ("frame,score,x,y,w,h\n1,0.5,1,2,3,4", -1, 0.5, np.nan),
        ("frame,id,x,y,w,h,score,camera,class\n1,5,1,2,3,4,1,1,0", 5, 1, np.nan),
        ("frame,id,x,y,w,h,visibility\n1,5,1,2,3,4,0.25", 5, 1, 0.25),
        ("1;5;1,000;2,000;3,000;4,000;0,500", 5, 0.5, np.nan),
    ],
)
def test_the_columns_that_may_be_left_out(saved, content, identity, score, visibility):
    rows = mot.read(saved(content))
    assert rows.box.tolist() == [[1, 2, 4, 6]]
    assert_array_equal([rows.id, rows.score, rows.visibility], [[identity], [score], [visibility]])


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("3,1,10,20,30", "only 5 of the fields"),
        ("3,1,10,20,30,40", "only 6 of the fields"),
        ("3,1,ten,20,30,40,1", "x is 'ten'"),
        ("3,1,10,nan,30,40,1", "y is 'nan'"),
        ("3,1,10,20,,40,1", "w is ''"),
        ("#REF!,1,10,20,30,40,1", "frame is '#REF!'"),
        (HEADER, "frame is 'frame'"),
        ("0,1,10,20,30,40,1", "frames count from 1"),
        ("2.5,1,10,20,30,40,1", "frame is 2.5"),
        ("10000001,1,10,20,30,40,1", "to 10,000,000"),
        ("3,1.5,10,20,30,40,1", "id is 1.5"),
        ("3,1,10,20,-30,40,1", "not x,y,w,h in pixels"),
        ("3,1,1e7,20,30,40,1", "not x,y,w,h in pixels"),
        ("3,1,10,20,30,40,95", "score is 95"),
        ("3;1;1.083,5;20;30;40;1", "both commas and points"),
        ("3;1;1,083;20;30;40;1", "1,083 may be a fraction or thousands"),
        ("1.000;1;10;20;30;40;1", "1.000 may be a fraction or thousands"),
    ],
)
def test_a_malformed_row_is_named_by_its_line(saved, row, cause):
    path = saved(f"{HEADER}\r\n{CLEAN}{row}\n{CLEAN}")
    with pytest.raises(InputError) as error:
        mot.read(path)
    assert str(error.value).startswith(f"{path}, line 5: ")
    assert cause in str(error.value)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("frame,id,x1,y1,x2,y2\n1,1,1,2,3,4", "line 1: the column 'x2'"),
        ("frame,id,cx,cy,w,h\n1,1,1,2,3,4", "line 1: the column 'cx'"),
        ("id,image,x,y,w,h\n1,1,1,2,3,4", "line 1: the columns are not in MOT's order"),
        ("Notes on the operation", "line 1: not a box file"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "line 1: not a box file"),
        ("2,1,1,2,3,4\n" * 5000, "line 1001: frame 2 has 1001 boxes, and the limit is 1000"),
    ],
    ids=range(6),
)
def test_other_tables_and_too_many_boxes_are_refused(saved, content, cause):
    with pytest.raises(InputError, match=cause):
        mot.read(saved(content))


@pytest.mark.parametrize(
    ("content", "count"), [("", 0), (HEADER, 0), ("# none\n", 0), ("2,1,1,2,3,4\n" * 1000, 1000)],
    ids=range(4),
)  # fmt: skip
def test_a_file_holds_from_no_box_up_to_the_limit(saved, content, count):
    assert mot.read(saved(content)).box.shape == (count, 4)


@pytest.mark.parametrize(
    ("row", "cause"), [("1,1,700,0,9,9", "outside a picture"), ("1,1,.1,.1,.2,.5", "shares")]
)
def test_boxes_for_another_size_of_picture_are_refused(saved, row, cause):
    path = saved(row)
    with pytest.raises(InputError, match=cause):
        mot.check_in_picture(path, mot.read(path), (640, 480))


def test_a_visibility_that_cannot_be_read_gets_a_notice(saved, caplog):
    rows = mot.read(saved("1,1,1,2,3,4,1,1,0.25\n2,1,1,2,3,4,1,1,#DIV/0!"))
    assert_array_equal(rows.visibility, [0.25, np.nan])
    assert "1 rows have no visibility" in caplog.text


@pytest.mark.parametrize(("typed", "stored"), [ACCENTS, ACCENTS[::-1]])
def test_names_match_whether_or_not_an_accent_is_stored_apart(tmp_path, typed, stored):
    (tmp_path / f"{typed}.txt").touch()
    assert list(mot.files_by_camera(tmp_path, [stored])) == [stored]
    cameras = {
        stored: CameraFrames([], 5),
        "roll": CameraFrames([Path("a.png"), Path(f"{stored}.png")], 2),
    }
    found = picture_names.match_to_frames([f"{typed}/3.jpg", f"{typed}.png"], cameras, None)
    assert list(found.values()) == [(stored, 2), ("roll", 1)]


corners, sides = st.floats(-500, 4000), st.floats(1, 4000)
boxes_with_scores = st.tuples(corners, corners, sides, sides, st.floats(0, 1))


@given(rows=st.lists(st.tuples(st.integers(0, 5), boxes_with_scores), min_size=1, max_size=9))
def test_what_is_written_reads_back(tmp_path_factory, rows):
    frame, table = (np.array(column) for column in zip(*rows, strict=True))
    box, ids = np.hstack([table[:, :2], table[:, :2] + table[:, 2:4]]), np.arange(len(rows))
    columns = {name: np.zeros(len(rows)) for name in Tracks.empty().columns()}
    bodies = Tracks(**columns | {"frame": frame, "track": ids, "box": box, "score": table[:, 4]})
    path = tmp_path_factory.getbasetemp() / "round-trip.txt"
    path.write_text(mot.format_tracks(bodies))
    read = mot.read(path)
    assert sorted(read.id) == ids.tolist()
    assert read.frame.tolist() == frame[read.id].tolist() == sorted(frame)
    assert_allclose(read.box, box[read.id], atol=0.0101)
    assert_allclose(read.score, table[read.id, 4], atol=0.00051)


BOX = [10, 20, 40, 60]


def paper(*row):
    return {"a.jpg": [row]}


def coco(images=(), categories=({"id": 1, "name": "person"},), **annotation):
    return {
        "images": [{"id": 1, "file_name": "a.jpg"}, *images],
        "categories": categories,
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [10, 20, 30, 40]} | annotation],
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_papers_labels(saved, encoding):
    content = {
        "é.jpg": [[BOX, [1, 2], [], [5, 6], 3, 1], [BOX, [0, 0, 0], [3, 4, 2], None, -1, False]],
        "empty.jpg": [],
    }
    labels = coco_json.read_labels(saved(json.dumps(content, ensure_ascii=False).encode(encoding)))
    first, second = labels.pictures["é.jpg"]
    assert (first.box.tolist(), first.person, first.hard) == (BOX, "3", True)
    assert (second.person, second.hard, labels.pictures["empty.jpg"]) == (None, False, [])
    assert_array_equal([first.face, second.face], [[[1, 2], NAN, [5, 6]], [NAN, [3, 4], NAN]])


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        ({}, (None, None, False)),
        ({"person_id": 4, "track_id": 9, "is_hard": 1}, ("4", True, False)),
        ({"attributes": {"track_id": 4.0, "is_hard": "false"}}, ("4", False, False)),
        ({"iscrowd": 1}, (None, None, True)),
        ({"ignore": 1}, (None, None, True)),
    ],
)
def test_cocos_labels(saved, stated, expected):
    (figure,) = coco_json.read_labels(saved(coco(**stated))).pictures["a.jpg"]
    assert (figure.box.tolist(), figure.face) == (BOX, None)
    assert (figure.person, figure.hard, figure.ignored) == expected


def test_coco_keeps_empty_pictures_and_drops_other_categories(saved):
    categories = [{"id": 1, "name": "table"}, {"id": 2, "name": "Person"}]
    labels = coco_json.read_labels(saved(coco([{"id": 2, "file_name": "b.jpg"}], categories)))
    assert labels.pictures == {"a.jpg": [], "b.jpg": []}


POINTS = [9, 9, 2, 1, 2, 2, 3, 4, 1]  # the last is labelled but hidden
OWN_NAMES = [{"id": 1, "name": "person", "keypoints": ["chin", "left_eye", "right_eye"]}]


@pytest.mark.parametrize(
    ("content", "chin"),
    [
        (coco(keypoints=POINTS), None),
        (coco(keypoints=POINTS, face_kpts=[0] * 24 + [5, 6, 1]), [5, 6]),
        (coco(categories=OWN_NAMES, keypoints=POINTS), [9, 9]),
    ],
)
def test_cocos_visible_eyes_and_chin(saved, content, chin):
    labels = coco_json.read_labels(saved(content))
    assert_array_equal(labels.pictures["a.jpg"][0].face, [[1, 2], NAN, chin or NAN])
    assert labels.has_chins == bool(chin)


BAD_JSON = {
    "line 2: not JSON at '// none'": '{"a.jpg":\n// none\n[]}',
    "line 1: not JSON where the file ends": "",
    "not text in UTF-8": '{"é.jpg": []}'.encode("cp1252"),
    "recursion": "[" * 200_000,
    "at the top": [],
    "the key 'a.jpg' occurs twice": '{"a.jpg": [], "a.jpg": []}',
    "at ['a.jpg'][0][5]": paper(BOX, [], [], [], 1),
    "at ['a.jpg'][0][1][0]": paper(BOX, [np.inf, 1], [], [], 1, 0),
    "neither [x, y] nor []": paper(BOX, [1], [], [], 1, 0),
    "in a.jpg, a box has the corners": paper([50, 20, 30, 40], [], [], [], 1, 0),
    "less than or equal to 1000000": coco(bbox=[1, 2, 1e300, 4]),
    "a.jpg has 1001 boxes": {"a.jpg": [[BOX, [], [], [], 1, 0]] * 1001},
    "image 1 has 1001 boxes": coco() | {"annotations": coco()["annotations"] * 1001},
    "which enclose nothing": coco(bbox=[1, 2, -3, 4]),
    "at ['annotations'][0]['bbox'][3]": coco(bbox=[1, 2, 3]),
    "at ['annotations'], field required": {"images": []},
    "image 2, which is not listed": coco(image_id=2),
    "the image id '1' occurs twice": coco([{"id": 1, "file_name": "b.jpg"}]),
    "the file name 'a.jpg' occurs twice": coco([{"id": 2, "file_name": "a.jpg"}]),
    'no category is called "person"': coco((), [{"id": n, "name": "tool"} for n in (1, 2)]),
}


@pytest.mark.parametrize("cause", BAD_JSON)
def test_bad_json_labels_are_refused_with_the_place(saved, cause):
    path = saved(BAD_JSON[cause])
    with pytest.raises(InputError) as error:
        coco_json.read_labels(path)
    assert str(error.value).startswith(str(path))
    assert cause in str(error.value)
