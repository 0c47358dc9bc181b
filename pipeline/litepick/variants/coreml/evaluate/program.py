"""Runs the ML program in a .mlpackage. Each op computes in float32, and its result is rounded to its stated type."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy import special

from litepick.core.errors import ModelError
from litepick.records.rows import Array, Row
from litepick.variants.coreml.evaluate import functions, kernels
from litepick.variants.coreml.library import ct, load_program, types


class Program:
    def __init__(self, path: Path) -> None:
        model = ct.models.MLModel(str(path), skip_model_load=True)
        spec = model.get_spec()
        self._function = load_program(spec, spec.specificationVersion, model.weights_dir).functions["main"]
        self._features = {feature.name: feature for feature in spec.description.input}
        self._constants: dict[Any, Any] = {}
        self._operations: dict[Any, list[Any]] = {}  # by block, without the constants
        self._prepare(self._function)
        self.ops_run = 0

    def run(self, inputs: Row) -> dict[str, Any]:
        values = dict(self._constants)
        for name, var in self._function.inputs.items():
            values[var] = _rounded(functions.as_input(inputs[name], self._features[name]), var)
        results = self._run_block(self._function, values)
        return {var.name: result for var, result in zip(self._function.outputs, results, strict=True)}

    def _prepare(self, block: Any) -> None:
        self._operations[block] = []
        for op in block.operations:
            if op.op_type == "const":
                self._constants[op.outputs[0]] = _rounded(op.outputs[0].val, op.outputs[0])
            elif op.op_type.startswith("constexpr_"):
                self._constants[op.outputs[0]] = _rounded(op.materialized_val_inference(), op.outputs[0])
            else:
                self._operations[block].append(op)
            for inner in op.blocks:
                self._prepare(inner)

    def _run_block(self, block: Any, values: dict[Any, Any]) -> list[Any]:
        self.ops_run += len(self._operations[block])
        for op in self._operations[block]:
            result = self._run_op(op, values)
            for var, array in zip(op.outputs, result if isinstance(result, list) else [result], strict=True):
                values[var] = _rounded(array, var)
        return [values[var] for var in block.outputs]

    def _run_op(self, op: Any, values: dict[Any, Any]) -> Any:
        if op.op_type == "while_loop":
            condition, body = op.blocks
            return self._loop(condition, body, [values[var] for var in op.loop_vars], values)
        if op.op_type == "cond":
            return self._run_block(op.blocks[0 if values[op.pred] else 1], values)
        arguments = {
            name: [values[part] for part in given] if isinstance(given, list | tuple) else values[given]
            for name, given in op.inputs.items()
        }
        if op.op_type not in _OPS:
            raise ModelError(f"litepick cannot run the Core ML op {op.op_type}")
        return _OPS[op.op_type](op, **arguments)

    def _loop(self, condition: Any, body: Any, state: list[Any], values: dict[Any, Any]) -> list[Any]:
        while True:
            for block in (condition, body):
                values.update(zip(block.inputs, state, strict=True))
            if not self._run_block(condition, values)[0]:
                return state
            state = self._run_block(body, values)


def _rounded(value: Any, var: Any) -> Any:
    if isinstance(value, str | dict) or types.is_list(var.sym_type):
        return value
    array = np.asarray(value, types.nptype_from_builtin(var.dtype))
    if array.shape != tuple(var.shape):
        raise ModelError(f"the Core ML tensor {var.name} is {list(array.shape)}, and declared as {list(var.shape)}")
    return (array.astype(np.float32) if array.dtype == np.float16 else array)[()]


def _padding(x: Array, window: kernels.Sizes, strides: kernels.Sizes, pad_type: str, pad: Array) -> kernels.Padding:
    if pad_type.startswith("same"):
        return kernels.same_padding(x.shape[2:], window, strides, heavy_start=pad_type == "same_lower")
    return [(start, end) for start, end in pad.reshape(-1, 2)] if pad_type == "custom" else [(0, 0)] * len(window)


def _plus_bias(x: Array, bias: Array | None) -> Any:
    return x if bias is None else x + kernels.per_channel(bias, x)


def _conv(op: Any, x: Array, weight: Array, strides: Any, dilations: Any, groups: int, **rest: Any) -> Any:
    padding = _padding(x, kernels.spans(weight.shape[2:], dilations), strides, rest["pad_type"], rest["pad"])
    return _plus_bias(kernels.convolve(x, weight, strides, dilations, padding, groups), rest.get("bias"))


def _conv_transpose(op: Any, x: Array, weight: Array, strides: Any, dilations: Any, **rest: Any) -> Any:
    sizes = op.outputs[0].shape[2:]
    full = kernels.transposed_sizes(x.shape[2:], kernels.spans(weight.shape[2:], dilations), strides)
    starts = np.maximum(np.subtract(full, sizes), 0) // 2 if rest["pad_type"] == "same" else rest["pad"][::2]
    return _plus_bias(kernels.deconvolve(x, weight, strides, dilations, starts, sizes), rest.get("bias"))


def _pool(op: Any, x: Array, kernel_sizes: Any, strides: Any, pad_type: str, pad: Array, **rest: Any) -> Any:
    padding = _padding(x, kernel_sizes, strides, pad_type, pad)
    if op.op_type == "max_pool":
        return kernels.max_pool(x, kernel_sizes, strides, padding)
    return kernels.average_pool(
        x, kernel_sizes, strides, padding, count_padding=not rest["exclude_padding_from_average"]
    )


def _layer_norm(op: Any, x: Array, axes: Array, epsilon: float, **weights: Array) -> Any:
    shape = [size if axis in axes % x.ndim else 1 for axis, size in enumerate(x.shape)]
    spread = {name: values.reshape(shape) for name, values in weights.items()}
    return functions.standardize(x, tuple(axes), epsilon) * spread.get("gamma", 1) + spread.get("beta", 0)


def _resize_bilinear(op: Any, x: Array, target_size_height: int, target_size_width: int, sampling_mode: str) -> Any:
    sampling = {"STRICT_ALIGN_CORNERS": "corners", "DEFAULT": "origin"}[sampling_mode]
    return kernels.resize_bilinear(x, (target_size_height, target_size_width), sampling)


def _upsample_bilinear(op: Any, x: Array, align_corners: bool, **factors: float) -> Any:
    sizes = [int(x.shape[axis] * factors[f"scale_factor_{name}"]) for axis, name in ((-2, "height"), (-1, "width"))]
    return kernels.resize_bilinear(x, sizes, "corners" if align_corners else "centres")


def _pad(op: Any, x: Array, pad: Array, mode: str, constant_val: float) -> Any:
    amounts = [*[(0, 0)] * (x.ndim - len(pad) // 2), *pad.reshape(-1, 2)]
    return np.pad(x, amounts, "reflect") if mode == "reflect" else np.pad(x, amounts, constant_values=constant_val)


def _reduction(function: functions.Function) -> functions.Function:
    return lambda op, x, axes, keep_dims: function(x, axis=tuple(axes), keepdims=bool(keep_dims))


_BINARY: dict[str, functions.Function] = {
    **{name: getattr(np, name) for name in ("add", "pow", "maximum", "minimum", "logical_and", "logical_or")},
    **{name: getattr(np, name) for name in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")},
    "sub": np.subtract,
    "mul": np.multiply,
    "real_div": np.divide,
    "floor_div": np.floor_divide,
}
# These follow coremltools' op definitions, for only the ops and settings that litepick writes.
_OPS: dict[str, functions.Function] = {
    **{name: lambda op, x, function=function: function(x) for name, function in functions.UNARY.items()},
    **{name: lambda op, x, y, function=function: function(x, y) for name, function in _BINARY.items()},
    **{f"reduce_{name}": _reduction(function) for name, function in functions.REDUCTIONS.items()},
    "avg_pool": _pool,
    "cast": lambda op, x, dtype: x,
    "classify": lambda op, probabilities, classes: functions.classify(probabilities, list(map(str, classes))),
    "clip": lambda op, x, alpha, beta: np.clip(x, alpha, beta),
    "concat": lambda op, values, axis, interleave: np.concatenate(values, axis),
    "conv": _conv,
    "conv_transpose": _conv_transpose,
    "cumsum": lambda op, x, axis, **flags: functions.cumulative_sum(x, axis, **flags),
    "depth_to_space": lambda op, x, block_size: functions.depth_to_space(x, block_size),
    "elu": lambda op, x, alpha: np.where(x > 0, x, alpha * np.expm1(x)),
    "gather": lambda op, x, indices, axis, **_: x.take(indices, axis),
    "gelu": lambda op, x, mode: functions.GELU[mode](x),
    "identity": lambda op, x: x,
    "layer_norm": _layer_norm,
    "leaky_relu": lambda op, x, alpha: np.where(x < 0, alpha * x, x),
    "linear": lambda op, x, weight, bias=0: x @ weight.T + bias,
    "local_response_norm": lambda op, x, **settings: functions.normalize_response(x, **settings),
    "log": lambda op, x, epsilon: np.log(x + epsilon),
    "matmul": lambda op, x, y, transpose_x, transpose_y: (x.mT if transpose_x else x) @ (y.mT if transpose_y else y),
    "max_pool": _pool,
    "pad": _pad,
    "prelu": lambda op, x, alpha: np.where(x < 0, kernels.per_channel(alpha, x) * x, x),
    "random_normal": lambda op, shape, mean, stddev, seed: functions.draw("normal", mean, stddev, shape),
    "random_uniform": lambda op, shape, low, high, seed: functions.draw("uniform", low, high, shape),
    "reduce_argmax": lambda op, x, axis, keep_dims: x.argmax(axis, keepdims=bool(keep_dims)),
    "reduce_argmin": lambda op, x, axis, keep_dims: x.argmin(axis, keepdims=bool(keep_dims)),
    "relu": lambda op, x: np.maximum(x, 0),
    "relu6": lambda op, x: np.clip(x, 0, 6),
    "reshape": lambda op, x, shape: np.reshape(x, shape),
    "resize_bilinear": _resize_bilinear,
    "reverse": lambda op, x, axes: np.flip(x, tuple(axes)),
    "rsqrt": lambda op, x, epsilon: 1 / np.sqrt(x + epsilon),
    "scatter": lambda op, data, indices, updates, axis, mode: functions.scatter(data, indices, updates, axis, mode),
    "select": lambda op, cond, a, b: np.where(cond, a, b),
    "sigmoid_hard": lambda op, x, alpha, beta: np.clip(alpha * x + beta, 0, 1),
    "silu": lambda op, x: x * special.expit(x),
    "slice_by_index": lambda op, x, begin, end, stride, **_: x[tuple(map(slice, begin, end, stride))],
    "softmax": lambda op, x, axis: special.softmax(x, axis),
    "space_to_depth": lambda op, x, block_size: functions.space_to_depth(x, block_size),
    "split": lambda op, x, axis, split_sizes: np.split(x, np.cumsum(split_sizes)[:-1], axis),
    "squeeze": lambda op, x: np.squeeze(x),
    "tile": lambda op, x, reps: np.tile(x, reps),
    "topk": lambda op, x, k, axis, ascending, **_: functions.top_k(x, k, axis, smallest=ascending),
    "transpose": lambda op, x, perm: x.transpose(perm),
    "upsample_bilinear": _upsample_bilinear,
    "upsample_nearest_neighbor": lambda op, x, scale_factor_height, scale_factor_width: x.repeat(
        scale_factor_height, -2
    ).repeat(scale_factor_width, -1),
}
