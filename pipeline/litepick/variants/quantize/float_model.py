"""The source .tflite, ready to be calibrated and quantized."""

from pathlib import Path
from typing import Any

from litepick.core.errors import ConfigError, suggest
from litepick.tflite.graph import Node
from litepick.tflite.layers import nodes_named
from litepick.tflite.model_file import ModelFile
from litepick.tflite.reader import read_graph
from litepick.tflite.tree import Place, compact, stamp_versions
from litepick.variants.quantize.asymmetric_inputs import quantize_inputs_asymmetrically
from litepick.variants.quantize.extras import Makeup
from litepick.variants.quantize.half import widen_weights
from litepick.variants.quantize.strided_pointwise import separate_strides

_MAX_LAYERS_LISTED = 20


class FloatModel:
    """`tree` is for editing and `graph` for reading. They number nodes and tensors alike."""

    def __init__(self, path: Path, signature: str) -> None:
        file = ModelFile.read(path)
        self.tree = widen_weights(file.tree)
        self.graph = read_graph(path if self.tree is file.tree else ModelFile(self.tree).to_bytes())
        self.signature = signature
        self.main = self.graph.subgraph(signature)
        # No sample runs the other signatures, so nothing that they use may change.
        others = (self.graph.subgraph(key) for key in self.graph.other_signatures(signature))
        unjudged = {subgraph for other in others for subgraph in self.graph.reachable(other)}
        self.nodes: dict[Place, Node] = {
            (subgraph.index, node.index): node
            for subgraph in self.graph.subgraphs
            if subgraph is self.main or subgraph not in unjudged
            for node in subgraph.nodes
        }
        self.makeup = Makeup.of(self.graph, self.main)
        self._attachments = file.attachments

    def finish(self, tree: Any) -> ModelFile:
        """An edited copy of `tree` as a file, with true op versions and the source's label files."""
        quantize_inputs_asymmetrically(tree)
        separate_strides(tree)
        stamp_versions(tree)
        compact(tree)
        return ModelFile(tree, self._attachments)

    def layers(self, places: set[Place]) -> list[str]:
        return [self.nodes[place].layer for place in sorted(places)]

    def has_layer(self, pattern: str) -> bool:
        return bool(self._named(pattern))

    def _named(self, pattern: str) -> list[Node]:
        return list(nodes_named([node for subgraph in self.graph.subgraphs for node in subgraph.nodes], pattern))

    def find_layers(self, patterns: list[str]) -> set[Place]:
        found: set[Node] = set()
        for pattern in patterns:
            matches = self._named(pattern)
            if not matches:
                raise ConfigError(f"keep_float names no layer {pattern!r}. {self._suggest_layer(pattern)}")
            found.update(matches)
        return {place for place, node in self.nodes.items() if node in found}

    def _suggest_layer(self, pattern: str) -> str:
        layers = {node.layer for node in self.nodes.values()}
        hint, choose, choices = suggest(pattern, layers).partition("Choose from: ")
        return hint + (choose + choices if len(layers) <= _MAX_LAYERS_LISTED else "Netron shows a model's names.")
