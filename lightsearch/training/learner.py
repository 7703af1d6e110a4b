"""Gradient steps on a sum of named losses, and the averaged weights that play."""

import copy
import math
from collections import defaultdict
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from lightsearch.config import schema
from lightsearch.config.parts import seeded
from lightsearch.devices.arrays import staged, upload
from lightsearch.devices.graphs import Replayed
from lightsearch.errors import NotFiniteError
from lightsearch.scaling.team import Team
from lightsearch.training.optimiser import make_optimisers, restore, step
from lightsearch.training.terms import Terms, Unroll
from lightsearch.world_models import WorldNetwork

_FINAL_UPDATES_AT_ONCE, _FINAL_RATE = 50, 0.1
_MOST_QUEUED = 32  # updates that the host may be ahead of a GPU
_TARGETS = ("value", "reward", "turn", "weight", "step")  # the entries of a batch that always lie on the host


class Objective(Protocol):
    def refresh(self, rng: np.random.Generator) -> None:
        """Take in the buffer's new steps, and bring older targets up to date."""

    def sample(self, rng: np.random.Generator) -> dict[str, Tensor]: ...

    def sample_axis(self, name: str) -> int:
        """The axis along which an entry of a batch holds its samples."""

    def prepare(self, network: Any, targets: dict[str, Tensor]) -> None:
        """Fit the network's scales to a whole batch's values, rewards and turns."""

    def learned(self, targets: dict[str, Tensor], values: Tensor) -> None:
        """Take note of the values [N] that the network gave a batch."""

    def losses(self, network: Any, batch: dict[str, Tensor]) -> tuple[dict[str, Tensor], Unroll]:
        """The named terms whose sum is minimised, and what the user's terms may read."""

    def save(self) -> dict[str, Any]: ...

    def restore(self, state: dict[str, Any]) -> None: ...


class _Loss(nn.Module):
    """All that is trained, as one module with one forward pass, which DDP needs."""

    def __init__(self, network: nn.Module, terms: Terms) -> None:
        super().__init__()
        self.network, self.terms = network, terms

    def forward(self, objective: Objective, batch: dict[str, Tensor]) -> tuple[dict[str, Tensor], Tensor]:
        losses, unroll = objective.losses(self.network, batch)
        return self.terms(losses, unroll), unroll.value[0].detach()


class _Queued(NamedTuple):
    """An update whose outcome the host has yet to read."""

    number: int
    targets: dict[str, Tensor]
    names: list[str]  # of the losses
    outcome: Tensor  # [learners, ...] each one's losses, the gradient's norm, and its values


