import os

import pytest

from orveil.core import machine

GB = 2**30
V2 = {"proc/self/cgroup": "0::/job/step\n"}
V1 = {"proc/self/cgroup": "4:memory:/job\n3:cpuset:/\n2:cpu,cpuacct:/job\n0::/\n"}


@pytest.mark.parametrize(
    ("files", "variables", "expected"),
    [
        ({}, {}, (64, 100)),
        (V2 | {"job/step/cpu.max": "max 100000", "job/step/memory.max": "max"}, {}, (64, 100)),
        (V2 | {"job/cpu.max": "250000 100000", "job/memory.max": 8 * GB}, {}, (3, 8)),
        (V2 | {"cpu.max": "50000 100000", "memory.max": 4 * GB}, {}, (1, 4)),  # in a container
        (V1 | {"cpu/job/cpu.cfs_quota_us": -1, "cpu/job/cpu.cfs_period_us": 100}, {}, (64, 100)),
        (V1 | {"cpu/job/cpu.cfs_quota_us": 600, "cpu/job/cpu.cfs_period_us": 100}, {}, (6, 100)),
        (V1 | {"memory/job/memory.limit_in_bytes": 5 * GB}, {}, (64, 5)),
        ({}, {"SLURM_CPUS_PER_TASK": "8", "SLURM_MEM_PER_CPU": "2048"}, (8, 16)),
        ({}, {"SLURM_CPUS_ON_NODE": "12", "SLURM_MEM_PER_NODE": "4096"}, (12, 4)),
        ({}, {"SLURM_CPUS_PER_TASK": "128", "SLURM_MEM_PER_NODE": "0"}, (64, 100)),
    ],
)
def test_the_tightest_limit_counts(tmp_path, monkeypatch, files, variables, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(os, "environ", variables)
    for name, text in (files | {"proc/meminfo": f"MemAvailable:  {100 * 2**20} kB"}).items():
        path = tmp_path / ("" if name.startswith("proc") else "sys/fs/cgroup") / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    assert (machine.usable_cores(tmp_path), machine.usable_memory(tmp_path) / GB) == expected
