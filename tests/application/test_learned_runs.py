"""Runs with a learned model: they learn, resume, and take the user's own parts."""

import json
import subprocess
import sys

import gymnasium
import imageio.v3 as imageio
import numpy as np
import pytest
import torch
from own_environments import Cliff, Corridor, Gamble, Glimpse, Masked, Unseeded
from own_games import Nim
from shared_data import ROOT

import lightsearch
from lightsearch.errors import InputError

QUICK = {"threads": 1, "quiet": True, "strength_share": 0}
SMALL = QUICK | {"network.width": 32, "learner.batch": 64, "learner.learning_rate": 0.01}
ALGOS = ["muzero", "gumbel_muzero", "efficientzero", "efficientzero_v2"]
OWN = ROOT / "tests" / "own_environments.py"


def train(env, steps, **settings):
    return lightsearch.train(env=env, budget={"steps": steps}, **SMALL | settings)


def mean_return(run):
    return lightsearch.evaluate(run, episodes=20)["mean_return"]


@pytest.mark.parametrize("algo", ALGOS)
def test_each_algorithm_learns_a_corridor(algo):
    assert mean_return(train(Corridor, 0, algo=algo)) < 0.8
    assert mean_return(train(Corridor, 1000, algo=algo)) == 1


@pytest.mark.parametrize(("prize", "unit"), [(1e9, 1e-12), (1e-9, 1e12)])
def test_the_scale_of_rewards_and_observations_does_not_matter(prize, unit):
    run = train(Corridor, 1500, env_args={"prize": prize, "unit": unit})
    assert mean_return(run) == pytest.approx(prize, rel=1e-6, abs=0)
    observation, _ = Corridor(prize, unit).reset(seed=0)
    assert run.agent().analyse(observation).q.max() == pytest.approx(prize, rel=0.15, abs=0)


def test_a_fatal_action_does_not_hide_small_rewards():
    assert mean_return(lightsearch.train(env=Cliff, seed=2, budget={"steps": 8000}, **QUICK)) == 10


def test_a_module_in_an_id_is_imported_only_when_the_user_names_it(cli):
    assert (
        "code=own_environments" in cli("train", "env=gym:own_environments:CartPole-v1", "out=run", "budget.steps=0")[1]
    )
    status, _, err = cli("eval", "run", "episodes=1")
    assert status == 2 and "add code=own_environments" in err
    assert cli("eval", "run", "episodes=1", "code=own_environments")[0] == 0


def test_another_algorithm_changes_a_preset_and_is_refused_for_a_resolved_configuration(cli):
    config = json.loads(cli("train", "atari_cpu", "algo=muzero", "--config", "--json")[1])
    assert (config["search"]["name"], config["model"]["consistency"], config["model"]["discount"]) == ("puct", 0, 0.98)
    status, _, err = cli("train", train(Corridor, 0).path / "config.yaml", "algo=muzero")
    assert status == 2 and "would change nothing" in err


def test_a_gamble_is_valued_at_its_mean():
    q = train(Gamble, 4000, learner={"average_share": 0.3, "samples_per_step": 8}).agent().analyse(0).q[0]
    assert q == pytest.approx([6, 10], rel=0.2)


def test_pictures_are_learned_and_the_agent_remembers_frames():
    agent, env = train(Glimpse, 1000, network={"channels": 8}).agent(), Glimpse()
    for seed in range(6):
        (observation, _), ended = env.reset(seed=seed), False
        agent.reset()
        while not ended:
            observation, reward, *endings, _ = env.step(agent.act(observation))
            ended = any(endings)
        assert reward == 1


def test_the_agent_heeds_the_mask_and_uses_the_environments_own_numbers():
    agent = train(Masked, 1000, selfplay={"max_steps": 10}).agent()
    assert [agent.act(forbidden, {"action_mask": np.arange(3) != forbidden}) for forbidden in range(3)] == [7, 7, 6]
    assert agent.act(0, {"action_mask": [1, 0, 0]}) == 5


@pytest.mark.parametrize("algo", ["muzero", "efficientzero_v2"])
def test_a_game_for_two_is_learned_without_its_rules(algo):
    heaps = np.array([10, 9, 7, 6, 5, 3])
    result = train(Nim, 3000, algo=algo).agent().analyse([[0] * (10 - heap) for heap in heaps])
    assert (result.action + 1).tolist() == (heaps % 4).tolist()


