"""Drawn footage with text, a screen, sound or an endoscope's view, as `FakeContent` finds them."""

import av
import cv2
import numpy as np
from fakes import GLOW, INK, SIZE, TISSUE, drawn, near, read_video, write_video

from orveil.core.progress import Progress
from orveil.release import status_sync, verification

FPS, RATE = 10, 48_000
NAME, PULSE, MONITOR = (10, 150, 70, 166), (240, 150, 300, 166), (250, 10, 310, 50)


def with_patch(rgb, box, colour):
    return cv2.rectangle(rgb.copy(), box[:2], np.subtract(box[2:], 1).tolist(), colour, -1)


def labelled(frames):
    """Adds two lines of text and a screen."""
    patches = (NAME, INK), (PULSE, INK), (MONITOR, GLOW)
    for box, colour in patches:
        frames = [with_patch(rgb, box, colour) for rgb in frames]
    return frames


def room_video(path, seconds=2, sound=None):
    return video(path, labelled([drawn((160, 40))] * seconds * FPS), sound)


def scope_video(path, seconds, outside, sound=None):
    """Tissue with something like a head and a name on it, but for a view of the room."""
    inside = with_patch(np.full((*SIZE[::-1], 3), TISSUE, np.uint8), NAME, INK)
    inside[30:150, 130:190] = drawn((160, 40))[30:150, 130:190]
    times = np.arange(seconds * FPS) / FPS
    frames = [drawn((100, 40)) if outside[0] <= t <= outside[1] else inside for t in times]
    return video(path, frames, sound)


def tone(seconds, *spoken):
    """A quiet alarm throughout, which is loud, and so taken for speech, in the `spoken` spans."""
    times = np.arange(round(seconds * RATE)) / RATE
    level = 0.1 + 0.7 * sum((times >= start) & (times < end) for start, end in spoken)
    return (level * np.sin(2 * np.pi * 440 * times)).astype(np.float32)


def video(path, frames, sound=None):
    def add_sound(container, _):
        stream = container.add_stream("aac", RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(sound[None], "fltp", "mono")
        frame.rate, frame.pts = RATE, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])

    return write_video(path, frames, FPS, **({} if sound is None else {"prepare": add_sound}))


def loudness(path, start, end):
    with av.open(f"file:{path}") as container:
        frames = [(f.time, f.to_ndarray()[0]) for f in container.decode(audio=0)]
    samples = np.concatenate([block for _, block in frames])
    times = frames[0][0] + np.arange(len(samples)) / RATE
    return float(np.abs(samples[(times >= start) & (times < end)]).max())


def showing(path, box, colour):
    """The share of a patch that shows, in each frame."""
    x1, y1, x2, y2 = box
    return np.array([near(rgb[y1:y2, x1:x2], colour).mean() for rgb in read_video(path)[1]])


def verify(work, content, models):
    with status_sync.open_work(work) as opened:
        return verification.verify(opened, lambda: models, content, 1, Progress())
