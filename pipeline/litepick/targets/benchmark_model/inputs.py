"""Writes samples in the form that `benchmark_model` reads."""

from collections.abc import Callable

from litepick.backends.backend import Flags
from litepick.records.rows import Array, Row
from litepick.tflite.graph import Graph
from litepick.tflite.session import quantize
from litepick.tflite.tensor import Tensor


def input_flags(graph: Graph, signature: str, sample: Row, put: Callable[[bytes], str]) -> Flags:
    """Returns the flags that feed the sample to the tool, or none if flags cannot describe the inputs.

    `put` sends bytes to the target and returns the name of their file.
    """
    names = {tensor: name for name, tensor in graph.signatures[signature].inputs.items()}
    tensors = graph.subgraph(signature).inputs
    if not tensors or any(tensor not in names for tensor in tensors):
        return {}
    values = [sample[names[tensor]] for tensor in tensors]
    shapes = ":".join(",".join(map(str, value.shape)) for value in values)
    if not shapes:  # a lone scalar
        return {}
    # The tool matches inputs by position, and only warns if a name differs. The names are made up, because a comma or a
    # colon in a real one would break the tool's lists.
    files = {f"input{index}": put(_encoded(*pair)) for index, pair in enumerate(zip(tensors, values, strict=True))}
    return {
        "input_layer": ",".join(files),
        "input_layer_shape": shapes,
        "input_layer_value_files": ",".join(f"{name}:{file}" for name, file in files.items()),
    }


def _encoded(tensor: Tensor, values: Array) -> bytes:
    if tensor.dtype == "string":
        return b"".join((text if isinstance(text, bytes) else str(text).encode()) + b"\0" for text in values.flat)
    return quantize(values, tensor.dtype, tensor.scale, tensor.zero_point).tobytes()
