"""Makes a copy of a float16 file whose metadata asks XNNPACK to compute in fp16.

XNNPACK does so from ARMv8.2 on, in about half of the instructions. Other processors, the plain kernels and the other
delegates ignore the entry. `check` decides whether the copy is accurate enough.
"""

from pathlib import Path

from litepick.tflite.graph import FP16_METADATA
from litepick.tflite.reader import read_graph
from litepick.variants.quantize.request import BuildNotes

_COMPUTE_AND_ADD_IN_FP16 = b"fp16accfp16"  # XNNPACK ignores a value that asks it to add in fp32


def write_half_arithmetic_copy(float16_file: Path, path: Path) -> BuildNotes:
    from litepick.tflite.writer import save_graph

    graph = read_graph(float16_file)
    graph.metadata[FP16_METADATA] = memoryview(_COMPUTE_AND_ADD_IN_FP16)
    save_graph(graph, path)
    return BuildNotes()
