"""Runs a user's ONNX image model, with the settings in NAME.orveil.json beside it."""

import zipfile
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pydantic
from pydantic import ConfigDict, Field, NonNegativeInt, PositiveFloat

from orveil.core.errors import InputError, OrveilError
from orveil.core.records import Record
from orveil.models import sessions
from orveil.models.arrays import IMAGENET_MEAN, IMAGENET_STD

_Side = Annotated[int, Field(ge=16, le=4096)]
_BATCH_SIZE = 8
_DTYPES = {"tensor(float)": "float32", "tensor(double)": "float64"}


class OnnxSettings(Record):
    """The content of NAME.orveil.json. None means the default for that kind of model."""

    model_config = ConfigDict(extra="forbid")

    size: tuple[_Side, _Side] | None = None  # width and height, if the file's are dynamic
    normalize: bool | None = None  # by ImageNet's mean and standard deviation
    person: NonNegativeInt | None = None  # the index of the class
    softmax: bool | None = None
    thresholds: tuple[PositiveFloat, PositiveFloat] | None = None  # `ModelSpec.low` and `high`

    @pydantic.field_validator("thresholds")
    @classmethod
    def _rising(cls, pair: tuple[float, float] | None) -> tuple[float, float] | None:
        if pair and pair[0] >= pair[1]:
            raise ValueError("the first must be the lower")
        return pair


def settings_path(model: Path) -> Path:
    return model.with_suffix(".orveil.json")


def sidecar_files(model: Path) -> list[Path]:
    """Returns the other files that a model's results depend on: settings and external weights."""
    paths = settings_path(model), Path(f"{model}.data"), Path(f"{model}_data")
    return [path for path in paths if path.is_file()]


def read_settings(model: Path) -> OnnxSettings:
    if not (path := settings_path(model)).is_file():
        return OnnxSettings()
    try:
        return OnnxSettings.model_validate_json(path.read_text("utf-8-sig", errors="replace"))
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        message = fault["msg"].removeprefix("Value error, ")
        reason = ": ".join([*map(str, fault["loc"][:1]), message])
        keys = ", ".join(OnnxSettings.model_fields)
        raise InputError(f"{path}: {reason}. Write a JSON object with any of {keys}.") from None


class OnnxFile:
    """An ONNX model with one image input, of `size` (width, height), or None for any size.

    `extra_inputs` and `outputs` hold shapes by name, with None for a dynamic axis.
    """

    def __init__(self, path: Path, device: str) -> None:
        self.path, self.settings = path, read_settings(path)
        self._session = _load_session(path, device)
        inputs = self._session.get_inputs()
        self._types = {i.name: _DTYPES.get(i.type, i.type[len("tensor(") : -1]) for i in inputs}
        self.extra_inputs, self.outputs = _shapes(inputs), _shapes(self._session.get_outputs())
        images = [
            name
            for name, shape in self.extra_inputs.items()
            if len(shape) == 4 and shape[1] in (3, None) and "float" in self._types[name]
        ]
        if len(images) != 1:
            expected = "one input of floats, n x 3 x height x width"
            raise self.layout_error("a model of pictures", expected)
        self._image_input = images[0]
        self._batch, _, height, width = self.extra_inputs.pop(self._image_input)
        self.size = (width, height) if width and height else self.settings.size

    def __call__(
        self, images: np.ndarray, normalize: bool, **extra: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Returns every output for (n, height, width, 3) RGB bytes.

        The `extra` inputs are repeated for each image. The user's settings override `normalize`.
        """
        values = images / 255
        if normalize if self.settings.normalize is None else self.settings.normalize:
            values = (values - IMAGENET_MEAN) / IMAGENET_STD
        values, step = values.transpose(0, 3, 1, 2), self._batch or _BATCH_SIZE
        parts = [self._run(values[i : i + step], extra) for i in range(0, len(values), step)]
        return {name: np.concatenate([part[name] for part in parts]) for name in self.outputs}

    def _run(self, images: np.ndarray, extra: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        count = self._batch or len(images)  # a batch of fixed length is filled with repeats
        inputs = {k: v[None] for k, v in extra.items()} | {self._image_input: images}
        feed = {
            name: np.resize(values, (count, *values.shape[1:])).astype(self._types[name])
            for name, values in inputs.items()
        }
        try:
            results = self._session.run(None, feed)
        except Exception as error:  # the runtime's errors share no other base
            raise InputError(
                f"{self.path}: failed on pictures of {images.shape[3]}x{images.shape[2]} "
                f"({_error_reason(error)}). {self.settings_hint('size')}"
            ) from error
        outputs = (np.atleast_1d(values)[: len(images)] for values in results)
        return dict(zip(self.outputs, outputs, strict=True))

    def check_finite(self, output: np.ndarray) -> np.ndarray:
        """Raises on non-finite output, which would pass no threshold and so hide nobody."""
        if not np.isfinite(output).all():
            raise OrveilError(f"{self.path}: gave invalid numbers. Export it again, in float32.")
        return output.astype(np.float32)

    def settings_hint(self, *keys: str) -> str:
        return f"State its {' and '.join(keys)} in {settings_path(self.path).name} beside it."

    def layout_error(self, kind: str, wanted: str) -> InputError:
        takes, gives = map(_describe_shapes, (_shapes(self._session.get_inputs()), self.outputs))
        return InputError(
            f"{self.path}: not {kind} that orveil can read. It takes {takes} and gives {gives}. "
            f"Export it with {wanted}."
        )


def _load_session(path: Path, device: str) -> Any:
    try:
        model = _read_from_zip(path) if path.suffix.lower() == ".zip" else str(path)
        return sessions.open_session(model, device=device)
    except Exception as error:
        raise InputError(
            f"{path}: not a usable ONNX model ({_error_reason(error)}). Fetch or export it again."
        ) from error


def _read_from_zip(path: Path) -> bytes:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(".onnx")]
        if len(names) != 1:
            raise ValueError(f"it holds {len(names)} .onnx files")
        return archive.read(names[0])


def _shapes(tensors: list[Any]) -> dict[str, list[int | None]]:
    return {t.name: [n if isinstance(n, int) and n > 0 else None for n in t.shape] for t in tensors}


def _describe_shapes(shapes: dict[str, list[int | None]]) -> str:
    return ", ".join(f"{k} ({'x'.join(str(side or 'n') for side in v)})" for k, v in shapes.items())


def _error_reason(error: Exception) -> str:
    return " ".join(str(error).split(" : ")[-1].split()).rstrip(".")[-160:]
