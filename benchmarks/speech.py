"""What `--keep-audio --hide speech` leaves of spoken names, and of the sound between them.

    python -m benchmarks.speech DATA SCRATCH --piper PROGRAM [--split development]

docs/speech.md says what DATA holds. It needs FFmpeg, espeak-ng, and Piper in an environment of its
own. Each condition is one camera of one run.
"""

import argparse
import difflib
import re
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from scipy.io import wavfile
from transformers import WhisperForConditionalGeneration, WhisperProcessor

from benchmarks import soundscapes
from benchmarks.soundscapes import RATE, SECONDS, Scene, decode, reverberate, whisper
from benchmarks.tools import said
from orveil.core.timing import Spans
from orveil.models.content.loading import ContentModels
from orveil.release.sound_check import check_sound

WHISPER = "openai/whisper-base"
BEDS = len(soundscapes.RECORDED_NOISES) + 3  # a scene for each
STEP = RATE // 50  # samples that are judged together
SILENT = 2**-16
AAC = ("-c:a", "aac", "-ar", "48000")


@dataclass(frozen=True)
class Condition:
    """`gains` are the speech's in each channel. `second_track` holds the speech alone."""

    title: str
    decibels: float
    scene: dict = field(default_factory=dict)
    gains: tuple[int, ...] = (1,)
    encoding: tuple[str, ...] = AAC
    second_track: bool = False


CONDITIONS = [
    Condition("20 dB", 20),
    Condition("10 dB", 10),
    Condition("0 dB", 0),
    Condition("0 dB, an alarm throughout", 0, {"alarm": True}),
    Condition("0 dB, in one channel of two", 0, gains=(0, 1)),
    Condition("0 dB, in opposite phase", 0, gains=(1, -1)),
    Condition("0 dB, distant", 0, {"effect": reverberate}),
    Condition("5 dB, whispered", 5, {"effect": whisper}),
    Condition("5 dB, distant, after a loud sound", 5, {"effect": reverberate, "loud": True}),
    Condition(
        "5 dB, 8 kHz G.711, clean on a second track", 5,
        encoding=("-c:a", "pcm_mulaw", "-ar", "8000"), second_track=True,
    ),
]  # fmt: skip


def record(path: Path, condition: Condition, scenes: list[Scene]) -> None:
    """Writes the scenes under a small grey picture, with a frame before and after each."""
    speech = np.concatenate([scene.speech for scene in scenes])
    background = np.concatenate([scene.background for scene in scenes])
    tracks = [np.outer(speech, condition.gains) + background[:, None]]
    tracks += [speech] * condition.second_track
    picture = f"color=gray:64x64:rate=1/{SECONDS}:duration={SECONDS * (len(scenes) + 1)}"
    inputs, maps = ["-f", "lavfi", "-i", picture], ["-map", "0"]
    for number, track in enumerate(tracks, 1):
        wavfile.write(wave := path.with_name(f"track-{number}.wav"), RATE, track.astype(np.float32))
        inputs, maps = [*inputs, "-i", wave], [*maps, "-map", str(number)]
    # The fast coder, since the default takes longer than all that is measured.
    options = [*condition.encoding, "-aac_coder", "fast", "-bf", "0"]
    subprocess.run(["ffmpeg", "-v", "error", "-y", *inputs, *maps, *options, path], check=True)


def load_whisper() -> Callable[[np.ndarray], list[str]]:
    processor = WhisperProcessor.from_pretrained(WHISPER)
    model = WhisperForConditionalGeneration.from_pretrained(WHISPER, dtype=torch.bfloat16)

    def words(sound: np.ndarray) -> list[str]:
        if (peak := np.abs(sound).max()) <= SILENT:
            return []
        heard = processor(sound / peak, sampling_rate=RATE, return_tensors="pt").input_features
        tokens = model.generate(heard.to(model.dtype), language="en", max_length=64)
        return re.findall("[a-z]+", processor.decode(tokens[0], skip_special_tokens=True).lower())

    return words


