"""Train LightZero's shipped CartPole-v0 MuZero to a return of 195, in its own environment. Prints one JSON line."""

import json
import os
import sys
import tempfile
import time

import torch
from lzero.entry import train_muzero
from lzero.worker import MuZeroEvaluator
from zoo.classic_control.cartpole.config.cartpole_muzero_config import create_config, main_config

if __name__ == "__main__":
    seed, progress, evaluate = int(sys.argv[1]), {}, MuZeroEvaluator.eval

    def noting(self, save, updates, steps, **options):
        stop, episodes = evaluate(self, save, updates, steps, **options)
        progress.update(steps=steps, updates=updates, solved=bool(stop), seconds=time.monotonic() - began)
        return stop, episodes

    MuZeroEvaluator.eval = noting
    main_config.env.stop_value = 195
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        began = time.monotonic()
        train_muzero([main_config, create_config], seed=seed, max_env_step=100_000)
    print(json.dumps(progress))
