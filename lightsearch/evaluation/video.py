"""One episode of an agent, as a GIF or a video."""

import importlib.util
import itertools
import os
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

import imageio.v2 as imageio

from lightsearch.agent import EnvironmentAgent
from lightsearch.errors import InputError
from lightsearch.evaluation.episodes import EpisodeResults, episode_steps
from lightsearch.evaluation.players import SearchPlayer
from lightsearch.extras import create_missing_extra_error

MOST_GIF_STEPS = 2000  # a GIF is put together in memory
_COMMENT = "recorded by lightsearch"  # in a video's metadata: only such a file may be replaced
_METADATA_BYTE_COUNT = 2**16  # a GIF has its comment at the start, and an MP4 file at the end


def _require_replaceable(path: Path) -> None:
    if not os.path.lexists(path):
        return
    if path.is_file() and not path.is_symlink():
        with path.open("rb") as file:
            head = file.read(_METADATA_BYTE_COUNT)
            file.seek(max(path.stat().st_size - _METADATA_BYTE_COUNT, 0))
            tail = file.read()
        is_video = head.startswith(b"GIF8") or head[4:8] == b"ftyp"
        if is_video and _COMMENT.encode() in head + tail:
            return
    raise InputError(f"{path} exists, and is not a video that lightsearch recorded: choose another video=")


def _writer(path: Path, frames_per_second: float) -> Any:
    if path.suffix.lower() == ".gif":
        duration = max(1000 / frames_per_second, 20)  # viewers allow no faster
        return imageio.get_writer(path, duration=duration, loop=0, comment=_COMMENT)
    options = ["-metadata", f"comment={_COMMENT}"]
    return imageio.get_writer(
        path, fps=frames_per_second, macro_block_size=2, ffmpeg_log_level="error", output_params=options
    )


def record(
    agent: EnvironmentAgent, path: Path, seed: int, simulations: int | None, steps: int | None
) -> dict[str, Any]:
    """Write up to `steps` steps to a .gif or .mp4 file, which appears only once it is whole."""
    if (kind := path.suffix.lower()) not in (".gif", ".mp4"):
        raise InputError(f"video={path} must end in .gif or .mp4")
    if kind == ".mp4" and not importlib.util.find_spec("imageio_ffmpeg"):
        raise create_missing_extra_error("video", "writing an .mp4 file")
    _require_replaceable(path)
    steps = steps or (MOST_GIF_STEPS if kind == ".gif" else None)
    player = SearchPlayer(agent.policy, agent.model, simulations)
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(agent.environments(render=True)) as shown, tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        pauses = episode_steps(shown, player, 1, seed, EpisodeResults())
        next(pauses)
        first, draft = shown.render(), Path(scratch) / f"draft{kind}"
        with _writer(draft, shown.frames_per_second) as writer:
            writer.append_data(first)
            for _ in itertools.islice(pauses, steps):
                writer.append_data(shown.render())
        _require_replaceable(path)
        draft.replace(path)
    outcome = {"return": float(shown.scores[0]), "steps": int(shown.lengths[0]), "finished": bool(shown.over[0])}
    return {"video": str(path), "seed": seed} | outcome
