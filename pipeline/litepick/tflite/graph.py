"""The one form in which litepick reads, edits and runs a model: a graph of subgraphs, each made of nodes.

`reader.read_graph` makes one from a .tflite file, and `writer.save_graph` writes it back without loss.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from litepick.core.errors import ModelError, suggest
from litepick.tflite import schema
from litepick.tflite.flatbuffer import Table
from litepick.tflite.tensor import ABSENT, Tensor

# The value of this entry names the types to compute in and then the type to add in, as in `fp16accfp16`.
FP16_METADATA = "reduced_precision_support"
MIN_RUNTIME_METADATA = "min_runtime_version"


@dataclass(slots=True, eq=False)
class Node:
    """Nodes are compared and hashed by identity."""

    index: int  # its position in `Subgraph.nodes`
    op: str  # a builtin's name in the schema, such as CONV_2D, or a custom op's own name
    version: int  # saving raises it to what the node's types and options need
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    options: dict[str, Any]  # every option that `schema.OPTIONS` lists for the op, with defaults filled in
    is_custom: bool = False
    layer: str = field(default="", kw_only=True)  # a name that is unique in the file: see layers.py
    custom_options: memoryview | None = field(default=None, kw_only=True, repr=False)
    intermediates: tuple[Tensor, ...] = field(default=(), kw_only=True, repr=False)  # they hold an LSTM's inner scales
    # Its record in the file that it was read from. Saving takes from there whatever this class has no field for.
    stored: Table | None = field(default=None, kw_only=True, repr=False)

    def input(self, position: int = 0) -> Tensor:
        return self.inputs[position] if position < len(self.inputs) else ABSENT

    @property
    def output(self) -> Tensor:
        return self.outputs[0] if self.outputs else ABSENT

    @property
    def activation(self) -> str:
        return str(self.options.get("fused_activation_function", "NONE"))

    @property
    def is_flex(self) -> bool:
        """Whether this is a Select TensorFlow op, which only the Flex delegate runs."""
        return self.is_custom and self.op.startswith("Flex")

    @property
    def has_side_effects(self) -> bool:
        operands = (*self.inputs, *self.outputs)
        return self.op in ("IF", "WHILE", "CALL_ONCE") or any(tensor.dtype == "resource" for tensor in operands)

    @property
    def calls(self) -> list[int]:
        """The indices of the subgraphs that this node runs."""
        return list(self.called_by_option.values())

    @property
    def called_by_option(self) -> dict[str, int]:
        return {name: value for name, value in self.options.items() if name.endswith("_subgraph_index")}


def new_node(op: str, inputs: Iterable[Tensor], outputs: Iterable[Tensor], index: int = 0, **options: Any) -> Node:
    """Makes a builtin node. Options that are not given have their defaults."""
    return Node(index, op, 1, tuple(inputs), tuple(outputs), schema.default_options(op) | options)


class Subgraph:
    """A list of nodes, with the tensors that they read and write.

    Edit it with `add`, `remove`, `set_inputs` and `substitute`, or give it a whole new list with `set_nodes`. The cost
    of one of those four edits grows with the number of nodes that read the tensors that it touches, and not with the
    size of the subgraph. New tensors need no adding: any that a node uses belongs to the subgraph.
    """

    def __init__(
        self,
        index: int,
        name: str,
        tensors: Iterable[Tensor],
        nodes: Iterable[Node],
        inputs: Iterable[Tensor],
        outputs: Iterable[Tensor],
        stored: Table | None = None,
    ) -> None:
        self.index = index
        self.name = name
        self.inputs = tuple(inputs)
        self.outputs = tuple(outputs)
        self.stored = stored
        self.tensors = self._listed_tensors = tuple(tensors)
        self.nodes = tuple(nodes)

    @staticmethod
    def of(nodes: Iterable[Node], inputs: Iterable[Tensor], outputs: Iterable[Tensor], index: int = 0) -> "Subgraph":
        """Makes a subgraph of new nodes and tensors, and gives them their indices."""
        subgraph = Subgraph(index, "", (), (), inputs, outputs)
        subgraph.set_nodes(nodes)
        return subgraph

    # These two are worked out again after an edit, when they are next asked for.

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        """The nodes, in the order in which they run.

        An edit keeps the earlier order, as far as the data flow allows.
        """
        placed: dict[Node, None] = {}
        for start in sorted(self._members, key=self._sort_key):
            path = [(start, iter(start.inputs))]
            while path:
                node, inputs = path[-1]
                feeders = (self.producers.get(tensor) for tensor in inputs if not tensor.is_variable)
                if feeder := next((other for other in feeders if other is not None and other not in placed), None):
                    path.append((feeder, iter(feeder.inputs)))
                else:
                    placed[node] = None
                    path.pop()
        return _numbered(placed)

    @cached_property
    def tensors(self) -> tuple[Tensor, ...]:
        """All the tensors, each of which keeps its index through edits.

        New ones come last, in the order of their first use.
        """
        listed = set(self._listed_tensors)
        new = [tensor for tensor in self._used_tensors() if tensor not in listed]
        for index, tensor in enumerate(new, len(self._listed_tensors)):
            tensor.index = index
        self._listed_tensors += tuple(new)
        return self._listed_tensors

    @cached_property
    def producers(self) -> dict[Tensor, Node]:
        return {tensor: node for node in self.nodes for tensor in node.outputs if tensor}

    @cached_property
    def consumers(self) -> dict[Tensor, list[Node]]:
        """The nodes that read each tensor.

        Any tensor can be looked up. A node that reads a tensor twice is listed twice.
        """
        readers: dict[Tensor, list[Node]] = defaultdict(list)
        for node in self.nodes:
            for tensor in filter(None, node.inputs):
                readers[tensor].append(node)
        return readers

    @cached_property
    def predecessors(self) -> list[list[int]]:
        """For each node, the earlier ones that it must wait for, because it reads them or both have side effects."""
        nodes, producers = self.nodes, self.producers
        waits = [[producers[tensor].index for tensor in node.inputs if tensor in producers] for node in nodes]
        for earlier, later in itertools.pairwise(node for node in nodes if node.has_side_effects):
            waits[later.index].append(earlier.index)
        return [[other for other in others if other < index] for index, others in enumerate(waits)]

    @cached_property
    def unpacking(self) -> frozenset[int]:
        """The indices of the DEQUANTIZE and DENSIFY nodes that only unpack fp16 or sparse weights."""
        indices = set()
        densified = set()
        for node in self.nodes:
            packed = node.input()
            if node.op == "DENSIFY":
                indices.add(node.index)
                densified.add(node.output)
            elif node.op == "DEQUANTIZE" and packed.dtype == "float16" and (packed.is_constant or packed in densified):
                indices.add(node.index)
        return frozenset(indices)

    @cached_property
    def counted(self) -> tuple[Node, ...]:
        """The nodes that coverage is counted over, which are all but those that unpack weights."""
        return tuple(node for node in self.nodes if node.index not in self.unpacking)

    def __contains__(self, node: Node) -> bool:
        return node in self._members

    def add(self, node: Node) -> None:
        """Adds a node.

        It goes right after the node that has its `index`, or earlier if an earlier node reads its result.
        """
        self._begin_edit()
        self._members[node] = None
        for tensor in filter(None, node.outputs):
            self.producers[tensor] = node
        for tensor in filter(None, node.inputs):
            self.consumers[tensor].append(node)

    def remove(self, node: Node) -> None:
        self._begin_edit()
        del self._members[node]
        for tensor in node.outputs:
            if self.producers.get(tensor) is node:
                del self.producers[tensor]
        for tensor in filter(None, node.inputs):
            self.consumers[tensor].remove(node)

    def set_inputs(self, node: Node, inputs: Iterable[Tensor]) -> None:
        self._begin_edit()
        for tensor in filter(None, node.inputs):
            self.consumers[tensor].remove(node)
        node.inputs = tuple(inputs)
        for tensor in filter(None, node.inputs):
            self.consumers[tensor].append(node)

    def substitute(self, old: Tensor, new: Tensor) -> None:
        """Makes every node that reads or writes `old` use `new`. The subgraph's inputs and outputs stay the same."""
        self._begin_edit()
        if writer := self.producers.pop(old, None):
            writer.outputs = tuple(new if tensor is old else tensor for tensor in writer.outputs)
            self.producers[new] = writer
        for reader in self.consumers.pop(old, []):
            reader.inputs = tuple(new if tensor is old else tensor for tensor in reader.inputs)
            self.consumers[new].append(reader)

    def set_nodes(self, nodes: Iterable[Node]) -> None:
        """Replaces all the nodes with these, which must be in an order in which they can run."""
        numbered = _numbered(nodes)
        self._forget("_members", "producers", "consumers", *_DERIVED_FROM_ORDER)
        self.nodes = numbered

    def drop_unused_tensors(self) -> None:
        """Drops the tensors that nothing uses any longer, which changes the indices of the others."""
        used = self._used_tensors()
        self.tensors = self._listed_tensors = tuple(tensor for tensor in self.tensors if tensor in used)
        for index, tensor in enumerate(self.tensors):
            tensor.index = index

    @cached_property
    def _members(self) -> dict[Node, None]:
        """The nodes as an ordered set, which is cheap to edit."""
        return dict.fromkeys(self.nodes)

    def _sort_key(self, node: Node) -> Any:
        return node.index

    def _begin_edit(self) -> None:
        # Edits keep these three up to date, so they must exist before the list of nodes is forgotten.
        _ = self._members, self.producers, self.consumers
        self._forget(*_DERIVED_FROM_ORDER)

    def _forget(self, *properties: str) -> None:
        for name in properties:
            self.__dict__.pop(name, None)

    def _used_tensors(self) -> dict[Tensor, None]:
        operands = (tensor for node in self.nodes for tensor in (*node.inputs, *node.outputs, *node.intermediates))
        used = (*self.inputs, *operands, *self.outputs)
        return dict.fromkeys(filter(None, (part for tensor in used for part in (tensor, *tensor.block_parameters))))


