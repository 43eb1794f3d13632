"""The stages for text, screens, speech and the endoscope.

They need only the stage `frames`, so that a render can add them to a finished analysis.
"""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np

from orveil.core.progress import Progress
from orveil.core.protocols import ContentDetectors
from orveil.core.tables import Frames, Scores, Table, Tracks
from orveil.core.timing import Spans
from orveil.inference import listening, object_carrying, object_scan
from orveil.inference.first_pass import Keyframe
from orveil.pipeline import scheduler
from orveil.redaction import endoscope, speech
from orveil.store.camera_results import CameraResults
from orveil.store.documents import WorkManifest
from orveil.store.work_folder import WorkFolder, constants_of, result_key


@dataclass(frozen=True)
class ContentStage:
    """As `stages.Stage`. Its name is also the role of its model."""

    revision: int
    run: Callable[[list[CameraResults], ContentDetectors, Progress], None]
    thresholds: tuple[str, ...]


def _find_objects(
    stage: str, policy: object_scan.ScanPolicy, cameras: list[CameraResults],
    detectors: ContentDetectors, progress: Progress,
) -> None:  # fmt: skip
    def scan(outside: Spans, frames: Iterator[Keyframe]) -> Table:
        # Nothing that an endoscope saw outside the body is followed into it.
        shots = groupby(frames, lambda frame: outside.contains(frame.decoded.time))
        scanner = partial(object_scan.ObjectScanner, detectors[stage], policy)
        return Tracks.join(scanner().scan(shot) for _, shot in shots)

    for outside, alike in groupby(cameras, lambda results: results.spans("scope")):
        work, task = partial(scan, outside), f"Finding {stage}"
        scheduler.run_on_every_frame(list(alike), stage, task, work, progress, as_drafts=True)
    for results in cameras:
        _join_chunks(results, stage, policy.memory)


def _join_chunks(results: CameraResults, stage: str, memory: float) -> None:
    """Finishes the drafts in order, so that a thing keeps its cover from one chunk to the next."""
    store, outside = results[stage], results.spans("scope")
    for chunk in store.missing(results.timeline.chunks):
        before = store.read(range(max(chunk - 1, 0), chunk), "rows", Tracks)
        rows = store.drafts.read(chunk, "rows", Tracks)
        frames = results["frames"].read(chunk, "frames", Frames)
        rows = object_carrying.carry_over(before[~outside.mask(before.time)], rows, frames, memory)
        store.write(chunk, rows=rows)
    shutil.rmtree(store.drafts.folder, ignore_errors=True)


def _classify_scope(
    cameras: list[CameraResults], detectors: ContentDetectors, progress: Progress
) -> None:
    def classify(frames: Iterator[Keyframe]) -> Table:
        seen: list[tuple[int, float]] = []

        def pictures() -> Iterator[np.ndarray]:
            for frame in frames:
                seen.append((frame.number, frame.decoded.time))
                yield frame.decoded.rgb()

        scores = detectors["scope"](pictures())
        numbers, times = np.reshape(seen, (-1, 2)).T
        return Scores(numbers, times, scores)

    scheduler.run_on_every_frame(cameras, "scope", "Watching the endoscope", classify, progress)
    for results in cameras:
        results.save_spans("scope", endoscope.outside_spans(results.scores("scope")))


def _find_speech(
    cameras: list[CameraResults], detectors: ContentDetectors, progress: Progress
) -> None:
    progress.begin("Listening", sum(results.timeline.chunks for results in cameras))
    for results in cameras:
        blocks = listening.listen(results.camera, detectors["speech"])
        for chunk, scores in enumerate(_by_chunk(results, blocks)):
            results["speech"].write(chunk, rows=scores)
            progress.advance()
        results.save_spans("speech", speech.speech_spans(results.scores("speech")))


def _by_chunk(results: CameraResults, blocks: Iterator[Scores]) -> Iterator[Scores]:
    """Yields a table for every chunk. The first and last take the sound beyond the video's ends."""
    count, done = results.timeline.chunks, 0
    numbered = ((block, results.chunk_at(block.time).clip(0, count - 1)) for block in blocks)
    parts = ((int(n), block[at == n]) for block, at in numbered for n in np.unique(at))
    for chunk, group in groupby(parts, lambda part: part[0]):
        yield from [Scores.empty()] * (chunk - done)
        yield Scores.join(rows for _, rows in group)
        done = chunk + 1
    yield from [Scores.empty()] * (count - done)


_SCANNING = ("inference.object_scan", "inference.object_following", "inference.object_carrying")

# fmt: off
CONTENT_STAGES = {
    "scope": ContentStage(1, _classify_scope, ("models.content.scope", "redaction.endoscope")),
    "text": ContentStage(1, partial(_find_objects, "text", object_scan.TEXT),
                         ("models.content.ppocr", "models.content.text_lines",
                          "models.content.text_regions", *_SCANNING)),
    "screens": ContentStage(1, partial(_find_objects, "screens", object_scan.SCREENS),
                            ("models.content.screens", *_SCANNING)),
    "speech": ContentStage(1, _find_speech,
                           ("models.content.silero", "inference.listening", "redaction.speech")),
}
# fmt: on


def with_content(
    manifest: WorkManifest, keep_audio: bool, detectors: ContentDetectors
) -> WorkManifest:
    """Returns the manifest with just the stages that its look needs. Those that it has stay."""
    entries, models = [], {n: m for n, m in manifest.models.items() if n not in CONTENT_STAGES}
    for entry in manifest.cameras:
        keys = {name: key for name, key in entry.results.items() if name not in CONTENT_STAGES}
        for name in manifest.look.content_of(entry.camera, keep_audio):
            if name in entry.results:
                keys[name], models[name] = entry.results[name], manifest.models[name]
                continue
            stage, model = CONTENT_STAGES[name], models.setdefault(name, detectors.record(name))
            keys[name] = result_key(
                stage.revision, model.sha256, model.low, model.high, keys["frames"],
                constants_of(*stage.thresholds), manifest.analysis.full_precision,
                keys.get("scope"),
            )  # fmt: skip
        entries.append(entry.model_copy(update={"results": keys}))
    return manifest.model_copy(update={"cameras": entries, "models": models})


def find_content(work: WorkFolder, detectors: ContentDetectors, progress: Progress) -> None:
    """Computes what the work folder lacks of these stages."""
    cameras = work.cameras()
    for name, stage in CONTENT_STAGES.items():
        # Equal footage shares a folder, and is done once.
        todo = {r[name].folder: r for r in cameras if name in r and not r.is_complete(name)}
        if todo:
            stage.run(list(todo.values()), detectors, progress)
