"""The models that orveil knows, with their sources and thresholds, and lookup by name."""

import re
from dataclasses import dataclass, replace

import numpy as np

from orveil.core.tables import HIGH_SCORE, LOW_SCORE

TRANSFORMERS_FILES = ("config.json", "preprocessor_config.json", "model.safetensors")  # no pickle
SAM3_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
PROMPTS = ("person", "head", "face")
ONNX_SUFFIXES = (".onnx", ".zip")  # OpenMMLab packs each of its ONNX files in a zip
_BUILT_IN_SOURCE, _APACHE = "built in", "Apache-2.0"
_HUB_ID = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?::((?:\w[\w.-]*/)*\w[\w.-]*))?")


@dataclass(frozen=True)
class ModelSpec:
    """Describes a model. `low` and `high` are the raw scores that act as the paper's 0.1, 0.6."""

    name: str
    role: str
    source: str
    revision: str = "main"
    licence: str = "unknown"
    low: float = LOW_SCORE
    high: float = 0.5
    files: tuple[str, ...] = TRANSFORMERS_FILES  # those needed from `source`
    prompt: str | None = None  # what a text-prompted model should find
    adapter: str | None = None  # as in `networks.ADAPTERS`, for a new format
    in_package: bool = False  # `source` is a Python package, and `revision` its version
    widens_heads: bool = True  # a head's box also holds the places beside it where another may be

    @property
    def built_in(self) -> bool:
        return self.source == _BUILT_IN_SOURCE

    def calibrate_scores(self, raw: np.ndarray) -> np.ndarray:
        top = 1 if self.high < 1 else 2 * self.high  # not every model's scores end at 1
        return np.interp(raw, (0, self.low, self.high, top), (0, LOW_SCORE, HIGH_SCORE, 1))


_DETR_REVISION = "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"
_DINOV2_REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
_RESNET_REVISION = "491b427b45c94c7fb0e78b5474cc919aff584bbf"
_RESNET_FILES = ("config.json", "model.safetensors")
_RTMW_FILES = ("rtmw/onnx_sdk/rtmw-dw-x-l_simcc-cocktail14_270e-384x288_20231122.zip",)

DFINE = ModelSpec("d-fine", "bodies", "ustc-community/dfine-small-coco", "main", _APACHE, low=0.15)
DETR = ModelSpec(
    "detr-r50", "bodies", "facebook/detr-resnet-50", _DETR_REVISION, _APACHE, low=0.2, high=0.9
)
DINOV2 = ModelSpec("dinov2-small", "features", "facebook/dinov2-small", _DINOV2_REVISION, _APACHE)
NETWORK = ModelSpec("orveil-net", "heads", _BUILT_IN_SOURCE, "2", _APACHE, low=0.12, high=0.4)
NETWORK_BODIES = replace(NETWORK, role="bodies", low=0.25, high=0.65)
TUNED_NETWORK = replace(NETWORK, name="fine-tuned orveil-net", revision="")
# `verify` searches with weights that were trained separately from those that made the covers.
# It asks whether a head itself shows, and a widened box would seem less covered than it is.
VERIFIER = ModelSpec(
    "orveil-verifier", "heads", _BUILT_IN_SOURCE, "2", _APACHE, low=0.3, high=0.6,
    widens_heads=False,
)  # fmt: skip
DEFORMABLE_DETR = ModelSpec(
    "deformable-detr", "bodies", "SenseTime/deformable-detr", licence=_APACHE
)
SAM3 = ModelSpec(
    "sam3", "bodies", "facebook/sam3", licence="SAM License", files=SAM3_FILES, prompt="person"
)
# RTMW is trained towards peaks ten times as high as RTMPose's.
RTMW = ModelSpec("rtmw", "pose", "Tau-J/RTMPose", licence=_APACHE, low=1, high=5, files=_RTMW_FILES)
RTMPOSE = ModelSpec(
    "rtmpose", "pose", "yzd-v/DWPose", licence=_APACHE, files=("dw-ll_ucoco_384.onnx",)
)
VITPOSE = ModelSpec("vitpose", "pose", "usyd-community/vitpose-base-simple", licence=_APACHE)
OSNET = ModelSpec(
    "osnet", "appearance", "kornia/osnet", licence="MIT", files=("osnet_x0_25_msmt17.onnx",)
)
RESNET = ModelSpec(
    "resnet18", "student", "timm/resnet18.a1_in1k", _RESNET_REVISION, _APACHE, files=_RESNET_FILES
)
# Once `adapt` has fine-tuned DETR, a person whom it barely sees scores under 0.1.
TUNED_DETECTOR = ModelSpec("fine-tuned", "bodies", "orveil adapt", revision="", low=0.02)

# Each of these has an adapter in `content`, which is made from its `LocalModel` and an `Engine`.
TEXT = ModelSpec(
    "pp-ocr", "text", "rapidocr", "3.10.0", _APACHE, low=0.3, high=0.7,
    files=("rapidocr/models/PP-OCRv6_det_small.onnx",), adapter="ppocr:TextDetector",
    in_package=True,
)  # fmt: skip

# It checks each line that `TEXT` proposes.
TEXT_LINES = ModelSpec(
    "orveil-lines", "text lines", _BUILT_IN_SOURCE, "1", _APACHE, files=("orveil-lines.onnx",)
)

SCREENS = replace(DETR, role="screens", low=0.08, high=0.5, adapter="screens:ScreenDetector")

SPEECH = ModelSpec(
    "silero-vad", "speech", "silero-vad", "6.3", "MIT", low=0.1, high=0.4,
    files=("silero_vad/data/silero_vad_16k_sequence.onnx",), adapter="silero:VoiceDetector",
    in_package=True,
)  # fmt: skip

SCOPE = ModelSpec(
    "orveil-scope", "scope", _BUILT_IN_SOURCE, "1", _APACHE, low=0.08, high=0.42,
    files=("orveil-scope.safetensors",), adapter="scope:ScopeClassifier",
)  # fmt: skip

CONTENT = {model.role: model for model in (TEXT, SCREENS, SPEECH, SCOPE)}
FROM_HUB = (DFINE, DETR, DEFORMABLE_DETR, SAM3, DINOV2, RTMW, RTMPOSE, VITPOSE, OSNET, RESNET)
BUILT_IN = (NETWORK, VERIFIER)
DEFAULT_DOWNLOADS = (DINOV2, RESNET)  # all that a default run, `verify` and `adapt` download


def split_prompt(name: str) -> tuple[str, str | None]:
    stem, _, prompt = name.rpartition(":")
    return (stem, prompt.lower()) if stem and prompt.lower() in PROMPTS else (name, None)


def find_by_name(name: str) -> ModelSpec | None:
    wanted = split_prompt(name)[0].lower()
    return next((m for m in FROM_HUB if wanted in (m.name, m.source.lower())), None)


def parse_hub_id(name: str, role: str) -> ModelSpec | None:
    """Parses OWNER/REPOSITORY, optionally followed by a colon and an ONNX file or a prompt."""
    parts = _HUB_ID.fullmatch(name)
    if not parts or parts[1].lower().endswith((*ONNX_SUFFIXES, ".safetensors")):  # a mistyped path
        return None
    if not parts[2]:
        return ModelSpec(name, role, parts[1])
    if parts[2].lower().endswith(ONNX_SUFFIXES):
        return ModelSpec(name, role, parts[1], files=(parts[2],))
    if split_prompt(name)[1]:
        return ModelSpec(name, role, parts[1], files=SAM3_FILES, prompt="person")
    return None
