"""Converts and runs a PyTorch model in a `ChildProcess`, so it must not import litepick."""

import gc
import math
import operator
import sys
from typing import Any

Array = tuple[str, list[int], bytes]  # dtype, shape, values


class Host:
    def __init__(self) -> None:
        # Libraries that litert-torch uses would import TensorFlow wherever it is installed.
        sys.modules["tensorflow"] = None  # type: ignore[assignment]
        gc.disable()
        import litert_torch
        import torch

        gc.freeze()
        gc.enable()
        self._torch, self._convert = torch, litert_torch.convert

    def load(self, archive: str) -> None:
        self._archive = archive
        self._module = self._read()

    def convert(self, inputs: list[tuple[str, list[int]]], path: str) -> None:
        """Converts the module to a .tflite at `path`.

        The converter changes the tensors of the module that it is given, so the module is then read again for `run`.
        """
        examples = tuple(self._torch.zeros(shape, dtype=getattr(self._torch, dtype)) for dtype, shape in inputs)
        module = self._module
        del self._module
        keep_masked_rows_zero(module)
        self._convert(module, examples).export(path)
        del module
        gc.collect()
        self._module = self._read()

    def _read(self) -> Any:
        # `torch.export.load` would only log the cause of a failure.
        from torch.export.pt2_archive._package import load_pt2

        module = load_pt2(self._archive).exported_programs["model"].module()
        module.training = False  # the mode is fixed in the graph, and `eval` is refused
        return module

    def run(self, inputs: list[Array]) -> tuple[list[Array], list[str]]:
        """Returns the outputs, and the names of the model's own tensors that the run changed."""
        import numpy as np

        state = {**dict(self._module.named_parameters()), **dict(self._module.named_buffers())}
        for prefix, module in self._module.named_modules():
            plain = {name: value for name, value in vars(module).items() if self._torch.is_tensor(value)}
            state.update({f"{prefix}.{name}".lstrip("."): value for name, value in plain.items()})
        versions = {name: tensor._version for name, tensor in state.items()}
        arrays = (np.frombuffer(values, dtype).reshape(shape).copy() for dtype, shape, values in inputs)
        with self._torch.no_grad():
            results = self._module(*map(self._torch.from_numpy, arrays))
        outputs = (result.detach().resolve_conj().numpy() for result in results)
        written = [name for name, tensor in state.items() if tensor._version != versions[name]]
        return [(output.dtype.name, list(output.shape), output.tobytes()) for output in outputs], written


def keep_masked_rows_zero(module: Any) -> None:
    """Makes attention give zeros for a query that may see no key, as it does in PyTorch.

    The converter drops that rule and replaces -inf with the lowest float, so such a query would see every key.
    """
    import torch

    parts = [part for part in module.modules() if isinstance(part, torch.fx.GraphModule)]
    nodes = [(part, node) for part in parts for node in part.graph.nodes]
    stored = [operator.attrgetter(node.target)(part) for part, node in nodes if node.op == "get_attr"]
    numbers = [value for _, node in nodes for value in (*node.args, *node.kwargs.values()) if isinstance(value, float)]
    # A mask that hides with a finite value, however low, leaves no row empty in PyTorch either.
    hides_with_infinity = -math.inf in numbers or any(
        torch.is_tensor(value) and value.is_floating_point() and value.isneginf().any() for value in stored
    )
    for _, node in nodes:
        if node.target is torch.ops.aten.scaled_dot_product_attention.default:
            mask = node.args[3] if len(node.args) > 3 else node.kwargs.get("attn_mask")
            if mask is not None and (hides_with_infinity or mask.meta["val"].dtype == torch.bool):
                node.target = _attention_with_empty_rows
    for part in parts:
        part.recompile()


def _attention_with_empty_rows(query: Any, key: Any, value: Any, attn_mask: Any, *rest: Any, **options: Any) -> Any:
    import torch

    if attn_mask.dtype == torch.bool:
        # This uses floats, since a GPU delegate takes few ops on bools and would split its partition at them.
        visible = torch.where(attn_mask, 1.0, 0.0)
        sees_a_key = visible.amax(-1, keepdim=True)
        # A row that sees no key is shown every key. Otherwise it would give NaN, which stays NaN when multiplied by 0.
        attn_mask = visible >= sees_a_key
    else:
        lowest = torch.finfo(torch.float32).min
        # Two masks of the lowest float add up to -inf, and a row of that would give NaN.
        attn_mask = attn_mask.clamp(min=lowest)
        sees_a_key = attn_mask.amax(-1, keepdim=True) > lowest
    attention = torch.ops.aten.scaled_dot_product_attention.default
    return attention(query, key, value, attn_mask, *rest, **options) * sees_a_key.to(query.dtype)
