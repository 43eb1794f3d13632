"""The parts of `training/` whose faults would only show as worse weights."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from orveil.models.builtin.annotations import HEADS, Annotations, ObjectLabels
from orveil.models.builtin.channels import SCORE
from orveil.models.builtin.targets import build_targets
from training import mistakes, shortcuts

SIZE = 140, 112


@given(st.floats(-3, 3), st.floats(0.2, 3), st.sampled_from([-1, 1]))
def test_origins_lead_back_to_the_picture(angle, scale, mirror):
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = turn * (mirror * scale, scale)
    matrix = np.column_stack([linear, (24.5, 10.5) - linear @ (300, 200)])
    origin = mistakes.origins((2, 77), matrix, SIZE)[1, 3]
    assert origin == pytest.approx([2, 77, 300, 200, scale], abs=1e-3)


@pytest.mark.parametrize(
    ("cell", "score", "places"),
    [
        ((4, 4), 0.9, []),
        ((4, 4), 0.2, [(31.5, 31.5)]),
        ((12, 4), 0.5, [(31.5, 31.5), (31.5, 87.5)]),
        ((12, 4), 0.9, [(31.5, 31.5)]),  # probably a head that nobody labelled
        ((4, 16), 0.5, [(31.5, 31.5)]),  # where heads are unknown
    ],
)
def test_only_missed_heads_and_surely_false_ones_are_drawn_again(cell, score, places):
    labels = Annotations(ObjectLabels.from_boxes([24.5, 24.5, 38.5, 38.5]))
    labels, same = labels.with_unknown([100, 0, 140, 60], HEADS), np.eye(2, 3)
    targets = torch.from_numpy(build_targets(labels, same, SIZE)[0])[None]
    fine = torch.full_like(targets[..., 0, :], -9)
    fine[0, *cell, SCORE] = torch.tensor(score).logit()
    kept, rng = mistakes.Mistakes(), np.random.default_rng(0)
    kept.record(fine, targets, torch.from_numpy(mistakes.origins((0, 0), same, SIZE))[None])
    drawn = [row for _ in range(20_000) if (row := kept.draw(rng)) is not None]
    assert sorted({tuple(row[2:4]) for row in drawn}) == places


def test_sampled_backward_pass_is_right_on_average():
    torch.manual_seed(0)
    linear, tokens = torch.nn.Linear(8, 8), torch.randn(2, 50, 8, requires_grad=True)
    inputs = linear.weight, linear.bias, tokens
    gradient = torch.randn(2, 50, 8) * torch.rand(2, 50, 1) ** 3
    exact = torch.autograd.grad(linear(tokens), inputs, gradient)
    for _ in range(400):
        output = shortcuts._SampledLinear.apply(*inputs)
        output.backward(gradient.to(output.dtype) / 400)
    for one, wanted in zip(inputs, exact, strict=True):
        assert (one.grad - wanted).norm() < 0.05 * wanted.norm()
