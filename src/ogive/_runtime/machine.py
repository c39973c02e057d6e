"""What this process may use of the machine: cores, memory and a folder for caches."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil
from platformdirs import user_cache_path


def cores() -> int:
    """Those that it may run on, or a container's quota if that is less."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with suppress(OSError, ValueError):  # The quota may read "max".
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        count = min(count or 1, math.ceil(quota / period))
    return count or 1


@cache
def memory() -> int:
    """In bytes: the least of the machine's, a container's limit and `ulimit -v`."""
    sizes = [psutil.virtual_memory().total]
    with suppress(OSError, ValueError):  # It may read "max".
        sizes.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    if hasattr(psutil, "RLIMIT_AS"):
        sizes.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return min(size for size in sizes if size > 0)


def cache_folder() -> Path:
    """The folder named by OGIVE_CACHE, or else the platform's usual one. It may not exist yet."""
    chosen = os.environ.get("OGIVE_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else user_cache_path("ogive", False)
