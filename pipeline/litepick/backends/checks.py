"""The building blocks of a delegate's table of ops. A check takes a node, and returns a `Refusal` or None."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from litepick.backends import remedies
from litepick.tflite.graph import Node
from litepick.tflite.tensor import Tensor

T = TypeVar("T")

FLOAT = ("float32",)
HALF = ("float16",)
QUANTIZED = ("int8", "uint8")
INT = ("int32",)
BOOL = ("bool",)

OUTPUT = -1  # pass this in place of an input's position to check the node's output


class Refusal(NamedTuple):
    reason: str
    remedy: str | None = None
    # True if the cause is not tied to one op, as with a tensor's type or rank, so that one fix covers all such ops.
    spans_ops: bool = False


Check = Callable[[Node], Refusal | None]
OpTable = Mapping[str, Sequence[Check]]  # a node is supported if it passes every check in its op's row


def by_op(rows: Mapping[str, T]) -> dict[str, T]:
    """Returns a table with one key per op, from rows whose keys may name several ops, such as "ADD SUB"."""
    table: dict[str, T] = {}
    for ops, row in rows.items():
        for op in ops.split():
            if op in table:
                raise ValueError(f"{op} has two rows")
            table[op] = row
    return table


def first_refusal(node: Node, checks: Iterable[Check]) -> Refusal | None:
    for check in checks:
        if refusal := check(node):
            return refusal
    return None


def operand(node: Node, position: int) -> Tensor:
    return node.output if position == OUTPUT else node.input(position)


def require(test: Callable[[Node], object], reason: str, remedy: str | None = None) -> Check:
    """Makes a check that refuses a node that fails `test`. `reason` says what is wrong with such a node."""
    refusal = Refusal(reason, remedy)
    return lambda node: None if test(node) else refusal


def all_of(*checks: Check) -> Check:
    return lambda node: first_refusal(node, checks)


def when(test: Callable[[Node], object], *checks: Check) -> Check:
    """Makes a check that applies `checks` only to the nodes that pass `test`."""
    return lambda node: first_refusal(node, checks) if test(node) else None


def up_to_version(highest: int) -> Check:
    def check(node: Node) -> Refusal | None:
        if node.version <= highest:
            return None
        return Refusal(f"op version {node.version}; the limit is {highest}", remedies.for_version(node))

    return check


def wrong_type(tensor: Tensor) -> Refusal:
    return Refusal(f"works on {tensor.dtype} tensors", remedies.for_type(tensor), spans_ops=True)


def types(allowed: Sequence[str], *positions: int) -> Check:
    """Makes a check on the types of the operands at `positions`, or of the first input if none is given."""

    def check(node: Node) -> Refusal | None:
        for position in positions or (0,):
            if (tensor := operand(node, position)).dtype not in allowed:
                return wrong_type(tensor)
        return None

    return check


def wrong_rank(tensor: Tensor, lowest: int, highest: int) -> Refusal:
    if tensor.rank > highest:
        return Refusal(
            f"has a tensor of rank {tensor.rank}; the limit is {highest}", remedies.LOWER_RANK, spans_ops=True
        )
    return Refusal(f"has a tensor of rank {tensor.rank}; it needs at least {lowest}", remedies.RAISE_RANK)


def rank(lowest: int, highest: int, *positions: int) -> Check:
    """Makes a check on the ranks of the operands at `positions`, or of the first input if none is given."""

    def check(node: Node) -> Refusal | None:
        for position in positions or (0,):
            if not lowest <= (tensor := operand(node, position)).rank <= highest:
                return wrong_rank(tensor, lowest, highest)
        return None

    return check


def constant(subject: str, *positions: int, remedy: str = remedies.MAKE_CONSTANT) -> Check:
    """Makes a check that the inputs at `positions` are constant. `subject` names them, as in "its weights"."""
    return require(
        lambda node: all(node.input(position).is_constant for position in positions),
        f"{subject} must be constant",
        remedy,
    )


def input_count(*allowed: int) -> Check:
    return require(lambda node: len(node.inputs) in allowed, f"needs {' or '.join(map(str, allowed))} inputs")


def option(name: str, *allowed: object, remedy: str | None = None) -> Check:
    def check(node: Node) -> Refusal | None:
        value = node.options[name]
        if value in allowed:
            return None
        return Refusal(f"{name} is {value}; it must be {' or '.join(map(str, allowed))}", remedy)

    return check


def activation(*allowed: str) -> Check:
    def check(node: Node) -> Refusal | None:
        if node.activation in allowed:
            return None
        return Refusal(f"has a fused {node.activation} activation", remedies.UNFUSE)

    return check


def count_computed_inputs(node: Node) -> int:
    """Counts the inputs that are computed at run time, which are those that are present and not constant."""
    return sum(1 for tensor in node.inputs if tensor and not tensor.is_constant)


def is_hybrid(node: Node, weights_position: int = 1) -> bool:
    """Whether the node has a float input and 8-bit weights, as dynamic-range quantization produces."""
    return node.input().dtype in FLOAT and node.input(weights_position).dtype in QUANTIZED


def same_quantization(tensors: Iterable[Tensor]) -> bool:
    return len({(tensor.scale, tensor.zero_point) for tensor in tensors}) <= 1


NO_ACTIVATION = activation("NONE")
NOT_EMPTY = require(lambda node: node.input().size, "its input is empty")
UNIT_BETA = option("beta", 1, remedy="Multiply the logits by beta before the softmax.")
DEFAULT_WEIGHTS_FORMAT = option("weights_format", "DEFAULT")
REFLECT_MODE = option("mode", "REFLECT", remedy="Pad in REFLECT mode, or with zeros.")
BLOCK_SIZE_OVER_ONE = require(lambda node: node.options["block_size"] > 1, "has a block size of 1", "Remove the layer.")
PLAIN_SLICE = require(
    lambda node: not any(node.options[f"{name}_mask"] for name in ("ellipsis", "new_axis", "shrink_axis")),
    "adds or drops an axis, or uses `...`",
    "Slice with a range on every axis, such as x[:, 0:1, :] for x[:, 0], then reshape.",
)
