"""TFLite's own op for decoding and suppressing a detector's boxes. It is a custom op that every runtime has.

With the option `use_regular_nms` and several threads, the op skips the class whose number is the number of threads. So
litepick puts empty classes before the model's own, and subtracts their number from the classes that the op returns.
"""

from typing import Any

from flatbuffers import flexbuffers

from litepick.tflite.graph import Node, Subgraph, new_node
from litepick.tflite.tensor import NEW, Tensor, constant_of_numbers

POST_PROCESSING_OP = "TFLite_Detection_PostProcess"
EMPTY_CLASS_COUNT = 68  # more than the threads of any phone or laptop
# litepick sets these two options, which the runtime ignores. The first says that each box has a score for only one
# class, and the second how many of the first classes are empty.
ONE_CLASS_PER_BOX, EMPTY_CLASSES = "one_class_per_box", "empty_classes"
_LOWEST_SKIPPED_CLASS = 2  # on one thread, the op skips no class


def options_of(node: Node) -> dict[str, Any]:
    return dict(flexbuffers.Loads(bytes(node.custom_options))) if node.custom_options else {}


def set_options(node: Node, options: dict[str, Any]) -> None:
    node.custom_options = memoryview(bytes(flexbuffers.Dumps(options)))


def may_skip_a_class(node: Node) -> bool:
    if node.op != POST_PROCESSING_OP or node.input(1).rank != 3 or len(node.outputs) != 4:
        return False
    options = options_of(node)
    has_enough_classes = options.get("num_classes", 0) > _LOWEST_SKIPPED_CLASS
    return bool(options.get("use_regular_nms")) and has_enough_classes and EMPTY_CLASSES not in options


def add_empty_classes(subgraph: Subgraph, node: Node) -> None:
    """Makes the node give, on several threads, the detections that it gives on one."""
    options, scores, classes = options_of(node), node.input(1), node.outputs[1]
    class_count = options["num_classes"]

    def add_step(op: str, inputs: list[Tensor], width: int) -> Tensor:
        name, shape = f"{scores.name}/{op.lower()}", (*scores.shape[:2], width)
        output = Tensor(NEW, name, scores.dtype, shape, quantization=scores.quantization)
        subgraph.add(new_node(op, inputs, [output], node.index))
        return output

    if background := scores.shape[2] - class_count:  # the op ignores this first column
        bounds = constant_of_numbers([0, 0, background]), constant_of_numbers([*scores.shape[:2], class_count])
        scores = add_step("SLICE", [scores, *bounds], class_count)
    operands = [scores, constant_of_numbers([0, 0, 0, 0, EMPTY_CLASS_COUNT, 0], (3, 2))]
    threshold = options.get("nms_score_threshold", 0)
    if threshold <= 0:  # a score of 0 would count as a detection
        filler = constant_of_numbers([0 if scores.quantization else threshold - 1], (), scores.dtype)
        operands.append(filler.like(quantization=scores.quantization))
    padded = add_step("PAD" if threshold > 0 else "PADV2", operands, EMPTY_CLASS_COUNT + class_count)
    subgraph.set_inputs(node, [node.input(0), padded, *node.inputs[2:]])
    set_options(node, options | {"num_classes": padded.shape[2], EMPTY_CLASSES: EMPTY_CLASS_COUNT})

    # Many files leave it to the op to give its outputs their shapes.
    classes.shape = classes.shape_signature = (1, options["max_detections"] * options["max_classes_per_detection"])
    shifted = Tensor(NEW, f"{classes.name}/shifted", "float32", classes.shape)
    subgraph.remove(node)
    node.outputs = (node.outputs[0], shifted, *node.outputs[2:])
    subgraph.add(node)
    # The ReLU leaves the unused places at 0.
    operands = [shifted, constant_of_numbers([EMPTY_CLASS_COUNT], (), "float32")]
    subgraph.add(new_node("SUB", operands, [classes], node.index, fused_activation_function="RELU"))
