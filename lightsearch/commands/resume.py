import sys
from argparse import Namespace
from typing import Any

from lightsearch.commands.reason import report
from lightsearch.commands.train import summarise
from lightsearch.commands.words import run_and_settings
from lightsearch.training.api import resume


def run(options: Namespace) -> dict[str, Any] | None:
    folder, settings = run_and_settings(options.words)
    if (trained := resume(folder, **settings)) is None:
        return None
    if hasattr(trained, "results"):
        return report(trained)
    print("The budget is spent; budget.minutes or budget.steps sets a higher total.", file=sys.stderr)
    return summarise(trained)
