"""Describes this machine, as far as that bears on timings."""

import math
import os
import platform
import re
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from litepick.records.measurement import Device

# A container's share of the processors, as "quota period": cgroup version 2, then version 1.
_CPU_QUOTAS = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])


def describe_machine() -> Device:
    apple = sys.platform == "darwin"
    return Device(
        platform="macos" if apple else "linux",
        soc_model=_apple_processor() if apple else _linux_processor(),
        os_version=platform.mac_ver()[0] if apple else platform.release(),
        abi=platform.machine(),
        cores=usable_cores(),
        in_process=True,
        runtime=f"ai-edge-litert {version('ai-edge-litert')}",
    )


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """Returns the number of cores within the CPU quota.

    A container sees all of its host's cores, but threads beyond its quota only stall.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for files in _CPU_QUOTAS:
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((cgroup / file).read_text() for file in files).split())
            if quota > 0:
                return min(cores, math.ceil(quota / period))
    return cores


def _linux_processor() -> str | None:
    with suppress(OSError):
        if match := re.search(r"^(?:model name|Model|CPU part)\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.M):
            return " ".join(match[1].split())
    return None


def _apple_processor() -> str | None:
    command = ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip() or None
