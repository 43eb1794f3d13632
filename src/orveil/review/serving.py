"""`orveil review`: opens the recordings, and serves them on loopback."""

import logging
import secrets
import socket
from collections.abc import Callable
from pathlib import Path

import uvicorn

from orveil.core.errors import InputError
from orveil.core.frame import Perception
from orveil.media.pictures import as_text
from orveil.review.guard import Guard
from orveil.review.recording import Recording
from orveil.review.routes import application
from orveil.work import folder

log = logging.getLogger("orveil")

_HOST = "127.0.0.1"


def recordings_in(path: Path) -> list[Recording]:
    """Of a folder of them, those that cannot be opened are named and left out."""
    found = []
    for work in folder.among(path):
        name = work.resolve().name if work == path else work.relative_to(path).as_posix()
        try:
            found.append(Recording(work, as_text(name.removesuffix(".work"))))
        except InputError as error:
            if work == path:
                raise
            log.warning("Left out %s", error)
    if not found:
        raise InputError(f"{path}: holds no recording that can be reviewed.")
    return found


def serve(
    path: Path, port: int, models: Callable[[], Perception], announce: Callable[[str], None]
) -> None:
    """Until it is interrupted. `announce` gets the address, once that accepts connections."""
    token = secrets.token_urlsafe(24)
    app = Guard(application(recordings_in(path), models), token)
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
