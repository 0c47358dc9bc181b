"""Installs and runs one build of `benchmark_model` on a target, and finds out what it can do there."""

from collections.abc import Callable
from pathlib import Path

from litepick.backends import backend_for, delegates_on
from litepick.backends.backend import Backend, Flags
from litepick.config.delegate import DelegateSettings
from litepick.config.target import TargetSettings
from litepick.core.errors import TargetError
from litepick.core.files import sha256
from litepick.core.worker import describe_exit, is_accident
from litepick.records.measurement import Device
from litepick.targets.bench import CandidateFailed, LinkDropped
from litepick.targets.benchmark_model.flags import as_words, delegate_flags, flags_in_help
from litepick.targets.benchmark_model.log import Log
from litepick.targets.connections.base import COMMAND_S, TimedOut
from litepick.targets.connections.store import Store
from litepick.targets.machine import Machine

_HASH = '{ sha256sum <"$1" || shasum -a 256 <"$1"; } 2>/dev/null; true'
# Qualcomm's DSP loads its half of the runtime from the second path.
_WITH_LIBRARIES = 'export LD_LIBRARY_PATH="$0${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" ADSP_LIBRARY_PATH="$0"; exec "$@"'


class Tool:
    def __init__(self, store: Store, program: str) -> None:
        self._store = store
        self._program = program
        answer = store.run([program, "--help"], COMMAND_S)
        self.flags = flags_in_help(answer.text)
        if "graph" not in self.flags:
            raise TargetError(
                f"benchmark_model does not start on the target: {answer.last_line}. "
                "Check that it is a build for that system and processor."
            )

    def run(self, flags: Flags, timeout_s: float, libraries: str | None = None) -> tuple[Log, int]:
        """Runs the tool, and returns its log and exit code.

        `libraries` is a folder of shared libraries on the target.
        """
        # The tool would ignore a flag that it does not know, and so time something other than the candidate.
        if lacking := self.lacking(flags):
            raise CandidateFailed("unavailable", lacking)
        search = ["sh", "-c", _WITH_LIBRARIES, libraries] if libraries else []
        try:
            answer = self._store.run([*search, self._program, *as_words(flags)], timeout_s)
        except TimedOut as error:
            raise CandidateFailed("timed_out", str(error)) from error
        return Log(answer.text), answer.exit_code

    def survey(self, device: Device) -> Device:
        """Returns `device` with the delegates that can be tried there, and the reasons why the others cannot."""
        delegates, missing, accelerators = [], {}, []
        for backend in map(backend_for, delegates_on(device.platform)):
            if not backend.runs("tflite") or backend.needs_compiled_file:
                continue
            defaults = DelegateSettings().combinations(backend.name)[0]
            why = backend.tool_cannot_try(device) or self.lacking(delegate_flags(backend.name, defaults))
            if not why and backend.tool_listing_flags and not (accelerators := self._accelerators(backend)):
                why = f"{backend.title} lists no accelerator but the CPU"
            if why:
                missing[backend.name] = why
            else:
                delegates.append(backend.name)
        fields = {"delegates": delegates, "missing": missing, "nnapi_accelerators": accelerators}
        return device.model_copy(update=fields)

    def lacking(self, flags: Flags) -> str | None:
        """Returns a message that names the first flag that this build lacks, or None if it has them all."""
        unknown = next((name for name in flags if name not in self.flags), None)
        return unknown and f"this build of benchmark_model has no --{unknown}"

    def _accelerators(self, backend: Backend) -> list[str]:
        try:
            # The tool prints the list of accelerators before it looks for the model, so no real model is needed.
            log, exit_code = self.run(
                {**backend.tool_listing_flags, "graph": self._store.scratch("no-model")}, COMMAND_S
            )
        except CandidateFailed:  # a driver that hangs when asked its name
            return []
        if is_accident(exit_code):
            # Raising this makes the caller ask again, instead of concluding that there are no accelerators.
            raise LinkDropped(describe_exit(exit_code))
        return backend.hardware_in(log)


def install(machine: Machine, settings: TargetSettings, official: Callable[[], Path]) -> tuple[Tool, str]:
    """Returns the tool and its hash. It is the build that the settings name, or else the official one."""
    if settings.installed_benchmark_model:
        program = machine.connection.absolute(settings.installed_benchmark_model)
        return Tool(machine.store, program), machine.connection.shell(_HASH, program).partition(" ")[0]
    if settings.benchmark_model is None:
        file = official()
    elif not (file := Path(settings.benchmark_model).expanduser()).is_file():
        raise TargetError(f"There is no file {settings.benchmark_model}. Correct `benchmark_model`.")
    digest = sha256(file)
    return Tool(machine.store, "./" + machine.store.put(file, digest)), digest
