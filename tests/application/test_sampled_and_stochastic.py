"""Runs with continuous or very many actions, and with chance that has to be learned."""

import dataclasses
import json
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
import torch
from optional_dependencies import skip_without_extra
from own_environments import Corridor, LoadedDie, Lottery, Match
from shared_data import ROOT

import lightsearch
from lightsearch.errors import InputError
from lightsearch.evaluation.match import play_match
from lightsearch.evaluation.players import SearchPlayer
from lightsearch.games.actions import ActionCodec
from lightsearch.mcts import PUCT

QUICK = {"threads": 1, "quiet": True, "strength_share": 0}
SMALL = QUICK | {"network.width": 32, "learner.batch": 64, "learner.learning_rate": 0.01}


def train(env, steps, **settings):
    return lightsearch.train(env=env, budget={"steps": steps}, **SMALL | settings)


def mean_return(run, episodes=20):
    return lightsearch.evaluate(run, episodes=episodes)["mean_return"]


@pytest.mark.parametrize(
    ("kind", "algo"),
    [
        ("box", "sampled_efficientzero"),
        ("box", "muzero"),
        ("choices", "efficientzero"),
        ("binary", "gumbel_muzero"),
        ("whole", "efficientzero_v2"),
        ("billion", "sampled_efficientzero"),
        ("masked", "sampled_muzero"),
    ],
)
def test_each_kind_of_action_is_learned(kind, algo):
    settings = {"algo": algo, "env_args": {"kind": kind}}
    assert mean_return(train(Match, 0, **settings)) < 0.8
    run = train(Match, 1000, **settings)
    assert mean_return(run) > 0.93
    agent, env = run.agent(), Match(kind)
    assert env.step(agent.act(*env.reset(seed=0)))[1] > 0.85
    env.reset(seed=run.best["seed"])
    assert env.step(np.array(run.best["actions"][0], env.action_space.dtype))[1] == pytest.approx(run.best["return"])


@pytest.mark.parametrize("env", ["gym:Pendulum-v1", lambda: gymnasium.make("Pendulum-v1")], ids=["id", "factory"])
def test_a_repeated_action_counts_as_one_step(env):
    run = train(env, 64, env_args={"action_repeat": 4}, selfplay={"games": 2, "max_steps": 20})
    assert lightsearch.evaluate(run, episodes=1)["mean_length"] == 20 == len(run.best["actions"])


@pytest.mark.parametrize(
    ("space", "mask"),
    [
        (gymnasium.spaces.MultiDiscrete([[2, 3], [1, 2]]), (([0, 1], [1, 0, 1]), ([1], [1, 0]))),
        (gymnasium.spaces.MultiDiscrete([3]), ([0, 1, 1],)),
        (gymnasium.spaces.MultiBinary(4), [0, 1, 2, 2]),
    ],
)
def test_a_mask_allows_what_it_does_in_gymnasium(space, mask):
    def as_arrays(mask):
        return tuple(map(as_arrays, mask)) if isinstance(mask, tuple) else np.int8(mask)

    codec, mask = ActionCodec(space, True), as_arrays(mask)
    legal = np.tile(codec.read_mask(mask), (200, 1)).astype(bool)
    ours = {str(action) for action in codec.decode(codec.draw(legal, np.random.default_rng(0)))}
    space.seed(0)
    assert ours == {str(space.sample(mask)) for _ in range(200)}
    with pytest.raises(InputError, match="action_mask must"):
        codec.read_mask(([1], [1, 1], [1, 1, 1], [1, 1]))


def test_pendulum_swings_up():
    assert mean_return(lightsearch.train("pendulum", budget={"steps": 4500}, **QUICK)) > -300


def test_stochastic_muzero_learns_a_dies_odds_and_the_best_answer_to_each_face():
    settings = {"learner.batch": 128, "learner.average_share": 0.3, "network.width": 64, "model.priority": 0}
    agent = train(LoadedDie, 4000, algo="stochastic_muzero", **settings | {"model.unroll": 2}).agent()
    assert [agent.act(face) for face in range(5)] == [1, 1, 0, 1, 0]
    agent.policy = PUCT(2000)
    sure, roll = agent.analyse(0).tree(0).children
    assert roll.chance and (sure.q, roll.q) == pytest.approx((2.5, 3), abs=0.15)
    faces = [int(np.clip(round(outcome.raw_value), 1, 4)) - 1 for outcome in roll.children]  # each is worth its number
    assert np.bincount(faces, [outcome.prior for outcome in roll.children]) == pytest.approx(LoadedDie.odds, abs=0.04)


@pytest.mark.parametrize("continuous", [True, False])
def test_chance_codes_go_with_sampled_actions(continuous):
    run = train(Lottery, 1200, algo="stochastic_muzero", env_args={"continuous": continuous}, model={"unroll": 2})
    assert mean_return(run) > 0.8


