"""An ONNX model that takes pictures, run by ONNX Runtime."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from orveil.core.errors import InputError, OrveilError
from orveil.models.adapters import onnx_settings
from orveil.models.arrays import IMAGENET_MEAN, IMAGENET_STD
from orveil.models.runtime import sessions

_BATCH = 8
_TYPES = {"tensor(float)": "float32", "tensor(double)": "float64"}


class OnnxFile:
    """`size`: the pictures' width and height, or None if any will do.

    `extra_inputs` and `outputs`: shapes by name, with None for a side that is open.
    """

    def __init__(self, path: Path, device: str) -> None:
        self.path, self.settings = path, onnx_settings.read(path)
        self._session = _session(path, device)
        inputs = self._session.get_inputs()
        self._types = {i.name: _TYPES.get(i.type, i.type[len("tensor(") : -1]) for i in inputs}
        self.extra_inputs, self.outputs = _shapes(inputs), _shapes(self._session.get_outputs())
        pictures = [
            name
            for name, shape in self.extra_inputs.items()
            if len(shape) == 4 and shape[1] in (3, None) and "float" in self._types[name]
        ]
        if len(pictures) != 1:
            raise self.refusal("a model of pictures", "one input of floats, n x 3 x height x width")
        self._picture = pictures[0]
        self._batch, _, height, width = self.extra_inputs.pop(self._picture)
        self.size = (width, height) if width and height else self.settings.size

    def __call__(
        self, pictures: np.ndarray, normalize: bool, **extra: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Every output for (n, height, width, 3) RGB bytes. `extra`: inputs alike for each.

        `normalize` holds unless the user's settings say otherwise.
        """
        values = pictures / 255
        if normalize if self.settings.normalize is None else self.settings.normalize:
            values = (values - IMAGENET_MEAN) / IMAGENET_STD
        values, step = values.transpose(0, 3, 1, 2), self._batch or _BATCH
        parts = [self._run(values[i : i + step], extra) for i in range(0, len(values), step)]
        return {name: np.concatenate([part[name] for part in parts]) for name in self.outputs}

    def _run(self, pictures: np.ndarray, extra: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        count = self._batch or len(pictures)  # a batch of fixed length is filled with repeats
        given = {
            name: np.resize(values, (count, *values.shape[1:])).astype(self._types[name])
            for name, values in (
                {k: v[None] for k, v in extra.items()} | {self._picture: pictures}
            ).items()
        }
        try:
            results = self._session.run(None, given)
        except Exception as error:  # the runtime's errors share no other base
            raise InputError(
                f"{self.path}: failed on pictures of {pictures.shape[3]}x{pictures.shape[2]} "
                f"({_reason(error)}). {self.how_to_state('size')}"
            ) from error
        return {
            name: np.atleast_1d(values)[: len(pictures)]
            for name, values in zip(self.outputs, results, strict=True)
        }

    def finite(self, output: np.ndarray) -> np.ndarray:
        """NaN passes no threshold, so it would read as "nobody here"."""
        if not np.isfinite(output).all():
            raise OrveilError(f"{self.path}: gave invalid numbers. Export it again, in float32.")
        return output.astype(np.float32)

    def how_to_state(self, *keys: str) -> str:
        return (
            f"State its {' and '.join(keys)} in {onnx_settings.beside(self.path).name} beside it."
        )

    def refusal(self, kind: str, wanted: str) -> InputError:
        takes, gives = (
            ", ".join(
                f"{name} ({'x'.join(str(side or 'n') for side in shape)})"
                for name, shape in shapes.items()
            )
            for shapes in (_shapes(self._session.get_inputs()), self.outputs)
        )
        return InputError(
            f"{self.path}: not {kind} that orveil can read. It takes {takes} and gives {gives}. "
            f"Export it with {wanted}."
        )


def _session(path: Path, device: str) -> Any:
    try:
        model = _unpacked(path) if path.suffix.lower() == ".zip" else str(path)
        return sessions.opened(model, device=device)
    except Exception as error:
        raise InputError(
            f"{path}: not a usable ONNX model ({_reason(error)}). Fetch or export it again."
        ) from error


def _unpacked(path: Path) -> bytes:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(".onnx")]
        if len(names) != 1:
            raise ValueError(f"it holds {len(names)} .onnx files")
        return archive.read(names[0])


def _shapes(tensors: list[Any]) -> dict[str, list[int | None]]:
    return {
        tensor.name: [side if isinstance(side, int) and side > 0 else None for side in tensor.shape]
        for tensor in tensors
    }


def _reason(error: Exception) -> str:
    return " ".join(str(error).split(" : ")[-1].split()).rstrip(".")[-160:]
