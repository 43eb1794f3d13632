"""Runs the voice detector over a camera's sound, a block at a time."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from orveil.core.records import Camera
from orveil.core.tables import SOUND_RATE, SOUND_WINDOW, Scores
from orveil.io.media.sound import read_sound

_BLOCK_WINDOWS = 750  # 24 s
_CONTEXT_WINDOWS = 64  # heard on each side of a block, so that its edges cut no word

VoiceScorer = Callable[[np.ndarray], np.ndarray]  # (channels, samples) to a score for each window


def listen(camera: Camera, detector: VoiceScorer) -> Iterator[Scores]:
    """Yields, in order, a score for each window of all the sound that a render would keep."""
    return score_sound(read_sound(camera, SOUND_RATE), detector)


def score_sound(
    sound: Iterable[tuple[float, np.ndarray]], detector: VoiceScorer
) -> Iterator[Scores]:
    """Scores unbroken (time, samples) at `SOUND_RATE`. The sizes of its pieces do not matter."""
    held: list[np.ndarray] = []
    origin, length, lead, done = 0.0, 0, 0, 0  # `lead` windows of `held` are scored already

    def rows(scores: np.ndarray) -> Scores:
        numbers = done + np.arange(len(scores))
        return Scores(numbers, origin + numbers * SOUND_WINDOW / SOUND_RATE, scores)

    for time, samples in sound:
        origin = origin if held else time
        held.append(samples)
        length += samples.shape[1]
        while length >= (needed := (lead + _BLOCK_WINDOWS + _CONTEXT_WINDOWS) * SOUND_WINDOW):
            joined = np.concatenate(held, axis=1)
            yield rows(detector(joined[:, :needed])[lead : lead + _BLOCK_WINDOWS])
            held = [joined[:, needed - 2 * _CONTEXT_WINDOWS * SOUND_WINDOW :]]
            length, lead, done = held[0].shape[1], _CONTEXT_WINDOWS, done + _BLOCK_WINDOWS
    if length:
        yield rows(detector(np.concatenate(held, axis=1))[lead:])
