"""The models that orveil knows by name: source, revision, licence and own thresholds."""

from dataclasses import dataclass, replace

import numpy as np

from orveil.core.tables import HIGH_SCORE, LOW_SCORE

TRANSFORMERS_FILES = ("config.json", "preprocessor_config.json", "model.safetensors")  # no pickle
SAM3_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
_BUILT_IN = "built in"


@dataclass(frozen=True)
class Model:
    """`low` and `high` are the raw scores that behave like the paper's 0.1 and 0.6.

    `files`: those needed from `source`. `prompt`: what a model that is asked in words should find.
    """

    name: str
    role: str
    source: str
    revision: str = "main"
    licence: str = "unknown"
    low: float = LOW_SCORE
    high: float = 0.5
    files: tuple[str, ...] = TRANSFORMERS_FILES
    prompt: str | None = None

    @property
    def built_in(self) -> bool:
        return self.source == _BUILT_IN

    def on_common_scale(self, raw: np.ndarray) -> np.ndarray:
        top = 1 if self.high < 1 else 2 * self.high  # not every model's scores end at 1
        return np.interp(raw, (0, self.low, self.high, top), (0, LOW_SCORE, HIGH_SCORE, 1))


DFINE = Model("d-fine", "bodies", "ustc-community/dfine-small-coco", "main", "Apache-2.0", 0.15)
DETR = Model(
    "detr-r50",
    "bodies",
    "facebook/detr-resnet-50",
    "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "Apache-2.0",
    low=0.2,
    high=0.9,
)
DINOV2 = Model(
    "dinov2-small",
    "features",
    "facebook/dinov2-small",
    "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "Apache-2.0",
)
NETWORK = Model("orveil-net", "heads", _BUILT_IN, "1", "Apache-2.0", low=0.2, high=0.6)
NETWORK_BODIES = replace(NETWORK, role="bodies", low=0.25, high=0.65)
TUNED_NETWORK = replace(NETWORK, name="fine-tuned orveil-net", revision="")
# `verify` searches with weights that were trained apart from those that made the covers.
VERIFIER = Model("orveil-verifier", "heads", _BUILT_IN, "1", "Apache-2.0", low=0.3, high=0.6)

DEFORMABLE_DETR = Model(
    "deformable-detr", "bodies", "SenseTime/deformable-detr", licence="Apache-2.0"
)
SAM3 = Model(
    "sam3", "bodies", "facebook/sam3", licence="SAM License", files=SAM3_FILES, prompt="person"
)
RTMW = Model(
    "rtmw",
    "pose",
    "Tau-J/RTMPose",
    licence="Apache-2.0",
    low=1,  # it is trained towards peaks ten times as high as RTMPose's
    high=5,
    files=("rtmw/onnx_sdk/rtmw-dw-x-l_simcc-cocktail14_270e-384x288_20231122.zip",),
)
RTMPOSE = Model(
    "rtmpose", "pose", "yzd-v/DWPose", licence="Apache-2.0", files=("dw-ll_ucoco_384.onnx",)
)
VITPOSE = Model("vitpose", "pose", "usyd-community/vitpose-base-simple", licence="Apache-2.0")
OSNET = Model(
    "osnet", "appearance", "kornia/osnet", licence="MIT", files=("osnet_x0_25_msmt17.onnx",)
)
RESNET = Model(
    "resnet18",
    "student",
    "timm/resnet18.a1_in1k",
    "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "Apache-2.0",
    files=("config.json", "model.safetensors"),
)
# Once `adapt` has fine-tuned DETR, a person whom it barely sees scores under 0.1.
TUNED = Model("fine-tuned", "bodies", "orveil adapt", revision="", low=0.02)

FROM_HUB = (DFINE, DETR, DEFORMABLE_DETR, SAM3, DINOV2, RTMW, RTMPOSE, VITPOSE, OSNET, RESNET)
BUILT_IN = (NETWORK, VERIFIER)
BY_DEFAULT = (DINOV2, RESNET)  # all that a default run, `verify` and `adapt` download
