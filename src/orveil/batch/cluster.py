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

from orveil.batch.case import Outcome, Status, Task
from orveil.batch.request import Request
from orveil.batch.watching import notices_to
from orveil.batch.worker import Worker
from orveil.core.errors import InputError, OrveilError
from orveil.core.progress import Progress
from orveil.pipeline import runs
from orveil.work import folder

log = logging.getLogger("orveil")

TRIES = 3
_CORES_A_WORKER = 8  # one case keeps no more than this busy
_SECONDS_TO_ANSWER = 10
_SECONDS_FOR_A_WORKER = 300
_SECONDS_FOR_A_LOCK = 120  # a file server keeps a dead machine's locks for about 90 s
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Or Ray looks up its route to a public DNS server. It takes its address from its node anyway.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Or under `uv run` it sends the current folder, which may hold footage, to the cluster.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}


def check(address: str) -> None:
    """Ray itself would try a dead address for many minutes."""
    if not find_spec("ray"):
        raise OrveilError("--ray needs the extra `ray`. In the clone: pip install '.[ray]'")
    if address == "auto":
        return
    if not (parts := re.fullmatch(r"\[?([\w.:-]+?)\]?:(\d{1,5})", address)):
        raise InputError(f"Bad --ray {address!r}: give the HOST:PORT that `ray start` printed.")
    try:
        socket.create_connection((parts[1], int(parts[2])), _SECONDS_TO_ANSWER).close()
    except (OSError, OverflowError, UnicodeError):
        raise _no_answer(address) from None


def _no_answer(address: str) -> InputError:
    return InputError(
        f"{address}: no Ray cluster answers there. Start one with `ray start --head`, "
        "and run this command on one of its machines."
    )


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    os.environ.update(_QUIET)  # Ray reads them as it is imported
    os.environ.setdefault("RAY_NUM_REDIS_GET_RETRIES", "1")
    os.environ.setdefault("RAY_py_gcs_connect_timeout_s", str(_SECONDS_TO_ANSWER))
    import ray

    try:
        ray.init(address, log_to_driver=False, logging_level=logging.CRITICAL)
    except Exception as error:  # Ray's errors share no base
        if type(error) is ConnectionError:  # a missing token is one of its subclasses
            raise _no_answer(address) from None
        raise OrveilError(f"{address}: Ray refuses to connect. {_last_line(error)}") from error
    try:
        yield ray
    finally:
        ray.shutdown()


def _last_line(error: Exception) -> str:
    return shorten(str(error).strip().rpartition("\n")[2], 300)


@dataclass(frozen=True)
class Slot:
    """Room for a worker. `among`: how many there are on its machine."""

    node: str
    cores: int
    gpus: int
    among: int


