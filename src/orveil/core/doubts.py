"""Moments that a reviewer should look at."""

from enum import StrEnum

from orveil.core.records import Box, Record


class Kind(StrEnum):
    SEEN_ELSEWHERE = "seen-elsewhere"
    TRACK_BREAKS = "track-breaks"
    FAINT_HEAD = "faint-head"
    HEAD_ALONE = "head-alone"
    BODY_ALONE = "body-alone"
    CARRIED = "carried"
    MOTION = "motion"
    STAGE_OFF = "stage-off"
    FOUND_IN_OUTPUT = "found-in-output"
    BODY_COVER_ENDS = "body-cover-ends"


WHY = {
    Kind.SEEN_ELSEWHERE: "Another camera sees someone who has no cover here",
    Kind.TRACK_BREAKS: "A track starts or ends in mid-room",
    Kind.FAINT_HEAD: "Something like a head, too faint to get a cover",
    Kind.HEAD_ALONE: "A head with no body",
    Kind.BODY_ALONE: "A body with no sure head",
    Kind.CARRIED: "A cover was carried for long with no sighting",
    Kind.MOTION: "Something moves where nobody is known",
    Kind.STAGE_OFF: "A stage was off",
    Kind.FOUND_IN_OUTPUT: "An uncovered head was found in the output",
    Kind.BODY_COVER_ENDS: "A cover that you added starts or ends here",
}


class Doubt(Record):
    """A span of one camera, in its own seconds, with both ends included.

    `time`: its most telling frame. `box`: where to look during the span, or None for everywhere.
    `weight`: from 0 to 1, and higher goes first. `detail`: a sentence for the reviewer, with no
    path in it.
    """

    kind: Kind
    start: float
    end: float
    time: float
    box: Box | None = None
    weight: float
    detail: str = ""
