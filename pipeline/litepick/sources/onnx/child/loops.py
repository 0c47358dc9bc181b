"""Prepares loops for onnx2tf, which loses every tensor that a loop's body reads from outside the loop."""

from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, helper, numpy_helper

from .writing import Writer, attributes_of, replace_nodes

_MAX_UNROLLED_NODES = 10_000


def unroll_loops(model: ModelProto) -> bool:
    """Replaces each loop of a fixed length with a copy of its body for each step. Returns whether there was any."""

    def write(writer: Writer, node: NodeProto) -> None:
        if node.op_type == "Loop" and (steps := _steps_to_unroll(writer, node)):
            _unroll(writer, node, steps)

    return replace_nodes(model, write)


def copy_weights_into_loops(graph: GraphProto) -> None:
    weights = {tensor.name: tensor for tensor in graph.initializer}
    for loop in (node for node in graph.node if node.op_type == "Loop"):
        body = attributes_of(loop)["body"]
        for name in sorted({name for node in body.node for name in node.input} & weights.keys()):
            body.initializer.append(weights[name])
            copy = body.initializer[-1].name = f"{name}/{loop.name or loop.output[0]}"
            for node in body.node:
                node.input[:] = [copy if read == name else read for read in node.input]


def _steps_to_unroll(writer: Writer, loop: NodeProto) -> int:
    """Returns 0 for a loop that may end early, is very long, or has branches or loops inside it."""
    body, (count, condition) = attributes_of(loop)["body"], loop.input[:2]
    steps = writer.values_of(count)
    always_true = {body.input[1].name}
    always_true |= {tensor.name for tensor in body.initializer if numpy_helper.to_array(tensor).all()}
    always_true |= {node.output[0] for node in body.node if node.op_type == "Identity" and node.input[0] in always_true}
    goes_on = body.output[0].name in always_true or writer.values_of(body.output[0].name)
    starts = not condition or writer.values_of(condition)
    is_flat = all(attribute.type != AttributeProto.GRAPH for node in body.node for attribute in node.attribute)
    if steps is None or not (starts and goes_on and is_flat):
        return 0
    return int(steps.item()) if 0 < steps.item() * len(body.node) <= _MAX_UNROLLED_NODES else 0


def _unroll(writer: Writer, loop: NodeProto, steps: int) -> None:
    """The body takes the step's number, the condition and the state. It returns the last two, and values to stack."""
    body, state = attributes_of(loop)["body"], list(loop.input[2:])
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in body.initializer}
    names = {name: writer.constant(values, values.dtype) for name, values in weights.items()}
    by_step = []
    for step in range(steps):
        given = [writer.constant(step), writer.constant(True, "bool"), *state]
        names |= {value.name: name for value, name in zip(body.input, given, strict=True)}
        for node in body.node:
            copy = helper.make_node(
                node.op_type, [names.get(name, name) for name in node.input], [], domain=node.domain
            )
            copy.name = f"{loop.name or loop.output[0]}/{step}/{node.name or node.output[0]}"
            names |= {name: f"{copy.name}/{name}" for name in node.output if name}
            copy.output.extend(names.get(name, name) for name in node.output)
            copy.attribute.extend(node.attribute)
            writer.nodes.append(copy)
        results = [names.get(value.name, value.name) for value in body.output[1:]]
        state = results[: len(state)]
        by_step.append([writer.with_first_axis(name) for name in results[len(state) :]])
    stacked = [writer.op("Concat", *parts, axis=0) for parts in zip(*by_step, strict=True)]
    for result, output in zip([*state, *stacked], loop.output, strict=False):
        writer.op("Identity", result, output=output)
