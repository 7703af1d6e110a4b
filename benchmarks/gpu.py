"""Every check that needs a GPU: its tests, search beside mctx, and Connect Four self-play beside mctx with Pgx.

    python benchmarks/gpu.py gpu.json

It needs the extras `test` and `benchmarks`, and JAX for CUDA. The file is written after each part, and parts that
would begin after 8.5 minutes are listed as not run. `--device cpu` tries the script itself, at small sizes.
"""

import argparse
import itertools
import json
import math
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import peer_mctx
import peer_pgx
import torch
from workloads import Stepped, TorchMLP, TorchResNet, root_states, seconds_per_call

from lightsearch.config.schema import SelfPlay
from lightsearch.devices.graphs import Replayed
from lightsearch.devices.placement import place
from lightsearch.games import make_rules
from lightsearch.mcts import PUCT, Gumbel
from lightsearch.training.selfplay import SelfPlayCollector
from lightsearch.world_models import MLP, DeviceRulesModel, Evaluator

LAST_START, TEST_SECONDS, PEER_SECONDS = 510, 240, 60
LEAST_RATIO, MOST_OVERHEAD = 2, 0.15


def run_tests(device):
    with tempfile.TemporaryDirectory() as folder:
        report, chosen = Path(folder) / "tests.xml", ["-m", "gpu"] if device.type == "cuda" else ["-k", "device_tree"]
        command = [sys.executable, "-m", "pytest", "-q", "--dist=load", f"--junitxml={report}", *chosen]
        with subprocess.Popen([*command, "tests/devices", "tests/mcts"], cwd=Path(__file__).parents[1]) as tests:
            try:
                tests.wait(TEST_SECONDS)
            except subprocess.TimeoutExpired:
                tests.send_signal(signal.SIGINT)  # so that it still reports what it has
                with suppress(subprocess.TimeoutExpired):
                    tests.wait(20)
                tests.kill()
        if not report.exists():
            return {"met": False, "error": f"no report within {TEST_SECONDS} s"}
        cases = list(ElementTree.parse(report).iter("testcase"))
    failed = {
        case.get("name"): each.get("message") for case in cases for each in case if each.tag in ("failure", "error")
    }
    skipped = sum(case.find("skipped") is not None for case in cases)
    passed = len(cases) - len(failed) - skipped
    return {"met": tests.returncode == 0 and passed > 0, "passed": passed, "skipped": skipped, "failed": failed}


def beside(work, ours, theirs):
    """Rates from seconds. A peer that was stopped has none, and then there is no ratio."""
    if math.isinf(theirs):
        return {"lightsearch": work / ours, "peer": None, "ratio": None, "met": False}
    return {
        "lightsearch": work / ours,
        "peer": work / theirs,
        "ratio": theirs / ours,
        "met": theirs / ours >= LEAST_RATIO,
    }


def time_search(device, **cell):
    """Simulations a second. Ours include the copy of the results to the host, and the recording of the graph."""
    batch, simulations, is_mlp = cell["batch"], cell["simulations"], cell["model"] == "mlp"
    world = (TorchMLP if is_mlp else TorchResNet)(cell["actions"], device)
    states = torch.from_numpy(root_states(cell["model"], batch)).to(device, world.head.dtype)
    policy, model = (PUCT if cell["rule"] == "puct" else Gumbel)(simulations), Stepped(world)
    model.tree_on_device = True
    ours = seconds_per_call(lambda: policy.search(model, states, seed=0))
    replayed, actions = Replayed(device), torch.zeros(batch, dtype=torch.int64, device=device)

    def network_alone():
        """As many calls, from a graph that is recorded already."""
        world.predict(states)
        for _ in range(simulations):
            replayed(lambda: world.predict(world.advance(states, actions)), None)
        torch.get_device_module(device).synchronize(device)

    overhead = ours / seconds_per_call(network_alone) - 1
    row = beside(batch * simulations, ours, peer_mctx.in_worker(peer_mctx.time_here, PEER_SECONDS, **cell))
    return row | {"overhead": overhead} | ({} if is_mlp else {"met": overhead <= MOST_OVERHEAD})


def time_self_play(device, games, simulations, moves):
    """Positions a second, with the collector of training, whose steps end up on the host. Nothing is proved."""
    rules = make_rules("connect_four")
    torch.manual_seed(0)
    network = MLP(rules.observation_shape, rules.num_actions)
    for layer in (network.head, *(block.second for block in network.blocks)):
        layer.reset_parameters()  # they start as zeros
    model = DeviceRulesModel(rules, Evaluator(network, rules, device, "bfloat16"))
    policy, settings = Gumbel(simulations, noise=1, prove=False), SelfPlay(games=games, opening=0)
    collector = SelfPlayCollector(rules, policy, model, settings, np.random.default_rng(0))
    ours = seconds_per_call(lambda: [collector.step() for _ in range(moves)])
    weights = {name: values.numpy() for name, values in network.state_dict().items()}
    sizes = {"games": games, "simulations": simulations, "moves": moves}
    return beside(
        games * moves, ours, peer_mctx.in_worker(peer_pgx.time_self_play, PEER_SECONDS, weights=weights, **sizes)
    )


def parts(device):
    batches, sizes = ((256, 4096), ((18, 50), (82, 200))) if device.type == "cuda" else ((4,), ((18, 8),))
    cells = [
        {"model": model, "rule": rule, "batch": batch, "actions": actions, "simulations": simulations}
        for model, rule, batch, (actions, simulations) in itertools.product(
            ("mlp", "resnet"), ("gumbel", "puct"), batches, sizes
        )
    ]
    games = [
        {"games": count, "simulations": 32, "moves": 32} for count in ((1024, 4096) if device.type == "cuda" else (32,))
    ]
    return [
        ("self-play", time_self_play, games[0]),  # which leaves compiled kernels on disk for the tests
        ("tests", run_tests, {}),
        *(("self-play", time_self_play, each) for each in games[1:]),
        *(("search", time_search, cell) for cell in cells),
    ]


def main(out, device):
    began, placement = time.monotonic(), place(device, resident=True)
    backend = peer_mctx.in_worker(peer_mctx.backend, PEER_SECONDS)
    if backend != {"cuda": "gpu", "cpu": "cpu"}[placement.device.type]:
        sys.exit(f'JAX runs on {backend}, so the comparison would not be fair: pip install "jax[cuda13]"')
    packages = {name: version(name) for name in ("torch", "numba", "numba-cuda", "jax", "mctx", "pgx")}
    report = {"device": placement.name, "cores": os.cpu_count(), "packages": packages, "parts": []}
    for name, function, settings in parts(placement.device):
        row = {"met": False, "error": "not run, for lack of time"}
        if time.monotonic() - began < LAST_START:
            try:
                row = function(placement.device, **settings)
            except Exception as error:  # the other parts may still tell something
                row["error"] = f"{type(error).__name__}: {error}"
        report["parts"].append({"part": name} | settings | row)
        print(report["parts"][-1], flush=True)
        out.write_text(json.dumps(report | {"seconds": time.monotonic() - began}, indent=1))
        torch.cuda.empty_cache()
    return int(any("error" in row or (row["part"] == "tests" and not row["met"]) for row in report["parts"]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--device", default="cuda")
    sys.exit(main(**vars(parser.parse_args())))
