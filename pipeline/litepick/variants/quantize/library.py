"""The adapter for litert-quantizer, and the only module that knows its types or edits the schema's objects.

The library's `Quantizer` picks nodes by tensor name, makes the model's inputs and outputs integers, and loads and
serializes the model on each call. litepick needs it to quantize exactly the nodes that it is given. So this module
calls the three steps beneath `Quantizer`, on a copy of the graph that is arranged to suit them.
"""

import dataclasses
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from litert_quantizer import algorithm_manager, qtyping
from litert_quantizer.params_generator import ParamsGenerator
from litert_quantizer.transformation_instruction_generator import TransformationInstructionsGenerator
from litert_quantizer.transformation_performer import TransformationPerformer
from litert_quantizer.utils.tfl_flatbuffer_utils import TFL_OP_CODE_TO_NAME

from litepick.tflite.graph import Graph
from litepick.tflite.reader import read_graph
from litepick.tflite.writer import as_tree, operator_code, pack
from litepick.variants.quantize.plan import RecipeOptions, Treatment, Treatments
from litepick.variants.quantize.ranges import Ranges
from litepick.variants.quantize.scheme import Weights
from litepick.variants.quantize.weight_bounds import WeightBounds


def _values(choices: Iterable[Any]) -> list[str]:
    return [str(choice.value) for choice in choices]


# The keys and values that a recipe may hold.
OP_CONFIG_KEYS = [field.name for field in dataclasses.fields(qtyping.OpQuantizationConfig)]
TENSOR_CONFIG_KEYS = [field.name for field in dataclasses.fields(qtyping.TensorQuantizationConfig)]
OPERATIONS = _values(qtyping.TFLOperationName)
ALGORITHMS = _values(algorithm_manager.AlgorithmName)
COMPUTE_PRECISIONS = _values(qtyping.ComputePrecision)
GRANULARITIES = _values(qtyping.QuantGranularity)
DTYPES = _values(qtyping.TensorDataType)
ALGORITHMS_THAT_NEED_MORE_THAN_RANGES = _values(
    [algorithm_manager.AlgorithmName.GPTQ, algorithm_manager.AlgorithmName.OSCAR]
)
NO_QUANTIZE = "no_quantize"

# The library does not know these ops, although they have integer kernels. Each is presented to it as an op that it
# knows, and whose scales obey the same rule. Otherwise they would stay in float, with a conversion on either side.
_STAND_INS = {
    **dict.fromkeys(
        ["BATCH_TO_SPACE_ND", "DEPTH_TO_SPACE", "EXPAND_DIMS", "REDUCE_MAX", "SPACE_TO_BATCH_ND", "SPLIT_V", "SQUEEZE"],
        "RESHAPE",
    ),
    **dict.fromkeys(["LEAKY_RELU", "PRELU", "RELU6", "RELU_N1_TO_1"], "RELU"),
    "MINIMUM": "MAXIMUM",
}
# A name from `_tag`, and the suffix that the library appends to it for a tensor that it adds.
_TAGGED_NAME = re.compile(rb"\d+:(\d+)(.*)", re.DOTALL)


def library_name(op: str) -> str | None:
    """Returns what recipes call this op or its stand-in, or None if the library cannot quantize it."""
    known = TFL_OP_CODE_TO_NAME.get(getattr(schema.BuiltinOperator, _STAND_INS.get(op, op), None))
    return None if known is None else str(known.value)


def recipe_treatment(options: RecipeOptions) -> Treatment:
    """Raises `ValueError` or `TypeError` for options that the library cannot read."""
    config = qtyping.OpQuantizationConfig.from_dict(options.op_config)
    weights, activations = config.weight_tensor_config, config.activation_tensor_config
    form = Weights(weights.num_bits, per_channel=weights.granularity == qtyping.QuantGranularity.CHANNELWISE)
    return Treatment(form, None if activations is None else activations.num_bits, options)


