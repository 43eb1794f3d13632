"""Labels in JSON: the paper's own format, or COCO's."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError

from orveil.core.errors import InputError
from orveil.core.labels import UNSEEN, Figure, Labelled
from orveil.core.records import Record
from orveil.formats.mot import MOST_PIXELS, check_count

_Pixels = Annotated[float, Field(allow_inf_nan=False, ge=-MOST_PIXELS, le=MOST_PIXELS)]
Box = tuple[_Pixels, _Pixels, _Pixels, _Pixels]
_Point = Annotated[list[_Pixels], Field(max_length=3)] | None
_Id = int | str
_PAPER = TypeAdapter(dict[str, list[tuple[Box, _Point, _Point, _Point, _Id | None, bool]]])
_FLAG: TypeAdapter[bool | None] = TypeAdapter(bool | None)

_COCO_EYES = 1, 2
WHOLE_BODY_CHIN = 8  # among `face_kpts`
VISIBLE = 2


class _Image(Record):
    id: _Id
    file_name: str


class _Category(Record):
    id: int
    name: str
    keypoints: list[str] = Field(default_factory=list)


class Annotation(Record):
    image_id: _Id
    bbox: Box
    category_id: int | None = None
    score: float = 1.0
    iscrowd: bool = False
    ignore: bool = False
    keypoints: list[_Pixels] | None = None
    face_kpts: list[_Pixels] | None = None
    track_id: _Id | None = None
    person_id: _Id | None = None
    is_hard: bool | None = None
    attributes: dict[str, Any] = Field(default_factory=dict)


class Coco(Record):
    images: list[_Image]
    annotations: list[Annotation]
    categories: list[_Category] = Field(default_factory=list)

    def by_picture(self) -> Iterator[tuple[str, Annotation]]:
        """Each annotation, with its picture's name."""
        _check_unique([str(image.id) for image in self.images], "the image id")
        _check_unique([image.file_name for image in self.images], "the file name")
        pictures = {str(image.id): image.file_name for image in self.images}
        for image, count in Counter(str(row.image_id) for row in self.annotations).most_common(1):
            check_count(count, f"image {image}")
        for row in self.annotations:
            if (name := pictures.get(str(row.image_id))) is None:
                raise ValueError(f"an annotation is of image {row.image_id!r}, which is not listed")
            yield name, row


def read(path: Path) -> Labelled:
    with loaded(path, "COCO's labels or the paper's") as content:
        if isinstance(content, dict) and {"images", "annotations"} & content.keys():
            return _from_coco(Coco.model_validate(content))
        figures = {}
        for name, rows in _PAPER.validate_python(content).items():
            check_count(len(rows), name)
            figures[name] = [_from_paper(name, *row) for row in rows]
        return Labelled(figures)


@contextmanager
def loaded(path: Path, kind: str) -> Iterator[Any]:
    """The file's content. What the block finds wrong with it becomes an error that names it."""
    try:
        yield json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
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


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    _check_unique([key for key, _ in pairs], "the key")
    return dict(pairs)


def _check_unique(values: list[str], what: str) -> None:
    """Else one picture's labels would silently replace or join another's."""
    if len(set(values)) < len(values):
        repeated = Counter(values).most_common(1)[0][0]
        raise ValueError(f"{what} {repeated!r} occurs twice. Give each its own")


def _from_paper(name: str, box: Box, *rest: Any) -> Figure:
    *points, person, hard = rest
    if any(point and len(point) < 2 for point in points):
        raise ValueError(f"in {name}, a point is neither [x, y] nor []")
    # A third number is a score or COCO's flag, and 0 is then unseen.
    face = np.array([p[:2] if p and p[2:] != [0] else (np.nan, np.nan) for p in points])
    return Figure(_checked(np.array(box), name), face=face, person=_identity(person), hard=hard)


def _checked(box: np.ndarray, name: str) -> np.ndarray:
    if not (box[2:] >= box[:2]).all():
        raise ValueError(f"in {name}, a box has the corners {box.tolist()}, which enclose nothing")
    return box


def _identity(stated: object) -> str | None:
    name = str(stated).strip().removesuffix(".0")
    return None if name in ("None", "-1", "") else name


def _from_coco(coco: Coco) -> Labelled:
    people = [c for c in coco.categories if c.name.strip().lower() in ("person", "pedestrian")]
    if not people and len(coco.categories) > 1:
        raise ValueError('no category is called "person"')
    names = next((category.keypoints for category in people or coco.categories), [])
    figures: dict[str, list[Figure]] = {image.file_name: [] for image in coco.images}
    rows = [
        (name, row)
        for name, row in coco.by_picture()
        if not people or row.category_id in (None, *(category.id for category in people))
    ]
    pointed = any(row.keypoints for _, row in rows)
    for name, row in rows:
        x, y, width, height = row.bbox
        stated = row.attributes | row.model_dump(exclude_none=True)
        figures[name].append(
            Figure(
                _checked(np.array([x, y, x + width, y + height]), name),
                row.score,
                _face(row, names) if pointed else None,
                _identity(stated.get("person_id", stated.get("track_id"))),
                _FLAG.validate_python(stated.get("is_hard")),
                row.iscrowd or row.ignore,
            )
        )
    return Labelled(figures, "chin" in names or any(row.face_kpts for _, row in rows))


def _face(row: Annotation, names: list[str]) -> np.ndarray:
    eyes = [names.index(eye) for eye in ("left_eye", "right_eye") if eye in names]
    places = [(row.keypoints, place) for place in (eyes if names else _COCO_EYES)]
    face = UNSEEN.copy()
    face[: len(places)] = np.reshape([_point(*place) for place in places], (-1, 2))
    if "chin" in names:
        face[2] = _point(row.keypoints, names.index("chin"))
    else:
        face[2] = _point(row.face_kpts, WHOLE_BODY_CHIN, least=0.5)  # these are flagged 0 or 1
    return face


def _point(triples: list[float] | None, place: int, least: float = VISIBLE) -> list[float]:
    point = (triples or [])[3 * place : 3 * place + 3]
    return point[:2] if len(point) == 3 and point[2] >= least else [np.nan, np.nan]
