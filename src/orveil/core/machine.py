"""The cores and the memory that this process may use, within a container's or a job's limits."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

CORES_VARIABLE = "ORVEIL_WORKER_CORES"  # a batch gives each of its workers a share in this


def usable_cores(root: Path = Path("/")) -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    job = _variable("SLURM_CPUS_PER_TASK") or _variable("SLURM_CPUS_ON_NODE")
    limits = [allowed or 1, job, _variable(CORES_VARIABLE)]
    for group in _control_groups(root, "cpu"):
        # Versions 2 and 1. Each has "max" or -1 for the quota if there is none.
        match _numbers(group / "cpu.max") or [
            *_numbers(group / "cpu.cfs_quota_us"),
            *_numbers(group / "cpu.cfs_period_us"),
        ]:
            case [quota, period]:
                limits.append(math.ceil(quota / period))
    return min(filter(None, limits))


def usable_memory(root: Path = Path("/")) -> float:
    """Returns bytes, or infinity on a system that states no limit."""
    per_core = _variable("SLURM_MEM_PER_CPU") * usable_cores(root)
    limits = [2**20 * (_variable("SLURM_MEM_PER_NODE") or per_core)]
    if free := re.search(r"MemAvailable:\s*(\d+) kB", _read(root / "proc/meminfo")):
        limits.append(2**10 * int(free[1]))
    elif hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for group in _control_groups(root, "memory"):
        limits += _numbers(group / "memory.max") + _numbers(group / "memory.limit_in_bytes")
    return min(filter(None, limits), default=math.inf)


def _control_groups(root: Path, controller: str) -> Iterator[Path]:
    """Yields the folders of this process's cgroup and of those above it, whose limits bind too."""
    for names, path in re.findall(r"(?m)^\d+:([^:]*):/(.*)$", _read(root / "proc/self/cgroup")):
        if not names or controller in names.split(","):
            mount = root / "sys/fs/cgroup" / (controller if names else "")
            yield from (mount / group for group in (Path(path), *Path(path).parents))


def _variable(name: str) -> int:
    text = os.environ.get(name, "")
    return int(text) if text.isdecimal() else 0


def _numbers(path: Path) -> list[int]:
    return [int(word) for word in _read(path).split() if word.isdecimal()]


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(errors="replace")
    return ""
