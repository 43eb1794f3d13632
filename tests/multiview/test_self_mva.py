"""The paper's association network."""

from dataclasses import replace

import numpy as np
import pytest
import room
import torch

from orveil.core.progress import Progress
from orveil.core.settings import Association
from orveil.multiview import self_mva
from orveil.multiview.self_mva import PRESETS, InstantBoxes, MvaEncoder

PAPER, SMALL = PRESETS[Association.PAPER], PRESETS[Association.SMALL]


def instants(seconds):
    """Three people in two cameras, in the same order."""
    boxes = np.concatenate(list(room.cameras(room.wandering(seconds, seed=1)).values()), axis=1)
    cameras, tracked = np.repeat([0, 1], 3), np.ones(6, bool)
    return [
        InstantBoxes(b / np.tile(room.SIZE, 2), cameras, tracked, np.empty((6, 0))) for b in boxes
    ]


def matched(encoder, now):
    units = encoder.encode([now])[0].detach().numpy()
    return self_mva.match_cameras(now, now, encoder.distances(now, now, units @ units.T))


def test_training_lowers_the_loss_and_finds_the_same_people():
    all_ = instants(60)
    before, after = (
        self_mva.train_encoder(all_, 2, replace(SMALL, epochs=n), Progress()) for n in (0, 20)
    )
    losses = [self_mva.sync_loss(e, all_[:-12], all_[12:]).item() for e in (before, after)]
    assert losses[1] < 0.7 * losses[0]
    right = [
        np.mean([j == i + 3 for i, j in (matched(e, now)[0, 1] for now in all_)])
        for e in (before, after)
    ]
    assert right[1] > 0.85 > right[0]


@pytest.mark.parametrize(("preset", "learned"), [(PAPER, True), (SMALL, False)])
def test_only_the_papers_frequencies_are_learned(preset, learned):
    encoder, some = MvaEncoder(preset, 2), instants(3)
    self_mva.sync_loss(encoder, some[:2], some[-2:]).backward()
    assert (encoder.frequencies.grad is not None) == learned
    assert encoder.cameras.weight.grad.any()


def test_distance_is_half_appearance_and_half_geometry():
    now = InstantBoxes(
        np.zeros((2, 4)), np.array([0, 1]), np.ones(2, bool), np.array([[1, 0], [-1, 0]])
    )
    distances = MvaEncoder(PAPER, 2).distances(now, now, np.array([[1, 0.5], [0.5, 1]]))
    assert distances[0, 1] == pytest.approx(0.5 * 2 + 0.5 * 1)


def test_tracked_boxes_are_the_queries_and_all_are_the_gallery():
    torch.manual_seed(0)
    now = replace(instants(1)[0], tracked=np.array([1, 1, 0, 0, 0, 0], bool))
    found = matched(MvaEncoder(SMALL, 2), now)
    assert list(found) == [(0, 1)]
    assert found[0, 1][0].tolist() == [0, 1]
    assert set(found[0, 1][1]) < {3, 4, 5}
