"""TreeRL and DeepSearch beside GRPO, on the tiny presets: held-out accuracy against tokens and against seconds.

python benchmarks/tuning_curves.py run 3 4 5 6 7     # each seed on one thread, into curves/tuning/; or name methods
python benchmarks/tuning_curves.py report            # the table, and docs/tuning.png

For one seed, all three start from the same warm-started model. Seconds are those of search and learning.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import lightsearch

METHODS = {"grpo": "GRPO", "treerl": "TreeRL", "deepsearch": "DeepSearch"}
CURVES = Path(__file__).parent / "curves" / "tuning"
_T = {3: 4.303, 4: 3.182, 5: 2.776}  # Student's, for a 95% interval over so many seeds


def greedy_accuracy(model, run):
    settings = {"search": "chains", "search.chains": 1, "budget.tokens": None, "temperature": 0, "max_tokens": 32}
    with tempfile.TemporaryDirectory() as out:
        settings |= {"task": run / "held_out.jsonl", "precision": "float32", "threads": 1, "out": out}
        return lightsearch.reason(model=model, quiet=True, **settings).results["chains"]["accuracy"]


def run(seed, methods):
    CURVES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        model, start = "tiny", f"{folder}/{methods[0]}/start"
        for method in methods:
            began = time.monotonic()
            done = lightsearch.train(f"{method}_tiny", model=model, seed=seed, threads=1, out=f"{folder}/{method}")
            points = [
                [row["tokens"], round(row["search_seconds"] + row["learn_seconds"], 1), row["held_out_accuracy"]]
                for row in done.metrics
                if "held_out_accuracy" in row
            ]
            curve = {"whole_seconds": round(time.monotonic() - began), "points": points}
            curve["greedy"] = [greedy_accuracy(each, done.path) for each in (start, done.model_path)]
            (CURVES / f"{method}-{seed}.json").write_text(json.dumps(curve) + "\n")
            model = start


def interval(values):
    return np.mean(values, 0), _T.get(len(values), 2) * np.std(values, 0, ddof=1) / np.sqrt(len(values))


def report():
    import matplotlib.pyplot as plt

    curves = {
        method: [np.array(json.loads(path.read_bytes())["points"]) for path in sorted(CURVES.glob(f"{method}-*"))]
        for method in METHODS
    }
    goal = np.mean([curve[-1, 2] for curve in curves["grpo"]])
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.4), sharey=True, layout="constrained")
    for method, name in METHODS.items():
        print(
            name, "before and after:", *(f"{100 * each[0, 2]:.0f}-{100 * each[-1, 2]:.0f}" for each in curves[method])
        )
        runs = [json.loads(path.read_bytes()) for path in CURVES.glob(f"{method}-*")]
        print(
            "  greedy",
            np.mean([each["greedy"] for each in runs], 0),
            "whole runs",
            [each["whole_seconds"] for each in runs],
        )
        print("  final {:.1%} +- {:.1%}".format(*interval([curve[-1, 2] for curve in curves[method]])))
        for column, (axis, unit) in enumerate(zip(axes, ("generated tokens", "seconds"), strict=True)):
            grid = np.linspace(0, max(curve[-1, column] for curve in curves[method]), 400)
            mean, reach = interval([np.interp(grid, curve[:, column], curve[:, 2]) for curve in curves[method]])
            axis.plot(grid, 100 * mean, label=name)
            axis.fill_between(grid, 100 * (mean - reach), 100 * (mean + reach), alpha=0.15)
            axis.set_xlabel(unit)
            reached = f"{grid[mean >= goal - 1e-9][0]:,.0f}" if (mean >= goal - 1e-9).any() else "never"
            used = np.mean([curve[-1, column] for curve in curves[method]])
            print(f"  {unit}: {used:,.0f} in all; the mean reaches GRPO's final accuracy at {reached}")
    axes[0].set_ylabel("held-out accuracy, %")
    axes[0].legend(loc="lower right")
    figure.savefig(Path(__file__).parents[1] / "docs" / "tuning.png", dpi=110)


if __name__ == "__main__":
    if sys.argv[1:2] == ["run"]:
        for seed in filter(str.isdigit, sys.argv[2:]):
            run(int(seed), [word for word in sys.argv[2:] if word in METHODS] or list(METHODS))
    else:
        report()
