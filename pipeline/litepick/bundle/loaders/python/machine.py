"""The machine: what kind it is, and whether its timings can be trusted at the moment."""

import os
import platform
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

_DEVICE_TREE_MODEL = Path("/proc/device-tree/model")
_CPU_INFO = Path("/proc/cpuinfo")
_SYS = Path("/sys")


def _platform_name() -> str:
    return "macos" if sys.platform == "darwin" else sys.platform


def _os_build() -> list[str]:
    """`platform.platform` tells as much, but it starts another program, which would slow every load."""
    system = os.uname()
    return [system.sysname, system.release, system.machine, *(platform.libc_ver() if sys.platform == "linux" else ())]


def _machine_model() -> str:
    """Returns a name such as `Raspberry Pi 5 Model B Rev 1.0` or `Mac14,2`. On a PC the name is empty."""
    if sys.platform == "darwin":
        return subprocess.check_output(["/usr/sbin/sysctl", "-n", "hw.model"], text=True).strip()
    return _DEVICE_TREE_MODEL.read_text().strip("\0 \n") if _DEVICE_TREE_MODEL.exists() else ""


def _processor_features() -> list[str]:
    """Returns the extensions of the instruction set that Linux lists. On a Mac the list is empty."""
    with suppress(OSError), _CPU_INFO.open() as lines:
        return next((line.split()[2:] for line in lines if line.startswith(("flags", "Features"))), [])
    return []


def _condition_holds(condition: str, wanted: Any) -> bool:
    """Tests one entry of a device class's `match` or of a step's `requires`. An unknown condition never holds."""
    if condition == "model":
        return _machine_model().casefold() in [name.casefold() for name in wanted]
    return condition == "native_api" and wanted is False


def _is_hot() -> bool:
    if sys.platform == "darwin":
        # The command prints the key and then the level, where 0 is nominal and 1 is moderate.
        return _output_words("/usr/bin/notifyutil", "-g", "com.apple.system.thermalpressurelevel")[1:] > ["1"]
    for trip_type in _SYS.glob("class/thermal/thermal_zone*/trip_point_*_type"):
        with suppress(OSError, ValueError):
            limit = int(trip_type.with_name(trip_type.name.replace("type", "temp")).read_text())
            # At a passive trip point the kernel slows the processor, while an active one only starts a fan.
            if trip_type.read_text().strip() != "active" and 0 < limit <= int(trip_type.with_name("temp").read_text()):
                return True
    return False


def _is_saving_power() -> bool:
    if sys.platform == "darwin":
        # Most Macs call the setting `lowpowermode` and some call it `powermode`. This text matches both.
        return "powermode 1" in " ".join(_output_words("/usr/bin/pmset", "-g"))
    with suppress(OSError):
        return (_SYS / "firmware/acpi/platform_profile").read_text().strip() == "low-power"
    return False


def _memory_mb() -> float:
    """Returns the resident memory of the whole process."""
    with suppress(OSError):
        resident_pages = int(Path("/proc/self/statm").read_text().split()[1])
        return resident_pages * os.sysconf("SC_PAGE_SIZE") / 2**20
    resident_kb = sum(map(int, _output_words("/bin/ps", "-o", "rss=", "-p", str(os.getpid()))))
    return resident_kb / 2**10


def _output_words(*command: str) -> list[str]:
    """Runs a command and returns the words that it prints. The list is empty if the command fails."""
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.check_output(command, text=True, timeout=5).split()
    return []
