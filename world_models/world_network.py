"""The networks of a learned world model: encoder, dynamics and heads."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lightsearch.errors import InputError
from lightsearch.world_models.distributions import Categorical, Choices, SquashedGaussian, embed
from lightsearch.world_models.encoders import Encoder
from lightsearch.world_models.inputs import Inputs, Parts
from lightsearch.world_models.networks import zeroed
from lightsearch.world_models.support import Support

TURNS = (0.0, 1.0, -1.0)  # what an action does to the turn: it ends the episode, keeps the turn, or passes it


@dataclass(frozen=True)
class Task:
    """What a world model must know of its game or environment."""

    observation: np.dtype  # the record of one frame
    frames: int
    num_actions: int  # with `choices`, their options together; if `continuous`, an action's dimensions
    players: int
    choices: tuple[int, ...] = ()  # the sizes of several choices that make one action
    continuous: bool = False
    codes: int = 0  # of chance

    @property
    def is_plain(self) -> bool:
        """Whether the dynamics get each action as a number, and not as features."""
        return not (self.choices or self.continuous or self.codes)

    @property
    def action_inputs(self) -> int:
        """How many such numbers or features there are."""
        return self.num_actions + self.codes

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Each part's shape, with its frames joined along the first axis."""
        shapes = {name: self.observation[name].shape for name in self.observation.names or ()}
        return {name: (self.frames * shape[0], *shape[1:]) for name, shape in shapes.items()}


class WorldNetwork(nn.Module):
    """Owns the input statistics and the last layers. A subclass provides what lies between."""

    value_error: Tensor  # the running mean of the value's absolute error

    def __init__(self, task: Task, features: int, memory: int, still_pixels: float = 1.0) -> None:
        """features: the width of what the heads read. memory: that of a value prefix's memory; 0 without one."""
        super().__init__()
        self.memory_size, self.inputs = memory, Inputs(task.observation, still_pixels)
        kind = SquashedGaussian if task.continuous else Categorical
        self.task, self.distribution = task, Choices(task.choices) if task.choices else kind(task.num_actions)
        self.policy_head = zeroed(nn.Linear(features, self.distribution.outputs + task.codes))
        self.code_head = nn.Linear(features, task.codes) if task.codes else None
        self.turn_head = zeroed(nn.Linear(features, task.players + 1))
        self.value_head, self.reward_head = Support(features), Support(features)
        self.register_buffer("value_error", torch.zeros(()))

    def encode(self, parts: Parts) -> Tensor:
        """Standardised observations, shaped as in `Task.shapes`, to states [B, ...]."""
        raise NotImplementedError

    def advance(self, states: Tensor, actions: Tensor) -> Tensor:
        """The states after actions, as `action_inputs` gives them."""
        raise NotImplementedError

    def state_features(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """What the policy's and the value's heads read."""
        raise NotImplementedError

    def step_features(self, states: Tensor, actions: Tensor, successors: Tensor) -> Tensor:
        """What the reward's and the turn's heads read, after `recall` if there is a value prefix."""
        raise NotImplementedError

    def recall(self, features: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """One step of the value prefix's recurrence: new features, and new memory [B, memory]."""
        raise NotImplementedError

    def similarity(self, predicted: Tensor, real: Tensor) -> Tensor:
        """[B] from -1 to 1: how well predicted states agree with encoded ones, which pass no gradient."""
        raise NotImplementedError

    def batch_mean(self, values: Tensor) -> Tensor:
        """Over the first axis. Data-parallel learners replace it, so that it spans all their shares of a batch."""
        return values.mean(0)

    def action_inputs(self, actions: Tensor) -> Tensor:
        """For a plain task, the actions' numbers [...]. Otherwise floats [..., task.action_inputs]."""
        if self.task.is_plain:
            return actions
        features = self.distribution.features(actions)
        return functional.pad(features, (0, self.task.codes)) if self.task.codes else features

    def judge(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """The policy's outputs, then the logits of any chance codes [B, P + C]; and the value's logits [B, bins]."""
        for_policy, for_value = self.state_features(states)
        return self.policy_head(for_policy).float(), self.value_head(for_value)


class Dynamics(nn.Module):
    """Residual blocks, each told the action."""

    def __init__(self, num_actions: int, width: int, blocks: int) -> None:
        super().__init__()
        self.actions = nn.Parameter(0.5 * torch.randn(blocks, num_actions, width))
        self.firsts = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(blocks))
        self.seconds = nn.ModuleList(nn.Linear(width, width) for _ in range(blocks))

    def forward(self, states: Tensor, actions: Tensor) -> Tensor:
        for block, (first, second) in enumerate(zip(self.firsts, self.seconds, strict=True)):
            states = second(first(states).add_(embed(actions, self.actions[block])).relu_()).add_(states)
        return states


class LatentMLP(WorldNetwork):
    """A state is one normalised vector, whatever is observed, so that a simulation costs little.

    encoder, dynamics: build the user's own modules, given keywords; see docs/muzero.md.
    """

    def __init__(
        self,
        task: Task,
        value_prefix: bool = False,
        width: int = 128,
        blocks: int = 1,
        channels: int = 32,
        frequencies: int = 8,
        still_pixels: float = 1.0,
        encoder: Callable[..., nn.Module] | None = None,
        dynamics: Callable[..., nn.Module] | None = None,
    ) -> None:
        super().__init__(task, width, width * value_prefix, still_pixels)
        offered: dict[str, Any] = {"shapes": task.shapes, "num_actions": task.action_inputs, "width": width}
        self.width = width
        self.encoder = encoder(**offered) if encoder else Encoder(task.shapes, width, channels, frequencies)
        self.dynamics = dynamics(**offered) if dynamics else Dynamics(task.action_inputs, width, max(blocks, 1))
        self.state_layer = nn.Linear(width, width)
        self.before_layer, self.after_layer = nn.Linear(width, width, bias=False), nn.Linear(width, width, bias=False)
        self.step_actions = nn.Parameter(0.5 * torch.randn(task.action_inputs, width))
        self.memory_layer = nn.Linear(width, width) if value_prefix else None

    def _normalised(self, part: str, states: Tensor) -> Tensor:
        if getattr(states, "shape", ())[1:] != (self.width,):
            raise InputError(f"the {part} must return [batch, {self.width}], not {list(getattr(states, 'shape', ()))}")
        return functional.layer_norm(states, (self.width,))

    def encode(self, parts: Parts) -> Tensor:
        return self._normalised("encoder", self.encoder(parts))

    def advance(self, states: Tensor, actions: Tensor) -> Tensor:
        return self._normalised("dynamics", self.dynamics(states, actions))

    def state_features(self, states: Tensor) -> tuple[Tensor, Tensor]:
        features = self.state_layer(states).relu_()
        return features, features

    def step_features(self, states: Tensor, actions: Tensor, successors: Tensor) -> Tensor:
        hidden = self.before_layer(states).add_(self.after_layer(successors))
        return hidden.add_(embed(actions, self.step_actions)).relu_()

    def recall(self, features: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        memory = self.memory_layer(memory).add_(features).relu_()  # type: ignore[misc]
        return memory, memory

    def similarity(self, predicted: Tensor, real: Tensor) -> Tensor:
        """The cosine about the batch's mean, so that making all states alike gains nothing."""
        centre = self.batch_mean(real.float())
        predicted, real = predicted - centre, real - centre
        lengths = torch.linalg.vector_norm(predicted, dim=1) * torch.linalg.vector_norm(real, dim=1)
        return (predicted * real).sum(1) / (lengths + 1e-3)
