"""Checks a released file's sound: that its silences are silent, and that no speech is left."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from orveil.core.records import Camera, DoubtKind
from orveil.core.timing import Spans
from orveil.inference.listening import VoiceScorer, listen
from orveil.io.media import decoding
from orveil.io.media.audio_copy import GUARD_SECONDS
from orveil.io.media.audio_decoding import SAMPLE_RATE
from orveil.io.media.sound import read_sound
from orveil.redaction.speech import utterances
from orveil.release.history import Finding

_MAX_SILENT_LEVEL = 2**-16  # of full scale, which is less than one step of 16-bit sound
_STEP = SAMPLE_RATE // 50  # samples that are judged together
_CUT_TOLERANCE = 1e-3  # seconds
_MIN_SPEECH_SCORE = 0.8  # a beep that begins out of a silence often scores up to this
_FINDING_WEIGHT = 0.9


def check_sound(
    path: Path, silences: Spans, to_source: Callable[[float], float], detector: VoiceScorer | None
) -> tuple[list[str], list[Finding]]:
    """Returns the file's faults, and the speech in it, in the camera's seconds.

    `to_source` converts to those from seconds since the file's first frame.
    """
    stream = decoding.list_video_streams(path)[0]
    file = Camera(name="", kind="video", path=path, output="", width=0, height=0, stream=stream)
    sound = read_sound(file, SAMPLE_RATE) if silences.spans else ()
    leak = next(
        (t for t, end in _audible(sound) if _is_silenced(t, end, silences, to_source)), None
    )
    faults = [] if leak is None else [f"has sound at {max(leak, 0):.1f} s, which should be silent"]
    findings = []
    for run in utterances(listen(file, detector) if detector else ()):
        if run.score >= _MIN_SPEECH_SCORE:
            start, end, time = (max(to_source(t), 0) for t in (run.start, run.end, run.time))
            kind, weight = DoubtKind.SPEECH_IN_OUTPUT, _FINDING_WEIGHT
            findings.append(Finding(kind=kind, start=start, end=end, time=time, weight=weight))
    return faults, findings


def _audible(sound: Iterable[tuple[float, np.ndarray]]) -> Iterator[tuple[float, float]]:
    """Yields the start and end of each short step that is not silent."""
    for time, samples in sound:
        loud = np.abs(samples).max(axis=0) > _MAX_SILENT_LEVEL
        for first in range(0, len(loud), _STEP):
            if (step := loud[first : first + _STEP]).any():
                yield time + first / SAMPLE_RATE, time + (first + len(step)) / SAMPLE_RATE


def _is_silenced(
    start: float, end: float, silences: Spans, to_source: Callable[[float], float]
) -> bool:
    if not all(silences.contains(to_source(time)) for time in (start, end)):
        return False
    # At a cut, AAC spreads what was rightly kept on one side into the other.
    before, after = to_source(start - GUARD_SECONDS), to_source(end + GUARD_SECONDS)
    at_cut = after - before > end - start + 2 * GUARD_SECONDS + _CUT_TOLERANCE
    return not at_cut or (silences.contains(before) and silences.contains(after))
