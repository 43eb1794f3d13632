"""Cuts public pictures into small tiles that are inside a body, or outside it."""

import pickle
import runpy
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import cv2
import numpy as np
from numpy.random import Generator

from orveil.core import boxes
from orveil.core.images import crop_box, resize
from orveil.models.content.scope import prepare
from training import datasets
from training.datasets import Folders

_SIDE = 176  # of a tile
_HOLD_OUT_EVERY = 12
# Whole operations. m2cai16's 02, 04, 07, 08 and 09 are CholecT50's 68, 70, 73, 74 and 75, of which
# 73 and 74 are kept for measuring.
_CHOLECT50 = ("VID68", "VID70", "VID75")
_M2CAI = ("v01", "v02", "v03", "v04", "v05", "v06", "v09", "v10")
_HELD_OUT = ("VID70", "v04", "v05", "input_2", "input_16")
_MIN_HEAD = 40  # pixels, for a close-up

Picture = tuple[str, np.ndarray, np.ndarray]  # its name or its operation's, RGB, and head boxes


@dataclass(frozen=True)
class Tile:
    source: str
    rgb: np.ndarray
    held_out: bool


def _read(paths: Iterable[Path], operation: str = "") -> Iterator[Picture]:
    for path in sorted(paths):
        rgb = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)
        if rgb is not None:
            yield operation or path.name, rgb, np.zeros((0, 4))


def _with_heads(sources: Iterable[datasets.Source]) -> Iterator[Picture]:
    for source in sources:
        for name, rgb, _ in _read([source.path]):
            yield name, rgb, source.labels.heads.box


def cholecystectomy(folders: Folders) -> Iterator[Picture]:
    root = folders.repositories
    for video in _CHOLECT50:
        yield from _read(root.glob(f"cholect50-val/*/videos/{video}/*[0-9].png"), video)
    for video in _M2CAI:
        yield from _read(root.glob(f"Surgical-Tool-Detection/images/*/{video}_*.jpg"), video)


def hysterectomy(folders: Folders) -> Iterator[Picture]:
    for path in sorted(folders.repositories.glob("DeSmoke-LAP/video clips/Input/*.avi")):
        with av.open(path) as clip:
            for frame in list(clip.decode(video=0))[::3]:
                yield path.stem, frame.to_ndarray(format="rgb24"), np.zeros((0, 4))


def smoke(folders: Folders) -> Iterator[Picture]:
    root = folders.repositories / "Laproscopic-Image-Dehazing/Haze-Removal/Project/Database"
    return _read(root.glob("*.png"))


def colonoscopy(folders: Folders) -> Iterator[Picture]:
    return _read(folders.repositories.glob("conditional-polyp-diffusion/Kvasir-SEG/images/*.jpg"))


def events(folders: Folders) -> Iterator[Picture]:
    return _with_heads(one for one in datasets.wider(folders) if "Surgeons" not in one.path.name)


def surgeons(folders: Folders) -> Iterator[Picture]:
    return _with_heads(one for one in datasets.wider(folders) if "Surgeons" in one.path.name)


def masks(folders: Folders) -> Iterator[Picture]:
    return _with_heads(datasets.ilc(folders))


def things(folders: Folders) -> Iterator[Picture]:
    return _read(folders.repositories.glob("coco_yolo/coco/images/*/*.jpg"))


def rooms(folders: Folders) -> Iterator[Picture]:
    return _read([one.path for one in datasets.rooms(folders)][::2])


def athletes(folders: Folders) -> Iterator[Picture]:
    return _read(sorted(folders.shared.glob("lspet/images/*"))[::3])


def skin(folders: Folders) -> Iterator[Picture]:
    """Close-ups of feet with wounds, among gloves and sheets. They are padded with black."""
    paths = folders.repositories.glob("wound-segmentation/data/Foot Ulcer*/*/images/*.png")
    for name, rgb, heads in _read(paths):
        _, _, width, height = cv2.boundingRect(rgb[..., 0].copy())
        yield name, rgb[:height, :width], heads


Reader = Callable[[Folders], Iterator[Picture]]
# Each set's share of its class's samples.
INSIDE: dict[Reader, int] = {cholecystectomy: 68, hysterectomy: 9, smoke: 7, colonoscopy: 16}
OUTSIDE: dict[Reader, int] = {
    events: 27, surgeons: 5, masks: 15, things: 27, rooms: 10, athletes: 5, skin: 11,
}  # fmt: skip


def load(folders: Folders, reserved: Path, cache: Path, read: Reader) -> list[Tile]:
    """Returns a set's tiles, less the reserved pictures. They are cut once, and then cached."""
    path = cache / f"scope-{read.__name__}.pickle"
    if not path.exists():
        is_reserved, rng = runpy.run_path(str(reserved))["is_reserved"], np.random.default_rng(0)
        tiles, count = [], 0
        for name, rgb, heads in read(folders):
            if is_reserved(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)):
                continue
            held_out, count = zlib.crc32(name.encode()) % _HOLD_OUT_EVERY == 0, count + 1
            if read in (cholecystectomy, hysterectomy):
                held_out = name in _HELD_OUT
            cuts = [prepare(rgb, _SIDE)] if read in INSIDE else _cut(rgb, heads, rng)
            tiles += [Tile(name, cut, held_out) for cut in cuts]
        path.write_bytes(pickle.dumps(tiles))
        print(f"{read.__name__}: {count} pictures, {len(tiles)} tiles", flush=True)
    return pickle.loads(path.read_bytes())


def _cut(rgb: np.ndarray, heads: np.ndarray, rng: Generator) -> list[np.ndarray]:
    """Returns the whole picture, the part most like flesh, and a close-up of the largest head."""
    size = np.array(rgb.shape[1::-1])
    sides = size.min() * rng.uniform(0.2, 0.55, (12, 1))
    parts = boxes.from_centres(rng.uniform(sides / 2, size - sides / 2), sides.repeat(2, axis=1))
    red, green, blue = np.transpose([cv2.mean(crop_box(rgb, box)[::8, ::8])[:3] for box in parts])
    cuts = [rgb, crop_box(rgb, parts[np.argmax((2 * red - green - blue) / (red + 60))])]
    if len(heads) and (widths := boxes.sizes(heads).min(axis=1)).max() >= _MIN_HEAD:
        cuts.append(crop_box(rgb, boxes.scale(heads[widths.argmax()], rng.uniform(0.8, 1.5))))
    return [resize(cut, _SIDE, _SIDE) for cut in cuts if cut.size]
