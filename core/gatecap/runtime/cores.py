"""How many cores this process may use."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_CGROUPS, _OWN_CGROUP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def core_count(threads: int = 0) -> int:
    """`threads` if it is set, and else the cores that affinity and a container's limit leave."""
    # joblib counts these too, but importing it would slow every start by a third of a second.
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return threads or min([cores or 1, *_quotas()])


def onnx_threads(threads: int = 0) -> int:
    """ONNX Runtime's own choice, 0, is the host's physical cores: right only without a limit."""
    cores = core_count(threads)
    return cores if threads or cores != os.cpu_count() else 0


def _quotas() -> Iterator[int]:
    """The CPU limits of this process's cgroup and those above it, in whole cores."""
    sources = [[_CGROUPS / "cpu/cpu.cfs_quota_us", _CGROUPS / "cpu/cpu.cfs_period_us"]]  # version 1
    with suppress(OSError):
        own = Path(_OWN_CGROUP.read_text().partition("0::/")[2].strip())
        sources += [[_CGROUPS / group / "cpu.max"] for group in (own, *own.parents)]
    for files in sources:
        with suppress(OSError, ValueError):  # no such controller, or "max"
            quota, period = (int(number) for file in files for number in file.read_text().split())
            if quota > 0:
                yield math.ceil(quota / period)
