"""Serves the review page on loopback. It shows uncovered faces, so a token guards it."""

import secrets
import socket
import tempfile
import threading
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from html import escape
from pathlib import Path

import uvicorn
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from orveil.core import files
from orveil.core.errors import InputError
from orveil.core.protocols import ContentDetectors, Models
from orveil.review.open_study import OpenStudy
from orveil.review.routes import create_app

_HOST = "127.0.0.1"
_ALLOWED_HOSTS = ("127.0.0.1", "localhost")
_PUBLIC_PREFIX = "/static/"  # the page's own code, which holds nothing of any recording
_MAX_BODY_BYTES = 64_000
_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data: blob:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",  # or the browser would keep faces on its disk
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
}


@dataclass
class AuthMiddleware:
    """Checks each request's host, origin, token and size, and adds the security headers."""

    app: ASGIApp
    token: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _SECURITY_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        if scope["type"] == "http":
            refusal = self._check_request(Request(scope))
            app = JSONResponse({"error": refusal[1]}, refusal[0]) if refusal else self.app
            await app(scope, receive, with_headers)

    def _check_request(self, request: Request) -> tuple[int, str] | None:
        headers, host = request.headers, request.headers.get("host", "")
        # Any port, so that it can be reached through an SSH tunnel.
        name, _, port = host.partition(":")
        if name not in _ALLOWED_HOSTS or (port and not port.isdigit()):
            return 403, "This server answers only as 127.0.0.1 or localhost."
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return 403, "This server answers only its own page."
        token = headers.get("authorization", "").removeprefix("Bearer ")
        token = token or request.query_params.get("token", "")
        allowed = secrets.compare_digest(token.encode(errors="replace"), self.token.encode())
        if not allowed and not request.scope["path"].startswith(_PUBLIC_PREFIX):
            return 403, "Open the whole address that `orveil review` printed, with its token."
        chunked = "transfer-encoding" in headers
        if chunked or int(headers.get("content-length", 0)) > _MAX_BODY_BYTES:
            return 413, "That request is too large."
        return None


def open_recordings(path: Path) -> OpenStudy:
    """Opens the recordings at `path`. One alone must be fit for review; a study lists any."""
    study = OpenStudy(path)
    if not study.is_study:
        _ = study.recordings[0].status
    return study


def serve(
    path: Path,
    port: int,
    models: Callable[[], Models],
    announce: Callable[[str], None],
    detectors: ContentDetectors,
) -> None:
    """Serves until interrupted. `announce` gets the address once it accepts connections."""
    token = secrets.token_urlsafe(24)
    app = AuthMiddleware(create_app(open_recordings(path), models, detectors), token)
    try:
        listener = socket.create_server((_HOST, port))
    except OSError as error:
        raise InputError(f"Port {port} cannot be used ({error.strerror}). Change --port.") from None
    with listener:
        announce(f"http://{_HOST}:{listener.getsockname()[1]}/?token={token}")
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=2,
            log_level="warning",
            access_log=False,  # it would hold the token
        )
        uvicorn.Server(config).run([listener])


@contextmanager
def browser_opener(wanted: bool) -> Iterator[Callable[[str], None]]:
    """Yields a function that opens an address via a private file, as command lines are public."""
    with files.temporary_folder(Path(tempfile.gettempdir())) as folder:

        def show(address: str) -> None:
            if wanted:
                page = folder / "review.html"
                page.write_text(f'<meta http-equiv="refresh" content="0;url={escape(address)}">')
                threading.Thread(target=webbrowser.open, args=(page.as_uri(),), daemon=True).start()

        yield show
