"""The tool reads no samples, but takes a range for each input."""

from litepick.backends.backend import Flags
from litepick.targets.bench import BenchJob
from litepick.tflite.graph import Graph

_RANGED_TYPES = ("float32", "int32", "int64")


def input_flags(job: BenchJob, graph: Graph) -> Flags:
    """Held to the samples' range, an index stays inside its table."""
    ranges = []
    for name, tensor in graph.signatures[job.signature].inputs.items():
        values = [sample[name] for sample in job.samples if sample[name].size]
        if values and tensor.dtype in _RANGED_TYPES and {",", ":"}.isdisjoint(name):
            low, high = min(float(one.min()) for one in values), max(float(one.max()) for one in values)
            # It ignores an empty range, and drops an integer's fraction.
            ranges.append(f"{name},{low:.9g},{high + 0.5 * (low == high):.9g}")
    return {"input_layer_value_range": ":".join(ranges)} if ranges else {}