@pytest.mark.parametrize(
    "switch",
    [
        {"consistency": 0},
        {"value_prefix": False},
        {"off_policy_steps": 0},
        {"reanalysis": 0},
        {"priority": 0},
        {"augmentation": False},
        {"search_values": False},
    ],
    ids=lambda switch: next(iter(switch)),
)
def test_each_ingredient_can_be_switched_off_and_that_changes_what_is_learned(switch):
    model = {"off_policy_steps": 8, "search_values_after": 0, "search_values_age": 100}
    settings = {"network": {"channels": 4}, "learner": {"samples_per_step": 2}}
    whole, ablated = (train(Glimpse, 200, model=model | each, **settings).agent().network for each in ({}, switch))
    assert not torch.equal(whole.policy_head.weight, ablated.policy_head.weight)


@pytest.mark.parametrize(
    "words",
    [
        ["cartpole", "replay.steps=200", f"losses.inverse={ROOT}/examples/inverse_dynamics.py:InverseDynamics"],
        ["atari_cpu", "env=atari:Breakout", "learner.start_steps=0", "selfplay.max_steps=25", "selfplay.games=4"],
        ["env=tic_tac_toe", "algo=muzero"],
    ],
    ids=["gymnasium", "atari", "game"],
)
def test_a_run_resumed_in_a_new_process_equals_an_unbroken_one(cli, words):
    pytest.importorskip("ale_py")
    common = [*words, "threads=1", "learner.batch=16", "learner.samples_per_step=2", "network.width=32"]
    assert cli("train", *common, "out=whole", "budget.steps=400")[0] == 0
    assert cli("train", *common, "out=halves", "budget.steps=200")[0] == 0
    code = f"code={ROOT}/examples/inverse_dynamics.py"
    resume = f"from lightsearch.cli import main; exit(main(['resume', 'halves', 'budget.steps=400', {code!r}]))"
    assert (
        "not exact"
        not in subprocess.run([sys.executable, "-c", resume], check=True, capture_output=True, text=True).stderr
    )
    whole, halves = (torch.load(f"{name}/checkpoint.pt", weights_only=True) for name in ("whole", "halves"))
    assert all(whole[key] == halves[key] for key in ("collector", "objective", "rng"))
    torch.testing.assert_close(whole["weights"], halves["weights"], rtol=0, atol=0)


def test_a_resume_that_cannot_be_exact_says_so_and_cuts_its_episodes_off(capsys):
    run = train(Unseeded, 100)
    lightsearch.resume(run, budget={"steps": 300}, quiet=True)
    assert "16 episodes restart" in capsys.readouterr().err
    first_new_rows = torch.load(sorted((run.path / "replay").glob("[0-9]*"))[1], weights_only=True)
    closing = torch.load(next((run.path / "replay").glob("revised*")), weights_only=True)["closing"]
    assert closing[8].all() and not first_new_rows["age"][1].any()


def test_a_checkpoint_writes_no_frame_twice():
    run = train(Glimpse, 200, network={"channels": 4})
    stamps = {path: path.stat().st_mtime_ns for path in (run.path / "replay").glob("[0-9]*")}
    run = lightsearch.resume(run, budget={"steps": 400}, quiet=True)
    assert stamps and all(path.stat().st_mtime_ns == stamp for path, stamp in stamps.items())
    assert sum(path.stat().st_size for path in (run.path / "replay").iterdir()) < 1.3 * run.steps * 32 * 42 * 3


def test_a_schedule_ends_in_its_final_updates_without_further_steps():
    learner = {"schedule_steps": 128, "final_updates": 70, "samples_per_step": 1, "optimiser": "sgd"}
    run = train(Masked, 128, algo="efficientzero", learner=learner)
    assert (run.steps, run.metrics[-1]["updates"]) == (128, 72)


class Encoder(torch.nn.Module):
    def __init__(self, shapes, width):
        super().__init__()
        self.layer = torch.nn.Linear(shapes["vector"][0], width)

    def forward(self, parts):
        return self.layer(parts["vector"]).tanh()


class Dynamics(torch.nn.Module):
    def __init__(self, num_actions, width):
        super().__init__()
        self.actions, self.cell = torch.nn.Embedding(num_actions, 8), torch.nn.GRUCell(8, width)

    def forward(self, states, actions):
        return self.cell(self.actions(actions), states)


def small_states(unroll):
    return 1e-3 * unroll.mean(unroll.states.abs().mean(2))


def test_a_users_factory_network_parts_and_loss_term_are_taken_from_python():
    def factory(prize):
        return gymnasium.wrappers.TimeLimit(Corridor(prize), 10)

    network = {"encoder": Encoder, "dynamics": Dynamics}
    run = train(factory, 1500, env_args={"prize": 3}, network=network, losses={"small": small_states})
    assert mean_return(run) == 3 and run.metrics[-1]["loss/small"] > 0
    assert isinstance(lightsearch.load(run.path, code=[factory, Encoder, Dynamics]).network.dynamics, Dynamics)


