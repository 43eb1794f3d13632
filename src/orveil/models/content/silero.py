"""Runs Silero's voice detector."""

import numpy as np

from orveil.core.tables import SOUND_WINDOW
from orveil.models import sessions
from orveil.models.runtime.engine import Engine
from orveil.models.selection import LocalModel

_CONTEXT = 64  # samples before each window that the network takes with it
_STATE_SHAPE = (1, 1, 128)


class VoiceDetector:
    """Scores each window of (channels, samples) at `SOUND_RATE`. It keeps no state."""

    def __init__(self, local: LocalModel, engine: Engine) -> None:
        path = local.path / local.model.files[0] if local.path.is_dir() else local.path
        self._model, self._session = local.model, sessions.open_session(str(path), threads=1)

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        raw = np.max([self._run(channel) for channel in samples], axis=0)
        return self._model.calibrate_scores(raw).astype(np.float32)

    def _run(self, sound: np.ndarray) -> np.ndarray:
        sound = np.pad(sound * 0.1 / (sound.std() + 1e-9), (_CONTEXT, -len(sound) % SOUND_WINDOW))
        windows = np.lib.stride_tricks.sliding_window_view(sound, _CONTEXT + SOUND_WINDOW)
        state = np.zeros(_STATE_SHAPE, np.float32)
        inputs = {"input": windows[::SOUND_WINDOW].astype(np.float32), "h": state, "c": state}
        return np.asarray(self._session.run(None, inputs)[0])
