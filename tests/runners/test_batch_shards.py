"""`orveil batch --shard`, and the script for Slurm. Slurm itself is never run."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from batching import Loader, contents, film, rows, run_in_this_process
from fakes import clear_frames

from orveil.runners import loading
from orveil.runners.batch import planning, shards
from orveil.runners.batch.shards import Shard

SCRIPT = Path(__file__).parents[2] / "deploy/slurm-array.sh"
OUT, WORK = Path("out"), Path("out.work")


def statuses(table="summary.csv"):
    return {row["case"]: row["status"] for row in rows(WORK / table)}


@pytest.fixture
def batch(command, monkeypatch, tmp_path):
    monkeypatch.setattr(loading, "load_models", Loader(tmp_path / "notes"))
    run_in_this_process(monkeypatch)
    return lambda *options: command("batch", "archive", "-o", OUT, *options)


def array_task(program, task, first, last, count, *arguments, **variables):
    """Starts the script as Slurm would, with `program` in place of orveil and Apptainer."""
    for name in ("orveil", "apptainer"):
        if not (path := Path("bin", name)).exists():
            path.parent.mkdir(exist_ok=True)
            path.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, program))} "$@"\n')
            path.chmod(0o755)
    array = {"ID": task, "MIN": first, "MAX": last, "COUNT": count}
    env = os.environ | {f"SLURM_ARRAY_TASK_{name}": str(n) for name, n in array.items()} | variables
    env["PATH"] = f"{Path('bin').absolute()}{os.pathsep}{env['PATH']}"
    env["PYTHONPATH"] = os.pathsep.join(sys.path)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen([SCRIPT, *arguments], env=env, text=True, **pipes)


def test_array_that_starts_at_once_does_each_case_once_and_fills_one_tree(batch, tmp_path):
    widths = dict(zip("abcde", range(256, 336, 16), strict=True))
    for name, width in widths.items():
        film(Path("archive", f"Meier {name}", "cam.mp4"), size=(width, 180))
    film(Path("archive/Meier z/cam.mp4")).write_bytes(b"no video")
    loader = Loader(tmp_path / "array")
    program = [sys.executable, "-c", "import batching; batching.main(alone=True)", loader.notes]
    words = "archive", "-o", "out", "--neutral-names"
    limits = {"TOGETHER": "2", "SLURM_CPUS_PER_TASK": "1"}

    tasks = [array_task(program, task, 0, 1, 2, *words, **limits) for task in range(2)]
    said = [task.communicate()[0] for task in tasks]

    assert [task.returncode for task in tasks] == [0, 1], said
    assert [len(loader.who(f"width={width}")) for width in widths.values()] == [1] * 5
    assert len(loader.who("cores=1")) == 2
    ended = {f"case-000{n}": "done" for n in range(1, 6)} | {"case-0006": "failed"}
    assert statuses() == statuses("details.csv") == ended
    assert [row["source"][-1] for row in rows(WORK / "details.csv")] == list("abcdez")
    for name, width in zip(ended, widths.values(), strict=False):
        assert json.loads((OUT / name / "report.json").read_text())["cameras"][0]["width"] == width
        assert not clear_frames(OUT / name / "camera-1.mp4")
    assert any("The whole batch, so far: 5 done, 1 failed." in text for text in said)
    assert not any("not of this batch" in text for text in said)
    assert WORK.stat().st_mode & 0o777 == 0o700

    sharded, details = contents(OUT), (WORK / "details.csv").read_text()
    assert "5 skipped, 1 failed" in batch("--neutral-names")[1]
    assert contents(OUT) == sharded
    assert (WORK / "details.csv").read_text() == details.replace(",done,", ",skipped,")


def test_shards_that_start_at_different_times_agree_on_a_growing_archive(batch, command):
    for name in "bc":
        film(Path("archive", name, "cam.mp4"))
    assert "The whole batch, so far: 1 done, 1 not run." in batch("--shard", "1/2")[1]
    assert command("report", WORK)[0] == 0
    assert "Not run." in (WORK / "report.html").read_text()

    film(Path("archive/a/cam.mp4"))  # which sorts first, and must not push `c` into shard 1
    assert "c: to do" in (said := batch("--shard", "2/2", "--dry-run")[1]) and "a: " not in said
    assert batch("--shard", "2/2")[0] == 0
    assert statuses() == {"a": "not run", "b": "done", "c": "done"}
    batch("--shard", "1/2")
    assert statuses() == {"a": "done", "b": "skipped", "c": "done"}
    page = (WORK / "report.html").read_text()
    assert "Not run." not in page and "signed off: 0 of 3" in page

    code, said, _ = batch("--shard", "9/9", "--region", "body")
    assert (code, "Cases: none." in said) == (0, True)
    assert set(statuses().values()) == {"not run"}  # none was done with these options


@pytest.mark.parametrize(
    ("running", "options", "code"),
    [("1/2", "--shard=1/2", 1), ("1/2", "--shard=2/3", 1), ("1/2", "", 1), ("", "--shard=1/2", 1),
     ("1/2", "--shard=2/2", 0)],
)  # fmt: skip
def test_run_that_could_take_the_same_cases_is_refused(batch, running, options, code):
    film(Path("archive/a/cam.mp4"))
    planning.prepare_tree(WORK)
    with shards.claim(WORK, Shard.parse(running) if running else None):
        ended, _, told = batch(*options.split())
    assert (ended, "is using it" in told, contents(OUT)) == (code, bool(code), {})


@pytest.mark.parametrize(
    ("options", "cause"),
    [("0/8", "counts from 1"), ("9/8", "counts from 1"), ("1/0", "counts from 1"), ("/8", "I/N"),
     ("-1/8", "I/N"), ("3", "I/N"), ("", "I/N"), ("1/2 --ray=auto", "--ray or --shard")],
)  # fmt: skip
def test_bad_shard_is_refused_before_anything_is_written(batch, options, cause):
    Path("archive").mkdir()
    code, _, told = batch(*f"--shard={options}".split())
    assert (code, cause in told, WORK.exists()) == (2, True, False)


@pytest.mark.parametrize(
    ("array", "variables", "code", "expected"),
    [
        ((8, 1, 8, 8), {}, 0, "batch|my cases.csv|--shard|8/8|"),
        ((3, 3, 3, 1), {}, 0, "--shard|1/1|"),
        ((1, 1, 2, 2), {"ORVEIL_IMAGE": "a b.sif", "CUDA_VISIBLE_DEVICES": "0"}, 0,
         "run|--nv|a b.sif|batch|my cases.csv|--shard|1/2|"),
        ((5, 1, 7, 3), {}, 2, "has gaps"),
        (("", "", "", ""), {}, 1, "sbatch --array"),
    ],
)  # fmt: skip
def test_script_numbers_the_shards_whatever_the_array(command, array, variables, code, expected):
    task = array_task(["printf", "%s|"], *array, "my cases.csv", **variables)
    assert expected in task.communicate()[0]
    assert task.returncode == code
