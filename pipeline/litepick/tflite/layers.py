"""Gives every node a short, unique layer name, based on the name that the layer had in the user's model."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from litepick.tflite.graph import Node, Subgraph

WEIGHTED_OPS = {"CONV_2D", "DEPTHWISE_CONV_2D", "CONV_3D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "EMBEDDING_LOOKUP"}
_LAYOUT_OPS = {"RESHAPE", "TRANSPOSE", "PAD", "PADV2", "MIRROR_PAD"}
_PREFERRED_NAME_LENGTH = 60
_MAX_NAME_LENGTH = 200
# Only this many characters of a tensor's name are searched, so that a huge name cannot slow reading down.
_MAX_SEARCHED_LENGTH = 8192
# The first group leaves out the digits that the converter appends to a name that another tensor already has.
_TENSORFLOW_KERNEL = re.compile(r"(.+/(Conv[23]D|convolution|depthwise|conv[123]d(_transpose)?|MatMul)(_\d+)?)\d*")
# litert-torch names a tensor after the modules that contain it, outermost first and separated by slashes. Each module
# appears as its class and its attribute name, such as torch.nn.Linear_query.
_TORCH_NAME = re.compile(r"\w+\.[\w.<>]+/\w+\.[^;]+;")
_TORCH_ROOT = re.compile(r"([\w<>]+\.)+\w+(/|$)")
_TORCH_MODULE = re.compile(r"(?:[\w<>]+\.)+_?[^_.]+_(.+)")
_TORCH_KERNEL = re.compile(r"\.(Conv\w*|Linear|Embedding)_[^/]*$")


def name_layers(subgraphs: Sequence[Subgraph]) -> None:
    """Sets each node's `layer`."""
    nodes = [node for subgraph in subgraphs for node in subgraph.nodes]
    outputs = {tensor for subgraph in subgraphs for tensor in subgraph.outputs}
    candidates = [_candidate_names(node, node.output in outputs) for node in nodes]
    # When layers share a constant, such as a bias of zeros, one layer's name appears in the output names of them all.
    # So each node takes the candidate that the fewest other nodes have.
    uses = Counter(name for node_candidates in candidates for name in set(node_candidates))
    names = [min(node_candidates, key=uses.__getitem__) for node_candidates in candidates]
    is_from_torch = any(_TORCH_NAME.match(node.output.name) for node in nodes)
    if is_from_torch:
        positions = [position for position, name in enumerate(names) if _TORCH_ROOT.match(name)]
        modules = [(_torch_module_path(names[position]), nodes[position].op) for position in positions]
        for position, layer in zip(positions, module_layers(modules), strict=True):
            names[position] = layer
    for node, name in zip(nodes, _made_unique(_shortened(names)), strict=True):
        node.layer = name


def module_layers(nodes: Sequence[tuple[str, str]]) -> list[str]:
    """Returns a layer name for each node, given as a pair of its PyTorch module's path and its op.

    A node that does all of its module's arithmetic is named after the module. Other nodes are named `module/op`.
    """
    positions_by_module: dict[str, list[int]] = defaultdict(list)
    for position, (module, _) in enumerate(nodes):
        positions_by_module[module].append(position)
    parents = {module[: dot.start()] for module in positions_by_module for dot in re.finditer(r"\.", module)}
    names = [""] * len(nodes)
    for module, positions in positions_by_module.items():
        computing = [position for position in positions if nodes[position][1] not in _LAYOUT_OPS] or positions
        op_counts: Counter[str] = Counter()
        for position in positions:
            op = nodes[position][1].lower()
            numbered_op = f"{op}_{op_counts[op]}" if op_counts[op] else op
            op_counts[op] += 1
            if not module:
                names[position] = numbered_op
            elif computing == [position] and module not in parents:
                names[position] = module
            else:
                names[position] = f"{module}/{numbered_op}"
    return names


def nodes_named(nodes: Iterable[Node], pattern: str) -> list[Node]:
    """Returns the node whose layer name is exactly `pattern`, or else all the nodes that match it.

    A node matches if the pattern equals one or more consecutive parts of its layer name or of its output's name. Parts
    are separated by `/` or `.`, and `*` in the pattern stands for any text.
    """
    nodes = list(nodes)
    wanted = _between_slashes(pattern)

    def matches(node: Node) -> bool:
        names = map(_between_slashes, (node.layer, *node.output.name.split(";")))
        return any(wanted in name or fnmatchcase(name, f"*{wanted}*") for name in names)

    return [node for node in nodes if node.layer == pattern] or list(filter(matches, nodes))


def _between_slashes(name: str) -> str:
    return f"/{name.replace('.', '/')}/"


def _candidate_names(node: Node, is_output: bool) -> list[str]:
    """Returns the names that could be the node's layer name.

    A converter names a node's output after all the ops that it fused into the node, separated by semicolons.
    """
    fused = node.output.name[:_MAX_SEARCHED_LENGTH].split(";")
    fallback = [fused[0] or node.op.lower()]
    if node.op not in WEIGHTED_OPS:
        return fallback
    # An output of the model is named for the app, so only the weights' name tells which module computes it.
    weights = node.input(1).name[:_MAX_SEARCHED_LENGTH] if is_output else ""
    if weights.endswith(".weight"):
        return [weights.removesuffix(".weight") or fallback[0]]
    kernels = [match[1] for name in fused if (match := _TENSORFLOW_KERNEL.fullmatch(name))]
    if not kernels:
        kernels = [name for name in (*fused, *weights.split(";")) if _TORCH_KERNEL.search(name)]
    return kernels or fallback


def _torch_module_path(name: str) -> str:
    return ".".join(match[1] for part in name.split("/")[1:] if (match := _TORCH_MODULE.fullmatch(part)))


def _shortened(names: list[str]) -> list[str]:
    """Drops the outer scopes from each long name, as long as the remaining suffix is part of no other name."""
    if all(len(name) <= _PREFERRED_NAME_LENGTH for name in names):
        return names
    suffixes = {name: [suffix for suffix in _suffixes(name) if len(suffix) <= _MAX_NAME_LENGTH] for name in set(names)}
    uses = Counter(suffix for name_suffixes in suffixes.values() for suffix in name_suffixes)

    def shorten(name: str) -> str:
        unambiguous = [suffix for suffix in suffixes[name] if suffix == name or uses[suffix] == 1]
        if not unambiguous:
            return name[-_MAX_NAME_LENGTH:]
        return next((suffix for suffix in unambiguous if len(suffix) <= _PREFERRED_NAME_LENGTH), unambiguous[-1])

    return list(map(shorten, names))


def _suffixes(name: str) -> list[str]:
    """Returns the name's suffixes, from the longest down to its last two parts, which are the layer and its op."""
    parts = name[-_MAX_NAME_LENGTH - 1 :].split("/")
    return ["/".join(parts[start:]) for start in range(max(len(parts) - 1, 1))]


def _made_unique(names: list[str]) -> list[str]:
    """Renames duplicates to `name/1`, `name/2` and so on, so that the pattern `name` still selects them all."""
    uses, numbers = Counter(names), Counter[str]()

    def numbered(name: str) -> str:
        numbers[name] += 1
        while f"{name}/{numbers[name]}" in uses:
            numbers[name] += 1
        return f"{name}/{numbers[name]}"

    return [name if uses[name] == 1 else numbered(name) for name in names]
