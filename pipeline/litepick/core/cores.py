"""Says how many of the machine's cores this process can keep busy."""

import math
import os
from contextlib import suppress
from pathlib import Path

CORES_VARIABLE = "LITEPICK_WORKER_CORES"  # set by a `WorkerPool`, whose workers share the cores
# A container's share of the processors, as "quota period": cgroup version 2, then version 1.
_CPU_QUOTAS = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """Returns the number of cores within the CPU quota.

    A container sees all of its host's cores, but threads beyond its quota only stall.
    """
    if share := os.environ.get(CORES_VARIABLE):
        return int(share)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for files in _CPU_QUOTAS:
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((cgroup / file).read_text() for file in files).split())
            if quota > 0:
                return min(cores, math.ceil(quota / period))
    return cores
