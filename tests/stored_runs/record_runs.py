"""Record small runs with the installed release: PYTHONPATH=tests python record_runs.py ARCHIVE.tar.xz

`format_1.tar.xz` was recorded by commit 8cb9991 under Python 3.11, torch 2.13 and transformers 5.17. It contains one
directory per run, and `expected.json` with the results that this release computed from each.
"""

import json
import shutil
import sys
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

import gymnasium
import numpy as np
import torch
from language import digits_model, save

import lightsearch

SMALL_RUN = {"precision": "float32", "device": "cpu", "threads": 1, "quiet": True, "strength_share": 0}
SMALL_LEARNER = {"selfplay.games": 4, "learner.batch": 32, "learner.samples_per_step": 8, "network.width": 32}
AGENT_RUNS = {
    "alphazero": {"env": "tic_tac_toe", "network.blocks": 1, "budget.steps": 2000},
    "efficientzero": {"env": "gym:CartPole-v1", "algo": "efficientzero_v2", "budget.steps": 600},
    "sampled": {"env": "gym:Pendulum-v1", "algo": "sampled_muzero", "search.simulations": 8, "budget.steps": 300},
    "stochastic": {"env": "game_2048", "algo": "stochastic_muzero", "search.simulations": 4, "budget.steps": 300},
}
EVALUATION = {"episodes": 4, "seed": 1}


def analyse_start(name):
    """Search the initial state of the run `name`, and return the root's policy and value as plain numbers."""
    agent = lightsearch.load(name, device="cpu")
    environment_name = AGENT_RUNS[name]["env"]
    if environment_name.startswith("gym:"):
        result = agent.analyse(*gymnasium.make(environment_name.removeprefix("gym:")).reset(seed=0))
    else:
        result = agent.analyse([[0, 10]] if environment_name == "game_2048" else [[]])  # 2048 starts with two tiles
    return {"policy": np.ravel(result.policy).tolist(), "value": np.ravel(result.value).tolist()}


def evaluate_agent(name):
    opponent = {"opponent": "random"} if name == "alphazero" else {}
    return lightsearch.evaluate(name, device="cpu", **EVALUATION, **opponent)


def record_agent_run(name):
    run = lightsearch.train(out=name, **SMALL_RUN, **SMALL_LEARNER, **AGENT_RUNS[name])
    expected = {"steps": run.steps, "analysis": analyse_start(name), "evaluation": evaluate_agent(name)}
    shutil.copytree(name, "continued")
    continued = lightsearch.resume("continued", budget={"steps": run.steps + 64}, quiet=True)
    expected["continued"] = continued.metrics[-1]
    shutil.rmtree("continued")
    return expected


def create_verifier():
    """Return a function that no file defines at top level, so that a run fingerprints its bytecode."""
    return lambda response, row: response.startswith("2")


def record_language_runs():
    """The model is random but for its output layer, which makes it answer with digits."""
    save(Path("base"), *digits_model(learns=True))
    rows = [{"question": f"Question {number}?", "answer": 2} for number in range(24)]
    Path("problems.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    shared = {"model": "base", "task": "problems.jsonl", "max_tokens": 4, "precision": "float32", "quiet": True}
    tuned = lightsearch.train(
        algo="treerl", out="treerl", budget={"steps": 2}, held_out={"problems": 8}, learner={"problems": 4}, **shared
    )
    reasoned = lightsearch.reason(
        out="reason", search=["chains", "eptree"], budget={"tokens": 16}, limit=4, verifier=create_verifier(), **shared
    )
    return {
        "treerl": {"steps": tuned.steps, "evaluation": lightsearch.evaluate("treerl", temperature=1)},
        "reason": {"results": reasoned.results},
    }


if __name__ == "__main__":
    torch.set_num_threads(1)
    archive_path = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        expected = {name: record_agent_run(name) for name in AGENT_RUNS} | record_language_runs()
        Path("expected.json").write_text(json.dumps(expected | {"directory": str(Path.cwd())}, indent=1))
        with tarfile.open(archive_path, "w:xz") as archive:
            archive.add(".")