@pytest.mark.parametrize("algo", ["sampled_muzero", "stochastic_muzero"])
def test_a_game_for_two_is_learned_under_its_symmetries(algo):
    settings = {"network.width": 64, "learner.batch": 256, "learner.samples_per_step": 6, "model.unroll": 1}
    settings |= {"model.reanalysis": 0, "model.entropy": 0.05}
    run = train("tic_tac_toe", 30_000, algo=algo, selfplay={"games": 128, "moves": 2}, **settings)
    assert lightsearch.evaluate(run, opponent="random", episodes=200)["score"] > 0.78


@pytest.mark.parametrize(
    ("env", "algo"), [("gym:Hopper-v5", "sampled_efficientzero"), ("game_2048", "stochastic_muzero")]
)
def test_a_resumed_run_equals_an_unbroken_one(env, algo):
    settings = {"algo": algo, "selfplay.games": 4, "learner.samples_per_step": 2}
    whole, part = train(env, 800, **settings), train(env, 400, **settings)
    lightsearch.resume(part, budget={"steps": 800}, quiet=True)
    torch.testing.assert_close(*(run.agent().network.state_dict() for run in (whole, part)), rtol=0, atol=0)
    assert whole.best == part.best and whole.best["return"] > 0


@pytest.mark.parametrize(
    ("name", "arguments", "length"),
    [("dm_control/cartpole-swingup-v0", {"action_repeat": 8}, 125), ("BipedalWalker-v3", {"max_episode_steps": 9}, 9)],
)
def test_the_extras_train_and_evaluate(name, arguments, length):
    skip_without_extra(name)
    run = train(f"gym:{name}", 64, env_args=arguments, selfplay={"games": 2})
    assert lightsearch.evaluate(run, episodes=1)["mean_length"] == length


@pytest.mark.parametrize("algo", ["sampled_efficientzero", "stochastic_muzero"])
def test_the_published_network_takes_continuous_actions_and_codes(algo):
    def pictures():
        space = gymnasium.spaces.Box(0, 255, (32, 32, 1), np.uint8)
        return gymnasium.wrappers.TransformObservation(Lottery(), lambda coin: np.full(space.shape, coin), space)

    settings = {"network": "latent_resnet", "network.channels": 4, "learner.batch": 8, "learner.samples_per_step": 1}
    run = lightsearch.train(env=pictures, algo=algo, budget={"steps": 8}, selfplay={"games": 2}, **QUICK, **settings)
    assert run.metrics[-1]["updates"] and run.agent().act(pictures().reset()[0]).shape == (2,)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (gymnasium.spaces.Box(0, np.inf, (1,)), "no finite bounds"),
        (gymnasium.spaces.Dict(a=gymnasium.spaces.Discrete(2)), "wrap the environment"),
        (gymnasium.spaces.MultiDiscrete([2**20, 2]), "outputs of a policy"),
    ],
)
def test_actions_that_cannot_be_searched_are_refused(space, message):
    with pytest.raises(InputError, match=message):
        train(type("Odd", (Corridor,), {"action_space": space}), 0)


def test_alphazero_learns_2048_and_keeps_its_best_game():
    settings = {"network.width": 64, "network.blocks": 1, "selfplay.games": 64, "learner.batch": 256}
    run = lightsearch.train("game_2048", budget={"steps": 300_000}, **QUICK, **settings)
    agent, best = run.agent(), run.best
    player = SearchPlayer(dataclasses.replace(agent.policy, simulations=8), agent.model)
    assert play_match(agent.rules, player, None, 32, 0).mean_return > 3000  # random play scores 1,100
    assert agent.rules.replay([best["moves"]]).returns[0] == best["return"] == run.metrics[-1]["selfplay/best_return"]
    assert best["return"] >= max(row.get("selfplay/return", 0) for row in run.metrics)
    assert best["names"][2] in ("up", "left", "down", "right") and f"{best['return']:,.0f}" in best["end"][-1]


def test_the_memory_example_solves_a_given_program_and_writes_the_solution(cli):
    program = [[4, 8, 2], [3, 6, 5], [2, 7, 1], [5, 3, 8], [2, 8, 8], [3, 5, 3], [1, 6, 6]]
    words = f"env={ROOT}/examples/memory.py:Memory", f"env_args.program={program}", "budget.steps=2000", "out=run"
    status, out, _ = cli("train", *words, "threads=1")
    script = f"import memory; print(memory.optimum({program}))"
    optimum = int(subprocess.check_output([sys.executable, "-c", script], cwd=ROOT / "examples"))
    with open("run/best.json") as file:
        assert status == 0 and "best.json" in out and json.load(file)["return"] == optimum


def test_the_memory_example_compares_an_agent_with_first_fit_and_the_optimum():
    lines = subprocess.check_output([sys.executable, ROOT / "examples" / "memory.py"], text=True).splitlines()
    means = {line[:30].strip(): float(line[30:].split()[0]) for line in lines if "below the optimum" in line}
    assert means["optimum"] == max(means.values()) and means["agent"] > means["first-fit by size"]
