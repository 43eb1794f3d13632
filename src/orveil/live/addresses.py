"""What the user names as a source or an outlet.

Any part of an address may be a secret, so no message, log or report holds one.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urlsplit

from orveil.core.errors import InputError
from orveil.live.security import Security
from orveil.media import decoding, naming, pictures

_TLS = "tcp,tls,httpproxy"
_RTSP, _HTTP = f"rtp,udp,srtp,{_TLS}", f"http,https,crypto,{_TLS}"
# What FFmpeg may open for each scheme. Never a file: a playlist could name one.
_PROTOCOLS = {
    "rtsp": _RTSP, "rtsps": _RTSP, "rtmp": "rtmp,tcp", "rtmps": f"rtmps,{_TLS}",
    "udp": "udp", "tcp": "tcp", "http": _HTTP, "https": _HTTP,
}  # fmt: skip
_SENT_AS = {
    "rtsp": "rtsp", "rtsps": "rtsp", "rtmp": "flv", "rtmps": "flv", "udp": "mpegts", "tcp": "mpegts"
}  # fmt: skip
_DEVICES = ("v4l2", "dshow", "avfoundation")
_MAY_BE_SECRET = re.compile(r"://|[@?]|^\s*[a-zA-Z]{3,}:/")
_STRICT = Security()
_MAC_FPS = 30  # FFmpeg would ask for 29.97, which a Mac's cameras refuse
SILENCE = 5.0  # seconds, after which a connection counts as lost


@dataclass(frozen=True)
class Address:
    """`format`: FFmpeg's name for it, where the address does not tell."""

    target: str = field(repr=False)
    format: str | None = None
    options: dict[str, str] = field(default_factory=dict)
    security: Security | None = None

    def options_now(self, camera: str) -> dict[str, str]:
        return self.options | (self.security.options(self.target, camera) if self.security else {})


@dataclass(frozen=True)
class Source:
    """`kind`: a scheme, a device's driver, or "file"."""

    name: str
    kind: str
    address: Address | Path


def sources(
    texts: Sequence[str], security: Security = _STRICT, fps: float | None = None
) -> list[Source]:
    """`fps`: the rate to ask of capture devices."""
    found = [_source(text, number, security, fps) for number, text in enumerate(texts, 1)]
    names = naming.numbered([(source.name, "") for source in found], set())
    return [Source(name, s.kind, s.address) for name, s in zip(names, found, strict=True)]


def _source(text: str, number: int, security: Security, fps: float | None) -> Source:
    name, called = None, f"Source {number}"
    if not Path(text[:255]).exists() and (named := re.fullmatch(r"([\w-]+)=(.+)", text)):
        name, text = named.groups()
    driver, _, device = text.partition(":")
    if "://" in text:
        scheme, address = _stream(text, called, _PROTOCOLS, security)
        return Source(name or f"cam{number}", scheme, address)
    if driver in _DEVICES:
        return Source(name or f"cam{number}", driver, _device(device, driver, fps))
    path = Path(text)
    if path.is_char_device():
        return Source(name or path.name, "v4l2", _device(text, "v4l2", fps))
    if not path.is_file():
        raise InputError(
            f"{called if _MAY_BE_SECRET.search(text) else text}: not a file, a device, "
            "or an address such as rtsp://HOST/PATH. Check it."
        )
    if len(decoding.tracks(path)) > 1:
        raise InputError(f"{path}: holds several cameras. Split it, or use `orveil anonymize`.")
    return Source(name or pictures.as_text(path.stem), "file", path)


def _device(name: str, driver: str, fps: float | None) -> Address:
    fps = fps or (_MAC_FPS if driver == "avfoundation" else None)
    return Address(name, driver, {"framerate": f"{fps:g}"} if fps else {})


def outlets(
    texts: Sequence[str], cameras: Sequence[Source], security: Security = _STRICT
) -> Path | list[Address]:
    """A folder for all the cameras, or an address for each."""
    if len(texts) == 1 and "://" not in texts[0]:
        if re.search(r":.*@", texts[0]):
            raise InputError("The output is not a whole address. Write it as rtsp://HOST/PATH.")
        return Path(texts[0])
    if len(set(texts)) != len(texts) or len(texts) != len(cameras):
        raise InputError("Give -o once with a folder, or with another address for each source.")
    found = []
    for number, text in enumerate(texts, 1):
        scheme, address = _stream(text, f"Output {number}", _SENT_AS, security)
        options = address.options | ({"pkt_size": "1316"} if scheme == "udp" else {})
        found.append(replace(address, format=_SENT_AS[scheme], options=options))
    return found


def _stream(
    text: str, called: str, schemes: dict[str, str], security: Security
) -> tuple[str, Address]:
    scheme, _, rest = text.strip().partition("://")
    if (scheme := scheme.lower()) not in schemes:
        raise InputError(f"{called}: an address must begin with one of {', '.join(schemes)}.")
    try:
        parts = urlsplit(target := f"{scheme}://{rest}")
        usable = bool(parts.port or parts.hostname)
    except ValueError:
        usable = False
    if not usable:
        raise InputError(
            f"{called}: its host or port cannot be read. In a password, write / as %2F, "
            "? as %3F and # as %23."
        )
    waiting = str(round(SILENCE * 1e6))
    options = {"protocol_whitelist": _PROTOCOLS[scheme], "rw_timeout": waiting}
    if scheme.startswith("rtsp"):  # over UDP, a busy moment loses packets
        options |= {"rtsp_transport": "tcp", "timeout": waiting}
    if scheme == "udp":
        options |= {"overrun_nonfatal": "1", "timeout": waiting}
    return scheme, Address(target, None, options, security)
