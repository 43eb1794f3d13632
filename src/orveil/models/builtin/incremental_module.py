"""The built-in network in the form that is exported to ONNX, for `IncrementalNetwork` to run."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from orveil.models.arrays import IMAGENET_MEAN, IMAGENET_STD
from orveil.models.backbone import DEPTH, EMBED_DIM, OUTPUT_LAYERS
from orveil.models.builtin import incremental
from orveil.models.builtin.network import WINDOWED_LAYERS, BuiltInNetwork
from orveil.models.preprocess import PATCH

_LAYOUT_OF_LAYER = [n % 2 if n in WINDOWED_LAYERS else 2 for n in range(1, DEPTH + 1)]
_CACHES = [*(f"{part}{n}" for n in range(DEPTH) for part in ("keys", "values")), "features"]


class _ScatterND(torch.autograd.Function):
    """The exporter's own form of `index_put` adds a dozen operators."""

    @staticmethod
    def forward(_: Any, old: Tensor, places: Tensor, new: Tensor) -> Tensor:
        return old.index_put(places.unbind(-1), new)

    @staticmethod
    def symbolic(graph: Any, *parts: Any) -> Any:
        return graph.op("ScatterND", *parts).setType(parts[0].type())


class _CachedWindows:
    """One layer's `backbone.Windows`, whose keys and values also come from the cache."""

    def __init__(self, indices: tuple[Tensor, ...], cached: tuple[Tensor, ...]) -> None:
        (self._split, self._slots, self._join), self.cached = indices, cached

    def split(self, tokens: Tensor) -> Tensor:
        return functional.embedding(self._split, tokens.reshape(-1, EMBED_DIM))

    def context(self, keys: Tensor, values: Tensor) -> tuple[Tensor, ...]:
        pairs = zip(self.cached, (keys, values), strict=True)
        self.cached = tuple(_ScatterND.apply(old, self._slots, new) for old, new in pairs)
        return self.cached

    def join(self, windows: Tensor) -> Tensor:
        patches = functional.embedding(self._join, windows.reshape(-1, EMBED_DIM))
        return torch.cat([windows[:, :1].mean(dim=0), patches])[None]


class IncrementalModule(nn.Module):
    """Takes one image, `incremental.index_inputs` and the cache. Returns the maps and the cache."""

    input_names = (*incremental.PICTURE_INPUTS, *incremental.LAYOUT_INPUTS, *_CACHES)
    output_names = (*incremental.OUTPUTS, *(f"new_{name}" for name in _CACHES))

    def __init__(self, network: BuiltInNetwork) -> None:
        super().__init__()
        self.backbone, self.decoder = network.backbone, network.decoder

    def forward(self, images: Tensor, changed: Tensor, *rest: Tensor) -> tuple[Tensor, ...]:
        layouts, cache = rest[: -len(_CACHES)], rest[-len(_CACHES) :]
        rows, columns = images.shape[1] // PATCH, images.shape[2] // PATCH
        # Channels first, since the runtime is slow to broadcast along an axis of three.
        mean, std = (255 * torch.tensor(v)[:, None, None] for v in (IMAGENET_MEAN, IMAGENET_STD))
        pixels = (images.permute(0, 3, 1, 2).float() - mean) / std
        patches = self.backbone.embed(pixels).reshape(-1, EMBED_DIM)
        tokens = torch.cat([self.backbone.first, functional.embedding(changed, patches)[None]], 1)
        outputs, updated = [], list[Tensor]()
        for n, (layer, kind) in enumerate(zip(self.backbone.layers, _LAYOUT_OF_LAYER, strict=True)):
            windows = _CachedWindows(layouts[3 * kind : 3 * kind + 3], cache[2 * n : 2 * n + 2])
            tokens = layer(tokens, windows)
            updated += windows.cached
            if n + 1 in OUTPUT_LAYERS:
                outputs.append(functional.layer_norm(tokens[:, 1:], (EMBED_DIM,)))
        wide = self.decoder.project_features(torch.cat(outputs, dim=-1)[None])
        wide = _ScatterND.apply(cache[-1], changed[:, None], wide[0, :, 0].T)
        grid = wide.reshape(1, rows, columns, cache[-1].shape[1]).permute(0, 3, 1, 2)
        return *self.decoder.decode(pixels, grid), *updated, wide

    def example(self, images: np.ndarray) -> tuple[np.ndarray, ...]:
        changed = np.ones(np.floor_divide(images.shape[1:3], PATCH), bool)
        indices = incremental.index_inputs(changed)
        shapes = [(*indices[1 + 3 * kind].shape, EMBED_DIM) for kind in _LAYOUT_OF_LAYER]
        width = self.decoder.narrow[0].in_channels
        shapes = [*(shape for shape in shapes for _ in range(2)), (changed.size, width)]
        return images, *indices, *(np.zeros(shape, np.float32) for shape in shapes)

    def dynamic_axes(self) -> dict[str, dict[int, str]]:
        """The name of a cache's first axis tells `IncrementalNetwork` which layout it has."""
        axes = {"images": {1: "rows", 2: "columns"}, "changed": {0: "changed"}}
        for n in range(3):
            axes |= {f"{p}{n}": {0: f"windows{n}", 1: f"queries{n}"} for p in ("split", "slots")}
            axes[f"join{n}"] = {0: "changed"}
        for n, name in enumerate(_CACHES[:-1]):
            kind = _LAYOUT_OF_LAYER[n // 2]
            axes[name] = axes[f"new_{name}"] = {0: f"windows{kind}", 1: f"tokens{kind}"}
        return axes | {name: {0: "patches"} for name in ("features", "new_features")}
