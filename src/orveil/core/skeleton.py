"""The keypoints of a body: COCO's 17, then three that place a head whichever way it faces."""

NAMES = (
    "nose", "left_eye", "right_eye", "left_ear", "right_ear",
    "left_shoulder", "right_shoulder", "left_elbow", "right_elbow", "left_wrist", "right_wrist",
    "left_hip", "right_hip", "left_knee", "right_knee", "left_ankle", "right_ankle",
    "chin", "head_top", "head_centre",
)  # fmt: skip

NOSE = NAMES.index("nose")
CHIN = NAMES.index("chin")
HEAD_TOP = NAMES.index("head_top")
HEAD_CENTRE = NAMES.index("head_centre")
EYES, EARS, SHOULDERS, ELBOWS, WRISTS, HIPS = (
    [NAMES.index(f"left_{part}"), NAMES.index(f"right_{part}")]
    for part in ("eye", "ear", "shoulder", "elbow", "wrist", "hip")
)
FACE = [*EYES, CHIN]
ON_HEAD = [NOSE, *EYES, *EARS, CHIN, HEAD_TOP]
BODY = list(range(SHOULDERS[0], CHIN))  # from the shoulders to the ankles
_SIDES = {"left": "right", "right": "left"}
MIRRORED = [NAMES.index("_".join(_SIDES.get(w, w) for w in name.split("_"))) for name in NAMES]

COCO = 17  # the points that every pose model has, first and in this order

# COCO-WholeBody: COCO's points, 6 on the feet, 68 on the face and 21 on each hand.
WHOLE_BODY = 133
WHOLE_CHIN = 31
WHOLE_FACE = list(range(23, 91))
WHOLE_EYES = [*range(40, 50), *range(59, 71)]  # the brows, and the eyes' outlines
WHOLE_ARMS = [*range(7, 11), *range(91, 133)]  # from the elbows to the fingertips
