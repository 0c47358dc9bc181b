"""Rewrites a program for PyTorch, so that it takes and returns plain tensors and every op has a numbered tag.

The model's own containers would need their classes imported, such as the output objects of transformers.
"""

import copy
import json
import re
from typing import Any

from litepick.sources.json_tree import mappings_in
from litepick.sources.pytorch.program import Op, Program, nodes_in

_TAG = "litepick_op_"
_LEAF: dict[str, Any] = {"type": None, "context": None, "children_spec": []}
_MAX_POW_DIMENSIONS = 4


def flat_program(program: Program) -> dict[str, Any]:
    document = copy.deepcopy(program.document)
    module = document["graph_module"]
    graph, signature = module["graph"], module["signature"]
    for side, user, other in (("input", "user_input", "constant_input"), ("output", "user_output", None)):
        # Flags and numbers among the inputs are already constants in the graph. An output may be None.
        kept = [
            (argument, spec)
            for argument, spec in zip(graph[f"{side}s"], signature[f"{side}_specs"], strict=True)
            if other not in spec and (user not in spec or "as_tensor" in argument)
        ]
        graph[f"{side}s"], signature[f"{side}_specs"] = [pair[0] for pair in kept], [pair[1] for pair in kept]
    no_keywords = {"type": "builtins.dict", "context": "[]", "children_spec": []}
    call = {
        "inputs": [],
        "outputs": [],
        "in_spec": json.dumps([1, _tuple([_tuple([_LEAF] * len(program.inputs)), no_keywords])]),
        "out_spec": json.dumps([1, _tuple([_LEAF] * len(program.outputs))]),
        "forward_arg_names": [f"litepick_input_{index}" for index in range(len(program.inputs))],
    }
    module |= {"module_call_graph": [{"fqn": "", "signature": call}], "metadata": {}, "treespec_namedtuple_fields": {}}
    document["guards_code"] = []
    for number, node in enumerate(nodes_in(document)):
        # The converter names tensors after the module stack, and quotes the stack trace in its errors.
        tag = f"{_TAG}{number}"
        node["metadata"] = {"nn_module_stack": f"self,,{tag}", "stack_trace": f'File "{tag}", line 1, in forward\n  op'}
    for inner in [entry for entry in mappings_in(document) if isinstance(entry.get("nodes"), list)]:
        for node in inner["nodes"]:
            _square_by_multiplying(node, inner["tensor_values"])
    return document


def ops_tagged_in(text: str, program: Program) -> list[Op]:
    """Returns the source's ops that a tensor's name or a converter's error refers to, in the order that they run."""
    return [program.ops[number] for number in sorted(map(int, re.findall(rf"{_TAG}(\d+)", text)))]


def _tuple(children: list[dict[str, Any]]) -> dict[str, Any]:
    return {"type": "builtins.tuple", "context": "null", "children_spec": children}


def _square_by_multiplying(node: dict[str, Any], tensors: dict[str, Any]) -> None:
    """Turns `x ** 2` into `x * x` where `x` has more than four dimensions.

    The converter refuses such a POW, and a YOLO head has one to square its box sizes.
    """
    if node["target"] != "torch.ops.aten.pow.Tensor_Scalar":
        return
    base, exponent = node["inputs"]
    given, result = (tensors[argument["as_tensor"]["name"]] for argument in (base["arg"], node["outputs"][0]))
    is_square = list(exponent["arg"].values()) == [2] and given["dtype"] == result["dtype"]
    if is_square and len(given["sizes"]) > _MAX_POW_DIMENSIONS:
        node |= {"target": "torch.ops.aten.mul.Tensor", "inputs": [base, base | {"name": "other"}]}
