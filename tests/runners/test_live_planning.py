"""The covers of live frames when only some keyframes were analysed. No clock is involved."""

from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from fakes import GOWN, RADIUS, SIZE, SKIN, FakeModels, drawn, near

from orveil.core.records import Role
from orveil.core.settings import RenderSettings
from orveil.io.media.frame_types import StreamInfo
from orveil.redaction.painting import painted_rgb
from orveil.runners.live.addresses import LiveSource
from orveil.runners.live.capture import BufferedFrame, ReceivedFrame
from orveil.runners.live.counters import FrameCounters
from orveil.runners.live.cover_planning import CoverBasis, LiveCoverPlanner
from orveil.runners.live.online_analysis import OnlineAnalyser
from orveil.runners.live.optical_flow import FlowHistory

FPS = 10


def buffered(pictures):
    """Every frame is a keyframe."""
    track, frames = StreamInfo(Fraction(1, FPS), Fraction(FPS), None, 0, 0), []
    for n, rgb in enumerate(pictures):
        source = av.VideoFrame.from_ndarray(rgb, "rgb24")
        decoded = ReceivedFrame(source, track, n, n / FPS, rgb.shape[1::-1], 0, 0.0)
        frames.append(BufferedFrame(n + 1, decoded, True, n + 1))
    return frames


def covered(pictures, analysed, models=None, role=Role.ROOM, **look):
    """The painted frames and their bases, when only the frames at these indices were analysed."""
    frames, settings = buffered(pictures), RenderSettings(**look)
    camera = LiveSource("cam", "file", Path(), role).as_camera(*SIZE)
    with ThreadPoolExecutor(1) as pool:
        analyser = OnlineAnalyser(camera, models or FakeModels(), None, pool, FrameCounters())
        window = analyser.analyse([frames[n] for n in analysed], -1)
    planner = LiveCoverPlanner(settings)
    plans = [planner.plan_covers(frames[n : n + FPS], window) for n in range(len(frames))]
    pairs = zip(pictures, plans, strict=True)
    return [painted_rgb(rgb, plan[0], settings, 1) for rgb, plan in pairs], [p[1] for p in plans]


def skin(frames):
    return [n for n, rgb in enumerate(frames) if near(rgb, SKIN).any()]


@pytest.mark.parametrize("region", ["head", "eyes"])
def test_head_that_swerves_between_distant_keyframes_is_covered_and_its_body_is_not(region):
    pictures = [drawn((100 + 35 * np.sin(np.pi * n / 10), 40)) for n in range(11)]
    frames, bases = covered(pictures, [0, 10], region=region)
    assert set(bases[1:-1]) == {CoverBasis.CARRIED}
    assert skin(frames[1:-1]) == []
    assert min(near(rgb, GOWN).sum() for rgb in frames) > 0.6 * near(pictures[0], GOWN).sum()


@pytest.mark.parametrize("place", [(260, 120), (135, 28)])
def test_head_that_shows_only_between_keyframes_is_covered_even_beside_another(place):
    pictures = [drawn((100 + 2 * n, 40)) for n in range(7)]
    cv2.circle(pictures[3], place, RADIUS, SKIN, -1)
    assert skin(covered(pictures, [0, 6])[0]) == []


def test_covers_are_carried_only_so_far_and_then_all_that_changed_is_covered():
    frames, bases = covered([drawn((40 + 6 * n, 40)) for n in range(20)], [0])
    assert bases[1:] == [CoverBasis.CARRIED] * 15 + [CoverBasis.COMPARED] * 4
    assert (skin(frames), near(frames[-1], GOWN).any()) == ([], False)


def test_faint_head_is_covered_in_the_room_and_not_on_a_monitor():
    def shows(role):
        return skin(covered([drawn((160, 40))] * 3, [0, 1, 2], FakeModels(0, 0.45), role)[0])

    assert (shows(Role.ROOM), shows(Role.SCREEN)) == ([], [0, 1, 2])


@pytest.mark.parametrize("size", [(320, 180), (90, 400)])
def test_flow_carries_a_box_both_ways(size):
    noise = np.random.default_rng(0).integers(0, 256, (*size[::-1], 3), np.uint8)
    texture, history = cv2.blur(noise, (5, 5)), FlowHistory()
    history.update(buffered([np.roll(texture, (2 * n, 3 * n), (0, 1)) for n in range(5)]), 0)
    box, shift = np.array([[30.0, 60, 50, 80]]), np.array([12, 8, 12, 8])
    np.testing.assert_allclose(history.carry(box, 1, 5, size), box + shift, atol=1.5)
    np.testing.assert_allclose(history.carry(box, 5, 1, size), box - shift, atol=1.5)
