"""What workers collect beside one process, and where one learner would hold more of them back.

    python benchmarks/scaling.py speed connect_four
    python benchmarks/scaling.py costs connect_four

The words after the first are those of `lightsearch train`. Use a quiet machine.
"""

import argparse
import json
import multiprocessing
import tempfile
import time
from contextlib import ExitStack, closing
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
import torch

from lightsearch.commands.words import subject_and_settings
from lightsearch.config.code import Code
from lightsearch.config.compose import compose
from lightsearch.scaling.cluster import privately
from lightsearch.training.loop import TrainingLoop


def build(words: list[str], **more) -> TrainingLoop:
    preset, settings = subject_and_settings(words)
    return TrainingLoop(compose(preset, settings | {"strength_share": 0} | more, code := Code()), code)


def collect(loop: TrainingLoop, seconds: float) -> float:
    """Steps a second into the replay buffer. The weights count as new in every iteration, as in training."""
    began, first = time.perf_counter(), loop.steps
    while time.perf_counter() - began < seconds:
        loop.learner.updates += 1
        loop.collect(loop.config.selfplay.moves)
    return (loop.steps - first) / (time.perf_counter() - began)


def _collect_on_request(words: list[str], pipe: Connection) -> None:
    torch.set_num_threads(1)
    with closing(build(words)) as loop:
        while seconds := pipe.recv():
            pipe.send(collect(loop, seconds))


def speed(words: list[str], seconds: float, rounds: int = 11) -> dict:
    """Each process has one thread and `selfplay.games` games. They take turns, and ratios are quartiles over turns.

    Two processes without Ray show what the machine's second core is worth.
    """
    import ray

    ours, theirs = multiprocessing.Pipe()
    multiprocessing.get_context("spawn").Process(target=_collect_on_request, args=(words, theirs), daemon=True).start()
    with privately(), ExitStack() as stack:
        ray.init("local", num_cpus=3, include_dashboard=False, logging_level="error")
        stack.callback(ray.shutdown)
        loops = [stack.enter_context(closing(build(words)))]
        for count in (1, 2):
            more = {"backend": "ray", "workers": count, "selfplay.games": count * loops[0].replay.games}
            loops.append(stack.enter_context(closing(build(words, **more))))
            loops[-1].spread_out()

        def pair(seconds: float) -> float:
            ours.send(seconds)
            return collect(loops[0], seconds) + ours.recv()

        turns = [*(partial(collect, loop) for loop in loops), pair]
        # The short turn first takes up what workers did ahead.
        local, one, two, plain = np.array([[(turn(0.3), turn(seconds))[1] for turn in turns] for _ in range(rounds)]).T
        ours.send(0)
    ratios = {"one_worker_over_in_process": one / local, "two_over_one": two / one, "without_ray": plain / local}
    quartiles = {name: np.quantile(each, [0.25, 0.5, 0.75]).round(2).tolist() for name, each in ratios.items()}
    return {"in_process": round(np.median(local))} | quartiles


def costs(words: list[str], seconds: float) -> dict:
    """Bytes and microseconds per step, on one thread."""
    with closing(build(words)) as loop, tempfile.TemporaryDirectory() as scratch:
        while loop.learner.updates < 10:
            loop.iterate()
        loop.stopwatch.seconds.clear()
        loop.replay.add = loop.stopwatch.timed("storing", loop.replay.add)
        loop.objective.sample = loop.stopwatch.timed("sampling", loop.objective.sample)
        if reanalyser := getattr(loop.objective, "reanalyser", None):
            reanalyser.submit = loop.stopwatch.timed("search", reanalyser.submit)
        loop.replay.save(Path(scratch))
        began, first = time.perf_counter(), loop.steps
        while time.perf_counter() - began < seconds:
            loop.iterate()
        with loop.stopwatch.timing("storing"):
            loop.replay.save(Path(scratch))
        spent, replay = loop.stopwatch.seconds, loop.replay
        groups = {
            "worker": ("search", "network", "environment"),
            "learner": ("learning",),
            "buffer": ("storing", "sampling", "reanalysis"),
        }
        figures = {f"{name}_us": sum(map(spent.__getitem__, keys)) for name, keys in groups.items()}
        return {name: round(1e6 * total / (loop.steps - first), 2) for name, total in figures.items()} | {
            "step_bytes": sum(replay.fields[name][0, 0].nbytes for name in loop.collector.fields),
            "weight_bytes": sum(values.nbytes for values in loop.learner.average.values()),
            "steps_per_iteration": replay.games * loop.config.selfplay.moves,
            "reanalysis": loop.config.model.reanalysis,
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=["speed", "costs"])
    parser.add_argument("words", nargs="+")
    parser.add_argument("--seconds", type=float, help="of one turn (default 1), or of the costs' run (default 20)")
    options = parser.parse_args()
    torch.set_num_threads(1)
    measure, seconds = (speed, 1) if options.measure == "speed" else (costs, 20)
    print(json.dumps({"words": options.words} | measure(options.words, options.seconds or seconds)))
