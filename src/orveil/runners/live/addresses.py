"""Parses stream addresses, with their TLS and proxy settings.

Any part of an address may be a secret, so no message, log or report holds one.
"""

import os
import re
import socket
import ssl
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from orveil.core.errors import InputError, OrveilError
from orveil.core.records import Camera, Role
from orveil.io.formats import plain_text
from orveil.io.media import decoding, inputs, pictures

INSECURE_NOTICE = (
    "Certificates were not checked (--insecure), so a stranger may have taken the streams."
)
TIMEOUT_SECONDS = 5.0  # of silence, after which a connection counts as lost
_HANDSHAKE_SECONDS = 5.0
_MAC_FPS = 30  # FFmpeg would ask for 29.97, which a Mac's cameras refuse
_TLS_PORTS = {"https": 443, "rtsps": 322, "rtmps": 443}
_PROXY_VARIABLES = ("http_proxy", "no_proxy")  # FFmpeg reads no other spelling
_TLS = "tcp,tls,httpproxy"
_RTSP, _HTTP = f"rtp,udp,srtp,{_TLS}", f"http,https,crypto,{_TLS}"
# What FFmpeg may open for each scheme. Never a file: a playlist could name one.
_PROTOCOLS = {
    "rtsp": _RTSP, "rtsps": _RTSP, "rtmp": "rtmp,tcp", "rtmps": f"rtmps,{_TLS}",
    "udp": "udp", "tcp": "tcp", "http": _HTTP, "https": _HTTP,
}  # fmt: skip
_OUTPUT_FORMATS = {
    "rtsp": "rtsp", "rtsps": "rtsp", "rtmp": "flv", "rtmps": "flv", "udp": "mpegts", "tcp": "mpegts"
}  # fmt: skip
_DEVICE_DRIVERS = ("v4l2", "dshow", "avfoundation")
_MAY_BE_SECRET = re.compile(r"://|[@?]|^\s*[a-zA-Z]{3,}:/")


@dataclass(frozen=True)
class StreamSecurity:
    """TLS and proxy settings. `trust` is a PEM file whose certificates replace the system's."""

    trust: Path | None = None
    insecure: bool = False
    proxy: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.trust and self.insecure:
            raise InputError("--insecure would leave --trust unused. Give one of them.")
        if self.proxy and not self.proxy.startswith("http://"):
            raise InputError("Write --proxy as http://HOST:PORT.")
        if self.trust:
            try:
                ssl.create_default_context(cafile=self.trust)
            except OSError:
                problem = f"{self.trust}: not a file of certificates."
                raise InputError(f"{problem} Save them as PEM, in plain ASCII.") from None

    def options(self, target: str, camera: str) -> dict[str, str]:
        """Returns FFmpeg's TLS options. Every scheme gets them, since a server may redirect."""
        if self.insecure:
            return {"tls_verify": "0"}
        # The wheel's FFmpeg looks for the system's certificates where its builder kept them.
        authorities = self.trust or ssl.get_default_verify_paths().cafile
        options = {"tls_verify": "1"} | ({"ca_file": str(authorities)} if authorities else {})
        parts = urlsplit(target)
        if parts.scheme not in _TLS_PORTS or not parts.hostname or self.proxy:
            return options
        server = parts.hostname, parts.port or _TLS_PORTS[parts.scheme]
        try:
            return options | self._handshake(server)
        except ssl.SSLCertVerificationError as error:
            # The library's message for a name mismatch would show the host.
            wrong_name = "mismatch" in error.verify_message
            raise OrveilError(
                f"{camera}: the server's certificate is refused "
                f"({'it is for another name' if wrong_name else error.verify_message}). "
                "Give that certificate to --trust, or skip the check with --insecure."
            ) from None
        except OSError:
            return options

    def _handshake(self, server: tuple[str, int]) -> dict[str, str]:
        """Checks the certificate first. FFmpeg's check decides, but does not say why it fails."""
        if self.trust:
            certificate, fields = self._fetch_certificate(server, check_name=False)
            trusted = "".join("".join(plain_text.read_lines(self.trust, "PEM", 10_000)).split())
            if "".join(ssl.DER_cert_to_PEM_cert(certificate).split()) in trusted:
                # The user trusts this exact certificate, and a camera's seldom names its address.
                return {"verifyhost": _certificate_name(fields)}
        self._fetch_certificate(server, check_name=True)
        return {}

    def _fetch_certificate(self, server: tuple[str, int], check_name: bool) -> tuple[bytes, Any]:
        context = ssl.create_default_context(cafile=self.trust)
        context.check_hostname, context.verify_flags = check_name, ssl.VERIFY_X509_PARTIAL_CHAIN
        with (
            socket.create_connection(server, _HANDSHAKE_SECONDS) as plain,
            context.wrap_socket(plain, server_hostname=server[0]) as secured,
        ):
            return secured.getpeercert(binary_form=True) or b"", secured.getpeercert()

    @contextmanager
    def use_proxy(self) -> Iterator[None]:
        """Sets FFmpeg's proxy in the environment, hiding any that is there for the web."""
        before = {name: os.environ.pop(name) for name in _PROXY_VARIABLES if name in os.environ}
        os.environ.update({"http_proxy": self.proxy} if self.proxy else {})
        try:
            yield
        finally:
            os.environ.pop("http_proxy", None)
            os.environ.update(before)


def _certificate_name(fields: Any) -> str:
    others = [n for kind, n in fields.get("subjectAltName", ()) if kind in ("DNS", "IP Address")]
    common = [n for part in fields["subject"] for kind, n in part if kind == "commonName"]
    return next(iter(others + common), "")


