"""Silero's real weights, on a synthetic voice among beeps."""

import shutil
import subprocess

import numpy as np
import pytest
from contents import FPS, RATE, loudness, verify, video
from fakes import FakeContent, FakeModels, drawn, run
from scipy import signal
from scipy.io import wavfile

from orveil.core.records import DoubtKind
from orveil.core.tables import COVER_SCORE, SOUND_RATE
from orveil.models.content.loading import ContentModels

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def detector():
    return ContentModels("cpu")["speech"]


@pytest.fixture(scope="module")
def voice(tmp_path_factory):
    """Eight seconds at `RATE`, with a sentence that starts at 1 s and lasts beyond 2.5 s."""
    if not shutil.which("espeak-ng"):
        pytest.skip("espeak-ng is not installed")
    path = tmp_path_factory.mktemp("voice") / "voice.wav"
    subprocess.run(["espeak-ng", "-w", path, "The patient is Margaret Smith."], check=True)
    rate, said = wavfile.read(path)
    said = signal.resample_poly(said / said.std(), RATE, rate)
    return 0.05 * np.pad(said, (RATE, 7 * RATE - len(said)))


def room():
    """Noise and an oximeter, together as loud as the voice."""
    times = np.arange(8 * RATE) / RATE
    beeps = np.sin(2 * np.pi * 880 * times) * (times % 0.8 < 0.15)
    return 0.15 * beeps + np.random.default_rng(0).normal(0, 0.02, len(times))


class RealSpeech(FakeContent):
    def __init__(self, detector):
        super().__init__(score=0.8)
        self._detector = detector

    def __getitem__(self, role):
        return self._detector if role == "speech" else super().__getitem__(role)


def test_voice_is_silenced_beeps_stay_and_verify_hears_a_voice_left_in(
    tmp_path, out, detector, voice
):
    sound, real = (voice + room()).astype(np.float32), RealSpeech(detector)
    source = video(tmp_path / "cam.mp4", [drawn(size=(32, 32))] * 8 * FPS, sound)
    work = out.with_suffix(".work")
    run([source], out, content=FakeContent("speech"), hide="speech", keep_audio=True)
    [found] = verify(work, real, FakeModels()).found["cam"]
    assert found.kind == DoubtKind.SPEECH_IN_OUTPUT and 1 < found.time < 3

    run([source], out, content=real, hide="speech", keep_audio=True)
    assert loudness(out / "cam.mp4", 1, np.flatnonzero(np.abs(voice) > 0.01)[-1] / RATE) < 2**-16
    assert all(loudness(out / "cam.mp4", at, at + 0.15) > 0.14 for at in np.arange(4.8, 8, 0.8))
    verdict = verify(work, real, FakeModels())
    assert (verdict.faults, [one.covered for one in verdict.found["cam"]]) == ([], [True])


@pytest.mark.parametrize(
    "mix",
    [
        lambda voice, room: [room, room + voice],
        lambda voice, room: [room + voice / 20, room - voice / 20],
        lambda voice, room: [(room + voice) / 1000],
        lambda voice, room: [(room + voice) / 20 + 0.5],
        lambda voice, room: [(room + voice) / np.where(np.arange(len(room)) < 0.9 * RATE, 1, 100)],
        lambda voice, room: [voice],
    ],
    ids=["one channel", "opposite phase", "faint", "offset", "after a loud sound", "noise gate"],
)
def test_voice_is_heard(detector, voice, mix):
    sound = signal.resample_poly(mix(voice, room()), SOUND_RATE, RATE, axis=1).astype(np.float32)
    assert (detector(sound)[36:78] >= COVER_SCORE).mean() > 0.9


@pytest.mark.parametrize("length", [1, 512, 2047, 20_000])
def test_silence_of_any_length_is_no_voice(detector, length):
    scores = detector(np.zeros((2, length), np.float32))
    assert len(scores) == -(-length // 512) and scores.max() < 0.2
