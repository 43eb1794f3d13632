"""Hands runs of keyframes to the workers while more are decoded, and stores what comes back."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import cast

import numpy as np

from orveil.core.errors import InputError
from orveil.core.frame import Frame
from orveil.core.parallel import mapped
from orveil.core.progress import Progress
from orveil.core.tables import Frames, Table
from orveil.media.footage import footage_of
from orveil.media.protocols import Decoded
from orveil.work.results import Results

_MOST_PIXELS = 80e6  # in a piece: about 120 MB, as decoded


class _Unconverted(Frame):
    def __init__(self, number: int, decoded: Decoded) -> None:
        vars(self).update(number=number, time=decoded.time, decoded=decoded)

    @cached_property
    def rgb(self) -> np.ndarray:
        return vars(self)["decoded"].rgb()


@dataclass(frozen=True)
class Key:
    number: int
    decoded: Decoded

    def frame(self) -> Frame:
        """Its pixels are converted only if a model asks for them."""
        return _Unconverted(self.number, self.decoded)


Chunk = tuple[Results, int, Iterable[Key]]
Made = dict[str, dict[str, Table]]  # by stage and by name
Work = Callable[[list[Key]], Made]


def store(chunks: Iterable[Chunk], seconds: float, prepare: Callable[[Results, int], Work]) -> None:
    """`prepare` gives the work for one chunk, which is done on pieces of up to `seconds`."""

    def jobs() -> Iterator[Callable[[], tuple[Made, Results, int, bool]]]:
        for view, chunk, keys in chunks:
            work, most = prepare(view, chunk), _MOST_PIXELS / view.camera.width / view.camera.height
            for piece, last in _pieces(keys, seconds, most):
                yield partial(lambda w, p, *rest: (w(p), *rest), work, piece, view, chunk, last)

    parts: list[Made] = []
    for made, view, chunk, last in mapped(lambda job: job(), jobs()):
        parts.append(made)
        if last:
            for stage, tables in made.items():
                joined = {n: t.join(part[stage][n] for part in parts) for n, t in tables.items()}
                view[stage].write(chunk, **joined)
            parts = []


def _pieces(keys: Iterable[Key], seconds: float, most: float) -> Iterator[tuple[list[Key], bool]]:
    """At least one, which may be empty; and whether each is the last."""
    piece: list[Key] = []
    for key in keys:
        if piece and (
            len(piece) >= most
            or not seconds
            or key.decoded.time // seconds != piece[0].decoded.time // seconds
        ):
            yield piece, False
            piece = []
        piece.append(key)
    yield piece, True


def lacking(
    views: list[Results],
    stages: list[str],
    task: str,
    progress: Progress,
    needed: Callable[[Results, int], Callable[[int], bool]] = lambda *_: lambda _: True,
) -> Iterator[Chunk]:
    """Each chunk that any of the stages lacks, with its keyframes.

    A source is decoded only as far as the last of them whose pixels are `needed`.
    """
    missing = {}
    for view in views:
        own = [view[stage] for stage in stages if stage in view]
        chunks = sorted({n for stage in own for n in stage.missing(view.timeline.chunks)})
        missing[tuple(stage.folder for stage in own)] = view, chunks  # equal footage: just once
    progress.begin(task, sum(len(v.keyframes(n)) for v, chunks in missing.values() for n in chunks))
    for view, chunks in missing.values():
        take = _reader(view, progress)
        for chunk in chunks:
            yield view, chunk, take(view.keyframes(chunk), needed(view, chunk))


@dataclass(frozen=True)
class _Unread:
    time: float


def _reader(view: Results, progress: Progress) -> Callable[..., Iterator[Key]]:
    source = enumerate(footage_of(view.camera).frames())

    def read(number: int, time: float) -> Decoded:
        decoded = next((frame for at, frame in source if at == number), None)
        if decoded is None or not np.isclose(decoded.time, time):
            raise InputError(f"{view.camera.path}: changed while it was read. Run again.")
        return decoded

    def take(keys: Frames, needed: Callable[[int], bool]) -> Iterator[Key]:
        for number, time in zip(keys.frame.tolist(), keys.time.tolist(), strict=True):
            yield Key(
                number, read(number, time) if needed(number) else cast(Decoded, _Unread(time))
            )
            progress.advance()

    return take
