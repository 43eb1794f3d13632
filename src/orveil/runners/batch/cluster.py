"""Runs the cases on a Ray cluster whose machines share the storage."""

import logging
import os
import re
import socket
from collections import Counter, deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import shorten
from typing import Any

from filelock import FileLock, Timeout

from orveil.core.errors import InputError, OrveilError
from orveil.core.progress import Progress
from orveil.runners.batch.case import CaseOutcome, CaseStatus, CaseTask, redirect_notices
from orveil.runners.batch.request import BatchRequest
from orveil.runners.batch.workers import BatchWorker
from orveil.runners.loading import model_loader
from orveil.store import work_folder

log = logging.getLogger("orveil")

MAX_TRIES = 3
_CORES_PER_WORKER = 8  # one case keeps no more than this busy
_CONNECT_SECONDS = 10
_STARTUP_SECONDS = 300
_LOCK_WAIT_SECONDS = 120  # a file server keeps a dead machine's locks for about 90 s
_RAY_ENV = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Stops Ray looking up its route to a public DNS server. Its node gives it its address anyway.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Stops Ray under `uv run` sending the cluster the current folder, which may hold footage.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
_Outcomes = Iterator[tuple[CaseTask, CaseOutcome]]


def check_address(address: str) -> None:
    """Fails early if no cluster answers, since Ray would retry a dead address for many minutes."""
    if not find_spec("ray"):
        raise OrveilError("--ray needs the extra `ray`. In the clone: pip install '.[ray]'")
    if address == "auto":
        return
    if not (parts := re.fullmatch(r"\[?([\w.:-]+?)\]?:(\d{1,5})", address)):
        raise InputError(f"Bad --ray {address!r}: give the HOST:PORT that `ray start` printed.")
    try:
        socket.create_connection((parts[1], int(parts[2])), _CONNECT_SECONDS).close()
    except (OSError, OverflowError, UnicodeError):
        raise _unreachable_error(address) from None


def _unreachable_error(address: str) -> InputError:
    return InputError(
        f"{address}: no Ray cluster answers there. Start one with `ray start --head`, "
        "and run this command on one of its machines."
    )


@contextmanager
def _connect(address: str) -> Iterator[Any]:
    os.environ.update(_RAY_ENV)  # Ray reads them as it is imported
    os.environ.setdefault("RAY_NUM_REDIS_GET_RETRIES", "1")
    os.environ.setdefault("RAY_py_gcs_connect_timeout_s", str(_CONNECT_SECONDS))
    import ray

    try:
        ray.init(address, log_to_driver=False, logging_level=logging.CRITICAL)
    except Exception as error:  # Ray's errors share no base
        if type(error) is ConnectionError:  # a missing token is one of its subclasses
            raise _unreachable_error(address) from None
        raise OrveilError(f"{address}: Ray refuses to connect. {_last_line(error)}") from error
    try:
        yield ray
    finally:
        ray.shutdown()


def _last_line(error: Exception) -> str:
    return shorten(str(error).strip().rpartition("\n")[2], 300)


@dataclass(frozen=True)
class WorkerSlot:
    """The resources of one worker. `node_slots` is the number of workers on its machine."""

    node: str
    cores: int
    gpus: int
    node_slots: int


