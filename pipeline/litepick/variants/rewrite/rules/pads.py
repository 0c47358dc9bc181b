"""Paddings that a window can do by itself, and those that a delegate lacks."""

from litepick.tflite.tensor import Tensor
from litepick.variants.rewrite.axes import form_of, pairs
from litepick.variants.rewrite.builder import MAX_INDICES, RESHAPES, Builder, same_type
from litepick.variants.rewrite.constants import filled
from litepick.variants.rewrite.draft import Step, require
from litepick.variants.rewrite.permutations import with_size
from litepick.variants.rewrite.rules.registry import cures, simplifies

_LOWEST = -3.4e38  # converters write the lowest float32 for minus infinity
_NEVER_NEGATIVE = frozenset({"RELU", "RELU6", "RELU_0_TO_1", "LOGISTIC", "SOFTMAX", "ABS", "SQUARE", "EXP"})
_KEEPS_SIGNS = frozenset({*RESHAPES, "TRANSPOSE", "SLICE", "STRIDED_SLICE", "MAX_POOL_2D", "AVERAGE_POOL_2D", "PAD"})
_KEEPS_SIGNS_OF_ALL = frozenset({"ADD", "MUL", "CONCATENATION"})
_MAX_PROOF = 64
_MAX_FILLED = 2**16


@simplifies("CONV_2D DEPTHWISE_CONV_2D MAX_POOL_2D")
def pad_as_same(b: Builder, node: Step) -> Tensor | None:
    """A padding that is just what `SAME` would add."""
    pad = b.graph.producer(node.input(), "PAD", "PADV2")
    if pad is None or node.options["padding"] != "VALID" or not b.graph.has_one_use(pad.output):
        return None
    x, sides = pad.input(), pairs(form_of(pad).actions, (0, 0))
    require(_value(b, pad) <= _LOWEST if node.op == "MAX_POOL_2D" else _value(b, pad) == 0)
    require(x.rank == node.output.rank == 4 and sides[0] == sides[3] == (0, 0) and same_type(x, pad.output))
    for axis, (window, stride) in enumerate(_windows(node), start=1):
        steps = -(-x.shape[axis] // stride)
        needed = max((steps - 1) * stride + window - x.shape[axis], 0)
        require(node.output.shape[axis] == steps and sides[axis][0] == needed // 2)
    return b.like(node, [x, *node.inputs[1:]], node.output.shape, padding="SAME")


@cures("PADV2")
def pad_with_zeros(b: Builder, node: Step) -> Tensor:
    """A maximum cannot tell zeros from lower values, if each window also holds a value that is not negative."""
    x, sides, value = node.input(), pairs(form_of(node).actions, (0, 0)), _value(b, node)
    if value != 0:
        pools = list(b.graph.readers(node.output))
        require(value < 0 and not b.graph.is_output(node.output) and x.rank == 4 and sides[0] == sides[3] == (0, 0))
        require(all(pool.op == "MAX_POOL_2D" and pool.options["padding"] == "VALID" for pool in pools))
        require(all(max(sides[at]) < size for pool in pools for at, (size, _) in enumerate(_windows(pool), start=1)))
        require(_is_never_negative(b, x))
    return b.like(node, node.inputs[:2], node.output.shape, "PAD")


@cures("PADV2")
def pad_as_concatenation(b: Builder, node: Step) -> Tensor:
    x, value = node.input(), _value(b, node)
    # An infinite constant would keep the node from being quantized, and mark the model as unsafe in fp16.
    require(abs(value) < 2**15 and node.output.size - x.size <= _MAX_FILLED)
    for axis, sides in enumerate(pairs(form_of(node).actions, (0, 0))):
        before, after = ([filled(value, with_size(x.shape, axis, side), x)] if side else [] for side in sides)
        x = b.concatenate([*before, x, *after], axis)
    return x


@cures("MIRROR_PAD")
def mirror_as_gather(b: Builder, node: Step) -> Tensor:
    x, skip = node.input(), int(node.options["mode"] == "REFLECT")
    for axis, (before, after) in enumerate(pairs(form_of(node).actions, (0, 0))):
        require(x.shape[axis] <= MAX_INDICES)
        inside = range(x.shape[axis])
        x = b.gather(x, axis, [*inside[skip:][:before][::-1], *inside, *inside[::-1][skip:][:after]])
    return x


def _value(b: Builder, pad: Step) -> float:
    return b.number(pad.input(2)) if pad.input(2) else 0


def _windows(node: Step) -> list[tuple[int, int]]:
    """The extent and the stride, down and across."""
    options = node.options
    if node.op == "MAX_POOL_2D":
        sizes = [options["filter_height"], options["filter_width"]]
    else:
        require(node.input(1).rank == 4)
        dilations = options["dilation_h_factor"], options["dilation_w_factor"]
        sizes = [(size - 1) * dilation + 1 for size, dilation in zip(node.input(1).shape[1:3], dilations, strict=True)]
    require(options["stride_h"] > 0 and options["stride_w"] > 0)
    return list(zip(sizes, (options["stride_h"], options["stride_w"]), strict=True))


def _is_never_negative(b: Builder, x: Tensor) -> bool:
    pending = [x]
    for place, tensor in enumerate(pending):
        step = b.graph.producer(tensor)
        if step is None or place > _MAX_PROOF:
            return False
        if step.op in _NEVER_NEGATIVE or step.activation in ("RELU", "RELU6"):
            continue
        if step.op not in _KEEPS_SIGNS and step.op not in _KEEPS_SIGNS_OF_ALL:
            return False
        pending += step.inputs[:1] if step.op in _KEEPS_SIGNS else step.inputs
    return True
