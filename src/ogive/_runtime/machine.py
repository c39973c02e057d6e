"""What this process may use of the machine."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def memory() -> int:
    """In bytes: the least of the machine's, a container's limit and `ulimit -v`."""
    sizes = [psutil.virtual_memory().total]
    with suppress(OSError, ValueError):  # It may read "max".
        sizes.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    if hasattr(psutil, "RLIMIT_AS"):
        sizes.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return min(size for size in sizes if size > 0)
