"""Drawn footage, and stand-ins for the networks that find what was drawn."""

from collections import Counter
from dataclasses import replace
from fractions import Fraction
from functools import partial
from pathlib import Path
from threading import Lock

import av
import cv2
import numpy as np

from orveil.core import boxes, skeleton
from orveil.core.progress import Progress
from orveil.core.protocols import Findings
from orveil.core.records import ModelRecord
from orveil.core.settings import RunSettings
from orveil.core.tables import EMBEDDING_SIZE, Detections, Faces, Poses, Tracks
from orveil.io.media import inputs
from orveil.runners import offline

SIZE = (320, 180)
ROOM, SKIN, GOWN = (110, 120, 110), (240, 200, 40), (20, 60, 230)
INK, GLOW, TISSUE = (250, 250, 250), (20, 230, 230), (190, 50, 50)
RADIUS, LOUD = 9, 0.4


def drawn(*heads, size=SIZE):
    rgb = np.full((size[1], size[0], 3), ROOM, np.uint8)
    for x, y in np.round(heads).astype(int).tolist():
        cv2.rectangle(rgb, (x - 15, y + RADIUS), (x + 15, y + 100), GOWN, -1)
        cv2.circle(rgb, (x, y), RADIUS, SKIN, -1)
    return rgb


def walk(seconds, fps=25, size=SIZE):
    times = np.arange(round(seconds * fps)) / fps
    return [drawn((160 + 110 * np.sin(t * 0.8), 40 + 5 * np.sin(t * 5)), size=size) for t in times]


def near(rgb, colour, slack=45):
    return cv2.inRange(rgb, np.subtract(colour, slack), np.add(colour, slack)) > 0


def write_video(path, frames, fps=25, codec="libx264", pix_fmt="yuv420p", **extra):
    """`extra`: pts and tick; options of the encoder; `prepare(container, stream)`."""
    with av.open(f"file:{path}", "w") as container:
        stream = container.add_stream(codec, Fraction(fps), extra.get("options", {}))
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = pix_fmt
        if codec not in ("libx264", "libx265"):
            stream.bit_rate = 3_000_000
        tick = extra.get("tick", 1 / Fraction(fps))
        stream.time_base = stream.codec_context.time_base = tick
        if "prepare" in extra:
            extra["prepare"](container, stream)
        for rgb, pts in zip(frames, extra.get("pts", range(len(frames))), strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), "rgb24")
            frame = frame.reformat(format=pix_fmt, **extra.get("colour", {}))
            frame.pts, frame.time_base = pts, tick
            for packet in stream.encode(frame):
                packet.duration = round(1 / Fraction(fps) / tick)
                container.mux(packet)
        container.mux(stream.encode(None))
    return path


def read_video(path):
    """Times and RGB frames."""
    with av.open(f"file:{path}") as container:
        frames = [(f.time, f.to_ndarray(format="rgb24")) for f in container.decode(video=0)]
    return [time for time, _ in frames], [rgb for _, rgb in frames]


def clear_frames(path):
    """The frames in which any skin shows."""
    return [n for n, rgb in enumerate(read_video(path)[1]) if near(rgb, SKIN).sum() > 2]


def _blobs(mask):
    stats = cv2.connectedComponentsWithStats(mask.astype(np.uint8))[2][1:]
    stats = stats[stats[:, 4] > 12]
    return np.column_stack([stats[:, :2], stats[:, :2] + stats[:, 2:4]]).astype(float)


class Killed(BaseException):
    pass


