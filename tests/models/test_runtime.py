"""Converting networks, and the batches of a GPU. The real ones are in test_real_models.py."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tiny_models
import torch
from fakes import drawn
from safetensors.torch import save_file

from orveil import OrveilError
from orveil.models.adapters.hf_bodies import BodyDetector
from orveil.models.arrays import Weights
from orveil.models.backbone import FEATURE_DIM
from orveil.models.legacy_decoders import HeadDecoder
from orveil.models.runtime import batching, engine, onnx_export, torch_backend
from orveil.models.runtime.engine import Engine

FEATURES = np.random.default_rng(0).standard_normal((2, 6, 9, FEATURE_DIM), np.float32)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv(engine.CACHE_VARIABLE, str(tmp_path / "cache"))
    return tmp_path / "cache/converted"


@pytest.fixture
def weights(tmp_path):
    """The smallest kind of network that is converted."""
    save_file(HeadDecoder().state_dict(), path := tmp_path / "heads.safetensors")
    return Weights("heads", path, "0" * 64)


def in_pytorch(weights, half=False):
    return batching.wrap_module(torch_backend.build_module(weights, "cpu").module, "cpu", half)


def test_network_is_converted_once_and_gives_the_same(weights, monkeypatch):
    Engine("cpu").load(weights)
    monkeypatch.setattr(onnx_export, "convert_to_onnx", lambda *_: pytest.fail("converted again"))
    for ours, theirs in zip(
        Engine("cpu").load(weights)(FEATURES), in_pytorch(weights)(FEATURES), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-2)


def test_damaged_conversion_is_made_again(weights, cache):
    expected = Engine("cpu").load(weights)(FEATURES)
    [path] = cache.iterdir()
    path.write_bytes(path.read_bytes()[:1000])
    np.testing.assert_equal(Engine("cpu").load(weights)(FEATURES), expected)


def test_network_that_does_not_convert_runs_in_pytorch_and_says_so(weights, monkeypatch, caplog):
    monkeypatch.setattr(onnx_export, "_export", lambda *_: 1 / 0)
    np.testing.assert_equal(Engine("cpu").load(weights)(FEATURES), in_pytorch(weights)(FEATURES))
    assert "runs in PyTorch" in caplog.text


def test_cache_that_cannot_be_written_is_named(weights, cache):
    cache.parent.write_text("a file")
    with pytest.raises(OrveilError, match="ORVEIL_CACHE"):
        Engine("cpu").load(weights)


def test_dfine_converts(tmp_path, cache):
    folder, rgb = tiny_models.dfine(tmp_path, lively=True), drawn((160, 40))
    converted = BodyDetector(Engine("cpu").load(Weights("bodies", folder, "1" * 64)), folder)
    scores = [np.sort(find(rgb)[1]) for find in (converted, tiny_models.finder(folder))]
    np.testing.assert_allclose(*scores, atol=0.01)
    assert len(list(cache.iterdir())) == 1


def test_half_precision_gives_nearly_the_same(weights):
    full, half = (in_pytorch(weights, half)(FEATURES)[0] for half in (False, True))
    assert 0 < np.abs(full - half).max() < 0.02


def test_calls_of_one_size_share_a_batch_and_each_gets_its_own_rows():
    sizes = []

    def doubling(rows):
        sizes.append(len(rows))
        time.sleep(0.05)
        return [2 * rows]

    inputs = [np.full((1 + n % 2, 3 + n % 3), n) for n in range(12)]
    with ThreadPoolExecutor(12) as pool:
        results = list(pool.map(batching.DynamicBatcher(doubling), inputs))
    np.testing.assert_equal(results, [[2 * rows] for rows in inputs])
    assert max(sizes) > 2


@pytest.mark.parametrize("fitting", [1, 3])
def test_batch_too_large_for_the_device_is_split_until_it_fits(fitting):
    sizes = []

    def doubling(rows):
        sizes.append(len(rows))
        if len(rows) > fitting:
            raise torch.OutOfMemoryError
        return [2 * rows]

    batcher, rows = batching.DynamicBatcher(doubling), np.arange(22).reshape(11, 2)
    np.testing.assert_equal(batcher(rows), [2 * rows])
    sizes.clear()
    np.testing.assert_equal(batcher(rows), [2 * rows])
    assert max(sizes) == fitting
    fitting = 0
    with pytest.raises(OrveilError, match="--device cpu"):
        batcher(rows)
