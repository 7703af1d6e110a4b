"""Agents keep their environment's masks, scores and encodings from training to use."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces, wrappers
from own_environments import Corridor, Masked, Script
from own_games import Nim

import lightsearch
from lightsearch.agent import EnvironmentAgent
from lightsearch.config.code import Code
from lightsearch.config.compose import compose
from lightsearch.config.parts import build_network, build_problem
from lightsearch.errors import InputError
from lightsearch.games import make_rules
from lightsearch.mcts import PUCT
from lightsearch.world_models.learned_model import LearnedModel

SMALL_RUN = {
    "threads": 1,
    "quiet": True,
    "strength_share": 0,
    "network.width": 16,
    "selfplay.moves": 4,
    "learner.batch": 8,
    "learner.samples_per_step": 1,
    "selfplay.games": 2,
    "search.simulations": 2,
    "play.simulations": 2,
}
ParityNim = type("ParityNim", (Nim,), {"observation": lambda self, state: [state[0] % 2]})


def train_briefly(env, steps=16, **settings):
    return lightsearch.train(env=env, budget={"steps": steps}, **SMALL_RUN | settings)


class MaskMethod(Script):
    def action_masks(self):
        return [False, True]


class OccasionalMask(Script):
    def step(self, action):
        *outcome, _ = super().step(action)
        return *outcome, {"action_mask": [0, 1]} if self.clock == 1 else {}


def test_act_requires_mask_after_training_with_masks():
    agent = train_briefly(Masked, selfplay={"max_steps": 5}).agent()
    for info in (None, {}, {"action_mask": None}):
        with pytest.raises(InputError, match=r"act\(observation, info\)"):
            agent.act(0, info)


def test_act_requires_result_of_mask_method_without_stored_mask_usage():
    agent = train_briefly(MaskMethod).agent()
    agent._mask_usage = None
    with pytest.raises(InputError, match="action_masks"):
        agent.act([0])
    assert agent.act([0], {"action_mask": MaskMethod().action_masks()}) == 1


def test_act_accepts_info_without_mask_if_environment_omits_it_too():
    agent = train_briefly(OccasionalMask).agent()
    assert agent.act([0], {}) in (0, 1)
    with pytest.raises(InputError, match="no action_mask was passed"):
        agent.act([0])


def test_normalised_rewards_report_raw_returns_and_resume_exactly():
    def create_env():
        return wrappers.NormalizeReward(Script())

    whole = train_briefly(create_env, 48)
    resumed = lightsearch.resume(train_briefly(create_env, 24), budget={"steps": 48}, quiet=True)
    assert lightsearch.evaluate(whole, episodes=2)["mean_return"] == whole.best["return"] == 7
    torch.testing.assert_close(*(run.agent().network.state_dict() for run in (whole, resumed)), rtol=0, atol=0)


def test_hidden_state_stops_alphazero_but_not_learned_model():
    with pytest.raises(InputError, match="hides part of the state"):
        train_briefly(ParityNim)
    agent = train_briefly(ParityNim, algo="muzero").agent()
    with pytest.raises(InputError, match="these positions belong to Nim"):
        agent.analyse(make_rules(Nim).start())


def create_one_hot_board():
    space = spaces.Box(0, 1, (4, 4, 6))
    return wrappers.TransformObservation(Corridor(), lambda _: np.zeros(space.shape, np.float32), space)


def create_unbounded():
    return wrappers.TransformAction(gymnasium.make("Pendulum-v1"), np.tanh, spaces.Box(-3.4e38, 3.4e38, (1,)))


@pytest.mark.parametrize(
    "env", [create_one_hot_board, create_unbounded, lambda: wrappers.NormalizeObservation(Corridor()), ParityNim]
)
def test_version_1_run_resumes_and_opens(env):
    run = lightsearch.resume(train_briefly(env, 8, env_version=1), budget={"steps": 24}, quiet=True)
    assert run.steps >= 24
    assert run.agent().config.env_version == 1


def test_shortened_atari_protocol_has_no_human_normalised_score():
    pytest.importorskip("ale_py")
    env_args = {"max_frames": 80, "size": 32, "grayscale": True}
    config = compose(None, {"env": "atari:Boxing", "env_args": env_args, "network.width": 16}, Code())
    environments = build_problem(config, Code())
    network = build_network(config, environments, Code()).eval()
    agent = EnvironmentAgent(environments, network, LearnedModel(network, 0.99, 5), PUCT(0), config, Code())
    assert lightsearch.evaluate(agent, episodes=1)["human_normalised"] is None
