"""Loads, exports and runs a model of transformers or timm in a `ChildProcess`, so it must not import litepick."""

import contextlib
import gc
import os
import sys
from typing import Any

Array = tuple[str, list[int], bytes]  # dtype, shape, values
Shapes = dict[str, list[int]]


class Host:
    def __init__(self) -> None:
        # Some of the libraries would import TensorFlow wherever it is installed.
        sys.modules["tensorflow"] = None  # type: ignore[assignment]
        gc.disable()
        import torch
        import torch._dynamo  # torchvision imports it, and it must register its own ops as usual

        self._torch = torch

    def load(self, plan: dict[str, Any]) -> tuple[str | None, list[tuple[str, str, list[int]]], dict[str, Any]]:
        """Returns a generator's first signature, the inputs, and the fields of the model's card.

        Each input is a name, a type and a shape, with -1 for an open size.
        """
        from .base import Refusal, import_library, import_torchvision, refusing_pickles

        os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
        if not plan["trusted"]:  # A model's own code may be in another repository. All other files are here.
            os.environ["HF_HUB_OFFLINE"] = "1"
        import_torchvision()
        for library in plan["libraries"]:
            import_library(library)
        if plan["library"] == "timm":
            from .from_timm import load
        else:
            from .from_transformers import load
        with contextlib.nullcontext() if plan["trusted"] else refusing_pickles():
            self._loaded = loaded = load(plan)
        gc.freeze()
        gc.enable()
        float_bytes = 4 * sum(weights.numel() for weights in loaded.module.parameters())
        if float_bytes > plan["max_float_bytes"]:
            raise Refusal(
                f"has {float_bytes / 2**30:.1f} GB of weights in float32, which is more than a .tflite holds. "
                "Choose a smaller model."
            )
        signature = loaded.generator and loaded.generator.first_signature
        return signature, [(name, *spec) for name, spec in loaded.inputs.items()], loaded.card

    def try_shapes(self, shapes: Shapes) -> None:
        """Runs the model once, and refuses it if an output depends on weights that its checkpoint lacks."""
        from .base import lacks_weights

        missing = self._loaded.missing_weights
        outputs = self._answers(self._loaded.module, self._examples(shapes))
        if missing and any(values.isnan().any() for values in outputs.values()):
            raise lacks_weights(missing)

    def export(self, shapes: Shapes, path: str) -> None:
        """Exports a second instance, since tracing may leave its own tensors in a model's caches."""
        self._export(self._loaded.load_again(), self._examples(shapes), path)
        gc.collect()

    def render_chats(self, messages: list[str]) -> Any:
        return self._loaded.generator.render_chats(messages)

    def export_decode(self, shapes: Shapes, path: str) -> None:
        with self._torch.no_grad():
            module, examples = self._loaded.load_generator_again().decode_entry_point(self._examples(shapes))
        self._export(module, examples, path)
        del module
        gc.collect()

    def run(self, inputs: dict[str, Array]) -> dict[str, Array]:
        return _packed(self._answers(self._loaded.module, self._unpacked(inputs)))

    def generate(self, inputs: dict[str, Array], max_tokens: int) -> dict[str, Array]:
        with self._torch.no_grad():
            return _packed(self._loaded.generator.generate(self._unpacked(inputs), max_tokens))

    def _export(self, module: Any, examples: dict[str, Any], path: str) -> None:
        self._answers(module, examples)  # fills the model's caches with real values
        with self._torch.no_grad():
            program = self._torch.export.export(module, (examples,))
        self._torch.export.save(program, path)

    def _unpacked(self, inputs: dict[str, Array]) -> dict[str, Any]:
        import numpy as np

        return {
            name: self._torch.from_numpy(np.frombuffer(values, dtype).reshape(shape).astype(_torch_type(dtype)))
            for name, (dtype, shape, values) in inputs.items()
        }

    def _answers(self, module: Any, inputs: dict[str, Any]) -> Any:
        with self._torch.no_grad():
            return module(inputs)

    def _examples(self, shapes: Shapes) -> dict[str, Any]:
        torch, examples = self._torch, {}
        for name, (dtype, _) in self._loaded.inputs.items():
            examples[name] = torch.zeros(shapes[name], dtype=getattr(torch, _torch_type(dtype)))
        if "attention_mask" in examples:
            examples["attention_mask"] += 1
        if "input_ids" in examples:
            examples["input_ids"] += self._loaded.example_token
        return examples


def _packed(tensors: dict[str, Any]) -> dict[str, Array]:
    arrays = {name: values.numpy() for name, values in tensors.items()}
    return {name: (values.dtype.name, list(values.shape), values.tobytes()) for name, values in arrays.items()}


def _torch_type(dtype: str) -> str:
    return "int64" if dtype == "int32" else dtype
