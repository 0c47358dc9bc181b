"""Reads the file that `--result_file_path` writes. The log's summary is rounded to 0.01 ms, and has no median."""

import math

from litepick.records.measurement import Round
from litepick.targets.bench import CandidateFailed
from litepick.targets.benchmark_model.protobuf import parse

_RESOLUTION_MS = 0.001
# The part of benchmark_result.proto that is needed. No package ships a module for it.
_PROTO = """
name: "benchmark_result"
message_type {name: "Result"
  field {name: "latency" number: 2 type_name: "Latency"}
  field {name: "memory" number: 3 type_name: "Memory"}
  field {name: "counts" number: 4 type_name: "Counts"}}
message_type {name: "Latency"
  field {name: "mean" number: 1 type: TYPE_FLOAT}
  field {name: "least" number: 2 type: TYPE_FLOAT}
  field {name: "most" number: 3 type: TYPE_FLOAT}
  field {name: "median" number: 5 type: TYPE_FLOAT}
  field {name: "p95" number: 7 type: TYPE_FLOAT}
  field {name: "load" number: 8 type: TYPE_FLOAT}
  field {name: "first" number: 9 type: TYPE_FLOAT}}
message_type {name: "Memory"
  field {name: "loaded_kb" number: 1 type: TYPE_INT64}
  field {name: "overall_kb" number: 2 type: TYPE_INT64}}
message_type {name: "Counts" field {name: "runs" number: 2 type: TYPE_INT32}}
"""


def read_round(data: bytes) -> Round:
    """Returns the file's timing. Raises `CandidateFailed` unless the file is complete and its figures agree."""
    result = parse(_PROTO, "Result", data)
    if result is None or result.counts.runs < 1 or not result.latency.HasField("median"):
        raise CandidateFailed("unproven", "the tool left no whole result file")
    times, memory_kb = result.latency, max(result.memory.loaded_kb, result.memory.overall_kb)
    in_order = 0 <= times.least <= times.median <= times.p95 <= times.most
    if not (in_order and math.isfinite(times.most + times.mean + times.load + times.first)):
        raise CandidateFailed("unproven", "the times in the tool's result file contradict one another")

    def in_ms(value: float) -> float:
        return max(round(value, 4), _RESOLUTION_MS)

    return Round(
        typical_ms=in_ms(times.median),
        mean_ms=in_ms(times.mean),
        p95_ms=in_ms(times.p95),
        runs=result.counts.runs,
        load_ms=in_ms(times.load),
        first_ms=in_ms(times.first) if times.first > 0 else None,
        peak_memory_mb=memory_kb / 1024 if result.HasField("memory") and memory_kb >= 0 else None,
    )
