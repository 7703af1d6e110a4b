"""Where the time of training a learned model goes, and how much of it is arithmetic.

    python benchmarks/training_profile.py atari_cpu

The words are those of `lightsearch train`. The phases are timed without the profiler. As many iterations are then
repeated under it, for the time in matrix products and convolutions, and in the other operators that pass over data.
Those two are shares of the profiled time, which includes the profiler's own.
"""

import sys
import time

import torch

from lightsearch.commands.words import subject_and_settings
from lightsearch.config.code import Code
from lightsearch.config.compose import compose
from lightsearch.training.loop import TrainingLoop

ITERATIONS = 10
PRODUCTS = ("mm", "addmm", "bmm", "baddbmm", "mkldnn_convolution", "convolution_backward", "_slow_conv2d_forward")
SHORTEST_MICROSECONDS = 10  # an operator that is quicker on average counts as overhead


def phases(loop: TrainingLoop) -> dict:
    def collect():
        for _ in range(loop.config.selfplay.moves):
            loop.replay.add(**loop.collector.step())

    def update():
        loop.learner.catch_up(loop.objective, loop.steps, loop.rng)

    return {"collection": collect, "reanalysis": lambda: loop.objective.refresh(loop.rng), "update": update}


if __name__ == "__main__":
    (preset, settings), code = subject_and_settings(sys.argv[1:]), Code()
    loop = TrainingLoop(compose(preset, settings | {"strength_share": 0}, code), code)
    torch.set_num_threads(1)
    while loop.learner.updates < 100:
        loop.iterate()
    seconds = {name: [0.0, 0.0, 0.0, 0.0] for name in phases(loop)}
    for _ in range(ITERATIONS):
        for name, phase in phases(loop).items():
            began = time.perf_counter()
            phase()
            seconds[name][0] += time.perf_counter() - began
    for _ in range(ITERATIONS):
        for name, phase in phases(loop).items():
            with torch.profiler.profile() as profile:
                began = time.perf_counter()
                phase()
                seconds[name][3] += time.perf_counter() - began
            for event in profile.key_averages():
                if event.key.startswith("aten::") and event.self_cpu_time_total > SHORTEST_MICROSECONDS * event.count:
                    seconds[name][1 if event.key[6:] in PRODUCTS else 2] += event.self_cpu_time_total / 1e6
    seconds["all"] = [sum(column) for column in zip(*seconds.values(), strict=True)]
    for name, (plain, products, others, wall) in seconds.items():
        share = plain / seconds["all"][0]
        print(f"{name:12}{share:5.0%} of the time: products {products / wall:.0%}, other operators {others / wall:.0%}")
