"""Certificates and proxies of `live`, against servers of the tests' own on loopback."""

import http.server
import os
import select
import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress

import av
import pytest
from fakes import walk, write_video
from runners.test_live import CAMERA, live

from orveil import InputError, OrveilError
from orveil.runners.live import addresses
from orveil.runners.live.addresses import INSECURE_NOTICE, StreamSecurity

BRIEFLY = {"duration": 1.5, "look_ahead": 0.2, "patience": 0}


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    """`camera` and `stranger` sign their own, for one name. `authority` signs the other two."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is not here to make certificates")
    folder = tmp_path_factory.mktemp("tls")
    signed = ["-CA", "authority.pem", "-CAkey", "authority.key"]
    for name, host, signer in [
        ("camera", "DNS:camera.invalid", []),
        ("stranger", "DNS:camera.invalid", []),
        ("authority", "DNS:authority.invalid", []),
        ("right", "IP:127.0.0.1", signed),
        ("misnamed", "DNS:other.invalid", signed),
    ]:
        words = (
            f"openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN={name} "
            f"-addext subjectAltName={host} -keyout {name}.key -out {name}.pem"
        )
        subprocess.run([*words.split(), *signer], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def stream(tmp_path_factory):
    path = tmp_path_factory.mktemp("stream") / "cam.ts"
    return write_video(path, walk(1, 10), fps=10, options=CAMERA).read_bytes()


class Handler(http.server.BaseHTTPRequestHandler):
    """A camera, and a proxy that reaches only loopback."""

    def do_GET(self):
        self.server.asked.append(self.path)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.server.content)

    def do_CONNECT(self):
        self.server.asked.append(self.path)
        port = int(self.path.rpartition(":")[2])
        with socket.create_connection(("127.0.0.1", port)) as far, suppress(OSError):
            self.send_response(200)
            self.end_headers()
            ends = {far: self.connection, self.connection: far}
            while (ready := select.select(ends, [], [], 5)[0]) and (data := ready[0].recv(65536)):
                ends[ready[0]].sendall(data)

    def log_message(self, *_):
        pass


@contextmanager
def serving(content=b"", certificate=None):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.content, server.asked = content, []
        server.place = f"127.0.0.1:{server.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*(certificate.with_suffix(end) for end in (".pem", ".key")))
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("scheme", ["https", "rtsps", "rtmps"])
@pytest.mark.parametrize(
    ("shown", "trusted", "cause"),
    [
        ("camera", None, "self.signed"),
        ("stranger", "camera.pem", "self.signed"),
        ("misnamed", "authority.pem", "another name"),
    ],
)
def test_certificate_is_refused_with_the_cure(certificates, out, scheme, shown, trusted, cause):
    trust = trusted and certificates / trusted
    with (
        serving(certificate=certificates / shown) as server,
        pytest.raises(OrveilError, match=f"{cause}.*--trust.*--insecure") as fault,
    ):
        live([f"{scheme}://{server.place}/a"], [out], trust=trust, **BRIEFLY)
    assert (server.asked, "127.0.0.1" in str(fault.value)) == ([], False)


@pytest.mark.parametrize("scheme", ["https", "rtsps", "rtmps"])
def test_ffmpeg_makes_its_own_check_since_a_server_could_change_its_certificate(
    certificates, monkeypatch, scheme
):
    requests = []
    monkeypatch.setattr(StreamSecurity, "_handshake", lambda *_: {})
    monkeypatch.setattr(Handler, "handle", lambda self: requests.append(self.rfile.read(1)))
    for security, reached in [(StreamSecurity(), False), (StreamSecurity(insecure=True), True)]:
        with serving(certificate=certificates / "stranger") as server, security.use_proxy():
            [source] = addresses.parse_sources([f"{scheme}://{server.place}/a/b"], security)
            options = source.address.connect_options("cam")
            with pytest.raises(av.FFmpegError):
                av.open(source.address.target, container_options=options, timeout=5)
        assert any(requests) == reached


@pytest.mark.parametrize(
    ("shown", "trusted"), [("camera", "camera.pem"), ("right", "authority.pem"), ("camera", None)]
)
def test_trusted_or_unchecked_stream_is_read(certificates, stream, out, shown, trusted):
    choice = {"trust": certificates / trusted} if trusted else {"insecure": True}
    with serving(stream, certificates / shown) as server:
        report = live([f"https://{server.place}/a"], [out], **choice, **BRIEFLY)
    assert report.cameras[0].frames_received >= 10
    assert (INSECURE_NOTICE in report.notices) == (not trusted)


def test_output_is_checked_too(certificates, clip):
    with (
        serving(certificate=certificates / "camera") as server,
        pytest.raises(OrveilError, match="certificate is refused"),
    ):
        live([clip], [f"rtmps://{server.place}/a/b"], **BRIEFLY)


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("named", [False, True])
def test_proxy_is_used_only_if_it_is_named(certificates, stream, out, monkeypatch, scheme, named):
    certificate = certificates / "right" if scheme == "https" else None
    with serving(stream, certificate) as camera, serving(stream) as proxy:
        monkeypatch.setenv("http_proxy", address := f"http://{proxy.place}")
        monkeypatch.setenv("no_proxy", "*" if named else "")
        choices = {"trust": certificates / "authority.pem", "proxy": address if named else None}
        report = live([f"{scheme}://{camera.place}/a"], [out], **choices, **BRIEFLY)
    assert report.cameras[0].frames_received >= 10
    assert bool(proxy.asked) == named
    assert os.environ["http_proxy"] == address


def test_file_that_holds_no_certificate_is_refused(clip, out):
    with pytest.raises(InputError, match="Save them as PEM"):
        live([clip], [out], trust=clip)
