"""Gymnasium's observations as numpy records with a few kinds of parts.

vector  float32 [N]     every Box that is no image, joined
flags   uint8 [N]       one-hot codes of whatever is discrete, and hashed words
image   [C, H, W]       in its own dtype if that is uint8, else float32; further ones are image_2, image_3, ...
"""

import itertools
import math
import zlib
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from lightsearch.errors import InputError
from lightsearch.jit import Array

MAX_OBSERVATION_BYTES = 2**22
MOST_PIXELS = 128 * 128  # a larger picture is shrunk
_WORD_FLAGS = 128
_MAX_COLOUR_CHANNELS = 4
ENV_VERSION = 2  # of the encodings. A stored run keeps its own, which its network expects.


class LeafOverride(NamedTuple):
    """The space as which to read a member of a Dict observation, and a function to apply to its values first."""

    space: spaces.Space
    convert: Callable[[Any], Any] | None = None


def is_board(shape: tuple[int, ...]) -> bool:
    """Whether [C, H, W] is large enough for convolutions."""
    return len(shape) == 3 and min(shape[1:]) >= 4


def is_picture(shape: tuple[int, ...]) -> bool:
    """Whether [C, H, W] holds pixels rather than the cells of a board."""
    return len(shape) == 3 and min(shape[1:]) >= 32


def is_mission(space: spaces.Space) -> bool:
    return type(space).__name__ == "MissionSpace"  # MiniGrid's, which need not be installed


@lru_cache(maxsize=4096)
def _word_codes(text: str) -> Array:
    words = text.lower().split()
    pieces = words + [" ".join(pair) for pair in itertools.pairwise(words)]
    return np.array([zlib.crc32(piece.encode(errors="replace")) % _WORD_FLAGS for piece in pieces], int)


def _has_channels_last(first: int, middle: int, last: int, version: int) -> bool:
    """Return whether three axes of these lengths are [H, W, C] rather than [C, H, W]."""
    if version > 1:
        if middle in (first, last):
            return first == middle
        if min(first, last) > _MAX_COLOUR_CHANNELS and middle:  # the sides are the two most similar lengths
            return abs(math.log(first / middle)) <= abs(math.log(last / middle))
    return last <= first


def _image_axes(shape: tuple[int, ...], version: int) -> tuple[int, ...] | None:
    """The order that puts channels first, or None for a Box that is no image."""
    axes = tuple(range(len(shape)))
    if len(shape) in (3, 4) and _has_channels_last(shape[-3], shape[-2], shape[-1], version):
        axes = (2, 0, 1) if len(shape) == 3 else (0, 3, 1, 2)  # a fourth axis holds frames that a wrapper has stacked
    if len(shape) == 2:
        return axes if min(shape) >= 16 else None
    return axes if len(shape) in (3, 4) and is_board(tuple(shape[axis] for axis in axes[-3:])) else None


def _shrink(image: Array, factor: int) -> Array:
    """The means over squares of pixels, in the last two axes."""
    for axis in (-2, -1):
        starts = np.arange(0, image.shape[axis], factor)
        counts = np.diff(starts, append=image.shape[axis]).astype(np.float32)
        image = np.add.reduceat(image, starts, axis, np.float32) / (counts[:, None] if axis == -2 else counts)
    return image


