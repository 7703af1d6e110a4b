"""A trained agent: `lightsearch.load`."""

import dataclasses
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import numpy as np
from torch import Tensor, nn

from lightsearch.config.code import Code, code_for
from lightsearch.config.parts import (
    build_environments,
    build_model,
    build_network,
    build_policy,
    build_problem,
)
from lightsearch.config.schema import Config, from_dict
from lightsearch.devices.placement import place
from lightsearch.errors import InputError
from lightsearch.games import CHANCE, OVER, Environments, Observed, Positions, Rules
from lightsearch.games.actions import find_mask
from lightsearch.games.check_environment import probe_mask_usage
from lightsearch.mcts import Model, SearchPolicy, SearchResult
from lightsearch.runs import checkpoint


@dataclasses.dataclass
class Agent:
    """For a game. A position is the list of moves from the start, chance outcomes included."""

    rules: Rules
    network: nn.Module = dataclasses.field(repr=False)
    model: Model = dataclasses.field(repr=False)
    policy: SearchPolicy
    config: Config = dataclasses.field(repr=False)
    whereabouts: str = ""  # the devices that work

    def policy_with(self, prove: bool | None) -> SearchPolicy:
        """The agent's policy, with proofs switched on or off."""
        policy: Any = self.policy
        if prove is not None and not (dataclasses.is_dataclass(policy) and hasattr(policy, "prove")):
            raise InputError(f"{type(policy).__name__} has no setting `prove`")
        return policy if prove is None else dataclasses.replace(policy, prove=prove)

    def analyse(
        self,
        positions: Sequence[Sequence[int]] | Positions,
        simulations: int | None = None,
        *,
        prove: bool | None = None,
        seed: int = 0,
    ) -> SearchResult:
        """Search several positions at once."""
        if not isinstance(positions, Positions):
            if not hasattr(positions, "__len__") or not all(hasattr(moves, "__len__") for moves in positions):
                raise InputError("a position is a list of moves: analyse([[3, 3], [0]]) takes several, act([3, 3]) one")
            positions = self.rules.replay(positions)
        self.rules.require_own(positions)
        for player, reason in ((OVER, "the game is over"), (CHANCE, "chance is to move: add its outcome")):
            if len(rows := np.flatnonzero(positions.player == player)):
                raise InputError(f"in position {rows[0]}, {reason}")
        seeds = np.full(len(positions), seed)  # so that a position's place in the list does not matter
        return self.policy_with(prove).search(self.model, positions, seed=seeds, simulations=simulations)

    def act(self, moves: Sequence[int], simulations: int | None = None, *, seed: int = 0) -> int:
        """The agent's move in one position."""
        return int(self.analyse([moves], simulations, seed=seed).action[0])


class EnvironmentAgent:
    """For an environment. Where it sees several frames, it remembers them: `reset` it before each episode."""

    def __init__(
        self,
        example: Environments,
        network: nn.Module,
        model: Model,
        policy: SearchPolicy,
        config: Config,
        code: Code,
        whereabouts: str = "",
        mask_usage: Sequence[bool] | None = None,
    ) -> None:
        """mask_usage: whether training saw observations with an action mask, and without one; None if not stored."""
        self._mask_usage = mask_usage
        self.network, self.model, self.policy, self.config = network, model, policy, config
        self._example, self._code = example, code
        self._history: np.ndarray | None = None
        self.whereabouts = whereabouts  # the devices that work

    def environments(self, count: int = 1, render: bool = False) -> Environments:
        """New copies of the environment that it was trained in."""
        return build_environments(self.config, self._code, count, render)

    def reset(self) -> None:
        self._history = None

    def _require_optional_mask(self, info: dict[str, Any] | None) -> None:
        """Raise if the environment would have given an action mask, which the caller has not passed on."""
        if self._example.actions.continuous:
            return
        if self._mask_usage is None:
            with closing(self.environments()) as environments:
                self._mask_usage = probe_mask_usage(environments)
        has_given_mask, has_omitted_mask = self._mask_usage
        if has_given_mask and (info is None or not has_omitted_mask):
            method_call = '{"action_mask": env.get_wrapper_attr("action_masks")()}'
            expected = method_call if self._example.has_mask_method else "info"
            raise InputError(
                f"{self._example.name} masks its actions, but no action_mask was passed, so a forbidden action "
                f"could be chosen: call act(observation, {expected})"
            )

    def analyse(
        self, observation: Any, info: Any = None, simulations: int | None = None, *, seed: int = 0
    ) -> SearchResult:
        """Take in the episode's next observation, and search from it. `info` holds any `action_mask`."""
        example = self._example
        newest, legal = np.zeros((1, 1), example.codec.dtype), np.ones((1, example.num_actions), np.bool_)
        if not isinstance(info, dict | None):
            raise InputError("the second argument is the environment's info, a dict; write simulations=N")
        example.codec.write(observation, newest[0, 0])
        example.codec.require_finite(newest, example.name)
        mask = find_mask(observation, info)
        if mask is None:
            self._require_optional_mask(info)
        legal[0] = example.actions.read_mask(mask)
        if not example.actions.any_allowed(legal)[0]:
            raise InputError("the action_mask allows no action")
        earlier = newest.repeat(example.frames, 1) if self._history is None else self._history
        history = np.concatenate([earlier[:, 1:], newest], 1, dtype=newest.dtype)
        result = self.policy.search(self.model, Observed(history, legal), seed=seed, simulations=simulations)
        self._history = history
        result.action = example.actions.decode(result.action)
        result.actions = None if result.actions is None else example.actions.decode(result.actions)
        return result

    def act(self, observation: Any, info: Any = None, simulations: int | None = None, *, seed: int = 0) -> Any:
        """The action to pass to the environment's `step`."""
        return self._example.actions.split(self.analyse(observation, info, simulations, seed=seed).action)[0]


def require_fit(network: nn.Module, weights: dict[str, Tensor]) -> None:
    ours, theirs = ({key: list(x.shape) for key, x in each.items()} for each in (network.state_dict(), weights))
    for key in sorted(ours.keys() | theirs.keys()):
        if ours.get(key) != theirs.get(key):
            raise InputError(
                f"the game or network has changed since this run was trained: {key} was saved with shape "
                f"{theirs.get(key)}, and now has {ours.get(key)}"
            )


def load(run: Any, *, code: Any = None, device: str = "auto") -> Agent | EnvironmentAgent:
    """The agent in a run's folder or a checkpoint file.

    code: for a run that used your own game, network or policy: its file or class, or a list of them.
    """
    saved, code = checkpoint.load(checkpoint.find(run)), code_for(run, code)
    if "weights" not in saved:
        raise InputError(
            f"{run} holds no agent" + ": for a language model, use `reason model=DIR`" * ("before" in saved)
        )
    config = from_dict(saved["config"])
    problem = build_problem(config, code)
    network = build_network(config, problem, code).eval()
    require_fit(network, saved["weights"])
    network.load_state_dict(saved["weights"])
    # In float32 an answer does not depend on the batch's size.
    model = build_model(config, problem, network, placement := place(device), "float32")
    policy = build_policy("play", config.play, code)
    if isinstance(problem, Rules):
        return Agent(problem, network, model, policy, config, placement.describe(model))
    problem.close()
    # Runs whose games were on workers, and those of earlier releases, have no record of their masks.
    mask_usage = saved.get("collector", {}).get("environments", {}).get("mask_usage")
    return EnvironmentAgent(problem, network, model, policy, config, code, placement.describe(model), mask_usage)
