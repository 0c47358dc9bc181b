"""conf/target/: a machine to measure on, and how to reach it."""

import shlex
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, NonNegativeFloat, PositiveFloat, field_validator, model_validator

from litepick.config.base import Caseless, Settings
from litepick.config.runtime import Runtime

OFFICIAL_DOWNLOADS = (
    "https://storage.googleapis.com/tensorflow-nightly-public/prod/tensorflow/release/lite/tools/nightly/latest"
)

RunnerName = Literal["local", "adb", "ssh", "command", "app", "field"]

_BENCHMARK_MODEL_SETTINGS = ("benchmark_model", "installed_benchmark_model", "folder")
_SETTINGS_OF: dict[RunnerName, tuple[str, ...]] = {
    "local": ("gpu", "python", *_BENCHMARK_MODEL_SETTINGS),
    "adb": ("serial", "runtime", "libraries", "download_from", *_BENCHMARK_MODEL_SETTINGS),
    "ssh": ("host", "ssh_config", "python", "download_from", *_BENCHMARK_MODEL_SETTINGS),
    "command": ("command", "watch", "wait_s"),
    "app": ("command", "watch", "wait_s", "folder", "results", "launch_s", "serial"),
    "field": ("records",),
}

# YAML reads a bare `off` as false, and a bare `on` as true.
_OnOrOff = BeforeValidator(lambda value: ("auto" if value else "off") if isinstance(value, bool) else value)
_ShellWords = BeforeValidator(lambda value: shlex.split(value) if isinstance(value, str) else value)
_OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)


class TargetSettings(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)  # some serials are all digits

    runner: Annotated[RunnerName, Caseless] = "local"
    optional: bool = False

    benchmark_model: str | None = None  # the tool's path on this machine, from which it is copied to the target
    installed_benchmark_model: str | None = None  # the tool's path on the target, if it is already there
    download_from: str = OFFICIAL_DOWNLOADS  # used if neither of the two paths above is given
    runtime: Runtime | None = None  # the release that the tool was built from
    libraries: Annotated[list[str], _OneOrMore] = []  # local folders with the libraries that LiteRT 2's tool needs
    folder: str | None = None  # where litepick's files go on the target; for `app`, the folder of the app's tests
    python: str | None = None  # on a Mac, a Python that has coremltools

    gpu: Annotated[Literal["auto", "software", "off"], Caseless, _OnOrOff] = "auto"
    serial: str | None = None
    host: str | None = None
    ssh_config: str | None = None

    command: Annotated[list[str], _ShellWords] = []
    watch: Annotated[list[str], _OneOrMore] = []  # the target is measured again when one of these files changes
    wait_s: NonNegativeFloat = 600  # time allowed beyond a job's own limits, such as for a device farm's queue
    results: str | None = None  # a folder in which the app's test command leaves the result
    launch_s: PositiveFloat = 1800  # the app's test starts no task that could end later than this

    records: str | None = None  # a folder of the records that `tune` returned on users' devices

    @field_validator("host")
    @classmethod
    def _refuse_ssh_options(cls, host: str | None) -> str | None:
        if host is not None and (host.startswith("-") or len(host.split()) != 1):
            raise ValueError("give a name from your ssh config, or user@host. Options belong in the ssh config.")
        if host is not None and ":" in host.removeprefix("ssh://").rpartition("@")[0]:
            raise ValueError("ssh takes no password here. Give user@host, and set up a key.")
        return host

    @field_validator("download_from")
    @classmethod
    def _require_a_web_address(cls, address: str) -> str:
        if not address.startswith(("https://", "http://")):
            raise ValueError("give an address that starts with https://. For a file, set `benchmark_model`.")
        return address

    @model_validator(mode="after")
    def _check_settings_of_runner(self) -> Self:
        changed: dict[str, Any] = self.model_dump(exclude_defaults=True, exclude={"runner", "optional"})
        for key in changed:
            if key not in _SETTINGS_OF[self.runner]:
                owners = " or ".join(runner for runner, keys in _SETTINGS_OF.items() if key in keys)
                raise ValueError(f"the {self.runner} runner has no setting {key!r}. It is for runner: {owners}.")
        if self.runner == "ssh" and not self.host:
            raise ValueError("the ssh runner needs `host`: a name from your ssh config, or user@host.")
        if self.runner == "command" and not self.command:
            raise ValueError("the command runner needs `command`: the program to run, with its arguments.")
        if self.runner == "app" and not (self.command and self.folder):
            raise ValueError("the app runner needs `command` and `folder`. `litepick app` writes such a target.")
        if self.runner == "field" and not self.records:
            raise ValueError("the field runner needs `records`: the folder that holds what `tune` returned.")
        if self.benchmark_model and self.installed_benchmark_model:
            raise ValueError("give benchmark_model or installed_benchmark_model, not both.")
        if self.runtime and self.uses_the_nightly:
            raise ValueError("`runtime` describes a build of your own. Name it in `benchmark_model`.")
        return self

    @property
    def names_a_benchmark_model(self) -> bool:
        return bool(self.benchmark_model or self.installed_benchmark_model)

    @property
    def uses_the_nightly(self) -> bool:
        return not self.names_a_benchmark_model and self.download_from == OFFICIAL_DOWNLOADS

    def watched_files(self) -> list[Path]:
        # An optional target's folder may be absent.
        records = self.records if self.records and (not self.optional or self.records_folder.exists()) else None
        named = (self.benchmark_model, *self.libraries, *self.watch, records)
        return [Path(name).expanduser() for name in named if name]

    @property
    def records_folder(self) -> Path:
        return Path(self.records or "").expanduser()
