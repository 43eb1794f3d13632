"""What recorders put into files besides pictures, and checks for any kind of camera."""

from fractions import Fraction

import av
import numpy as np
from fakes import FakeContent, FakeModels

from orveil.core.progress import Progress
from orveil.io.media.footage import FrameSeeker, open_footage
from orveil.release import verification
from orveil.store import work_folder

FPS = 5
_RATE, _BLOCK = 8000, 160


def tagged(**tags):
    return lambda container, _: container.metadata.update(tags)


def beeping(start, seconds):
    """Sound from `start`, silent but for a beep 1 s later."""

    def add(container, _):
        sound = container.add_stream("pcm_s16le", _RATE, layout="mono")
        for at in range(0, seconds * _RATE, _BLOCK):
            wave = np.sin(np.arange(_BLOCK) * np.pi / 8) * 20_000 * (1 <= at / _RATE < 1.2)
            frame = av.AudioFrame.from_ndarray(wave.astype(np.int16)[None], "s16", "mono")
            frame.rate, frame.time_base = _RATE, Fraction(1, _RATE)
            frame.pts = round(start * _RATE) + at
            container.mux(sound.encode(frame))

    return add


def beeps_in(path):
    """When each begins, for a player that heeds only the sound's first timestamp."""
    with av.open(path) as container:
        frames = list(container.decode(audio=0))
    loud = np.flatnonzero(np.abs(np.hstack([f.to_ndarray()[0] for f in frames])) > 0.2)
    times = frames[0].time + loud / frames[0].rate
    return times[np.diff(times, prepend=-np.inf) > 0.1]


def cut_to(path, share):
    whole = path.read_bytes()
    path.write_bytes(whole[: round(share * len(whole))])


def assert_seeks_and_verifies(work):
    """A reviewer who jumps about sees the frames that were analysed, and `verify` passes."""
    with work_folder.open_work(work) as opened:
        for view in opened.cameras():
            wanted = list(open_footage(view.camera).frames())[::-3]
            found = FrameSeeker(view.camera, view.timeline.seconds).frames_at(
                frame.time for frame in wanted
            )
            np.testing.assert_equal([f.rgb() for f in found], [f.rgb() for f in wanted])
        verdict = verification.verify(opened, FakeModels, FakeContent(), 1, Progress())
    assert (verdict.faults, any(verdict.found.values())) == ([], False)
    assert verdict.covers >= verdict.frames > 0
