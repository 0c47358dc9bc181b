"""Reads the published timings of 84 CNNs on six phones, and rebuilds each network's nodes from its list of ops.

They are from "A Benchmark for ML Inference Latency on Mobile Devices" (Li, Paolieri and Golubchik, 2024).
"""

import ast
import csv
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, get_args

from litepick.tflite.graph import Graph, Node, Subgraph, new_node
from litepick.tflite.phones import PHONES, FittedArithmetic, Setup
from litepick.tflite.tensor import NEW, Tensor, constant_of_numbers
from litepick.tflite.workload import Workload, total_workload

SETUPS = [
    *(Setup(phone, threads, kind) for phone in PHONES for kind in get_args(FittedArithmetic) for threads in (1, 2)),
    *(Setup(phone, None, "float") for phone in PHONES),
]
# Networks that differ only a little count as one family, so that none of them helps to predict another.
_FAMILY = re.compile(r"(?:fd|se)?(mobilenetv\d|mobilenet|preresnet|resnext|resnet|regnet|[a-z]+)")
# The GPU kernel of an op names the elementwise ops after it, which the list has no rows for. A ReLU is part of the op.
_FOLLOWING_OP = re.compile(r"linked_:_(add|mul|hard_swish|sigmoid|minimum)_")


class Network(NamedTuple):
    name: str
    family: str
    graph: Graph
    workload: Workload
    milliseconds: dict[Setup, float]


def read_networks(folder: Path) -> list[Network]:
    nodes: dict[str, list[Node]] = defaultdict(list)
    for row in _rows(folder / "cnn_ops_gpu.csv"):
        nodes[row["model"]] += _nodes_of(row)
    networks = []
    for row in _rows(folder / "cnn_latency.csv"):
        name, subgraph = row["model"], Subgraph.of(nodes[row["model"]], (), ())
        graph = Graph((subgraph,))
        workload = total_workload(graph, subgraph)["float"]
        times = {setup: float(row[_column(setup)]) / 1000 for setup in SETUPS}
        networks.append(Network(name, _FAMILY.findall(name)[0], graph, workload, times))
    return networks


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def _column(setup: Setup) -> str:
    cores = "gpu" if setup.threads is None else f"{setup.threads}large"
    if (setup.phone, setup.threads) == ("pixel4", 2):
        cores = "1large1med"  # it has only one large core
    return f"{setup.phone}|{cores}|{'quant' if setup.arithmetic == 'int8' else 'float'}|mean"


def _nodes_of(row: dict[str, str]) -> Iterator[Node]:
    """Yields the nodes that TensorFlow's converter makes for one row. Their tensors have shapes, and nothing else."""
    sizes = {key: int(value) for key, value in ast.literal_eval(row["feature"]).items() if str(value).isdigit()}
    op, channels, kernel = row["operation"], sizes["Input_channel"], sizes.get("Kernel", 1)
    side, output_side, filters = sizes.get("Input_shape", 1), sizes.get("Output_shape", 1), sizes.get("Filter", 1)
    data = _image(side, channels)
    output = _image(1 if op == "MEAN" else output_side, channels if "POOL" in op or op[0] in "DM" else filters)
    if sizes.get("Stride", 1) > 1 and kernel > 1:
        yield new_node("PAD", [data], [data])
    if op == "CONV_2D_GROUP":
        # On the CPU these networks split the channels, and convolve each group by itself.
        groups = sizes["Group"]
        part, result = _image(side, channels // groups), _image(output_side, filters // groups)
        weights = _tensor(filters // groups, kernel, kernel, channels // groups)
        yield new_node("SPLIT", [constant_of_numbers([3], ()), data], [part] * groups)
        yield from (new_node("CONV_2D", [part, weights], [result]) for _ in range(groups))
        yield new_node("CONCATENATION", [result] * groups, [output], axis=3)
    elif op == "CONCATENATION":  # its `Kernel` is the number of inputs
        yield new_node(op, [_image(side, filters // kernel)] * kernel, [output], axis=3)
    elif "POOL" in op:
        yield new_node(op, [data], [output], filter_width=kernel, filter_height=kernel)
    elif op == "MEAN":
        yield new_node(op, [data], [output])
    else:
        shape = (filters, channels) if op == "FULLY_CONNECTED" else (filters, kernel, kernel, channels)
        yield new_node(op, [data, _tensor(*shape)], [output])
    for _ in _FOLLOWING_OP.findall(row["pixel4|gpu|kernel"]):
        yield new_node("ADD", [output, output], [output])


def _image(side: int, channels: int) -> Tensor:
    return _tensor(1, side, side, channels)


def _tensor(*shape: int) -> Tensor:
    return Tensor(NEW, "", "float32", shape)
