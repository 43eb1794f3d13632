"""Chooses the stretches to learn from: some from every state of the lighting, the lively first."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice, zip_longest

import cv2
import numpy as np

from orveil.adaptation.budget import Allowance
from orveil.core.errors import InputError
from orveil.core.progress import Progress
from orveil.core.records import Camera, Record
from orveil.media.footage import footage_of, length_of
from orveil.site.landmarks import light_of

SECONDS = 10.0
LEAST_SECONDS = 20.0

_LEAST_PROBES, _MOST_PROBES, _MOST_UNPROBED = 3, 5000, 500
_OTHER_LIGHT = 0.4  # the change of a colour's log brightness that makes another state
_MOVED = 0.1  # of the brightness
_HELD_BACK = 8  # one clip in so many


class Clip(Record):
    """The `number`th `SECONDS` of the shared clock, which begin at `start`."""

    number: int
    start: float
    light: int
    held_back: bool = False


def count_in(cameras: Sequence[Camera]) -> int:
    start = min(camera.offset for camera in cameras)
    seconds = max(camera.offset + length_of(camera) for camera in cameras) - start
    if seconds < LEAST_SECONDS - 0.5:
        raise InputError(
            f"{cameras[0].path}: only {seconds:.1f} s of footage. Adapting needs at least "
            f"{LEAST_SECONDS:g} s with people in it, and gains from minutes."
        )
    return round(seconds / SECONDS)


def chosen(
    cameras: Sequence[Camera], count: int, allowance: Allowance, progress: Progress
) -> list[Clip]:
    """In the order in which they are to be used, for as long as the time lasts."""
    first = min(camera.offset for camera in cameras)
    lights: list[np.ndarray] = []
    by_light = defaultdict(list)
    light_at: dict[int, int] = {}
    numbers = _spreading(count)
    for number in progress.through("Sampling", numbers):
        if len(light_at) >= _LEAST_PROBES and allowance.left <= 0:
            break
        numbers = numbers[1:]
        start = first + number * SECONDS
        if probes := [probe for camera in cameras if (probe := _probe(camera, start))]:
            colour = np.mean([colour for colour, _ in probes], axis=0)
            near = [np.abs(colour - light).max() < _OTHER_LIGHT for light in lights]
            lights += [] if any(near) else [colour]
            clip = Clip(number=number, start=start, light=[*near, True].index(True))
            light_at[number] = clip.light
            by_light[clip.light].append((not any(moved for _, moved in probes), clip))
    queues = [[clip for _, clip in sorted(own, key=lambda c: c[0])] for own in by_light.values()]
    unprobed = [  # taken to have the light of the nearest that was probed
        Clip(
            number=n,
            start=first + n * SECONDS,
            light=light_at[min(light_at, key=lambda m: abs(m - n))],
        )
        for n in numbers[:_MOST_UNPROBED]
    ]
    return [clip for turn in zip_longest(*queues) for clip in turn if clip] + unprobed


def _spreading(count: int) -> list[int]:
    """All numbers below `count`, such that any first few lie far apart. The middle comes first."""
    places = (0.5 + np.arange(3 * count) * (5**0.5 - 1) / 2) % 1 * count
    return list(dict.fromkeys([*places.astype(int).tolist(), *range(count)]))[:_MOST_PROBES]


def _probe(camera: Camera, start: float) -> tuple[np.ndarray, bool] | None:
    """Its light, and whether anything moves."""
    middle = start + SECONDS / 2 - camera.offset
    frames = islice(footage_of(camera).between(middle, middle + 3, gap=1.0), 2)
    small = [cv2.resize(f.rgb(), (96, 72), interpolation=cv2.INTER_AREA) for f in frames]
    if not small:
        return None
    moved = cv2.absdiff(small[0], small[-1]).max() > _MOVED * np.percentile(small[0], 95)
    return light_of(small[0]), bool(moved)


def with_held_back(people: dict[Clip, int]) -> list[Clip]:
    """From the sure bodies in each clip. A middling one of each light is held back, and so on.

    A light's only clip with people is taught. One held-back clip goes first: however short the
    time, there must be something to check on.
    """
    busy = sorted(filter(people.get, people), key=people.__getitem__)
    by_light = [[clip for clip in busy if clip.light == light] for light in {c.light for c in busy}]
    groups = [own for own in by_light if len(own) > 1] or [busy] * (len(busy) > 1)
    held = [c for own in groups for c in own[(len(own) - 1) // 2 % _HELD_BACK :: _HELD_BACK]]
    order = sorted(people, key=lambda clip: clip not in held[:1])
    return [clip.model_copy(update={"held_back": clip in held}) for clip in order]
