"""Loads one signature of a TensorFlow 1 or 2 SavedModel."""

import functools
from typing import Any

import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from tensorflow.python.saved_model.loader_impl import parse_saved_model

from litepick.config.model import ModelSettings
from litepick.core.errors import ModelError, suggest
from litepick.core.usercode import load_module
from litepick.core.wording import short_reason
from litepick.sources.base import refuse_text
from litepick.sources.origin import Origin
from litepick.sources.signature import DEFAULT_SIGNATURE, choose_signature
from litepick.sources.tensorflow.model import OPS_THAT_RUN_CODE, Entry, TensorFlowModel, refuse_ops_that_run_code
from litepick.sources.tensorflow.traced import input_spec, layer_of, nodes_in_graph, nodes_of

_OPS_THAT_READ_TEXT = ("String", "StaticRegex", "Regex", "Unicode", "LookupTableFind", "Parse", "Decode")


def load_saved_model(origin: Origin, settings: ModelSettings) -> TensorFlowModel:
    meta_graph = _serving_graph(origin)
    if not settings.allow_stored_code:
        refuse_ops_that_run_code(
            origin.label, {node.op for node in nodes_in_graph(meta_graph.graph_def)} & OPS_THAT_RUN_CODE
        )
    keys = sorted(key for key in meta_graph.signature_def if not key.startswith("__saved_model"))
    if not keys:
        raise ModelError(f"{origin.label} has no signature. Save it again with `signatures=` or `model.export`.")
    key, warnings = choose_signature(keys, settings.signature, origin.label)
    if settings.custom_layers:
        load_module(settings.custom_layers)  # it may register ops
    loaded = _load(origin, meta_graph)
    has_reference_variables = any(node.op == "VariableV2" for node in meta_graph.graph_def.node)

    def entry(key: str) -> Entry:
        function = loaded.signatures[key]
        specs = dict(sorted(function.structured_input_signature[1].items()))

        def call(function: Any, tensors: list[Any]) -> dict[str, Any]:
            return dict(sorted(function(**dict(zip(specs, tensors, strict=True))).items()))

        inputs = [input_spec(name, spec, settings) for name, spec in specs.items()]
        as_saved = functools.partial(call, function)
        if has_reference_variables:
            return Entry(inputs, functools.partial(call, _frozen(function)), as_saved)
        return Entry(inputs, as_saved)

    inputs, call, untouched = entry(key)
    if any(spec.dtype == "string" for spec in inputs):
        readers = [node.name for node in nodes_of(loaded.signatures[key]) if node.op.startswith(_OPS_THAT_READ_TEXT)]
        refuse_text(origin.label, inputs, map(layer_of, readers[:1]), ", or set model.signature" if keys[1:] else "")
    return TensorFlowModel(
        label=origin.label,
        settings=settings,
        signature=key,
        inputs=inputs,
        call=call,
        untouched=untouched,
        attributes=tf.train.TrackableView(loaded).descendants(),
        warnings=warnings,
        other_signatures={
            other: functools.partial(entry, other) for other in _other_signatures(meta_graph, key, keys, settings)
        },
    )


def _other_signatures(meta_graph: Any, judged: str, keys: list[str], settings: ModelSettings) -> list[str]:
    """Returns the signatures to keep in the file beside the judged one.

    These are the ones in `model.keep_signatures`, or by default all of them. The default leaves out a signature that
    computes the same as another, as the `serve` that Keras exports does.
    """
    if settings.keep_signatures is not None:
        for key in settings.keep_signatures:
            if key not in keys:
                raise ModelError(f"model.keep_signatures: there is no signature {key!r}. {suggest(key, keys)}")
        return [key for key in keys if key in settings.keep_signatures and key != judged]
    key_by_computation: dict[Any, str] = {}
    for key in (judged, *sorted(keys, key=lambda key: key == DEFAULT_SIGNATURE)):
        key_by_computation.setdefault(_computation(meta_graph, key), key)
    return list(key_by_computation.values())[1:]


def _computation(meta_graph: Any, key: str) -> Any:
    """Returns a key that two signatures share if they wrap the same function or, in TensorFlow 1, the same tensors."""
    outputs = sorted((name, tensor.name) for name, tensor in meta_graph.signature_def[key].outputs.items())
    library = {function.signature.name: function for function in meta_graph.graph_def.library.function}
    producers = {tensor.partition(":")[0] for _, tensor in outputs}
    wrappers = (
        library[node.attr["f"].func.name]
        for node in meta_graph.graph_def.node
        if node.name in producers and "f" in node.attr
    )
    called = tuple(node.attr["f"].func.name for wrapper in wrappers for node in wrapper.node_def if "f" in node.attr)
    return called or tuple(outputs)


def _frozen(function: Any) -> Any:
    """Returns the function with its variables turned into constants.

    TensorFlow 1's reference variables cannot be saved again.
    """
    frozen = convert_variables_to_constants_v2(function, lower_control_flow=False)

    def call(**tensors: Any) -> Any:
        outputs = frozen(*(tensors[name] for name in function._arg_keywords))
        return tf.nest.pack_sequence_as(function.structured_outputs, outputs)

    return call


def _serving_graph(origin: Origin) -> Any:
    try:
        graphs = parse_saved_model(str(origin.path)).meta_graphs
    except OSError as error:
        raise ModelError(f"{origin.label} has a damaged saved_model.pb. Copy or save it again.") from error
    if not graphs:
        raise ModelError(f"{origin.label} holds no graph. Save it again.")
    return next((graph for graph in graphs if list(graph.meta_info_def.tags) == ["serve"]), graphs[0])


def _load(origin: Origin, meta_graph: Any) -> Any:
    if any(node.user_object.identifier == "optimizer" for node in meta_graph.object_graph_def.nodes):
        # Keras 2 registers the type that an old model's optimizer is restored into.
        import tf_keras  # noqa: F401
    try:
        return tf.saved_model.load(str(origin.path), tags=list(meta_graph.meta_info_def.tags))
    except (OSError, tf.errors.OpError) as error:
        cause = short_reason(str(error).strip().partition("\n")[0])
        raise ModelError(f"Cannot load {origin.label}: {cause}. Check that its variables/ folder is whole.") from error
