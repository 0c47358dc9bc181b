"""Which TensorFlow Lite release first loads each version of each op, and which version its integer form needs."""

from functools import cache
from pathlib import Path

Release = tuple[int, ...]

OLDEST_RELEASE: Release = (1, 5, 0)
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


def integer_version(op: str, bits: int) -> int:
    return _INTEGER_VERSIONS.get(op, (1, 1))[bits == 16]


def first_release(op: str, version: int) -> Release:
    """Custom ops bring their own kernels, so they need no particular release."""
    releases = _table().get(op)
    if releases is None:
        return OLDEST_RELEASE
    if version > len(releases):
        return max(max(known) for known in _table().values())
    return releases[max(version, 1) - 1]


@cache
def _table() -> dict[str, list[Release]]:
    lines = Path(__file__).with_suffix(".txt").read_text().splitlines()
    rows = (line.split() for line in lines if not line.startswith("#"))
    return {op: [(*map(int, release.split(".")), 0)[:3] for release in releases] for op, *releases in rows}