def supports(treatment: Treatment, operation: str) -> bool:
    """Whether the library can give this treatment to one of `OPERATIONS`."""
    try:
        algorithm_manager.check_op_quantization_config(
            treatment.algorithm, qtyping.TFLOperationName(operation), _op_config(treatment)
        )
    except ValueError:
        return False
    return True


def quantize(graph: Graph, treatments: Treatments, ranges: Ranges | None, bounds: WeightBounds) -> Graph:
    """Returns a new graph in which the nodes have these treatments.

    Every tensor keeps its index, and the model's inputs and outputs keep their types and names.
    """
    # Each constant gets a buffer of its own, so that the library can change it without changing the others.
    tree = as_tree(graph, share_constants=False)
    names = _tag_tensors(tree)
    true_codes = _use_stand_ins(tree, graph, treatments)
    sinks = [_add_sink(tree, subgraph) for subgraph in tree.subgraphs]

    recipe, statistics = _Recipe(graph, treatments), _statistics(ranges, bounds)
    parameters = ParamsGenerator(tree).generate_quantization_parameters(recipe, statistics, False)
    instructions = TransformationInstructionsGenerator().quant_params_to_transformation_insts(parameters, tree, False)
    TransformationPerformer().transform_graph(instructions, tree, None, False)

    for operator, code in true_codes:
        operator.opcodeIndex = code
    for number, subgraph in enumerate(tree.subgraphs):
        _restore_names(subgraph, names[number])
        _remove_sink(tree, graph, number, sinks[number])
    return _as_graph(tree, graph)


def _op_config(treatment: Treatment) -> Any:
    if treatment.recipe:
        return qtyping.OpQuantizationConfig.from_dict(treatment.recipe.op_config)
    bits, per_channel = treatment.weights
    granularity = qtyping.QuantGranularity.CHANNELWISE if per_channel else qtyping.QuantGranularity.TENSORWISE
    weights, activations = qtyping.TensorQuantizationConfig(bits, granularity=granularity), None
    if treatment.activation_bits:
        is_symmetric = treatment.activation_bits == 16
        activations = qtyping.TensorQuantizationConfig(treatment.activation_bits, symmetric=is_symmetric)
    return qtyping.OpQuantizationConfig(activations, weights, qtyping.ComputePrecision.INTEGER)


class _Recipe:
    """Answers the two questions that the library asks of a recipe."""

    def __init__(self, graph: Graph, treatments: Treatments) -> None:
        self._by_first_output = {
            _tag(number, graph.subgraphs[number].nodes[index].output.index): treatment
            for (number, index), treatment in treatments.items()
        }

    def need_calibration(self) -> bool:
        return False

    def get_quantization_configs(self, op: str, scope: str) -> tuple[str, Any]:
        """Tells the library which algorithm and settings to use for a node.

        `scope` lists the names of the node's outputs, with a semicolon after each.
        """
        treatment = None if op in ("INPUT", "OUTPUT") else self._by_first_output.get(scope.partition(";")[0])
        return (treatment.algorithm, _op_config(treatment)) if treatment else (NO_QUANTIZE, None)


def _statistics(ranges: Ranges | None, bounds: WeightBounds) -> dict[str, dict[str, Any]]:
    statistics = {_tag(*key): {"min": -bound, "max": bound} for key, bound in bounds.items()}
    if ranges:
        for index, extremes in ranges.tensors.items():
            # Only a scalar range suits a constant of any rank that must take this scale, as in a CONCATENATION.
            low, high = (np.array(extreme, np.float32) for extreme in extremes)
            statistics[_tag(ranges.subgraph, index)] = {"min": low, "max": high}
    return statistics


def _tag(subgraph: int, tensor: int) -> str:
    return f"{subgraph}:{tensor}"


def _tag_tensors(tree: Any) -> list[list[bytes]]:
    """Gives each tensor a name that is unique in the file, as the library requires, and returns the real names."""
    names = [[tensor.name for tensor in subgraph.tensors] for subgraph in tree.subgraphs]
    for number, subgraph in enumerate(tree.subgraphs):
        for index, tensor in enumerate(subgraph.tensors):
            tensor.name = _tag(number, index).encode()
    return names


