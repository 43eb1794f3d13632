"""Mixes spoken names and recorded speech with the sounds of an operating room."""

import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import av
import numpy as np
from huggingface_hub import hf_hub_download
from scipy import ndimage, signal

RATE, SECONDS = 16_000, 30
Random = np.random.Generator


@dataclass(frozen=True)
class Split:
    """The voices, names and recordings of one set. `folds` are ESC-10's."""

    seed: int
    piper: tuple[str, ...]
    espeak: tuple[str, ...]
    names: str
    digits: tuple[str, ...]
    librispeech: str
    folds: str


SPLITS = {
    "development": Split(
        1, ("en_US-ljspeech-medium",), ("en-us+m3", "en-gb+f2", "en-us+whisper"),
        "Peter Susan Oliver Ruth Keith Hannah Victor Alice Scott Fiona Walter Nancy",
        ("george", "jackson", "lucas"), "train-clean-100", "12",
    ),
    "test": Split(
        2, ("en_US-john-medium", "en_GB-cori-high"), ("en-us+f4", "en-gb-x-rp+m1"),
        "Margaret Thomas Jessica Robert Elizabeth Patrick Sarah Michael Jennifer David Kate Steve",
        ("nicolas", "theo", "yweweler"), "test-other", "345",
    ),
}  # fmt: skip
SENTENCES = ("{}.", "This is {}, born on the third of May.", "{}?", "The patient is {}.")
# Stand-ins for suction, pumps, saws and the handling of instruments.
RECORDED_NOISES = ("Rain", "Sea waves", "Clock tick", "Helicopter", "Chainsaw", "Fire crackling")


@dataclass(frozen=True)
class Scene:
    """`speech` and `background` are mono. `utterances`: each one's samples, and any name in it."""

    speech: np.ndarray
    background: np.ndarray
    utterances: list[tuple[slice, str | None]]


def decode(path: Path) -> np.ndarray:
    """Returns the file's sound as (channels, samples) at `RATE`, in mono or stereo."""
    with av.open(path) as file:
        layout = "mono" if file.streams.audio[0].channels == 1 else "stereo"
        resampler = av.AudioResampler("fltp", layout, RATE)
        frames = (f for frame in [*file.decode(audio=0), None] for f in resampler.resample(frame))
        return np.concatenate([frame.to_ndarray() for frame in frames], axis=1)


def rms(sound: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(sound)))) + 1e-12


