"""The model card's figures, on the tenth of the pictures that training never sees."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch

from orveil.core import boxes, skeleton
from orveil.core.examples import ABSENT, PRESENT
from orveil.core.planes import Plane
from orveil.core.settings import Style
from orveil.core.tables import Covers, Shape
from orveil.cover import regions
from orveil.cover.paint import paint
from orveil.models import catalogue, hub, readout
from orveil.models.backbone import Backbone
from orveil.models.crops import OUTSIDE
from orveil.models.decoders import HeadDecoder, KeypointDecoder
from orveil.models.grids import PATCH
from orveil.models.losses import SURE
from orveil.tracking.bytetrack import HEADS
from training import theatre
from training.features import Record
from training.fit import batches
from training.sources import Picture

_WINDOW = 13 * PATCH
_CPU = torch.device("cpu")


@dataclass(frozen=True)
class _Condition:
    size: float = 36
    angle: float = 0
    place: tuple[float, float] = (_WINDOW / 2, _WINDOW / 3)
    dim: bool = False
    dressed: bool = False


_CONDITIONS = {
    "36 px": _Condition(),
    "10 px": _Condition(size=10),
    "16 px": _Condition(size=16),
    "fills the picture": _Condition(size=0.9 * _WINDOW, place=(_WINDOW / 2, _WINDOW / 2)),
    "on its side": _Condition(angle=90),
    "upside down": _Condition(angle=180, place=(_WINDOW / 2, _WINDOW * 2 / 3)),
    "half outside": _Condition(place=(_WINDOW / 2, 0)),
    "dim, green, noisy": _Condition(dim=True),
    "drawn cap or mask": _Condition(dressed=True),
}


@torch.inference_mode()
def report(pictures: list[Picture], records: list[Record], weights: Path) -> None:
    backbone = Backbone(hub.locate(catalogue.DINOV2), _CPU)
    heads = HeadDecoder.load(weights / "heads.safetensors", _CPU)
    report_thresholds(heads, [record for record in records if "points" not in record])
    decoder = KeypointDecoder.load(weights / "keypoints.safetensors", _CPU)
    report_keypoints(decoder, [record for record in records if "points" in record])
    held_out = [p for p in pictures if p.held_out and p.source != "lspet"]
    for name, condition in _CONDITIONS.items():
        hidden = []
        for rgb, head in _windows(held_out, condition):
            [maps] = _maps(heads, backbone(torch.from_numpy(rgb[None].copy())))
            found, _ = readout.heads_in(*maps, HEADS.high_score)
            hidden.append(_covered(found)[head].mean() >= 0.9)
        print(f"heads hidden, {name}: {np.mean(hidden):.1%} of {len(hidden)}", flush=True)


def _maps(heads: HeadDecoder, features: torch.Tensor) -> list[tuple[np.ndarray, np.ndarray]]:
    logits, votes = heads(features)
    return list(zip(logits.sigmoid().numpy(), votes.numpy(), strict=True))


def report_thresholds(heads: HeadDecoder, scenes: list[Record]) -> None:
    best_scores, false_scores = [], []
    for batch in batches(scenes, 0):
        for row, maps in enumerate(_maps(heads, batch["features"])):
            found, scores = readout.heads_in(*maps, catalogue.HEADS.low)
            true = np.unique(batch["target"][row][batch["share"][row] > 0].numpy(), axis=0)
            overlap = boxes.iou(true, found)
            best_scores += list((scores * (overlap >= 0.3)).max(axis=1, initial=0))
            trust = batch["trust"][row].numpy()
            x, y = (
                (boxes.centres(found) / HeadDecoder.STRIDE)
                .clip(0, np.array(trust.shape[::-1]) - 1)
                .astype(int)
                .T
            )
            false_scores += list(
                scores[(overlap.max(axis=0, initial=0) < 0.05) & (trust[y, x] == SURE)]
            )
    for least in (catalogue.HEADS.low, 0.25, HEADS.high_score, 0.5, 0.7):
        recall = np.mean(np.array(best_scores) >= least)
        false = np.sum(np.array(false_scores) >= least)
        print(f"score {least}: found {recall:.1%} of {len(best_scores)} heads, and {false} false")


def report_keypoints(decoder: KeypointDecoder, bodies: list[Record]) -> None:
    found, true = [], []
    for batch in batches(bodies, 0):
        rows, columns = batch["features"].shape[1:3]
        for chances in decoder(batch["features"], batch["body"]).softmax(dim=-1).numpy():
            maps = readout.keypoint_maps(chances, columns * PATCH, rows * PATCH)
            found.append(readout.keypoints_in(maps))
        true += list(batch["points"].numpy())
    found, true = np.array(found), np.array(true)
    error = np.linalg.norm(found[..., :2] - true[..., :2], axis=-1)
    groups = {
        "all": list(range(len(skeleton.NAMES))),
        "head centre": [skeleton.HEAD_CENTRE],
        "eyes": skeleton.EYES,
        "chin": [skeleton.CHIN],
        "shoulders": skeleton.SHOULDERS,
        "hips": skeleton.HIPS,
    }
    for name, points in groups.items():
        state, scores = true[:, points, 2], found[:, points, 2]
        errors = error[:, points][state == PRESENT]
        print(
            f"{name}: {np.mean(errors <= 14):.1%} of {len(errors)} within 14 px, median "
            f"{np.median(errors):.1f} px; trusted: {np.mean(scores[state == PRESENT] >= 0.6):.1%} "
            f"of those there, {np.mean(scores[state == ABSENT] >= 0.6):.1%} of those not"
        )


def _windows(
    pictures: list[Picture], condition: _Condition
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each picture's largest head under this condition: the pixels, and the head's mask."""
    rng, size = np.random.default_rng(0), (_WINDOW, _WINDOW)
    for picture in pictures:
        people = [person for person in picture.people if person.outline is not None]
        if not people:
            continue
        outline = max((p.outline for p in people), key=lambda o: boxes.areas(boxes.bounds(o)))
        rgb = cv2.imread(str(picture.path), cv2.IMREAD_COLOR_RGB)
        if condition.dressed:
            rgb = theatre.dressed(rgb, people, rng)
        scale = condition.size / boxes.sizes(boxes.bounds(outline)).max()
        if scale < 0.7:
            rgb = cv2.GaussianBlur(rgb, (0, 0), 0.35 / scale)
        centre = outline.mean(axis=0)
        matrix = cv2.getRotationMatrix2D(centre.tolist(), condition.angle, scale)
        matrix[:, 2] += condition.place - centre
        rgb = cv2.warpAffine(rgb, matrix, size, flags=cv2.INTER_CUBIC, borderValue=OUTSIDE)
        head = np.zeros(size, np.uint8)
        cv2.fillPoly(head, [cv2.transform(outline[None], matrix).round().astype(np.int32)], 1)
        yield theatre.filmed(rgb, rng, dim=True) if condition.dim else rgb, head > 0


def _covered(heads: np.ndarray) -> np.ndarray:
    mask, zeros = np.zeros((_WINDOW, _WINDOW), np.uint8), np.zeros(len(heads))
    box = regions.head(heads, _WINDOW, _WINDOW)
    paint([Plane(mask, 1, 1)], Covers(zeros, zeros, box, zeros + Shape.OVAL, zeros), Style.FILL)
    return mask
