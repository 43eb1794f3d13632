"""Finds a camera's stored frames by time or by number."""

from bisect import bisect_left

from orveil.core.errors import InputError
from orveil.core.tables import Frames
from orveil.core.timing import TIME_TOLERANCE
from orveil.store.camera_results import CameraResults


def chunks_in_span(results: CameraResults, start: float, end: float) -> range:
    first, last = (int(results.chunk_at(time)) for time in (start, end))
    return range(max(first, 0), min(last + 1, results.timeline.chunks))


def frames_in_span(results: CameraResults, start: float, end: float) -> Frames:
    """Returns the frames from `start` to `end`, both included."""
    frames = results["frames"].read(chunks_in_span(results, start, end), "frames", Frames)
    return frames[(frames.time >= start) & (frames.time <= end)]


def frame_at(results: CameraResults, time: float) -> Frames:
    """Returns the frame that is showing at `time`."""
    for chunk in reversed(chunks_in_span(results, 0, max(time, 0) + 1e-3)):
        frames = results["frames"].read(chunk, "frames", Frames)
        if len(frames := frames[frames.time <= max(time, 0) + 1e-3]):
            return frames[-1:]
    raise InputError(f"{results.camera.name} has no frame at {time:.2f} s.")


def frame_by_number(results: CameraResults, number: int) -> Frames:
    def last_frame(chunk: int) -> int:
        return int(frame_at(results, results.span(chunk)[1]).frame[0])

    chunk = bisect_left(range(results.timeline.chunks), number, key=last_frame)
    return results["frames"].read(results.window(chunk), "frames", Frames).of_frames([number])


def numbers_in_span(results: CameraResults, start: float, end: float) -> range:
    """Returns the numbers of the frames from `start` to `end`, reading only the span's two ends."""

    def count_until(time: float) -> int:
        for chunk in reversed(chunks_in_span(results, 0, time)):
            frames = results["frames"].read(chunk, "frames", Frames)
            if len(numbers := frames.frame[frames.time <= time]):
                return int(numbers[-1]) + 1
        return 0

    return range(count_until(start - TIME_TOLERANCE), count_until(end + TIME_TOLERANCE))
