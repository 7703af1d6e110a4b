from argparse import Namespace
from typing import Any

from lightsearch.commands.words import run_and_settings
from lightsearch.evaluation.report import evaluate


def _tally(counts: dict[str, Any]) -> str:
    return f"{counts['wins']} won, {counts['draws']} drawn, {counts['losses']} lost"


def _with_interval(value: float, interval: tuple[float, float] | None) -> str:
    return f"{value:.3f}" + (f" (95% interval {interval[0]:.3f} to {interval[1]:.3f})" if interval else "")


def run(options: Namespace) -> dict[str, Any]:
    folder, settings = run_and_settings(options.words)
    report = evaluate(folder, **settings)
    if "accuracy" in report:
        print(f"Held-out accuracy: {_with_interval(report['accuracy'], report['accuracy_interval'])}")
        print(f"{report['episodes']:,} problems, {report['answered']:.0%} answered, {report['length']:.0f} tokens each")
        return report
    print(f"Played with {report['device']}")
    if "score" in report:
        print(f"Score against {report['opponent']}: {_with_interval(report['score'], report['score_interval'])}")
        print(f"  first seat:  {_tally(report['first_seat'])}")
        print(f"  second seat: {_tally(report['second_seat'])}")
    print(f"Mean return: {_with_interval(report['mean_return'], report['return_interval'])}")
    if report.get("human_normalised") is not None:
        print(f"Human-normalised: {report['human_normalised']:.3f}")
    elif "human_normalised" in report:
        print("No human-normalised score: that needs one of Atari 100k's games, max_frames=108000 and noop_max<=30")
    if "mean_length" in report:
        print(
            f"{report['episodes']} episodes of {report['mean_length']:,.0f} steps on average, {report['cut_off']} of "
            f"them cut off by a time limit; {report['simulations']} simulations a step"
        )
        return report
    print(
        f"{report['episodes']} games, {report['distinct_games']} distinct, from {report['opening']} random opening "
        f"moves; {report['simulations']} simulations a move, proofs {'on' if report['prove'] else 'off'}"
    )
    return report