class FakeModels:
    """Each score is a function of the time. Below 0.1 the thing is not found.

    `head`: in the first pass. `small`: in the finer search. `close`: in a second look at a body.
    `shows`: the chance that a body's head shows.
    """

    def __init__(
        self, body=0.9, head=0.9, close=0.9, face=0.9, dies_after=None, small=0, shows=0.9,
        **versions,
    ):  # fmt: skip
        scores = {"body": body, "head": head, "close": close, "face": face}
        scores |= {"small": small, "shows": shows}
        self._score = {k: v if callable(v) else (lambda _, v=v: v) for k, v in scores.items()}
        self._dies_after, self._counting = dies_after, Lock()
        self.calls, self.scans, self.notices = Counter(), [], []
        self.models = {
            role: ModelRecord(
                name="fake", source="tests", revision="1", licence="none", low=0.1, high=0.6,
                sha256=versions.get(role, "0"),
            )
            for role in ("bodies", "features", "heads", "keypoints")
        }  # fmt: skip

    def _count(self, what):
        with self._counting:
            if self.calls.total() == self._dies_after:
                raise Killed
            self.calls[what] += 1

    def _found(self, what, frame, box):
        score = np.full(len(box), self._score[what](frame.time))
        return Detections.at(frame.number, frame.time, box, score)[score >= 0.1]

    def detect(self, frames):
        return Findings.join(map(self._detected, frames))

    def _detected(self, frame):
        self._count("body")
        trunks = _blobs(near(frame.rgb, GOWN))
        bodies = self._found("body", frame, trunks - (0, 2 * RADIUS, 0, 0))
        untracked = Tracks(*bodies.columns().values(), *np.zeros((3, len(bodies))))
        heads = self._found("head", frame, _blobs(near(frame.rgb, SKIN)))
        clear = replace(heads, score=np.full(len(heads), self._score["face"](frame.time)))
        points = self._points(frame, boxes.centres(heads.box), 1)
        face = replace(clear, box=heads.box + np.array([2, 4, -2, 0]))
        faces = Faces(**face.columns(), points=points, head=heads.box)
        return Findings(self._poses(frame, untracked, "head"), heads, faces)

    def detect_bodies(self, frame):
        return None

    def search_heads(self, frame, smallest, where=None, only_finer=False):
        self._count("head")
        kind = "small" if only_finer else "head"
        found = self._found(kind, frame, _blobs(near(frame.rgb, SKIN)))
        self.scans += [frame.time] * (where is None)
        return found if where is None else found[boxes.iou(found.box, where).any(axis=1)]

    def search_rotated(self, frame, window, turns):
        return [Detections.empty() for _ in turns]

    def estimate_poses(self, frame, bodies):
        if not len(bodies):
            return Poses.empty(), Detections.empty()
        self._count("close")
        poses = self._poses(frame, bodies, "close")
        return poses, self._found("close", frame, poses.head)

    def refine_poses(self, frame, poses):
        return poses

    def _poses(self, frame, bodies, what):
        centre = np.column_stack([boxes.centres(bodies.box)[:, 0], bodies.box[:, 1] + RADIUS])
        score = self._score[what](frame.time)
        if score and len(seen := boxes.centres(_blobs(near(frame.rgb, SKIN)))):
            centre = seen[np.linalg.norm(centre[:, None] - seen, axis=-1).argmin(axis=1)]
        head, points = (
            boxes.from_centres(centre, 2 * RADIUS + 1),
            self._points(frame, centre, score > 0),
        )
        scores = np.full(len(bodies), score)
        return Poses(**bodies.columns(), points=points, head=head, head_score=scores)

    def _points(self, frame, centre, head_seen):
        face = self._score["face"](frame.time) * head_seen
        points = np.zeros((len(centre), len(skeleton.NAMES), 3))
        points[..., :2] = centre[:, None]
        points[:, skeleton.EYES] += [(3, 0, face), (-3, 0, face)]
        points[:, skeleton.CHIN] += (0, RADIUS, face)
        points[:, skeleton.HEAD_TOP, 1] -= RADIUS
        points[:, skeleton.HEAD_CENTRE, 2] = (
            self._score["shows"](frame.time) * near(frame.rgb, SKIN).any()
        )
        points[:, skeleton.SHOULDERS] += [(13, 14, 0.9), (-13, 14, 0.9)]
        points[:, skeleton.HIPS] += [(9, 50, 0.9), (-9, 50, 0.9)]
        return points

    def embed(self, frame, bodies):
        self.calls["appearance"] += 1
        return np.full((len(bodies), EMBEDDING_SIZE), EMBEDDING_SIZE**-0.5)


class FakeContent:
    """Finds `INK` as text and `GLOW` as screens. A scope is inside wherever it sees `TISSUE`.

    The voice detector hears any loud sound. `blind` lists the roles that find nothing.
    """

    def __init__(self, *blind, score=0.9):
        self._blind, self._score, self.calls = blind, score, Counter()

    def record(self, role):
        version = str((role in self._blind, self._score))
        return FakeModels(heads=version).models["heads"]

    def __getitem__(self, role):
        self.calls[role] += 1
        score = 0.0 if role in self._blind else self._score

        def objects(rgb, where=None):
            found = _blobs(near(rgb, INK if role == "text" else GLOW))[: 99 * bool(score)]
            return found, np.full(len(found), score)

        def scope(frames):
            return np.array([score * (near(rgb, TISSUE).mean() < 0.5) for rgb in frames])

        def speech(samples):
            windows = samples[:, : samples.shape[1] // 512 * 512].reshape(len(samples), -1, 512)
            return score * (np.abs(windows).max(axis=(0, 2)) > LOUD)

        return {"scope": scope, "speech": speech}.get(role, objects)


def job_for(output, models=None, adapted=None, content=None, **choices):
    paths = {n: Path(choices[n]) for n in ("work", "zones", "detections") if choices.get(n)}
    job = offline.OfflineJob.create(Path(output), RunSettings.from_flags(**choices | paths))
    site = (lambda _: adapted) if adapted else job.site
    return replace(
        job, models=lambda: models or FakeModels(), site=site, detectors=content or FakeContent()
    )


def run(sources, output, models=None, stills=False, **choices):
    """The real pipeline around the stand-in."""
    job = job_for(output, models, **choices)
    timing, layout = job.settings.timing, job.settings.layout
    load = inputs.load_stills if stills else partial(inputs.load_cameras, timing=timing)
    return offline.run_recording(load(sources, layout=layout), job, Progress())
