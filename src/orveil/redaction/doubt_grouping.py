"""Groups a recording's spans into doubts, one for each person or thing."""

from collections.abc import Sequence

from orveil.core.records import Doubt

MAX_SPANS = 8  # as many crops as a reviewer takes in at a glance
# A span this much fainter than its group's heaviest may pass only so many spans of other subjects.
_MAX_WEIGHT_GAP, _MAX_PASSED = 0.08, 4


def group_doubts(by_camera: Sequence[Sequence[Doubt]]) -> list[list[tuple[int, Doubt]]]:
    """Returns groups of (camera index, span) with one subject, the heaviest first at both levels.

    A span with no subject is alone. A subject is split by weight if it has too many spans, or if
    its faint ones would keep many heavier ones waiting. Equal weights keep their given order.
    """
    spans = [(camera, span) for camera, own in enumerate(by_camera) for span in own]
    spans.sort(key=lambda pair: -pair[1].weight)
    groups: list[list[tuple[int, Doubt]]] = []
    latest: dict[str, tuple[int, list[tuple[int, Doubt]]]] = {}  # with its first span's rank
    for rank, pair in enumerate(spans):
        span = pair[1]
        first, group = latest.get(span.subject, (0, []))
        if span.subject and 0 < len(group) < MAX_SPANS:
            is_faint = group[0][1].weight - span.weight > _MAX_WEIGHT_GAP
            if not is_faint or rank - first - len(group) <= _MAX_PASSED:
                group.append(pair)
                continue
        groups.append([pair])
        latest[span.subject] = rank, groups[-1]
    return groups
