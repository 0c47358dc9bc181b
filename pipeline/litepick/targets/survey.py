"""Writes the text of `litepick devices`: which targets answer, what they can run, and what is missing."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from threading import Lock

from litepick.config.target import TargetSettings
from litepick.core.errors import LitepickError
from litepick.core.redact import redact
from litepick.records.measurement import Device
from litepick.targets.bench import Conditions, TargetAbsent
from litepick.targets.field_folder import record_files
from litepick.targets.lock import DeviceBusy, exclusive_use
from litepick.targets.runners import bench_for

_MAX_THREADS = 16


def describe_targets(targets: dict[str, TargetSettings], runtime: str | None = None) -> str:
    """Describes each target, without running a model, downloading anything or disturbing a busy device.

    Targets are asked in parallel, since it takes a while to give up on an absent one. `runtime` is as in `bench_for`.
    """
    with ThreadPoolExecutor(_MAX_THREADS) as pool:
        blocks = pool.map(partial(_describe, {}, runtime), targets, targets.values())
        return redact("\n\n".join(blocks)) or "There are no targets. Add a file to conf/target/."


def _describe(device_locks: dict[str, Lock], runtime: str | None, name: str, settings: TargetSettings) -> str:
    """Describes one target.

    `device_locks` makes two targets on one device take turns, so that neither reports the device as busy because of the
    other.
    """
    title = f"{name} ({settings.runner}{', optional' if settings.optional else ''})"
    try:
        if settings.records:
            return f"{title}: ready\n  {len(record_files(settings.records_folder)):,} files in {settings.records}"
        bench = bench_for(name, settings, download=False, runtime=runtime)
        identity = bench.identify()
        with device_locks.setdefault(identity, Lock()), exclusive_use(name, identity, wait=False), closing(bench):
            rows = _rows(bench.open(), bench.conditions())
    except DeviceBusy as error:
        return f"{title}: busy\n  {error}"
    except TargetAbsent as error:
        return f"{title}: not reachable\n  {error}"
    except LitepickError as error:
        return f"{title}: not usable\n  {error}"
    return "\n".join([f"{title}: ready", *(f"  {label:<13}{value}" for label, value in rows if value)])


def _rows(device: Device, conditions: Conditions) -> list[tuple[str, str | None]]:
    api = device.api_level and f"API {device.api_level}"
    temperature, battery = conditions.temperature_c, conditions.battery_percent
    now = (
        None if temperature is None else f"{temperature:.1f} °C",
        None if battery is None else f"battery {battery:.0f}%",
    )
    return [
        ("device", _join(device.manufacturer, device.model, device.emulator and "an emulator, which is never timed")),
        ("system", _join(f"{device.platform} {device.os_version or ''}".strip(), api, device.abi)),
        ("processor", _join(device.soc_model, device.cores and f"{device.cores} cores")),
        ("GPU", _join(device.gpu, device.software_gpu and "in software")),
        ("OpenCL", "hidden from apps, so the GPU is measured on OpenGL" if device.opencl_for_apps is False else None),
        ("accelerators", _join(*device.nnapi_accelerators)),
        ("now", _join(*now)),
        ("runtime", _join(device.runtime, device.runtime_release)),
        ("delegates", _join(*device.delegates) or ("none" if device.missing else "not known yet")),
        *(("missing", f"{delegate}: {why}") for delegate, why in device.missing.items()),
    ]


def _join(*parts: object) -> str:
    return ", ".join(str(part) for part in parts if part)
