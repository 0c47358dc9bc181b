"""A phone with heat and noise on a virtual clock. Typed, because benchmarks/device_time.py uses it too."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass

from litepick.records.candidate import Candidate
from litepick.records.coverage import Coverage
from litepick.records.measurement import Device, Round
from litepick.records.rows import Row
from litepick.targets.bench import BenchJob, Conditions, Proof

ROOM_C = 28.0
_HEAT_LAG_S = 110.0
_THROTTLING_FROM_C, _FULLY_THROTTLED_C = 35.0, 43.0
_TOOL_START_S, _TOOL_WARM_UP_S = 0.3, 0.5

PHONE = Device(
    platform="android",
    model="simulated",
    soc_model="simulated",
    api_level=34,
    cores=8,
    nnapi_accelerators=["npu", "nnapi-reference"],
    delegates=["nnapi", "gpu", "xnnpack", "cpu"],
)


@dataclass(frozen=True)
class Behaviour:
    cold_ms: float
    heats_by_c: float = 5  # above the room, in the end
    throttles_by: float = 1  # its slowdown on a phone that is as hot as it gets
    load_s: float = 0.05

    def latency_ms(self, temperature_c: float) -> float:
        share = (temperature_c - _THROTTLING_FROM_C) / (_FULLY_THROTTLED_C - _THROTTLING_FROM_C)
        return self.cold_ms * (1 + (self.throttles_by - 1) * min(max(share, 0), 1))


class SimulatedPhone:
    """Both the `Bench` and the `Clock`. `calls` has (kind, candidate, seconds asked for, temperature at the start)."""

    def __init__(
        self, behaviour: Callable[[Candidate], Behaviour], *, noise: float = 0, seed: int = 0, device: Device = PHONE
    ) -> None:
        self.behaviour = behaviour
        self.device = device
        self.now = 0.0
        self.room_c = self.temperature_c = ROOM_C
        self.calls: list[tuple[str, Candidate, float, float]] = []
        self.closed = False
        self._noise = noise
        self._random = random.Random(seed)
        self._drift = 0.0

    def monotonic(self) -> float:
        return self.now

    def sleep(self, seconds: float, /) -> None:
        self._pass(seconds, 0)

    def identify(self) -> str:
        return "simulated"

    def open(self) -> Device:
        return self.device

    def prove(self, job: BenchJob) -> Proof:
        self.calls.append(("prove", job.candidate, 0, self.temperature_c))
        self._pass(len(job.samples) * (_TOOL_START_S + self.behaviour(job.candidate).load_s), 3)
        return Proof(Coverage("measured", 10, 10), self.outputs(job))

    def outputs(self, job: BenchJob) -> list[Row] | None:
        return None

    def time(self, job: BenchJob, seconds: float, min_runs: int) -> Round | None:
        self.calls.append(("time", job.candidate, seconds, self.temperature_c))
        behaviour = self.behaviour(job.candidate)
        self._pass(_TOOL_START_S + behaviour.load_s, 3)
        typical = behaviour.latency_ms(self.temperature_c) * self._disturbance()
        busy_s = max(seconds, min_runs * typical / 1000)
        self._pass(_TOOL_WARM_UP_S + busy_s, behaviour.heats_by_c)
        runs = math.ceil(busy_s * 1000 / typical)
        return Round(typical_ms=typical, p95_ms=typical * 1.2, runs=runs, load_ms=behaviour.load_s * 1000)

    def conditions(self) -> Conditions:
        self._pass(0.1, 0)
        return Conditions(round(self.temperature_c, 1), battery_percent=max(0, 100 - self.now // 200))

    def close(self) -> None:
        self.closed = True

    def _pass(self, seconds: float, heats_by_c: float) -> None:
        self.now += seconds
        self.temperature_c += (self.room_c + heats_by_c - self.temperature_c) * -math.expm1(-seconds / _HEAT_LAG_S)

    def _disturbance(self) -> float:
        """Each launch's own luck, a slow drift, and now and then some work in the background."""
        self._drift = 0.95 * self._drift + self._random.gauss(0, self._noise / 6)
        burst = self._random.uniform(1.2, 2) if self._random.random() < self._noise else 1
        return math.exp(self._drift + self._random.gauss(0, self._noise)) * burst
