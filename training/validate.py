"""The figures of the model card, on the pictures that training held out."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from orveil.core import boxes, skeleton
from orveil.core.labels import PRESENT
from orveil.core.parallel import WORKERS, parallel_map
from orveil.core.tables import COVER_SCORE, HIGH_SCORE, Covers, Shape
from orveil.models.builtin import postprocess
from orveil.models.builtin.postprocess import HEAD, RawDetections, fuse_detections
from orveil.models.catalogue import ModelSpec
from orveil.models.general import GeneralModels
from orveil.redaction import regions
from orveil.redaction.cover_rules import WEAK_EXTRA, video_margin
from orveil.redaction.painting import covered_fraction
from training import theatre
from training.packing import Picture
from training.samples import warped

SIDE = 196  # px, of the window around each head
_FRAME = 672, 378  # a window counts as a part of a frame that the network sees unscaled
_USUAL = 32  # px
_MOST = 150  # heads in a row of the table
_HIDDEN = 0.9
# Bounds of the individual typology angle, in degrees (Del Bino et al., 2006).
_TONES = (("lighter", 41, 90), ("middle", 10, 41), ("darker", -90, 10))


@dataclass(frozen=True)
class Case:
    group: str
    picture: Picture
    head: int
    size: float = _USUAL
    turn: float = 0.0
    dim: bool = False

    def shown(self) -> tuple[np.ndarray, np.ndarray]:
        """The window, and the matrix that leads to it."""
        box, rng = self.picture.labels.heads.box[self.head], np.random.default_rng(self.head)
        linear = cv2.getRotationMatrix2D((0, 0), self.turn, self.size / boxes.sizes(box).mean())
        place = SIDE / 2 + rng.uniform(-14, 14, 2)
        matrix = np.column_stack([linear[:, :2], place - linear[:, :2] @ boxes.centres(box)])
        rgb = warped(self.picture.read(), matrix, (SIDE, SIDE), (0, 0, 0))
        return theatre.filmed(rgb, rng, dim=True) if self.dim else rgb, matrix


def _heads(pictures: list[Picture], trait: str | None, least: float) -> list[tuple[Picture, int]]:
    """From as many pictures as there are: each one's first such head, then each one's second."""
    found = []
    for picture in pictures:
        large = boxes.sizes(picture.labels.heads.box).mean(axis=1) >= least
        rows = [n for n in np.flatnonzero(large) if trait is None or picture.traits[n] == trait]
        found += [(rank, picture, int(row)) for rank, row in enumerate(rows)]
    return [(picture, row) for _, picture, row in sorted(found, key=lambda one: one[0])]


def _tone(picture: Picture, head: int) -> float:
    """Of the middle of the face. Light changes it as much as skin does. NaN if it has no colour."""
    x1, y1, x2, y2 = boxes.scale(picture.labels.heads.face[head], 0.45).round().astype(int)
    lab = cv2.cvtColor(np.float32(picture.read()[y1:y2, x1:x2] / 255), cv2.COLOR_RGB2Lab)
    light, _, yellow = np.median(lab, axis=(0, 1))
    return np.degrees(np.arctan2(light - 50, yellow)) if yellow > 5 else np.nan


def cases(sets: dict[str, list[Picture]]) -> Iterator[Case]:
    clear, masked = _heads(sets["wider"], "clear", _USUAL), sets["masks"] + sets["ilc"]
    for one in clear[:_MOST]:
        yield from (Case(f"{size} px", *one, size) for size in (10, 16, _USUAL, 64, 130))
        yield Case("On its side", *one, turn=90)
        yield Case("Upside down", *one, turn=180)
        yield Case("Dim, tinted and noisy", *one, dim=True)
    for group, pictures, trait in (
        ("Partly occluded", sets["wider"], "occluded"),
        ("Heavily occluded", sets["wider"], "heavily occluded"),
        ("With a mask", masked, "masked"),
        ("With no mask, in the same sets", masked, "unmasked"),
        ("Under a hard hat; the whole head", sets["hardhat"], None),
        ("In a classroom; the whole head", sets["scut"], None),
    ):
        yield from (Case(group, *one) for one in _heads(pictures, trait, 20)[:_MOST])
    tones = [_tone(*one) for one in clear]
    for name, low, high in _TONES:
        own = [one for one, tone in zip(clear, tones, strict=True) if low <= tone < high]
        yield from (Case(f"Skin {name}, 16 px", *one, 16) for one in own[:_MOST])


def seen(models: GeneralModels, rgb: np.ndarray) -> RawDetections:
    return fuse_detections(
        postprocess.decode_maps(*(maps[0] for maps in models.networks.network(rgb[None])))
    )


def covers(found: RawDetections, model: ModelSpec, width: int, height: int) -> Covers:
    """As one picture gets them from its heads alone."""
    heads = found.of_kind(HEAD)
    score = model.calibrate_scores(heads.score)
    margin = (video_margin(heads.box, *_FRAME) + WEAK_EXTRA * (score < HIGH_SCORE))[:, None]
    box = boxes.clip(heads.box, width, height)
    box = regions.head_cover(regions.widen_cut(box, box, width, height), width, height, margin)
    zeros = np.zeros(len(box))
    return Covers(zeros, zeros, box, zeros + Shape.OVAL, zeros)[score >= COVER_SCORE]


def report(sets: dict[str, list[Picture]], model: ModelSpec) -> None:
    models = GeneralModels(callers=WORKERS, network=model)

    def judged(case: Case) -> tuple[str, bool, bool]:
        rgb, matrix = case.shown()
        true = case.picture.labels.heads[[case.head]].transform(matrix, True)
        own = covers(seen(models, rgb), model, SIDE, SIDE)
        target = true.box if np.isnan(true.face).any() else true.face
        found = boxes.contains(own.box, boxes.centres(target)).any()
        return case.group, found, covered_fraction(target, own, SIDE, SIDE)[0] >= _HIDDEN

    results = defaultdict(list)
    for group, *outcome in parallel_map(judged, cases(sets)):
        results[group].append(outcome)
    print("| Head | Count | Found | Hidden |\n|---|---|---|---|")
    for group, own in results.items():
        found, hidden = np.mean(own, axis=0)
        print(f"| {group} | {len(own)} | {found:.1%} | {hidden:.1%} |")
    _report_whole_pictures(sets, models, model)


def _report_whole_pictures(
    sets: dict[str, list[Picture]], models: GeneralModels, model: ModelSpec
) -> None:
    def found_in(picture: Picture) -> tuple[RawDetections, tuple[int, ...]]:
        rgb = picture.read()
        return models.networks.built_in([rgb])[0], rgb.shape[1::-1]

    rooms = sets["rooms"][:60]
    false = sum(len(covers(found, model, *size)) for found, size in parallel_map(found_in, rooms))
    print(f"\nCovers in {len(rooms)} pictures of empty rooms: {false}")
    errors, posed = [], [one for one in sets["coco"] if len(one.labels.heads)][:80]
    for picture, (found, _) in zip(posed, parallel_map(found_in, posed), strict=True):
        heads, true = found.of_kind(HEAD), picture.labels.heads
        for overlap, box, points in zip(
            boxes.iou(true.box, heads.box), true.box, true.points, strict=True
        ):
            if overlap.max(initial=0) >= 0.4:
                own = heads.points[None, overlap.argmax()]
                if regions.has_eyes(own)[0] and (points[skeleton.EYES, 2] == PRESENT).all():
                    apart = np.linalg.norm((own[0] - points)[skeleton.EYES, :2], axis=1).max()
                    errors.append(apart / boxes.sizes(box).max())
    median, most = np.percentile(errors, (50, 97))
    print(f"The worse eye of {len(errors)} faces, in heads: median {median:.2f}; 97% {most:.2f}")
