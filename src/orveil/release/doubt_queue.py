"""A recording's doubts, grouped by person or thing, and which of them are open."""

import copy
import hashlib
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

import numpy as np

from orveil.core.corrections import AcceptedDoubt, Correction
from orveil.core.records import FOUND_KINDS, Doubt, DoubtKind, Record
from orveil.redaction.doubt_closing import MAX_SHIFT_SECONDS, are_closed
from orveil.redaction.doubt_grouping import group_doubts

# Something was really seen or heard there, so no sign-off may leave these open.
_BLOCKING = {*FOUND_KINDS, DoubtKind.FACE_SEEN}


class DoubtGroup(Record):
    """One doubt: the spans of a person or thing with their cameras' indices, the heaviest first."""

    id: str
    parts: list[tuple[int, Doubt]]

    @property
    def lead(self) -> Doubt:
        return self.parts[0][1]

    @property
    def is_blocking(self) -> bool:
        return self.lead.kind in _BLOCKING


class DoubtQueue:
    """`groups` are by falling weight, and `open` masks them. `unclosable` spans are always open."""

    def __init__(
        self,
        spans: Sequence[Sequence[Doubt]],
        corrections: Sequence[Sequence[Correction]],
        unclosable: Collection[tuple[int, Doubt]] = (),
    ) -> None:
        self._spans, self._unclosable = spans, unclosable
        self.groups: list[DoubtGroup] = []
        self.index: dict[str, int] = {}
        group_of: dict[int, int] = {}
        for number, parts in enumerate(group_doubts(spans)):
            name = _span_id(*parts[0])
            name = f"{name}/{number}" if name in self.index else name
            self.index[name] = number
            self.groups.append(DoubtGroup.model_construct(id=name, parts=parts))
            group_of.update((id(span), number) for _, span in parts)
        self._group_of = [np.array([group_of[id(span)] for span in own], int) for own in spans]
        self._times = [np.reshape([(s.start, s.end) for s in own], (-1, 2)) for own in spans]
        self._blocking = np.array([group.is_blocking for group in self.groups], bool)
        self._closed = [self._are_closed(n, own, corrections[n]) for n, own in enumerate(spans)]
        self.open = self._open_groups()

    def _are_closed(
        self, camera: int, spans: Sequence[Doubt], corrections: Sequence[Correction]
    ) -> np.ndarray:
        closed = np.array(are_closed(spans, corrections), bool)
        if self._unclosable:
            closed &= np.array([(camera, span) not in self._unclosable for span in spans], bool)
        return closed

    def _open_groups(self) -> np.ndarray:
        is_open = np.zeros(len(self.groups), bool)
        for groups, closed in zip(self._group_of, self._closed, strict=True):
            is_open[groups[~closed]] = True
        return is_open

    def with_accepted(self, accepted: Sequence[Sequence[AcceptedDoubt]]) -> "DoubtQueue":
        """Returns the queue after more acceptances, by camera. It looks only at nearby spans."""
        changed = copy.copy(self)
        changed._closed = [closed.copy() for closed in self._closed]
        for camera, own in enumerate(accepted):
            start, end = self._times[camera].T
            for one in own:
                reach = one.start - MAX_SHIFT_SECONDS, one.end + MAX_SHIFT_SECONDS
                rows = np.flatnonzero((start >= reach[0]) & (end <= reach[1]))
                spans = [self._spans[camera][row] for row in rows.tolist()]
                changed._closed[camera][rows] |= self._are_closed(camera, spans, [one])
        changed.open = changed._open_groups()
        return changed

    def open_groups(self) -> Iterator[DoubtGroup]:
        return (self.groups[number] for number in np.flatnonzero(self.open))

    @property
    def open_count(self) -> int:
        return int(self.open.sum())

    @property
    def blocking(self) -> list[DoubtGroup]:
        return [self.groups[number] for number in np.flatnonzero(self.open & self._blocking)]

    @cached_property
    def key(self) -> str:
        """Identifies the groups, whichever are open."""
        return hashlib.sha256("\n".join(self.index).encode()).hexdigest()


def is_track(name: str) -> bool:
    """Returns whether an id is that of a track of covers."""
    return name.split("/")[1:2] == [DoubtKind.COVER]


def _span_id(camera: int, doubt: Doubt) -> str:
    place = "/".join(f"{number:.1f}" for number in doubt.box) if doubt.box else doubt.detail
    return f"{camera}/{doubt.kind}/{doubt.start:.3f}/{doubt.end:.3f}/{place}"
