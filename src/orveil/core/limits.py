"""How much orveil takes on. Each is far above real use, so input past it is likely a mistake."""

from pathlib import Path

from orveil.core.errors import InputError

LONGEST_SIDE = 16_384  # px: H.264's own limit
MOST_PIXELS = 80_000_000  # in a frame or a picture: 8K video has 33 million
MOST_CAMERAS = 64  # in a recording: each is related to every other
MOST_FILES = 10_000  # of one camera's video: a week, at one a minute
MOST_BOXES = 1000  # in a frame of a box file
LONGEST_PAUSE = 6 * 3600  # seconds; beyond this a clock is wrong, and would make countless chunks


def check_size(path: Path, width: int, height: int) -> None:
    if max(width, height) > LONGEST_SIDE or width * height > MOST_PIXELS:
        raise too_large(path, f"{width}x{height}")


def too_large(path: Path, size: str = "its size") -> InputError:
    return InputError(
        f"{path}: {size} is over the limit of {MOST_PIXELS // 10**6} megapixels, and "
        f"{LONGEST_SIDE} px a side. Scale it down."
    )
