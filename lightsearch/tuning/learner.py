"""The clipped policy-gradient update, on packed trees."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lightsearch.errors import NotFiniteError
from lightsearch.jit import Array
from lightsearch.mcts import Point
from lightsearch.scaling.team import Team
from lightsearch.tuning.config import Loss, TuningLearner
from lightsearch.world_models.language.packed_model import PackedModel
from lightsearch.world_models.language.packing import Pack, WeightedPath

type Advantages = dict[Point, Array]


def weighted_paths(advantages: Advantages, loss: Loss) -> list[WeightedPath]:
    """Each token's weights in the mean loss: its positive advantage, its negative one, and its plain share.

    Clipping depends on the sign, so the two stay apart when paths are summed. Endings that teach nothing are dropped.
    """
    total, paths = sum(leaf.depth for leaf in advantages), []
    for leaf, values in advantages.items():
        share = 1 / total if loss.average == "token" else 1 / (len(advantages) * leaf.depth)
        if count := leaf.depth if loss.kl else len(np.trim_zeros(values, "b")):
            weights = share * np.stack([values.clip(min=0), -values.clip(max=0), np.ones(leaf.depth)])
            paths.append(WeightedPath(np.append(leaf.prompt.tokens, leaf.tokens[:count]), weights[:, :count]))
    return paths


def divergence(log_ratio: Tensor) -> Tensor:
    """Per token, an estimate of KL(p, q) that is never negative, from log(q / p) at a sample of p."""
    return log_ratio.clamp(max=20).exp() - log_ratio - 1


def _shares(paths: list[WeightedPath], count: int) -> list[list[WeightedPath]]:
    """Runs of neighbouring paths, which share their prefixes, with about equally many tokens."""
    lengths = np.array([len(path.tokens) for path in paths])
    ranks = (lengths.cumsum() - lengths / 2) * count // lengths.sum()
    return [[paths[i] for i in np.flatnonzero(ranks == rank)] for rank in range(count)]


class _Nothing(nn.Module):
    """A loss of 0 that reaches every weight."""

    def __init__(self, weights: list[nn.Parameter]) -> None:
        super().__init__()
        self.weights = nn.ParameterList(weights)

    def forward(self) -> Tensor:
        return torch.stack([weight.flatten()[:0].sum().float() for weight in self.weights]).sum()


class PolicyLearner:
    """reference: gives a pack's log-probabilities under the starting model; needed only for the KL term."""

    def __init__(
        self, model: PackedModel, settings: TuningLearner, loss: Loss, reference: Callable[[Pack], Tensor] | None = None
    ) -> None:
        self._model, self._settings, self._loss, self._reference = model, settings, loss, reference
        self.weights = {name: each for name, each in model.network.named_parameters() if each.requires_grad}
        matrices, others = ([each for each in self.weights.values() if (each.ndim > 1) == big] for big in (True, False))
        groups = [{"params": matrices, "weight_decay": settings.weight_decay}, {"params": others, "weight_decay": 0.0}]
        betas = (settings.beta1, settings.beta2)
        self._optimiser = torch.optim.AdamW(groups, settings.learning_rate, betas=betas, fused=True)
        self.updates, self._team = 0, Team()
        self._average: nn.Module | None = None
        self._sums: Any = Counter()

    def _token_loss(
        self, weights: Tensor, old: Tensor | None, start: Tensor | None, part: slice, new: Tensor
    ) -> Tensor:
        (gains, costs, shares), settings = weights[:, part], self._loss
        log_ratio = new - (new.detach() if old is None else old[part])
        ratio = log_ratio.clamp(max=20).exp()
        raised, lowered = (
            ratio.clamp(max=1 + settings.clip_high),
            ratio.clamp(1 - settings.clip_low, settings.dual_clip),
        )
        loss = (costs * lowered - gains * raised).sum()
        clipped = (gains > 0) & (raised != ratio) | (costs > 0) & (lowered != ratio)
        figures = {"clipped_share": (shares * clipped).sum()}
        if start is not None:
            figures["kl_term"] = (shares * divergence(start[part] - new)).sum()
            loss = loss + settings.kl * figures["kl_term"]
        self._sums.update({name: value.detach() for name, value in (figures | {"loss": loss}).items()})
        return loss

    def accumulate(self, packs: list[Pack], olds: list[Tensor] | None = None) -> None:
        """Add the loss's gradient to the weights'. olds: the sampling policy's log-probabilities, if it was another."""
        for index, pack in enumerate(packs):
            weights = torch.from_numpy(pack.weights).to(self._model.network.device)
            start = self._reference(pack) if self._reference and self._loss.kl else None
            self._model.backward(pack, partial(self._token_loss, weights, olds[index] if olds else None, start))

    def join(self, team: Team) -> None:
        """Share each batch with the team's other learners from now on."""
        self._team, self._average = team, team.wrap(_Nothing(list(self.weights.values())))

    def _step(self) -> bool:
        """Whether the gradient was finite, so that a step could be taken."""
        if self._average:  # a pack's gradient comes in several passes, so DDP averages them in a last, empty one
            self._average().backward()
            for weight in self.weights.values():
                weight.grad *= self._team.size
        norm = torch.nn.utils.clip_grad_norm_(self.weights.values(), self._settings.gradient_norm)
        if not norm.isfinite():
            return False
        self.updates += 1
        for group in self._optimiser.param_groups:
            group["lr"] = self._settings.learning_rate * min(self.updates / self._settings.warm_up_updates, 1)
        self._optimiser.step()
        self._optimiser.zero_grad()
        if not self._team.rank:
            self._sums.update({"gradient_norm": norm, "count": 1})
        return True

    def learn_share(self, batches: list[list[WeightedPath]]) -> bool:
        """One learner's part in `learn`. It says whether every step could be taken."""
        packed, is_finite = [self._model.packs(paths) for paths in batches], True
        olds = [list(map(self._model.log_probabilities, packs)) for packs in packed[1:]]
        for packs, old in zip(packed, [None, *olds], strict=False):
            self.accumulate(packs, old)
            if not (is_finite := self._step()):
                break
        sums, self._sums = {name: float(total) for name, total in self._sums.items()}, Counter()
        for each in self._team.gather(sums):
            self._sums.update(each)
        return is_finite

    def learn(self, batches: list[Advantages]) -> None:
        """One update for each batch that has anything to teach. All were drawn from the weights as they are now."""
        teaching = filter(None, (weighted_paths(batch, self._loss) for batch in batches))
        shares = [_shares(paths, self._team.size) for paths in teaching]
        if not self.learn_share(self._team.scatter([[each[i] for each in shares] for i in range(self._team.size)])):
            raise NotFiniteError("the gradient is NaN or infinite")

    def metrics(self) -> dict[str, float]:
        """Means over the updates since the last call."""
        sums, self._sums = self._sums, Counter()
        count = sums.pop("count", 0)
        return {name: float(total) / count for name, total in sums.items()} | {"updates": self.updates}

    def state(self) -> dict[str, Any]:
        weights = {name: each.detach() for name, each in self.weights.items()}
        return {"weights": weights, "optimiser": self._optimiser.state_dict(), "updates": self.updates}

    def restore(self, state: dict[str, Any]) -> None:
        with torch.no_grad():
            for name, weight in self.weights.items():
                weight.copy_(state["weights"][name])
        self._optimiser.load_state_dict(state["optimiser"])
        self.updates = state["updates"]
