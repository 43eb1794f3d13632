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
EYES, EARS, SHOULDERS, ELBOWS, HIPS = (
    [NAMES.index(f"left_{part}"), NAMES.index(f"right_{part}")]
    for part in ("eye", "ear", "shoulder", "elbow", "hip")
)
