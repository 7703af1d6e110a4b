"""Data-parallel learners. Under torchrun, rank 0 runs the one training loop, and the others share its updates.

They work in rounds: the leader scatters, all compute, and the leader gathers.
"""

import atexit
import functools
import gc
import io
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import timedelta
from typing import Any, cast

import torch
from torch import Tensor, distributed, nn

from lightsearch.config.code import Code
from lightsearch.errors import LightsearchError
from lightsearch.runs.signals import get_stop_signals, handled
from lightsearch.scaling.shipment import Shipment


class _Sum(torch.autograd.Function):
    """Over all ranks. Its gradient is such a sum too."""

    @staticmethod
    def forward(context: Any, values: Tensor, group: Any) -> Tensor:
        context.group, total = group, values.to("cpu", copy=True)
        distributed.all_reduce(total, group=group)
        return total.to(values.device)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _Sum.apply(gradient, context.group), None


class Team:
    """With a size of 1, every method hands back what it is given."""

    def __init__(self, rank: int = 0, size: int = 1) -> None:
        self.rank, self.size, self._in_round = rank, size, False
        # Apart from DDP's own traffic, and patient enough for any collection between two rounds.
        group = distributed.new_group(backend="gloo", timeout=timedelta(days=30)) if size > 1 else None
        self._group = cast(distributed.ProcessGroup | None, group)  # every rank is a member

    def scatter(self, messages: list[Any] | None = None) -> Any:
        """Begin a round. The leader gives a message for each rank, and each gets its own."""
        if self.size == 1:
            return messages[0]  # type: ignore[index]
        self._in_round, received = True, [None]
        distributed.scatter_object_list(received, messages and [None, *messages[1:]], 0, self._group)
        return messages[0] if messages else received[0]

    def gather(self, answer: Any) -> list[Any]:
        """End a round. The leader gets every rank's answer, and the others get none."""
        answers = [] if self.rank else [answer] * self.size
        if self.size > 1:
            distributed.gather_object(answer, answers or None, 0, self._group)
        self._in_round = False
        return answers

    def messages(self) -> Iterator[Any]:
        """A follower's, until it is dismissed."""
        while (message := self.scatter()) is not None:
            yield message

    def mean(self, values: Tensor) -> Tensor:
        """Over the first axis and all ranks' equal shares of it, with gradients."""
        return _Sum.apply(values.mean(0) / self.size, self._group)

    def wrap(self, module: nn.Module) -> nn.Module:
        """Its backward pass averages the ranks' gradients, and its buffers are the leader's."""
        if self.size == 1:
            return module
        return nn.parallel.DistributedDataParallel(module, find_unused_parameters=True, gradient_as_bucket_view=True)

    def recruit(self, code: Code, follow: Callable[[dict[str, Any]], None], state: dict[str, Any]) -> None:
        """Have each follower call `follow(state)`."""
        torch.save(state, file := io.BytesIO())
        self.scatter([(Shipment(code, follow), file.getvalue())] * self.size)
        self.gather(None)

    def follow(self) -> None:
        """The leader decides when to stop, so that it can save first."""
        with handled(lambda *_: None, *get_stop_signals()):
            try:
                if (message := self.scatter()) is not None:
                    self.gather(None)
                    message[0].unpack()(torch.load(io.BytesIO(message[1]), "cpu", weights_only=True))
            except distributed.DistError as error:
                raise LightsearchError(f"learner {self.rank} has lost the others: {error}") from error

    def dismiss(self) -> None:
        """In the middle of a round nobody would hear it; torchrun then ends the others."""
        if self.size > 1 and not self._in_round:
            with suppress(RuntimeError):  # they may have gone
                self.scatter([None] * self.size)
            self._in_round = False

    def close(self) -> None:
        """gloo's threads free the last message's tensors, and abort the process if Python is shutting down by then."""
        time.sleep(0.3)
        self._group = None
        gc.collect()  # DDP's wrappers hold groups too


@functools.cache
def current_team() -> Team:
    if "TORCHELASTIC_RUN_ID" not in os.environ or os.environ.get("WORLD_SIZE", "1") == "1":
        return Team()
    if has_gpus := torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    if not distributed.is_initialized():
        distributed.init_process_group("cpu:gloo,cuda:nccl" if has_gpus else "gloo")
        atexit.register(distributed.destroy_process_group)
    team = Team(distributed.get_rank(), distributed.get_world_size())
    atexit.register(team.close)
    return team


def led(function: Callable[..., Any]) -> Callable[..., Any]:
    """Only the leader calls `function`. The others follow it meanwhile, and return None."""

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        if (team := current_team()).rank:
            return team.follow()
        try:
            return function(*arguments, **options)
        finally:
            team.dismiss()

    return call
