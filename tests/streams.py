"""FFmpeg's own servers on loopback, each in a process of its own, through PyAV."""

import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import av


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def running(*words):
    """`send FILE ADDRESS FORMAT`, at the file's own speed, or `record ADDRESS FILE`."""
    command = [sys.executable, __file__, *map(str, words)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        try:
            yield process
        finally:
            process.kill()


def _copy(source, target, paced):
    video = source.streams.video[0]
    stream, began = target.add_stream_from_template(video), None
    for packet in source.demux(video):
        if packet.dts is not None:
            if paced and began:
                time.sleep(max(began + packet.dts * packet.time_base - time.monotonic(), 0))
            packet.stream = stream
            target.mux(packet)
            began = began or time.monotonic()


def send(path, address, kind):
    options = {"flush_packets": "1", "rtsp_transport": "tcp"}
    options |= {} if kind == "rtsp" else {"listen": "1"}
    with av.open(path) as source, av.open(address, "w", kind, container_options=options) as target:
        _copy(source, target, paced=True)


def record(address, path):
    options = {"listen_timeout": "60"} if address.startswith("rtsp") else {"listen": "1"}
    with (
        av.open(address, container_options=options | {"analyzeduration": "200000"}) as source,
        av.open(path, "w") as target,
        suppress(av.FFmpegError),
    ):
        _copy(source, target, paced=False)


if __name__ == "__main__":
    print(flush=True)
    {"send": send, "record": record}[sys.argv[1]](*sys.argv[2:])
