"""Runs the cases on a Ray cluster whose machines share the storage."""

import logging
import math
import os
import re
import socket
from collections import Counter
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import shorten
from threading import Lock
from typing import Any

from filelock import FileLock, Timeout

from orveil.core.errors import InputError, OrveilError
from orveil.core.parallel import workers_for
from orveil.core.progress import Progress
from orveil.runners.batch import notices, slots
from orveil.runners.batch.case import CaseOutcome, CaseStatus, CaseTask
from orveil.runners.batch.case_queue import CaseQueue
from orveil.runners.batch.request import BatchRequest
from orveil.runners.batch.slots import WorkerSlot
from orveil.runners.batch.workers import BatchWorker
from orveil.runners.loading import model_loader
from orveil.store import work_folder

MAX_TRIES = 3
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


def plan_slots(
    nodes: Sequence[Mapping[str, Any]], device: str | None, jobs: int | None, cases: int
) -> list[WorkerSlot]:
    """Returns a slot for each GPU if there are any, and otherwise one for every few cores."""
    alive = {node["NodeID"]: node["Resources"] for node in nodes if node["Alive"]}
    use_gpus = str(device).lower() != "cpu" and any(res.get("GPU") for res in alive.values())
    planned = []
    for node, resources in alive.items():
        cores, gpus = int(resources.get("CPU", 0)), int(resources.get("GPU", 0)) * use_gpus
        if gpus or not use_gpus:
            own = slots.divide(cores, resources.get("memory", math.inf), gpus, jobs, cases)
            planned += [replace(slot, node=node) for slot in own[:cores]]  # each reserves a core
    return planned


class _WorkerActor:
    """Runs cases in the threads of a Ray actor, which keeps its models from case to case."""

    def __init__(self, request: BatchRequest) -> None:
        self._request, self._starting = request, Lock()
        self._worker: BatchWorker | None = None
        self._other_notices: list[str] = []
        notices.catch_the_rest(self._other_notices.append)

    def version(self) -> str:
        return version("orveil")

    def lacks(self, paths: Sequence[Path]) -> tuple[str, Path] | None:
        missing = next((path for path in paths if not os.access(path, os.R_OK)), None)
        return (socket.gethostname(), missing) if missing else None

    def do(self, task: CaseTask, retry: bool) -> tuple[CaseOutcome, list[str], list[str]]:
        """Returns the outcome, the notices of the case, and any of the whole worker."""
        if retry and work_folder.is_work_folder(task.work):
            with suppress(Timeout), FileLock(task.work / work_folder.LOCK_FILE, _LOCK_WAIT_SECONDS):
                pass
        own: list[str] = []
        with self._starting:  # not earlier, as it reads files that `lacks` must first look for
            self._worker = self._worker or BatchWorker(self._request)
        with notices.redirect(own.append):
            outcome = self._worker.do(task, Progress())
        with self._starting:
            others = [self._other_notices.pop(0) for _ in self._other_notices[:]]
        return outcome, own, others


@dataclass(eq=False)
class _Actor:
    """A worker, with the task of each reply that is awaited. That is None while it starts."""

    slot: WorkerSlot
    handle: Any
    awaited: dict[Any, CaseTask | None] = field(default_factory=dict)

    @property
    def tasks(self) -> list[CaseTask]:
        return [task for task in self.awaited.values() if task]


class _ActorPool:
    """Hands cases only to workers that have started, so one that cannot start delays no case."""

    def __init__(
        self, ray: Any, request: BatchRequest, tasks: Iterator[CaseTask], inputs: list[Path]
    ):
        self._ray, self._request, self._inputs = ray, request, inputs
        self._queue = CaseQueue(tasks, MAX_TRIES)
        self._actors: list[_Actor] = []
        self._failed_starts: Counter[str] = Counter()  # by machine

    def start(self, slot: WorkerSlot) -> None:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        models = model_loader(self._request.settings, workers_for(slot.cores))
        actor = self._ray.remote(_WorkerActor).options(
            num_cpus=slot.cores,
            num_gpus=slot.gpus,
            max_concurrency=slot.cases,
            runtime_env={"env_vars": slot.environment()},
            scheduling_strategy=NodeAffinitySchedulingStrategy(slot.node, soft=True),
        )
        handle = actor.remote(replace(self._request, models=models))
        self._actors.append(_Actor(slot, handle, {handle.version.remote(): None}))

    def outcomes(self, count: int) -> _Outcomes:
        while count:
            owners = {reply: actor for actor in self._actors for reply in actor.awaited}
            ready, _ = self._ray.wait(list(owners), timeout=_STARTUP_SECONDS)
            if not ready and not any(actor.tasks for actor in self._actors):
                raise OrveilError(
                    f"No Ray worker started in {_STARTUP_SECONDS} s. "
                    "See with `ray status` whether other jobs hold the cluster's cores or GPUs."
                )
            for reply in ready:
                for ended in self._on_reply(reply, owners[reply]):
                    count -= 1
                    yield ended

    def _on_reply(self, reply: Any, actor: _Actor) -> _Outcomes:
        task = actor.awaited[reply]
        try:
            if task:
                outcome, own, others = self._ray.get(reply)
            else:
                self._check(actor, self._ray.get(reply))
        except self._ray.exceptions.RayError as error:
            yield from self._on_death(actor, error)
            return
        del actor.awaited[reply]
        if task:
            for name, texts in ((None, others), (task.case.name, own)):
                for text in texts:
                    notices.log_for(name, text)
            yield task, outcome
        self._fill(actor)

    def _fill(self, actor: _Actor) -> None:
        while len(actor.tasks) < actor.slot.cases and (task := self._queue.take(actor.tasks)):
            actor.awaited[actor.handle.do.remote(task, self._queue.is_retry(task))] = task
        if not actor.awaited:
            self._end(actor)

    def _end(self, actor: _Actor) -> None:
        self._ray.kill(actor.handle)
        self._actors.remove(actor)

    def _on_death(self, actor: _Actor, error: Exception) -> _Outcomes:
        node = actor.slot.node
        self._failed_starts[node] += not actor.tasks
        neighbours = sum(other.slot.node == node for other in self._actors)
        if not actor.tasks and self._failed_starts[node] >= MAX_TRIES * neighbours:
            raise OrveilError(
                f"A Ray worker cannot start: {_last_line(error)} "
                "Install this orveil on every machine of the cluster."
            )
        self._end(actor)
        if culprit := self._queue.on_death(actor.tasks):
            reason = f"{MAX_TRIES} workers died on it. Check its files, and the free memory."
            yield culprit, CaseOutcome(CaseStatus.FAILED, reason)
        self.start(actor.slot)

    def _check(self, actor: _Actor, worker_version: str) -> None:
        if worker_version != (ours := version("orveil")):
            problem = f"A Ray worker has orveil {worker_version}."
            raise OrveilError(f"{problem} Install {ours} on every machine.")
        with ExitStack() as stack:
            # A folder of the same name on the worker's local disk would lack these probes.
            probes = [
                Path(stack.enter_context(TemporaryDirectory(prefix=".orveil-probe-", dir=place)))
                for place in (self._request.work, self._request.output)
            ]
            missing = self._ray.get(actor.handle.lacks.remote([*probes, *self._inputs]))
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
        device = request.settings.models.device
        if not (places := plan_slots(ray.nodes(), device, request.jobs, len(planned))):
            raise OrveilError(f"{address}: the cluster has no cores for work. Add a machine to it.")
        pool = _ActorPool(ray, request, tasks, inputs)
        for slot in places:
            pool.start(slot)
        yield from pool.outcomes(len(planned))
