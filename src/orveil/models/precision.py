"""Half-size numbers for training, on hardware where they are faster."""

from functools import cache

import torch


def quick(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device.type))


@cache
def has_bfloat16(kind: str) -> bool:
    """Where it is only emulated, it is many times slower."""
    if kind == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    able = torch.cpu.get_capabilities()
    return kind == "cpu" and bool(able.get("avx512_bf16") or able.get("amx_bf16"))