_DERIVED_FROM_ORDER = ("nodes", "tensors", "predecessors", "unpacking", "counted")


def _numbered(nodes: Iterable[Node]) -> tuple[Node, ...]:
    ordered = tuple(nodes)
    for index, node in enumerate(ordered):
        node.index = index
    return ordered


class Signature(NamedTuple):
    key: str
    subgraph: int
    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]


@dataclass(eq=False)
class Graph:
    """A whole model. It holds views of its file, so it cannot be pickled: pass a `Worker` the file's path."""

    subgraphs: tuple[Subgraph, ...]
    signatures: dict[str, Signature] = field(default_factory=dict)  # older files have none
    metadata: dict[str, memoryview] = field(default_factory=dict)
    stored: Table | None = field(default=None, repr=False)  # the root of the file that it was read from

    @property
    def data(self) -> memoryview:
        """The bytes of the file that it was read from. Edits do not change them."""
        return self.stored.file.data if self.stored else memoryview(b"")

    @cached_property
    def attachments(self) -> dict[str, bytes]:
        """The files in the zip that may follow the model, such as its labels, by name."""
        from litepick.tflite.attachments import read_attachments

        return read_attachments(self.data)

    def subgraph(self, signature: str | None = None) -> Subgraph:
        """Returns the subgraph behind a signature, or the first subgraph for None."""
        if signature is None:
            return self.subgraphs[0]
        if signature not in self.signatures:
            choices = suggest(signature, self.signatures) if self.signatures else "It has none, so name none."
            raise ModelError(f"The model has no signature {signature!r}. {choices}")
        return self.subgraphs[self.signatures[signature].subgraph]

    def all_nodes(self) -> Iterator[Node]:
        return (node for subgraph in self.subgraphs for node in subgraph.nodes)

    def all_tensors(self) -> Iterator[Tensor]:
        return (tensor for subgraph in self.subgraphs for tensor in subgraph.tensors)

    def reachable(self, start: Subgraph) -> list[Subgraph]:
        """Returns `start`, and then the loop bodies, branches and initialisers that it runs, however deeply nested."""
        reached = [start]
        seen = {start.index}
        for subgraph in reached:
            for index in (index for node in subgraph.nodes for index in node.calls):
                if index not in seen:
                    seen.add(index)
                    reached.append(self.subgraphs[index])
        return reached

    def other_signatures(self, signature: str) -> list[str]:
        """Returns the signatures that run another subgraph than this one does."""
        return [key for key, other in self.signatures.items() if other.subgraph != self.signatures[signature].subgraph]

    @property
    def asks_for_fp16(self) -> bool:
        """Whether its metadata makes XNNPACK compute in half precision, on processors that can."""
        return bytes(self.metadata.get(FP16_METADATA, b"")[:64]).partition(b"acc")[0].replace(b"bf16", b"") == b"fp16"

    @property
    def min_runtime(self) -> str | None:
        """The oldest TensorFlow Lite that runs it, as its metadata says. The entry is a C string."""
        recorded = bytes(self.metadata.get(MIN_RUNTIME_METADATA, b"")[:32]).partition(b"\0")[0]
        return recorded.decode(errors="replace") or None

    def copy(self) -> "Graph":
        """Returns a graph that can be edited without changing this one. It has the same indices and weights."""
        copies = copy_tensors(self.all_tensors())

        def copied(tensors: Iterable[Tensor]) -> list[Tensor]:
            return [copies[tensor] for tensor in tensors]

        subgraphs = []
        for old in self.subgraphs:
            nodes = (copy_node(node, copies) for node in old.nodes)
            ends = copied(old.inputs), copied(old.outputs)
            subgraphs.append(Subgraph(old.index, old.name, copied(old.tensors), nodes, *ends, old.stored))
        signatures = {key: _with_tensors(signature, copies) for key, signature in self.signatures.items()}
        graph = Graph(tuple(subgraphs), signatures, dict(self.metadata), self.stored)
        graph.attachments = dict(self.attachments)
        return graph

    def replace_interface(self, subgraph: Subgraph, replacements: Mapping[Tensor, Tensor]) -> None:
        """Replaces tensors among the inputs and outputs of a subgraph and of its signatures. No node changes."""
        subgraph.inputs = tuple(replacements.get(tensor, tensor) for tensor in subgraph.inputs)
        subgraph.outputs = tuple(replacements.get(tensor, tensor) for tensor in subgraph.outputs)
        for key, signature in self.signatures.items():
            if signature.subgraph == subgraph.index:
                self.signatures[key] = _with_tensors(signature, replacements)


