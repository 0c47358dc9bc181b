"""Converts TensorFlow functions to a .tflite whose signatures have the source's names, in the source's order."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import tensorflow as tf

# The public converter loads the SavedModel twice more and repacks the result twice in Python. That takes several
# times the time and memory, for the same graph.
from tensorflow.lite.python.convert import ConverterError, convert_saved_model
from tensorflow.python.saved_model.loader_impl import parse_saved_model
from tensorflow.python.trackable.resource import CapturableResource

from litepick.core.errors import ModelError
from litepick.sources.converted_names import rename_interface
from litepick.sources.signature import DEFAULT_SIGNATURE
from litepick.sources.tensorflow.lowering import lower_further
from litepick.sources.tensorflow.rebuild import Function, input_key, output_key
from litepick.sources.tensorflow.traced import layer_of, nodes_of
from litepick.tflite.graph import Graph
from litepick.tflite.reader import read_graph
from litepick.tflite.writer import save_graph

_MAX_REASONS = 3


@dataclass(frozen=True)
class Signature:
    key: str
    function: Function
    inputs: list[str]
    outputs: list[str]


def convert(signatures: list[Signature], variables: list[Any], attributes: list[Any], folder: Path, path: Path) -> None:
    """Converts the signatures to one .tflite at `path`.

    The first signature becomes the first subgraph. `attributes` has the tables and files that the model reads.
    """
    _export(signatures, variables, attributes, folder)
    try:
        content = _run_converter(folder, signatures, builtins_only=True)
    except ConverterError:
        lowered = [replace(signature, function=lower_further(signature.function)) for signature in signatures]
        if lowered != signatures:
            convert(lowered, variables, attributes, folder, path)
            return
        # Allow Flex and custom ops, so that the caller can read from the result which ones the model needs.
        try:
            content = _run_converter(folder, signatures, builtins_only=False)
        except ConverterError as error:
            raise ModelError(
                f"TensorFlow cannot convert the model: {_reasons(str(error))}. The log has the converter's own words."
            ) from error
    graph = read_graph(content)
    _restore_names(graph, signatures)
    save_graph(graph, path)


def is_quantization_aware(nodes: Iterable[Any]) -> bool:
    return bool(_fake_quantizers(nodes))


def _fake_quantizers(nodes: Iterable[Any]) -> list[Any]:
    return [node for node in nodes if node.op.startswith(("FakeQuantWithMinMax", "QuantizeAndDequantizeV"))]


def _export_keys(signatures: list[Signature]) -> list[str]:
    """Returns a key for each signature that keeps their order, since the converter sorts the subgraphs by key."""
    return [DEFAULT_SIGNATURE, *(f"{DEFAULT_SIGNATURE}_{index:04}" for index in range(1, len(signatures)))]


def _export(signatures: list[Signature], variables: list[Any], attributes: list[Any], folder: Path) -> None:
    """Saves the functions in a bare module, since saving the model itself would trace every layer again."""
    functions = [signature.function for signature in signatures]
    captured = {id(tensor) for function in functions for tensor in function.captured_inputs}
    root = tf.Module()
    root.weights = [variable for variable in variables if id(variable.handle) in captured]
    # A table that nothing reads would still be filled at start-up, by an op that needs Flex.
    root.resources = [
        value
        for value in attributes
        if isinstance(value, tf.saved_model.Asset)
        or (isinstance(value, CapturableResource) and id(value.resource_handle) in captured)
    ]
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(root, str(folder), dict(zip(_export_keys(signatures), functions, strict=True)), options)
    if _is_single_batch(signatures):
        _forbid_fused_lstm(folder)


def _is_single_batch(signatures: list[Signature]) -> bool:
    specs = (spec for signature in signatures for spec in signature.function.structured_input_signature[0])
    return all(spec.shape.as_list()[:1] in ([], [1]) for spec in specs)


def _forbid_fused_lstm(folder: Path) -> None:
    """Removes the marks that make the converter use TFLite's fused LSTM op.

    Keras 2 adds these marks, but the fused op carries its state over into the app's next inference.
    """
    saved = parse_saved_model(str(folder))
    functions = saved.meta_graphs[0].graph_def.library.function
    if marked := [function for function in functions if "api_implements" in function.attr]:
        for function in marked:
            del function.attr["api_implements"]
        (folder / "saved_model.pb").write_bytes(saved.SerializeToString(deterministic=True))


def _run_converter(folder: Path, signatures: list[Signature], *, builtins_only: bool) -> bytes:
    ops = tf.lite.OpsSet
    quantizers = _fake_quantizers(node for signature in signatures for node in nodes_of(signature.function))
    is_low_bit = any(0 < node.attr["num_bits"].i < 8 for node in quantizers)
    content: bytes = convert_saved_model(
        saved_model_dir=str(folder),
        saved_model_version=1,
        saved_model_tags={tf.saved_model.SERVING},
        saved_model_exported_names=_export_keys(signatures),
        target_ops={ops.TFLITE_BUILTINS} if builtins_only else {ops.TFLITE_BUILTINS, ops.SELECT_TF_OPS},
        allow_custom_ops=not builtins_only,
        enable_composite_direct_lowering=True,
        # A SavedModel's recurrent loops were traced for any batch, and would need Flex ops.
        default_to_single_batch_in_tensor_list_ops=_is_single_batch(signatures),
        # In float32, the trained ranges would stay as QUANTIZE and DEQUANTIZE pairs around float ops.
        inference_type=tf.int8 if quantizers else tf.float32,
        inference_input_type=tf.float32,
        use_fake_quant_num_bits=is_low_bit,
        disable_infer_tensor_range=is_low_bit,
    )
    return content


def _reasons(message: str) -> str:
    errors = re.findall(r"error: (?:loc\(.*\): )?(.+)", message) or message.strip().splitlines()[:1]
    reasons = "; ".join(reason[:200] for reason in list(dict.fromkeys(errors))[:_MAX_REASONS])
    # A location is written as "layer/op@function".
    location = re.search(r'error: loc\([^\n]*?"([^"@]+)@', message)
    return f"{reasons}, in {layer_of(location[1])!r}. Write that part with other ops" if location else reasons


def _restore_names(graph: Graph, signatures: list[Signature]) -> None:
    converted, graph.signatures = graph.signatures, {}
    for key, signature in zip(_export_keys(signatures), signatures, strict=True):
        inputs = {name: input_key(index) for index, name in enumerate(signature.inputs)}
        outputs = {name: output_key(index) for index, name in enumerate(signature.outputs)}
        graph.signatures[signature.key] = rename_interface(graph, converted[key], signature.key, inputs, outputs)
