"""A `WorldNetwork` as a `Model`: search never sees the real rules, save for the roots' legal moves."""

from typing import Any

import torch
from torch import Tensor

from lightsearch.devices.arrays import upload
from lightsearch.jit import Array
from lightsearch.mcts import Prediction
from lightsearch.world_models.frozen import Frozen, computing_in
from lightsearch.world_models.inputs import as_records, join_frames, split
from lightsearch.world_models.world_network import TURNS, WorldNetwork

_CHUNK_BYTES = 2**20  # of observations per call on a CPU, so that activations stay in its cache
_GPU_CHUNK_BYTES = 2**26  # one is copied while the one before is encoded


class LearnedModel:
    """Its observations are anything with `observation` and `legal`: a game's `Positions`, or `Observed`.
    The observation may also be split into its parts, as tensors [B, frames, ...].

    With a value prefix, a state also holds the recurrence's memory, the prefix so far as the next mover sees it,
    and its depth. They start afresh every `prefix_steps` edges.
    """

    def __init__(
        self,
        network: WorldNetwork,
        discount: float,
        prefix_steps: int,
        device: Any = "cpu",
        precision: str = "auto",
        resolution: float = 0.0,
        tree_on_device: bool | None = None,
    ) -> None:
        """resolution: differences of Q below this many times the value's mean error are not stretched by search."""
        self._frozen, self._discount, self._prefix_steps = Frozen(network, device, precision), discount, prefix_steps
        self._turns = torch.tensor(TURNS[: len(network.turn_head.weight)], device=self._frozen.device)
        self._network, self._resolution = self._frozen.exact, resolution
        self.tree_on_device = tree_on_device

    @property
    def value_resolution(self) -> float:
        return max(self._resolution * float(self._network.value_error), 1e-30)

    def load(self, weights: dict[str, Tensor]) -> None:
        self._frozen.load(weights)

    def _root_mask(self, legal: Array) -> Array | None:
        task = self._network.task
        return None if task.continuous else legal[:, : task.num_actions]

    def _inputs(self, actions: Tensor) -> Tensor:
        return self._network.action_inputs(actions)

    @torch.inference_mode()
    def start(self, roots: Any) -> tuple[Any, Prediction]:
        (network, bfloat16), device = self._frozen.for_batch(len(roots)), self._frozen.device
        parts = roots.observation
        if not isinstance(parts, dict):
            parts = split(as_records(parts).reshape(len(roots), -1))
        budget = _CHUNK_BYTES if device.type == "cpu" else _GPU_CHUNK_BYTES
        size = max(budget * len(roots) // sum(values.nbytes for values in parts.values()), 1)
        with computing_in(bfloat16, device):
            chunks = []
            for first in range(0, len(roots), size):
                chunk = {name: upload(values[first : first + size], device) for name, values in parts.items()}
                chunks.append(network.encode(join_frames(network.inputs(chunk))))
            logits, value = network.judge(latent := torch.cat(chunks))
        prediction = Prediction(logits, network.value_head.decode(value), legal=self._root_mask(roots.legal))
        if not network.memory_size:
            return latent.float(), prediction
        memory = torch.zeros(len(latent), network.memory_size, device=device)
        return (latent.float(), memory, memory.new_zeros(len(latent), 2)), prediction

    @torch.inference_mode()
    def step(self, state: Any, actions: Tensor) -> tuple[Any, Prediction]:
        network, bfloat16 = self._frozen.for_batch(len(actions))
        latent, actions = state[0] if network.memory_size else state, self._inputs(actions)
        with computing_in(bfloat16, self._frozen.device):
            latent = latent.bfloat16() if bfloat16 else latent
            successor = network.advance(latent, actions)
            features = network.step_features(latent, actions, successor)
            if network.memory_size:
                features, memory = network.recall(features, state[1])
            logits, value = network.judge(successor)
            reward, turn = network.reward_head(features), network.turn_head(features).float()
        reward, turn = network.reward_head.decode(reward), turn.softmax(1) @ self._turns
        prediction = Prediction(logits, network.value_head.decode(value), reward, self._discount * turn)
        if not network.memory_size:
            return successor.float(), prediction
        carried, depth = state[2].unbind(1)
        prediction.reward, depth = reward - carried, depth + 1
        goes_on = (depth < self._prefix_steps).unsqueeze(1)
        carry = torch.stack([torch.where(turn < 0, -reward, reward), depth], 1)
        return (successor.float(), memory.float() * goes_on, carry * goes_on), prediction
