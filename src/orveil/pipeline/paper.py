"""`--paper`: the options that come nearest to the paper's method, and what still differs."""

from collections.abc import Mapping
from typing import Any

from orveil.core.errors import InputError
from orveil.core.settings import Association
from orveil.models import catalogue, hub

# Each is taken only if it has been fetched, so that a failed download never changes a result.
_NEAREST = {
    "detector": (catalogue.DEFORMABLE_DETR, catalogue.DETR.name),
    "pose": (catalogue.RTMW, None),
    "appearance": (catalogue.OSNET, None),
}


def options(given: Mapping[str, Any]) -> dict[str, Any]:
    """A model that the user names stays."""
    if not given.get("paper"):
        return dict(given)
    if given.get("association") == Association.SMALL:
        raise InputError("--paper joins cameras in the paper's way. Leave out --association.")
    models = {
        role: model.name if hub.on_disk(model) else other
        for role, (model, other) in _NEAREST.items()
        if not given.get(role) and not (role == "detector" and given.get("detections"))
    }
    return {**given, **models, "association": Association.PAPER, "every_frame": True}


def differences(given: Mapping[str, Any]) -> list[str]:
    """Of the result of `options`. They go into the report, so they name no file."""
    if not given.get("paper"):
        return []
    found = ["the covers are orveil's, on every head that either path finds"]
    if given.get("detector") in (catalogue.DEFORMABLE_DETR.name, catalogue.DETR.name):
        found.append(
            f"bodies come from {given['detector']}, trained on COCO's visible parts, and not from "
            "Progressive Deformable DETR, trained on CrowdHuman's whole bodies"
        )
    if not given.get("pose"):
        found.append("keypoints are orveil-net's 20 and not RTMPose's 133 (fetch rtmw)")
    if not given.get("appearance"):
        found.append("appearance comes from DINOv2 and not from OSNet (fetch osnet)")
    if not given.get("site"):
        found.append("no model is fine-tuned (see `orveil adapt --paper`)")
    found.append("the tracker is orveil's own two-way ByteTrack, which also fills gaps")
    return [f"This run differs from the paper: {'; '.join(found)}."]
