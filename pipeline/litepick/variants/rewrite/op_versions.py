"""The version that a new node needs. The rules are those of LiteRT's op_version.cc."""

from collections.abc import Mapping, Sequence
from typing import Any

from litepick.tflite.graph import Node
from litepick.tflite.tensor import Tensor
from litepick.tflite.versions import integer_version
from litepick.variants.rewrite.draft import require

_ABOVE_RANK_4 = {
    **{"TRANSPOSE": 4, "SLICE": 5, "STRIDED_SLICE": 4, "PAD": 4, "PADV2": 4},
    **{"SUB": 3, "DIV": 2, "MAXIMUM": 3, "MINIMUM": 3, "SELECT": 3},
}
_DATA_INPUT = {"SPLIT": 1, "TRANSPOSE_CONV": 2}


def version_for(op: str, inputs: Sequence[Tensor], options: Mapping[str, Any], like: Node | None) -> int:
    """`like` is a node of the same op and types, if there is one."""
    if op == "RESHAPE":
        return 1
    data = inputs[_DATA_INPUT.get(op, 0)]
    needed = _for_features(op, inputs, options)
    if data.dtype == "float32" and op != "CAST" and not any(one.quantization or one.is_sparse for one in inputs):
        return needed
    if like and not (op in _ABOVE_RANK_4 and data.quantization):
        return max(like.version, needed)
    require(data.quantization and op != "TILE")
    if data.dtype == "uint8":
        return needed
    return max(integer_version(op, 8 if data.dtype == "int8" else 16), needed)


def _for_features(op: str, inputs: Sequence[Tensor], options: Mapping[str, Any]) -> int:
    if op in _ABOVE_RANK_4 and (rank := max(tensor.rank for tensor in inputs)) > 4:
        require(rank <= (6 if op == "TRANSPOSE" else 5))
        return 6 if rank == 6 else _ABOVE_RANK_4[op]
    match op:
        case "CONV_2D" if inputs[0].shape[-1] != inputs[1].shape[-1]:
            return 6
        case "DEPTHWISE_CONV_2D" if (options["dilation_w_factor"], options["dilation_h_factor"]) != (1, 1):
            return 2
        case "FULLY_CONNECTED":
            return 6 if len(inputs) == 2 else 5 if options["keep_num_dims"] else 1
        case "TRANSPOSE_CONV" if options["fused_activation_function"] != "NONE":
            return 4
        case "TRANSPOSE_CONV" if len(inputs) == 4 and inputs[3]:
            return 3
        case "RESIZE_BILINEAR" if options["half_pixel_centers"]:
            return 3
        case "RESIZE_NEAREST_NEIGHBOR" if options["half_pixel_centers"] or options["align_corners"]:
            return 3
        case "FLOOR_DIV" | "BROADCAST_TO":
            return 2
    return 1