def slots(nodes: Sequence[Mapping[str, Any]], device: str | None) -> list[Slot]:
    """One for each GPU if there are any. Otherwise one for every few cores."""
    alive = {node["NodeID"]: node["Resources"] for node in nodes if node["Alive"]}
    gpus = str(device).lower() != "cpu" and any(own.get("GPU") for own in alive.values())
    found = []
    for node, resources in alive.items():
        cores = int(resources.get("CPU", 0))
        count = int(resources.get("GPU", 0)) if gpus else -(-cores // _CORES_A_WORKER)
        found += [Slot(node, cores // count, int(gpus), count) for _ in range(count)]
    return found


class _Remote:
    """Lives in a Ray actor, so its models last from one case to the next."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._worker: Worker | None = None

    def version(self) -> str:
        return version("orveil")

    def lacks(self, paths: Sequence[Path]) -> tuple[str, Path] | None:
        missing = next((path for path in paths if not os.access(path, os.R_OK)), None)
        return (socket.gethostname(), missing) if missing else None

    def do(self, task: Task, again: bool) -> tuple[Outcome, list[str]]:
        if again and folder.is_work(task.work):
            with suppress(Timeout), FileLock(task.work / folder.LOCK, _SECONDS_FOR_A_LOCK):
                pass
        self._worker = self._worker or Worker(self._request)
        notices: list[str] = []
        with notices_to(notices.append):
            return self._worker.do(task, Progress()), notices


@dataclass
class _Hand:
    """A worker, with the task that it has in hand. With none, it is starting."""

    slot: Slot
    actor: Any
    task: Task | None = None


class _Crew:
    """Only a worker that has started gets a case, so one that finds no room holds none up."""

    def __init__(self, ray: Any, request: Request, tasks: Iterator[Task], inputs: list[Path]):
        self._ray, self._request, self._tasks, self._inputs = ray, request, tasks, inputs
        self._awaited: dict[Any, _Hand] = {}
        self._again: deque[Task] = deque()
        self._deaths: Counter[str | Slot] = Counter()  # by case, and by slot while starting

    def start(self, slot: Slot) -> None:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        # Workers on one machine share its cores.
        callers = slot.among * min(max(slot.cores, 2), _CORES_A_WORKER)
        request = replace(self._request, models=runs.models_of(self._request.given, callers)[0])
        kind = self._ray.remote(_Remote).options(
            num_cpus=slot.cores,
            num_gpus=slot.gpus,
            scheduling_strategy=NodeAffinitySchedulingStrategy(slot.node, soft=True),
        )
        actor = kind.remote(request)
        self._awaited[actor.version.remote()] = _Hand(slot, actor)

    def outcomes(self, count: int) -> Iterator[tuple[Task, Outcome]]:
        while count:
            busy = any(hand.task for hand in self._awaited.values())
            ready, _ = self._ray.wait(list(self._awaited), timeout=_SECONDS_FOR_A_WORKER)
            if not ready and not busy:
                raise OrveilError(
                    f"No Ray worker started in {_SECONDS_FOR_A_WORKER} s. "
                    "See with `ray status` whether other jobs hold the cluster's cores or GPUs."
                )
            for answer in ready:
                for ended in self._heard(answer, self._awaited.pop(answer)):
                    count -= 1
                    yield ended

    def _heard(self, answer: Any, hand: _Hand) -> Iterator[tuple[Task, Outcome]]:
        try:
            if hand.task:
                outcome, notices = self._ray.get(answer)
            else:
                self._check(hand, self._ray.get(answer))
        except self._ray.exceptions.RayError as error:
            yield from self._lost(hand, error)
            return
        if hand.task:
            for notice in notices:
                log.warning("%s: %s", hand.task.case.name, notice)
            yield hand.task, outcome
        again = bool(self._again)
        if task := self._again.popleft() if again else next(self._tasks, None):
            self._awaited[hand.actor.do.remote(task, again)] = replace(hand, task=task)
        else:
            self._ray.kill(hand.actor)

    def _lost(self, hand: _Hand, error: Exception) -> Iterator[tuple[Task, Outcome]]:
        self._ray.kill(hand.actor)
        culprit = hand.task.case.name if hand.task else hand.slot
        self._deaths[culprit] += 1
        if not hand.task and self._deaths[culprit] >= TRIES * hand.slot.among:
            raise OrveilError(
                f"A Ray worker cannot start: {_last_line(error)} "
                "Install this orveil on every machine of the cluster."
            )
        if hand.task and self._deaths[culprit] >= TRIES:
            reason = f"{TRIES} workers died on it. Check its files, and the free memory."
            yield hand.task, Outcome(Status.FAILED, reason)
        elif hand.task:
            log.warning("%s: its worker died. Another goes on where it stopped.", culprit)
            self._again.append(hand.task)
        self.start(hand.slot)

    def _check(self, hand: _Hand, theirs: str) -> None:
        if theirs != version("orveil"):
            raise OrveilError(
                f"A Ray worker has orveil {theirs}. Install {version('orveil')} on every machine."
            )
        with ExitStack() as stack:
            # A folder of the same name on a disk of the worker's own would lack these.
            probes = [
                Path(stack.enter_context(TemporaryDirectory(prefix=".orveil-probe-", dir=place)))
                for place in (self._request.work, self._request.output)
            ]
            lacking = self._ray.get(hand.actor.lacks.remote([*probes, *self._inputs]))
        if lacking:
            machine, path = lacking
            raise InputError(
                f"{path.parent if path in probes else path}: the Ray worker on {machine} does not "
                "see it. Mount it at this path on every machine, and run Ray as this user."
            )


def outcomes(
    address: str, request: Request, tasks: Iterator[Task], every: Sequence[Task]
) -> Generator[tuple[Task, Outcome]]:
    """`tasks` gives those of `every`, each as it is begun."""
    paths = [*request.files, *(path for task in every for path in task.case.paths)]
    inputs = [path for path in paths if os.access(path, os.R_OK)]
    request.output.mkdir(parents=True, exist_ok=True)
    with _connected(address) as ray:
        if not (room := slots(ray.nodes(), request.given.get("device"))):
            raise OrveilError(f"{address}: the cluster has no cores for work. Add a machine to it.")
        crew = _Crew(ray, request, tasks, inputs)
        for slot in room:
            crew.start(slot)
        yield from crew.outcomes(len(every))
