"""Train, then measure the last checkpoint beside the untrained network. Prints one JSON line for each.

    python benchmarks/learning.py connect_four seed=1 --positions ../shared/data/connect-four
    python benchmarks/learning.py env=openspiel:pentago
    python benchmarks/learning.py lunar_lander --curve benchmarks/curves/lunar_lander.csv

The words are those of `lightsearch train`.
"""

import argparse
import csv
import json
import tempfile
from pathlib import Path

import numpy as np
from solved_positions import mistake_rates

import lightsearch
from lightsearch.commands.words import subject_and_settings
from lightsearch.evaluation.exhaustive import losing_lines
from lightsearch.evaluation.players import SearchPlayer


def write_curve(rows: list[dict], path: Path) -> None:
    """The mean return of training episodes, exploration included, in up to 40 spans of time."""
    rows = [row for row in rows if "selfplay/return" in row]
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["steps", "seconds", "return"])
        games = np.diff([row["games"] for row in rows], prepend=0)
        for span in np.array_split(np.arange(len(rows)), min(len(rows), 40)):
            mean = np.average([rows[i]["selfplay/return"] for i in span], weights=games[span])
            writer.writerow([rows[span[-1]]["steps"], rows[span[-1]]["seconds"], round(mean, 3)])


def measure(agent: lightsearch.Agent | lightsearch.EnvironmentAgent, positions: Path | None) -> dict:
    if isinstance(agent, lightsearch.EnvironmentAgent) or agent.rules.players == 1:
        return {key: value for key, value in lightsearch.evaluate(agent).items() if key != "returns"}
    if agent.rules.name == "tic_tac_toe":
        player = SearchPlayer(agent.policy_with(prove=False), agent.model, 16)
        return dict(zip(("lines_lost", "lines"), losing_lines(agent.rules, player), strict=True))
    report = lightsearch.evaluate(agent, episodes=200, simulations=100)
    figures = {key: report[key] for key in ("opponent", "prove", "score", "score_interval")}
    return figures | ({"mistakes": mistake_rates(agent, positions, 600, True)} if positions else {})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="+")
    parser.add_argument("--positions", type=Path, help="solved Connect Four positions")
    parser.add_argument("--curve", type=Path, help="a CSV file for the learning curve in an environment")
    options = parser.parse_args()
    preset, settings = subject_and_settings(options.words)
    with tempfile.TemporaryDirectory() as scratch:
        for changes in ({}, {"out": scratch, "budget.steps": 0}):
            run = lightsearch.train(preset, **settings | changes)
            if options.curve and not changes:
                write_curve(run.metrics, options.curve)
            figures = {"words": options.words, "steps": run.steps, "seconds": round(run.seconds)}
            print(json.dumps(figures | measure(run.agent(), options.positions)), flush=True)
