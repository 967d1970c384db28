"""The memory and cores that we may use, which Slurm, a container or `ulimit` can limit."""

import contextlib
import functools
import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import loky
import psutil

_MEMBERSHIPS = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")


@functools.cache
def machine_bytes() -> int:
    limits = [psutil.virtual_memory().total]
    for folder in _cgroups("memory"):
        limits += _numbers(folder / "memory.max") + _numbers(folder / "memory.limit_in_bytes")
    process = psutil.Process()
    for kind, taken in (("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")):  # ulimit -v and -d.
        if hasattr(psutil, kind) and (most := process.rlimit(getattr(psutil, kind))[0]) >= 0:
            memory = process.memory_info()
            limits.append(most - getattr(memory, taken) + memory.rss)  # Less what is only reserved.
    return min(limits)


def machine_cores() -> int:
    # loky knows the affinity mask, and so any cpuset, but only the outermost cgroup's quota.
    limits = [loky.cpu_count()]
    for folder in _cgroups("cpu"):
        match _numbers(folder / "cpu.max") or _numbers(
            folder / "cpu.cfs_quota_us", folder / "cpu.cfs_period_us"
        ):
            case [quota, period] if quota > 0:
                limits.append(math.ceil(quota / period))
    return min(limits)


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroup and of those above it, whose limits all apply.

    Slurm limits a job, and runs it in a cgroup further down. A container may see only the last.
    """
    with contextlib.suppress(OSError):
        for line in _MEMBERSHIPS.read_text(encoding="utf-8", errors="replace").splitlines():
            _, controllers, path = line.split(":", 2)
            # Version 2 has one hierarchy and lists no controllers. Version 1 has one for each.
            if not controllers or controller in controllers.split(","):
                root = _CGROUPS / controller if controllers else _CGROUPS
                own = PurePosixPath(path.lstrip("/"))
                yield from (root / group for group in (own, *own.parents))


def _numbers(*files: Path) -> list[int]:
    """Empty if a file is absent, or says "max"."""
    with contextlib.suppress(OSError, ValueError):
        return [int(word) for file in files for word in file.read_bytes().split()]
    return []
