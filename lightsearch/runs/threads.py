"""How many threads torch gets for a run."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


def usable_cores() -> list[int]:
    return sorted(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


@contextmanager
def torch_threads(count: int | None, most_by_default: int = 1024) -> Iterator[int]:
    """`count`, or else as many as the CPU affinity allows."""
    import torch

    previous = torch.get_num_threads()
    torch.set_num_threads(count or min(previous, len(usable_cores()), most_by_default))
    try:
        yield torch.get_num_threads()
    finally:
        torch.set_num_threads(previous)
