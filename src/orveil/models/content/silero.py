"""Runs Silero's voice detector, on the sound as it is and with its machines' tones taken out."""

import numpy as np
from scipy import ndimage, signal

from orveil.core.tables import SOUND_RATE, SOUND_WINDOW
from orveil.models import sessions
from orveil.models.arrays import check_finite
from orveil.models.runtime.engine import Engine
from orveil.models.selection import LocalModel

_CONTEXT = 64  # samples before each window that the network takes with it
_STATE_SHAPE = (1, 1, 128)
_LEVEL = 0.05  # of full scale: the RMS at which the network hears any sound
_SILENT_LEVEL = 1e-7
_MIN_DIFFERENCE = 0.03  # of the level; two channels that differ by less do so by a codec's noise
# Enough for the plain sound alone to silence clear speech, should the filter harm a voice.
_PLAIN_WEIGHT = 1 / 3
_SMOOTHING_WINDOWS = 5  # a word lasts longer than the onset of a beep

_LIMITER_STEP = 256  # samples
_LIMITER_PERCENTILE, _LIMITER_HEADROOM = 25, 4  # the ceiling is this many times the quiet level

_SPECTRUM_SAMPLES = 2048  # resolves 8 Hz. A machine repeats its pitch that well, and a voice not
_TONE_PERCENTILE = 97  # so a tone counts if it sounds for 3% of the time
_ENVELOPE_BINS = 65
_SPEECH_BAND = 3500  # Hz
_MAX_BOOST = 100  # over the speech band, or a band that a codec left empty fills with its noise
_TILT_CORNER, _TILT_POWER = 500, 1.6  # speech falls off above about this many Hz


class VoiceDetector:
    """Scores each window of (channels, samples) at `SOUND_RATE`. It keeps no state."""

    def __init__(self, local: LocalModel, engine: Engine) -> None:
        self._model, self._session = local.model, sessions.open_session(str(local.path), threads=1)

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        raw = np.max([self._score(sound) for sound in _mixes(samples)], axis=0)
        return self._model.calibrate_scores(raw).astype(np.float32)

    def _score(self, sound: np.ndarray) -> np.ndarray:
        sound = np.pad(sound, (0, -len(sound) % SOUND_WINDOW))
        plain, filtered = self._run(sound), self._run(_equalize(_limit(sound)))
        both = _PLAIN_WEIGHT * plain + (1 - _PLAIN_WEIGHT) * filtered
        return np.asarray(ndimage.uniform_filter1d(both, _SMOOTHING_WINDOWS))

    def _run(self, sound: np.ndarray) -> np.ndarray:
        sound = np.pad(sound * _LEVEL / max(sound.std(), _SILENT_LEVEL), (_CONTEXT, 0))
        windows = np.lib.stride_tricks.sliding_window_view(sound, _CONTEXT + SOUND_WINDOW)
        state = np.zeros(_STATE_SHAPE, np.float32)
        inputs = {"input": windows[::SOUND_WINDOW].astype(np.float32), "h": state, "c": state}
        return check_finite(self._session.run(None, inputs)[0])


def _mixes(samples: np.ndarray) -> list[np.ndarray]:
    """Returns each channel, and their difference, in which noise that they share cancels out."""
    difference = samples[0] - samples[-1]
    if not difference.any():
        return [samples[0]]
    differ = difference.std() > _MIN_DIFFERENCE * samples.std()
    return [*samples, difference] if differ else [*samples]


def _limit(sound: np.ndarray) -> np.ndarray:
    """Turns down what is loud, so that a saw does not set the level for a whisper after it."""
    power = np.square(sound).reshape(-1, _LIMITER_STEP).mean(axis=1)
    levels = ndimage.uniform_filter1d(ndimage.maximum_filter1d(np.sqrt(power), 5), 3)
    audible = levels[levels > _SILENT_LEVEL]
    if not audible.size:
        return sound
    ceiling = _LIMITER_HEADROOM * np.percentile(audible, _LIMITER_PERCENTILE)
    centres = (np.arange(len(levels)) + 0.5) * _LIMITER_STEP
    gain = np.interp(np.arange(len(sound)), centres, 1 / np.maximum(levels, ceiling))
    return (sound * gain).astype(np.float32)


def _equalize(sound: np.ndarray) -> np.ndarray:
    """Notches out lasting or repeated tones, and gives the rest the slope of speech.

    The network takes beeps for voices, and misses voices under them.
    """
    frames = {"fs": SOUND_RATE, "window": "cosine", "nperseg": _SPECTRUM_SAMPLES}
    padded = np.pad(sound, (0, max(_SPECTRUM_SAMPLES - len(sound), 0)))
    hertz, _, spectra = signal.stft(padded, **frames)
    peaks = np.percentile(np.abs(spectra), _TONE_PERCENTILE, axis=1) + _SILENT_LEVEL
    envelope = ndimage.median_filter(peaks, _ENVELOPE_BINS)
    notches = np.minimum(envelope / peaks, 1) ** 2
    floor = np.median(envelope[hertz < _SPEECH_BAND]) / _MAX_BOOST
    gain = notches / np.maximum(envelope, floor) * (1 + hertz / _TILT_CORNER) ** -_TILT_POWER
    filtered = signal.istft(spectra * gain[:, None].astype(np.float32), **frames)[1]
    return np.asarray(filtered[: len(sound)])
