"""The channel layout of the built-in network's two output maps.

A box is stored as its centre's offset from the cell, in shares of its size, and then the logarithm
of that size in cells. Points are offsets in shares of their object's mean side.
"""

from orveil.core import skeleton
from orveil.models.preprocess import PATCH

# The fine map: heads, with their faces and points, and a heatmap for each point of the body.
FINE_STRIDE = PATCH // 2
SCORE, BOX = 0, slice(1, 5)  # in both maps
FACE_SCORE, FACE_BOX = 5, slice(6, 10)  # the face's offset is in shares of its head's size
HEAD_POINTS = skeleton.ON_HEAD
HEAD_POINT_SCORES = slice(10, 10 + len(HEAD_POINTS))
HEAD_OFFSETS = slice(HEAD_POINT_SCORES.stop, HEAD_POINT_SCORES.stop + 2 * len(HEAD_POINTS))
HEATMAPS = slice(HEAD_OFFSETS.stop, HEAD_OFFSETS.stop + len(skeleton.BODY))
NUM_FINE = HEATMAPS.stop

# The coarse map: people, and roughly where each one's head and points are.
COARSE_STRIDE = PATCH
PERSON_POINTS = [*skeleton.BODY, skeleton.HEAD_CENTRE]
PERSON_POINT_SCORES = slice(5, 5 + len(PERSON_POINTS))
PERSON_OFFSETS = slice(PERSON_POINT_SCORES.stop, PERSON_POINT_SCORES.stop + 2 * len(PERSON_POINTS))
NUM_COARSE = PERSON_OFFSETS.stop
