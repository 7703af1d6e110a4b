"""Two learner processes under torchrun, with gloo on loopback, learn what one does from the whole batch."""

import json
import os
import subprocess
import sys
from pathlib import Path

import torch
from language import digits_model, save

import lightsearch
from lightsearch.runs import checkpoint

SCRIPT = """
import json, lightsearch
for name, settings in json.load(open("runs.json")).items():
    lightsearch.train(out=f"two/{name}", **settings)
lightsearch.resume("two/resumed", budget={"steps": 384}, quiet=True)
"""


def torchrun(*words):
    place = "--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"
    variables = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    command = [sys.executable, "-m", "torch.distributed.run", *place, *words]
    return subprocess.run(command, env=variables, capture_output=True, text=True, timeout=300)


def test_two_learners_get_the_gradients_of_one(tmp_path):
    usual = {"quiet": True, "threads": 1, "precision": "float32", "learner.gradient_norm": 1e9}
    game = usual | {"strength_share": 0, "learner.optimiser": "sgd", "learner.batch": 64, "network.width": 32}
    game |= {"selfplay.games": 16, "selfplay.moves": 8, "learner.samples_per_step": 2, "budget.steps": 1}
    game |= {"learner.warm_up_updates": 1, "learner.learning_rate": 0.05}
    Path("rows.jsonl").write_text("".join(json.dumps({"question": f"{n}?", "answer": 2}) + "\n" for n in range(20)))
    language = usual | {"model": str(save(tmp_path / "model", *digits_model(learns=True))), "task": "rows.jsonl"}
    runs = {
        "alphazero": game | {"env": "game_2048", "network": "mlp"},
        "efficientzero": game | {"env": "gym:Pendulum-v1", "algo": "efficientzero"},
        "stochastic": game | {"env": "tic_tac_toe", "algo": "stochastic_muzero"},
        "resumed": game | {"env": "tic_tac_toe", "network": "mlp"},
        "treerl": language | {"max_tokens": 8, "budget.steps": 1, "learner.updates": 2, "learner.pack_tokens": 200},
    }
    Path("runs.json").write_text(json.dumps(runs))
    Path("script.py").write_text(SCRIPT)
    assert not (done := torchrun("script.py")).returncode, done.stderr
    runs["resumed"]["budget.steps"] = 384
    for name, settings in runs.items():
        run = lightsearch.train(**settings)
        one, two = (checkpoint.load(Path(path, "checkpoint.pt"))["learner"] for path in (run, f"two/{name}"))
        assert one["updates"] == two["updates"] > 1
        states = [(each.get("optimiser") or each["optimisers"][0])["state"] for each in (one, two)]  # sums of gradients
        assert any(values.any() for state in states[0].values() for values in state.values() if values.ndim)
        torch.testing.assert_close(*states, atol=2e-5, rtol=1e-3, msg=lambda text: f"{name}: {text}")  # noqa: B023


def test_the_command_line_reports_once():
    done = torchrun("-m", "lightsearch", "train", "tic_tac_toe", "budget.steps=600", "strength_share=0", "--json")
    assert json.loads(done.stdout)["updates"] > 0 and os.listdir("runs") == ["tic_tac_toe"]
