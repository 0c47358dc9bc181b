"""How much of a graph a delegate takes. Plain dataclasses, so that `inspect` need not import pydantic."""

from dataclasses import dataclass
from typing import Literal

from litepick.records.names import Evidence

GpuBackend = Literal["opencl", "opengl"]


@dataclass(frozen=True)
class LeftOnCpu:
    node: int
    op: str
    reason: str
    layer: str = ""


@dataclass(frozen=True)
class Coverage:
    """Counts leave out the DEQUANTIZE and DENSIFY nodes that only unpack fp16 or sparse weights."""

    evidence: Evidence
    delegated: int
    total: int
    partitions: int | None = None  # counts the delegate's own partitions, and not the stretches on the CPU between them
    compute_share: float | None = None
    left_on_cpu: tuple[LeftOnCpu, ...] = ()
    upper_bound: bool = False
    warnings: tuple[str, ...] = ()
    rules: str | None = None  # the runtime version that a prediction describes
    expected_to_fail: bool = False  # the delegate selects these nodes, then cannot be applied; `warnings` says why
    gpu_backend: GpuBackend | None = None  # the backend that ran the model, which decides what the GPU delegate takes

    @property
    def share(self) -> float:
        return self.delegated / self.total if self.total else 1.0