def test_alphazero_takes_a_loss_term_too():
    losses = {"modesty": lambda unroll: 100 * unroll.mean(unroll.value.square())}
    run = lightsearch.train(env=Nim, budget={"steps": 8000}, losses=losses, **QUICK)
    assert "loss/modesty" in run.metrics[-1] and abs(run.agent().analyse([[]], simulations=0).value[0]) < 0.1


def test_the_example_term_is_short_and_learns(cli):
    example = ROOT / "examples" / "inverse_dynamics.py"
    words = "cartpole", "algo=efficientzero", f"losses.inverse={example}:InverseDynamics", "budget.steps=400", "--json"
    status, out, err = cli("train", *words)
    assert status == 0 and json.loads(out)["loss/inverse"] < 0.03 and f"code={example}" in err
    assert len(example.read_text(encoding="utf-8").splitlines()) < 30


@pytest.mark.parametrize("name", ["film.gif", "film.mp4"])
def test_play_saves_a_video_of_a_users_environment(cli, name):
    pytest.importorskip("imageio_ffmpeg")
    assert cli("train", f"env={OWN}:Corridor", "out=run", "budget.steps=0")[0] == 0
    status, out, _ = cli("play", "run", f"code={OWN}", f"video={name}", "--json")
    frames = imageio.imread(name)
    assert status == 0 and frames.shape[:3] == (json.loads(out)["steps"] + 1, 16, 56)
    assert frames[0, 8, 28, 0] > 200 > frames[1, 8, 28, 0]


def test_atari_records_its_protocol_and_scores_whole_games(cli):
    pytest.importorskip("ale_py")
    run = lightsearch.train("atari_cpu", env="atari:Boxing", budget={"steps": 0}, selfplay={"max_steps": 9}, **QUICK)
    assert run.config.env_args.items() >= {"size": 64, "sticky_actions": 0.0, "noop_max": 30}.items()
    report = lightsearch.evaluate(run, episodes=1, simulations=0)
    assert report["mean_length"] > 1700 and report["cut_off"] == 0
    assert report["human_normalised"] == pytest.approx((report["mean_return"] - 0.1) / 12)
    assert cli("play", run.path, "steps=20", "seed=3")[0] == 0
    assert imageio.imread(run.path / "episode-3.gif").shape[1:3] == (210, 160)


def test_the_papers_network_makes_an_update():
    pytest.importorskip("ale_py")
    learner, selfplay = {"start_steps": 0, "batch": 4, "samples_per_step": 1}, {"games": 2, "moves": 4}
    settings = {"search": {"simulations": 4}, "model": {"reanalysis": 1}, "budget": {"steps": 8}}
    run = lightsearch.train("atari_100k", learner=learner, selfplay=selfplay, **settings, **QUICK)
    assert run.metrics[-1]["updates"] == 2 and run.agent().act(np.zeros((96, 96, 3), np.uint8), simulations=2) < 6


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env": "gym:CartPole-v1", "algo": "alphazero"}, "cannot give safely"),
        ({"env": "gym:Cartpole-v1"}, "did you mean 'CartPole-v1'"),
        ({"env": "gym:CartPole-v1", "model.samples": 4}, "every action is offered"),
        ({"env": "gym:CartPole-v1", "env_args": {"gravity": 2}}, "gravity"),
        ({"env": "CartPole-v1"}, "env=gym:CartPole-v1"),
        ({"env": lambda: None}, "returned None"),
        ({"env": Corridor, "env_args": {"prize": {3: 4}}}, "must be text"),
        ({"env": Corridor, "network": {"encoder": lambda width: torch.nn.LazyLinear(width)}}, "lazy layer"),
        ({"env": Glimpse, "network": {"encoder": Encoder(shapes={"vector": [2]}, width=128)}}, "KeyError.*image"),
        ({"env": Glimpse, "learner": {"batch": 10**6}}, "learner.batch must be at most"),
        ({"env": Corridor()}, "not a built one"),
        ({"env": Corridor, "network": "mlp"}, "takes latent_mlp"),
        ({"env": Corridor, "network": {"encoder": torch.nn.Identity}}, "the encoder must return"),
        ({"env": Corridor, "losses": {"mine": lambda unroll: unroll.value}}, "scalar tensor"),
        ({"env": Corridor, "replay": {"steps": 20}}, "raise replay.steps"),
        ({"env": Corridor, "selfplay": {"full_share": 0.5}}, "has no effect"),
        ({"env": "tic_tac_toe", "model": {"consistency": 1}}, "has no effect"),
    ],
)
def test_bad_settings_name_their_cause(settings, message):
    with pytest.raises(InputError, match=message):
        lightsearch.train(**settings, budget={"steps": 200}, **QUICK)
