"""Lock a run's output directory, and follow it if it is renamed."""

import os
import re
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

import filelock

from lightsearch.errors import InputError, LightsearchError

if sys.platform != "win32":
    import fcntl

LOCK_FILE = ".lock"


class DirectoryLockedError(InputError):
    """Another process holds the lock of an output directory."""


def _is_same_file(path: Path, descriptor: int) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(descriptor))
    except OSError:
        return False


def find_descriptor_path(descriptor: int) -> Path | None:
    """Return the current path of an open file or directory, or None if it was deleted or the system cannot tell."""
    try:
        if sys.platform == "darwin":
            name = os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
        else:
            name = os.readlink(f"/proc/self/fd/{descriptor}")
    except OSError:
        return None
    return Path(name) if _is_same_file(Path(name), descriptor) else None


class OutputDirectory:
    """A directory that this process has locked. The system releases the lock when the process dies.

    It is identified by a file descriptor, since its name may pass to another run. Windows needs none: it refuses to
    rename a directory that holds an open file. Write through `write_path`, and show `path` to the user.
    """

    def __init__(self, path: Path) -> None:
        self._original_path = path
        self._descriptor: int | None = None
        self._descriptor_path: Path | None = None
        with ExitStack() as stack:
            try:
                self._open(stack)
                stack.enter_context(filelock.FileLock(self.write_path / LOCK_FILE).acquire(timeout=0))
            except filelock.Timeout, BlockingIOError:
                raise DirectoryLockedError(f"output directory {path} is locked by another process") from None
            except OSError as error:
                self._replace_descriptor_path(error)
                raise
            self._release = stack.pop_all().close

    def _open(self, stack: ExitStack) -> None:
        if sys.platform == "win32":
            return
        self._descriptor = os.open(self._original_path, os.O_RDONLY | os.O_DIRECTORY)
        stack.callback(os.close, self._descriptor)
        descriptor_path = Path(f"/proc/self/fd/{self._descriptor}")
        if _is_same_file(descriptor_path, self._descriptor):
            self._descriptor_path = descriptor_path
        # This lock still holds if the lock file is deleted. Network file systems support only the lock file.
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise
        except OSError:
            return
        stack.callback(fcntl.flock, self._descriptor, fcntl.LOCK_UN)  # a forked child may outlive the run

    def _find_path(self) -> Path | None:
        if self._descriptor is None or _is_same_file(self._original_path, self._descriptor):
            return self._original_path
        return find_descriptor_path(self._descriptor)

    def exists(self) -> bool:
        return self._find_path() is not None

    @property
    def path(self) -> Path:
        """The current path: the original one, unless the directory has been renamed."""
        return self._find_path() or self._original_path

    @property
    def write_path(self) -> Path:
        """A path that leads to this directory and no other. On Linux it stays valid across a rename."""
        current_path = self._find_path()
        if current_path is None:
            raise LightsearchError(
                f"output directory {self._original_path} was deleted or moved to another file system during the run"
            )
        return self._descriptor_path or current_path

    def __fspath__(self) -> str:
        return str(self.write_path)

    def _replace_descriptor_path(self, error: BaseException | None) -> None:
        """Make the error name `path` where it names the path in /proc."""
        if self._descriptor_path is None:
            return

        def replace(value: object) -> object:
            if not isinstance(value, str | Path):
                return value
            return re.sub(rf"{self._descriptor_path}\b", lambda _: str(self.path), str(value))

        if isinstance(error, LightsearchError | OSError):
            error.args = tuple(map(replace, error.args))
        if isinstance(error, OSError) and error.filename:
            error.filename = replace(error.filename)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        self._replace_descriptor_path(error)
        with suppress(FileNotFoundError):
            self._release()
