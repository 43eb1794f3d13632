"""Cheaper arithmetic for training on a CPU that has no bfloat16."""

import warnings
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from orveil.models.builtin.network import BuiltInNetwork

_TOKEN_SHARE = 0.4  # about so many tokens take part in a linear layer's backward pass


def apply(network: BuiltInNetwork) -> None:
    """Frozen layers run in int8, as they will in use. The others sample their backward pass."""
    for layer in network.backbone.layers:
        if any(parameter.requires_grad for parameter in layer.parameters()):
            for part in layer.modules():
                if isinstance(part, nn.Linear):
                    part.forward = partial(_SampledLinear.apply, part.weight, part.bias)
        else:
            settings = {nn.Linear: torch.ao.quantization.per_channel_dynamic_qconfig}
            with warnings.catch_warnings(action="ignore"):
                torch.ao.quantization.quantize_dynamic(layer, settings, inplace=True)


class _SampledLinear(torch.autograd.Function):
    """Most tokens lie on easy background and have almost no gradient.

    Each is kept with a chance that grows with its gradient, and weighted by the inverse of that
    chance, so the result is right on average.
    """

    @staticmethod
    def forward(context: Any, weight: Tensor, bias: Tensor, tokens: Tensor) -> Tensor:
        context.save_for_backward(weight, tokens)
        return functional.linear(tokens, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        weight, tokens = context.saved_tensors
        gradient, rows = gradient.flatten(0, -2), tokens.flatten(0, -2)
        size = torch.linalg.vector_norm(gradient, dim=1) + 1e-20
        chance = size / size.mean() * _TOKEN_SHARE
        for _ in range(3):  # share out what the chances above one leave over
            chance = chance * _TOKEN_SHARE / chance.clamp(max=1).mean()
        [kept] = torch.nonzero(torch.rand_like(chance) < chance, as_tuple=True)
        picked = gradient[kept] / chance[kept, None].clamp(max=1)
        before = torch.zeros_like(rows).index_copy_(0, kept, picked @ weight)
        return picked.T @ rows[kept], gradient.sum(dim=0), before.view_as(tokens)
