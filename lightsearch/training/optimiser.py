"""Optimisers. The default is Muon for the hidden layers and AdamW for the rest."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from lightsearch.config.schema import Learner
from lightsearch.errors import unknown

_SMALLEST_SIDE = 32  # narrower matrices are input or output layers, which Muon does not suit


def _orthogonalise(matrices: Tensor) -> Tensor:
    """Push the singular values of each [rows, columns] matrix towards 1, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalise(matrices.mT).mT
    x = matrices
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.7750, alpha=2.0315), x, beta=3.4445)
    return x


class Muon(torch.optim.Optimizer):
    """Unlike torch's own, this takes convolutions, batches equal shapes, and can do without bfloat16."""

    def __init__(self, parameters: list[nn.Parameter], lr: float, weight_decay: float, bfloat16: bool) -> None:
        by_shape = defaultdict(list)
        for parameter in parameters:
            by_shape[parameter.shape].append(parameter)
        super().__init__([{"params": same} for same in by_shape.values()], {"lr": lr, "weight_decay": weight_decay})
        self._dtype = torch.bfloat16 if bfloat16 else torch.float32

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            if not (parameters := [each for each in group["params"] if each.grad is not None]):
                continue
            directions = []
            for parameter in parameters:
                state = self.state[parameter]
                if not state:
                    state["momentum"] = torch.zeros_like(parameter)
                state["momentum"].lerp_(parameter.grad, 0.1)
                direction = parameter.grad.lerp(state["momentum"], 0.9).flatten(1)
                directions.append(direction.div_(direction.norm() + 1e-12).to(self._dtype))
            updates = _orthogonalise(torch.stack(directions))
            size = 0.2 * max(updates.shape[1:]) ** 0.5  # as large as AdamW's update, so one rate serves both
            for parameter, update in zip(parameters, updates, strict=True):
                parameter.mul_(1 - group["lr"] * group["weight_decay"])
                parameter.add_(update.reshape(parameter.shape), alpha=-group["lr"] * size)


def make_optimisers(network: nn.Module, settings: Learner, bfloat16: bool) -> list[torch.optim.Optimizer]:
    kind, lr, weight_decay = settings.optimiser, settings.learning_rate, settings.weight_decay
    if kind not in ("muon", "adamw", "sgd"):
        raise unknown("optimiser", kind, ["muon", "adamw", "sgd"])
    if kind == "sgd":
        return [torch.optim.SGD(network.parameters(), lr, momentum=0.9, weight_decay=weight_decay, foreach=True)]
    layers = ((name, layer) for name, layer in network.named_modules() if isinstance(layer, nn.Linear | nn.Conv2d))
    weights = {id(layer.weight) for name, layer in layers if "head" not in name and kind == "muon"}
    hidden: list[nn.Parameter] = []
    matrices: list[nn.Parameter] = []
    vectors: list[nn.Parameter] = []
    for parameter in network.parameters():
        is_hidden = id(parameter) in weights and min(parameter.flatten(1).shape) >= _SMALLEST_SIDE
        (hidden if is_hidden else matrices if parameter.ndim > 1 else vectors).append(parameter)
    groups = [{"params": matrices, "weight_decay": weight_decay}, {"params": vectors, "weight_decay": 0.0}]
    adam = torch.optim.AdamW(groups, lr=lr, betas=(0.9, 0.99), fused=True)
    return [adam, Muon(hidden, lr, weight_decay, bfloat16)] if hidden else [adam]


def step(optimiser: torch.optim.Optimizer, rate: float, in_capture: bool) -> None:
    for group in optimiser.param_groups:
        group["lr"] = rate
        if "capturable" in group:  # a fused step is the same either way, but torch wants to be told
            group["capturable"] = in_capture
    optimiser.step()


def restore(optimiser: torch.optim.Optimizer, saved: dict[str, Any]) -> None:
    """A fused step needs its state laid out like the weights, and on another device they may not have been."""
    optimiser.load_state_dict(saved)
    for parameter, state in optimiser.state.items():
        for name, values in state.items():
            if isinstance(values, Tensor) and values.ndim == 4:
                state[name] = torch.empty_like(parameter).copy_(values)