def _trim(sound: np.ndarray) -> np.ndarray:
    """Cuts off the ends that are more than 30 dB below the loudest part."""
    power = ndimage.uniform_filter1d(sound**2, RATE // 50)
    loud = np.flatnonzero(power > 1e-3 * power.max())
    return sound[loud[0] : loud[-1]]


@cache
def spoken_names(split: Split, piper: Path, folder: Path) -> list[tuple[str, np.ndarray]]:
    """Has each voice say each name. The files are kept, since Piper never says a thing alike."""
    names, said = split.names.split(), []
    for turn, voice in enumerate(split.piper + split.espeak):
        lines = [SENTENCES[(n + turn) % len(SENTENCES)].format(x) for n, x in enumerate(names)]
        if not (made := folder / voice).exists():
            made.mkdir(parents=True)
            if voice in split.piper:
                stem = f"en/{voice.replace('-', '/')}/{voice}.onnx"
                model, _ = (
                    hf_hub_download("rhasspy/piper-voices", stem + e) for e in ("", ".json")
                )
                command = [piper, "-m", model, "-d", made]
                subprocess.run(command, input="\n".join(lines), text=True, check=True)
            else:
                for number, line in enumerate(lines):
                    command = ["espeak-ng", "-v", voice, "-w", made / f"{number:02}.wav", line]
                    subprocess.run(command, check=True)
        files = sorted(made.iterdir(), key=lambda file: int(file.stem))  # Piper's are timestamps
        sounds = [_trim(decode(file)[0]) for file in files]
        said += zip(names, sounds, strict=True)
    return said


def _recorded_speech(split: Split, data: Path, digit: bool, rng: Random) -> np.ndarray:
    if digit:
        files = sorted((data / "digits").glob(f"*_{rng.choice(split.digits)}_*.wav"))
    else:
        files = sorted((data / split.librispeech).rglob("*.flac"))
    return _trim(_trim(decode(files[rng.integers(len(files))])[0])[: 2 * RATE])


def _noise(rng: Random, slope: float, low: float = 40, high: float = 7900) -> np.ndarray:
    hertz = np.fft.rfftfreq(RATE * SECONDS, 1 / RATE)
    shape = np.maximum(hertz, 1) ** (-slope / 2) * ((low < hertz) & (hertz < high))
    return np.fft.irfft(np.fft.rfft(rng.normal(size=RATE * SECONDS)) * shape)


def _gate(on: np.ndarray, ramp: float = 0.01) -> np.ndarray:
    return np.asarray(ndimage.uniform_filter1d(on.astype(float), round(ramp * RATE)))


def _tone(hertz: np.ndarray, harmonics: int, rng: Random) -> np.ndarray:
    phase, levels = 2 * np.pi * np.cumsum(hertz) / RATE, rng.uniform(0.2, 1, harmonics)
    return np.sum([a * np.sin(n * phase) * (n * hertz < 7800) for n, a in enumerate(levels, 1)], 0)


def _background(split: Split, data: Path, bed: int, alarm: bool, rng: Random) -> np.ndarray:
    """A bed of noise, an oximeter, an alarm, cautery and suction, each at its own level."""
    time = np.arange(RATE * SECONDS) / RATE

    def bursts(period: float, length: float) -> np.ndarray:
        return np.asarray((time + rng.uniform(0, period)) % period < length)

    if bed < len(RECORDED_NOISES):
        files = sorted(data.glob(f"esc10/*{RECORDED_NOISES[bed]}/[{split.folds}]-*.ogg"))
        clips = [decode(files[n])[0] for n in rng.choice(len(files), 3, replace=False)]
        floor = np.concatenate([np.resize(c / rms(c), len(time) // len(clips)) for c in clips])
    else:
        floor = _noise(rng, slope=bed - len(RECORDED_NOISES))  # white, pink or brown
    pulse, step = rng.uniform(0.6, 1), rng.uniform(0.2, 0.3)
    pitch = rng.uniform(500, 1000) * 0.98 ** (time // (7 * pulse))
    melody = rng.uniform(260, 520) * 2 ** (rng.choice([0, 2, 4, 5, 7], 5) / 12)
    notes = melody[(time // step).astype(int) % len(melody)]
    cautery = _tone(np.full(len(time), rng.uniform(450, 2000)), 3, rng)
    sizzle = _noise(rng, 0, 2000)
    sounds = [
        (floor, np.ones(len(time)), rng.uniform(-6, 0)),
        (_tone(pitch, 2, rng), _gate(time % pulse < 0.12), rng.uniform(-3, 9)),
        (
            _tone(notes, 5, rng),
            _gate((time % step < 0.7 * step) & (alarm | bursts(9, 5 * step))),
            rng.uniform(0, 9) + 6 * alarm,
        ),
        (cautery + 0.3 * sizzle / rms(sizzle), _gate(bursts(11, 2.5)), rng.uniform(0, 9)),
        (_noise(rng, 0.5, 600, 6000), _gate(bursts(13, 3), 0.2), rng.uniform(-3, 6)),
    ]
    return np.sum([s / rms(s) * gate * 10 ** (decibels / 20) for s, gate, decibels in sounds], 0)


def reverberate(sound: np.ndarray, rng: Random) -> np.ndarray:
    """A distant speaker: the echoes last 0.7 s, and are 6 dB above the direct sound."""
    echoes = rng.normal(size=round(0.7 * RATE)) * np.logspace(0, -3, round(0.7 * RATE))
    response = np.concatenate([[0.5], echoes / np.linalg.norm(echoes)])
    return _trim(signal.fftconvolve(sound, response))


def whisper(sound: np.ndarray, rng: Random) -> np.ndarray:
    """Keeps the formants, and puts noise in place of the voice."""
    hertz, _, spectrum = signal.stft(sound, RATE, nperseg=320)
    envelope = np.sqrt(ndimage.gaussian_filter1d(np.abs(spectrum) ** 2, 2, axis=0))
    noise = signal.stft(rng.normal(size=len(sound)), RATE, nperseg=320)[2]
    breath = noise * envelope * np.minimum(hertz / 1000, 1)[:, None] ** 2
    return _trim(signal.istft(breath, RATE, nperseg=320)[1])


def make_scene(
    split: Split,
    data: Path,
    said: list[tuple[str, np.ndarray]],
    decibels: float,
    rng: Random,
    bed: int,
    effect: Callable[[np.ndarray, Random], np.ndarray] | None = None,
    alarm: bool = False,
    loud: bool = False,
) -> Scene:
    """Four names, a digit and a phrase, each `decibels` above all that sounds while it lasts.

    With `loud`, the last 1.5 s of each pause are 35 dB louder.
    """
    picked = [said[n] for n in rng.choice(len(said), 4, replace=False)]
    picked += [(None, _recorded_speech(split, data, digit, rng)) for digit in (True, False)]
    names, sounds = zip(*(picked[n] for n in rng.permutation(len(picked))), strict=True)
    sounds = [effect(sound, rng) if effect else sound for sound in sounds]
    background = _background(split, data, bed, alarm, rng)
    speech, spoken = np.zeros(len(background)), np.zeros(len(background), bool)
    # The first begins with the scene, and the last ends with it.
    pauses = rng.dirichlet(np.full(len(sounds) - 1, 4)) * (len(speech) - sum(map(len, sounds)))
    at, spans = 0, []
    for sound, pause in zip(sounds, [*pauses, 0], strict=True):
        spans.append(span := slice(at, at + len(sound)))
        speech[span] = sound / rms(sound) * rms(background[span]) * 10 ** (decibels / 20)
        spoken[span], at = True, span.stop + int(pause)
    if loud:
        before = ndimage.maximum_filter1d(spoken, 2 * (half := 3 * RATE // 4), origin=-half)
        clear = ~ndimage.maximum_filter1d(spoken, RATE // 10)
        background = background * (1 + 10 ** (35 / 20) * _gate(before & clear))
    gain = 0.7 / np.abs(speech + background).max()
    return Scene(gain * speech, gain * background, list(zip(spans, names, strict=True)))
