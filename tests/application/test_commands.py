"""The command line and the Python entry points."""

import io
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import hydra
import numpy as np
import own_games
import pytest
import torch
from hydra.core.global_hydra import GlobalHydra
from optional_dependencies import skip_without_extra

import lightsearch
from lightsearch.config.code import Code
from lightsearch.config.compose import compose, options
from lightsearch.errors import InputError
from lightsearch.evaluation.match import MatchResult, play_match
from lightsearch.games import make_rules
from lightsearch.mcts import PUCT

OWN = own_games.__file__


def test_help_imports_nothing_heavy():
    script = "import sys, lightsearch.cli as c; c.main(['--help']); assert not {'numpy', 'torch'} & set(sys.modules)"
    assert b"train" in subprocess.check_output([sys.executable, "-c", script])


def test_list_names_presets_and_games(cli):
    listing = json.loads(cli("list", "--json")[1])
    assert "connect_four" in listing["presets"] and "othello" in listing["environments"]


@pytest.mark.parametrize(
    "preset", [name for name in options("preset") if not re.match("atari_100k|treerl|deep|grpo", name)]
)
def test_every_preset_trains(cli, preset):
    """Those left out have tests of their own."""
    skip_without_extra(compose(preset, {}, Code()).env)
    status, output, _ = cli("train", preset, "budget.steps=1", "learner.start_steps=0", "threads=1", "--json")
    assert status == 0 and json.loads(output)["updates"] > 0
    assert Path("runs", preset, "checkpoint.pt").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("trian", "did you mean 'train'"),
        ("train", "name a preset"),
        ("train conect_four", "did you mean 'connect_four'"),
        ("train othello", "env=othello"),
        ("train env=othelo", "did you mean 'othello'"),
        ("train connect_four algo=alphazer0", "did you mean 'alphazero'"),
        ("train connect_four budget.minuts=1", "did you mean 'budget.minutes'"),
        ("train connect_four minutes=1", "did you mean 'budget.minutes'"),
        ("train connect_four budget=1", "group of settings"),
        ("train connect_four seed=one", "seed must be a whole number"),
        ("train connect_four seed=-1", "seed must be"),
        ("train connect_four budget.minutes=nan", "budget.minutes must be"),
        ("train connect_four search.simulation=8", "did you mean 'search.simulations'"),
        ("train connect_four search.simulations=many", "search.simulations must be"),
        ("train connect_four play.noise=7", "play: noise must be"),
        ("train connect_four network.width=0", "network.width must be"),
        ("train connect_four network=resnt", "did you mean 'resnet'"),
        ("train connect_four precision=half", "unknown precision"),
        ("train connect_four device=abacus", "device 'abacus'"),
        ("train connect_four resume=auto", "out=DIR"),
        ("train connect_four 5", "expected key=value"),
        ("train connect_four --fast", "unrecognized arguments"),
        ("train env=gomoku env_args.sise=9", "'sise'"),
        ("train env=missing.py:Game", "no file"),
        (f"train env={OWN}:Nimm", "did you mean 'Nim'"),
        (f"train env={OWN}", "name the class"),
        ("train missing.yaml", "cannot read"),
        ("train connect_four budget.minutes=1:30", "must be a number"),
        ("train connect_four network.name.x=1", "single value"),
        ("train connect_four network.num_actions=3", "comes from the game"),
        (f"train connect_four out={OWN}", "is a file"),
        ("check conect_four", "did you mean 'connect_four'"),
        ("resume RUN out=elsewhere", "copy the folder"),
        ("eval RUN run=other", "unknown setting"),
        ("resume nowhere", "no run or checkpoint"),
        ("eval", "name a run"),
        ("eval RUN opponent=mcts:lots", "mcts:1000"),
        ("eval RUN opponent=randm", "neither 'random'"),
        ("eval RUN episode=3", "did you mean 'episodes'"),
        ("eval RUN episodes=0", "episodes must be"),
        ("play RUN human=frist", "did you mean 'first'"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(cli, tic_tac_toe, line, message):
    status, output, error = cli(*(tic_tac_toe.path if word == "RUN" else word for word in line.split()))
    assert (status, output, error.count("\n")) == (2, "", 1) and message in error
    assert not list(Path().iterdir())


def config_of(cli, *words):
    return json.loads(cli("train", *words, "--config", "--json")[1])


@pytest.mark.parametrize("text", ["2048", "1e5", "a=b", "größe 5", "${oc.env:HOME}", "no"])
def test_text_stays_text(cli, text):
    assert config_of(cli, "connect_four", f"out={text}")["out"] == text


def test_a_budget_replaces_the_presets_and_a_new_part_drops_the_old_ones_settings(cli):
    config = config_of(cli, "connect_four", "budget.steps=1e5", "search=puct", "search.c1=2")
    assert config["budget"] == {"minutes": None, "steps": 100_000}
    assert config["search"]["c1"] == 2 and "c_scale" not in config["search"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_users_yaml_builds_on_a_preset(cli, encoding):
    text = "# größer\r\npreset: tic_tac_toe\r\nlearner:\r\n  learning_rate: 1e-3\r\nsearch: puct\r\nreplay:\r\n"
    Path("mine.YML").write_bytes(text.encode(encoding))
    config = config_of(cli, "mine.YML", "seed=3")
    assert (config["name"], config["env"], config["seed"]) == ("mine", "tic_tac_toe", 3)
    assert (config["learner"]["learning_rate"], config["search"]["name"]) == (0.001, "puct")


def test_a_callers_own_hydra_is_left_alone(tmp_path):
    with hydra.initialize_config_dir(str(tmp_path), version_base="1.3"):
        theirs = GlobalHydra.instance().hydra
        lightsearch.train("tic_tac_toe", budget={"steps": 0}, quiet=True)
        assert GlobalHydra.instance().hydra is theirs


def test_parts_can_be_python_objects():
    network = own_games.Net((12,), 3)
    run = lightsearch.train(env=own_games.Nim(), network=network, search=PUCT(4), budget={"steps": 1}, quiet=True)
    assert run.config.search["simulations"] == 4 and run.agent().act([2, 2, 0]) == 2
    with pytest.raises(InputError, match="from Python"):
        lightsearch.load(run.path)
    with pytest.raises(InputError, match="has changed"):
        lightsearch.load(run, code=[own_games.Nim(), own_games.Net((12,), 4)])
    assert lightsearch.resume(run, code=[own_games.Nim(), network], budget={"steps": 600}, quiet=True).steps == 1024


def test_eval_reports_json_for_a_checkpoint_with_an_awkward_name(cli, tic_tac_toe):
    shutil.copy(tic_tac_toe.path / "checkpoint.pt", "step=10.pt")
    report = json.loads(cli("eval", "step=10.pt", "opponent=step=10.pt", "episodes=20", "--json")[1])
    assert (report["episodes"], report["draws"], report["score"], report["mean_return"]) == (20, 20, 0.5, 0)
    assert "first seat:  " in cli("eval", "step=10.pt", "opponent=random")[1]


def test_two_objects_of_one_class_keep_their_roles():
    class Mine(PUCT):
        pass

    run = lightsearch.train("tic_tac_toe", play=Mine(50), search=Mine(4), budget={"steps": 0}, quiet=True)
    assert run.agent().policy.simulations == 50
    assert lightsearch.load(run.path, code={"play": Mine(7), "search": Mine(4)}).policy.simulations == 7
    with pytest.raises(InputError, match="more than one Mine"):
        lightsearch.load(run.path, code=[Mine(7), Mine(4)])


def test_a_network_of_the_wrong_size_is_told_the_observations_shape(cli):
    Path("net.py").write_text(Path(OWN).read_text().replace("np.prod(observation_shape)", "5"))
    status, _, error = cli("train", "tic_tac_toe", "network=net.py:Net")
    assert status == 2 and "forward() at net.py:" in error and "shape [2, 3, 3]" in error


def test_float32_holds_for_every_call_of_the_network():
    class Strict(own_games.Net):
        def forward(self, observations):
            assert not torch.is_autocast_enabled("cpu")
            return super().forward(observations)

    settings = {"network": Strict, "precision": "float32", "strength_share": 0.9, "budget": {"steps": 10_000}}
    run = lightsearch.train("connect_four", quiet=True, **settings)
    assert any("strength/random" in row for row in run.metrics)


def test_a_rival_gets_the_same_simulations():
    quick, slow = (
        lightsearch.train("tic_tac_toe", play={"simulations": count}, budget={"steps": 0}, quiet=True)
        for count in (2, 400)
    )
    assert lightsearch.evaluate(quick, opponent=slow)["score"] == pytest.approx(0.5, abs=0.1)


def test_play_tells_what_the_dice_did(cli):
    run = lightsearch.train(env=own_games.Bets, budget={"steps": 3000}, quiet=True)
    output = cli("play", run.path, f"code={OWN}", "seed=0")[1]
    assert output.count("Chance: ") == output.count("The agent plays 1") > 0


def leftmost(positions, seeds):
    return positions.legal.argmax(1)


def test_deterministic_players_swap_seats_over_varied_seeded_openings():
    match, again, other = (play_match(make_rules("connect_four"), leftmost, leftmost, 40, seed) for seed in (0, 0, 1))
    assert match.seats.sum() == 20 and match.distinct_games >= 20 and match.score == 0.5
    assert match.moves == again.moves != other.moves
    assert play_match(make_rules("connect_four"), leftmost, leftmost, 40, 0, opening=0).distinct_games == 2


def test_a_draw_is_recorded_as_one():
    def scripted(positions, seeds):
        return np.array([0, 1, 2, 4, 3, 5, 7, 6, 8])[9 - positions.legal.sum(1)]

    assert play_match(make_rules("tic_tac_toe"), scripted, scripted, 2, 0, opening=0).points.tolist() == [
        0.5,
        0.5,
    ]


def test_the_interval_is_wilsons():
    result = MatchResult(np.repeat([1.0, -1.0], [8, 2]), np.zeros(10, int), [[n] for n in range(10)], 0)
    assert result.score_interval == pytest.approx((0.4902, 0.9433), abs=1e-4)


def test_a_person_can_play_and_mistype(cli, tic_tac_toe, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("z9\n A1 \na1\nb1\nc1\na2\nb2\nc2\na3\nb3\nc3\n"))
    status, output, _ = cli("play", tic_tac_toe.path, "seed=0")
    assert status == 0 and " 1 X . ." in output
    assert "'z9' is not a legal move" in output and "'a1' is not a legal move" in output
    assert output.endswith(("The agent wins.\n", "A draw.\n"))
    monkeypatch.setattr(sys, "stdin", io.StringIO())
    assert "abandoned" in cli("play", tic_tac_toe.path, "human=second")[1]
    assert json.loads(cli("play", tic_tac_toe.path, "human=none", "--json")[1])["first_player_return"] == 0


def test_check_gives_its_verdict_in_the_exit_status(cli):
    assert cli("check", f"{OWN}:Nim", "env_args.sticks=5")[0] == 0
    Path("broken.py").write_text(Path(OWN).read_text().replace("state[0] - action - 1", "state[0] - action - x"))
    status, output, _ = cli("check", "broken.py:Nim")
    assert status == 1 and "next() at broken.py:" in output and "NameError" in output
    assert cli("train", "env=broken.py:Nim")[0] == 2 and not Path("runs").exists()


def test_an_agent_acts_and_analyses(tic_tac_toe):
    agent = lightsearch.load(tic_tac_toe)
    assert agent.act([0, 3, 1]) == 2
    result = agent.analyse([[0, 3, 1, 4], np.array([4])], simulations=50)
    assert (result.action[0], result.value[0], result.proven[0]) == (2, 1, True) and result.action[1] in (
        0,
        2,
        6,
        8,
    )
    for positions, message in (([0, 3], "list of moves"), ([[0, 3, 1, 4, 2]], "game is over")):
        with pytest.raises(InputError, match=message):
            agent.analyse(positions)
