"""Describes this machine, as far as that bears on timings."""

import platform
import re
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from litepick.core.cores import usable_cores
from litepick.records.measurement import Device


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


def _linux_processor() -> str | None:
    with suppress(OSError):
        if match := re.search(r"^(?:model name|Model|CPU part)\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.M):
            return " ".join(match[1].split())
    return None


def _apple_processor() -> str | None:
    command = ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip() or None
