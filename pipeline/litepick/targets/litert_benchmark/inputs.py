"""Describes the samples to a tool that cannot read them, but takes a range of values for each input."""

from litepick.backends.backend import Flags
from litepick.targets.bench import BenchJob
from litepick.tflite.graph import Graph

_RANGED_TYPES = ("float32", "int32", "int64")


def input_flags(job: BenchJob, graph: Graph) -> Flags:
    """Returns flags that keep the tool's random inputs in the samples' range, so that an index stays in its table."""
    ranges = []
    for name, tensor in graph.signatures[job.signature].inputs.items():
        values = [sample[name] for sample in job.samples if sample[name].size]
        if values and tensor.dtype in _RANGED_TYPES and {",", ":"}.isdisjoint(name):
            low, high = min(float(array.min()) for array in values), max(float(array.max()) for array in values)
            # The tool ignores an empty range, so such a range is widened by 0.5. For an integer input it drops that
            # fraction.
            high += 0.5 if low == high else 0
            ranges.append(f"{name},{low:.9g},{high:.9g}")
    return {"input_layer_value_range": ":".join(ranges)} if ranges else {}
