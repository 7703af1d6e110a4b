from argparse import Namespace
from typing import Any

from lightsearch.commands.words import runs_and_settings
from lightsearch.reasoning.summary import aligned
from lightsearch.reports.compare import compare
from lightsearch.reports.directions import get_direction
from lightsearch.runs.progress import printable


def _estimate(row: dict[str, Any], key: str, form: str) -> str:
    return f"{row[key]:{form}}" + ("" if row["low"] is None else f" ({row['low']:{form}} to {row['high']:{form}})")


def _format_verdict(test: dict[str, Any], metric: str | None) -> str:
    """Return the claim that one row of the `tests` table supports, with its evidence."""
    first = test["first"]
    second = test["second"]
    direction = get_direction(metric) if metric else 1
    action = "beats" if direction else "exceeds"
    if test["verdict"] in ("better", "higher"):
        claim = f"A run of {first} usually {action} a run of {second}:"
    elif test["verdict"] == "undecided":
        claim = f"{first} and {second}: undecided; the first {action} the second"
    else:
        claim = f"{first} and {second}: {test['verdict']} to whichever has fewer, or to both"
        if test["probability"] is None:
            return f"{claim}."
        claim += f"; so far the first {action} the second"
    criterion = f", by a lower {metric}" if direction < 0 else ""
    return f"{claim} in {test['probability']:.0%} of pairs of runs{criterion} ({test['seeds']} seeds each)."


def run(options: Namespace) -> dict[str, Any]:
    runs, settings = runs_and_settings(options.words)
    result = compare(*runs, **settings)
    lines = list(result["notes"])
    for task in dict.fromkeys(row["task"] for row in result["groups"]):
        groups, tests, elo = ([x for x in result[name] if x["task"] == task] for name in ("groups", "tests", "elo"))
        head = [task, "seeds", f"{groups[0]['measure']}: interquartile mean (95% interval)"]
        lines += [*aligned([head, *([x["group"], str(x["seeds"]), _estimate(x, "iqm", ".5g")] for x in groups)]), ""]
        if keys := list(dict.fromkeys(row["setting"] for row in result["settings"] if row["task"] == task)):
            lines += [f"They differ in {', '.join(keys[:8])}{', ...' * (len(keys) > 8)}.", ""]
        lines += [*(_format_verdict(test, settings.get("metric")) for test in tests), ""] if tests else []
        ratings = [[row["group"], str(row["seed"]), _estimate(row, "elo", "+.0f")] for row in elo]
        lines += [*aligned([["round robin", "seed", "Elo (95% interval)"], *ratings]), ""] if elo else []
    print(printable("\n".join([*lines, f"The tables and figures are in {result['out']}"])))
    return result
