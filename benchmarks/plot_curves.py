"""Draw benchmarks/curves/*.csv into docs/curves.png. Files that differ only in a final _SEED share a panel."""

import re
from collections import defaultdict
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

HERE = Path(__file__).parent

if __name__ == "__main__":
    panels = defaultdict(list)
    for path in sorted((HERE / "curves").glob("*.csv")):
        panels[re.sub(r"_\d+$", "", path.stem)].append(np.loadtxt(path, delimiter=",", skiprows=1))
    rows = -(-len(panels) // 3)
    figure, axes = plt.subplots(rows, 3, figsize=(9, 2.2 * rows), layout="constrained")
    for axis, (name, curves) in zip(axes.flat, panels.items(), strict=False):
        for curve in curves:
            axis.plot(curve[:, 0] / 1000, curve[:, 2], linewidth=1.2)
        axis.set(title=name, xlabel="thousands of steps")
        axis.grid(alpha=0.3)
    figure.supylabel("return in training")
    figure.savefig(HERE.parent / "docs" / "curves.png", dpi=90)
