"""What AlphaZero learns from the replay buffer: its targets and its loss."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lightsearch.config.schema import Learner
from lightsearch.devices.arrays import upload
from lightsearch.games import Rules
from lightsearch.training.gathering import Gatherer
from lightsearch.training.targets import update_returns
from lightsearch.training.terms import Unroll
from lightsearch.world_models.evaluator import predict
from lightsearch.world_models.value_scale import ValueScale


class AlphaZeroObjective:
    def __init__(self, rules: Rules, gatherer: Gatherer, settings: Learner, bfloat16: bool) -> None:
        self._gatherer, replay = gatherer, gatherer.replay
        self.rules, self.replay, self.settings, self.bfloat16 = rules, replay, settings, bfloat16
        self.returns, self._traces = np.zeros((2, replay.capacity, replay.games), np.float32)
        self._scale = ValueScale(rules.return_range)
        self._cells, self._moves = (table if settings.symmetries else table[:1] for table in rules.symmetries)
        self._rows = 0  # that `returns` has seen

    def refresh(self, rng: np.random.Generator | None = None) -> None:
        """Take in the buffer's new steps."""
        replay, fields = self.replay, self.replay.fields
        for t in range(max(self._rows - 1, replay.first_row), replay.rows):  # the last may have been cut since
            row = t % replay.capacity
            # What followed a move says as much about the position as the search liked that move.
            policy = fields["policy"][row].astype(np.float32)
            liking = policy[np.arange(replay.games), fields["action"][row]] / policy.max(1)
            self._traces[row] = self.settings.td_lambda * liking * ~(fields["proven"][row] | fields["closing"][row])
        steps = fields["reward"], fields["discount"], fields["value"], self._traces
        update_returns(*steps, replay.first_row, self._rows, replay.rows, self.returns)
        self._rows = replay.rows

    def sample(self, rng: np.random.Generator) -> dict[str, Tensor]:
        """A batch, mostly of fully searched steps, each under a random symmetry."""
        steps, full = self.replay.draw(rng, self.settings.batch), self.replay.flat("full")
        for _ in range(16):
            if not len(cheap := np.flatnonzero(~full[steps])):
                break
            steps[cheap] = self.replay.draw(rng, len(cheap))
        choices = rng.integers(len(self._cells), size=len(steps))
        policy = self._gatherer.reordered("policy", steps, self._moves, choices)
        return {
            "observation": self._gatherer.reordered("observation", steps, self._cells, choices),
            "legal": self._gatherer.reordered("legal", steps, self._moves, choices),
            "policy": policy * upload(full[steps, None], policy.device),
            "value": torch.from_numpy(self.returns.reshape(-1)[steps]),
        }

    def sample_axis(self, name: str) -> int:
        return 0

    def prepare(self, network: nn.Module, targets: dict[str, Tensor]) -> None:
        self._scale.observe(network, targets["value"])

    def learned(self, targets: dict[str, Tensor], values: Tensor) -> None:
        pass

    def losses(self, network: nn.Module, batch: dict[str, Tensor]) -> tuple[dict[str, Tensor], Unroll]:
        logits, value = predict(network, batch["observation"], self.rules.num_actions, self.bfloat16)
        log_policy = logits.masked_fill(~batch["legal"], -1e9).log_softmax(1)  # finite, since 0 * inf is NaN
        error = value - self._scale.encode(network, batch["value"])
        losses = {
            "policy": -(batch["policy"] * log_policy).sum(1).mean(),
            "value": self.settings.value_weight * error.square().mean(),
        }
        ones = torch.ones_like(value)
        targets = {"policy": batch["policy"][None], "value": batch["value"][None], "has_state": ones[None]}
        return losses, Unroll(
            network, batch | targets | {"weight": ones}, logits[None], self._scale.decode(network, value)[None]
        )

    def save(self) -> dict[str, Any]:
        return {}  # the returns follow from the buffer

    def restore(self, state: dict[str, Any]) -> None:
        pass
