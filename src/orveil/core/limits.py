"""The largest inputs that orveil accepts. Input past these is most likely a mistake."""

from pathlib import Path

from orveil.core.errors import InputError

MAX_SIDE = 16_384  # px: H.264's own limit
MAX_PIXELS = 80_000_000  # in a frame or a picture: 8K video has 33 million
MAX_CAMERAS = 64  # in a recording: each is related to every other
MAX_FILES = 10_000  # of one camera's video: a week, at one a minute
MAX_BOXES = 1000  # in a frame of a box file
MAX_PAUSE = 6 * 3600  # seconds; beyond this a clock is wrong, and would make countless chunks


def check_size(path: Path, width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE or width * height > MAX_PIXELS:
        raise too_large(path, f"{width}x{height}")


def too_large(path: Path, size: str = "its size") -> InputError:
    return InputError(
        f"{path}: {size} is over the limit of {MAX_PIXELS // 10**6} megapixels, and "
        f"{MAX_SIDE} px a side. Scale it down."
    )
