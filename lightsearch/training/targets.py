"""Targets that mix what happened with what the search expected: lambda-returns, and n-step unrolls."""

from lightsearch.jit import Array, inlined, kernel


@kernel
def update_returns(
    reward: Array, discount: Array, value: Array, trace: Array, first: int, fresh: int, end: int, out: Array
) -> None:
    """Bring out [T, B] up to date now that the rows `fresh` to `end` have joined those from `first` on.

    G(t) = (1 - trace) * value + trace * (reward + discount * G(t + 1)), for the player who moves at t.
    The newest step of an unfinished episode has no successor yet, and takes the search's value.
    """
    rows = len(out)
    for game in range(out.shape[1]):
        for t in range(end - 1, first - 1, -1):
            row = t % rows
            if discount[row, game] == 0 and t < fresh:
                break  # this episode and all before it were complete already
            outcome = reward[row, game]
            if discount[row, game] != 0:
                outcome += discount[row, game] * out[(t + 1) % rows, game]
                if t == end - 1:
                    outcome = value[row, game]
            out[row, game] = value[row, game] + trace[row, game] * (outcome - value[row, game])


@inlined
def _n_step_return(
    steps: tuple[Array, ...], t: int, game: int, horizon: int, end: int, gamma: float, blunder: float
) -> float:
    """For the player who moves at t. It stops early at the newest row, a final observation or a blunder."""
    reward, discount, value, regret, closing = steps
    total, factor = 0.0, 1.0
    for _ in range(min(horizon, end - 1 - t)):
        row = t % len(reward)
        if closing[row, game] or factor == 0 or regret[row, game] > blunder:
            break
        total += factor * reward[row, game]
        factor *= gamma * discount[row, game]
        t += 1
    return total + factor * value[t % len(reward), game]


@kernel
def unroll_targets(
    steps: tuple[Array, ...],
    times: Array,
    games: Array,
    horizons: Array,
    end: int,
    gamma: float,
    blunder: float,
    prefix: bool,
    values: Array,
    rewards: Array,
    turns: Array,
    has_state: Array,
    has_step: Array,
) -> None:
    """Follow N stored steps for K more, and fill in the last five, which start as zeros.

    steps: the buffer's reward, discount, value, regret and closing, each [T, B], with rows up to `end`.
    times, games, horizons: [N] where to start, and how many rewards come before a value bootstraps.
    blunder: the regret past which what followed an action says nothing of good play.
    values, has_state: [K + 1, N] the value target, and whether the episode got that far.
    rewards, turns, has_step: [K, N] the mover's reward, or with `prefix` its sum so far as that mover sees it;
        the index in `TURNS`; and whether the step was taken.
    """
    reward, discount, _, _, closing = steps
    for i in range(len(times)):
        game, carried = games[i], 0.0
        for k in range(len(values)):
            t = times[i] + k
            row = t % len(reward)
            values[k, i], has_state[k, i] = _n_step_return(steps, t, game, horizons[i], end, gamma, blunder), 1
            if k == len(rewards) or closing[row, game]:
                break
            sign = discount[row, game]
            rewards[k, i], has_step[k, i] = carried + reward[row, game], 1
            turns[k, i] = 0 if sign == 0 else 1 if sign > 0 else 2
            carried = sign * rewards[k, i] if prefix else 0.0
            if sign == 0 or t + 1 == end:
                break
