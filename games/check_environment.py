"""Find what is wrong with an environment by playing it at random."""

import time
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from lightsearch.errors import InputError, describe
from lightsearch.games.catalogue import is_environment, make_environments
from lightsearch.games.check import GameReport, check_game
from lightsearch.games.environments import Environments
from lightsearch.games.spaces import ENV_VERSION

_REPEATED_STEPS = 50
_MASK_PROBE_STEPS = 50


def probe_mask_usage(environments: Environments) -> tuple[bool, bool]:
    """Take some random steps, and return whether any came with an action mask, and whether any came without."""
    rng = np.random.default_rng(0)
    for step in range(_MASK_PROBE_STEPS):
        rows = np.flatnonzero(environments.over)
        environments.restart(rows, rows + step)
        environments.step(environments.actions.draw(environments.legal, rng))
    return environments.has_given_mask, environments.has_omitted_mask


def _playtest(environments: Environments, twin: Environments, games: int, seconds: float, report: GameReport) -> None:
    rng, deadline, first = np.random.default_rng(0), time.monotonic() + seconds, np.arange(1)
    returns: list[float] = []
    lengths: list[int] = []
    rewards, views, cut_off, saved, masked = set(), set(), 0, None, False
    while not lengths or (len(lengths) < games and time.monotonic() < deadline):
        environments.restart(first, np.array([len(lengths)]))
        while not environments.over[0] and (not saved or time.monotonic() < deadline + seconds):
            masked |= not environments.legal.all()
            rewards.add(environments.step(environments.actions.draw(environments.legal, rng))[0][0])
            if not saved:
                views.add(environments.history.tobytes())
                saved = (
                    environments.save() if environments.over[0] or environments.lengths[0] == _REPEATED_STEPS else None
                )
        returns.append(float(environments.scores[0]))
        lengths.append(int(environments.lengths[0]))
        cut_off += int(environments.truncated[0] or not environments.over[0])
    assert saved
    dtype = environments.codec.dtype
    notes = {
        f"{cut_off} of {len(lengths)} random episodes had not ended by themselves, by step {max(lengths):,}": cut_off,
        f"every random step earned {min(rewards):g}, and no episode ended by itself, so learning may find no signal": (
            len(rewards) == 1 and cut_off == len(lengths)
        ),
        "the observation did not change during an episode": len(views) == 1 < lengths[0],
        "the same seed and actions gave another episode, so a resume restarts episodes: draw from self.np_random, and "
        "call super().reset(seed=seed)": twin.restore(saved),
    }
    report.notes = [note for note, applies in notes.items() if applies]
    report.facts = {
        "name": environments.name,
        "actions": str(environments.actions.space) if environments.actions.shape else environments.num_actions,
        "action_mask": masked or environments.has_given_mask,
        "observation_parts": {name: list(dtype[name].shape) for name in dtype.names or ()},
        "frames": environments.frames,
        "random_episodes": len(lengths),
        "mean_length": float(np.mean(lengths)),
        "mean_return": float(np.mean(returns)),
    }


def check_environment(
    source: Any,
    arguments: dict[str, Any] | None = None,
    games: int = 50,
    seconds: float = 5,
    version: int = ENV_VERSION,
) -> GameReport:
    """Play up to `games` random episodes of whatever `make_environments` takes, for about `seconds`."""
    report = GameReport()
    build = partial(make_environments, source, arguments, version=version)
    if isinstance(source, str):
        build().close()  # a mistyped name is no fault of an environment
    try:
        with closing(build()) as one, closing(build()) as twin:
            _playtest(one, twin, games, seconds, report)
    except Exception as error:  # whatever the user's code raises is a finding
        report.problems.append(describe(error, "the environment"))
    return report


def check(
    source: Any,
    arguments: dict[str, Any] | None = None,
    games: int = 50,
    seconds: float = 5,
    *,
    searches_state: bool = True,
    version: int = ENV_VERSION,
) -> GameReport:
    """`check_environment` or `check_game`, whichever fits."""
    try:
        is_game = not is_environment(source, arguments or {})
    except InputError as error:
        return GameReport([str(error)])
    if is_game:
        return check_game(source, arguments, games, seconds, searches_state=searches_state, version=version)
    return check_environment(source, arguments, games, seconds, version)
