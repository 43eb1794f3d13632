import subprocess
import sys
from pathlib import Path

import pytest
from fakes import walk, write_video
from hypothesis import settings

from orveil import cli
from orveil.runners import loading

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# These files need a real model, a browser or a server, or take long.
SLOW = {
    "real_models", "real_adapting", "packaging", "legacy", "stored_current", "tooling", "builtin",
    "models", "adapters", "review_page", "ray", "live", "live_security", "interruptions", "drift",
    "cross_view", "association", "batch_commands", "work_folder", "batch", "doubts", "media",
    "faults", "review_server", "editing", "sign_off", "study", "study_page", "live_content",
    "batch_workers", "batch_shards",
}  # fmt: skip


def pytest_collection_modifyitems(items):
    """Marks the slow files, and puts the longest first so that no worker ends with one."""
    for item in items:
        if item.path.stem.removeprefix("test_") in SLOW:
            item.add_marker(pytest.mark.slow)
    items.sort(key=lambda item: not item.path.name.startswith("test_real"))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def clip(tmp_path):
    return write_video(tmp_path / "cam.mp4", walk(1.2))


@pytest.fixture(scope="session")
def long_clip(tmp_path_factory):
    """Three chunks of time."""
    return write_video(tmp_path_factory.mktemp("long") / "cam.mp4", walk(12, fps=15), fps=15)


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared/data"
    if not folder.is_dir():
        pytest.skip("the labelled footage is not beside the checkout, in ../shared/data")
    return folder


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Runs in this process, in `tmp_path`, where loading a model fails the test."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(loading, "load_models", lambda *_, **__: pytest.fail("a model was loaded"))

    def call(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["orveil", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        printed = capsys.readouterr()
        return ended.value.code, printed.out, printed.err

    return call


@pytest.fixture(scope="session")
def orveil_command():
    def command(*arguments, **options):
        words = [sys.executable, "-m", "orveil", *map(str, arguments)]
        return subprocess.run(words, capture_output=True, text=True, check=False, **options)

    return command
