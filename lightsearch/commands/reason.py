import dataclasses
from argparse import Namespace
from typing import Any

from lightsearch.commands.words import subject_and_settings
from lightsearch.config.code import Code
from lightsearch.config.schema import as_yaml
from lightsearch.reasoning.config import compose
from lightsearch.reasoning.searches import build_search
from lightsearch.runs.progress import printable


def report(run: Any) -> dict[str, Any]:
    """Print a `ReasoningRun`."""
    if run.config.prompt is not None:
        for label, result in run.results.items():
            response = result["response"] or "(budget.tokens allowed no whole response)"
            print(printable(f"{response}\n\n{label} answers: {result['answer'] or '(none found)'}\n"))
    if any(result["pass_rate"] is not None for result in run.results.values()):
        print(run)
    print(printable(f"The trees are in {run.path}"))
    return {"out": str(run.path), "results": run.results, "skipped_rows": sorted(run.skipped)}


def run(options: Namespace) -> dict[str, Any]:
    code = Code()
    config = compose(*subject_and_settings(options.words, untyped=()), code)
    if options.config:
        for label, part in config.search.items():
            build_search(label, part, code)  # which fills in its defaults
        print(as_yaml(config), end="")
        return dataclasses.asdict(config)
    from lightsearch.reasoning.api import start  # after composing, so that a typo does not wait for torch

    return report(start(config, code))
