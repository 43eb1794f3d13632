"""Interlaced video, which players smooth only if it is marked so."""

from contextlib import suppress
from typing import Literal

import av
from av.filter import Graph

Order = Literal["tff", "bff"]  # the top or the bottom field first


# PyAV can neither read nor set a frame's order of fields, but FFmpeg's filters can.
def _filtered(frame: av.VideoFrame, name: str, setting: str) -> av.VideoFrame | None:
    graph = Graph()
    graph.threads = 1
    source = graph.add_buffer(
        None, frame.width, frame.height, frame.format, time_base=frame.time_base
    )
    graph.link_nodes(source, graph.add(name, setting), graph.add("buffersink")).configure()
    graph.vpush(frame)
    with suppress(av.BlockingIOError):
        return graph.vpull()
    return None


def order_of(frame: av.VideoFrame) -> Order | None:
    if not frame.interlaced_frame:
        return None
    return "tff" if _filtered(frame, "select", "eq(interlace_type,TOPFIRST)") else "bff"


def marked(frame: av.VideoFrame, order: Order) -> av.VideoFrame:
    return _filtered(frame, "setfield", order) or frame
