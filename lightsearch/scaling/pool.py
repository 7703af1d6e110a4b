"""Workers as Ray actors. Each answers its calls in order, and one that dies is replaced."""

import time
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from lightsearch.config.backend import Backend
from lightsearch.config.code import Code
from lightsearch.errors import InputError, LightsearchError, WorkersLostError
from lightsearch.runs.progress import Progress, printable
from lightsearch.runs.signals import is_stopping
from lightsearch.runs.threads import usable_cores
from lightsearch.scaling.cluster import connected
from lightsearch.scaling.shipment import Shipment

_DEATHS_IN_A_ROW, _PLACEMENTS, _PATIENT_SECONDS = 3, 4, 15


@dataclass(frozen=True)
class Seat:
    """What a worker is told of itself. generation: how many have died in its place."""

    index: int
    count: int
    generation: int
    threads: int
    device: str


@dataclass
class _Failure:
    """An exception as text, since the user's own kinds may not unpickle."""

    summary: str
    trace: str
    exit_status: int


class _Host:
    def call(self, method: str, *arguments: Any) -> Any:
        try:
            return getattr(getattr(self, "worker", self), method)(*arguments)
        except Exception as error:  # whatever the user's code raises
            kind = "" if isinstance(error, LightsearchError) else f"{type(error).__name__}: "
            return _Failure(f"{kind}{error}", traceback.format_exc(), getattr(error, "exit_status", 1))

    def build(self, shipment: Shipment, seat: Seat) -> None:
        self.worker = shipment.unpack()(seat)


