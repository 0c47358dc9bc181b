"""Presents a generative model of transformers as a `SourceModel`, which stands for its first entry point."""

from pathlib import Path

from litepick.records.generation import DECODE
from litepick.records.rows import Row
from litepick.records.source import TensorSpec
from litepick.sources.hub.model import HubModel
from litepick.tflite.joining import join
from litepick.tflite.reader import read_graph
from litepick.tflite.rescaled_weights import share_rescaled_weights
from litepick.tflite.variables import keep_in_variables
from litepick.tflite.writer import save_graph

_CACHE, _NEXT = "cache_", "next_"  # the export's input `cache_keys_0` is fed by its output `next_cache_keys_0`


class HubGenerator(HubModel):
    def write_float(self, inputs: list[TensorSpec], scratch: Path, path: Path) -> None:
        """Writes both entry points into one file."""
        files = {self.signature: scratch / "first.tflite", DECODE: scratch / "decode.tflite"}
        super().write_float(inputs, scratch, files[self.signature])
        decode = self._export("export_decode", {spec.name: spec.shape for spec in inputs}, scratch)
        decode.write_float(decode.inputs, scratch, files[DECODE])
        graph = join({key: read_graph(file) for key, file in files.items()})
        share_rescaled_weights(graph)
        caches = [name for name in graph.signatures[DECODE].inputs if name.startswith(_CACHE)]
        keep_in_variables(graph, DECODE, {name: _NEXT + name for name in caches})
        save_graph(graph, path)
        self.warnings = []  # they are about the types of tensors that only the loaders see

    def generate(self, row: Row, max_tokens: int) -> Row:
        return self._call_on_row("generate", row, max_tokens)