class Learner:
    """By default the rate never decays: averaging recent weights gives what decay would, wherever a run stops.

    captured: replay each update from a CUDA graph. No Python of the network or the losses then runs.
    """

    def __init__(
        self,
        network: nn.Module,
        terms: Terms,
        settings: schema.Learner,
        device: torch.device,
        bfloat16: bool,
        captured: bool = False,
    ) -> None:
        self.network, self.settings, self.device = network.to(device).train(), settings, device
        for layer in network.modules():
            if isinstance(layer, nn.Conv2d) and device.type not in ("cpu", "mps"):  # as tensor cores want them
                layer.to(memory_format=torch.channels_last)
        self.average = copy.deepcopy(network.state_dict())
        self.updates = 0
        self.recent_losses: dict[str, list[float]] = defaultdict(list)
        self._terms, self._team = terms.to(device), Team()
        self._loss: nn.Module = _Loss(network, terms)
        self._parameters = list(self._loss.parameters())
        self._optimisers = make_optimisers(self._loss, settings, bfloat16)
        self._replayed = Replayed(device) if captured else None
        self._inputs: dict[str, Tensor] = {}  # where a graph reads its batch
        self._queue: list[_Queued] = []

    def join(self, team: Team) -> None:
        """Share each batch with the team's other learners from now on."""
        self._team, self._loss, self._replayed = team, team.wrap(self._loss), None
        if isinstance(self.network, WorldNetwork):
            self.network.batch_mean = team.mean  # type: ignore[method-assign]

    def _descend(self, objective: Objective, batch: dict[str, Tensor], rate: float) -> tuple[list[str], Tensor]:
        for parameter in self._parameters:
            parameter.grad = None
        losses, values = self._loss(objective, dict(batch))
        (terms := torch.stack(list(losses.values()))).sum().backward()
        norm = nn.utils.clip_grad_norm_(self._parameters, self.settings.gradient_norm)
        for optimiser in self._optimisers:
            step(optimiser, rate, self._replayed is not None and self._replayed.is_recording)
        return list(losses), torch.cat([terms.detach().float(), norm[None], values])

    def learn(self, objective: Objective, share: dict[str, Tensor], targets: dict[str, Tensor], rate: float) -> Any:
        """One learner's part in an update. It gives the losses' names, and the leader every learner's outcome."""
        objective.prepare(self.network, targets)
        if self._replayed is None:
            names, outcome = self._descend(objective, {k: upload(x, self.device) for k, x in share.items()}, rate)
        else:
            self._inputs = self._inputs or {k: torch.empty_like(x, device=self.device) for k, x in share.items()}
            for name, values in share.items():
                self._inputs[name].copy_(staged(values, self.device), non_blocking=True)
            buffers = [(buffer.data_ptr(), buffer.shape) for buffer in self.network.buffers()]  # a support grows
            names, outcome = self._replayed(partial(self._descend, objective, self._inputs, rate), (rate, buffers))
        return names, self._team.gather(outcome.cpu() if self._team.size > 1 else outcome)

    def _update(self, objective: Objective, rng: np.random.Generator, rate: float) -> None:
        batch, size = objective.sample(rng), self._team.size
        self.updates += 1
        rate *= min(self.updates / self.settings.warm_up_updates, 1)
        targets = {name: batch[name] for name in _TARGETS if name in batch}
        shares = [batch]
        if size > 1:  # a view would take all of its storage along
            parts = {name: values.chunk(size, objective.sample_axis(name)) for name, values in batch.items()}
            shares = [{name: each[rank].clone() for name, each in parts.items()} for rank in range(size)]
        names, outcomes = self.learn(objective, *self._team.scatter([(share, targets, rate) for share in shares]))
        self._queue.append(_Queued(self.updates, targets, names, torch.stack(outcomes)))

    def _settle(self, objective: Objective) -> None:
        """Wait for the queued updates. Nothing that is learned depends on when."""
        queue, self._queue = self._queue, []
        for update in queue:
            outcome, count = update.outcome.cpu(), len(update.names)
            *losses, norm = outcome[:, : count + 1].mean(0).tolist()
            for name, number in zip(update.names, losses, strict=True):
                if not math.isfinite(number):
                    raise NotFiniteError(f"the {name} loss of update {update.number:,} is {number}")
                self.recent_losses[name].append(number)
            if not math.isfinite(norm):
                raise NotFiniteError(f"the gradient of update {update.number:,} is NaN or infinite")
            objective.learned(update.targets, outcome[:, count + 1 :].flatten())

    def owed(self, steps: int) -> int:
        """The updates that `steps` of experience have earned, less those made."""
        settings = self.settings
        earned = int(max(steps - settings.start_steps, 0) * settings.samples_per_step / settings.batch)
        return earned + settings.final_updates * self._past_schedule(steps) - self.updates

    def _past_schedule(self, steps: int) -> bool:
        return steps >= (self.settings.schedule_steps or math.inf)

    def catch_up(self, objective: Objective, steps: int, rng: np.random.Generator) -> None:
        """Make the updates that are owed, and fold the result into the average."""
        due, rate = self.owed(steps), self.settings.learning_rate
        if self._past_schedule(steps):  # the final updates come in portions, with reanalysis and checkpoints between
            due, rate = min(due, _FINAL_UPDATES_AT_ONCE), rate * _FINAL_RATE
        if due <= 0:
            return
        with seeded(int(rng.integers(2**63))), torch.enable_grad():  # for augmentation, and a user's dropout
            for left in reversed(range(due)):
                self._update(objective, rng, rate)
                if self.device.type == "cpu" or left % _MOST_QUEUED == 0:
                    self._settle(objective)
        share = due / max(due, self.updates * self.settings.average_share)
        sums = {}
        for name, current in self.network.state_dict().items():
            if current.is_floating_point():
                sums[name] = self.average[name].lerp_(current, share).sum().float()
            else:
                self.average[name].copy_(current)
        for name, total in zip(sums, torch.stack(list(sums.values())).tolist(), strict=True):
            if not math.isfinite(total):
                raise NotFiniteError(f"the weights {name} are NaN or infinite after update {self.updates:,}")

    def save(self) -> dict[str, Any]:
        optimisers = [optimiser.state_dict() for optimiser in self._optimisers]
        modules = {"network": self.network.state_dict(), "terms": self._terms.state_dict()}
        return modules | {"updates": self.updates, "optimisers": optimisers}

    def restore(self, state: dict[str, Any], average: dict[str, Tensor]) -> None:
        self.updates = state["updates"]
        self.network.load_state_dict(state["network"])
        self._terms.load_state_dict(state["terms"])
        self.average = {name: values.to(self.device) for name, values in average.items()}
        for optimiser, saved in zip(self._optimisers, state["optimisers"], strict=True):
            restore(optimiser, saved)
