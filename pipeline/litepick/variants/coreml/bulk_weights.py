"""Makes coremltools store the weights of dense layers and tables in one piece.

Its builder of neural networks adds them to the file's protobuf one Python float at a time, which takes most of the
time of converting a large model.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from google.protobuf.wrappers_pb2 import BytesValue


def store_weights_in_bulk(builder_class: type) -> None:
    """Changes coremltools' `NeuralNetworkBuilder`. Call it once in a process."""
    for method, kind in (("add_inner_product", "innerProduct"), ("add_embedding_nd", "embeddingND")):
        setattr(builder_class, method, _in_bulk(getattr(builder_class, method), kind))


def _in_bulk(add_layer: Callable[..., Any], kind: str) -> Callable[..., Any]:
    def add(*args: Any, **kwargs: Any) -> Any:
        weights = kwargs.get("W")
        if not (isinstance(weights, np.ndarray) and weights.dtype == np.float32):
            return add_layer(*args, **kwargs)
        layer = add_layer(*args, **{**kwargs, "W": np.empty(0, np.float32)})
        # `floatValue` is field 1 of its message, and a list of floats is serialized just as a field of bytes is.
        serialized = BytesValue(value=weights.astype("<f4", copy=False).tobytes()).SerializeToString()
        getattr(layer, kind).weights.MergeFromString(serialized)
        return layer

    return add
