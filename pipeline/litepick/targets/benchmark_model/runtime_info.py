"""Reads the file that `--export_model_runtime_info` writes: exactly which nodes each delegate took."""

from typing import NamedTuple

from litepick.targets.benchmark_model.log import delegate_of
from litepick.targets.benchmark_model.protobuf import parse

# The part of model_runtime_info.proto that is needed.
_PROTO = """
name: "runtime_info"
message_type {name: "Model" field {name: "subgraphs" number: 2 label: LABEL_REPEATED type_name: "Subgraph"}}
message_type {name: "Subgraph"
  field {name: "id" number: 1 type: TYPE_INT32}
  field {name: "nodes" number: 3 label: LABEL_REPEATED type_name: "Node"}
  field {name: "execution_plan" number: 4 label: LABEL_REPEATED type: TYPE_INT32}}
message_type {name: "Node"
  field {name: "id" number: 1 type: TYPE_INT32}
  field {name: "delegate" number: 8 type_name: "Delegate"}}
message_type {name: "Delegate"
  field {name: "name" number: 1 type: TYPE_BYTES}
  field {name: "replaced" number: 2 label: LABEL_REPEATED type: TYPE_INT32}}
"""


class Kernel(NamedTuple):
    """One partition of one delegate."""

    name: str
    nodes: list[int]


def kernels_in(data: bytes, subgraph: int) -> list[Kernel] | None:
    """Returns the delegate kernels in a subgraph, or None if the file has no execution plan for it."""
    model = parse(_PROTO, "Model", data)
    for entry in model.subgraphs if model else ():
        if entry.id == subgraph and (plan := set(entry.execution_plan)):
            kernels = (node.delegate for node in entry.nodes if node.id in plan and node.HasField("delegate"))
            return [Kernel(kernel.name.decode("latin-1"), list(kernel.replaced)) for kernel in kernels]
    return None


def partitions_of(data: bytes, subgraph: int, delegate: str) -> list[list[int]] | None:
    """Returns the node indices in each of the delegate's partitions, or None if the file does not say."""
    kernels = kernels_in(data, subgraph)
    return None if kernels is None else [kernel.nodes for kernel in kernels if delegate_of(kernel.name) == delegate]
