"""Loads a .keras or .h5 file with the Keras that wrote it."""

import contextlib
import functools
import importlib
import json
import pickle
from types import ModuleType
from typing import Any

import tensorflow as tf

from litepick.config.model import ModelSettings
from litepick.core.errors import ModelError
from litepick.core.names import distinct
from litepick.core.usercode import load_module
from litepick.core.wording import short_reason
from litepick.records.source import TensorSpec
from litepick.sources.base import refuse_stored_code, refuse_text
from litepick.sources.keras.file import KerasFile
from litepick.sources.keras.int8_layers import attributes_for_tracing, is_int8_dense, restore_int8_weights
from litepick.sources.keras.ops_as_layers import name_modules
from litepick.sources.keras.optimization_toolkit import toolkit_scope
from litepick.sources.keras.stored_code import code_in_config
from litepick.sources.origin import Origin
from litepick.sources.signature import DEFAULT_SIGNATURE, choose_signature
from litepick.sources.tensorflow.model import TensorFlowModel
from litepick.sources.tensorflow.traced import input_spec

# Beyond this many steps, unrolling a recurrent layer costs more size and time than a delegate saves.
_MAX_UNROLLED_STEPS = 64


def load_keras(file: KerasFile, origin: Origin, settings: ModelSettings) -> TensorFlowModel:
    signature, _ = choose_signature([DEFAULT_SIGNATURE], settings.signature, origin.label)
    as_saved = _load(file, origin, settings)
    replaced = file.use_float32()
    model = _load(file, origin, settings) if replaced else as_saved
    layers = list(model._flatten_layers())
    for layer in (*layers, *as_saved._flatten_layers()):
        if _is_recurrent(layer) and layer.stateful:
            layer.reset_states()
    inputs = _inputs_of(model, settings, origin.label)
    int8_layers = list(filter(is_int8_dense, layers))

    def run(keras_model: Any, tensors: list[Any]) -> dict[str, Any]:
        outputs = keras_model(tf.nest.pack_sequence_as(inputs, tensors), training=False)
        names = _names(outputs, getattr(keras_model, "outputs", None), "output")
        return dict(zip(names, tf.nest.flatten(outputs), strict=True))

    def call(tensors: list[Any]) -> dict[str, Any]:
        with contextlib.ExitStack() as changes:
            if not file.is_keras_2:
                _use_plain_argmax(changes)
            for layer in filter(_is_recurrent, layers):
                _unroll_if_short(layer, changes)
            for layer in int8_layers:
                for name, value in attributes_for_tracing(layer).items():
                    _replace(changes, layer, name, value)
            return run(model, tensors)

    def untouched(tensors: list[Any]) -> dict[str, Any]:
        saved_inputs = tf.nest.flatten(_inputs_of(as_saved, settings, origin.label))
        return run(as_saved, [tf.cast(new, old.dtype) for new, old in zip(tensors, saved_inputs, strict=True)])

    # Tracing takes seconds, so a model that `call` leaves as it is gets traced only once.
    may_use_argmax = settings.custom_layers or settings.allow_stored_code or "argm" in json.dumps(file.config).lower()
    may_be_changed = replaced or may_use_argmax or int8_layers or any(map(_is_recurrent, layers))
    names = _names(inputs, getattr(model, "inputs", None), "input")
    specs = [input_spec(name, tensor, settings) for name, tensor in zip(names, tf.nest.flatten(inputs), strict=True)]
    if any(spec.dtype == "string" for spec in specs):
        _refuse_text(model, specs, origin.label)
    return TensorFlowModel(
        label=origin.label,
        settings=settings,
        signature=signature,
        inputs=specs,
        call=call,
        untouched=untouched if may_be_changed else None,
        finish=restore_int8_weights if int8_layers else None,
        attributes=[value for layer in layers for value in vars(layer).values()],
        warnings=[f"The model uses {' and '.join(replaced)}. It was converted in float32."] if replaced else [],
    )


def _load(file: KerasFile, origin: Origin, settings: ModelSettings) -> Any:
    keras = importlib.import_module(file.library)
    custom_objects = _custom_objects(origin, settings, keras)
    if not settings.allow_stored_code:
        refuse_stored_code(origin.label, code_in_config(file.config, custom_objects))
    if not file.is_keras_2 and file.path.is_file():
        name_modules(file.config)
    path = file.save()
    try:
        with toolkit_scope(file.config, origin.label):
            return keras.models.load_model(
                str(path), custom_objects, compile=False, safe_mode=not settings.allow_stored_code
            )
    except (TypeError, ValueError, KeyError, AttributeError, NotImplementedError) as error:
        raise ModelError(
            f"Keras {2 if file.is_keras_2 else 3} cannot load {origin.label}: {_root_cause(error)}. For layers or "
            f"functions of your own, set model.custom_layers to a module that defines them on {keras.__name__}."
        ) from error


