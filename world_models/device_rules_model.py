"""AlphaZero's model with a compiled game on the network's device, so that the tree can lie there too."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lightsearch.devices.arrays import BOOL, FLOAT, WORD, allocate, to_numpy, upload
from lightsearch.devices.rows import PerRow
from lightsearch.errors import InputError
from lightsearch.games.compiled import CompiledRules, describe, play, scratch
from lightsearch.games.rules import CHANCE, OVER, Positions, draw, sample
from lightsearch.jit import Array, cause_of, uniform
from lightsearch.mcts import Prediction
from lightsearch.mcts.faults import NO_MOVE, raise_fault
from lightsearch.world_models.evaluator import Evaluator
from lightsearch.world_models.rules_model import OWNER, PLIES, RETURNS, SEED, NetworkModel, cross_edge, root_contexts

# The rows of `numbers` [4, R]. A value is the offset, plus the factor times the network's.
REWARD, DISCOUNT, OFFSET, FACTOR = range(4)
_TRIAL_GAMES, _TRIAL_MOVES = 16, 200


class UnfitRulesError(InputError):
    """A game's functions use something that a GPU lacks, or give something else there."""


@PerRow
def _visit(
    row: int,
    tables: Array,
    states: Array,
    contexts: Array,
    actions: Array,
    legal: Array,
    odds: Array,
    chance: Array,
    seen: Array,
    numbers: Array,
) -> None:
    """Take a row's action, if there are any, and describe where it leads.

    legal, odds: [2, R, W] of that position, and then as room for those that follow its dice.
    """
    table, state, context = tables[row], states[row], contexts[row]
    numbers[OFFSET, row] = numbers[REWARD, row] = math.nan  # which stays if the game raises an error on a GPU
    plies, reward, discount = context[PLIES], 0.0, 1.0
    if len(actions):
        play(table, state, actions[row])
        plies += 1
    player, returns = describe(table, state, plies, legal[0, row], odds[0, row], seen[row])
    if len(actions):
        reward, discount = cross_edge(context, actions[row], player, returns)
    chance[row] = player == CHANCE

    rolled, later, draws = scratch(table)[2], returns, 0
    if player == CHANCE:
        for word in range(len(state)):
            rolled[word] = state[word]
    while player == CHANCE:  # as `Rules.roll_dice` does
        play(table, rolled, draw(odds[min(draws, 1), row], uniform(context[SEED], draws)))
        draws += 1
        odds[1, row, :] = 0
        player, later = describe(table, rolled, plies + draws, legal[1, row], odds[1, row], seen[row])
    sign = 1 - 2 * context[OWNER]
    numbers[OFFSET, row], numbers[FACTOR, row] = sign * (later - returns), (player != OVER) * sign * (1 - 2 * player)
    numbers[REWARD, row], numbers[DISCOUNT, row] = reward, discount


@lru_cache(maxsize=32)
def _visit_for(callees: tuple[tuple[str, Any], ...]) -> PerRow:
    return _visit.calling(dict(callees))


class DeviceRulesModel(NetworkModel):
    """Its states are tensors. It has no cache, since skipping known rows would change the shapes of its calls."""

    tree_on_device = True
    fault_hint = "; a NaN reward means that the game raised an error, which device=cpu shows"
    evaluator: Evaluator
    rules: CompiledRules

    def __init__(self, rules: CompiledRules, evaluator: Evaluator) -> None:
        if not isinstance(rules, CompiledRules):
            raise InputError(f"{rules.name} is not compiled, so it cannot be stepped on a device")
        super().__init__(rules, evaluator)
        self._device, self._network = evaluator.device, evaluator.on_device
        self._table, self._visit = upload(rules.table, self._device), _visit_for(tuple(rules.callees.items()))
        self._require_the_hosts_rules()

    def _require_the_hosts_rules(self) -> None:
        """Another compiler has made them, so take the steps of some random games on both."""
        rules, before = self.rules, self.rules.start(_TRIAL_GAMES)
        steps: list[tuple[Array, ...]] = []
        while len(before := before[before.player != OVER]) and len(steps) < _TRIAL_MOVES:
            actions = sample(before.legal, np.arange(len(before)), len(steps))
            given, before = (before.states, root_contexts(before, 0), actions), rules.step(before, actions)
            steps.append((*given, before.player, before.states, before.returns, before.legal, before.observation))
        *inputs, player, states, returns, legal, seen = map(np.concatenate, zip(*steps, strict=True))
        try:
            ours = [to_numpy(each) for each in self._advance(*(upload(each, self._device) for each in inputs))[:4]]
        except Exception as error:  # numba-cuda raises errors of many kinds
            if "out of memory" in str(error):
                raise
            cause = f"{type(error).__name__}: {cause_of(error)}"
            raise UnfitRulesError(f"{rules.name} does not compile for {self._device} ({cause})") from error
        for name, same in {
            "next": np.array_equal(ours[0], states),
            "returns": np.allclose(ours[1][:, RETURNS].view(np.float64), returns),
            "legal": np.array_equal(ours[2], legal),
            "observation": np.allclose(ours[3][player >= 0], seen[player >= 0], atol=1e-6),
        }.items():
            if not same:
                raise UnfitRulesError(f"{rules.name}.{name}() gives something else on {self._device}")

    def _own_state(self, state: Any) -> Any:
        return to_numpy(state[0][0])

    def start(self, positions: Positions, seeds: Any = 0) -> tuple[Any, Prediction]:
        self.rules.require_own(positions)
        contexts, device = root_contexts(positions, seeds), self._device
        self.rules.check_states(positions.states)
        if (positions.player == OVER).any():
            raise_fault(NO_MOVE, "start")
        return self.step((upload(positions.states, device), upload(contexts, device)), allocate((0,), WORD, device))

    def _advance(self, states: Tensor, contexts: Tensor, actions: Tensor) -> tuple[Tensor, ...]:
        """New states and contexts, and `_visit`'s legal, seen, odds, chance and numbers."""
        rules, device, rows = self.rules, self._device, len(states)
        states, contexts = states.clone(), contexts.clone()
        legal = allocate((2, rows, rules.width), BOOL, device, zeroed=True)
        odds = allocate((2, rows, rules.width if rules.num_outcomes else 0), FLOAT, device, zeroed=True)
        seen = allocate((rows, math.prod(rules.observation_shape)), rules.observation_dtype, device, zeroed=True)
        chance, numbers = allocate((rows,), BOOL, device), allocate((4, rows), FLOAT, device)
        tables = self._table.repeat(rows, 1)
        self._visit(rows, tables, states, contexts, actions.contiguous(), legal, odds, chance, seen, numbers)
        return states, contexts, legal[0], seen.view(rows, *rules.observation_shape), odds[0], chance, numbers

    @torch.no_grad()
    def step(self, state: Any, actions: Any) -> tuple[Any, Prediction]:
        states, contexts, legal, seen, odds, chance, numbers = self._advance(state[0], state[1], actions)
        logits, value = self._network(seen)
        if self.rules.num_outcomes:
            logits = functional.pad(logits, (0, self.rules.width - self.rules.num_actions))
            logits = torch.where(chance[:, None], odds.log(), logits)
        value = torch.addcmul(numbers[OFFSET], numbers[FACTOR], value)
        return (states, contexts), Prediction(logits, value, numbers[REWARD], numbers[DISCOUNT], legal, chance)
