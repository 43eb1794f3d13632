"""`orveil batch --ray`, on a real cluster that is bound to loopback and contacts nothing else."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import pytest
from batching import DEADLY, Loader, contents, fake_content, film, rows
from fakes import clear_frames

from orveil.core import machine
from orveil.runners import loading
from orveil.runners.batch import cluster

needs_ray = pytest.mark.skipif(not find_spec("ray"), reason="the extra `ray` is not installed")

_PATIENCE = 300  # seconds, for a machine under load


@contextmanager
def ray_cluster(*options):
    """Its address, and an environment for its clients."""
    with TemporaryDirectory(prefix="ray") as name:  # short, since Ray's sockets lie in it
        home = Path(name)
        # Without this file the head asks for cloud metadata, even with statistics off.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        env = {key: value for key, value in os.environ.items() if not key.startswith("RAY_")} | {
            "HOME": name,
            "PYTHONPATH": os.pathsep.join(sys.path),
            "RAY_AUTH_TOKEN": secrets.token_hex(),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "none",  # or the head reports that they are off
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # loopback, with no search for a route
            "RAY_memory_monitor_refresh_ms": "0",  # other tests' memory is no cause to kill
            "RAY_health_check_failure_threshold": "100",
            "RAY_raylet_start_wait_time_s": str(_PATIENCE),
            "RAY_worker_register_timeout_seconds": str(_PATIENCE),
            "RAY_agent_register_timeout_ms": str(_PATIENCE * 1000),
        }
        words = [
            sys.executable, "-m", "ray.scripts.scripts", "start", "--head", "--block",
            "--node-ip-address=127.0.0.1", "--port=0", "--min-worker-port=0", "--max-worker-port=0",
            "--dashboard-agent-listen-port=0", "--include-dashboard=false", "--no-monitor",
            "--disable-usage-stats", "--object-store-memory=80000000", f"--temp-dir={home}",
            "--dashboard-port=0",
            '--resources={"TPU": 0}',  # looking for one may ask for cloud metadata too
            *options,
        ]  # fmt: skip
        with (home / "log").open("w") as log:
            head = subprocess.Popen(words, env=env, stdout=log, stderr=log, start_new_session=True)
        try:
            yield _address_of(head, home), env
        finally:
            head.terminate()
            with suppress(subprocess.TimeoutExpired):
                head.wait(60)
            with suppress(ProcessLookupError):
                os.killpg(head.pid, signal.SIGKILL)


def _address_of(head, home):
    written, deadline = home / "ray_current_cluster", time.monotonic() + _PATIENCE
    while not (written.exists() and (address := written.read_text())):
        assert head.poll() is None and time.monotonic() < deadline, (home / "log").read_text()
        time.sleep(0.1)
    assert address.startswith("127.0.0.1:")
    return address


@pytest.fixture(scope="module")
def on_ray():
    """Runs a batch on two workers. The GPUs are only declared, and nothing uses them."""
    with ray_cluster("--num-cpus=2", "--num-gpus=2") as (address, env):

        def batch(notes, *options, **variables):
            words = [sys.executable, "-c", "import batching; batching.main()", notes]
            words += ["batch", "archive", "-o", "shared", "--ray", address, *options]
            return subprocess.run(
                words,
                env=env | variables,
                capture_output=True,
                text=True,
                timeout=3 * _PATIENCE,
                check=False,
            )

        yield batch


@needs_ray
def test_cluster_that_loses_workers_writes_what_one_machine_does(
    on_ray, command, monkeypatch, tmp_path
):
    film(Path("archive/a-long/cam.mp4"), 14)
    for name in ("b/left.mp4", "b/right.mp4", "c/cam.mp4", "d/cam.mp4", "e/cam.mp4"):
        film(Path("archive", name))
    film(Path("archive/broken/cam.mp4")).write_bytes(b"no video")
    here, there = Loader(tmp_path / "here"), Loader(tmp_path / "there")
    monkeypatch.setattr(loading, "load_models", here)
    monkeypatch.setattr(loading, "content_models", fake_content)
    monkeypatch.setenv(machine.CORES_VARIABLE, "1")  # the encoder's bytes follow its threads
    hiding = "--hide", "text", "--role", "right=screen"
    assert command("batch", "archive", "-o", "local", *hiding)[0] == 1

    ended = on_ray(there.notes, *hiding)

    assert (ended.returncode, "5 done, 1 failed" in ended.stdout) == (1, True), ended.stderr
    assert ended.stderr.count("a-long: its worker died") == len(set(there.who("died"))) == 1
    assert contents(Path("shared")) == contents(Path("local"))
    assert rows(Path("shared.work/summary.csv")) == rows(Path("local.work/summary.csv"))
    assert not clear_frames("shared/a-long/cam.mp4")
    report = json.loads(Path("shared/b/report.json").read_text())
    assert (report["look"]["hide"], report["cameras"][1]["role"]) == (["text"], "screen")
    assert "c: It has no camera 'right'" in ended.stderr
    loads = Counter(there.who("loaded"))
    assert sorted(there.who("cores=1")) == sorted(loads)
    assert set(loads.values()) == {1} and 2 <= len(loads) <= 3
    assert sorted(there.who("gpus=0") + there.who("gpus=1")) == sorted(loads)
    assert len(there.who("2.0")) == 1  # what was done before the death is not done again


@needs_ray
def test_case_that_kills_every_worker_is_given_up(on_ray, command, tmp_path):
    film(Path("archive/a/cam.mp4"), size=DEADLY)
    for name, width in zip("bcd", (304, 320, 336), strict=True):
        film(Path("archive", name, "cam.mp4"), size=(width, 180))
    there = Loader(tmp_path / "there")

    ended = on_ray(there.notes, TOGETHER="4")  # two on each GPU

    assert (ended.returncode, "3 done, 1 failed" in ended.stdout) == (1, True), ended.stderr
    assert "3 workers died on it" in ended.stdout
    assert len(set(there.who("died"))) == cluster.MAX_TRIES


@pytest.mark.parametrize(
    ("device", "expected"),
    [
        (None, [("gpu", 8, 1, 2)] * 2),
        ("cpu", [("gpu", 4, 0, 1)] * 4 + [("cpu", 4, 0, 1)] * 3),
    ],
)
def test_each_gpu_gets_a_worker_and_otherwise_every_few_cores(device, expected):
    machines = {"gpu": {"CPU": 16, "GPU": 2}, "cpu": {"CPU": 12}, "head": {}, "dead": {"GPU": 1}}
    nodes = [{"NodeID": n, "Resources": own, "Alive": n != "dead"} for n, own in machines.items()]
    slots = cluster.plan_slots(nodes, device, None, 100)
    assert [(s.node, s.cores, s.gpus, s.cases) for s in slots] == expected


@needs_ray
def test_address_that_leads_nowhere_is_refused_before_anything_is_written(command):
    film(Path("archive/a/cam.mp4"))
    with socket.socket() as closed:  # ours, and not listening
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        for given, cause in (
            (address, "no Ray cluster answers"),
            (f"ray://{address}", "HOST:PORT"),
        ):
            code, _, error = command("batch", "archive", "-o", "out", "--ray", given)
            assert (code, cause in error) == (2, True)
    assert [path.name for path in Path().iterdir()] == ["archive"]


def test_missing_extra_is_named(command, monkeypatch):
    film(Path("archive/a/cam.mp4"))
    monkeypatch.setattr(cluster, "find_spec", lambda _: None)
    code, _, error = command("batch", "archive", "-o", "out", "--ray", "auto")
    assert (code, "pip install '.[ray]'" in error) == (1, True)


def test_ray_is_told_to_keep_quiet_before_it_connects(command, monkeypatch):
    def init(*_, **__):
        seen.update(os.environ)
        raise ConnectionError

    seen = {}
    film(Path("archive/a/cam.mp4"))
    monkeypatch.setattr(os, "environ", {"RAY_USAGE_STATS_ENABLED": "1"})
    monkeypatch.setattr(cluster, "find_spec", lambda _: True)
    monkeypatch.setitem(sys.modules, "ray", SimpleNamespace(init=init))
    code, _, error = command("batch", "archive", "-o", "out", "--ray", "auto")
    assert (code, "no Ray cluster answers" in error) == (2, True)
    for name in (
        "USAGE_STATS_ENABLED",
        "ENABLE_WINDOWS_OR_OSX_CLUSTER",
        "ENABLE_UV_RUN_RUNTIME_ENV",
    ):
        assert seen[f"RAY_{name}"] == "0"