_DEFAULT_SECURITY = StreamSecurity()


@dataclass(frozen=True)
class StreamAddress:
    """What FFmpeg opens. `format` is FFmpeg's format name, if the address does not imply it."""

    target: str = field(repr=False)
    format: str | None = None
    options: dict[str, str] = field(default_factory=dict)
    security: StreamSecurity | None = None

    def connect_options(self, camera: str) -> dict[str, str]:
        return self.options | (self.security.options(self.target, camera) if self.security else {})


@dataclass(frozen=True)
class LiveSource:
    """One live camera. `kind` is a URL scheme, a capture device's driver, or "file"."""

    name: str
    kind: str
    address: StreamAddress | Path
    role: Role = Role.ROOM

    def as_camera(self, width: int = 0, height: int = 0) -> Camera:
        """Describes it for the rules that recordings use. Its size comes with its first frame."""
        return Camera(
            name=self.name, kind="video", path=Path(), output="", width=width, height=height,
            role=self.role,
        )  # fmt: skip


def parse_sources(
    texts: Sequence[str], security: StreamSecurity = _DEFAULT_SECURITY, fps: float | None = None
) -> list[LiveSource]:
    """Parses `[NAME=]SOURCE` arguments. `fps` is the rate to request from capture devices."""
    sources = [_parse_source(text, number, security, fps) for number, text in enumerate(texts, 1)]
    names = inputs.unique_names([(source.name, "") for source in sources], set())
    return [LiveSource(name, s.kind, s.address) for name, s in zip(names, sources, strict=True)]


def with_roles(sources: list[LiveSource], roles: Mapping[str, Role]) -> list[LiveSource]:
    names = [source.name for source in sources]
    if unknown := sorted(roles.keys() - set(names)):
        # Someone may well name a stream by its address.
        name = "an address" if _MAY_BE_SECRET.search(unknown[0]) else repr(unknown[0])
        raise InputError(f"The role names no camera: {name}. Use one of {names}.")
    return [replace(source, role=roles.get(source.name, source.role)) for source in sources]


def _parse_source(text: str, n: int, security: StreamSecurity, fps: float | None) -> LiveSource:
    name, label = None, f"Source {n}"
    if not Path(text[:255]).exists() and (named := re.fullmatch(r"([\w-]+)=(.+)", text)):
        name, text = named.groups()
    driver, _, device = text.partition(":")
    if "://" in text:
        scheme, address = _parse_stream(text, label, _PROTOCOLS, security)
        return LiveSource(name or f"cam{n}", scheme, address)
    if driver in _DEVICE_DRIVERS:
        return LiveSource(name or f"cam{n}", driver, _device_address(device, driver, fps))
    path = Path(text)
    if path.is_char_device():
        return LiveSource(name or path.name, "v4l2", _device_address(text, "v4l2", fps))
    if not path.is_file():
        raise InputError(
            f"{label if _MAY_BE_SECRET.search(text) else text}: not a file, a device, "
            "or an address such as rtsp://HOST/PATH. Check it."
        )
    if len(decoding.list_video_streams(path)) > 1:
        raise InputError(f"{path}: holds several cameras. Split it, or use `orveil anonymize`.")
    return LiveSource(name or pictures.escape_surrogates(path.stem), "file", path)


def _device_address(name: str, driver: str, fps: float | None) -> StreamAddress:
    fps = fps or (_MAC_FPS if driver == "avfoundation" else None)
    return StreamAddress(name, driver, {"framerate": f"{fps:g}"} if fps else {})


def parse_outputs(
    texts: Sequence[str], cameras: list[LiveSource], security: StreamSecurity = _DEFAULT_SECURITY
) -> Path | list[StreamAddress]:
    """Parses the `-o` arguments: one folder for all the cameras, or an address for each."""
    if len(texts) == 1 and "://" not in texts[0]:
        if re.search(r":.*@", texts[0]):
            raise InputError("The output is not a whole address. Write it as rtsp://HOST/PATH.")
        return Path(texts[0])
    if len(set(texts)) != len(texts) or len(texts) != len(cameras):
        raise InputError("Give -o once with a folder, or with another address for each source.")
    outputs = []
    for number, text in enumerate(texts, 1):
        scheme, address = _parse_stream(text, f"Output {number}", _OUTPUT_FORMATS, security)
        options = address.options | ({"pkt_size": "1316"} if scheme == "udp" else {})
        outputs.append(replace(address, format=_OUTPUT_FORMATS[scheme], options=options))
    return outputs


def _parse_stream(
    text: str, label: str, schemes: dict[str, str], security: StreamSecurity
) -> tuple[str, StreamAddress]:
    scheme, _, rest = text.strip().partition("://")
    if (scheme := scheme.lower()) not in schemes:
        raise InputError(f"{label}: an address must begin with one of {', '.join(schemes)}.")
    try:
        parts = urlsplit(target := f"{scheme}://{rest}")
        usable = bool(parts.port or parts.hostname)
    except ValueError:
        usable = False
    if not usable:
        raise InputError(
            f"{label}: its host or port cannot be read. In a password, write / as %2F, "
            "? as %3F and # as %23."
        )
    timeout = str(round(TIMEOUT_SECONDS * 1e6))
    options = {"protocol_whitelist": _PROTOCOLS[scheme], "rw_timeout": timeout}
    if scheme.startswith("rtsp"):  # over UDP, a busy moment loses packets
        options |= {"rtsp_transport": "tcp", "timeout": timeout}
    if scheme == "udp":
        options |= {"overrun_nonfatal": "1", "timeout": timeout}
    return scheme, StreamAddress(target, None, options, security)
