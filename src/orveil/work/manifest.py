"""`manifest.json`: what a work folder is about. The format is set out in docs/work-folder.md."""

from typing import Literal

from pydantic import Field

from orveil.core import skeleton
from orveil.core.records import Camera, ModelRecord, Record
from orveil.core.settings import Analysis, Look

VERSION = 3  # older ones are read as they are; their reader would pass over most heads


class CameraWork(Record):
    """`results`: for each stage, the key of the result that is current.

    `nearby`: the way from the work folder to the source, for when the two have moved together.
    """

    camera: Camera
    nearby: str | None = None
    sha256: str
    results: dict[str, str]


class Manifest(Record):
    format: Literal["orveil-work"] = "orveil-work"
    version: int = VERSION
    chunk_seconds: float = 5.0
    keypoints: tuple[str, ...] = skeleton.NAMES
    cameras: list[CameraWork] = Field(default_factory=list)
    models: dict[str, ModelRecord] = Field(default_factory=dict)
    analysis: Analysis = Analysis()
    look: Look = Look()
    notices: list[str] = Field(default_factory=list)
    cleared: bool = False
