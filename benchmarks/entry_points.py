"""Time each command and Python entry point on a small input and on one ten times its size.

    python benchmarks/entry_points.py

A command's seconds include starting Python. The language model is the one that `grpo_tiny` makes.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

import lightsearch
from lightsearch.games import make_rules
from lightsearch.mcts import PUCT
from lightsearch.world_models import rollout_model

QUIET = {"quiet": True, "strength_share": 0}


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def command(line: str) -> None:
    words = [sys.executable, "-m", "lightsearch", *line.split()]
    subprocess.run(words, check=True, capture_output=True, stdin=subprocess.DEVNULL)


def copies(count: int) -> str:
    """So many seeds of one run, with a long history."""
    if not os.path.exists(study := f"study{count}"):
        for seed in range(count):
            shutil.copytree("walker1", run := f"{study}/{seed}", ignore=shutil.ignore_patterns("replay"))
            with open(f"{run}/config.yaml", "r+") as file:
                text = file.read().replace("seed: 0", f"seed: {seed}")
                file.seek(0)
                file.write(text)
            with open(f"{run}/metrics.jsonl", "r+") as file:
                last = json.loads(file.readlines()[-1])
                file.writelines(json.dumps(last | {"steps": last["steps"] + i}) + "\n" for i in range(1800))
    return study


def explore(nodes: int) -> None:
    rules = make_rules("othello")
    PUCT(nodes).search(rollout_model(rules), rules.start(), seed=0).tree(0).html()


def act(steps: int) -> None:
    agent = lightsearch.load("walker1")
    for _ in range(steps):
        agent.act([0.0, 0.1])


GAME, WALKER = {"env": "gomoku", "env_args.size": 7}, {"env": "gym:MountainCarContinuous-v0"}
MODEL = {"model": "tuned1", "task": "sums", "max_tokens": 32, "quiet": True}
CALLS: dict[str, Callable[[int], object]] = {
    "train, 1,500 steps of Gomoku": lambda n: lightsearch.train(
        out=f"game{n}", budget={"steps": 1500 * n}, **GAME | QUIET
    ),
    "train, 500 steps of an environment": lambda n: lightsearch.train(
        out=f"walker{n}", budget={"steps": 500 * n}, **WALKER | QUIET
    ),
    "train, 2 steps of a language model": lambda n: lightsearch.train(
        "grpo_tiny",
        out=f"tuned{n}",
        budget={"steps": 2 * n},
        quiet=True,
        **({"model": "tuned1/start"} if n > 1 else {}),
    ),
    "resume, of the Gomoku run": lambda n: lightsearch.resume(f"game{n}", quiet=True),
    "evaluate, 10 games": lambda n: lightsearch.evaluate("game1", episodes=10 * n, simulations=16, opponent="mcts:100"),
    "load and act, 100 steps": lambda n: act(100 * n),
    "reason, 20 problems": lambda n: lightsearch.reason(out=f"reason{n}", limit=20 * n, **MODEL),
    "export, of those": lambda n: lightsearch.export(f"reason{n}", "steps"),
    "rollouts, 10 prompts": lambda n: lightsearch.rollouts(
        "tuned1", ["1+2="] * 10 * n, references=[3] * 10 * n, max_tokens=32
    ),
    "html, 1,000 nodes": lambda n: explore(1000 * n),
    "report, 5 runs of an hour's metrics": lambda n: lightsearch.report(copies(5 * n)),
    "compare, of those": lambda n: lightsearch.compare(copies(5 * n), metric="loss/value", quiet=True),
}
COMMANDS: dict[str, Callable[[int], str]] = {
    "list": lambda n: "list",
    "check, a board of 5 or 16": lambda n: f"check gomoku env_args.size={5 if n == 1 else 16}",
    "train, 1,500 steps": lambda n: f"train env=gomoku env_args.size=7 budget.steps={1500 * n} strength_share=0",
    "resume": lambda n: f"resume game{n}",
    "sweep, 1 run": lambda n: f"sweep tic_tac_toe seed=1..{n} budget.steps=1000 strength_share=0 out=sweep{n}",
    "eval, 10 games": lambda n: f"eval game1 episodes={10 * n} simulations=16 opponent=mcts:100",
    "play, at 60 simulations": lambda n: f"play game1 human=none simulations={60 * n} seed=0",
    "reason, 20 problems": lambda n: f"reason model=tuned1 task=sums max_tokens=32 limit={20 * n}",
    "export": lambda n: f"export reason{n}",
    "report, 5 runs": lambda n: f"report study{5 * n}",
    "compare, 5 runs": lambda n: f"compare study{5 * n} metric=loss/value",
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--scales", type=int, nargs="+", default=[1, 10], help="the first must be 1")
    scales = parser.parse_args().scales
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        lightsearch.train(budget={"steps": 1}, **GAME | QUIET)  # imports
        for name, call in CALLS.items():
            print(f"Python: {name:40}", *(f"{seconds(lambda: call(n)):6.2f}" for n in scales), flush=True)  # noqa: B023
        for name, line in COMMANDS.items():
            print(f"command: {name:39}", *(f"{seconds(lambda: command(line(n))):6.2f}" for n in scales), flush=True)  # noqa: B023
