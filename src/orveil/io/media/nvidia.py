"""NVIDIA's hardware decoder and encoder, used where a trial run succeeds."""

import os
from fractions import Fraction
from functools import cache
from io import BytesIO

import av
from av.codec.hwaccel import HWAccel

ENV_SWITCH = "ORVEIL_NVIDIA_VIDEO"
_gpu = "0"


def set_device(device: str) -> None:
    """Moves decoding and encoding to the models' GPU, for the rest of this process."""
    global _gpu
    _gpu = device.removeprefix("cuda:") if device.startswith("cuda:") else "0"


def encoder_options() -> dict[str, str]:
    return {"gpu": _gpu}


def _is_enabled() -> bool:
    return os.environ.get(ENV_SWITCH) != "0"


def hardware_decoder() -> HWAccel | None:
    return _make_hwaccel(_gpu, fallback=True) if _is_enabled() and _can_decode(_gpu) else None


def _make_hwaccel(gpu: str, fallback: bool) -> HWAccel:
    # The current context would be that of one thread. The primary one serves all files and PyTorch.
    return HWAccel("cuda", gpu, allow_software_fallback=fallback, options={"primary_ctx": "1"})


@cache
def _can_decode(gpu: str) -> bool:
    with av.open(sample := BytesIO(), "w", format="h264") as output:
        stream = output.add_stream("libx264", 25, width=256, height=256)
        output.mux([*stream.encode(av.VideoFrame(256, 256, "yuv420p")), *stream.encode(None)])
    try:
        hardware = _make_hwaccel(gpu, fallback=False)
        with av.open(BytesIO(sample.getvalue()), "r", format="h264", hwaccel=hardware) as source:
            return any(True for _ in source.decode(video=0))
    except (av.FFmpegError, RuntimeError, NotImplementedError):
        return False


def can_encode(name: str, options: dict[str, str], width: int, height: int, pixels: str) -> bool:
    """Tries to open a hardware encoder. Not cached, as a GPU takes only so many streams at once."""
    if not _is_enabled() or name not in av.codecs_available:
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
