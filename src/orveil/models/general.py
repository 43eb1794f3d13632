"""The general models, which need no site: detection, pose estimation and appearance."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain

import numpy as np

from orveil.core import boxes, skeleton, tables
from orveil.core.images import resize
from orveil.core.protocols import Findings, Frame
from orveil.core.records import ModelRecord
from orveil.core.tables import LOW_SCORE, Detections, Faces, Origin, Poses, Tracks
from orveil.models import catalogue, selection
from orveil.models.adapters.top_down import merge_keypoints
from orveil.models.arrays import Network
from orveil.models.builtin.postprocess import FACE, HEAD, PERSON, RawDetections
from orveil.models.catalogue import ModelSpec
from orveil.models.networks import Networks
from orveil.models.preprocess import PATCH, correct_light
from orveil.models.runtime.engine import Engine, select_device
from orveil.models.selection import LocalModel

_APPEARANCE_PATCHES = 800
_BODY_NMS_IOU = 0.75  # people do stand this close, but then one crop shows both heads
_HEAD_NMS_IOU = 0.6
_MIN_CROP_IOU = 0.3  # between a person in a crop and the box that the crop was made for
_MIN_BODY_PX = 4


def embed_bodies(backbone: Network, rgb: np.ndarray, bodies: np.ndarray) -> np.ndarray:
    """Returns a unit appearance vector for each box, pooled from the backbone's features."""
    size = np.array(rgb.shape[1::-1])
    scale = (_APPEARANCE_PATCHES / size.prod()) ** 0.5
    across, down = np.round(size * scale).clip(1).astype(int).tolist()
    # Only the earliest layer is kept: it encodes colour and cloth, the later ones just "person".
    [[features]] = backbone(resize(rgb, across * PATCH, down * PATCH)[None])
    features = features[..., : tables.EMBEDDING_SIZE].reshape(-1, tables.EMBEDDING_SIZE)
    centres = (np.indices((down, across))[::-1].reshape(2, -1).T + 0.5) * size / (across, down)
    sigma = np.maximum(boxes.sizes(bodies) / 5, size / (across, down) / 2)[:, None]
    weights = np.exp(-(((centres - boxes.centres(bodies)[:, None]) / sigma) ** 2).sum(axis=-1) / 2)
    vectors = weights @ (features - features.mean(axis=0))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)


class GeneralModels:
    """Implements `protocols.Models`. `callers` threads use it at once; `network` is built in."""

    def __init__(
        self,
        detector: str | None = None,
        pose: str | None = None,
        device: str | None = None,
        finds_bodies: bool = True,
        appearance: str | None = None,
        full_precision: bool = False,
        callers: int = 1,
        network: ModelSpec = catalogue.NETWORK,
    ) -> None:
        self.engine = Engine(select_device(device), full_precision, callers)
        self.located = selection.select_models(detector, pose, finds_bodies, appearance, network)
        self.notices = selection.unpinned_notices(self.located)

    @cached_property
    def models(self) -> dict[str, ModelRecord]:
        return {role: located.record() for role, located in self.located.items()}

    def with_weights(self, located: dict[str, LocalModel]) -> "GeneralModels":
        """Returns a copy that uses a site's fine-tuned weights in the given roles."""
        if not located:
            return self
        other = object.__new__(GeneralModels)
        other.engine, other.notices = self.engine, self.notices
        other.located = self.located | located
        return other

    @cached_property
    def networks(self) -> Networks:
        """Loads the networks on first use, as a run that finds its results stored needs none."""
        return Networks(self.located, self.engine)

    def _cache(self, frame: Frame) -> dict | None:
        """Reusing patches is an approximation, so full precision does without."""
        return frame.cache if self.engine.uses_int8 else None

    def detect(self, frames: Iterable[Frame]) -> Findings:
        builders: list[_TableBuilder] = []
        if (first := next(frames := iter(frames), None)) is None:
            return Findings()

        def images() -> Iterator[np.ndarray]:  # one at a time, since only small copies are kept
            for frame in chain([first], frames):
                builders.append(_TableBuilder(frame, self.located["heads"].model))
                yield correct_light(frame.rgb)

        results = self.networks.built_in(images(), self._cache(first))
        pairs = zip(builders, results, strict=True)
        return Findings.join(Findings(b.poses(raw), b.heads(raw), b.faces(raw)) for b, raw in pairs)

    def detect_bodies(self, frame: Frame) -> Detections | None:
        if "bodies" not in self.located or self.located["bodies"].model.built_in:
            return None
        found, raw = self.networks.detector(correct_light(frame.rgb))
        return filter_bodies(frame, found, raw, self.located["bodies"].model)

    def search_heads(
        self, frame: Frame, smallest: float, where: np.ndarray | None = None,
        only_finer: bool = False,
    ) -> Detections:  # fmt: skip
        rgb, networks = correct_light(frame.rgb), self.networks
        cache = self._cache(frame)
        by_role = {"heads": networks.built_in.heads(rgb, smallest, where, only_finer, cache)}
        if networks.site_heads:
            by_role["site heads"] = networks.site_heads.heads(rgb, smallest, where, False)
        if "prompted" in self.located:
            by_role["prompted"] = RawDetections.from_boxes(HEAD, *networks.prompted(rgb))
        return Detections.join(
            _TableBuilder(frame, self.located[role].model).heads(found)
            for role, found in by_role.items()
        )

    def search_rotated(
        self, frame: Frame, window: np.ndarray, turns: Sequence[int]
    ) -> list[Detections]:
        found = self.networks.built_in.detect_rotated(correct_light(frame.rgb), window, turns)
        return list(map(_TableBuilder(frame, self.located["heads"].model).heads, found))

    def estimate_poses(self, frame: Frame, bodies: Tracks) -> tuple[Poses, Detections]:
        if not len(bodies):
            return Poses.empty(), Detections.empty()
        builder, poses, heads = _TableBuilder(frame, self.located["heads"].model), [], []
        crops = self.networks.built_in.detect_in_crops(correct_light(frame.rgb), bodies.box)
        for row, found in enumerate(crops):
            poses.append(_match_crop_pose(bodies[[row]], builder.poses(found)))
            # The crop cuts through the heads at its rim, which belong to other bodies anyway.
            within = boxes.contains(boxes.scale(bodies.box[row], 1.1), boxes.centres(found.box))
            heads.append(found[within])
        return Poses.join(poses), builder.heads(RawDetections.join(heads))

    def refine_poses(self, frame: Frame, poses: Poses) -> Poses:
        if "pose" not in self.located or not len(poses):
            return poses
        assert self.networks.pose
        points = self.networks.pose(correct_light(frame.rgb), poses.box)
        return merge_keypoints(poses, points, self.located["pose"].model)

    def embed(self, frame: Frame, bodies: Tracks) -> np.ndarray:
        if self.networks.appearance:
            return self.networks.appearance(correct_light(frame.rgb), bodies.box)
        return embed_bodies(self.networks.features, correct_light(frame.rgb), bodies.box)


