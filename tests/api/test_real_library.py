"""The library with the real models: in threads, in a data loader, and as the manual shows it."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from fakes import write_video
from torch.utils.data import DataLoader

import orveil
from orveil.cli import demo_data
from orveil.io.media import decoding, pictures
from orveil.models.runtime import engine

pytestmark = pytest.mark.slow

HEAD = np.s_[26:34, 36:44]
GREY = (128, 128, 128)


@pytest.fixture(scope="module")
def person():
    """Small, since the models' time grows with the picture."""
    rgb = next(decoding.read_frames(demo_data.fetch_footage()[3], 0)).rgb()
    return cv2.resize(rgb[331:731, 526:846], (80, 100), interpolation=cv2.INTER_AREA)


@pytest.fixture(scope="module")
def anonymizer():
    """With thread pools in ONNX Runtime and OpenCV, however few cores there are."""
    threads = cv2.getNumThreads()
    cv2.setNumThreads(4)
    cv2.resize(np.zeros((2000, 2000, 3), np.uint8), (999, 999))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engine, "CORES", 2)
        made = orveil.Anonymizer(color="#808080", device="cpu")
    yield made
    cv2.setNumThreads(threads)


def test_head_is_found_and_covered(anonymizer, person):
    covered = anonymizer.image(torch.from_numpy(person))
    assert (covered[HEAD] == GREY).all()
    assert np.array_equal(covered[70:], person[70:])
    [found] = anonymizer.detect(person)
    [(x1, y1, x2, y2)] = found.boxes[found.classes == "head"]
    assert (x1 < 40 < x2, y1 < 30 < y2, "person" in found.classes) == (True, True, True)


@pytest.mark.parametrize("shape", [(1, 1), (2, 300)])
def test_tiny_pictures_come_back_whole(anonymizer, shape):
    rgb = np.full((*shape, 3), 90, np.uint8)
    assert np.array_equal([anonymizer.image(rgb), *anonymizer.video([rgb] * 2, 25)], [rgb] * 3)


def test_threads_share_it(anonymizer, person):
    def cover(rgb):
        return next(anonymizer.video([rgb], 25))

    inputs = [person, person[:, ::-1]]
    with ThreadPoolExecutor(2) as pool:
        assert np.array_equal(list(pool.map(cover, inputs)), list(map(cover, inputs)))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_of_a_data_loader_give_the_parents_pixels(anonymizer, person, method):
    if method not in torch.multiprocessing.get_all_start_methods():
        pytest.skip(f"this system cannot {method}")
    inputs = [person, person[:, ::-1].copy()]
    expected = list(map(anonymizer.image, inputs))
    loader = DataLoader(
        inputs, batch_size=None, collate_fn=anonymizer.image, num_workers=2, timeout=180,
        multiprocessing_context=method,
    )  # fmt: skip
    assert np.array_equal(list(loader), expected)


@pytest.mark.skipif(sys.platform != "linux", reason="a class from the manual cannot be spawned")
def test_examples_of_the_manual(person, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    forking = partial(DataLoader, timeout=180, multiprocessing_context="fork")
    monkeypatch.setattr(torch.utils.data, "DataLoader", forking)
    pictures.write(tmp_path / "photo.png", person)
    write_video(tmp_path / "north.mp4", [person] * 3)
    write_video(tmp_path / "south.mp4", [person[:, ::-1]] * 3)
    manual = (Path(__file__).parents[2] / "docs/python.md").read_text()
    examples, names = re.findall(r"```python\n(.*?)```", manual, re.S), {"__name__": "__main__"}
    for number, example in enumerate(examples, 1):
        exec(compile(example, f"example {number}", "exec"), names)
    assert len(examples) == manual.count("```") / 2
    assert all(re.search(rf"\b{name}\b", manual) for name in orveil.__all__)
    for name in ("covered.png", "north-000000.png", "north-000002.png"):
        assert (pictures.read(tmp_path / name)[HEAD] == GREY).all()
    assert (names["mask"][HEAD].all(), len(names["heads"])) == (True, 1)
    assert capsys.readouterr().out.count("torch.Size([1, 100, 80, 3])") == 2


def test_import_loads_no_heavy_library():
    script = "import orveil, sys; print(*{name.partition('.')[0] for name in sys.modules})"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "orveil" in loaded
    assert not loaded & {"torch", "cv2", "av", "scipy", "onnxruntime", "transformers", "PIL"}
