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
    weights = [span.weight for _, span in spans]
    groups: list[list[tuple[int, Doubt]]] = []
    latest: dict[str, tuple[list[tuple[int, Doubt]], int, float]] = {}  # with its rank and weight
    for rank, row in enumerate(sorted(range(len(spans)), key=weights.__getitem__, reverse=True)):
        pair, weight = spans[row], weights[row]
        if (subject := pair[1].subject) in latest:
            group, first, heaviest = latest[subject]
            passed = rank - first - len(group)
            may_join = heaviest - weight <= _MAX_WEIGHT_GAP or passed <= _MAX_PASSED
            if may_join and len(group) < MAX_SPANS:
                group.append(pair)
                continue
        groups.append([pair])
        if subject:
            latest[subject] = groups[-1], rank, weight
    return groups