def _refuse_text(model: Any, inputs: list[TensorSpec], label: str) -> None:
    def has_text(tensors: Any) -> bool:
        return any(tf.as_dtype(tensor.dtype) == tf.string for tensor in tf.nest.flatten(tensors))

    # A nested model has one call for its own graph, and then the one that this model makes.
    calls = [(layer, layer._inbound_nodes[-1]) for layer in model.layers if layer._inbound_nodes]
    readers = [layer for layer, call in calls if has_text(call.input_tensors) and not has_text(call.output_tensors)]
    new_inputs = [f"model.inputs[{index}]" for index, spec in enumerate(inputs) if spec.dtype != "string"]
    new_inputs += (f"model.get_layer({layer.name!r}).output" for layer in readers)
    is_plain = readers and not any(hasattr(layer, "layers") for layer in readers)
    advice = f": save `keras.Model([{', '.join(new_inputs)}], model.outputs)`" if is_plain else ""
    refuse_text(label, inputs, (layer.name for layer in readers), advice)


def _custom_objects(origin: Origin, settings: ModelSettings, keras: ModuleType) -> dict[str, Any]:
    objects: dict[str, Any] = {}
    for path in origin.pickles if settings.allow_stored_code else ():
        objects.update(pickle.loads(path.read_bytes()))
    if settings.custom_layers:
        for name, value in vars(load_module(settings.custom_layers)).items():
            # Skip what the module imported from Keras, which may be another major version than the file needs.
            if callable(value) and not str(getattr(value, "__module__", "")).startswith(("keras.", "tf_keras.")):
                objects[name] = value
    return {**keras.utils.get_custom_objects(), **objects}


def _root_cause(error: BaseException) -> str:
    """Returns the innermost message. Keras wraps an error once per level of nesting, with the whole config."""
    last = str(error).rpartition("Exception encountered: ")[2]
    return short_reason(last.strip().partition("\n")[0].partition(". ")[0])


def _replace(changes: contextlib.ExitStack, holder: Any, name: str, value: Any) -> None:
    """Sets an attribute until `changes` closes."""
    changes.callback(setattr, holder, name, getattr(holder, name))
    setattr(holder, name, value)


def _use_plain_argmax(changes: contextlib.ExitStack) -> None:
    """Replaces the argmax and argmin of Keras 3 with TensorFlow's own, until `changes` closes.

    Keras 3 uses bit operations to tell -0.0 from 0.0 there. Those need Flex, and Core ML lacks them.
    """
    from keras.src import backend

    def plain(find: Any, x: Any, axis: int | None = None, keepdims: bool = False) -> Any:
        x = tf.convert_to_tensor(x)
        places = find(tf.reshape(x, [-1]) if axis is None else x, axis or 0, output_type=tf.int32)
        if not keepdims:
            return places
        return tf.reshape(places, [1] * x.shape.rank) if axis is None else tf.expand_dims(places, axis)

    # This module is private to Keras. If a release moves it, only models with an argmax are affected.
    with contextlib.suppress(AttributeError):
        _replace(changes, backend.ops.numpy, "argmax", functools.partial(plain, tf.argmax))
        _replace(changes, backend.ops.numpy, "argmin", functools.partial(plain, tf.argmin))


def _is_recurrent(layer: Any) -> bool:
    return hasattr(layer, "unroll") and hasattr(layer, "cell")


def _unroll_if_short(layer: Any, changes: contextlib.ExitStack) -> None:
    """Unrolls a short recurrent layer. Delegates and quantizers can take the result, but not a WHILE loop."""
    # Keras 2 would otherwise take its cuDNN-compatible path, which ignores `unroll`.
    if hasattr(layer, "_could_use_gpu_kernel"):
        _replace(changes, layer, "_could_use_gpu_kernel", False)
    changes.callback(setattr, layer, "unroll", layer.unroll)
    call = layer.call

    @functools.wraps(call)
    def call_unrolled_if_short(sequences: Any, *args: Any, **kwargs: Any) -> Any:
        steps = tf.nest.flatten(sequences)[0].shape[0 if getattr(layer, "time_major", False) else 1]
        layer.unroll = steps is not None and steps <= _MAX_UNROLLED_STEPS
        return call(sequences, *args, **kwargs)

    _replace(changes, layer, "call", call_unrolled_if_short)


def _inputs_of(model: Any, settings: ModelSettings, label: str) -> Any:
    """Returns an object with a shape and a dtype for each input, nested as the model takes them."""
    if getattr(model, "inputs", None):
        # A Keras 3 Sequential keeps its graph in an inner model.
        return (getattr(model, "_functional", None) or model).input
    # A subclassed model remembers only the shapes that it was built on.
    shapes = (model.get_build_config() or {}).get("input_shape") or settings.shapes
    if not shapes:
        raise ModelError(f"{label} does not say what its inputs are. Set model.shapes, such as {{x: [1, 28, 28]}}.")
    return _specs_from(shapes)


def _specs_from(shapes: Any) -> Any:
    if isinstance(shapes, dict):
        return {name: _specs_from(shape) for name, shape in shapes.items()}
    if isinstance(shapes[0], list | tuple):
        return [_specs_from(shape) for shape in shapes]
    return tf.TensorSpec([None, *shapes[1:]])


def _names(nested: Any, symbolic: list[Any] | None, fallback: str) -> list[str]:
    """Names each flattened tensor after its key in a dict, or else after its layer."""
    paths = list(tf.__internal__.nest.yield_flat_paths(nested))
    names = []
    for position, path in enumerate(paths):
        if any(isinstance(step, str) for step in path):
            names.append("_".join(map(str, path)))
        elif symbolic and len(symbolic) == len(paths):
            names.append(symbolic[position]._keras_history[0].name)
        else:
            names.append(fallback)
    return distinct(names)
