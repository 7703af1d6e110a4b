"""Atari on ale-py's own vector environment, with every option of the protocol stated."""

import re
import sys
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from lightsearch.errors import InputError, require_between, require_whole, unknown
from lightsearch.extras import import_optional
from lightsearch.games.actions import ActionCodec
from lightsearch.games.environments import Environments
from lightsearch.games.spaces import ObservationCodec
from lightsearch.jit import Array


@dataclass(frozen=True)
class AtariProtocol:
    """The defaults are Atari 100k's, as EfficientZero ran it. The last two never change a reported score."""

    size: int = 96
    grayscale: bool = False
    frame_skip: int = 4
    max_pool: bool = True
    sticky_actions: float = 0.0
    noop_max: int = 30
    fire_on_reset: bool = False
    full_action_space: bool = False
    max_frames: int = 108_000
    clip_rewards: bool = True
    life_loss_ends: bool = True

    def __post_init__(self) -> None:
        for name, lowest, highest in (("size", 16, 128), ("frame_skip", 1, 100), ("noop_max", 0, 10_000)):
            require_whole(f"env_args.{name}", getattr(self, name), lowest, highest)
        require_whole("env_args.max_frames", self.max_frames, self.frame_skip)
        for each in fields(self):
            if each.type is not int and not isinstance(value := getattr(self, each.name), each.type | int):
                raise InputError(f"env_args.{each.name} must be like {each.default!r}, not {value!r}")
        require_between("env_args.sticky_actions", self.sticky_actions, 0, 1)

    @property
    def has_benchmark_length(self) -> bool:
        """Whether a game offers as much playing time as those behind the published human and random scores."""
        return self.max_frames == AtariProtocol.max_frames and self.noop_max <= AtariProtocol.noop_max

    @classmethod
    def of(cls, arguments: dict[str, Any]) -> AtariProtocol:
        for name in arguments.keys() - (known := {each.name for each in fields(cls)}):
            raise unknown("setting", f"env_args.{name}", [f"env_args.{each}" for each in known])
        return cls(**arguments)


def _ale() -> Any:
    import_optional("ale_py.vector_env", "atari", "Atari")
    return sys.modules["ale_py"]


def find_rom(game: str) -> str:
    """ale-py's name for MsPacman, ms_pacman or the like."""
    roms = {rom.replace("_", ""): rom for rom in _ale().roms.get_all_rom_ids()}
    if (key := re.sub(r"[\W_]", "", game).lower()) not in roms:
        raise unknown("Atari game", game, roms.values())
    ale = _ale()
    if ale.ALEInterface.isSupportedROM(ale.roms.get_rom_path(roms[key])) is None:  # loading it would exit the process
        raise InputError(f"the Atari game {game!r} has no single-player mode in ale-py: choose another game")
    return roms[key]


class AtariEnvironments(Environments):
    def __init__(
        self, game: str, protocol: AtariProtocol, count: int, frames: int | None, max_steps: int | None, render: bool
    ) -> None:
        self.name, self.protocol = find_rom(game), protocol
        self.frames_per_second = 60 / protocol.frame_skip
        self._emulators = self._build(count, protocol.size, protocol.size, protocol.grayscale)
        self._camera = self._build(1, 210, 160, False) if render else None  # plays along, at full size
        self._lives, self._lost_life = np.zeros(count, int), np.zeros(count, np.bool_)
        self._emulators.reset(seed=0)  # ale-py resets single copies only after this
        space = Box(0, 255, self._emulators.single_observation_space.shape[1:], np.uint8)
        limit = min(max_steps or protocol.max_frames, protocol.max_frames // protocol.frame_skip)
        super().__init__(
            count, ObservationCodec(space), ActionCodec(self._emulators.single_action_space), frames, limit
        )

    def _build(self, count: int, height: int, width: int, grayscale: bool) -> Any:
        protocol = self.protocol
        return _ale().vector_env.AtariVectorEnv(
            self.name,
            count,
            batch_size=0,
            num_threads=0,
            thread_affinity_offset=-1,
            autoreset_mode="NextStep",
            continuous=False,
            img_height=height,
            img_width=width,
            grayscale=grayscale,
            frameskip=protocol.frame_skip,
            maxpool=protocol.max_pool,
            repeat_action_probability=protocol.sticky_actions,
            noop_max=protocol.noop_max,
            use_fire_reset=protocol.fire_on_reset,
            full_action_space=protocol.full_action_space,
            max_num_frames_per_episode=protocol.max_frames,
            # These four are done here instead, so that frames are stored once and scores are whole.
            stack_num=1,
            reward_clipping=False,
            episodic_life=False,
            life_loss_info=False,
        )

    def _take(self, rows: Array, screens: Array, info: dict[str, Array]) -> None:
        screens = screens[rows]
        self._newest["image"][rows] = screens if self.protocol.grayscale else screens[:, 0].transpose(0, 3, 1, 2)
        self._lost_life[rows], self._lives[rows] = info["lives"][rows] < self._lives[rows], info["lives"][rows]

    def _reset(self, rows: Array, seeds: Array) -> None:
        options = {"reset_mask": np.isin(np.arange(len(self)), rows)}
        self._take(rows, *self._emulators.reset(seed=seeds, options=options))
        if self._camera:
            self._picture = self._camera.reset(seed=int(seeds[0]))[0][0, 0]

    def _step(self, rows: Array, actions: Array) -> tuple[Array, Array, Array]:
        every = np.zeros(len(self), np.int64)  # the finished copies play on, unheeded
        every[rows] = actions
        screens, rewards, terminated, truncated, info = self._emulators.step(every)
        self._take(rows, screens, info)
        if self._camera:
            self._picture = self._camera.step(every[:1])[0][0, 0]
        return rewards[rows], terminated[rows], truncated[rows]

    def _as_learned(self, rows: Array, rewards: Array, terminated: Array) -> tuple[Array, Array]:
        ends = terminated | (self._lost_life[rows] & self.protocol.life_loss_ends)
        return np.sign(rewards) if self.protocol.clip_rewards else rewards, ends

    def render(self) -> Array:
        return self._picture

    def close(self) -> None:
        self._emulators = self._camera = None  # which ends their threads
