"""How long a new process takes to give its first answer.

python benchmarks/start_up.py
"""

import os
import subprocess
import sys
import tempfile

from workloads import seconds_per_call

SEARCH = """
from numba.core import event
event.register("numba:compile", compilations := event.RecordingListener())
from lightsearch.games import make_rules
from lightsearch.mcts import PUCT
from lightsearch.world_models import rollout_model
rules = make_rules("connect_four")
PUCT(1000).search(rollout_model(rules), rules.start(), seed=0)
print(len(compilations.buffer) // 2)
"""


def report(label, arguments, make_environment):
    outputs = []

    def run():
        outputs.append(subprocess.check_output([sys.executable, *arguments], env=make_environment(), text=True))

    seconds = seconds_per_call(run)
    print(f"{label:22}{seconds:6.2f} s" + (f", {outputs[-1].strip()} compilations" if SEARCH in arguments else ""))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        report("lightsearch --help", ["-m", "lightsearch", "--help"], lambda: os.environ)
        report(
            "first search ever", ["-c", SEARCH], lambda: os.environ | {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=scratch)}
        )
        report("any later start", ["-c", SEARCH], lambda: os.environ | {"NUMBA_CACHE_DIR": scratch})
