import cv2
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from orveil.models.content.text_regions import CELL, candidate_cells, crops, pad


@settings(max_examples=30)
@given(
    st.integers(1, 34), st.integers(1, 60), st.sampled_from([0, 0.003, 0.03, 1]), st.integers(0, 9)
)
def test_crops_hold_every_marked_cell_in_sizes_that_the_network_takes(rows, columns, share, seed):
    cells = np.random.default_rng(seed).random((2 * rows, 2 * columns)) < share
    held = np.zeros(np.multiply(cells.shape, CELL), bool)
    for crop in crops(cells):
        held[crop] = True
        assert all(side % 32 == 0 and 0 < side <= 672 for side in held[crop].shape)
    assert held[::CELL, ::CELL][cells].all()


def test_far_corners_get_small_crops():
    cells = np.zeros((68, 120), bool)
    cells[0, :10] = cells[-1, -10:] = True
    assert sum(np.zeros((1088, 1920), bool)[crop].size for crop in crops(cells)) < 30_000


def test_letters_are_candidates_even_in_colour_only_but_noise_and_straight_edges_are_not():
    rgb = np.full((120, 250, 3), (40, 150, 70), np.uint8)
    rgb[90:] = 255
    rgb = cv2.add(rgb, np.random.default_rng(0).integers(0, 9, rgb.shape, np.uint8))
    cv2.putText(rgb, "Okafor", (34, 46), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (220, 60, 60))
    cells = candidate_cells(pad(rgb), None)
    assert cells[2, 2:4].all()
    assert cells.sum() == cells[1:4, 1:6].sum()
    assert np.argwhere(candidate_cells(pad(rgb), np.array([[50, 34, 60, 40]]))).tolist() == [[2, 3]]
