"""Checks a program from its JSON alone, before PyTorch spends a minute on it."""

import ast
import math
import operator
import re
from collections.abc import Callable
from typing import Any

from litepick.core.errors import ConfigError, ModelError
from litepick.core.wording import listed
from litepick.sources.pytorch.program import Op, Program, Value
from litepick.sources.pytorch.stored_code import OP_LIBRARIES

_RANDOM_OP = re.compile(r"rand(n|int|perm)?(_like)?|bernoulli_?|normal_?|uniform_?|multinomial|exponential_?")
_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv},
    **{ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: math.pow, ast.USub: operator.neg},
    **{ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le},
    **{ast.Gt: operator.gt, ast.GtE: operator.ge, ast.Not: operator.not_},
    **{ast.And: lambda *terms: all(terms), ast.Or: lambda *terms: any(terms)},
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{"min": min, "max": max, "abs": abs, "round": round, "int": int, "float": float},
    **{"floor": math.floor, "ceil": math.ceil, "trunc": math.trunc, "sqrt": math.sqrt},
    **{"sym_min": min, "sym_max": max, "sym_int": int, "sym_float": float},
}


def unconvertible(label: str, ops: list[Op], reason: str) -> ModelError:
    return ModelError(
        f"{label} has an op that does not convert: {_describe(ops)} ({reason}). "
        "Write that step with other ops, or move it out of the model and into the app."
    )


def check_program(program: Program, label: str) -> list[str]:
    """Returns warnings, or raises `ModelError`."""
    if foreign := [op for op in program.ops if _is_foreign(op)]:
        raise unconvertible(label, foreign, "it is not one of PyTorch's own")
    if training := [op for op in program.ops if _is_training(op)]:
        raise ModelError(
            f"{label} was exported in training mode: {_describe(training)}. Export `model.eval()` instead."
        )
    if program.open_numbers:
        raise ModelError(f"{label} takes the open number {program.open_numbers[0]!r}. Pass it as a tensor, or fix it.")
    if not program.outputs:
        raise ModelError(f"{label} returns no tensor, so there is nothing to judge. Export it again.")
    if complex_values := [value.name for value in program.inputs + program.outputs if value.dtype == "complex64"]:
        raise ModelError(
            f"{label} takes or returns complex numbers in {complex_values[0]!r}, which an app cannot pass. Return "
            "`torch.view_as_real` of a complex result, and call `torch.view_as_complex` on an input of pairs."
        )
    warnings = []
    if program.has_half_floats:
        warnings.append("The model computes in 16-bit floats. It is converted, and run for reference, in float32.")
    if random := [op for op in program.ops if _RANDOM_OP.fullmatch(op.name)]:
        warnings.append(f"The model draws random numbers even at inference: {_describe(random)}.")
    return warnings


def check_shapes(program: Program, shapes: dict[str, list[int]]) -> list[str]:
    """Checks `shapes` against the sizes that the export allowed. Returns warnings, or raises `ConfigError`."""
    first_use: dict[str, tuple[str, int]] = {}
    for value in program.inputs:
        for axis, (size, given) in enumerate(zip(value.sizes, shapes[value.name], strict=True)):
            if isinstance(size, int):
                continue
            dimension = f"{value.name}.shape[{axis}]"
            other, other_size = first_use.setdefault(size, (dimension, given))
            symbol = re.fullmatch(r"Symbol\('(\w+)'[^()]*\)", size)
            limits = program.document["range_constraints"].get(symbol[1], {}) if symbol else {}
            minimum, maximum = limits.get("min_val") or 0, limits.get("max_val") or math.inf
            if given != other_size:
                raise _shape_error(f"{dimension} == {other}", shapes)
            # Export records a minimum of 2 where it means 0, and PyTorch itself does not enforce that one.
            if minimum > 2 and given < minimum:
                raise _shape_error(f"{dimension} >= {minimum}", shapes)
            if given > maximum:
                raise _shape_error(f"{dimension} <= {maximum}", shapes)
    unchecked = []
    for guard in program.document.get("guards_code") or []:
        condition = _with_input_names(guard, program.inputs)
        try:
            holds = _evaluate(ast.parse(condition, mode="eval").body, list(shapes.values()))
        except (SyntaxError, ValueError, LookupError, TypeError, ArithmeticError):
            unchecked.append(guard)
            continue
        if not holds:
            named = re.sub(r"inputs\[(\d+)\]", lambda match: f"{program.inputs[int(match[1])].name}.shape", condition)
            raise _shape_error(named, shapes)
    return [f"The export assumes {guard!r:.200}, which litepick cannot check." for guard in unchecked[:1]]


def _is_foreign(op: Op) -> bool:
    return op.target.startswith("torch.ops.") and op.target.split(".")[2] not in (*OP_LIBRARIES, "higher_order")


def _is_training(op: Op) -> bool:
    def is_set(name: str) -> bool:
        return any(op.arguments.get(name, {}).get(kind) for kind in ("as_bool", "as_float", "as_tensor"))

    if "dropout" in op.name:
        return is_set("train") and is_set("p")
    if "batch_norm" in op.name or op.name == "instance_norm":
        # With no running statistics, a norm uses the batch's in either mode.
        return is_set("running_mean") and (is_set("training") or is_set("use_input_stats") or "functional" in op.name)
    return is_set("dropout_p") or (is_set("dropout") and is_set("train"))  # attention, and recurrent layers


def _describe(ops: list[Op]) -> str:
    return listed(dict.fromkeys(op.describe() for op in ops))


def _shape_error(condition: str, shapes: dict[str, list[int]]) -> ConfigError:
    given = listed([f"{name} is {shape}" for name, shape in shapes.items()])
    return ConfigError(
        f"The model was exported only for {condition}, but {given}. "
        "Set model.batch or model.shapes, or export it for these sizes."
    )


def _with_input_names(guard: str, inputs: list[Value]) -> str:
    """Rewrites a guard's references to the inputs, so that `L['batch']['image'].size()[2]` becomes `inputs[0][2]`."""
    for number, value in enumerate(inputs):
        for path in (value.path, ("flat_args", value.place), ("kwargs", *value.path)):
            guard = guard.replace(f"L{''.join(f'[{key!r}]' for key in path)}.size()", f"inputs[{number}]")
    return guard


def _evaluate(node: ast.expr, shapes: list[list[int]]) -> Any:
    """Evaluates a guard with arithmetic alone. PyTorch would `exec` it, which could run any code."""

    def apply(function: Callable[..., Any], *operands: ast.expr) -> Any:
        return function(*(_evaluate(operand, shapes) for operand in operands))

    match node:
        case ast.Constant(value=int() | float() as number):
            return number
        case ast.Subscript(ast.Subscript(ast.Name("inputs"), ast.Constant(int(number))), ast.Constant(int(axis))):
            return shapes[number][axis]
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            return apply(_OPERATORS[type(op)], left, right)
        case ast.UnaryOp(op=unary, operand=operand):
            return apply(_OPERATORS[type(unary)], operand)
        case ast.BoolOp(op=logical, values=terms):
            return apply(_OPERATORS[type(logical)], *terms)
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=arguments):
            return apply(_FUNCTIONS[name], *arguments)
    raise ValueError(ast.dump(node))
