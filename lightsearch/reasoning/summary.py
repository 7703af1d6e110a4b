"""A policy's figures over its problems, and the table of all policies."""

import math
from typing import Any

from lightsearch.errors import InputError
from lightsearch.evaluation.intervals import paired_interval, wilson_interval

type Record = dict[str, Any]

_MAX_UNREPORTED_FRACTION = 0.05  # of responses without a final answer


def pass_at_k(samples: int, correct: int, k: int) -> float:
    """The unbiased chance that k independent samples hold a correct one. A tree's leaves are not independent."""
    if not (0 <= correct <= samples and 1 <= k <= samples):
        raise InputError(f"pass@{k} cannot be estimated from {correct} correct among {samples} samples")
    return 1 - math.comb(samples - correct, k) / math.comb(samples, k)


def _share(name: str, key: str, records: list[Record], baseline: list[Record] | None) -> dict[str, Any]:
    figures = dict.fromkeys([name, f"{name}_interval", f"{name}_gain", f"{name}_gain_interval"])
    ours, count = [record[key] for record in records], len(records)
    if None in ours:
        return figures
    figures |= {name: sum(ours) / count, f"{name}_interval": list(wilson_interval(sum(ours) / count, count))}
    if baseline and None not in (theirs := [record[key] for record in baseline]):
        changes = [one - other for one, other in zip(ours, theirs, strict=True)]
        figures[f"{name}_gain"] = sum(changes) / count
        figures[f"{name}_gain_interval"] = paired_interval(changes.count(1), changes.count(-1), count)
    return figures


def summarise(records: list[Record], baseline: list[Record] | None, independent: int) -> dict[str, Any]:
    """baseline: the first policy's records of the same problems. independent: how many first leaves are so."""
    count, leaves = len(records), sum(record["leaves"] for record in records)
    result = _share("accuracy", "correct", records, baseline) | _share("pass_rate", "passed", records, baseline)
    result |= {
        "problems": count,
        "tokens": sum(record["tokens"] for record in records) / count,
        "leaves": leaves / count,
        "truncated_share": sum(record["truncated_leaves"] for record in records) / max(leaves, 1),
        "unanswered_share": sum(record["unanswered_leaves"] for record in records) / max(leaves, 1),
        "seconds": round(sum(record["seconds"] for record in records), 2),
        "verifier_failures": sum(record["verifier_failures"] for record in records),
        "uses_reference": any(record["used_reference"] for record in records),
    }
    if independent and result["pass_rate"] is not None:
        solved = [sum(record["correct_leaves"][:independent]) for record in records]
        sizes = [2**power for power in range(independent.bit_length())]
        result["pass_at"] = {str(k): sum(pass_at_k(independent, each, k) for each in solved) / count for k in sizes}
    return result


def percent(result: dict[str, Any], name: str, sign: str = "") -> str:
    if result[name] is None:
        return "-"
    low, high = result[f"{name}_interval"]
    return f"{100 * result[name]:{sign}.1f} ({100 * low:{sign}.0f} to {100 * high:{sign}.0f})"


def aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]


def describe_lost_responses(results: dict[str, dict[str, Any]]) -> list[str]:
    """Return notes with each policy's fraction of truncated responses, and of responses without a final answer."""

    def format_fractions(key: str) -> str:
        return ", ".join(f"{label} {result[key]:.1%}" for label, result in results.items())

    notes = []
    if any(result["truncated_share"] for result in results.values()):
        notes.append(f"Responses that reached max_tokens, and count as wrong: {format_fractions('truncated_share')}.")
    if any(result["unanswered_share"] > _MAX_UNREPORTED_FRACTION for result in results.values()):
        fractions = format_fractions("unanswered_share")
        notes.append(f"Responses that gave no final answer: {fractions}. Ask for a box with system=.")
    return notes


def table(results: dict[str, dict[str, Any]]) -> str:
    (first, baseline), *others = results.items()
    rows = [["search", "accuracy, %", "PassRate, %", "tokens", "leaves", "seconds", "verifier failures"]]
    for label, result in results.items():
        shares = [percent(result, name) for name in ("accuracy", "pass_rate")]
        costs = [f"{result['tokens']:,.0f}", f"{result['leaves']:.1f}", f"{result['seconds']:.0f}"]
        rows.append([label + " *" * result["uses_reference"], *shares, *costs, str(result["verifier_failures"])])
    lines = aligned(rows)
    if others and baseline["pass_rate"] is not None:
        gains = [
            [label, *(percent(each, f"{n}_gain", "+") for n in ("accuracy", "pass_rate"))] for label, each in others
        ]
        lines += ["", *aligned([[f"gain over {first}", "accuracy", "PassRate"], *gains])]
    count = baseline["problems"]
    lines += ["", f"{count:,} problem{'s' * (count != 1)}, with 95% intervals. Tokens and leaves are per problem."]
    if any(result["uses_reference"] for result in results.values()):
        lines.append("* consulted the reference answer, so it has no accuracy.")
    lines += describe_lost_responses(results)
    if starved := [label for label, result in results.items() if result["leaves"] < 1]:
        lines.append(f"budget.tokens left some problems without a whole response, under {', '.join(starved)}.")
    return "\n".join(lines)
