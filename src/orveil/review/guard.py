"""The page shows uncovered faces, so only whoever has the printed address gets an answer."""

import secrets
from dataclasses import dataclass

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_OWN_NAMES = ("127.0.0.1", "localhost")
_PUBLIC = "/static/"  # the page's own code, which holds nothing of any recording
_LARGEST_BODY = 64_000
_HEADERS = {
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
class Guard:
    app: ASGIApp
    token: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        if scope["type"] == "http":
            refusal = self._refusal(Request(scope))
            app = JSONResponse({"error": refusal[1]}, refusal[0]) if refusal else self.app
            await app(scope, receive, with_headers)

    def _refusal(self, request: Request) -> tuple[int, str] | None:
        headers, host = request.headers, request.headers.get("host", "")
        # Any port, so that it can be reached through an SSH tunnel.
        name, _, port = host.partition(":")
        if name not in _OWN_NAMES or (port and not port.isdigit()):
            return 403, "This server answers only as 127.0.0.1 or localhost."
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return 403, "This server answers only its own page."
        given = headers.get("authorization", "").removeprefix("Bearer ")
        given = given or request.query_params.get("token", "")
        allowed = secrets.compare_digest(given.encode(errors="replace"), self.token.encode())
        if not allowed and not request.scope["path"].startswith(_PUBLIC):
            return 403, "Open the whole address that `orveil review` printed, with its token."
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > _LARGEST_BODY:
            return 413, "That request is too large."
        return None
