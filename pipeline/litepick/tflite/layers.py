"""Gives every node a layer name that is short, the user's own, and different from every other node's."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from litepick.tflite.graph import Node, Subgraph

WEIGHTED_OPS = {"CONV_2D", "DEPTHWISE_CONV_2D", "CONV_3D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "EMBEDDING_LOOKUP"}
_MOVING_OPS = {"RESHAPE", "TRANSPOSE", "PAD", "PADV2", "MIRROR_PAD"}
_SHORT = 60
_LONGEST = 200
_MAX_READ = 8192
# The converter appends digits to a name that another tensor has.
_TENSORFLOW_KERNEL = re.compile(r"(.+/(Conv[23]D|convolution|depthwise|conv[123]d(_transpose)?|MatMul)(_\d+)?)\d*")
# litert-torch writes each module from the root inward, as its class and its attribute: torch.nn.Linear_query.
_TORCH_NAME = re.compile(r"\w+\.[\w.<>]+/\w+\.[^;]+;")
_TORCH_ROOT = re.compile(r"([\w<>]+\.)+\w+(/|$)")
_TORCH_MODULE = re.compile(r"(?:[\w<>]+\.)+_?[^_.]+_(.+)")
_TORCH_KERNEL = re.compile(r"\.(Conv\w*|Linear|Embedding)_[^/]*$")


def name_layers(subgraphs: Sequence[Subgraph]) -> None:
    """Sets each node's `layer`."""
    nodes = [node for subgraph in subgraphs for node in subgraph.nodes]
    outputs = {tensor for subgraph in subgraphs for tensor in subgraph.outputs}
    candidates = [_candidates(node, node.output in outputs) for node in nodes]
    # A layer whose constant others share, such as a bias of zeros, is listed in all their names.
    listings = Counter(name for found in candidates for name in set(found))
    names = [min(found, key=listings.__getitem__) for found in candidates]
    is_from_torch = any(_TORCH_NAME.match(node.output.name) for node in nodes)
    from_torch = [place for place, name in enumerate(names) if _TORCH_ROOT.match(name)] if is_from_torch else []
    modules = [(_torch_module(names[place]), nodes[place].op) for place in from_torch]
    for place, layer in zip(from_torch, module_layers(modules), strict=True):
        names[place] = layer
    for node, name in zip(nodes, _distinct(_shortened(names)), strict=True):
        node.layer = name


def module_layers(nodes: Sequence[tuple[str, str]]) -> list[str]:
    """Names for nodes that are given as a PyTorch module's path and an op.

    A node has its module's own name if it does all of that module's arithmetic. Others are `module/op`.
    """
    members: dict[str, list[int]] = defaultdict(list)
    for place, (module, _) in enumerate(nodes):
        members[module].append(place)
    parents = {module[: dot.start()] for module in members for dot in re.finditer(r"\.", module)}
    names = [""] * len(nodes)
    for module, places in members.items():
        working = [place for place in places if nodes[place][1] not in _MOVING_OPS] or places
        seen: Counter[str] = Counter()
        for place in places:
            op = nodes[place][1].lower()
            word = f"{op}_{seen[op]}" if seen[op] else op
            seen[op] += 1
            is_whole = working == [place] and module not in parents
            names[place] = (module if is_whole else f"{module}/{word}") if module else word
    return names


def nodes_named(nodes: Iterable[Node], pattern: str) -> list[Node]:
    """The node with just this layer name. Failing that, all whose names have it as a run of parts.

    Parts are divided by `/` or `.`, and `*` stands for any text.
    """
    nodes = list(nodes)
    wanted = _between_slashes(pattern)

    def matches(node: Node) -> bool:
        names = map(_between_slashes, (node.layer, *node.output.name.split(";")))
        return any(wanted in name or fnmatchcase(name, f"*{wanted}*") for name in names)

    return [node for node in nodes if node.layer == pattern] or list(filter(matches, nodes))


def _between_slashes(name: str) -> str:
    return f"/{name.replace('.', '/')}/"


def _candidates(node: Node, is_output: bool) -> list[str]:
    """Converters name an output after all that was fused into it, with semicolons between."""
    fused = node.output.name[:_MAX_READ].split(";")
    first = [fused[0] or node.op.lower()]
    if node.op not in WEIGHTED_OPS:
        return first
    # A model's output has the interface's name, so there only the weights tell which module wrote it.
    weights = node.input(1).name[:_MAX_READ] if is_output else ""
    if weights.endswith(".weight"):
        return [weights.removesuffix(".weight") or first[0]]
    kernels = [found[1] for name in fused if (found := _TENSORFLOW_KERNEL.fullmatch(name))]
    return kernels or [name for name in (*fused, *weights.split(";")) if _TORCH_KERNEL.search(name)] or first


def _torch_module(name: str) -> str:
    return ".".join(found[1] for part in name.split("/")[1:] if (found := _TORCH_MODULE.fullmatch(part)))


def _shortened(names: list[str]) -> list[str]:
    """Drops outer scopes from a long name, as long as what is left belongs to no other name."""
    if all(len(name) <= _SHORT for name in names):
        return names
    tails = {name: [tail for tail in _tails(name) if len(tail) <= _LONGEST] for name in set(names)}
    uses = Counter(tail for found in tails.values() for tail in found)

    def shorten(name: str) -> str:
        own = [tail for tail in tails[name] if tail == name or uses[tail] == 1] or [name[-_LONGEST:]]
        return next((tail for tail in own if len(tail) <= _SHORT), own[-1])

    return list(map(shorten, names))


def _tails(name: str) -> list[str]:
    """From the whole name down to its last two parts, which are the layer and its op."""
    parts = name[-_LONGEST - 1 :].split("/")
    return ["/".join(parts[start:]) for start in range(max(len(parts) - 1, 1))]


def _distinct(names: list[str]) -> list[str]:
    """Nodes that share a name become `name/1`, `name/2` and so on, so that `name` still selects them all."""
    uses, numbers = Counter(names), Counter[str]()

    def numbered(name: str) -> str:
        numbers[name] += 1
        while f"{name}/{numbers[name]}" in uses:
            numbers[name] += 1
        return f"{name}/{numbers[name]}"

    return [name if uses[name] == 1 else numbered(name) for name in names]
