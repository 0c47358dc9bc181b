"""Loops, branches and calls."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from litepick.variants.coreml.library import mb
from litepick.variants.coreml.translate.op import Op, Translation
from litepick.variants.coreml.translate.values import Unsupported, Value, Var

State = list[Value]


def loop(should_continue: Callable[[State], Value], step: Callable[[State], State], start: State) -> State:
    """Builds a while loop, and returns its final state.

    Both functions must pass any value from outside the loop through `borrow`.
    """

    def state(variables: Sequence[Var]) -> State:
        return [Value.of(var).reshape(like.shape) for var, like in zip(variables, start, strict=True)]

    def is_first_trace(variables: Sequence[Var]) -> bool:
        return any(var.val is not None for var in variables)

    # MIL traces a loop first with its constant start values, and then again, treating as variable only the values that
    # the first step changed. It would refuse a value that first changes in a later step, so the first trace returns an
    # unknown value for every one.
    def body(*variables: Var) -> list[Var]:
        if is_first_trace(variables):
            return [_unknown(like).var() for like in start]
        results = step(state(variables))
        if [result.shape for result in results] != [like.shape for like in start]:
            raise Unsupported("a tensor changes its size from step to step")
        return _copies(results)

    def condition(*variables: Var) -> Var:
        flag = _unknown(Value.constant(True)) if is_first_trace(variables) else should_continue(state(variables))
        return _scalar(flag)

    return state(_as_list(mb.while_loop(_cond=condition, _body=body, loop_vars=[value.var() for value in start])))


def borrow(value: Value) -> Value:
    """Returns a copy of the value for use in an inner block.

    The copy has its own cache of MIL variables, because those made inside a block must not be used outside it.
    """
    return replace(value)


def _unknown(like: Value) -> Value:
    """Returns a value of the same shape and type that MIL cannot fold into a constant."""
    return Value.of(mb.random_uniform(shape=list(like.shape or [1]))).cast(like.dtype)


def _scalar(flag: Value) -> Var:
    return mb.squeeze(x=flag.reshape([1]).var())


def _copies(results: State) -> list[Var]:
    """Copies a block's results.

    A neural network overwrites the block's inputs one by one, so no result may be one of those inputs.
    """
    return [mb.identity(x=result.var()) for result in results]


def _as_list(results: Var | Sequence[Var]) -> list[Var]:
    return list(results) if isinstance(results, list | tuple) else [results]


def _while(op: Op, *inputs: Value) -> State:
    body = op.graph.subgraphs[op["body_subgraph_index"]]
    # Values that the body passes on unchanged stay outside the loop, so that weights remain constants.
    changing = [place for place, tensor in enumerate(body.inputs) if tensor is not body.outputs[place]]

    def whole(state: State) -> State:
        changed = dict(zip(changing, state, strict=True))
        return [changed.get(place) or borrow(value) for place, value in enumerate(inputs)]

    def step(state: State) -> State:
        results = op.call(body.index, whole(state))
        return [results[place] for place in changing]

    start = [inputs[place] for place in changing]
    return whole(loop(lambda state: op.call(op["cond_subgraph_index"], whole(state))[0], step, start))


def _if(op: Op, flag: Value, *inputs: Value) -> State:
    if flag.data is not None:
        return op.call(op["then_subgraph_index" if flag.data.all() else "else_subgraph_index"], inputs)
    shapes = []

    def branch(option: str) -> list[Var]:
        results = op.call(op[option], list(map(borrow, inputs)))
        shapes.append([result.shape for result in results])
        return _copies(results)

    chosen = mb.cond(
        pred=_scalar(flag),
        _true_fn=lambda: branch("then_subgraph_index"),
        _false_fn=lambda: branch("else_subgraph_index"),
    )
    return [Value.of(var).reshape(shape) for var, shape in zip(_as_list(chosen), shapes[0], strict=True)]


OPS: dict[str, Translation] = {
    "IF": _if,
    "STABLEHLO_COMPOSITE": lambda op, *inputs: op.call(op["decomposition_subgraph_index"], inputs),
    "WHILE": _while,
}