def _restore_names(subgraph: Any, names: list[bytes]) -> None:
    """Gives the tensors their own names back.

    A tensor that the library added is named after the one that it converts, and gets its open dimensions too.
    """
    for tensor in subgraph.tensors:
        # Some of the library's steps give names as text.
        if tag := _TAGGED_NAME.fullmatch(tensor.name.encode() if isinstance(tensor.name, str) else tensor.name):
            origin = subgraph.tensors[int(tag[1])]
            tensor.name = names[int(tag[1])] + tag[2]
            if list(tensor.shape) == list(origin.shape):
                tensor.shapeSignature, tensor.hasRank = origin.shapeSignature, origin.hasRank


def _add_op_code(tree: Any, op: str) -> int:
    tree.operatorCodes.append(operator_code(op, 1))
    return len(tree.operatorCodes) - 1


def _use_stand_ins(tree: Any, graph: Graph, treatments: Treatments) -> list[tuple[Any, int]]:
    """Returns each operator that got a stand-in, with the index of its true op code."""
    true_codes = []
    for number, index in treatments:
        if stand_in := _STAND_INS.get(graph.subgraphs[number].nodes[index].op):
            operator = tree.subgraphs[number].operators[index]
            true_codes.append((operator, operator.opcodeIndex))
            operator.opcodeIndex = _add_op_code(tree, stand_in)
    return true_codes


def _add_sink(tree: Any, subgraph: Any) -> Any:
    """Replaces the subgraph's outputs with a float node that reads them, and every tensor that nothing else reads.

    The library rewires an output along with any other reader of that tensor, which would change the output's type.
    It also leaves an unread tensor, such as the spare half of a SPLIT, in float even when its node is quantized.
    """
    read = {*subgraph.outputs, *(index for operator in subgraph.operators for index in operator.inputs)}
    unread = [index for operator in subgraph.operators for index in operator.outputs if index not in read]
    sink = schema.OperatorT(_add_op_code(tree, "ADD_N"), inputs=subgraph.outputs + unread, outputs=[])
    subgraph.operators.append(sink)
    subgraph.outputs = []
    return sink


def _remove_sink(tree: Any, original: Graph, number: int, sink: Any) -> None:
    """Makes the sink's inputs the subgraph's outputs again, and drops the conversions that only the sink needed."""
    subgraph, before = tree.subgraphs[number], original.subgraphs[number]
    subgraph.outputs, spare = sink.inputs[: len(before.outputs)], sink.inputs[len(before.outputs) :]
    converted_for_sink = {index for index in spare if index >= len(before.tensors)}
    subgraph.operators = [
        operator
        for operator in subgraph.operators
        if operator is not sink and converted_for_sink.isdisjoint(operator.outputs)
    ]
    moved = {old.index: new for old, new in zip(before.outputs, subgraph.outputs, strict=True) if old.index != new}
    for old, new in moved.items():
        # Apps that use no signature find an output by its tensor's name.
        subgraph.tensors[new].name = subgraph.tensors[old].name
        subgraph.tensors[old].name += b"_quantized"
    for signature in tree.signatureDefs:
        for entry in signature.outputs if signature.subgraphIndex == number else ():
            entry.tensorIndex = moved.get(entry.tensorIndex, entry.tensorIndex)


def _as_graph(tree: Any, original: Graph) -> Graph:
    # The tree is packed without its buffers' bytes, which are then handed over as they are, so no weights are copied.
    contents = [buffer.data for buffer in tree.buffers]
    tree.buffers = [schema.BufferT() for _ in contents]
    graph = read_graph(bytes(pack(tree)))
    for subgraph, entries in zip(graph.subgraphs, tree.subgraphs, strict=True):
        for tensor, entry in zip(subgraph.tensors, entries.tensors, strict=True):
            if (content := contents[entry.buffer]) is not None:
                tensor.data = memoryview(np.frombuffer(content, np.uint8).data)
    graph.metadata, graph.attachments, graph.stored = dict(original.metadata), original.attachments, original.stored
    return graph
