"""Reads JSON labels (COCO's, the paper's, or face boxes), and writes COCO's keypoints."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError

from orveil.core import boxes, skeleton
from orveil.core.errors import InputError
from orveil.core.labels import UNSEEN, FaceBoxFile, FaceLabel, Instance, LabelFile
from orveil.core.records import Record
from orveil.io.formats.mot import MAX_COORDINATE, check_box_count
from orveil.io.formats.track_export import PosedTracks

_Pixels = Annotated[float, Field(allow_inf_nan=False, ge=-MAX_COORDINATE, le=MAX_COORDINATE)]
JsonBox = tuple[_Pixels, _Pixels, _Pixels, _Pixels]
_Point = Annotated[list[_Pixels], Field(max_length=3)] | None
_Id = int | str
_PaperRow = tuple[JsonBox, _Point, _Point, _Point, _Id | None, bool]
Json = dict[str, Any]

_PAPER_SCHEMA = TypeAdapter(dict[str, list[_PaperRow]])
_FaceBox = Annotated[list[_Pixels], Field(min_length=4)]
_FACES_SCHEMA = TypeAdapter(dict[str, dict[Annotated[int, Field(ge=0)], list[_FaceBox]]])
_BODY_NAMES, _FACE_NAMES = ("person", "pedestrian"), ("face", "head")  # of COCO's categories
_FLAG: TypeAdapter[bool | None] = TypeAdapter(bool | None)
_COCO_EYES = 1, 2
WHOLE_BODY_CHIN = 8  # index in `face_kpts`
VISIBLE = 2
FILE_NAME = "coco.json"
FILE_HEADER = '{"info":{"description":"Model-labelled by orveil"}'
_SEPARATORS = ",", ":"

_LIMBS = [
    (16, 14), (14, 12), (17, 15), (15, 13), (12, 13), (6, 12), (7, 13), (6, 7), (6, 8), (7, 9),
    (8, 10), (9, 11), (2, 3), (1, 2), (1, 3), (2, 4), (3, 5), (4, 6), (5, 7),
]  # fmt: skip
# Only COCO's 17 keypoints, since pycocotools scores no others.
_PERSON_CATEGORY = {
    "id": 1,
    "name": "person",
    "supercategory": "person",
    "keypoints": skeleton.NAMES[: skeleton.COCO],
    "skeleton": _LIMBS,
}


class _CocoImage(Record):
    id: _Id
    file_name: str


class _CocoCategory(Record):
    id: int
    name: str
    keypoints: list[str] = Field(default_factory=list)


class CocoAnnotation(Record):
    image_id: _Id
    bbox: JsonBox
    category_id: int | None = None
    score: float = 1.0
    iscrowd: bool = False
    ignore: bool = False
    keypoints: list[_Pixels] | None = None
    face_kpts: list[_Pixels] | None = None
    face_box: list[_Pixels] | None = None
    track_id: _Id | None = None
    person_id: _Id | None = None
    is_hard: bool | None = None
    attributes: dict[str, Any] = Field(default_factory=dict)


class CocoFile(Record):
    images: list[_CocoImage]
    annotations: list[CocoAnnotation]
    categories: list[_CocoCategory] = Field(default_factory=list)

    def by_picture(self) -> Iterator[tuple[str, CocoAnnotation]]:
        """Yields each annotation with its picture's file name."""
        _check_unique([str(image.id) for image in self.images], "the image id")
        _check_unique([image.file_name for image in self.images], "the file name")
        pictures = {str(image.id): image.file_name for image in self.images}
        for image, count in Counter(str(row.image_id) for row in self.annotations).most_common(1):
            check_box_count(count, f"image {image}")
        for row in self.annotations:
            if (name := pictures.get(str(row.image_id))) is None:
                raise ValueError(f"an annotation is of image {row.image_id!r}, which is not listed")
            yield name, row


def read_labels(path: Path) -> LabelFile | FaceBoxFile:
    with open_json(path, "COCO's labels, the paper's or face boxes") as content:
        values = content.values() if isinstance(content, dict) else ()
        if values and all(isinstance(value, dict) for value in values):
            return _from_face_boxes(content)
        if values and {"images", "annotations"} & content.keys():
            return _from_coco(CocoFile.model_validate(content))
        instances = {}
        for name, rows in _PAPER_SCHEMA.validate_python(content).items():
            check_box_count(len(rows), name)
            instances[name] = [_from_paper(name, *row) for row in rows]
        faces = {
            n: list(filter(None, map(FaceLabel.of_person, own))) for n, own in instances.items()
        }
        return LabelFile(instances, faces=faces)


