"""An estimate of a file's latency on a published phone. It is a plain dataclass, since `inspect` loads no pydantic."""

from dataclasses import dataclass

from litepick.records.names import Delegate


@dataclass(frozen=True)
class Estimate:
    """How long one inference probably takes on a phone that others measured. It is fitted, and never measured."""

    phone: str
    delegate: Delegate
    threads: int | None  # null for a GPU
    latency_ms: float
    low_ms: float
    high_ms: float
