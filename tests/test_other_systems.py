"""Systems and devices that the tests do not run on, each as its documents describe it."""

import errno
import logging
import sys
from pathlib import Path
from types import SimpleNamespace

import av
import pytest
import torch
from adaptation.test_adapting import lesson_for
from fakes import FakeModels
from runners.test_live import live

from orveil.adaptation import trainer
from orveil.core import files
from orveil.core.progress import Progress
from orveil.core.settings import RenderSettings
from orveil.io.media import decoding, encoding, nvidia
from orveil.models import general
from orveil.runners import loading
from orveil.runners.live import addresses, capture


def windows(monkeypatch, module, version=(3, 13, 0)):
    monkeypatch.setattr(module, "sys", SimpleNamespace(platform="win32", version_info=version))


def refusing(monkeypatch, refuses):
    """Windows does not replace a file while a reader holds it."""
    replace = Path.replace

    def held(source, target):
        if refuses(target):
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", held)


def test_windows_file_is_replaced_once_its_reader_lets_go(tmp_path, monkeypatch):
    windows(monkeypatch, files)
    answers = iter([True, True, False])
    refusing(monkeypatch, lambda _: next(answers))
    with files.atomic_write(tmp_path / "a") as file:
        file.write(b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"new"]


def test_windows_reader_of_the_live_report_stops_no_camera(clip, out, monkeypatch):
    monkeypatch.setattr("orveil.runners.live.live_run._REPORT_SECONDS", 0.1)
    refused = []

    def is_held(target):
        if held := target.name == "report.json" and target.exists() and len(refused) < 3:
            refused.append(target)
        return held

    refusing(monkeypatch, is_held)
    report = live([clip], [out], look_ahead=0.2)
    assert (len(refused), report.finished, report.cameras[0].frames_received) == (3, True, 30)


@pytest.mark.parametrize(
    ("version", "warned"),
    [((3, 11, 9), True), ((3, 11, 10), False), ((3, 12, 3), True), ((3, 13, 0), False)],
)
def test_windows_folder_that_python_cannot_protect_gets_a_notice(
    tmp_path, monkeypatch, caplog, version, warned
):
    windows(monkeypatch, files, version)
    with caplog.at_level(logging.WARNING):
        files.make_private_folder(tmp_path / "work")
    assert ("could not be made private" in caplog.text) == warned


def test_mac_camera_is_asked_for_a_rate_that_it_has():
    for fps, asked in [(None, "30"), (15, "15")]:
        [source] = addresses.parse_sources(["avfoundation:0"], fps=fps)
        assert source.address.connect_options("cam") == {"framerate": asked}


def test_mac_camera_that_says_try_again_is_not_lost(monkeypatch):
    answers = iter(["first", None, None, "second"])

    def packets_of(*_):
        for answer in answers:
            if answer is None:
                raise av.error.BlockingIOError(errno.EAGAIN, "Resource temporarily unavailable")
            yield answer

    monkeypatch.setattr(decoding, "demux", packets_of)
    assert list(capture._poll_packets(None, None)) == ["first", "second"]


def test_training_asks_for_no_foreach_kernels_which_mps_lacks(tmp_path, monkeypatch):
    clipping = sys.modules["torch.nn.utils.clip_grad"]
    for check in ("_has_foreach_support", "_device_has_foreach_support"):
        monkeypatch.setattr(clipping, check, lambda *_: False)
    model, plan = torch.nn.Linear(1, 1), trainer.Hyperparameters(0.1, 20, 1)
    lesson = lesson_for(
        model, lambda _: (model(torch.ones(1)) - 5).square().sum(), tmp_path, plan=plan
    )
    losses = trainer.fit(lesson, Progress())
    assert losses[-1] < losses[0]


def test_nvidia_video_goes_to_the_card_that_was_named(monkeypatch):
    models = FakeModels()
    models.engine = SimpleNamespace(device="cuda:1")
    monkeypatch.setattr(general, "GeneralModels", lambda **_: models)
    monkeypatch.setattr(nvidia, "_gpu", "0")
    monkeypatch.setattr(nvidia, "_can_decode", lambda card: card == "1")
    monkeypatch.setattr(nvidia, "can_encode", lambda *_: True)
    monkeypatch.setattr(nvidia, "HWAccel", lambda *given, options, **_: (*given, options))
    loading.load_models(True, device="cuda:1")
    assert nvidia.hardware_decoder() == ("cuda", "1", {"primary_ctx": "1"})
    name, options = encoding._choose_encoder(RenderSettings(), (640, 360), "yuv420p", False, False)
    assert (name, options["gpu"]) == ("h264_nvenc", "1")