def _from_face_boxes(content: dict[str, Json]) -> FaceBoxFile:
    cameras: dict[str, dict[int, list[FaceLabel]]] = {}
    for camera, frames in _FACES_SCHEMA.validate_python(content).items():
        if len(frames) < len(content[camera]):
            raise ValueError(f"a frame of {camera} occurs twice, in two spellings. Keep one")
        cameras[camera] = {}
        for frame, rows in frames.items():
            check_box_count(len(rows), name := f"{camera}, frame {frame}")
            cameras[camera][frame] = [FaceLabel(_check_box(np.array(r[:4]), name)) for r in rows]
    return FaceBoxFile(cameras)


@contextmanager
def open_json(path: Path, kind: str) -> Iterator[Any]:
    """Yields a file's JSON content, and adds the file's name to errors that the block raises."""
    try:
        yield json.loads(path.read_bytes(), object_pairs_hook=_unique_dict)
        return
    except ValidationError as error:
        fault = error.errors()[0]
        place = "".join(f"[{part!r}]" for part in fault["loc"]) or "the top"
        reason = f"not {kind}: at {place}, {fault['msg'].lower()}"
    except json.JSONDecodeError as error:
        near = error.doc[error.pos : error.pos + 20].partition("\n")[0]
        place = f"at {near!r}" if near else "where the file ends"
        raise InputError(f"{path}, line {error.lineno}: not JSON {place}: {error.msg}.") from None
    except UnicodeDecodeError:
        reason = "not text in UTF-8. Save it in that encoding"
    except (ValueError, RecursionError) as error:
        reason = str(error)
    raise InputError(f"{path}: {reason}.")


def _unique_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    _check_unique([key for key, _ in pairs], "the key")
    return dict(pairs)


def _check_unique(values: list[str], what: str) -> None:
    """Rejects repeats, by which one picture's labels would silently replace or join another's."""
    if len(set(values)) < len(values):
        repeated = Counter(values).most_common(1)[0][0]
        raise ValueError(f"{what} {repeated!r} occurs twice. Give each its own")


def _from_paper(name: str, box: JsonBox, *rest: Any) -> Instance:
    *points, person, hard = rest
    if any(point and len(point) < 2 for point in points):
        raise ValueError(f"in {name}, a point is neither [x, y] nor []")
    # A third number is a score or COCO's flag, where 0 means not visible.
    face = np.array([p[:2] if p and p[2:] != [0] else (np.nan, np.nan) for p in points])
    corners = _check_box(np.array(box), name)
    return Instance(corners, face=face, person=_parse_person_id(person), hard=hard)


def _check_box(box: np.ndarray, name: str) -> np.ndarray:
    if not (box[2:] >= box[:2]).all():
        raise ValueError(f"in {name}, a box has the corners {box.tolist()}, which enclose nothing")
    return box


def _parse_person_id(stated: object) -> str | None:
    name = str(stated).strip().removesuffix(".0")
    return None if name in ("None", "-1", "") else name


def _from_coco(coco: CocoFile) -> LabelFile:
    people = _categories(coco, *_BODY_NAMES)
    heads = next(filter(None, (_rows_of(coco, _categories(coco, n)) for n in _FACE_NAMES)), [])
    if not people and not heads and len(coco.categories) > 1:
        raise ValueError('no category is called "person" or "face"')
    names = next((category.keypoints for category in people or coco.categories), [])
    instances: dict[str, list[Instance]] = {image.file_name: [] for image in coco.images}
    faces: dict[str, list[FaceLabel]] = {name: [] for name in instances}
    rows = _rows_of(coco, people, None) if people else heads or list(coco.by_picture())
    has_keypoints = any(row.keypoints for _, row in rows)
    for name, row in rows:
        stated = row.attributes | row.model_dump(exclude_none=True)
        face = _face_points(row, names) if has_keypoints else None
        person = _parse_person_id(stated.get("person_id", stated.get("track_id")))
        hard, ignored = _FLAG.validate_python(stated.get("is_hard")), row.iscrowd or row.ignore
        instances[name].append(
            Instance(_corners(row.bbox, name), row.score, face, person, hard, ignored)
        )
        if not heads and (own := _face_of(row, instances[name][-1], name)):
            faces[name].append(own)
    for name, row in heads:
        if not (row.iscrowd or row.ignore):
            faces[name].append(FaceLabel(_corners(row.bbox, name)))
    has_chins = "chin" in names or any(row.face_kpts for _, row in rows)
    has_faces = has_keypoints or any(faces.values())
    only_faces = bool(heads) and not (people and rows)
    return LabelFile(instances, has_chins, faces if has_faces else {}, only_faces)


