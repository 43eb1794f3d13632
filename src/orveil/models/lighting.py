"""Brings dim or tinted frames back to the light that the networks know."""

import cv2
import numpy as np

from orveil.core.scaling import resized

_BRIGHT = 210  # where each channel's 95th percentile should be
_MIDDLE = 80  # and the least median
_MOST_GAIN = 12.0
_GAIN_WORTH_APPLYING = 1.4
_NOISY_GAIN = 2.5


def relit(rgb: np.ndarray) -> np.ndarray:
    """Each channel stretched, and deep shadow lifted. A well-lit picture is returned as it is."""
    small = resized(rgb, 96, 72).reshape(-1, 3)
    gain = (_BRIGHT / np.maximum(np.percentile(small, 95, axis=0), 1)).clip(1, _MOST_GAIN)
    # A lit surgical field in a dark room leaves no room for gain, so bend the curve as well.
    middle = np.clip(np.median(small * gain), 1, _MIDDLE)
    gamma = max(0.55, np.log(_MIDDLE / 255) / np.log(middle / 255))
    lift = gain.max() * (middle / 255) ** (gamma - 1)
    if lift < _GAIN_WORTH_APPLYING:
        return rgb
    curve = (np.arange(256)[:, None] * gain / 255).clip(max=1) ** gamma * 255
    lifted = cv2.LUT(rgb, curve.round().astype(np.uint8)[None])
    return _denoised(lifted) if lift > _NOISY_GAIN else lifted


def _denoised(rgb: np.ndarray) -> np.ndarray:
    # Shapes live in brightness, so colour can be smoothed much harder.
    planes = cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb)
    smooth = cv2.GaussianBlur(planes, (0, 0), max(1.5, max(rgb.shape[:2]) / 400))
    smooth[..., 0] = cv2.GaussianBlur(planes[..., 0], (0, 0), 0.6)
    return cv2.cvtColor(smooth, cv2.COLOR_YCrCb2RGB)
