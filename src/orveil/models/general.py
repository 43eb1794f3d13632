"""The general models, which need to know nothing of a site, behind the `Perception` protocol."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from orveil.core import boxes, skeleton
from orveil.core.frame import Findings, Frame
from orveil.core.records import ModelRecord
from orveil.core.tables import LOW_SCORE, Detections, Faces, Origin, Poses, Tracks
from orveil.models import catalogue, devices, selection
from orveil.models.adapters.second_opinion import with_points
from orveil.models.appearance import described
from orveil.models.builtin.found import FACE, HEAD, PERSON, Found
from orveil.models.catalogue import Model
from orveil.models.lighting import relit
from orveil.models.networks import Networks
from orveil.models.runtime.engine import Engine
from orveil.models.selection import Located

_SAME_BODY = 0.75  # IoU; people do stand this close, but then one look sees both heads
_SAME_HEAD = 0.6
_MEANT_BODY = 0.3  # IoU of a person in a crop with the box that the crop was made for
_LEAST_BODY = 4  # px


class GeneralModels:
    def __init__(
        self,
        detector: str | None = None,
        pose: str | None = None,
        device: str | None = None,
        finds_bodies: bool = True,
        appearance: str | None = None,
        full_precision: bool = False,
        callers: int = 1,
        network: Model = catalogue.NETWORK,
    ) -> None:
        """`callers`: how many threads will use the models at once. `network`: a built-in one."""
        self.engine = Engine(devices.chosen(device), full_precision, callers)
        self.located = selection.select(detector, pose, finds_bodies, appearance, network)
        self.notices = selection.notices(self.located)

    @cached_property
    def models(self) -> dict[str, ModelRecord]:
        return {role: located.record() for role, located in self.located.items()}

    def tuned(self, located: dict[str, Located]) -> "GeneralModels":
        """The same, but with a site's fine-tuned weights in these roles."""
        if not located:
            return self
        other = object.__new__(GeneralModels)
        other.engine, other.notices = self.engine, self.notices
        other.located = self.located | located
        return other

    @cached_property
    def networks(self) -> Networks:
        """Loaded on first use: a run that finds its results in the work folder needs none."""
        return Networks(self.located, self.engine)

    def detect(self, frames: Iterable[Frame]) -> Findings:
        places: list[_Place] = []

        def pictures() -> Iterator[np.ndarray]:  # one at a time, since only small copies are kept
            for frame in frames:
                places.append(_Place(frame, self.located["heads"].model))
                yield relit(frame.rgb)

        results = self.networks.built_in(pictures())
        return Findings.join(
            Findings(place.poses(found), place.heads(found), place.faces(found))
            for place, found in zip(places, results, strict=True)
        )

    def bodies(self, frame: Frame) -> Detections | None:
        if self.located["bodies"].model.built_in:
            return None
        found, raw = self.networks.detector(relit(frame.rgb))
        return bodies_among(frame, found, raw, self.located["bodies"].model)

    def heads(
        self, frame: Frame, smallest: float, where: np.ndarray | None = None,
        only_finer: bool = False,
    ) -> Detections:  # fmt: skip
        rgb, networks = relit(frame.rgb), self.networks
        seen = {"heads": networks.built_in.heads(rgb, smallest, where, only_finer)}
        if networks.site_heads:
            seen["site heads"] = networks.site_heads.heads(rgb, smallest, where, False)
        if "prompted" in self.located:
            seen["prompted"] = Found.of(HEAD, *networks.prompted(rgb))
        return Detections.join(
            _Place(frame, self.located[role].model).heads(found) for role, found in seen.items()
        )

    def look(self, frame: Frame, bodies: Tracks) -> tuple[Poses, Detections]:
        if not len(bodies):
            return Poses.empty(), Detections.empty()
        place, poses, heads = _Place(frame, self.located["heads"].model), [], []
        for row, found in enumerate(self.networks.built_in.around(relit(frame.rgb), bodies.box)):
            poses.append(_meant(bodies[[row]], place.poses(found)))
            # The crop cuts through the heads at its rim, which belong to other bodies anyway.
            within = boxes.holds(boxes.grown(bodies.box[row], 1.1), boxes.centres(found.box))
            heads.append(found[within])
        return Poses.join(poses), place.heads(Found.join(heads))

    def posed(self, frame: Frame, poses: Poses) -> Poses:
        if "pose" not in self.located or not len(poses):
            return poses
        assert self.networks.pose
        points = self.networks.pose(relit(frame.rgb), poses.box)
        return with_points(poses, points, self.located["pose"].model)

    def appearance(self, frame: Frame, bodies: Tracks) -> np.ndarray:
        if self.networks.appearance:
            return self.networks.appearance(relit(frame.rgb), bodies.box)
        return described(self.networks.features, relit(frame.rgb), bodies.box)


class _Place:
    """Turns what was found in one frame into rows of tables, with scores on the common scale."""

    def __init__(self, frame: Frame, model: Model) -> None:
        self._at, self._size, self._model = (
            (frame.number, frame.time),
            frame.rgb.shape[1::-1],
            model,
        )

    def _rows(self, found: Found, score: np.ndarray) -> Detections:
        return Detections.at(*self._at, boxes.clipped(found.box, *self._size), score)

    def heads(self, found: Found) -> Detections:
        heads = found.only(HEAD)
        rows = self._rows(heads, self._model.on_common_scale(heads.score))
        rows = rows[(rows.score >= LOW_SCORE) & (boxes.sizes(rows.box).min(axis=1) >= 1)]
        return rows[boxes.suppress(rows.box, rows.score, _SAME_HEAD)]

    def faces(self, found: Found) -> Faces:
        faces = found.only(FACE)
        faces = faces[self._model.on_common_scale(faces.head_score) >= LOW_SCORE]
        head = boxes.clipped(faces.head, *self._size)
        return Faces(**self._rows(faces, faces.score).columns(), points=faces.points, head=head)

    def poses(self, found: Found) -> Poses:
        people = found.only(PERSON)
        rows = self._rows(people, catalogue.NETWORK_BODIES.on_common_scale(people.score))
        poses = Poses.untracked(
            rows,
            people.points,
            boxes.clipped(people.head, *self._size),
            self._model.on_common_scale(people.head_score),
        )
        return poses[(rows.score >= LOW_SCORE) & (boxes.sizes(rows.box).min(axis=1) >= _LEAST_BODY)]


def _meant(body: Tracks, seen: Poses) -> Poses:
    """The pose of the one body that a crop was made for."""
    overlap = boxes.iou(body.box, seen.box)[0]
    if overlap.max(initial=0) >= _MEANT_BODY:
        return replace(seen[[overlap.argmax()]], **body.columns())
    unseen = Poses.upright(body)
    # A detector is sure of someone whom the network cannot see, so their head may well show.
    unseen.points[:, skeleton.HEAD_CENTRE, 2] = body.origin == Origin.DETECTED
    return unseen


def bodies_among(frame: Frame, found: np.ndarray, raw: np.ndarray, model: Model) -> Detections:
    """From a detector's boxes and raw scores."""
    found = boxes.clipped(found, *frame.rgb.shape[1::-1])
    rows = Detections.at(frame.number, frame.time, found, model.on_common_scale(raw))
    rows = rows[(rows.score >= LOW_SCORE) & (boxes.sizes(found).min(axis=-1) >= _LEAST_BODY)]
    return rows[boxes.suppress(rows.box, rows.score, _SAME_BODY)]
