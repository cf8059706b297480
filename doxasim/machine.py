"""The cores and memory that this process may use. A container or a Slurm job often has fewer than the machine."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_PROC = Path("/proc/self")
# For cgroup v2 and v1: the file with the limit, the file with the use, and the prefix of totals in memory.stat.
_MEMORY_FILES = ("memory.max", "memory.current", ""), ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_")
# For cgroup v2 and v1: the files that hold a quota of CPU time and its period.
_CPU_FILES = ("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us")


def cores() -> int:
    """Return the number of cores that this process may keep busy."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, _slurm("CPUS_PER_TASK") or _slurm("CPUS_ON_NODE") or allowed, *_cgroup_cores())


def memory() -> int:
    """Return the bytes that this process may still use. Cached files count as free, since the system can drop them."""
    return max(0, min([psutil.virtual_memory().available, *_cgroup_memory(), *_slurm_memory()]))


def _slurm(name: str) -> int:
    """Read one of Slurm's numbers, or return 0 if it is not set. To Slurm too, 0 means no limit."""
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0


def _slurm_memory() -> Iterator[int]:
    """Yield what this process leaves of its job's memory on this node. Not every cluster enforces that by a cgroup."""
    if mebibytes := _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * _slurm("CPUS_ON_NODE"):
        used = psutil.Process().memory_info()
        yield mebibytes * 2**20 - (used.rss - getattr(used, "shared", 0))


def _cgroup_cores() -> Iterator[int]:
    for folder in _cgroups("cpu"):
        for names in _CPU_FILES:
            # Without a limit, the file is missing, or the quota is "max" or -1.
            with suppress(OSError, ValueError):
                quota, period = (int(word) for name in names for word in (folder / name).read_text().split())
                if quota > 0:
                    yield math.ceil(quota / period)


def _cgroup_memory() -> Iterator[int]:
    for folder in _cgroups("memory"):
        for limit, use, prefix in _MEMORY_FILES:
            with suppress(OSError, ValueError):
                free = int((folder / limit).read_text()) - int((folder / use).read_text())
                counts = dict(line.split() for line in _lines(folder / "memory.stat"))
                yield free + sum(int(counts.get(f"{prefix}{kind}_file", 0)) for kind in ("active", "inactive"))


def _cgroups(controller: str) -> Iterator[Path]:
    """Yield the folders of this process's cgroup and of those around it, whose limits all apply."""
    memberships = [line.split(":", 2) for line in _lines(_PROC / "cgroup")]
    own = {name: Path(path) for _, names, path in memberships for name in names.split(",")}
    for line in _lines(_PROC / "mountinfo"):
        if " - cgroup" not in line:
            continue
        _, _, _, root, mount, *_, version, _, options = line.split(" ")
        # In v2, all controllers share one tree, which is listed without a name.
        name = "" if version == "cgroup2" else controller
        # A container may see only the part of the tree below `root`.
        if name in own and name in ("", *options.split(",")) and own[name].is_relative_to(root):
            inner = own[name].relative_to(root)
            yield from (mount / level for level in (inner, *inner.parents))


def _lines(path: Path) -> list[str]:
    try:
        return os.fsdecode(path.read_bytes()).splitlines()
    except OSError:
        return []
