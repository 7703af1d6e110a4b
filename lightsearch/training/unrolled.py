"""A world model's loss: it follows stored actions, and predicts what came of them."""

from dataclasses import dataclass

import torch
from torch import Tensor

from lightsearch.games.spaces import is_picture
from lightsearch.training.augmentation import augment
from lightsearch.training.terms import Unroll
from lightsearch.training.unroll_batches import UnrollSampler
from lightsearch.world_models.frozen import computing_in
from lightsearch.world_models.inputs import Parts, join_frames
from lightsearch.world_models.world_network import WorldNetwork


@dataclass
class Path:
    """The predicted states [K + 1, N, ...], and what each later one was advanced from, and by [K, N, ...]."""

    states: Tensor
    sources: Tensor
    inputs: Tensor


def halve_gradient(states: Tensor) -> Tensor:
    states.register_hook(lambda gradient: gradient / 2)
    return states


class UnrolledObjective(UnrollSampler):
    def _observations(self, batch: dict[str, Tensor], steps: int) -> list[Parts]:
        """The network's inputs at the first so many unroll steps."""
        frames = self.task.frames
        parts = self.network.inputs({name: batch[name][:, : frames + steps - 1] for name in self.task.shapes})
        for name, shape in self.task.shapes.items():
            if self.settings.augmentation and is_picture(shape):
                parts[name] = augment(parts[name], torch.bfloat16 if self.bfloat16 else torch.float32)
        return [join_frames({name: each[:, k : k + frames] for name, each in parts.items()}) for k in range(steps)]

    @property
    def _reads_successors(self) -> bool:
        return self.settings.consistency > 0

    def _follow(self, batch: dict[str, Tensor], first: Tensor, real: Tensor | None) -> Path:
        """first: [N, ...] the encoded state. real: [K * N, ...] its encoded successors, if they are read."""
        inputs, path = self.network.action_inputs(batch["action"]), [first]
        for each in inputs:
            path.append(halve_gradient(self.network.advance(path[-1], each)))
        return Path(states := torch.stack(path), states[:-1], inputs)

    def _further_losses(self, unroll: Unroll, path: Path) -> dict[str, Tensor]:
        return {}

    def prepare(self, network: WorldNetwork, targets: dict[str, Tensor]) -> None:
        network.value_head.cover(targets["value"])
        network.reward_head.cover(targets["reward"])

    def losses(self, network: WorldNetwork, batch: dict[str, Tensor]) -> tuple[dict[str, Tensor], Unroll]:
        settings, steps = self.settings, batch["reward"].shape
        observations = self._observations(batch, steps[0] + 1 if self._reads_successors else 1)
        with computing_in(self.bfloat16, batch["reward"].device):
            first = network.encode(observations[0])
            with torch.no_grad():
                real = self._encode_all(observations[1:]) if self._reads_successors else None
            path = self._follow(batch, first, real)
            states, successors = path.states, path.states[1:].flatten(0, 1)
            logits, value = (each.unflatten(0, states.shape[:2]) for each in network.judge(states.flatten(0, 1)))
            features = network.step_features(path.sources.flatten(0, 1), path.inputs.flatten(0, 1), successors)
            features = features.unflatten(0, steps)
            if network.memory_size:
                recalled, memory = [], features.new_zeros(steps[1], network.memory_size)
                for each in features:
                    output, memory = network.recall(each, memory)
                    recalled.append(output)
                features = torch.stack(recalled)
            reward, turn = network.reward_head(features), network.turn_head(features).float()
            if real is not None and settings.consistency:
                similarity = network.similarity(successors, real).float().view(steps)

        distribution = network.distribution
        logits = logits[..., : distribution.outputs]
        unroll = Unroll(network, batch, logits, network.value_head.decode(value), states)
        # Over illegal moves too: below the root, the prior alone rules them out.
        log_policy = distribution.log_likelihood(logits, batch["slots"]) if "slots" in batch else logits.log_softmax(2)
        losses = {
            "policy": unroll.mean(-(batch["policy"] * log_policy).sum(2)),
            "value": self.learner.value_weight * unroll.mean(network.value_head.loss(value, batch["value"])),
            "reward": unroll.mean(network.reward_head.loss(reward, batch["reward"]), "has_step"),
            "turn": unroll.mean(-turn.log_softmax(2).gather(2, batch["turn"][..., None])[..., 0], "has_step"),
        }
        if settings.consistency:
            losses["consistency"] = settings.consistency * unroll.mean(1 - similarity)
        if settings.entropy:
            losses["entropy"] = -settings.entropy * unroll.mean(distribution.entropy(logits, batch["legal"]))
        return losses | self._further_losses(unroll, path), unroll

    def _encode_all(self, observations: list[Parts]) -> Tensor:
        """[K * N, ...]. Pictures go one step at a time, which spares a copy and keeps them in the cache."""
        if any(len(shape) == 3 for shape in self.task.shapes.values()):
            return torch.cat([self.network.encode(parts) for parts in observations])
        return self.network.encode(
            {name: torch.cat([parts[name] for parts in observations]) for name in self.task.shapes}
        )
