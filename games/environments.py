"""Environments that can only be stepped, many at once. Search needs a learned model of them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from lightsearch.errors import InputError
from lightsearch.games.actions import ActionCodec
from lightsearch.games.spaces import ObservationCodec, is_picture
from lightsearch.jit import Array

DEFAULT_MAX_STEPS = 10_000  # where an environment states no limit of its own
_PICTURE_FRAMES = 4


def draw_episode_seeds(rng: np.random.Generator, count: int) -> Array:
    return rng.integers(2**31 - 1, size=count)


@dataclass(slots=True)
class Observed:
    """What an agent knows of B environments."""

    observation: Array  # [B, frames] records, the newest last
    legal: Array  # [B, A]

    def __len__(self) -> int:
        return len(self.legal)

    def __getitem__(self, rows: Array | slice) -> Observed:
        return Observed(self.observation[rows], self.legal[rows])


class Environments(ABC):
    """B copies of one environment. One whose episode is `over` stays as it ended until it is restarted."""

    players = 1
    name: str
    frames_per_second: float
    has_mask_method = False  # whether masks come from the environment's `action_masks()`
    normalises_observations = False  # whether a wrapper scales them by statistics of its own

    def __init__(
        self, count: int, codec: ObservationCodec, actions: ActionCodec, frames: int | None, max_steps: int
    ) -> None:
        """frames: how many observations an agent sees. Default: 4 of pictures, else 1."""
        self.codec, self.actions, self.num_actions, self.max_steps = codec, actions, actions.num_actions, max_steps
        has_picture = any(is_picture(codec.dtype[part].shape) for part in codec.dtype.names or ())
        self.frames = frames or (_PICTURE_FRAMES if has_picture and not codec.is_stacked else 1)
        self.history = np.zeros((count, self.frames), codec.dtype)
        self.legal = np.ones((count, self.num_actions), np.bool_)
        self.over = np.ones(count, np.bool_)
        self.truncated = np.zeros(count, np.bool_)  # over, though it could have gone on
        self.scores, self.lengths = np.zeros(count), np.zeros(count, np.int64)  # of the episodes so far
        # Whether any observation before an episode's end has come with an action mask, and any without one.
        self.has_given_mask = False
        self.has_omitted_mask = False
        self._newest = self.history[:, -1]
        self._seeds = np.zeros(count, np.int64)
        self._taken: list[list[Any]] = [[] for _ in range(count)]

    @abstractmethod
    def _reset(self, rows: Array, seeds: Array) -> None:
        """Begin episodes, and write `_newest` and `legal`."""

    @abstractmethod
    def _step(self, rows: Array, actions: Array) -> tuple[Array, Array, Array]:
        """Act in `rows`, and write `_newest` and `legal`. Returns their rewards, terminations and truncations."""

    def _as_learned(self, rows: Array, rewards: Array, terminated: Array) -> tuple[Array, Array]:
        """The rewards and the ends of returns that a learner is told, where a protocol changes them."""
        return rewards, terminated

    @abstractmethod
    def render(self) -> Array:
        """[H, W, 3] uint8: a picture of the first copy, if it was built with `render=True`."""

    @abstractmethod
    def close(self) -> None: ...

    def __len__(self) -> int:
        return len(self.over)

    def __reduce__(self) -> Any:
        raise InputError(f"{self.name} cannot be copied: an emulator's copy loses its state, or foresees its dice")

    @property
    def observed(self) -> Observed:
        return Observed(self.history.copy(), self.legal.copy())

    def _inspect(self, rows: Array) -> None:
        self.legal[stuck := rows[~self.actions.any_allowed(self.legal[rows])]] = True
        if not self.over[stuck].all():
            raise InputError(f"{self.name}'s action_mask allows no action, though the episode goes on")
        self.codec.require_finite(self._newest, self.name)

    def _require_finite(self, rewards: Array) -> None:
        if not (np.abs(rewards) <= np.finfo(np.float32).max).all():
            raise InputError(f"{self.name}'s reward is NaN or infinite")

    def restart(self, rows: Array, seeds: Array) -> None:
        if not len(rows):
            return
        self._reset(rows, seeds)
        self.history[rows] = self._newest[rows, None]
        self._seeds[rows], self.scores[rows], self.lengths[rows] = seeds, 0, 0
        self.over[rows] = self.truncated[rows] = False
        for row in rows.tolist():
            self._taken[row] = []
        self._inspect(rows)

    def step(self, actions: Array) -> tuple[Array, Array]:
        """Take actions [B, ...] where episodes go on. Returns, for a learner, rewards and where returns end [B]."""
        rows, rewards, ends = np.flatnonzero(~self.over), np.zeros(len(self)), self.over.copy()
        if self.frames > 1:
            self.history[rows, :-1] = self.history[rows, 1:]
        scores, terminated, truncated = self._step(rows, actions[rows])
        self._require_finite(scores)
        self.scores[rows] += scores
        self.lengths[rows] += 1
        self.truncated[rows] = (truncated | (self.lengths[rows] >= self.max_steps)) & ~terminated
        self.over[rows] = terminated | self.truncated[rows]
        for row, action in zip(rows.tolist(), actions[rows].tolist(), strict=True):
            self._taken[row].append(action)
        self._inspect(rows)
        rewards[rows], ends[rows] = self._as_learned(rows, scores, terminated)
        return rewards, ends

    def episode(self, row: int) -> dict[str, Any]:
        """What plays one copy's episode again: the seed for `reset`, and the actions for `step`."""
        actions = self.actions.decode(np.array(self._taken[row], self.actions.dtype))
        return {"seed": int(self._seeds[row]), "actions": actions.tolist()}

    def save(self) -> dict[str, Any]:
        """Each episode as its seed and actions, with what they led to."""
        state = {"seeds": self._seeds, "scores": self.scores, "legal": self.legal, "over": self.over}
        return {name: values.tolist() for name, values in state.items()} | {
            "actions": [list(actions) for actions in self._taken],
            "history": self.history.tobytes(),
            "mask_usage": [self.has_given_mask, self.has_omitted_mask],
        }

    def restore(self, state: dict[str, Any]) -> int:
        """Play the saved episodes again. Those that come out differently count as cut off; returns how many."""
        lengths, seeds = np.array([len(actions) for actions in state["actions"]]), np.array(state["seeds"])
        self.over[:], idle = True, np.zeros(self.actions.shape, self.actions.dtype)
        for left in range(lengths.max(), -1, -1):  # so that all arrive together
            self.restart(rows := np.flatnonzero(lengths == left), seeds[rows])
            if left:
                actions = np.array(
                    [each[-left] if len(each) >= left else idle for each in state["actions"]], idle.dtype
                )
                self.over |= ~self.actions.allowed(self.legal, actions)
                self.step(actions)
        history = np.frombuffer(state["history"], self.codec.dtype).reshape(self.history.shape)
        astray = (self.history != history).any(1) | (self.scores != state["scores"]) | (self.lengths != lengths)
        astray |= (self.over != state["over"]) | (self.legal != state["legal"]).any(1)
        self.history[:], self.legal[:], self.lengths[:] = history, state["legal"], lengths
        self.over |= astray
        self._taken = [list(actions) for actions in state["actions"]]
        has_given_mask, has_omitted_mask = state.get("mask_usage", (False, False))
        self.has_given_mask |= has_given_mask
        self.has_omitted_mask |= has_omitted_mask
        return int(astray.sum())
