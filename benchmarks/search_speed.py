"""Simulations per second beside mctx and LightZero's C++ tree, on the same models, in one run.

python benchmarks/search_speed.py --lightzero .venv-lightzero/bin/python
"""

import argparse
import json
import statistics
import subprocess
from contextlib import nullcontext
from pathlib import Path

import numba
import numpy as np
import peer_mctx
import torch
from workloads import DISCOUNT, TABLE_STATES, Stepped, Table, TorchMLP, root_states, seconds_per_call

from lightsearch.mcts import PUCT, CompiledStep, Gumbel

CELLS = [(batch, *size) for batch in (1, 8, 256) for size in ((7, 200), (18, 50), (82, 200))] + [(32, 362, 800)]


@numba.njit
def look_up(successor_and_floats, state, action, logits):
    width = len(logits)
    state[0] = row = successor_and_floats[state[0] * width + action]
    floats = successor_and_floats[TABLE_STATES * width :].view(np.float32)[row * (width + 2) :]
    for a in range(width):
        logits[a] = floats[a]
    return floats[width], floats[width + 1], DISCOUNT, False


class CompiledTable(Stepped):
    """The table compiled with the tree, as it is for mctx."""

    def __init__(self, table):
        super().__init__(table)
        floats = np.column_stack([table.logits, table.value, table.reward]).ravel()
        self.compiled_step = CompiledStep(look_up, np.append(table.successor, floats.view(np.int64)))

    def start(self, states):
        return states[:, None], super().start(states)[1]


def bare_seconds(world, states, policy):
    """The time of the network calls alone that `policy` makes."""
    calls, recorder = [], Stepped(world)
    recorder.step = lambda *call: calls.append(call) or Stepped.step(recorder, *call)
    policy.search(recorder, states, seed=0)

    def replay():
        world.predict(states)
        for call in calls:
            world.predict(world.advance(*call))

    return seconds_per_call(replay)


def time_ours(rule, model, batch, actions, simulations):
    states = root_states(model, batch)
    if model == "table":
        policy = PUCT(simulations, leaves=1) if rule == "puct" else Gumbel(simulations, whole_rounds=False)
        compiled, stepped = CompiledTable(Table(actions)), Stepped(Table(actions))
        assert np.array_equal(*(policy.search(each, states, seed=0).visits for each in (compiled, stepped)))
        return {
            "compiled": seconds_per_call(lambda: policy.search(compiled, states, seed=0)),
            "stepped": seconds_per_call(lambda: policy.search(stepped, states, seed=0)),
        }
    policy, world = (PUCT if rule == "puct" else Gumbel)(simulations), TorchMLP(actions)
    states = torch.from_numpy(states)
    return {
        "stepped": seconds_per_call(lambda: policy.search(Stepped(world), states, seed=0)),
        "bare network": bare_seconds(world, states, policy),
    }


def compare(rule, model, cells, lightzero):
    print(f"\n{rule}, {model}: thousands of simulations per second (times the faster peer)")
    ratios = {}
    for batch, actions, simulations in cells:
        cell = {"rule": rule, "model": model, "batch": batch, "actions": actions, "simulations": simulations}
        peers = {}
        if lightzero:
            print(json.dumps(cell), file=lightzero.stdin, flush=True)
            peers["LightZero"] = float(lightzero.stdout.readline())
        peers["mctx"] = peer_mctx.time_cell(**cell)
        assert min(peers.values()) < peer_mctx.PATIENCE - 5, (
            "mctx was stopped while it might still have been the faster"
        )
        ours, words = time_ours(**cell), []
        for name, seconds in (peers | ours).items():
            rate = batch * simulations / seconds / 1000
            words.append(f"{name} {rate:7,.1f}" if rate else f"{name} stopped")
            if name == "bare network":
                words[-1] += f" (search adds {ours['stepped'] / seconds - 1:.0%})"
            elif name in ours:
                ratios.setdefault(name, []).append(min(peers.values()) / seconds)
                words[-1] += f" ({ratios[name][-1]:4.1f}x)"
        print(f"{batch:4}, {actions:3}, {simulations:3} | " + " | ".join(words), flush=True)
    for name, values in ratios.items():
        lowest = min((ratio for ratio, cell in zip(values, cells, strict=True) if cell[0] >= 8), default=np.nan)
        print(f"{name}: geometric mean {statistics.geometric_mean(values):.1f}x, lowest from batch 8 {lowest:.1f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--lightzero", help="a Python that has LightZero installed; without it, only mctx runs")
    parser.add_argument("--cell-count", type=int, help="time only the first so many sizes")
    parser.add_argument("--models", nargs="+", default=["table", "mlp"], choices=["table", "mlp"])
    options = parser.parse_args()
    command = [options.lightzero, str(Path(__file__).with_name("peer_lightzero.py"))]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) if options.lightzero else nullcontext() as worker:
        for model in options.models:
            for rule in ("puct", "gumbel"):
                compare(rule, model, CELLS[: options.cell_count], worker)
