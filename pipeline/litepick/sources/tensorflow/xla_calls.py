"""Looks inside XlaCallModule, the one op in which a SavedModel from JAX holds its whole computation."""

from typing import Any

import tensorflow as tf
from tensorflow.compiler.mlir.stablehlo import stablehlo
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.compiler.xla.service.hlo_pb2 import HloModuleProto

from litepick.sources.tensorflow.rebuild import copy_op

_CALL_VERSION = 9  # of the op's calling convention
_COPYING_INSTRUCTIONS = ("copy", "bitcast")


def call_with_fixed_shapes(call: Any, *arguments: Any) -> list[Any] | None:
    """Replaces the call by one whose program has been specialized for these arguments' shapes.

    JAX writes the program for any batch. Given that, the converter fuses no bias, batch norm, pool or softmax.
    """
    if call.get_attr("function_list") or not all(tensor.shape.is_fully_defined() for tensor in arguments):
        return None
    program = _compiled(call, list(range(len(call.outputs))), arguments, "stablehlo")
    module = stablehlo.serialize_portable_artifact_str(program, stablehlo.get_current_version())
    types, shapes = [output.dtype for output in call.outputs], [output.shape for output in call.outputs]
    return list(
        xla.call_module(arguments, version=_CALL_VERSION, module=module, Tout=types, Sout=shapes, platforms=["CPU"])
    )


def arguments_passed_through(call: Any, positions: list[int]) -> list[int | None]:
    """For each of these results of the call, returns the position of the argument that it is a copy of, or None."""
    module = HloModuleProto.FromString(_compiled(call, positions, call.inputs, "optimized_hlo_serialized"))
    entry = next(computation for computation in module.computations if computation.id == module.entry_computation_id)
    instructions = {instruction.id: instruction for instruction in entry.instructions}

    def parameter_number(instruction: Any) -> int | None:
        while instruction.opcode in _COPYING_INSTRUCTIONS:
            operand = instructions[instruction.operand_ids[0]]
            if operand.shape != instruction.shape:  # a bitcast to another layout is a transpose
                return None
            instruction = operand
        return int(instruction.parameter_number) if instruction.opcode == "parameter" else None

    root = instructions[entry.root_id]
    returned = [instructions[key] for key in root.operand_ids] if root.opcode == "tuple" else [root]
    return list(map(parameter_number, returned))


def _compiled(call: Any, positions: list[int], arguments: Any, stage: str) -> Any:
    """Returns XLA's program, at this stage of compiling, for only these results of the call."""

    def results(*values: Any) -> list[Any]:
        outputs = copy_op(call, list(values), lambda *_: None)
        return [outputs[position] for position in positions]

    specs = [tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in arguments]
    with tf.init_scope():
        return tf.function(results, jit_compile=True, autograph=False).experimental_get_compiler_ir(*specs)(stage=stage)
