import cv2
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from orveil.models.content.text_lines import PATCH_LINE, PATCH_SIZE, Line


@settings(max_examples=25)
@given(st.floats(0, 180), st.floats(8, 90), st.floats(4, 20))
def test_patches_show_a_line_level_and_at_one_thickness(angle, core, elongation):
    line = Line(np.array([1000.0, 990]), np.array([core * elongation, core]), angle, 0.9)
    rgb, corners = np.zeros((2000, 2000, 3), np.uint8), (line.centre - 0.5, line.full_size, angle)
    cv2.fillConvexPoly(rgb, cv2.boxPoints(corners).round().astype(np.int32), (255,) * 3)
    patches, middle = line.patches(rgb), np.subtract(PATCH_SIZE, 1) / 2
    assert 1 <= len(patches) <= 4
    for patch in patches:
        rows, columns = np.nonzero(patch[..., 0] > 127)
        assert abs(np.ptp(rows) + 1 - PATCH_LINE) <= 5
        assert abs(rows.mean() - middle[1]) < 2
        assert np.ptp(columns) > 2 * PATCH_LINE