def has_name(words: list[str], name: str) -> bool:
    return bool(difflib.get_close_matches(name.lower(), words, cutoff=0.8))


def levels(sound: np.ndarray) -> np.ndarray:
    return np.asarray(np.sqrt(np.square(sound).reshape(-1, STEP).mean(axis=1)))


def score(
    scene: Scene, source: np.ndarray, output: np.ndarray, gains: tuple[int, ...], words: Callable
) -> Counter:
    """Compares a scene's (channels, samples). Whisper gets the mix that favours the speech.

    It overlooks words in long noise, so it is also given just the places of the names.
    """
    counts, spoken = Counter(), np.zeros(source.shape[1], bool)
    before, after = np.dot(gains, source), np.dot(gains, output)
    pause = np.zeros(RATE // 2)
    named = [part for span, name in scene.utterances if name for part in (before[span], pause)]
    in_source, in_output = words(np.concatenate(named)), words(after)
    for span, name in scene.utterances:
        spoken[span] = True
        left = int((np.abs(output[:, span]).max(axis=0) > SILENT).sum())
        counts.update(utterances=1, whole=not left, speech=span.stop - span.start, left=left)
        if name:
            recovered = has_name(in_output + words(after[span]), name)
            counts.update(names=1, before=has_name(in_source, name), after=recovered)
    was, now = levels(source[0]), levels(output[0])
    other = (levels(spoken) == 0) & (was > SILENT)
    counts.update(other=int(other.sum()), kept=int((now > was / 2)[other].sum()))
    return counts


def row(title: str, c: Counter) -> str:
    return (
        f"| {title} | {c['before']} of {c['names']} | {c['after']} "
        f"| {1 - c['left'] / c['speech']:.1%} | {c['kept'] / c['other']:.1%} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--piper", type=Path, required=True)
    parser.add_argument("--split", choices=soundscapes.SPLITS, default="test")
    args = parser.parse_args()
    split, folder = soundscapes.SPLITS[args.split], args.scratch / args.split
    names = soundscapes.spoken_names(split, args.piper, args.scratch / "voices")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    rng, made = np.random.default_rng(split.seed), {}
    for number, one in enumerate(CONDITIONS):
        made[path := folder / f"condition-{number}.mov"] = [
            soundscapes.make_scene(split, args.data, names, one.decibels, rng, bed, **one.scene)
            for bed in range(BEDS)
        ]
        record(path, one, made[path])
    out, work = folder / "out", folder / "out.work"
    said("anonymize", *made, "-o", out, "--keep-audio", "--hide", "speech", "--no-cross-view")

    words, total, detector = load_whisper(), Counter(), ContentModels("cpu")["speech"]
    print("| Speech over the background | Names before | After | Speech silenced | Rest kept |")
    print("|---|---|---|---|---|")
    for condition, (path, scenes) in zip(CONDITIONS, made.items(), strict=True):
        source, output = decode(path), decode(out / path.with_suffix(".mp4").name)
        counts, heard = Counter(), check_sound(path, Spans(), float, detector)[1]
        found = Spans.of((one.start * RATE, one.end * RATE) for one in heard)
        for number, scene in enumerate(scenes):
            at = number * SECONDS * RATE
            pair = (sound[:, at : at + SECONDS * RATE] for sound in (source, output))
            counts += score(scene, *pair, condition.gains, words)
            for span, _ in scene.utterances:
                counts["found"] += bool(found.overlapping(at + span.start, at + span.stop))
        print(row(condition.title, counts), flush=True)
        total += counts
    print(row("All", total))
    print(f"Of {total['utterances']} utterances, {total['whole']} are silent from end to end.")
    print(f"In the sources, the check of `verify` finds {total['found']}.")
    print("On the outputs, `verify` says:", flush=True)
    subprocess.run([sys.executable, "-m", "orveil", "verify", work], check=False)


if __name__ == "__main__":
    main()