class ObservationCodec:
    """Writes the observations of one space into records of `dtype`."""

    def __init__(
        self, space: spaces.Space, overrides: Mapping[str, LeafOverride] | None = None, version: int = ENV_VERSION
    ) -> None:
        """overrides: by key of a Dict space."""
        self._overrides = {(key,): override for key, override in (overrides or {}).items()}
        self._version = version
        self.is_stacked = False  # whether an observation holds several frames already
        self._sizes = {"vector": 0, "flags": 0}
        self._images: list[tuple[str, Any, tuple[int, ...]]] = []
        self._leaves: list[tuple[tuple[Any, ...], Callable[[Any, Any], None]]] = []  # (keys to a leaf, its writer)
        self._add(space, ())
        flat = [(name, "f4" if name == "vector" else "u1", (size,)) for name, size in self._sizes.items() if size]
        sizes = [np.dtype(kind).itemsize * math.prod(shape) for _, kind, shape in flat + self._images]
        if not 0 < sum(sizes) <= MAX_OBSERVATION_BYTES:
            raise InputError(f"an observation of {space} takes {sum(sizes):,} bytes: the limits are 1 byte and 4 MiB")
        self.dtype = np.dtype(flat + self._images, align=True)

    def _claim(self, part: str, size: int) -> slice:
        self._sizes[part] += size
        return slice(self._sizes[part] - size, self._sizes[part])

    def _add(self, space: spaces.Space, keys: tuple[Any, ...]) -> None:
        if isinstance(space, spaces.Dict | spaces.Tuple):
            inner: dict[Any, Any] = dict(space.spaces if isinstance(space, spaces.Dict) else enumerate(space.spaces))
            for key, member in inner.items():
                override = self._overrides.get((*keys, key), LeafOverride(member))
                self._add(override.space, (*keys, key))
                if override.convert:
                    self._convert_last_leaf(override.convert)
        elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
            self._leaves.append((keys, self._one_hot(np.asarray(counts, int), np.asarray(space.start, int))))
        elif isinstance(space, spaces.Box | spaces.MultiBinary):
            self._leaves.append((keys, self._numbers(space)))
        elif isinstance(space, spaces.Text) or is_mission(space):
            self._leaves.append((keys, self._words()))
        else:
            raise InputError(f"observations of {space} have no fixed size: wrap the environment to pad them")

    def _convert_last_leaf(self, convert: Callable[[Any], Any]) -> None:
        keys, write = self._leaves[-1]
        self._leaves[-1] = keys, lambda value, record: write(convert(value), record)

    def _one_hot(self, counts: Array, starts: Array) -> Callable[[Any, Any], None]:
        span = self._claim("flags", int(counts.sum()))
        firsts = counts.cumsum().reshape(counts.shape) - counts

        def write(value: Any, record: Any) -> None:
            codes = np.reshape(value, counts.shape) - starts
            if ((codes < 0) | (codes >= counts) | (codes % 1 != 0)).any():
                raise ValueError(f"{value} is not among its choices")
            flags = record["flags"][span]
            flags[:] = 0
            flags[firsts + codes.astype(int)] = 1

        return write

    def _words(self) -> Callable[[Any, Any], None]:
        span = self._claim("flags", _WORD_FLAGS)

        def write(text: Any, record: Any) -> None:
            record["flags"][span] = 0
            record["flags"][span][_word_codes(str(text))] = 1

        return write

    def _numbers(self, space: Any) -> Callable[[Any, Any], None]:
        shape, axes, span = space.shape, _image_axes(space.shape, self._version), slice(None)
        factor = math.ceil(math.sqrt(shape[axes[-2]] * shape[axes[-1]] / MOST_PIXELS)) if axes else 1
        if axes:
            part = f"image_{len(self._images) + 1}".removesuffix("_1")
            *channels, height, width = (shape[axis] for axis in axes)
            kind = "u1" if space.dtype in (np.uint8, np.bool_) else "f4"
            self._images.append((part, kind, (math.prod(channels), -(-height // factor), -(-width // factor))))
            self.is_stacked |= len(shape) == 4
        else:
            part = "flags" if isinstance(space, spaces.MultiBinary) else "vector"
            span = self._claim(part, math.prod(shape))

        def write(value: Any, record: Any) -> None:
            value, target = np.asarray(value), record[part][span]
            if value.shape != shape and not value.size == 1 == target.size:
                raise ValueError(f"its shape is {value.shape}, not {shape}")
            if target.dtype == np.uint8 != value.dtype and (value != value.astype(np.uint8)).any():
                raise ValueError("it holds more than whole numbers from 0 to 255")
            value = value.transpose(axes) if axes else value
            target[:] = (_shrink(value, factor) if factor > 1 else value).reshape(target.shape)

        return write

    def require_finite(self, records: Array, source: str) -> None:
        for part in self.dtype.names or ():
            if self.dtype[part].base.kind == "f" and not np.isfinite(records[part]).all():
                raise InputError(f"{source}'s observation holds NaN or an infinity")

    def write(self, observation: Any, record: Any) -> None:
        """Fill one element of an array of `dtype`."""
        for keys, write in self._leaves:
            try:
                value = observation
                for key in keys:
                    value = value[key]
                write(value, record)
            except (LookupError, TypeError, ValueError) as error:
                place, cause = "".join(f"[{key!r}]" for key in keys), f"{type(error).__name__}: {error}"
                raise InputError(f"observation{place} does not fit the observation_space ({cause})") from None
