"""How much memory this process can have."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lightsearch.errors import InputError

if sys.platform != "win32":
    import resource

_CGROUP_LIMIT_FILES = {"": "/sys/fs/cgroup{}/memory.max", "memory": "/sys/fs/cgroup/memory{}/memory.limit_in_bytes"}


class MemoryLimit(NamedTuple):
    byte_count: float
    source: str


class MemoryUsage(NamedTuple):
    """In bytes."""

    virtual: int
    resident: int


def get_memory_usage() -> MemoryUsage:
    """Return this process's usage on Linux, and zeros elsewhere."""
    try:
        page_counts = Path("/proc/self/statm").read_text().split()[:2]
    except OSError:
        return MemoryUsage(0, 0)
    return MemoryUsage(*(int(page_count) * os.sysconf("SC_PAGE_SIZE") for page_count in page_counts))


def _list_cgroup_limits() -> Iterator[int]:
    """Containers and schedulers such as Slurm set these, on this process's group or on one above it."""
    try:
        lines = Path("/proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for line in lines:
        _, controller, group = line.split(":", 2)
        if controller in _CGROUP_LIMIT_FILES:
            for ancestor in (Path(group), *Path(group).parents):
                with suppress(OSError, ValueError):  # absent, or "max"
                    yield int(Path(_CGROUP_LIMIT_FILES[controller].format(ancestor)).read_text())


def get_memory_limit() -> MemoryLimit:
    """Return the lowest limit. It does not depend on what other processes use at the moment."""
    if sys.platform == "win32":
        return MemoryLimit(float("inf"), "")
    limits = [MemoryLimit(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), "this machine has")]
    limits += [MemoryLimit(byte_count, "this process's cgroup allows") for byte_count in _list_cgroup_limits()]
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    if address_space != resource.RLIM_INFINITY:
        limits.append(MemoryLimit(address_space - get_memory_usage().virtual, "ulimit -v leaves"))
    return min(limits)


def require_memory(byte_count: float, subject: str, advice: str, limit: MemoryLimit | None = None) -> None:
    """Refuse `subject` if its `byte_count` is past `limit`, by default the current one."""
    limit = limit or get_memory_limit()
    if byte_count > limit.byte_count:
        raise InputError(
            f"{subject} needs at least {byte_count / 2**30:,.1f} GiB of memory, "
            f"but {limit.source} {limit.byte_count / 2**30:,.1f} GiB: {advice}"
        )
