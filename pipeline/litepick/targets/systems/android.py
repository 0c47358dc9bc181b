"""Describes an Android device from the output of `getprop` and `dumpsys`."""

import re

from litepick.backends.backend import OPENCL_LIBRARIES
from litepick.core.errors import TargetError
from litepick.records.measurement import FIRST_API_WITH_SOC_MODEL, Device
from litepick.targets.bench import Conditions
from litepick.targets.connections.base import Connection

_EMULATED_HARDWARE = {"goldfish", "ranchu", "vbox86", "cutf_cvm"}
_SOFTWARE_GPU = re.compile(r"SwiftShader|llvmpipe|Android Emulator", re.IGNORECASE)
_SKIN, _BATTERY = 3, 2  # Android's sensor types
# Some phones ship Android's sample thermal service, whose sensor has this name and never changes.
_MOCK_SENSOR = "test temperature sensor"
_VENDOR_LIBRARIES = "/vendor/etc/public.libraries.txt"
_FIRST_API_WITH_HIDDEN_LIBRARIES = 24
# This prints the list followed by a line with `#`, or only that line if there is no list. It prints nothing if the list
# may exist but cannot be read.
_READ_LIST = 'if [ -e "$1" ]; then cat "$1" && printf "\\n#"; elif ls "${1%/*}" >/dev/null; then echo "#"; fi; true'


def describe(connection: Connection) -> Device:
    printed = connection.shell("getprop; dumpsys SurfaceFlinger | grep GLES:; grep ^processor /proc/cpuinfo; true")
    # Android reports `unknown` for a property that the maker left unset, so those are left out.
    pairs = re.findall(r"^\[([^\]]+)\]: \[(?!unknown\])(.+)\]$", printed, re.MULTILINE)
    properties: dict[str, str] = dict(pairs)
    api_level = properties.get("ro.build.version.sdk", "")
    if not api_level.isdecimal():
        raise TargetError("The device reports no Android API level. For a Linux board, use runner: ssh.")
    abi = properties.get("ro.product.cpu.abi")
    gpu = re.search(r"^GLES: [^,\n]*, (.+?), OpenGL ES", printed, re.MULTILINE)
    # Where apps can read the SoC, a device class is matched on it. The board's name would match no phone, so it is used
    # only on older versions of Android.
    apps_read_the_soc = int(api_level) >= FIRST_API_WITH_SOC_MODEL
    return Device(
        platform="android",
        emulator="1" in (properties.get("ro.kernel.qemu"), properties.get("ro.boot.qemu"))
        or properties.get("ro.hardware") in _EMULATED_HARDWARE,
        manufacturer=properties.get("ro.product.manufacturer"),
        model=properties.get("ro.product.model"),
        soc_model=properties.get("ro.soc.model")
        or (None if apps_read_the_soc else properties.get("ro.board.platform")),
        api_level=int(api_level),
        os_version=properties.get("ro.build.version.release"),
        abi=abi,
        cores=len(re.findall(r"^processor\b", printed, re.MULTILINE)) or None,
        gpu=gpu[1] if gpu else None,
        software_gpu=bool(gpu and _SOFTWARE_GPU.search(gpu[1])),
        opencl_for_apps=_apps_can_load_opencl(connection, int(api_level), abi or ""),
    )


def conditions(connection: Connection) -> Conditions:
    """Reads the battery level and the skin's temperature, or else the battery's.

    The chip's own temperature swings too fast to show when a phone is cool.
    """
    printed = connection.shell("dumpsys battery; dumpsys thermalservice; true")
    battery = {key: int(value) for key, value in re.findall(r"^ +(\w+): (-?\d+)$", printed, re.MULTILINE)}
    readings = (
        _hottest(printed, _SKIN),
        _hottest(printed, _BATTERY),
        battery.get("temperature", 0) / 10,
    )
    level = 100 * battery["level"] / (battery.get("scale") or 100) if "level" in battery else None
    return Conditions.plausible(readings, level)


def _apps_can_load_opencl(connection: Connection, api_level: int, abi: str) -> bool | None:
    """Whether OpenCL is in the list of vendor libraries that apps may load, or None if that is not known.

    A line of the list that ends in 32 or 64 applies only to apps of that width.
    """
    if api_level < _FIRST_API_WITH_HIDDEN_LIBRARIES:
        return None
    lines = [line.split() for line in connection.shell(_READ_LIST, _VENDOR_LIBRARIES).splitlines()]
    other_width = "32" if "64" in abi else "64"
    visible = {words[0] for words in lines if words and other_width not in words}
    return not visible.isdisjoint(OPENCL_LIBRARIES) if lines else None


def _hottest(printed: str, kind: int) -> float:
    # The cached temperatures above this block can be stale.
    block = re.search(r"Current temperatures from HAL:\n((?:[ \t]+.*\n?)*)", printed)
    values = re.findall(rf"mValue=(\d+\.?\d*), mType={kind}, (?!mName={_MOCK_SENSOR})", block[1] if block else "")
    return max(map(float, values), default=0)
