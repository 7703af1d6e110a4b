"""Workers on real Ray, on loopback addresses only."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from language import digits_model, save
from own_environments import Corridor
from shared_data import ROOT

import lightsearch
from lightsearch.config.code import Code
from lightsearch.config.compose import compose
from lightsearch.errors import InputError, LightsearchError
from lightsearch.runs import checkpoint
from lightsearch.scaling.cluster import privately
from lightsearch.scaling.shipment import Shipment
from lightsearch.training.loop import TrainingLoop

ray = pytest.importorskip("ray", reason="needs the extra ray, which needs Python 3.14")
Cluster = pytest.importorskip("ray.cluster_utils").Cluster

QUICK = {"threads": 1, "quiet": True, "strength_share": 0}
ON_RAY = {"backend": "ray", "workers": 2}
ROWS = [{"question": f"Question {number}?", "answer": 2} for number in range(20)]
GAME = """
import os
from neighbour_of_the_game import Nim

class Game(Nim):
    def next(self, state, action):
        if os.getpid() != {driver}:
            {in_a_worker}
        return super().next(state, action)
"""


def write_game(in_a_worker="pass"):
    Path("own").mkdir()
    Path("own/neighbour_of_the_game.py").write_bytes((ROOT / "tests" / "own_games.py").read_bytes())
    Path("own/game.py").write_text(GAME.format(driver=os.getpid(), in_a_worker=in_a_worker))
    sys.modules.pop("neighbour_of_the_game", None)
    sys.path[:] = [entry for entry in sys.path if not entry.endswith("own")]
    return "own/game.py:Game"


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def rows_in(folder):
    return (Path(folder) / "metrics.jsonl").read_bytes().count(b"\n") if Path(folder, "metrics.jsonl").exists() else 0


def build_loop(preset=None, **settings):
    return closing(TrainingLoop(compose(preset, settings, code := Code()), code))


@contextmanager
def cluster_of(*cpus):
    with privately():
        cluster = Cluster()
        try:
            for count in cpus:
                cluster.add_node(num_cpus=count, include_dashboard=False, node_ip_address="127.0.0.1")
            yield cluster
        finally:
            ray.shutdown()
            cluster.shutdown()


def test_two_nodes_lose_one_and_the_agent_still_learns(monkeypatch):
    monkeypatch.setenv("RAY_health_check_period_ms", "400")  # so that Ray soon notices
    with cluster_of(1, 1) as cluster:
        killer = threading.Thread(
            target=lambda: (wait_for(lambda: rows_in("run")), cluster.remove_node(*cluster.worker_nodes, False))
        )
        killer.start()
        settings = QUICK | ON_RAY | {"backend.address": cluster.address, "budget.steps": 150_000}
        run = lightsearch.train("tic_tac_toe", out="run", **settings)
        killer.join()
    last = run.metrics[-1]
    assert (
        last["workers/replaced"] == 1
        and last["updates"] == run.steps * run.config.learner.samples_per_step // run.config.learner.batch
    )
    assert lightsearch.evaluate(run, opponent="random", simulations=0)["score"] > 0.85
    with pytest.raises(InputError, match=f"add backend.address={settings['backend.address']}, or backend=local"):
        lightsearch.resume(run, budget={"steps": 160_000})
    assert lightsearch.resume(run, budget={"steps": 160_000}, workers=0, quiet=True).steps >= 160_000


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_private_ray_keeps_to_loopback_and_ends_with_its_driver(stop):
    words = ["train", "tic_tac_toe", "backend=ray", "workers=1", "out=run", "checkpoint_seconds=0", "strength_share=0"]
    driver = psutil.Popen([sys.executable, "-m", "lightsearch", *words], start_new_session=True)
    try:
        wait_for(lambda: rows_in("run") > 1)
        family = driver.children(recursive=True)
        names = {each: " ".join(each.cmdline()).strip() for each in family if each.status() != "zombie"}
        family = list(names)
        links = [link for each in family for link in each.net_connections()]
        assert links and {end.ip for link in links for end in (link.laddr, link.raddr) if end} <= {
            "127.0.0.1",
            "::1",
            "::ffff:127.0.0.1",
        }
        assert not [name for name in names.values() if "/dashboard.py" in name.partition("--")[0]]
    finally:
        driver.kill() if stop == signal.SIGKILL else os.killpg(driver.pid, stop)
    assert driver.wait(60) == (-stop if stop == signal.SIGKILL else 128 + stop)
    for helper in [each for each in family if stop == signal.SIGKILL and names[each].endswith("Agent")]:
        with suppress(psutil.NoSuchProcess):
            helper.kill()  # without their node, these two of Ray's take a minute to give up
    wait_for(lambda: not any(each.is_running() and each.status() != "zombie" for each in family), 60)
    steps = checkpoint.load(Path("run/checkpoint.pt"))["steps"]
    assert 0 < steps < lightsearch.resume("run", backend="local", budget={"steps": steps + 1}, quiet=True).steps


def test_the_local_backend_never_imports_ray():
    script = "import sys; from lightsearch import *; train('tic_tac_toe', budget={'steps': 1})"
    subprocess.run([sys.executable, "-c", f"{script}; assert 'ray' not in sys.modules"], check=True)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train tic_tac_toe workers=2", "workers has no effect without backend=ray"),
        ("train tic_tac_toe workers=2 backend=local", "workers has no effect without backend=ray"),
        ("train tic_tac_toe backend.cpus=2", "backend.cpus has no effect without backend=ray"),
        ("train tic_tac_toe backend=rai", "did you mean 'ray'"),
        ("train cartpole backend=ray workers=9", "9 workers share selfplay.games=8"),
        ("train tic_tac_toe backend=ray backend.address=head", "HOST:PORT"),
        ("train treerl_tiny backend=ray backend.lag=2", "backend.lag is for"),
        ("reason backend=ray server=http://localhost:1", "raise concurrency"),
    ],
)
def test_a_mistake_gets_one_line(cli, words, message):
    status, _, err = cli(*words.split())
    assert status == 2 and message in err and err.count("\n") == 1


def test_a_cluster_that_is_not_there_is_reported_at_once(cli):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"backend.address=127.0.0.1:{unheard.getsockname()[1]}"
        status, _, err = cli("train", "tic_tac_toe", "backend=ray", address)
    assert status == 1 and "no Ray cluster answers" in err


@pytest.mark.parametrize("settings", [{"env": "connect_four"}, {"env": "gym:CartPole-v1", "model.blunder": 0}])
def test_no_target_reaches_across_a_cut(settings):
    def targets(change):
        with build_loop(
            **settings, selfplay={"games": 4, "moves": 3, "opening": 0.5}, learner={"samples_per_step": 0}
        ) as loop:
            loop.iterate()
            loop.replay.cut(slice(2))
            last = {name: loop.replay.fields[name][2] for name in loop.collector.fields}
            loop.replay.add(**last | {"value": change, "closing": False})
            if loop.config.model.learned:
                return loop.objective.targets(np.ones(4, int), np.arange(4))["value"][0]
            loop.objective.refresh()
            return loop.objective.returns[2]

    assert (targets(0.5) == targets(-0.5)).tolist() == [True, True, False, False]


class TestOnOneCluster:
    @pytest.fixture(autouse=True, scope="class")
    @staticmethod
    def joined():
        with cluster_of(3) as cluster:
            ray.init(cluster.address)
            yield

    @pytest.fixture(scope="class")
    @staticmethod
    def model(tmp_path_factory):
        return save(tmp_path_factory.mktemp("model"), *digits_model(learns=True))

    def test_workers_draw_their_own_numbers_and_lag_no_further_than_allowed(self):
        with build_loop("connect_four", **ON_RAY, **{"backend.lag": 2, "learner.batch": 4096}) as loop:
            loop.spread_out()
            for _ in range(4):
                loop.iterate()
            first, second = np.split(loop.replay.fields["action"][: loop.replay.rows], 2, 1)
            assert (first != second).mean() > 0.6
            assert loop.metrics()["workers/staleness"] == loop.learner.updates / 2 > 0

    def test_a_learned_model_is_reanalysed_and_resumes_with_any_number_of_workers(self):
        settings = QUICK | {"network.width": 32, "learner.batch": 64, "learner.learning_rate": 0.01}
        run = lightsearch.train(env=Corridor, budget={"steps": 500}, **settings)
        before = checkpoint.load(run.path / "replay" / sorted(os.listdir(run.path / "replay"))[-1])["value"]
        run = lightsearch.resume(run, budget={"steps": 3000}, quiet=True, **ON_RAY | {"workers": 3})
        after = checkpoint.load(run.path / "replay" / sorted(os.listdir(run.path / "replay"))[-1])["value"]
        assert (before[:10].view(torch.float32) != after[:10].view(torch.float32)).all()
        assert run.metrics[-1]["updates"] == run.steps // 4 and run.metrics[-1]["workers/count"] == 3
        assert lightsearch.evaluate(run, episodes=20)["mean_return"] == 1 == run.best["return"]

    def test_a_users_files_reach_a_worker_that_cannot_see_them(self):
        with build_loop(env=write_game(), **ON_RAY | {"workers": 1}) as loop:
            shipment = Shipment(loop._code, loop.problem.game)
        Path("own").rename("gone")
        moves = ray.remote(max_calls=1)(lambda shipment: list((game := shipment.unpack()).legal(game.initial())))
        assert ray.get(moves.remote(shipment)) == [0, 1, 2]

    def test_a_workers_exception_stops_the_run_with_its_traceback(self, cli):
        status, _, err = cli("train", f"env={write_game('{}[7]')}", "backend=ray", "workers=1")
        assert status == 1 and "worker 0 failed: KeyError: 7" in err and 'game.py", line 8, in next' in err

    def test_a_worker_that_always_dies_stops_the_run(self):
        with pytest.raises(LightsearchError, match="worker 0 died 3 times in a row"):
            lightsearch.train(env=write_game("os._exit(1)"), backend="ray", workers=1)

    def test_too_small_a_cluster_is_named(self):
        with pytest.raises(LightsearchError, match="need 8 CPUs and 0 GPUs, and Ray has 3"):
            lightsearch.train("tic_tac_toe", **ON_RAY, **{"backend.cpus": 4, "backend.wait_seconds": 0.5})

    def test_reason_gives_the_trees_of_one_process(self, model):
        settings = {"model": model, "task": ROWS, "max_tokens": 8, "precision": "float32", "search": "eptree,frontier"}
        runs = [lightsearch.reason(quiet=True, **settings | more) for more in ({}, ON_RAY)]
        for label in ("eptree", "frontier"):
            here, there = (
                {x["number"]: (x["response"], x["correct_leaves"]) for x in run.records(label)} for run in runs
            )
            assert here == there and len(here) == 20

    def test_a_language_model_learns_what_it_does_in_one_process(self, model):
        settings = {"model": model, "task": ROWS, "max_tokens": 8, "precision": "float32", "quiet": True, "threads": 1}
        settings |= {"algo": "deepsearch", "search.block": 2, "hard_set.share": 1, "learner.learning_rate": 3e-3}
        settings |= {"verifier": lambda response, row: response.count("2") / 2, "budget.steps": 3}
        runs = [lightsearch.train(**settings | more) for more in ({}, ON_RAY)]
        here, there = (checkpoint.load(run.path / "checkpoint.pt")["learner"] for run in runs)
        assert here["updates"] == 3 and runs[0].after == runs[1].after
        torch.testing.assert_close(here["weights"], there["weights"], atol=1e-4, rtol=0)

    def test_a_sweep_runs_on_ray(self, cli):
        status, out, _ = cli("sweep", "tic_tac_toe", "seed=0,1", "budget.steps=600", "backend=ray", "--json")
        assert status == 0 and [run["status"] for run in json.loads(out)["runs"]] == ["finished"] * 2
        assert lightsearch.load("runs/tic_tac_toe-sweep/seed=1").config.seed == 1
