"""Finds the code that loading or running a model file would execute, before anything is loaded.

Keras 2 has no safe mode for .h5 files, and in any format imports whatever module a config names.
"""

import builtins
import copy
from collections.abc import Collection, Iterator
from typing import Any

from litepick.sources.json_tree import mappings_in

_LIBRARIES = {"keras", "tf_keras", "keras_hub", "keras_cv", "keras_nlp", "tensorflow", "tensorflow_model_optimization"}
_PURE_FUNCTIONS = ("keras.ops", "keras.src.ops", "keras.activations", "keras.src.activations")
# The first holds a pickle, and the second loads whatever SavedModel it names.
_LAYERS_THAT_LOAD = {"TorchModuleWrapper", "TFSMLayer"}


def code_in_config(config: Any, own_names: Collection[str]) -> Iterator[str]:
    """Describes each piece of stored code. `own_names` are the objects that the user's module defines.

    Keras looks those names up first, so a config may use them safely.
    """
    for entry in mappings_in(copy.deepcopy(config)):
        kind, settings = entry.get("class_name"), entry.get("config")
        if kind == "Lambda" and isinstance(settings, dict):
            is_known = _is_known_function(settings.get("function"), own_names)
            if not is_known or any(map(_holds_bytecode, mappings_in(settings))):
                yield f"the Lambda layer {settings.get('name')!r}"
                settings.clear()  # so that its function is not reported a second time
        elif _holds_bytecode(entry):
            yield "a Python lambda"
        elif isinstance(kind, str) and kind in _LAYERS_THAT_LOAD:
            yield f"a {kind}"
        elif foreign := _foreign_object(entry, own_names):
            yield foreign


def _holds_bytecode(entry: dict[str, Any]) -> bool:
    return entry.get("class_name") == "__lambda__" or any(
        key.endswith("_type") and value == "lambda" for key, value in entry.items()
    )


def _is_known_function(function: Any, own_names: Collection[str]) -> bool:
    """Accepts the user's own functions, and Keras's ops and activations.

    A Lambda layer calls its function with arguments from the file, so other library functions are not safe.
    """
    if not isinstance(function, dict):
        return isinstance(function, str) and function in own_names
    name = function.get("config")
    return function.get("class_name") == "function" and (
        (isinstance(name, str) and name in own_names) or str(function.get("module")).startswith(_PURE_FUNCTIONS)
    )


def _foreign_object(entry: dict[str, Any], own_names: Collection[str]) -> str | None:
    module = entry.get("module")
    if "class_name" not in entry or not isinstance(module, str) or module.partition(".")[0] in _LIBRARIES:
        return None
    is_function = entry["class_name"] == "function"
    name = str(entry.get("config") if is_function else entry.get("spec_name", entry["class_name"]))
    key = name if is_function else str(entry.get("registered_name", name))
    # Keras files its own activations under `builtins`.
    words = (name, entry.get("registered_name") or name)
    names_python = any(hasattr(builtins, str(word).partition(".")[0]) for word in words)
    is_keras_function = is_function and module == "builtins" and not names_python
    return None if key in own_names or is_keras_function else f"{module}.{name}"
