"""Decides whether a log proves that a delegate ran.

The tool exits with 0 and prints plausible timings even when the delegate did not run.
"""

import math

from litepick.backends import DEFAULT_CPU, all_backends, backend_for
from litepick.core.redact import redact
from litepick.core.worker import describe_exit, is_accident
from litepick.records.coverage import GpuBackend
from litepick.records.measurement import Round
from litepick.records.names import Delegate
from litepick.targets.bench import CandidateFailed
from litepick.targets.benchmark_model.log import Log, Runs
from litepick.targets.connections.base import KILLED

_DEFAULT_CPU = backend_for(DEFAULT_CPU).tool_name
_RESOLUTION_MS = 0.001
_MAX_DETAIL_CHARS = 400
# These lines explain nothing, since the tool prints them for every failure, or also on runs that succeed.
_UNINFORMATIVE = ("Benchmarking failed", "Failed to apply", "Restored original", "Following operations")


def proven_round(log: Log, delegate: Delegate, exit_code: int = 0, gpu_backend: GpuBackend | None = None) -> Round:
    """Returns the log's timing if all of it belongs to `delegate`, and raises `CandidateFailed` otherwise."""
    _require_clean_end(log, exit_code)
    if not log.is_one_run:
        raise CandidateFailed("unproven", "the log mixes lines of several runs")
    backend = backend_for(delegate)
    if backend.tool_name:
        _require_delegate(log, backend.tool_name)
    else:
        _require_no_delegate(log)
    if objection := backend.log_objection(log):
        raise CandidateFailed("unproven", objection)
    if gpu_backend and (used := backend.gpu_backend_in(log)) not in (gpu_backend, None):
        raise CandidateFailed("unproven", f"it ran on {used}, and the app would use {gpu_backend}")
    return _round(log, _timed_runs(log))


def _require_clean_end(log: Log, exit_code: int) -> None:
    if exit_code > KILLED:
        raise CandidateFailed("crashed", describe_exit(exit_code) + reason_in(log), is_accident(exit_code))
    if match := log.find(r"Unconsumed cmdline flags: (.*)"):
        raise CandidateFailed("unavailable", redact(f"this benchmark_model ignored {match[1]}"))
    if match := log.find(
        r"\w+ acceleration is unsupported on this platform|Could not find the specified \w+ accelerator.*"
    ):
        raise CandidateFailed("unavailable", match[0])
    if "failed" in log.applied.values():
        raise CandidateFailed("refused", f"the delegate could not be applied{reason_in(log)}")
    if exit_code or log.find(r"Benchmarking failed|Node number \d+ .* failed to invoke"):
        raise CandidateFailed("failed", f"benchmark_model failed{reason_in(log)}")


def _require_no_delegate(log: Log) -> None:
    if (
        log.applied
        or log.replacements
        or any(log.asked_for.values())
        or log.find(r"Created TensorFlow Lite .*delegate")
    ):
        raise CandidateFailed("unproven", "a delegate took part, so this is not the plain CPU")
    _require_beginning(log)


def _require_delegate(log: Log, name: str) -> None:
    counts = [replacement.nodes for replacement in log.replacements if replacement.delegate == name]
    named = {
        *log.applied,
        *(replacement.delegate for replacement in log.replacements),
        *filter(log.asked_for.get, log.asked_for),
    }
    if log.applied.get(name) == "none" or (counts and not any(counts)):
        raise CandidateFailed("refused", "the delegate took no node, so the run was on the CPU")
    known = {backend.tool_name for backend in all_backends().values()}
    if others := (named & known) - {name, _DEFAULT_CPU}:
        raise CandidateFailed("unproven", f"another delegate took part: {', '.join(sorted(others))}")
    if name == _DEFAULT_CPU and counts and name not in log.applied and name not in log.asked_for:
        _require_beginning(log)  # applied by default, which the tool does not announce
    elif name not in log.applied or not log.asked_for.get(name):
        raise CandidateFailed("unproven", f"the log does not say that the {name} delegate was asked for and applied")
    # The tool's verdict counts any delegate's kernels, even those of an XNNPACK that came first.
    if name != _DEFAULT_CPU and log.replacements and log.replacements[0].delegate == _DEFAULT_CPU:
        raise CandidateFailed("unproven", f"{_DEFAULT_CPU} took its nodes before the delegate could")


def _require_beginning(log: Log) -> None:
    if not log.find("Loaded model "):
        raise CandidateFailed("unproven", "the log lacks its beginning, where a delegate would show")


def _timed_runs(log: Log) -> Runs:
    mean, phases = log.mean_us, log.phases
    # The tool prints the mean twice. The two differ if the log was cut, or joined from several runs.
    if mean is None or mean < 0 or not phases or not math.isclose(phases[-1].mean, mean, rel_tol=1e-5):
        raise CandidateFailed("unproven", "the log ends before its timings do")
    return phases[-1]


def _round(log: Log, runs: Runs) -> Round:
    def in_ms(microseconds: float) -> float:
        return max(microseconds / 1000, _RESOLUTION_MS)

    init, first, memory = log.init_us, log.first_us, log.memory_mb
    return Round(
        typical_ms=in_ms(runs.mean if runs.median is None else runs.median),
        statistic="mean" if runs.median is None else "median",
        mean_ms=in_ms(runs.mean),
        p95_ms=None if runs.p95 is None else in_ms(runs.p95),
        runs=runs.count,
        load_ms=None if init is None else in_ms(init),
        first_ms=in_ms(first) if first else None,
        peak_memory_mb=max(memory) if memory and max(memory) >= 0 else None,
    )


def reason_in(log: Log) -> str:
    """Returns the log's errors as a suffix for a message, starting with a colon, or an empty string."""
    # Older builds and logcat do not prefix their errors with a level, so those are found by their words.
    lines = log.errors or [line for line in log.lines if "error" in line.lower() or "fail" in line.lower()]
    informative = dict.fromkeys(line for line in lines if not line.startswith(_UNINFORMATIVE))
    return f": {redact(' '.join(informative))[:_MAX_DETAIL_CHARS]}" if informative else ""
