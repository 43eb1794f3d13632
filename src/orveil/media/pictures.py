"""Single pictures, and folders of numbered pictures."""

import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pillow_heif
from PIL import Image, ImageOps

from orveil.core import limits
from orveil.core.cuts import Cuts
from orveil.core.errors import InputError
from orveil.core.planes import Painter, Plane
from orveil.core.records import Camera
from orveil.core.settings import Look
from orveil.formats import four_d_or
from orveil.media import decoding
from orveil.media.protocols import in_span, length_in_span, spaced

pillow_heif.register_heif_opener()

WRITTEN = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"}
_CONVERTED = {".heic": ".jpg", ".heif": ".jpg", ".avif": ".jpg", ".gif": ".png"}
SUFFIXES = WRITTEN | _CONVERTED.keys()

# Without a stated rate, pictures are taken to be one keyframe apart.
ASSUMED_FPS = 5.0


def listed(folder: Path, unrelated: bool = False) -> tuple[list[Path], list[Path]]:
    """A folder's pictures, with 2.jpg before 10.jpg, and everything else in it.

    A GIF or a phone's photograph among a camera's files is none of its frames. So unless the
    pictures are `unrelated`, those kinds count only where there is no other footage.
    """
    entries = sorted(folder.iterdir(), key=_natural_order)
    files = [path for path in entries if not path.name.startswith(".") and not path.is_dir()]
    counts, kinds = Counter(path.suffix.lower() for path in files), WRITTEN
    if unrelated:
        kinds = SUFFIXES
    elif len(files) > 1 and not counts.keys() & (WRITTEN | decoding.SUFFIXES):
        kinds = {max(_CONVERTED, key=counts.__getitem__)}
    found = [path for path in files if path.suffix.lower() in kinds and not is_video(path)]
    return found, sorted(set(entries).difference(found), key=_natural_order)


def is_video(path: Path) -> bool:
    """A GIF or an AVIF may be."""
    if path.suffix.lower() in (".gif", ".avif"):
        with suppress(OSError, Image.DecompressionBombError), Image.open(path) as image:
            return getattr(image, "is_animated", False)
    return False


def output_name(path: Path) -> Path:
    return path.with_suffix(_CONVERTED.get(path.suffix.lower(), path.suffix))


def as_text(name: str) -> str:
    """A name in an old encoding is not valid text, and the report could not hold it."""
    return re.sub("[\ud800-\udfff]", lambda byte: f"%{ord(byte[0]) & 255:02X}", name)


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    parts = re.split(r"([0-9]+)", path.stem.casefold())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], path.name


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            limits.check_size(path, *image.size)
            # A phone may add a second picture (depth, preview), which is rightly dropped.
            if image.format not in ("MPO", "HEIF") and getattr(image, "is_animated", False):
                raise InputError(f"{path}: holds several pictures. Save each in its own file.")
            yield ImageOps.exif_transpose(image)
    except Image.DecompressionBombError as error:
        raise limits.too_large(path) from error
    except (OSError, ValueError, SyntaxError, RuntimeError, EOFError) as error:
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
            # Sensors often fill only 10 or 12 of the 16 bits, but for some hot pixels.
            values = np.nan_to_num(np.asarray(image, np.float32), posinf=0)
            top = 2.0 ** np.ceil(np.log2(max(cv2.medianBlur(values, 5).max(), 1.0)))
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
        self._numbers: Sequence[float] = range(len(self._files))
        if camera.shares_folder:
            own = four_d_or.by_camera(self._files).get(camera.shares_folder, {})
            self._files, numbers = list(own.values()), camera.instants or list(own)
            if len(numbers) != len(own):
                raise InputError(f"{camera.path}: the pictures of {camera.name} have changed.")
            self._numbers = [number - numbers[0] for number in numbers]

    def files(self) -> list[Path]:
        return self._files

    def output_names(self) -> list[str]:
        if self._camera.kind == "picture":
            return [self._camera.output]
        return [f"{self._camera.output}/{self._name_of(*one)}" for one in enumerate(self.frames())]

    def _name_of(self, place: int, picture: _Picture) -> str:
        name = output_name(picture.path)
        if self._camera.source_name is None:
            return as_text(name.name)
        number = place if self._camera.instants else round(picture.time * self._fps)
        return f"{number + 1:06}{name.suffix.lower()}"

    def stated_length(self) -> float:
        return length_in_span((max(self._numbers, default=-1) + 1) / self._fps, self._camera)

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