class _TableBuilder:
    """Converts one frame's raw detections to table rows, with calibrated scores."""

    def __init__(self, frame: Frame, model: ModelSpec) -> None:
        self._at, self._size = (frame.number, frame.time), frame.rgb.shape[1::-1]
        self._model = model

    def _rows(self, found: RawDetections, score: np.ndarray) -> Detections:
        return Detections.at(*self._at, boxes.clip(found.box, *self._size), score)

    def heads(self, found: RawDetections) -> Detections:
        heads = found.of_kind(HEAD)
        if not self._model.widens_heads:
            heads = replace(heads, box=heads.head)
        rows = self._rows(heads, self._model.calibrate_scores(heads.score))
        rows = rows[(rows.score >= LOW_SCORE) & (boxes.sizes(rows.box).min(axis=1) >= 1)]
        return rows[boxes.nms(rows.box, rows.score, _HEAD_NMS_IOU)]

    def faces(self, found: RawDetections) -> Faces:
        faces = found.of_kind(FACE)
        faces = faces[self._model.calibrate_scores(faces.head_score) >= LOW_SCORE]
        head = boxes.clip(faces.head, *self._size)
        return Faces(**self._rows(faces, faces.score).columns(), points=faces.points, head=head)

    def poses(self, found: RawDetections) -> Poses:
        people = found.of_kind(PERSON)
        rows = self._rows(people, catalogue.NETWORK_BODIES.calibrate_scores(people.score))
        head = boxes.clip(people.head, *self._size)
        head_score = self._model.calibrate_scores(people.head_score)
        poses = Poses.untracked(rows, people.points, head, head_score)
        large_enough = boxes.sizes(rows.box).min(axis=1) >= _MIN_BODY_PX
        return poses[(rows.score >= LOW_SCORE) & large_enough]


def _match_crop_pose(body: Tracks, in_crop: Poses) -> Poses:
    """Returns the pose, among those in a crop, of the body that the crop was made for."""
    overlap = boxes.iou(body.box, in_crop.box)[0]
    if overlap.max(initial=0) >= _MIN_CROP_IOU:
        return replace(in_crop[[overlap.argmax()]], **body.columns())
    fallback = Poses.upright(body)
    # If a detector found someone whom the network misses, their head may well be visible.
    fallback.points[:, skeleton.HEAD_CENTRE, 2] = body.origin == Origin.DETECTED
    return fallback


def filter_bodies(frame: Frame, found: np.ndarray, raw: np.ndarray, model: ModelSpec) -> Detections:
    """Converts a detector's boxes and raw scores to detections, with thresholds and NMS."""
    found = boxes.clip(found, *frame.rgb.shape[1::-1])
    rows = Detections.at(frame.number, frame.time, found, model.calibrate_scores(raw))
    rows = rows[(rows.score >= LOW_SCORE) & (boxes.sizes(found).min(axis=-1) >= _MIN_BODY_PX)]
    return rows[boxes.nms(rows.box, rows.score, _BODY_NMS_IOU)]
