"""Pools the evidence that two tracks are one person over all the time that they share."""

import numpy as np

_SECONDS = 0.4  # of looking, that make one independent piece of evidence
_MOST_AT_ONCE = 3.0  # nats
_MOST = 3.0  # nats from either side in time: a track can pass to another person


class Pool:
    """For one pair of cameras. It remembers each pair of tracks from one window to the next."""

    def __init__(self) -> None:
        self._carried: dict[tuple[int, ...], float] = {}

    def context(
        self,
        tracks: np.ndarray,
        instant: np.ndarray,
        chances: np.ndarray,
        times: np.ndarray,
        core: int,
    ) -> np.ndarray:
        """What all other instants say of each candidate. `tracks`: (n, 2), with 0 for none."""
        tracked = (tracks > 0).all(axis=1)
        pairs, pair = np.unique(tracks[tracked], axis=0, return_inverse=True)
        keys = [tuple(key) for key in pairs.tolist()]
        odds = np.log((chances[tracked] + 1e-9) / (1 - chances[tracked] + 1e-9))
        evidence = np.zeros((len(times), len(pairs)))
        evidence[instant[tracked], pair] = odds.clip(-_MOST_AT_ONCE, _MOST_AT_ONCE)
        evidence *= (np.diff(times, append=times[-1] + 0.2) / _SECONDS).clip(max=1)[:, None]

        earlier = _running(evidence, np.array([self._carried.get(key, 0.0) for key in keys]))
        later = _running(evidence[::-1], np.zeros(len(pairs)))[-2::-1]
        self._carried = dict(zip(keys, earlier[core].tolist(), strict=True))
        context = np.zeros(len(chances))
        context[tracked] = (earlier[:-1] + later)[instant[tracked], pair]
        return context


def _running(evidence: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The bounded sum before each instant, and after the last."""
    sums = [start]
    for step in evidence:
        sums.append((sums[-1] + step).clip(-_MOST, _MOST))
    return np.array(sums)
