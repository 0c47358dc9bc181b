"""Loads models that still have the quantizing, pruning or clustering wrappers of tensorflow-model-optimization."""

import contextlib
from collections.abc import Iterator
from typing import Any

from litepick.core.errors import ModelError
from litepick.sources.json_tree import mappings_in

_WRAPPERS = {
    *("QuantizeAnnotate", "QuantizeLayer", "QuantizeWrapper", "QuantizeWrapperV2", "PruneLowMagnitude"),
    *("ClusterWeights", "ClusterWeightsRNN", "ClusterWeightsMHA"),
}


@contextlib.contextmanager
def toolkit_scope(config: dict[str, Any], label: str) -> Iterator[None]:
    """Lets Keras find the toolkit's classes, if the model has any."""
    wrapper = next((entry for entry in mappings_in(config) if str(entry.get("class_name")) in _WRAPPERS), None)
    if wrapper is None:
        yield
        return
    # Only a .keras file names each layer's module.
    if wrapper["class_name"] in ("QuantizeLayer", "QuantizeWrapperV2") and "module" in wrapper:
        raise ModelError(
            f"{label} has {wrapper['class_name']} layers, which tensorflow-model-optimization cannot read back from a "
            ".keras file. Save the trained model as an .h5 file or a SavedModel."
        )
    try:
        import tensorflow_model_optimization as toolkit
    except ModuleNotFoundError as error:
        raise ModelError(
            f"{label} has {wrapper['class_name']} layers, from tensorflow-model-optimization, which cannot be imported "
            f"({error}). Run `pip install tensorflow-model-optimization`, or save the model as a SavedModel."
        ) from error
    with (
        toolkit.quantization.keras.quantize_scope(),
        toolkit.sparsity.keras.prune_scope(),
        toolkit.clustering.keras.cluster_scope(),
    ):
        yield
