"""The kinds of target. Benches are imported late, because `configure` asks only for the platforms."""

import sys
from collections.abc import Callable
from typing import NamedTuple, get_args

from litepick.config.target import RunnerName, TargetSettings
from litepick.core.errors import TargetError
from litepick.core.files import cache_folder
from litepick.records.names import Platform
from litepick.targets.bench import Bench
from litepick.targets.connections.adb import AdbConnection
from litepick.targets.connections.local import LocalConnection
from litepick.targets.connections.ssh import SshConnection
from litepick.targets.machine import Machine
from litepick.targets.systems import android, computer


class Runner(NamedTuple):
    platforms: tuple[Platform, ...]  # the platforms that its device may have
    bench: Callable[[str, TargetSettings, bool, str | None], Bench]  # takes the arguments of `bench_for`


def bench_for(name: str, settings: TargetSettings, *, download: bool = True, runtime: str | None = None) -> Bench:
    """Returns the bench for a target. It touches no device: `Bench.identify` is the first call that does.

    `download` allows the bench to fetch a tool or to launch the app's test. `runtime` is the Android app's runtime if
    that is LiteRT 2, and otherwise None.
    """
    return RUNNERS[settings.runner].bench(name, settings, download, runtime)


def _local(name: str, settings: TargetSettings, download: bool, runtime: str | None) -> Bench:
    from litepick.targets.benchmark_model.bench import BenchmarkModelBench
    from litepick.targets.coreml.bench import WithCoreMl
    from litepick.targets.litert.bench import LiteRtBench

    machine = Machine(LocalConnection(), computer, settings.folder or str(cache_folder() / "files"))
    bench = BenchmarkModelBench(machine, settings) if settings.names_a_benchmark_model else LiteRtBench(settings.gpu)
    return WithCoreMl(bench, machine, settings.python or sys.executable)


def _adb(name: str, settings: TargetSettings, download: bool, runtime: str | None) -> Bench:
    from litepick.targets.benchmark_model.bench import BenchmarkModelBench
    from litepick.targets.litert_benchmark.bench import LiteRtBenchmarkBench

    machine = Machine(AdbConnection(settings.serial), android, settings.folder or "/data/local/tmp/litepick")
    if runtime:
        return LiteRtBenchmarkBench(machine, settings, runtime, download=download)
    return BenchmarkModelBench(machine, settings, download=download)


def _ssh(name: str, settings: TargetSettings, download: bool, runtime: str | None) -> Bench:
    from litepick.targets.benchmark_model.bench import BenchmarkModelBench
    from litepick.targets.coreml.bench import WithCoreMl

    assert settings.host
    connection = SshConnection(settings.host, settings.ssh_config)
    machine = Machine(connection, computer, settings.folder or "~/.cache/litepick/files")
    return WithCoreMl(BenchmarkModelBench(machine, settings, download=download), machine, settings.python or "python3")


def _command(name: str, settings: TargetSettings, download: bool, runtime: str | None) -> Bench:
    from litepick.targets.command.bench import CommandBench

    return CommandBench(name, settings)


def _app(name: str, settings: TargetSettings, download: bool, runtime: str | None) -> Bench:
    from litepick.targets.app.bench import AppBench

    return AppBench(name, settings, compiled_model=bool(runtime), may_launch=download)


def _field(name: str, settings: TargetSettings, download: bool, runtime: str | None) -> Bench:
    raise TargetError(f"{name} is a folder of records, so nothing can be run on it.")


RUNNERS: dict[RunnerName, Runner] = {
    "local": Runner(("linux", "macos"), _local),
    "adb": Runner(("android",), _adb),
    "ssh": Runner(("linux", "macos"), _ssh),
    "command": Runner(get_args(Platform), _command),
    "app": Runner(("android", "ios"), _app),
    "field": Runner(get_args(Platform), _field),
}
