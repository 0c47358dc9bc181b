"""The two files that a `command` runner's program reads and writes. Their JSON Schemas come from these classes."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from litepick.records.base import Record
from litepick.records.candidate import Candidate
from litepick.records.measurement import Device, Statistic
from litepick.records.names import Format

Milliseconds = Annotated[float, Field(gt=0, le=1e9)]
Count = Annotated[int, Field(ge=0, le=10**12)]
Reading = Annotated[float, Field(allow_inf_nan=True)]


class _Message(Record):
    # In a hand-written program, a mistyped key must not pass for a figure that was left out.
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class TensorFile(_Message):
    """Raw little-endian values, in row-major order."""

    path: str
    """Absolute in a job. In a result, inside the job file's folder, and absolute or relative to it."""
    dtype: str
    """numpy's name, such as float32. A .tflite's tensors are in their own type, so still quantized."""
    shape: list[Count] = Field(max_length=32)


class ModelFile(_Message):
    path: str
    sha256: str
    format: Format
    signature: str
    is_later_entry_point: bool = False
    """The same candidate has been run for another signature of this file, as for a generator's `decode`."""
    features: dict[str, str] = {}
    """For a Core ML model, its own name for each input and output. Jobs and results use the source model's."""


class CommandJob(_Message):
    """What litepick asks. All but `action` and `target` are for `prove` and `time`."""

    schema_version: Literal[1] = 1
    action: Literal["describe", "prove", "time", "conditions"]
    target: str
    candidate: Candidate | None = None
    model: ModelFile | None = None
    flags: list[str] = []
    """The candidate as benchmark_model's flags."""
    samples: list[dict[str, TensorFile]] = []
    """Inputs by name. `prove` runs each from a fresh state."""
    timeout_s: float | None = None
    """For loading and one inference."""
    seconds: float | None = None
    """`time` warms up, then runs for at least this long, and at least `min_runs` times."""
    min_runs: int | None = None


class NodeCount(_Message):
    """Leave out the nodes that only unpack fp16 or sparse weights."""

    delegated: Count
    total: Count
    partitions: Count | None = None


class Timing(_Message):
    """Give `samples_ms`, or `typical_ms` and `runs`."""

    samples_ms: list[Milliseconds] = []
    typical_ms: Milliseconds | None = None
    statistic: Statistic = "median"
    p95_ms: Milliseconds | None = None
    runs: Count = 0
    load_ms: Milliseconds | None = None
    first_ms: Milliseconds | None = None
    peak_memory_mb: Annotated[float, Field(ge=0)] | None = None


class CommandResult(_Message):
    """What the program answers."""

    schema_version: Literal[1] = 1
    status: Literal["ok", "absent", "link_dropped", "unavailable", "refused", "failed", "crashed", "timed_out"]
    """`absent` skips an optional target, `link_dropped` is retried, and the rest are findings about a candidate."""
    detail: str = ""

    device: Device | None = None
    """For `describe`. Its `delegates` are the ones that will be tried."""
    id: str | None = None
    """For `describe`. No two jobs on this machine use devices of one id at once."""
    reads_conditions: bool = False
    """For `describe`. Only then is `conditions` ever asked."""

    log: str | None = None
    """For `prove` and `time`: all that benchmark_model printed, in place of `nodes` and `timing`."""
    nodes: NodeCount | None = None
    """For `prove`: what the delegate took."""
    evidence: str | None = None
    """For `prove`, where there is no count: how the program knows that the delegate ran."""
    outputs: list[dict[str, TensorFile]] | None = None
    """For `prove`: outputs by name, for each sample."""
    timing: Timing | None = None
    """For `time`."""

    temperature_c: Reading | None = None
    """For `conditions`. A value that cannot be true, such as NaN, counts as unknown."""
    battery_percent: Reading | None = None
    """For `conditions`."""
