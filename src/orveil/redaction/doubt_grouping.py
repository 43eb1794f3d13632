"""Groups a recording's spans into doubts, one for each person or thing."""

from collections.abc import Sequence

from orveil.core.records import Doubt

MAX_SPANS = 8  # as many crops as a reviewer takes in at a glance


def group_doubts(by_camera: Sequence[Sequence[Doubt]]) -> list[list[tuple[int, Doubt]]]:
    """Returns groups of (camera index, span) with one subject, the heaviest first at both levels.

    A span with no subject is alone. A subject with too many spans is split by weight, so that its
    faint spans wait their turn. Equal weights keep the order in which they were given.
    """
    spans = [(camera, span) for camera, own in enumerate(by_camera) for span in own]
    spans.sort(key=lambda pair: -pair[1].weight)
    groups: list[list[tuple[int, Doubt]]] = []
    latest: dict[str, list[tuple[int, Doubt]]] = {}
    for pair in spans:
        subject = pair[1].subject
        group = latest.get(subject) if subject else None
        if group is None or len(group) == MAX_SPANS:
            latest[subject] = group = []
            groups.append(group)
        group.append(pair)
    return groups
