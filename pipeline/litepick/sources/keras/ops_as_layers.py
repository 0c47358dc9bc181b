"""Keras 3 writes its ops into an .h5 file as layers, under bare names that its own loader does not know."""

import inspect
from typing import Any

from litepick.sources.json_tree import mappings_in

_OP_MODULES = ("numpy", "core", "nn", "math", "image", "linalg", "einops")


def name_modules(config: dict[str, Any]) -> None:
    """Adds the module to each op's entry. Keras then hands it to the loader of .keras files, which knows the ops."""
    import keras

    for model in mappings_in(config):
        layers = model.get("layers")
        for entry in layers if isinstance(layers, list) else ():
            if not isinstance(entry, dict) or "module" in entry or not isinstance(entry.get("config"), dict):
                continue
            kind, settings = str(entry.get("class_name")), entry["config"]
            # Only a layer is trainable. The ops Add, Reshape and others have the names of layers.
            if "trainable" not in settings and (module := _module_of_op(kind)):
                entry.update(module=module, registered_name=kind)
                for call in entry.get("inbound_nodes", ()) if kind == "GetItem" else ():
                    _expand_ellipsis(call["args"])
            # The loader of .h5 files drops an `axis` that is not one number.
            elif hasattr(keras.layers, kind) and not isinstance(settings.get("axis", 0), int):
                entry.update(module="keras.layers", registered_name=None)


def _expand_ellipsis(arguments: list[Any]) -> None:
    """Replaces the `...` in an index with one `:` for each axis that it stands for.

    Keras cannot read `x[..., 0]` back from an .h5 file, but can read `x[:, :, 0]`.
    """
    if len(arguments) != 2:
        return
    tensor, key = arguments
    parts = key if isinstance(key, list) else [key]
    for index, part in enumerate(parts):
        if isinstance(part, dict) and part.get("class_name") == "__ellipsis__":
            indexed = sum(other is not None for other in parts) - 1
            whole = {"class_name": "__slice__", "config": dict.fromkeys(("start", "stop", "step"))}
            arguments[1] = [*parts[:index], *[whole] * (len(tensor["config"]["shape"]) - indexed), *parts[index + 1 :]]


def _module_of_op(kind: str) -> str | None:
    from keras.src import ops

    for module in (getattr(ops, name) for name in _OP_MODULES):
        op_class = getattr(module, kind, None)
        if inspect.isclass(op_class) and issubclass(op_class, ops.operation.Operation):
            return str(op_class.__module__)
    return None
