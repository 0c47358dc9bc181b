"""Turns a candidate into `benchmark_model` flags, so that the tool runs it as the app will."""

import hashlib
import re

from litepick.backends import backend_for
from litepick.backends.backend import Flags
from litepick.records.coverage import GpuBackend
from litepick.records.names import Delegate, Options
from litepick.targets.bench import BenchJob

USE_DEFAULT_CPU = "use_xnnpack"
_MAX_WARMUP_S = 0.5
_WARMUP_RUNS = 2


def delegate_flags(delegate: Delegate, options: Options, gpu_backend: GpuBackend | None = None) -> Flags:
    backend = backend_for(delegate)
    forced = backend.tool_flags_forcing(gpu_backend) if gpu_backend else {}
    flags = {"num_threads": options["threads"], **backend.tool_flags(options), **forced}
    # Delegates apply in the order of their flags, and in an app XNNPACK takes what the others leave.
    flags.setdefault(USE_DEFAULT_CPU, True)
    return {name: value for name, value in flags.items() if value is not None}


def run_flags(seconds: float, runs: int, *, warmup_s: float, warmup_runs: int, max_s: float) -> Flags:
    return {
        "warmup_runs": warmup_runs,
        "warmup_min_secs": warmup_s,
        "num_runs": runs,
        "min_secs": seconds,
        "max_secs": max_s,
    }


def one_run_flags(timeout_s: float) -> Flags:
    """Returns the flags for a single run with no warm-up, so that a model with state starts afresh."""
    return run_flags(0, 1, warmup_s=0, warmup_runs=0, max_s=timeout_s)


def round_flags(seconds: float, min_runs: int, timeout_s: float) -> tuple[Flags, float]:
    """Returns the flags for one timed round, and the time limit of the whole process in seconds."""
    warmup_s, max_s = min(seconds / 2, _MAX_WARMUP_S), seconds + timeout_s
    flags = run_flags(seconds, min_runs, warmup_s=warmup_s, warmup_runs=_WARMUP_RUNS, max_s=max_s)
    return flags, timeout_s + warmup_s + max_s


def cache_token(job: BenchJob) -> str:
    return hashlib.sha256(f"{job.artifact.sha256} {job.candidate.label}".encode()).hexdigest()[:32]


def as_words(flags: Flags) -> list[str]:
    return [f"--{name}={str(value).lower() if isinstance(value, bool) else value}" for name, value in flags.items()]


def flags_in_help(text: str) -> frozenset[str]:
    """The tool lists its own flags as `--name=default`, and LiteRT 2 lists the chip makers' as `--name (help)`."""
    return frozenset(re.findall(r"^\s*--([\w-]+)(?:=| \()", text, re.MULTILINE))
