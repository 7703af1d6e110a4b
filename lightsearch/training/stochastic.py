"""What Stochastic MuZero adds to the unrolled loss: each step has two halves, an action and a chance code."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from lightsearch.devices.arrays import constant
from lightsearch.training.terms import Unroll
from lightsearch.training.unrolled import Path, UnrolledObjective, halve_gradient
from lightsearch.world_models.frozen import computing_in
from lightsearch.world_models.world_network import TURNS, WorldNetwork


def _quantise(scores: Tensor, mean: Callable[[Tensor], Tensor]) -> Tensor:
    """[N, C] the best code of each row, one-hot, with the gradient of a soft choice.

    Each code's scores are first standardised over the batch. Otherwise two or three codes soon win everywhere.
    """
    centred = scores - mean(scores)
    soft = (centred * (mean(centred.square()) + 1e-5).rsqrt()).softmax(1)
    return functional.one_hot(soft.argmax(1), soft.shape[1]) + (soft - soft.detach())


class StochasticObjective(UnrolledObjective):
    @property
    def _reads_successors(self) -> bool:
        return True

    def _afterstate_values(self, targets: dict[str, Tensor]) -> Tensor:
        signs = constant(TURNS, targets["turn"].device)[targets["turn"]]
        return targets["reward"] + self.settings.discount * signs * targets["value"][1:]

    def prepare(self, network: WorldNetwork, targets: dict[str, Tensor]) -> None:
        super().prepare(network, targets)
        network.value_head.cover(self._afterstate_values(targets))

    def _follow(self, batch: dict[str, Tensor], first: Tensor, real: Tensor | None) -> Path:
        network, actions = self.network, self.network.action_inputs(batch["action"])
        assert real is not None and network.code_head is not None
        before = torch.cat([first.detach(), real[: -len(first)]])
        after = real * batch["has_state"][1:].view(-1, *[1] * (real.ndim - 1)).to(real.dtype)  # zeros past the end
        scores = network.code_head(network.step_features(before, actions.flatten(0, 1), after))
        codes = _quantise(scores.float(), network.batch_mean).unflatten(0, actions.shape[:2])
        inputs, path, afterstates = functional.pad(codes, (self.task.num_actions, 0)), [first], []
        for action, code in zip(actions, inputs, strict=True):
            afterstates.append(network.advance(path[-1], action))
            path.append(halve_gradient(network.advance(afterstates[-1], code)))
        return Path(torch.stack(path), torch.stack(afterstates), inputs)

    def _further_losses(self, unroll: Unroll, path: Path) -> dict[str, Tensor]:
        network, batch, codes = self.network, unroll.batch, path.inputs[..., self.task.num_actions :].detach()
        batch["has_outcome"] = batch["has_step"] * (batch["has_state"][1:] + (batch["turn"] == 0))
        target = self._afterstate_values(batch)
        with computing_in(self.bfloat16, codes.device):
            logits, value = (each.unflatten(0, target.shape) for each in network.judge(path.sources.flatten(0, 1)))
        prior = logits[..., network.distribution.outputs :].log_softmax(2)
        value_loss = network.value_head.loss(value, target)
        return {
            "afterstate": self.learner.value_weight * unroll.mean(value_loss, "has_outcome"),
            "chance": self.settings.chance_weight * unroll.mean(-(codes * prior).sum(2), "has_outcome"),
        }
