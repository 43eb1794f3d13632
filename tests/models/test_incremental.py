"""Running the built-in network on changed patches alone. The real one is in test_real_models.py."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from orveil.models.builtin import incremental
from orveil.models.preprocess import PATCH, ceil_to_grid, window_patches

sides = st.integers(2, 40).map(lambda patches: ceil_to_grid(patches * PATCH) // PATCH)


@given(sides, sides, st.floats(0, 1), st.integers(0, 99))
def test_each_changed_patch_goes_to_its_slot_in_its_window_and_comes_back(
    rows, columns, share, seed
):
    changed = np.random.default_rng(seed).random((rows, columns)) < share
    changed[seed % rows, seed % columns] = True
    patches, *layouts = incremental.index_inputs(changed)
    tokens = np.concatenate([[-1], patches])  # the class token comes first
    windows = [*(window_patches(rows, columns, s) for s in (0, 1)), np.arange(changed.size)[None]]
    for n, expected in enumerate(windows):
        split, slots, join = layouts[3 * n : 3 * n + 3]
        cache = np.full(np.add(expected.shape, (0, 1)), -2)
        cache[slots[..., 0], slots[..., 1]] = tokens[split]
        assert (cache[:, 0] == -1).all()
        np.testing.assert_equal(cache[:, 1:], np.where(changed.ravel()[expected], expected, -2))
        np.testing.assert_equal(tokens[split].ravel()[join], np.flatnonzero(changed))
        assert (split[:, 0] == 0).all()


def state_of(small, logit=-9.0):
    state = incremental._State([], small.copy())
    state.maps = [np.full((20, 24, 1), -9, np.float32)]
    state.maps[0][16, 20] = logit
    return state


GREY = np.full((70, 84, 3), 100, np.uint8)


@given(st.integers(0, 69), st.integers(0, 83), st.integers(0, 2))
def test_change_of_one_pixel_in_one_colour_marks_its_patch_once(y, x, colour):
    state, small = state_of(GREY), GREY.copy()
    small[y, x, colour] += 25
    changed = state.changed_patches(small)
    assert changed[y // 7, x // 7]
    assert changed.sum() <= 5
    assert not state.changed_patches(small).any()


def test_slow_fade_adds_up():
    state = state_of(GREY)
    assert [state.changed_patches(GREY + 2 * n).all() for n in range(5)] == [0, 0, 0, 1, 0]


def test_faint_head_gets_a_new_look_whenever_anything_changes():
    small = GREY.copy()
    small[0, 0] = 0
    looks = [state_of(GREY, logit).changed_patches(small)[8, 10] for logit in (-9, -1, 3)]
    assert looks == [False, True, False]
