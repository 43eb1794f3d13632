"""NVIDIA's video hardware, wherever a trial shows that it works."""

import os
from fractions import Fraction
from functools import cache
from io import BytesIO

import av
from av.codec.hwaccel import HWAccel

SWITCH = "ORVEIL_NVIDIA_VIDEO"

_card = "0"


def use(device: str) -> None:
    """Video goes to the card that the networks run on, for the rest of this process."""
    global _card
    _card = device.removeprefix("cuda:") if device.startswith("cuda:") else "0"


def encoder_options() -> dict[str, str]:
    return {"gpu": _card}


def _allowed() -> bool:
    return os.environ.get(SWITCH) != "0"


def decoder() -> HWAccel | None:
    return _hardware(_card, fallback=True) if _allowed() and _decodes(_card) else None


def _hardware(card: str, fallback: bool) -> HWAccel:
    # The current context would be that of one thread. The primary one serves all files and PyTorch.
    return HWAccel("cuda", card, allow_software_fallback=fallback, options={"primary_ctx": "1"})


@cache
def _decodes(card: str) -> bool:
    with av.open(sample := BytesIO(), "w", format="h264") as output:
        stream = output.add_stream("libx264", 25, width=256, height=256)
        output.mux([*stream.encode(av.VideoFrame(256, 256, "yuv420p")), *stream.encode(None)])
    try:
        hardware = _hardware(card, fallback=False)
        with av.open(BytesIO(sample.getvalue()), "r", format="h264", hwaccel=hardware) as source:
            return any(True for _ in source.decode(video=0))
    except (av.FFmpegError, RuntimeError, NotImplementedError):
        return False


def encodes(name: str, options: dict[str, str], width: int, height: int, pixels: str) -> bool:
    """Not cached: a card takes only so many streams at once."""
    if not _allowed() or name not in av.codecs_available:
        return False
    codec = av.VideoCodecContext.create(name, "w")
    assert isinstance(codec, av.VideoCodecContext)
    codec.width, codec.height, codec.pix_fmt = width, height, pixels
    codec.time_base, codec.options = Fraction(1, 25), options
    try:
        codec.open()
    except av.FFmpegError:
        return False
    return True
