"""What an ONNX file cannot say about itself, from NAME.orveil.json beside NAME.onnx."""

from pathlib import Path
from typing import Annotated

from pydantic import (
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    ValidationError,
    field_validator,
)

from orveil.core.errors import InputError
from orveil.core.records import Record

_Side = Annotated[int, Field(ge=16, le=4096)]


class OnnxSettings(Record):
    """None stands for what is usual for that kind of file.

    `size`: width and height, if the file leaves them open. `normalize`: by ImageNet's mean and
    spread. `person`: the class's number. `thresholds`: a `Model`'s `low` and `high`.
    """

    model_config = ConfigDict(extra="forbid")

    size: tuple[_Side, _Side] | None = None
    normalize: bool | None = None
    person: NonNegativeInt | None = None
    softmax: bool | None = None
    thresholds: tuple[PositiveFloat, PositiveFloat] | None = None

    @field_validator("thresholds")
    @classmethod
    def _rising(cls, pair: tuple[float, float] | None) -> tuple[float, float] | None:
        if pair and pair[0] >= pair[1]:
            raise ValueError("the first must be the lower")
        return pair


def beside(model: Path) -> Path:
    return model.with_suffix(".orveil.json")


def companions(model: Path) -> list[Path]:
    """The other files that its results depend on: settings, and weights that lie outside it."""
    paths = beside(model), Path(f"{model}.data"), Path(f"{model}_data")
    return [path for path in paths if path.is_file()]


def read(model: Path) -> OnnxSettings:
    if not (path := beside(model)).is_file():
        return OnnxSettings()
    try:
        return OnnxSettings.model_validate_json(path.read_text("utf-8-sig", errors="replace"))
    except ValidationError as error:
        fault = error.errors()[0]
        reason = ": ".join(
            [*map(str, fault["loc"][:1]), fault["msg"].removeprefix("Value error, ")]
        )
        keys = ", ".join(OnnxSettings.model_fields)
        raise InputError(f"{path}: {reason}. Write a JSON object with any of {keys}.") from None
