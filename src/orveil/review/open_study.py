"""The recordings under review, with one queue of doubts and one random sample across them."""

import threading
import time
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from heapq import merge
from pathlib import Path

from orveil.core.errors import InputError, OrveilError
from orveil.io.media.pictures import escape_surrogates
from orveil.release import random_sample, study
from orveil.release.doubt_queue import DoubtGroup
from orveil.release.history import SampleResult
from orveil.release.overview import Facts, Overview
from orveil.review.recording import Recording
from orveil.store import work_folder

_MAX_WAIT_SECONDS = 1.0  # for overviews that are not cached; the others load in the background

DoubtKey = tuple[int, str]  # a recording's index, and a doubt's id


@dataclass(frozen=True)
class Entry:
    """A recording with its overview, or why it has none. With neither, it is still loading."""

    index: int
    recording: Recording
    overview: Overview | None = None
    fault: str | None = None

    @property
    def is_loading(self) -> bool:
        return not self.overview and not self.fault

    @property
    def is_pending(self) -> bool:
        return self.overview.pending if self.overview else self.is_loading

    @property
    def is_reviewable(self) -> bool:
        return bool(self.overview and not self.overview.cleared)


class OpenStudy:
    """A folder of recordings, or one work folder."""

    def __init__(self, root: Path) -> None:
        self.root, self.is_study = root, not work_folder.is_work_folder(root)
        self.name = _display_name(root.resolve().name)
        members = study.find_members(root)
        self.recordings = [Recording(member, _display_name(member.name)) for member in members]
        self._loading = threading.Lock()

    def __iter__(self) -> Iterator[Recording]:
        return iter(self.recordings)

    def entries(self) -> list[Entry]:
        """Returns each recording's entry, after at most a moment's wait."""
        deadline, entries = time.monotonic() + _MAX_WAIT_SECONDS, []
        for index, recording in enumerate(self.recordings):
            entry = Entry(index, recording, recording.cached_overview)
            is_quick = recording.is_loaded or not work_folder.is_work_folder(recording.path)
            may_wait = not self._loading.locked() and time.monotonic() < deadline
            if not entry.overview and (is_quick or may_wait):
                entry = _load(index, recording)
            entries.append(entry)
        waiting = [entry for entry in entries if entry.is_loading]
        if waiting and self._loading.acquire(blocking=False):
            threading.Thread(target=self._load_all, args=(waiting,), daemon=True).start()
        return entries

    def unsigned(self) -> list[tuple[Recording, Facts]]:
        """Returns the recordings that can be reviewed and are not signed off, once all are read."""
        entries = (_load(*pair) for pair in enumerate(self.recordings))
        known = [(e.recording, e.overview.facts) for e in entries if e.overview and e.is_reviewable]
        return [(recording, facts) for recording, facts in known if not facts.sign_off]

    def _load_all(self, waiting: Sequence[Entry]) -> None:
        try:
            for entry in waiting:
                _load(entry.index, entry.recording)  # a fault is reported when it is next asked for
        finally:
            self._loading.release()


def _display_name(name: str) -> str:
    return escape_surrogates(name.removesuffix(".work"))


def _load(index: int, recording: Recording) -> Entry:
    try:
        return Entry(index, recording, recording.overview)
    except (OrveilError, OSError) as error:  # such as one that is being analysed again
        case = recording.member.case
        return Entry(
            index, recording, fault=escape_surrogates((case and case.reason) or str(error))
        )


def worst_first(
    entries: Sequence[Entry], hidden: Container[DoubtKey] = ()
) -> Iterator[tuple[int, DoubtGroup]]:
    """Yields the heaviest open doubts of all recordings, with their recordings' indices."""

    def own(entry: Entry) -> Iterator[tuple[int, DoubtGroup]]:
        for group in entry.overview.first if entry.overview else []:
            if (entry.index, group.id) not in hidden:
                yield entry.index, group

    return merge(*map(own, entries), key=lambda pair: -pair[1].lead.weight)


def sample_result(entries: Sequence[Entry]) -> SampleResult:
    """Returns the study's sample. It is empty while some recording's part is not known."""
    if any(entry.is_loading for entry in entries):
        return random_sample.combine([])
    parts = (entry.overview.facts.sample for entry in entries if entry.overview)
    return random_sample.combine([part for part in parts if part])


def next_to_sample(entries: Sequence[Entry], taken: Container[int | None]) -> Entry | None:
    """Returns the recording whose frame comes next, passing over the `taken` if it can."""
    if any(entry.is_loading for entry in entries):
        raise InputError("Some recordings are still loading. Try again in a moment.")
    waiting = [
        (entry.index in taken, part.next, entry.index)
        for entry in entries
        if entry.overview and (part := entry.overview.facts.sample) and part.next is not None
    ]
    return entries[min(waiting)[2]] if waiting else None
