"""Mistake rate of a Connect Four run on Pascal Pons's solved positions.

    python benchmarks/solved_positions.py runs/connect_four ../shared/data/connect-four

Each line of a file is `moves score s1 ... s7`. A move is a mistake if the sign of its score differs from the
position's. Every position counts, and the rate is the mean over the files.
"""

import argparse
import json
from pathlib import Path

import numpy as np

import lightsearch


def mistake_rates(agent: lightsearch.Agent, folder: Path, simulations: int, prove: bool) -> dict[str, float]:
    rates = {}
    for path in sorted(folder.glob("Test_*")):
        lines = [line.split() for line in path.read_text().splitlines()]
        positions = [[int(column) - 1 for column in line[0]] for line in lines]
        actions = agent.analyse(positions, simulations, prove=prove).action
        pairs = [(int(line[1]), int(line[2 + action])) for line, action in zip(lines, actions, strict=True)]
        rates[path.name] = float(np.mean([np.sign(best) != np.sign(played) for best, played in pairs]))
    return rates | {"mean": float(np.mean(list(rates.values())))}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("positions", type=Path)
    parser.add_argument("--simulations", type=int, default=600)
    parser.add_argument("--no-proofs", action="store_true")
    options = parser.parse_args()
    agent = lightsearch.load(options.run)
    print(json.dumps(mistake_rates(agent, options.positions, options.simulations, not options.no_proofs)))
