"""Single pictures, and folders of numbered pictures."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from orveil.core import limits
from orveil.core.cuts import Cuts
from orveil.core.errors import InputError
from orveil.core.planes import Painter, Plane
from orveil.core.records import Camera
from orveil.core.settings import Look
from orveil.formats import four_d_or
from orveil.media.protocols import in_span, length_in_span, spaced

SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"}

# Without a stated rate, pictures are taken to be one keyframe apart.
ASSUMED_FPS = 5.0


def listed(folder: Path) -> tuple[list[Path], list[Path]]:
    """A folder's pictures, with 2.jpg before 10.jpg, and everything else in it."""
    entries = sorted(folder.iterdir(), key=_natural_order)
    return [p for p in entries if _is_picture(p)], [p for p in entries if not _is_picture(p)]


def as_text(name: str) -> str:
    """A name in an old encoding is not valid text, and the report could not hold it."""
    return re.sub("[\ud800-\udfff]", lambda byte: f"%{ord(byte[0]) & 255:02X}", name)


def _is_picture(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".") and not path.is_dir()


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    parts = re.split(r"([0-9]+)", path.stem.casefold())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], path.name


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            limits.check_size(path, *image.size)
            # A phone's JPEG may carry a second picture (depth, preview), which is rightly dropped.
            if image.format != "MPO" and getattr(image, "is_animated", False):
                raise InputError(f"{path}: holds several pictures. Save each in its own file.")
            yield ImageOps.exif_transpose(image)
    except Image.DecompressionBombError as error:
        raise limits.too_large(path) from error
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(f"{path}: not a readable picture. Replace or remove it.") from error


def size_of(path: Path) -> tuple[int, int]:
    """Upright. It reads the whole picture, so that a damaged one shows."""
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        height, width, _ = read(path).shape
    return width, height


def read(path: Path) -> np.ndarray:
    """Upright 8-bit RGB. Transparent parts become white, so nothing can hide under them."""
    with _opened(path) as image:
        if image.mode.startswith(("I", "F")):
            # Sensors often fill only 10 or 12 of the 16 bits.
            values = np.asarray(image, np.float32)
            top = 2.0 ** np.ceil(np.log2(max(values.max(), 1.0)))
            image = Image.fromarray((values * (256 / top)).clip(0, 255).astype(np.uint8))
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        return np.array(image.convert("RGB"))


def write(path: Path, rgb: np.ndarray) -> None:
    image = Image.fromarray(rgb)
    if path.suffix.lower() in {".jpg", ".jpeg", ".webp"}:
        image.save(path, quality=95, subsampling=0)
    else:
        image.save(path)


@dataclass(frozen=True)
class _Picture:
    path: Path
    time: float
    camera: Camera
    part: int = 0
    seam: bool = False

    def rgb(self) -> np.ndarray:
        rgb = read(self.path)
        if rgb.shape[:2] != (self.camera.height, self.camera.width):
            raise InputError(
                f"{self.path}: not the size of the folder's first picture. "
                "For unrelated pictures, use `orveil images`."
            )
        return rgb

    def grey(self, width: int, height: int) -> np.ndarray:
        grey = cv2.cvtColor(self.rgb(), cv2.COLOR_RGB2GRAY)
        return cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA)


class Pictures:
    def __init__(self, camera: Camera) -> None:
        self._camera = camera
        self._files = listed(camera.path)[0] if camera.kind == "folder" else [camera.path]
        self._fps = camera.fps or ASSUMED_FPS
        self._numbers: Sequence[int] = range(len(self._files))
        if camera.shares_folder:
            own = four_d_or.by_camera(self._files).get(camera.shares_folder, {})
            self._files, first = list(own.values()), min(own, default=0)
            self._numbers = [number - first for number in own]

    def files(self) -> list[Path]:
        return self._files

    def output_names(self) -> list[str]:
        if self._camera.kind == "picture":
            return [self._camera.output]
        return [f"{self._camera.output}/{self._name_of(one)}" for one in self.frames()]

    def _name_of(self, picture: _Picture) -> str:
        if self._camera.source_name is None:
            return as_text(picture.path.name)
        return f"{round(picture.time * self._fps) + 1:06}{picture.path.suffix.lower()}"

    def stated_length(self) -> float:
        return length_in_span(len(self._files) / self._fps, self._camera)

    def frames(self) -> Iterator[_Picture]:
        numbered = zip(self._numbers, self._files, strict=True)
        pictures = (_Picture(path, number / self._fps, self._camera) for number, path in numbered)
        return in_span(pictures, self._camera) if self._files else pictures

    def between(self, start: float, end: float, gap: float) -> Iterator[_Picture]:
        return spaced(self.frames(), start, end, gap)

    def write(self, folder: Path, paint: Painter, look: Look, keep_audio: bool, cuts: Cuts) -> None:
        for picture, name in zip(self.frames(), self.output_names(), strict=True):
            if cuts.holds(picture.time):
                continue
            rgb = picture.rgb()
            paint([Plane(rgb, 1, look.rgb)])
            (folder / name).parent.mkdir(exist_ok=True)
            write(folder / name, rgb)