def plan_slots(nodes: Sequence[Mapping[str, Any]], device: str | None) -> list[WorkerSlot]:
    """Returns a slot for each GPU if there are any, and otherwise one for every few cores."""
    alive = {node["NodeID"]: node["Resources"] for node in nodes if node["Alive"]}
    gpus = str(device).lower() != "cpu" and any(res.get("GPU") for res in alive.values())
    slots = []
    for node, resources in alive.items():
        cores = int(resources.get("CPU", 0))
        count = int(resources.get("GPU", 0)) if gpus else -(-cores // _CORES_PER_WORKER)
        slots += [WorkerSlot(node, cores // count, int(gpus), count) for _ in range(count)]
    return slots


class _WorkerActor:
    """Runs cases in a Ray actor, which keeps its models from one case to the next."""

    def __init__(self, request: BatchRequest) -> None:
        self._request = request
        self._worker: BatchWorker | None = None

    def version(self) -> str:
        return version("orveil")

    def lacks(self, paths: Sequence[Path]) -> tuple[str, Path] | None:
        missing = next((path for path in paths if not os.access(path, os.R_OK)), None)
        return (socket.gethostname(), missing) if missing else None

    def do(self, task: CaseTask, retry: bool) -> tuple[CaseOutcome, list[str]]:
        if retry and work_folder.is_work_folder(task.work):
            with suppress(Timeout), FileLock(task.work / work_folder.LOCK_FILE, _LOCK_WAIT_SECONDS):
                pass
        self._worker = self._worker or BatchWorker(self._request)
        notices: list[str] = []
        with redirect_notices(notices.append):
            return self._worker.do(task, Progress()), notices


@dataclass
class _Assignment:
    """A worker and its current task, which is None while the worker starts."""

    slot: WorkerSlot
    actor: Any
    task: CaseTask | None = None


class _ActorPool:
    """Hands cases only to workers that have started, so one that cannot start delays no case."""

    def __init__(
        self, ray: Any, request: BatchRequest, tasks: Iterator[CaseTask], inputs: list[Path]
    ):
        self._ray, self._request, self._tasks, self._inputs = ray, request, tasks, inputs
        self._awaited: dict[Any, _Assignment] = {}
        self._retries: deque[CaseTask] = deque()
        self._deaths: Counter[str | WorkerSlot] = Counter()  # by case, and by slot while starting

    def start(self, slot: WorkerSlot) -> None:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        # Workers on one machine share its cores.
        callers = slot.node_slots * min(max(slot.cores, 2), _CORES_PER_WORKER)
        request = replace(self._request, models=model_loader(self._request.settings, callers))
        strategy = NodeAffinitySchedulingStrategy(slot.node, soft=True)
        options = {"num_cpus": slot.cores, "num_gpus": slot.gpus, "scheduling_strategy": strategy}
        actor = self._ray.remote(_WorkerActor).options(**options).remote(request)
        self._awaited[actor.version.remote()] = _Assignment(slot, actor)

    def outcomes(self, count: int) -> _Outcomes:
        while count:
            busy = any(job.task for job in self._awaited.values())
            ready, _ = self._ray.wait(list(self._awaited), timeout=_STARTUP_SECONDS)
            if not ready and not busy:
                raise OrveilError(
                    f"No Ray worker started in {_STARTUP_SECONDS} s. "
                    "See with `ray status` whether other jobs hold the cluster's cores or GPUs."
                )
            for reply in ready:
                for ended in self._on_reply(reply, self._awaited.pop(reply)):
                    count -= 1
                    yield ended

    def _on_reply(self, reply: Any, job: _Assignment) -> _Outcomes:
        try:
            if job.task:
                outcome, notices = self._ray.get(reply)
            else:
                self._check(job, self._ray.get(reply))
        except self._ray.exceptions.RayError as error:
            yield from self._on_death(job, error)
            return
        if job.task:
            for notice in notices:
                log.warning("%s: %s", job.task.case.name, notice)
            yield job.task, outcome
        retry = bool(self._retries)
        if task := self._retries.popleft() if retry else next(self._tasks, None):
            self._awaited[job.actor.do.remote(task, retry)] = replace(job, task=task)
        else:
            self._ray.kill(job.actor)

    def _on_death(self, job: _Assignment, error: Exception) -> _Outcomes:
        self._ray.kill(job.actor)
        culprit = job.task.case.name if job.task else job.slot
        self._deaths[culprit] += 1
        if not job.task and self._deaths[culprit] >= MAX_TRIES * job.slot.node_slots:
            raise OrveilError(
                f"A Ray worker cannot start: {_last_line(error)} "
                "Install this orveil on every machine of the cluster."
            )
        if job.task and self._deaths[culprit] >= MAX_TRIES:
            reason = f"{MAX_TRIES} workers died on it. Check its files, and the free memory."
            yield job.task, CaseOutcome(CaseStatus.FAILED, reason)
        elif job.task:
            log.warning("%s: its worker died. Another goes on where it stopped.", culprit)
            self._retries.append(job.task)
        self.start(job.slot)

    def _check(self, job: _Assignment, worker_version: str) -> None:
        if worker_version != (ours := version("orveil")):
            problem = f"A Ray worker has orveil {worker_version}."
            raise OrveilError(f"{problem} Install {ours} on every machine.")
        with ExitStack() as stack:
            # A folder of the same name on the worker's local disk would lack these probes.
            probes = [
                Path(stack.enter_context(TemporaryDirectory(prefix=".orveil-probe-", dir=place)))
                for place in (self._request.work, self._request.output)
            ]
            missing = self._ray.get(job.actor.lacks.remote([*probes, *self._inputs]))
        if missing:
            machine, path = missing
            raise InputError(
                f"{path.parent if path in probes else path}: the Ray worker on {machine} does not "
                "see it. Mount it at this path on every machine, and run Ray as this user."
            )


def run_on_ray(
    address: str, request: BatchRequest, tasks: Iterator[CaseTask], planned: Sequence[CaseTask]
) -> Generator[tuple[CaseTask, CaseOutcome]]:
    """Yields each task's outcome. `tasks` yields those of `planned`, announcing each in turn."""
    paths = [*request.files, *(path for task in planned for path in task.case.paths)]
    inputs = [path for path in paths if os.access(path, os.R_OK)]
    request.output.mkdir(parents=True, exist_ok=True)
    with _connect(address) as ray:
        if not (slots := plan_slots(ray.nodes(), request.settings.models.device)):
            raise OrveilError(f"{address}: the cluster has no cores for work. Add a machine to it.")
        pool = _ActorPool(ray, request, tasks, inputs)
        for slot in slots:
            pool.start(slot)
        yield from pool.outcomes(len(planned))