def copy_tensors(tensors: Iterable[Tensor]) -> dict[Tensor, Tensor]:
    """Returns a copy of each tensor, and of those that hold their block parameters. `ABSENT` stands for itself."""
    needed = filter(None, (part for tensor in tensors for part in (tensor, *tensor.block_parameters)))
    copies = {ABSENT: ABSENT} | {tensor: replace(tensor) for tensor in needed}
    for tensor in copies.values():
        tensor.block_parameters = tuple(copies[parameter] for parameter in tensor.block_parameters)
    return copies


def copy_node(node: Node, copies: Mapping[Tensor, Tensor]) -> Node:
    """Returns a copy of the node that uses the copies of its tensors."""
    operands = node.inputs, node.outputs, node.intermediates
    inputs, outputs, intermediates = (tuple(copies[tensor] for tensor in tensors) for tensors in operands)
    return replace(node, inputs=inputs, outputs=outputs, intermediates=intermediates, options=dict(node.options))


def _with_tensors(signature: Signature, replacements: Mapping[Tensor, Tensor]) -> Signature:
    inputs, outputs = (
        {name: replacements.get(tensor, tensor) for name, tensor in side.items()}
        for side in (signature.inputs, signature.outputs)
    )
    return signature._replace(inputs=inputs, outputs=outputs)
