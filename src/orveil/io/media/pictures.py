"""Reads and writes single pictures and folders of numbered pictures."""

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
from orveil.core.errors import InputError
from orveil.core.images import Painter, Plane
from orveil.core.records import Camera
from orveil.core.settings import RenderSettings
from orveil.core.timing import Spans
from orveil.io.formats import four_d_or
from orveil.io.media import decoding
from orveil.io.media.frame_types import length_in_span, subsample, trim_to_span

pillow_heif.register_heif_opener()

WRITABLE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"}
_OUTPUT_SUFFIXES = {".heic": ".jpg", ".heif": ".jpg", ".avif": ".jpg", ".gif": ".png"}
SUFFIXES = WRITABLE_SUFFIXES | _OUTPUT_SUFFIXES.keys()
ASSUMED_FPS = 5.0  # without a stated rate, pictures are taken to be one keyframe apart


def list_folder(folder: Path, unrelated: bool = False) -> tuple[list[Path], list[Path]]:
    """Returns a folder's pictures (2.jpg before 10.jpg), and everything else in it.

    A GIF or a phone's photograph among a camera's files is not one of its frames. So unless the
    pictures are `unrelated`, those kinds count only where there is no other footage.
    """
    entries = sorted(folder.iterdir(), key=_natural_order)
    files = [path for path in entries if not path.name.startswith(".") and not path.is_dir()]
    counts, kinds = Counter(path.suffix.lower() for path in files), WRITABLE_SUFFIXES
    if unrelated:
        kinds = SUFFIXES
    elif len(files) > 1 and not counts.keys() & (WRITABLE_SUFFIXES | decoding.SUFFIXES):
        kinds = {max(_OUTPUT_SUFFIXES, key=counts.__getitem__)}
    found = [path for path in files if path.suffix.lower() in kinds and not is_animated(path)]
    return found, sorted(set(entries).difference(found), key=_natural_order)


def is_animated(path: Path) -> bool:
    if path.suffix.lower() in (".gif", ".avif"):
        with suppress(OSError, Image.DecompressionBombError), Image.open(path) as image:
            return getattr(image, "is_animated", False)
    return False


def output_name(path: Path) -> Path:
    return path.with_suffix(_OUTPUT_SUFFIXES.get(path.suffix.lower(), path.suffix))


def escape_surrogates(name: str) -> str:
    """Percent-escapes the bytes of a name in an old encoding, which the report could not hold."""
    return re.sub("[\ud800-\udfff]", lambda byte: f"%{ord(byte[0]) & 255:02X}", name)


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    parts = re.split(r"([0-9]+)", path.stem.casefold())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], path.name


@contextmanager
def _open_picture(path: Path) -> Iterator[Image.Image]:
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


def read_size(path: Path) -> tuple[int, int]:
    """Returns the upright width and height. Decodes the whole picture, to detect damage."""
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        height, width, _ = read(path).shape
    return width, height


def read(path: Path) -> np.ndarray:
    """Returns upright 8-bit RGB. Transparent parts become white, so nothing hides under them."""
    with _open_picture(path) as image:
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
class _PictureFrame:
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


class PictureFootage:
    """Implements `Footage` for a single picture or a folder of pictures."""

    def __init__(self, camera: Camera) -> None:
        self._camera = camera
        self._files = list_folder(camera.path)[0] if camera.kind == "folder" else [camera.path]
        self._fps = camera.fps or ASSUMED_FPS
        self._numbers: Sequence[float] = range(len(self._files))
        if camera.shares_folder:
            by_number = four_d_or.group_by_camera(self._files).get(camera.shares_folder, {})
            self._files, numbers = list(by_number.values()), camera.instants or list(by_number)
            if len(numbers) != len(by_number):
                raise InputError(f"{camera.path}: the pictures of {camera.name} have changed.")
            self._numbers = [number - numbers[0] for number in numbers]

    def files(self) -> list[Path]:
        return self._files

    def output_names(self) -> list[str]:
        if self._camera.kind == "picture":
            return [self._camera.output]
        return [f"{self._camera.output}/{self._name_of(*one)}" for one in enumerate(self.frames())]

    def _name_of(self, index: int, picture: _PictureFrame) -> str:
        name = output_name(picture.path)
        if self._camera.source_name is None:
            return escape_surrogates(name.name)
        number = index if self._camera.instants else round(picture.time * self._fps)
        return f"{number + 1:06}{name.suffix.lower()}"

    def stated_length(self) -> float:
        return length_in_span((max(self._numbers, default=-1) + 1) / self._fps, self._camera)

    def frames(self) -> Iterator[_PictureFrame]:
        camera, numbered = self._camera, zip(self._numbers, self._files, strict=True)
        pictures = (_PictureFrame(path, number / self._fps, camera) for number, path in numbered)
        return trim_to_span(pictures, camera) if self._files else pictures

    def frames_from(self, time: float) -> Iterator[_PictureFrame]:
        return (picture for picture in self.frames() if picture.time >= time)

    def between(self, start: float, end: float, gap: float) -> Iterator[_PictureFrame]:
        return subsample(self.frames(), start, end, gap)

    def write(
        self,
        folder: Path,
        paint: Painter,
        settings: RenderSettings,
        silences: Spans | None,
        cuts: Spans,
    ) -> None:
        for picture, name in zip(self.frames(), self.output_names(), strict=True):
            if cuts.contains(picture.time):
                continue
            rgb = picture.rgb()
            paint([Plane(rgb, 1, settings.rgb)])
            (folder / name).parent.mkdir(exist_ok=True)
            write(folder / name, rgb)
