"""The float graph that a variant is made from, ready to be calibrated and quantized."""

from collections.abc import Collection, Iterable
from functools import cached_property
from pathlib import Path

from litepick.core.errors import ConfigError, suggest
from litepick.core.wording import listed
from litepick.tflite.extract import by_index, extract
from litepick.tflite.graph import Graph, Node
from litepick.tflite.layers import name_layers, nodes_named
from litepick.tflite.reader import read_graph
from litepick.tflite.spectrum import spectrogram_nodes
from litepick.tflite.tensor import Tensor
from litepick.variants.parents import Skipped
from litepick.variants.quantize.asymmetric_inputs import quantize_inputs_asymmetrically
from litepick.variants.quantize.composition import Composition
from litepick.variants.quantize.plan import Place
from litepick.variants.quantize.shared_weights import SharedWeights
from litepick.variants.quantize.strided_pointwise import separate_strides
from litepick.variants.quantize.widening import widen_weights

_MAX_LAYERS_SUGGESTED = 20


class FloatModel:
    """A graph, and the signature that the samples run. Passes edit copies of `graph`, and never `graph` itself."""

    def __init__(self, path: Path, signature: str, also_judged: Collection[str] = ()) -> None:
        """The weights of the signatures in `also_judged` may change too, but they have no calibrated ranges."""
        self.graph = read_graph(path)
        self.signature, self.also_judged = signature, also_judged
        self.main = self.graph.subgraph(signature)
        # No sample runs the other signatures, so nothing that they use may change.
        others = (self.graph.subgraph(key) for key in self.graph.other_signatures(signature) if key not in also_judged)
        self._unjudged = {subgraph for other in others for subgraph in self.graph.reachable(other)} - {self.main}
        judged = [subgraph for subgraph in self.graph.subgraphs if subgraph not in self._unjudged]
        if any(tensor.dtype == "float16" for tensor in self.graph.all_tensors()):
            fixed = self._with_unjudged(SharedWeights(self.graph))
            for subgraph in judged:
                widen_weights(subgraph, [node for node in subgraph.nodes if (subgraph.index, node.index) in fixed])
            name_layers(self.graph.subgraphs)
        # The nodes that a variant may change.
        self.nodes: dict[Place, Node] = {
            (subgraph.index, node.index): node for subgraph in judged for node in subgraph.nodes
        }
        self.composition = Composition.of(self.graph, self.main)

    @cached_property
    def shared(self) -> SharedWeights:
        return SharedWeights(self.graph)

    @cached_property
    def shared_with_unjudged(self) -> frozenset[Place]:
        """The nodes whose weights must stay as they are, because a signature that no sample runs reads them too."""
        return self._with_unjudged(self.shared).intersection(self.nodes)

    @cached_property
    def spectrogram(self) -> frozenset[Place]:
        """The nodes of a spectrogram, which every built-in scheme leaves in float32."""
        return frozenset(self.place_of(node.index) for node in spectrogram_nodes(self.main))

    def place_of(self, index: int) -> Place:
        """Returns the place of a node of the main subgraph."""
        return self.main.index, index

    def with_outputs(self, graph: Graph, tensors: Iterable[Tensor]) -> Graph:
        """Returns a model that takes the signature's inputs and gives these tensors, each named by its index.

        `graph` may be this model's own, or any graph made from it in which the tensors have kept their indices.
        """
        main = graph.subgraphs[self.main.index]
        outputs = by_index(main.tensors[tensor.index] for tensor in tensors)
        return extract(graph, main, main.nodes, graph.signatures[self.signature].inputs, outputs)

    def layers(self, places: Iterable[Place]) -> list[str]:
        return [self.nodes[place].layer for place in sorted(places)]

    def has_layer(self, pattern: str) -> bool:
        return bool(self._nodes_named(pattern))

    def find_layers(self, patterns: Iterable[str]) -> set[Place]:
        """Returns the nodes that `keep_float` names. Raises `ConfigError` for a pattern that matches none."""
        named: set[Node] = set()
        for pattern in patterns:
            matches = self._nodes_named(pattern)
            if not matches:
                raise ConfigError(f"keep_float names no layer {pattern!r}. {self._suggest_layer(pattern)}")
            named.update(matches)
        return {place for place, node in self.nodes.items() if node in named}

    def notes_on_shared_weights(self, left_in_float: Collection[Place] = ()) -> list[str]:
        """Says which layers stay in float so that their weights are stored once, and what else reads those weights."""
        notes = []
        if self.shared_with_unjudged:
            notes.append(
                f"The weights of {self._list_layers(self.shared_with_unjudged)} stay in float. A signature that no "
                "sample runs reads them too and must not change, so the file would have to store them twice."
            )
        if others := set(left_in_float) - self.shared_with_unjudged:
            notes.append(
                f"The weights of {self._list_layers(others)} stay in float. Another node reads them too and cannot "
                "take them in the same form, so the file would have to store them twice."
            )
        return notes

    def _nodes_named(self, pattern: str) -> list[Node]:
        """Where there are several entry points, the name of one stands for all of its nodes."""
        if self.also_judged and pattern in (self.signature, *self.also_judged):
            return list(self.graph.subgraph(pattern).nodes)
        return nodes_named(self.graph.all_nodes(), pattern)

    def _with_unjudged(self, shared: SharedWeights) -> frozenset[Place]:
        unjudged = ((subgraph.index, node.index) for subgraph in self._unjudged for node in subgraph.nodes)
        return shared.with_sharers(unjudged)

    def _list_layers(self, places: Iterable[Place]) -> str:
        nodes = []
        for number, index in sorted(places):
            subgraph, node = self.graph.subgraphs[number], self.nodes[number, index]
            # Users know the layer that reads float16 weights, and not the node that unpacks them.
            nodes += subgraph.consumers[node.output] if index in subgraph.unpacking else [node]
        return listed(repr(node.layer) for node in dict.fromkeys(nodes))

    def _suggest_layer(self, pattern: str) -> str:
        layers = {node.layer for node in self.nodes.values()}
        hint, choose, choices = suggest(pattern, layers).partition("Choose from: ")
        return hint + (choose + choices if len(layers) <= _MAX_LAYERS_SUGGESTED else "Netron shows a model's names.")


def nothing_to_change(reason: str, notes: Iterable[str]) -> Skipped:
    return Skipped(" ".join([f"Nothing would change: {reason}", *notes]))


def finish(graph: Graph) -> Graph:
    """Edits a quantized graph so that it avoids the known faults of the phones' kernels, and returns it."""
    quantize_inputs_asymmetrically(graph)
    separate_strides(graph)
    return graph
