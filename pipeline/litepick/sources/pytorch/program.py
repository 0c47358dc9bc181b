"""Reads the graph in a .pt2, which is JSON in the schema of torch/_export/serde/schema.py."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from litepick.core.names import distinct
from litepick.sources.json_tree import mappings_in

FLOAT16, FLOAT32, BFLOAT16 = 6, 7, 13
_DTYPES = {
    **{1: "uint8", 2: "int8", 3: "int16", 4: "int32", 5: "int64", 8: "float64", 10: "complex64", 12: "bool"},
    **dict.fromkeys((FLOAT16, FLOAT32, BFLOAT16), "float32"),
}

TreePath = tuple[str | int, ...]  # keys and positions, from an argument or the return value down to one value


class Value(NamedTuple):
    """A tensor that the program takes or returns."""

    name: str
    dtype: str
    sizes: list[int | str]  # an open dimension is its expression
    path: TreePath
    place: int  # its index among all that the program takes or returns, tensors or not


class Op(NamedTuple):
    target: str  # such as torch.ops.aten.conv2d.default
    module: str  # such as encoder.layer.3.output.dense; empty in the model's own `forward`
    arguments: dict[str, Any]

    @property
    def name(self) -> str:
        parts = self.target.split(".")
        return parts[3] if parts[:2] == ["torch", "ops"] and len(parts) > 3 else parts[-1]

    def describe(self) -> str:
        op = ".".join(self.target.removeprefix("torch.ops.").split(".")[:2])
        return f"{op} in {self.module!r}" if self.module else f"{op} in the model's own forward"


class Program:
    def __init__(self, document: dict[str, Any]) -> None:
        self.document = document
        self.ops = [_op(node) for node in nodes_in(document)]
        module = document["graph_module"]
        self._tensors = module["graph"]["tensor_values"]
        self._fields = {
            name: entry["field_names"] for name, entry in module.get("treespec_namedtuple_fields", {}).items()
        }
        call, specs = module["module_call_graph"][0]["signature"], module["signature"]
        taken = [
            spec.get("user_input", {}).get("arg", {})
            for spec in specs["input_specs"]
            if "user_input" in spec or "constant_input" in spec
        ]
        returned = [spec["user_output"]["arg"] for spec in specs["output_specs"] if "user_output" in spec]
        paths = list(self._input_paths(call))
        self.inputs = self._values(taken, paths)
        self.outputs = self._values(returned, list(self._paths(json.loads(call["out_spec"])[1], ("output",))))
        self.open_numbers = [_joined(path) for path, arg in zip(paths, taken, strict=True) if "as_sym_int" in arg]

    @property
    def has_half_floats(self) -> bool:
        return any(tensor["dtype"] in (FLOAT16, BFLOAT16) for tensor in self._tensors.values())

    def _input_paths(self, call: dict[str, Any]) -> Iterator[TreePath]:
        positional, keywords = json.loads(call["in_spec"])[1]["children_spec"]
        names = call.get("forward_arg_names")
        for place, argument in enumerate(positional["children_spec"]):
            yield from self._paths(argument, (names[place] if names else f"input_{place}",))
        yield from self._paths(keywords, ())

    def _paths(self, spec: dict[str, Any], path: TreePath) -> Iterator[TreePath]:
        if spec["type"] is None:
            yield path
        else:
            for key, child in zip(self._keys(spec), spec["children_spec"], strict=True):
                yield from self._paths(child, (*path, key))

    def _keys(self, spec: dict[str, Any]) -> list[str | int]:
        """Returns a container's keys from its stored context alone, so that its class need not be imported."""
        count, context = len(spec["children_spec"]), spec["context"]
        if spec["type"] == "collections.namedtuple":
            keys = self._fields.get(context)
        elif isinstance(context, dict):
            keys = context.get("dict_context")  # a defaultdict
        else:
            keys = json.loads(context) if isinstance(context, str) and context.startswith("[") else None
            if keys and isinstance(keys[0], list):
                keys = keys[0]  # a dataclass: its fields that are set, then those that are None
        named = keys and len(keys) == count and all(isinstance(key, str | int) for key in keys)
        return list(keys) if keys and named else list(range(count))

    def _values(self, arguments: list[dict[str, Any]], paths: list[TreePath]) -> list[Value]:
        tensors = [
            (place, path, self._tensors[argument["as_tensor"]["name"]])
            for place, (path, argument) in enumerate(zip(paths, arguments, strict=True))
            if "as_tensor" in argument
        ]
        return [
            Value(name, _DTYPES.get(tensor["dtype"], "unknown"), list(map(_size, tensor["sizes"])), path, place)
            for name, (place, path, tensor) in zip(_names([path for _, path, _ in tensors]), tensors, strict=True)
        ]


def nodes_in(document: dict[str, Any]) -> list[dict[str, Any]]:
    """Returns all the nodes, including those of branches and loop bodies."""
    return [entry for entry in mappings_in(document) if isinstance(entry.get("target"), str)]


def _op(node: dict[str, Any]) -> Op:
    # `key,path,class` for each module from the root inward, joined by semicolons.
    innermost = node["metadata"].get("nn_module_stack", "").rpartition(";")[2]
    module = innermost.split(",")[1] if innermost.count(",") >= 2 else ""
    if "_empty_nn_module_stack" in module:
        module = ""
    return Op(node["target"], module, {entry["name"]: entry["arg"] for entry in node["inputs"]})


def _size(size: dict[str, Any]) -> int | str:
    return int(size["as_int"]) if "as_int" in size else str(size["as_expr"]["expr_str"])


def _names(paths: list[TreePath]) -> list[str]:
    """Names each value by its path from the first key on, such as `logits` for `output["logits"]`.

    Two values that would get the same name use their whole paths.
    """
    starts = [next((depth for depth, key in enumerate(path) if depth and isinstance(key, str)), 0) for path in paths]
    short = [_joined(path[start:]) for path, start in zip(paths, starts, strict=True)]
    uses = Counter(short)
    return distinct(name if uses[name] == 1 else _joined(path) for name, path in zip(short, paths, strict=True))


def _joined(path: TreePath) -> str:
    return "_".join(map(str, path))