def _categories(coco: CocoFile, *names: str) -> list[_CocoCategory]:
    return [category for category in coco.categories if category.name.strip().lower() in names]


def _rows_of(
    coco: CocoFile, categories: list[_CocoCategory], *more_ids: None
) -> list[tuple[str, CocoAnnotation]]:
    ids = {*more_ids, *(category.id for category in categories)}
    return [(name, row) for name, row in coco.by_picture() if row.category_id in ids] if ids else []


def _corners(bbox: Sequence[float], name: str) -> np.ndarray:
    x, y, width, height = bbox
    return _check_box(np.array([x, y, x + width, y + height]), name)


def _face_of(row: CocoAnnotation, person: Instance, name: str) -> FaceLabel | None:
    """COCO-WholeBody gives a `face_box`, which is all zeros where no face was labelled."""
    if row.face_box and len(row.face_box) == 4 and any(row.face_box) and not person.ignored:
        return FaceLabel(_corners(row.face_box, name))
    return FaceLabel.of_person(person)


def _face_points(row: CocoAnnotation, names: list[str]) -> np.ndarray:
    eyes = [names.index(eye) for eye in ("left_eye", "right_eye") if eye in names]
    sources = [(row.keypoints, index) for index in (eyes if names else _COCO_EYES)]
    face = UNSEEN.copy()
    face[: len(sources)] = np.reshape([_keypoint(*source) for source in sources], (-1, 2))
    if "chin" in names:
        face[2] = _keypoint(row.keypoints, names.index("chin"))
    else:
        face[2] = _keypoint(row.face_kpts, WHOLE_BODY_CHIN, least=0.5)  # these are flagged 0 or 1
    return face


def _keypoint(triples: list[float] | None, index: int, least: float = VISIBLE) -> list[float]:
    point = (triples or [])[3 * index : 3 * index + 3]
    return point[:2] if len(point) == 3 and point[2] >= least else [np.nan, np.nan]


def format_dataset(images: Iterable[Json], annotations: Iterable[Json]) -> Iterator[str]:
    """Yields the text of a COCO file, with the ids of each list counting from 1."""
    yield FILE_HEADER
    people = [_PERSON_CATEGORY]
    lists = {"licenses": [], "categories": people, "images": images, "annotations": annotations}
    for name, rows in lists.items():
        yield f',\n"{name}":['
        for number, row in enumerate(rows, 1):
            text = json.dumps({"id": number} | row, separators=_SEPARATORS)
            yield "," * (number > 1) + "\n" + text
        yield "]"
    yield "}\n"


def to_annotations(bodies: PosedTracks, first_image: int) -> Iterator[Json]:
    box = bodies.box.astype(float)
    box = np.hstack([box[:, :2], boxes.sizes(box)]).round(2).tolist()
    xys, visible = bodies.points[..., :2].astype(float).round(2).tolist(), bodies.visible.tolist()
    for row in np.lexsort((bodies.track, bodies.frame)).tolist():
        pairs = zip(xys[row], visible[row], strict=True)
        points = [[*xy, VISIBLE] if is_visible else [0, 0, 0] for xy, is_visible in pairs]
        annotation = {
            "image_id": first_image + int(bodies.frame[row]),
            "category_id": _PERSON_CATEGORY["id"],
            "bbox": box[row],
            "area": round(box[row][2] * box[row][3], 2),
            "iscrowd": 0,
            "score": round(float(bodies.score[row]), 3),
            "track_id": int(bodies.track[row]) or -1,
            "keypoints": [value for point in points[: skeleton.COCO] for value in point],
            "num_keypoints": sum(visible[row][: skeleton.COCO]),
        }
        if visible[row][skeleton.CHIN]:
            face = [0] * (3 * len(skeleton.WHOLE_FACE))
            face[3 * WHOLE_BODY_CHIN : 3 * WHOLE_BODY_CHIN + 3] = *xys[row][skeleton.CHIN], 1
            annotation["face_kpts"] = face
        yield annotation
