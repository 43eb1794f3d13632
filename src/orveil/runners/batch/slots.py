"""Divides a machine among a batch's workers."""

from dataclasses import dataclass, field, replace
from os import environ

from orveil.core import machine
from orveil.models.runtime import engine

CORES_PER_CASE = 4  # the threads of one process share Python's lock, so several do more
MEMORY_PER_CASE = 2 * 2**30
_CASES_PER_GPU = (2, 4)  # the least keeps it busy while one case is tracked or encoded
_GPUS_VARIABLE = "CUDA_VISIBLE_DEVICES"
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")


@dataclass(frozen=True)
class WorkerSlot:
    """One worker: a process that runs so many `cases` at once on one set of models.

    `pinned` holds the variables that confine it to its GPU. `node` is its machine, on Ray.
    """

    cores: int
    cases: int = 1
    gpus: int = 0
    pinned: dict[str, str] = field(default_factory=dict)
    node: str = ""

    def environment(self) -> dict[str, str]:
        """Returns the variables for its process. The user's own limits on threads stay."""
        threads = {name: environ.get(name, str(self.cores)) for name in _THREAD_VARIABLES}
        return threads | self.pinned | {machine.CORES_VARIABLE: str(self.cores)}


def divide(cores: int, memory: float, gpus: int, jobs: int | None, cases: int) -> list[WorkerSlot]:
    """Returns a slot for each GPU, or else for every few cores. They run `jobs` cases in all."""
    if not jobs:
        least, most = _CASES_PER_GPU
        jobs = -(-cores // CORES_PER_CASE)
        jobs = gpus * min(max(jobs // gpus, least), most) if gpus else jobs
        jobs = int(min(jobs, max(memory / MEMORY_PER_CASE, 1)))
    jobs = min(jobs, cases) if cores else 0
    count = min(gpus, jobs) if gpus else jobs
    return [
        WorkerSlot(max(_share(cores, count, n), 1), _share(jobs, count, n), min(gpus, 1))
        for n in range(count)
    ]


def _share(total: int, count: int, index: int) -> int:
    return total // count + (index < total % count)


def plan_local(device: str | None, jobs: int | None, cases: int) -> list[WorkerSlot]:
    """Returns the slots of this machine. A device with a number, such as cuda:1, is used alone."""
    chosen = engine.select_device(device)
    if uses_all := chosen.startswith("cuda") and ":" not in (device or ""):
        gpus = sum(name.startswith("cuda") for name in engine.list_devices())
    else:
        gpus = int(chosen != "cpu")
    slots = divide(machine.usable_cores(), machine.usable_memory(), gpus, jobs, cases)
    if not uses_all:
        return slots
    # A job may have been given some of the machine's GPUs, by number or by UUID.
    given = environ.get(_GPUS_VARIABLE)
    names = [name.strip() for name in given.split(",")] if given else map(str, range(gpus))
    pairs = zip(slots, names, strict=False)
    return [replace(slot, pinned={_GPUS_VARIABLE: name}) for slot, name in pairs]
