import dataclasses
import itertools
from argparse import Namespace
from typing import Any

from lightsearch.commands.words import subject_and_settings
from lightsearch.config.code import Code
from lightsearch.config.compose import compose
from lightsearch.config.schema import as_yaml

_RECENT_EPISODE_COUNT = 100


def _describe_returns(trained: Any, best: dict[str, Any]) -> str:
    """Return a sentence on a one-player run. The best episode is a result only if chance had no part in it."""
    from lightsearch.training.best import BEST
    from lightsearch.training.reproducibility import is_reproducible

    reproducible = is_reproducible(best, trained.config, trained.code)
    if reproducible:
        return f"The best episode, with a return of {best['return']:g}, is in {trained.path / BEST}."
    sentences = []
    if recent := _average_recent_returns(trained.metrics):
        mean_return, episode_count = recent
        episodes = "episode" if episode_count == 1 else f"{episode_count:,} episodes"
        sentences.append(f"The last {episodes} of training, with exploration, returned {mean_return:.4g} on average.")
    if reproducible is None:
        sentences.append(
            f"{trained.path / BEST} holds the episode with the highest return, which may be due to chance."
        )
    return " ".join(sentences)


def _average_recent_returns(rows: list[dict[str, Any]]) -> tuple[float, int] | None:
    """Return the mean return and the count of the last episodes in the metrics `rows`; None if none has ended."""
    return_sum = 0.0
    episode_count = 0
    for previous_row, row in reversed(list(itertools.pairwise([{}, *rows]))):
        if "selfplay/return" in row:
            row_episode_count = row["games"] - previous_row.get("games", 0)
            return_sum += row_episode_count * row["selfplay/return"]
            episode_count += row_episode_count
        if episode_count >= min(_RECENT_EPISODE_COUNT, rows[-1]["games"] / 4) and episode_count:
            return return_sum / episode_count, episode_count
    return None


def summarise(trained: Any) -> dict[str, Any]:
    """Say what to do next with a trained run, and gather the latest value of each metric."""
    from lightsearch.runs.run import command_for

    latest = {key: value for row in trained.metrics for key, value in row.items()}
    print(f"Trained for {trained.steps:,} steps in {trained.seconds:.0f} s.", end=" ")
    if is_tuned := hasattr(trained, "model_path"):
        latest |= {name: getattr(trained, name) for name in ("accuracy_before", "accuracy_after", "before", "after")}
        latest["model"] = str(trained.model_path)
        before, after = (
            "{:.1%} ({:.0%} to {:.0%})".format(each["accuracy"], *each["accuracy_interval"])
            for each in (trained.before, trained.after)
        )
        print(f"On {trained.after['problems']:,} held-out problems, accuracy went from {before} to {after}.")
        print(f"The model is in {trained.model_path}.", end=" ")
    elif best := trained.best:
        print(_describe_returns(trained, best), end=" ")
    print("Next:")
    for verb in ("eval", "export") if is_tuned else ("play", "eval"):
        print(f"  {command_for(verb, trained.path, trained.config)}")
    return latest | {"out": str(trained.path), "steps": trained.steps, "seconds": round(trained.seconds, 2)}


def run(options: Namespace) -> dict[str, Any] | None:
    preset, settings = subject_and_settings(options.words)
    code = Code()
    config = compose(preset, settings, code)
    if options.config:
        print(as_yaml(config), end="")
        return dataclasses.asdict(config)
    from lightsearch.training.api import start  # after composing, so that a typo does not wait for torch

    return summarise(trained) if (trained := start(config, code)) else None