class Pool:
    """build: makes a worker from its `Seat`. count: by default, as many as fit beside `own_cpus`, up to `most`."""

    def __init__(
        self,
        backend: Backend,
        count: int | None,
        code: Code,
        build: Callable[[Seat], Any],
        most: int,
        own_cpus: int = 1,
    ) -> None:
        self._backend, self._actors = backend, dict[int, Any]()
        with ExitStack() as stack:
            self._ray, self.is_private = stack.enter_context(connected(backend, count))
            stack.callback(lambda: [self._ray.kill(actor) for actor in self._actors.values()])
            self.count = min(count or self._fitting(own_cpus), most)
            self._shipment, self._host = self.share(Shipment(code, build)), self._ray.remote(_Host)
            self._calls: list[deque[tuple[Any, tuple[Any, ...]]]] = [deque() for _ in range(self.count)]
            self._generations, self._deaths_in_a_row = [0] * self.count, [0] * self.count
            self._require_room(*(self._place(index, backend.cpus) for index in range(self.count)))
            for index in range(self.count):
                self._build(index)
            for index in range(self.count):
                self.result(index)
            self.close = stack.pop_all().close

    @property
    def replaced(self) -> int:
        return sum(self._generations)

    @property
    def spare_cores(self) -> int:
        """Those that the workers leave to this process, as far as it knows."""
        return max(len(usable_cores()) - int(self.count * self._backend.cpus * self.is_private), 1)

    def _fitting(self, own_cpus: int) -> int:
        resources, backend = self._ray.cluster_resources(), self._backend
        by_gpus = resources.get("GPU", 0) / backend.gpus if backend.gpus else float("inf")
        return max(int(min((resources.get("CPU", 0) - own_cpus) / backend.cpus, by_gpus)), 1)

    def _place(self, index: int, cpus: float) -> Any:
        """Ask for an actor. The reference is ready once it runs."""
        options = {"num_cpus": cpus, "num_gpus": self._backend.gpus, "scheduling_strategy": "SPREAD"}
        self._actors[index] = self._host.options(**options).remote()
        return self._actors[index].__ray_ready__.remote()

    def _unready(self, references: Iterable[Any], seconds: float) -> list[Any]:
        references = list(references)
        return self._ray.wait(references, num_returns=len(references), timeout=seconds)[1]

    def _require_room(self, *placements: Any) -> None:
        backend, resources, began = self._backend, self._ray.cluster_resources(), time.monotonic()
        shortage = (
            f"{self.count} workers need {self.count * backend.cpus:g} CPUs and {self.count * backend.gpus:g} GPUs, "
            f"and Ray has {resources.get('CPU', 0):g} and {resources.get('GPU', 0):g} in all"
        )
        if self.is_private and self.count * backend.gpus > resources.get("GPU", 0):
            raise InputError(f"{shortage}: lower workers or backend.gpus")
        if self._unready(placements, min(_PATIENT_SECONDS, backend.wait_seconds)):
            Progress(quiet=False).say(f"Waiting for workers to start: {shortage}")
            if self._unready(placements, max(began + backend.wait_seconds - time.monotonic(), 0)):
                raise WorkersLostError(f"no room within backend.wait_seconds={backend.wait_seconds:g}: {shortage}")

    def _build(self, index: int) -> None:
        threads, device = max(int(self._backend.cpus), 1), "cuda" if self._backend.gpus else "cpu"
        self.submit(index, "build", self._shipment, Seat(index, self.count, self._generations[index], threads, device))

    def _place_again(self, index: int) -> None:
        """Where a node's loss has left no room, the worker shares the cores that remain."""
        cpus = self._backend.cpus
        for _ in range(_PLACEMENTS):  # Ray may choose a node that it does not yet know to be dead
            self._ray.kill(self._actors[index])
            cpus *= self._ray.cluster_resources().get("CPU", 0) >= self.count * cpus
            placement = self._place(index, cpus)
            if not cpus:
                self._require_room(placement)
            try:
                self._ray.get(placement, timeout=_PATIENT_SECONDS)
                return
            except self._ray.exceptions.GetTimeoutError:
                cpus = 0
            except self._ray.exceptions.RayActorError:
                pass  # if it never starts, its first call fails, and that counts as a death

    def _replace(self, index: int, error: Exception) -> None:
        """Start another, and give it the calls that were not answered."""
        if is_stopping():
            raise WorkersLostError(f"worker {index} has ended") from error
        self._generations[index] += 1
        self._deaths_in_a_row[index] += 1
        if self._deaths_in_a_row[index] == _DEATHS_IN_A_ROW:
            raise WorkersLostError(
                f"worker {index} died {_DEATHS_IN_A_ROW} times in a row, by a crash or for want of memory"
            ) from error
        Progress(quiet=False).say(f"Worker {index} has died, and is replaced.")
        self._place_again(index)
        unanswered, self._calls[index] = self._calls[index], deque()
        self._build(index)
        for _, call in unanswered:
            if call[0] != "build":
                self.submit(index, *call)
        if unanswered[0][1][0] != "build":
            self.result(index)

    def share(self, value: Any) -> Any:
        """Put it in the object store. As an argument, the reference arrives as the value."""
        try:
            return self._ray.put(value)
        except self._ray.exceptions.RayError as error:
            raise WorkersLostError(f"Ray's object store has failed: {error}") from error

    def submit(self, index: int, method: str, *arguments: Any) -> None:
        self._calls[index].append((self._actors[index].call.remote(method, *arguments), (method, *arguments)))

    def result(self, index: int) -> Any:
        """Wait for the answer to a worker's oldest call."""
        errors = self._ray.exceptions
        while True:
            reference, call = self._calls[index][0]
            try:
                answer = self._ray.get(reference)
                break
            except (errors.RayActorError, errors.ObjectLostError, errors.OutOfMemoryError) as error:
                self._replace(index, error)
        self._calls[index].popleft()
        if isinstance(answer, _Failure):
            failure = LightsearchError(printable(f"worker {index} failed: {answer.summary}"))
            failure.exit_status = answer.exit_status
            failure.add_note(printable(answer.trace.rstrip()))
            raise failure
        self._deaths_in_a_row[index] *= call[0] == "build"
        return answer

    def call(self, index: int, method: str, *arguments: Any) -> Any:
        self.submit(index, method, *arguments)
        return self.result(index)

    def map(self, method: str, jobs: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
        """Give each job's arguments to a free worker. Answers come as they are ready."""
        waiting = deque(jobs)
        while waiting or any(self._calls):
            for index, calls in enumerate(self._calls):
                if waiting and not calls:
                    self.submit(index, method, *waiting.popleft())
            busy = {calls[0][0]: index for index, calls in enumerate(self._calls) if calls}
            yield self.result(busy[self._ray.wait(list(busy))[0][0]])
