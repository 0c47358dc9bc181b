"""Times one round on this machine: the load, the first inference, the warm-up, and then the timed runs."""

import resource
import sys
from array import array
from collections.abc import Callable, Sequence
from statistics import median
from time import perf_counter

from litepick.records.measurement import Round
from litepick.targets.rounds import round_of

Invoke = Callable[[], object]

_MAX_WARM_UPS_KEPT = 10
_WARM_UP_WINDOW_S = 0.003
_MAX_WARM_UP_S = 0.1
_YARDSTICK_S = 0.001
# The warm-up ends when a window's median time is more than this share of the previous window's.
_SETTLED_RATIO = 0.95

Round.model_rebuild()  # builds the validator once in the worker, so that its forks need not


def time_round(load: Callable[[], Invoke], seconds: float, min_runs: int) -> Round:
    """Times one round.

    `load` returns a call that runs one inference. The peak memory is the model's own only in a fresh process.
    """
    memory_before = _peak_memory_mb()
    start = perf_counter()
    invoke = load()
    loaded = perf_counter()
    invoke()
    first_s = perf_counter() - loaded
    warm_ups = _warm_up(invoke, first_s)
    # Read before the timed runs, whose samples take memory too.
    memory = _peak_memory_mb() - memory_before
    samples = _run_for(invoke, seconds, min_runs)
    yardstick = median(_run_for(_yardstick, _YARDSTICK_S, 1))
    details = {
        "best_ms": _in_ms(min(samples)),
        "yardstick_ms": _in_ms(yardstick),
        "warmup_ms": list(map(_in_ms, warm_ups[:_MAX_WARM_UPS_KEPT])),
        "load_ms": _in_ms(loaded - start),
        "first_ms": _in_ms(first_s),
        "peak_memory_mb": round(memory, 2),
    }
    return round_of(list(map(_in_ms, samples))).model_copy(update=details)


def _warm_up(invoke: Invoke, first_s: float) -> list[float]:
    """Runs the model until it stops getting faster, and returns the times.

    A slow model needs no warm-up beyond its first run.
    """
    deadline = perf_counter() + _MAX_WARM_UP_S - first_s
    runs: list[float] = []
    previous = first_s
    while perf_counter() < deadline:
        window = _run_for(invoke, _WARM_UP_WINDOW_S, 1)
        runs += window
        if median(window) > previous * _SETTLED_RATIO:
            break
        previous = median(window)
    return runs


def _yardstick() -> None:
    """Does a fixed piece of work, whose time shows how fast the machine is at the moment.

    It runs no model, since a slower release of LiteRT would then look like a slower machine.
    """
    sum(range(2000))


def _run_for(invoke: Invoke, seconds: float, min_runs: int) -> Sequence[float]:
    # Nothing but the call stands between two readings of the clock.
    samples = array("d")
    end = perf_counter()
    deadline = end + seconds
    while end < deadline or len(samples) < min_runs:
        start = perf_counter()
        invoke()
        end = perf_counter()
        samples.append(end - start)
    return samples


def _in_ms(seconds: float) -> float:
    return round(seconds * 1000, 6)


def _peak_memory_mb() -> float:
    # macOS counts bytes, and Linux kilobytes.
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
