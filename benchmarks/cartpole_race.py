"""Time to a return of 195 in CartPole-v0, beside LightZero's shipped MuZero configuration.

    taskset -c 0 python benchmarks/cartpole_race.py --lightzero .venv-lightzero/bin/python

Both play 3 episodes after every 100 updates, and stop once their mean reaches 195. Both clocks start after the
imports, and include building the run and those evaluations. Every seed has a new process.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path


def race(seed: int, algo: str) -> dict:
    import torch

    from lightsearch.config.code import Code
    from lightsearch.config.compose import compose
    from lightsearch.config.parts import build_environments, build_policy
    from lightsearch.evaluation.episodes import play_episodes
    from lightsearch.evaluation.players import SearchPlayer
    from lightsearch.training.loop import TrainingLoop

    torch.set_num_threads(len(os.sched_getaffinity(0)))
    began, code, solved, looks = time.monotonic(), Code(), False, 0
    config = compose("cartpole", {"env": "gym:CartPole-v0", "algo": algo, "seed": seed, "strength_share": 0}, code)
    loop, environments = TrainingLoop(config, code), build_environments(config, code, 3)
    player = SearchPlayer(build_policy("play", config.play, code), loop.model)
    while not solved and loop.steps < 100_000:
        loop.iterate()
        if loop.learner.updates // 100 > looks:
            looks += 1
            loop.model.load(loop.learner.average)
            solved = play_episodes(environments, player, 3, seed).mean_return >= 195
    return {"steps": loop.steps, "updates": loop.learner.updates, "solved": solved, "seconds": time.monotonic() - began}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--lightzero", help="the Python of an environment with LightZero")
    parser.add_argument("--algos", nargs="+", default=["efficientzero_v2", "muzero"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        print(json.dumps(race(int(options.one[1]), options.one[0])))
        sys.exit()
    commands = {algo: [sys.executable, __file__, "--one", algo] for algo in options.algos}
    if options.lightzero:
        commands["LightZero"] = [options.lightzero, Path(__file__).with_name("peer_lightzero_cartpole.py")]
    for name, command in commands.items():
        outputs = (subprocess.check_output([*command, str(seed)], stderr=subprocess.DEVNULL) for seed in options.seeds)
        runs = [json.loads(output.splitlines()[-1]) for output in outputs]
        means = {f"mean_{key}": statistics.mean(run[key] for run in runs) for key in ("seconds", "steps")}
        print(json.dumps({"name": name, **means, "runs": runs}), flush=True)
