"""The version that a node's op needs for its types and options, and the oldest runtime that can run a set of nodes.

A runtime looks only at the version that a file states. If that is too low, an older runtime loads a file that it cannot
run, and a delegate takes nodes that it cannot compute. The rules are those of LiteRT's op_version.cc.
"""

from collections.abc import Collection, Iterator

from litepick.config.runtime_names import tflite_version
from litepick.tflite.forms import form_of
from litepick.tflite.graph import Node
from litepick.tflite.kernel_faults import faults_of
from litepick.tflite.releases import OLDEST_RELEASE, first_release
from litepick.tflite.tensor import Tensor
from litepick.tflite.tested_forms import TESTED_RELEASES, releases_that_run

# With int8 activations, then with int16. An op that is not listed keeps its version.
_INTEGER_VERSIONS: dict[str, tuple[int, int]] = {
    op: versions
    for versions, ops in {
        (1, 2): "LEAKY_RELU",
        (1, 3): "GATHER_ND",
        (1, 4): "DYNAMIC_UPDATE_SLICE",
        (2, 1): "DEPTH_TO_SPACE GELU SPACE_TO_DEPTH SPLIT_V SQUARED_DIFFERENCE STRIDED_SLICE SUM TRANSPOSE_CONV",
        (2, 2): "SQRT",
        (2, 3): "ADD AVERAGE_POOL_2D BATCH_MATMUL CONCATENATION LOGISTIC MAX_POOL_2D MEAN MIRROR_PAD PACK PAD PADV2 "
        "REDUCE_MAX REDUCE_MIN RELU RELU6 RSQRT SOFTMAX TANH",
        (2, 4): "BATCH_TO_SPACE_ND GATHER MAXIMUM MINIMUM MUL NOT_EQUAL RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR SLICE "
        "SPACE_TO_BATCH_ND SPLIT UNPACK",
        (2, 5): "EQUAL SUB TRANSPOSE",
        (3, 3): "BROADCAST_TO",
        (3, 4): "CONV_2D",
        (3, 5): "DEPTHWISE_CONV_2D",
        (4, 7): "FULLY_CONNECTED",
    }.items()
    for op in ops.split()
}
# Float activations and int8 weights: with one scale, then with one per channel.
_HYBRID_VERSIONS = {
    "CONV_2D": (2, 5),
    "DEPTHWISE_CONV_2D": (4, 6),
    "FULLY_CONNECTED": (3, 12),
    "EMBEDDING_LOOKUP": (1, 4),
}
_NARROW_WEIGHT_VERSIONS = {
    "int4": {"CONV_2D": 7, "DEPTHWISE_CONV_2D": 7, "FULLY_CONNECTED": 10, "EMBEDDING_LOOKUP": 4},
    "int2": {"FULLY_CONNECTED": 14, "EMBEDDING_LOOKUP": 5},
}
_DEQUANTIZE_VERSIONS = {"int8": 2, "int16": 3, "float16": 3, "int4": 6, "int2": 7}
# With an input of more than four dimensions.
_HIGH_RANK_VERSIONS = {
    **{"TRANSPOSE": 4, "SLICE": 5, "STRIDED_SLICE": 4, "PAD": 4, "PADV2": 4},
    **{"SUB": 3, "DIV": 2, "MAXIMUM": 3, "MINIMUM": 3, "SELECT": 3},
}
_DATA_INPUT = {"SPLIT": 1, "TRANSPOSE_CONV": 2}


def integer_version(op: str, bits: int) -> int:
    return _INTEGER_VERSIONS.get(op, (1, 1))[bits == 16]


def hybrid_version(op: str, per_channel: bool) -> int:
    return _HYBRID_VERSIONS[op][per_channel]


def true_version(node: Node) -> int:
    """Returns the version that the node states, or the one that it needs if that is higher."""
    return node.version if node.is_custom else max(node.version, needed_version(node))


def needed_version(node: Node) -> int:
    """Returns the lowest version that a builtin node's types and options allow, as far as the tables here know."""
    return max(_version_for_types(node), _version_for_features(node))


