"""Cheaper arithmetic for training on a CPU."""

import warnings
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from orveil.models.builtin.network import BuiltInNetwork
from orveil.models.torch_ops import has_bfloat16

_TOKEN_SHARE = 0.3  # about so many tokens take part in a linear layer's backward pass
_ROUND_COUNT = 64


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
            # Attention may run in bfloat16, but the quantized layer after it takes only floats.
            layer.mix.register_forward_pre_hook(lambda _, given: given[0].float())
            if has_bfloat16("cpu"):
                for part in layer.parts:
                    part.register_forward_hook(lambda _, __, output: output.bfloat16())


class _SampledLinear(torch.autograd.Function):
    """Most tokens lie on easy background and have almost no gradient.

    Each is kept with a chance that grows with its gradient, and weighted by the inverse of that
    chance, so the result is right on average.
    """

    @staticmethod
    def forward(context: Any, weight: Tensor, bias: Tensor, tokens: Tensor) -> Tensor:
        if has_bfloat16("cpu"):
            weight, bias, tokens = weight.bfloat16(), bias.bfloat16(), tokens.bfloat16()
        context.save_for_backward(weight, tokens)
        return functional.linear(tokens, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        weight, tokens = context.saved_tensors
        gradient, rows = gradient.flatten(0, -2), tokens.flatten(0, -2)
        size = torch.linalg.vector_norm(gradient, dim=1).float() + 1e-20
        chance = size / size.mean() * _TOKEN_SHARE
        for _ in range(3):  # share out what the chances above one leave over
            chance = chance * _TOKEN_SHARE / chance.clamp(max=1).mean()
        [kept] = torch.nonzero(torch.rand_like(chance) < chance, as_tuple=True)
        # oneDNN builds a kernel for each new shape, so the count is padded to a round number.
        count, kept = len(kept), functional.pad(kept, (0, -len(kept) % _ROUND_COUNT))
        factor = (torch.arange(len(kept)) < count) / chance[kept].clamp(max=1)
        picked = gradient.index_select(0, kept) * factor[:, None].to(gradient.dtype)
        before = torch.zeros_like(rows).index_copy_(0, kept[:count], (picked @ weight)[:count])
        return picked.T @ rows.index_select(0, kept), picked.sum(dim=0), before.view_as(tokens)
