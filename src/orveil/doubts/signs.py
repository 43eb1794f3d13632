"""The signs that a face may be uncovered. Each is a place at a keyframe, scored by that chance."""

import numpy as np

from orveil.core.doubts import Kind
from orveil.core.tables import Detections, Origin
from orveil.doubts.evidence import Evidence, held_by, placed


def signs(seen: Evidence) -> dict[Kind, Detections]:
    faint = seen.sightings
    filled = seen.heads[seen.heads.origin == Origin.FILLED]
    headless = seen.poses[seen.poses.accepted & (seen.poses.head_score < 0.3)]
    bodies = placed(seen.poses, seen.poses.box, 1.0)
    lone = seen.heads[held_by(seen.heads, bodies) == 0]
    return {
        Kind.FAINT_HEAD: placed(faint, faint.box, np.minimum(faint.score, 0.4) * seen.bare(faint)),
        Kind.CARRIED: placed(filled, filled.box, 0.05),
        Kind.BODY_ALONE: placed(headless, headless.head, 0.05),
        Kind.HEAD_ALONE: placed(lone, lone.box, 0.05),
    }