def max_rank(op: str) -> int | None:
    """Returns the most dimensions that any version of the op takes, or None if its version does not depend on them."""
    if op not in _HIGH_RANK_VERSIONS:
        return None
    return 6 if op == "TRANSPOSE" else 5


def data_input(node: Node) -> Tensor:
    """Returns the input that holds the node's data, which for most ops is the first."""
    return node.input(_DATA_INPUT.get(node.op, 0))


def runtime_needed(nodes: Collection[Node]) -> str:
    """Returns the oldest TensorFlow Lite that runs these nodes on one of its CPU paths, such as `2.17.0`."""
    releases = [first_release(node.op, true_version(node)) for node in nodes]
    releases += [(*tflite_version(name), 0) for node in nodes for name in _releases_that_mended(node)]
    return ".".join(map(str, max(releases, default=OLDEST_RELEASE)))


def _releases_that_mended(node: Node) -> Iterator[str]:
    """Yields each release before which the node is wrong on both CPU paths, although its version may load."""
    for fault in faults_of(node):
        if fault.fixed_in and fault.builtin and fault.xnnpack:
            yield fault.fixed_in
    right_on = releases_that_run(form) if (form := form_of(node)) else []
    if right_on and right_on[0] != TESTED_RELEASES[0]:
        yield right_on[0]


def _version_for_types(node: Node) -> int:
    op, output = node.op, node.output
    data, weights = data_input(node), node.input(1)
    if op == "QUANTIZE":
        return 2 if output.dtype == "int16" else 1
    if op == "DEQUANTIZE":
        return 5 if data.dtype == "int8" and len(_scales(data)) > 1 else _DEQUANTIZE_VERSIONS.get(data.dtype, 1)
    # These two also take int8 values that have no scale.
    if op == "CAST" and "int8" in (data.dtype, output.dtype):
        return 3
    if op == "GATHER" and data.dtype == "int8":
        return integer_version(op, 8)
    if op in _HYBRID_VERSIONS:
        if (op, data.dtype, weights.dtype) == ("FULLY_CONNECTED", "int16", "int4"):
            return 13
        if op in _NARROW_WEIGHT_VERSIONS.get(weights.dtype, {}):
            return _NARROW_WEIGHT_VERSIONS[weights.dtype][op]
        if weights.dtype == "int8" and output.dtype == "float32":
            return hybrid_version(op, len(_scales(weights)) > 1)
    if data.dtype not in ("int8", "int16") or not _scales(data):
        return 1
    if (op, data.dtype) == ("MUL", "int8") and data.scale * weights.scale >= output.scale:
        return 3
    return integer_version(op, 8 if data.dtype == "int8" else 16)


def _version_for_features(node: Node) -> int:
    op, options, data = node.op, node.options, node.input()
    if op in _HIGH_RANK_VERSIONS and (rank := max((tensor.rank for tensor in node.inputs), default=0)) > 4:
        return 6 if op == "TRANSPOSE" and rank > 5 else _HIGH_RANK_VERSIONS[op]
    match op:
        case "CONV_2D" if data.rank == node.input(1).rank == 4 and data.shape[-1] > node.input(1).shape[-1]:
            return 6  # a grouped convolution
        case "DEPTHWISE_CONV_2D" if max(options["dilation_w_factor"], options["dilation_h_factor"]) > 1:
            return 2
        case "FULLY_CONNECTED":
            return 6 if len(node.inputs) == 2 else 5 if options["keep_num_dims"] else 1
        case "TRANSPOSE_CONV":
            return 4 if node.activation != "NONE" else 3 if node.input(3) else 1
        case "RESIZE_BILINEAR" if options["half_pixel_centers"]:
            return 3
        case "RESIZE_NEAREST_NEIGHBOR" if options["half_pixel_centers"] or options["align_corners"]:
            return 3
        case "FLOOR_DIV" if data.dtype == "float32":
            return 2
        case "BROADCAST_TO":
            return 2
    return 1


def _scales(tensor: Tensor) -> tuple[float, ...]:
    return tensor.quantization.scales if tensor.quantization else ()
