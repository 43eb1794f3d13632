"""The code for a GPU, on the CPU: it must prepare and detect just as the host's code does."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from time import sleep

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from orveil import OrveilError
from orveil.models.builtin import channels
from orveil.models.builtin.backend import HOST
from orveil.models.builtin.multiscale import BuiltInDetector, ScaleLevel, level_inputs
from orveil.models.runtime import batching, calibration
from orveil.models.runtime.device_backend import DeviceBackend

PICTURE = calibration.draw_image(640, 480, seed=0)


class Projection(torch.nn.Module):
    """Gives maps of the right shapes, with a few peaks, that follow the picture."""

    def __init__(self, gain=1.0):
        super().__init__()
        self.gain, self.batches = gain, []

    def forward(self, images):
        self.batches.append(len(images))
        sleep(0.02)
        maps, random = [], torch.Generator().manual_seed(0)
        for stride, count in ((7, channels.NUM_FINE), (14, channels.NUM_COARSE)):
            cells = functional.avg_pool2d(images.permute(0, 3, 1, 2) / 255, stride)
            values = cells.permute(0, 2, 3, 1) @ torch.randn(3, count, generator=random)
            values[..., channels.SCORE] = 20 * (cells.mean(dim=1) - 1)
            maps.append(values * self.gain)
        return maps


@settings(max_examples=25)
@given(st.integers(40, 640), st.integers(40, 480), st.floats(0.1, 1.5), st.integers(0, 30))
def test_inputs_are_those_of_the_host(width, height, scale, bar):
    rgb, level = PICTURE[:height, :width].copy(), ScaleLevel(scale, tiled=True)
    rgb[:, :bar] = 0
    device = DeviceBackend(Projection(), "cpu", half=False)
    theirs = level_inputs(device.upload(rgb), level, ops=device)
    for host, other in zip(level_inputs(rgb, level, ops=HOST), theirs, strict=True):
        np.testing.assert_equal(other.matrix, host.matrix)
        assert np.abs(other.picture.numpy().astype(int) - host.picture).max() <= 2


def test_detections_are_those_of_the_host():
    module, bodies = Projection(), np.array([[0, 0, 200, 400.0], [300, 50, 500, 450.0]])
    networks = batching.wrap_module(module, "cpu", False), DeviceBackend(module, "cpu", False)
    host, device = (BuiltInDetector(one).detect_in_crops(PICTURE, bodies) for one in networks)
    assert len({kind for found in host for kind in found.kind}) == 3
    for expected, found in zip(host, device, strict=True):
        for name, values in vars(expected).items():
            np.testing.assert_allclose(vars(found)[name], values, atol=1e-3)


def test_cameras_share_batches_of_a_bounded_size():
    module, frames = Projection(), [torch.from_numpy(PICTURE[n : n + 28, :28]) for n in range(160)]
    device, ready = DeviceBackend(module, "cpu", half=False), Barrier(8)

    def camera(first):
        ready.wait()
        return device(np.stack(frames[first::8]))[0]

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(camera, range(8)))
    assert 20 < max(module.batches) <= 64
    for first, maps in enumerate(results):
        np.testing.assert_allclose(maps, module(torch.stack(frames[first::8]))[0], atol=1e-5)


def test_invalid_numbers_stop_the_run():
    with pytest.raises(OrveilError, match="invalid numbers"):
        BuiltInDetector(DeviceBackend(Projection(np.nan), "cpu", half=False))([PICTURE])
