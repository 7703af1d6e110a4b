"""Tell slow work from a hang, by sampling a thread's call stack."""

import sys
import traceback
from pathlib import Path
from types import FrameType

from lightsearch.config.code import is_installed

# A call to one of these may take long, as a backward pass or a compilation does, but it ends.
_COMPUTE_PACKAGES = ("torch", "transformers", "peft", "numba")


def _get_package_name(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _is_user_frame(frame: FrameType) -> bool:
    file_name = frame.f_globals.get("__file__")
    if file_name is None:  # a notebook's code, or a library's generated code
        return _get_package_name(frame) == "__main__"
    return not is_installed(Path(file_name).resolve())


def sample_activity(thread_id: int) -> object:
    """Return a value that stays equal only while the thread remains in one call out of lightsearch.

    Many slow calls, such as one step of each environment, are therefore not taken for a hang.
    """
    callees: list[FrameType] = []  # innermost first
    for frame, _ in traceback.walk_stack(sys._current_frames()[thread_id]):
        if _get_package_name(frame) != "lightsearch":
            callees.append(frame)
        elif not callees:  # native code, which may be the user's compiled game
            return frame, frame.f_lasti
        elif _get_package_name(callees[-1]) in _COMPUTE_PACKAGES and not any(map(_is_user_frame, callees)):
            return object()
        else:
            return callees[-1]
    return None
