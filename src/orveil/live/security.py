"""Whom a stream's connection trusts: certificates, and no proxy unless the user names one."""

import os
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from orveil.core.errors import InputError, OrveilError
from orveil.formats import text

UNCHECKED = "Certificates were not checked (--insecure), so a stranger may have taken the streams."

_TLS_PORTS = {"https": 443, "rtsps": 322, "rtmps": 443}
_PROXY_VARIABLES = ("http_proxy", "no_proxy")  # FFmpeg reads no other spelling
_HANDSHAKE_SECONDS = 5.0


@dataclass(frozen=True)
class Security:
    """`trust`: a PEM file whose certificates take the place of the system's."""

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
                raise InputError(
                    f"{self.trust}: not a file of certificates. Save them as PEM, in plain ASCII."
                ) from None

    def options(self, target: str, camera: str) -> dict[str, str]:
        """FFmpeg's, for one connection. Any scheme gets them, since a server may redirect."""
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
            # The library's own words for another name would show the host.
            wrong_name = "mismatch" in error.verify_message
            raise OrveilError(
                f"{camera}: the server's certificate is refused "
                f"({'it is for another name' if wrong_name else error.verify_message}). "
                "Give that certificate to --trust, or skip the check with --insecure."
            ) from None
        except OSError:
            return options

    def _handshake(self, server: tuple[str, int]) -> dict[str, str]:
        """FFmpeg makes the check that counts, but does not say why one failed."""
        if self.trust:
            certificate, fields = self._certificate(server, check_name=False)
            wanted = "".join("".join(text.lines(self.trust, "PEM", 10_000)).split())
            if "".join(ssl.DER_cert_to_PEM_cert(certificate).split()) in wanted:
                # The user named this very one, and a camera's is seldom made for its address.
                return {"verifyhost": _own_name(fields)}
        self._certificate(server, check_name=True)
        return {}

    def _certificate(self, server: tuple[str, int], check_name: bool) -> tuple[bytes, Any]:
        context = ssl.create_default_context(cafile=self.trust)
        context.check_hostname, context.verify_flags = check_name, ssl.VERIFY_X509_PARTIAL_CHAIN
        with (
            socket.create_connection(server, _HANDSHAKE_SECONDS) as plain,
            context.wrap_socket(plain, server_hostname=server[0]) as secured,
        ):
            return secured.getpeercert(binary_form=True) or b"", secured.getpeercert()

    @contextmanager
    def proxy_set(self) -> Iterator[None]:
        """FFmpeg takes its proxy from the environment, which may name one for the web."""
        before = {name: os.environ.pop(name) for name in _PROXY_VARIABLES if name in os.environ}
        os.environ.update({"http_proxy": self.proxy} if self.proxy else {})
        try:
            yield
        finally:
            os.environ.pop("http_proxy", None)
            os.environ.update(before)


def _own_name(fields: Any) -> str:
    others = [n for kind, n in fields.get("subjectAltName", ()) if kind in ("DNS", "IP Address")]
    common = [n for part in fields["subject"] for kind, n in part if kind == "commonName"]
    return next(iter(others + common), "")
