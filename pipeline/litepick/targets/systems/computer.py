"""Describes a Linux machine or a Mac."""

from litepick.core.errors import TargetError
from litepick.records.measurement import Device
from litepick.targets.bench import Conditions
from litepick.targets.connections.base import Connection

_COMMON_COMMANDS = {"abi": "uname -m", "cores": "nproc || getconf _NPROCESSORS_ONLN"}
_COMMANDS_BY_KERNEL = {
    "Linux": {
        "os_version": "uname -r",
        "model": "tr -d '\\000' </proc/device-tree/model",
        "soc_model": "sed -n 's/^model name[^:]*: //p' /proc/cpuinfo | head -n 1",
    },
    "Darwin": {
        "os_version": "sw_vers -productVersion",
        "model": "/usr/sbin/sysctl -n hw.model",
        "soc_model": "/usr/sbin/sysctl -n machdep.cpu.brand_string",
    },
}


def describe(connection: Connection) -> Device:
    kernel = connection.shell("uname -s")
    if kernel not in _COMMANDS_BY_KERNEL:
        raise TargetError(f"The target runs {kernel}, not Linux or macOS. For that, use runner: command.")
    known = {"platform": "macos", "manufacturer": "Apple"} if kernel == "Darwin" else {"platform": "linux"}
    return Device.model_validate(known | _ask(connection, _COMMON_COMMANDS | _COMMANDS_BY_KERNEL[kernel]))


def conditions(connection: Connection) -> Conditions:
    """Reads the battery level and, on a board, the first thermal zone.

    A PC's temperature swings too fast to show when it is cool, and reading a Mac's needs root.
    """
    questions = {
        "millidegrees": "test -e /proc/device-tree && cat /sys/class/thermal/thermal_zone0/temp",
        "percent": "cat /sys/class/power_supply/BAT0/capacity",
    }
    numbers = {key: int(value) for key, value in _ask(connection, questions).items() if value.isdecimal()}
    return Conditions.plausible([numbers.get("millidegrees", 0) / 1000], numbers.get("percent"))


def _ask(connection: Connection, commands: dict[str, str]) -> dict[str, str]:
    """Runs all the commands in one call, and returns the output of each that prints anything."""
    printed = connection.shell("; ".join(f'echo "{key}=$({command})"' for key, command in commands.items()))
    pairs = (line.partition("=") for line in printed.splitlines())
    return {key: value.strip() for key, _, value in pairs if key in commands and value.strip()}
