"""Converts the float graph to a Core ML model of one format and precision."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from litepick.config.coreml import CoreMlSettings
from litepick.core.errors import ModelError
from litepick.records.source import EntryPoint, TensorSpec
from litepick.tflite.graph import Graph
from litepick.variants.coreml.files import input_key, output_key
from litepick.variants.coreml.library import ct
from litepick.variants.coreml.translate.elementwise import clip
from litepick.variants.coreml.translate.program import build_program, translate
from litepick.variants.coreml.translate.values import MAX_RANK, Value, unary

# The translation settles layouts and fusions itself. coremltools' other passes would take most of a conversion's
# time, and would copy shared weights back into every layer of a neural network.
_PASSES = """
    const_elimination dead_code_elimination add_conv_transpose_output_shape fuse_gelu_tanh_approximation
    fuse_leaky_relu merge_consecutive_reshapes dead_code_elimination dedup_op_and_var_names add_fp16_cast
    const_elimination dead_code_elimination cast_optimization dead_code_elimination const_deduplication
    dead_code_elimination dedup_op_and_var_names
"""
_QUANTIZE = "compression::linear_quantize_weights"
_WEIGHTED_LAYERS = ("convolution", "innerProduct", "batchedMatmul", "embeddingND", "loop", "branch")
# A constant counts as weights if it has this many values, none as large as the next limit, and not all whole numbers.
_MIN_COMPRESSED_SIZE = 1024
_MAX_COMPRESSED_MAGNITUDE = 1000


def convert(graph: Graph, entry_point: EntryPoint, settings: CoreMlSettings, *, half: bool) -> Any:
    """Returns a Core ML model whose features are arrays that match the source's tensors.

    `half` lets an ML program compute in half precision.
    """
    inputs = {input_key(place): (spec.shape, feature_type(spec)) for place, spec in enumerate(entry_point.inputs)}

    def body(features: list[Value]) -> dict[str, Value]:
        return {output_key(place): value for place, value in enumerate(run_graph(graph, entry_point, features))}

    return convert_program(inputs, body, settings, half=half)


def feature_type(spec: TensorSpec) -> str:
    """Returns the MIL type for a source tensor. Core ML's arrays hold only float32 or int32."""
    if not any(kind in spec.dtype for kind in ("float", "int", "bool")):
        raise ModelError(f"{spec.name!r} is {spec.dtype}, and Core ML's arrays hold only numbers")
    if len(spec.shape) > MAX_RANK:
        raise ModelError(f"{spec.name!r} has {len(spec.shape)} axes, and Core ML allows {MAX_RANK}")
    return "int32" if "int" in spec.dtype else "fp32"


def run_graph(graph: Graph, entry_point: EntryPoint, features: Sequence[Value]) -> list[Value]:
    """Translates the entry point's graph, and returns its outputs.

    Inputs and outputs are in the source's order and in the form that the .tflite has, so a quantized tensor holds its
    integers.
    """
    subgraph, signature = graph.subgraph(entry_point.signature), graph.signatures[entry_point.signature]
    given = {
        signature.inputs[spec.name]: decoded(value, spec)
        for spec, value in zip(entry_point.inputs, features, strict=True)
    }
    if unnamed := [tensor.name for tensor in subgraph.inputs if tensor not in given]:
        raise ModelError(f"the signature leaves out the input {unnamed[0]!r}")
    results = translate(graph, subgraph.index, [given[tensor] for tensor in subgraph.inputs])
    return [encoded(results[spec.index], spec) for spec in entry_point.outputs]


def convert_program(
    features: Mapping[str, tuple[Sequence[int], str]],
    body: Callable[[list[Value]], Mapping[str, Value]],
    settings: CoreMlSettings,
    *,
    half: bool,
    **options: Any,
) -> Any:
    """Builds a MIL program from `body`, and converts it. `options` are passed to `coremltools.convert`."""
    is_program = settings.format == "mlpackage"
    precision = ct.precision.FLOAT16 if half and settings.weights != "fp32" else ct.precision.FLOAT32
    passes, opset = ct.PassPipeline([f"common::{name}" for name in _PASSES.split()]), ct.target.iOS15
    # Quantization is added as a pass, because calling `linear_quantize_weights` would run all the other passes too, and
    # one of them fails in half precision.
    if is_program and settings.weights == "int8":
        optimize = ct.optimize.coreml
        passes.append_pass(_QUANTIZE)
        passes.set_options(_QUANTIZE, {"config": optimize.OptimizationConfig(optimize.OpLinearQuantizerConfig())})
        opset = ct.target.iOS16
    model = ct.convert(
        build_program(features, body, opset),
        convert_to="mlprogram" if is_program else "neuralnetwork",
        minimum_deployment_target=opset if is_program else None,
        compute_precision=precision if is_program else None,
        pass_pipeline=passes,
        skip_model_load=True,
        **options,
    )
    if not is_program and settings.weights != "fp32":
        bits = 16 if settings.weights == "fp16" else 8
        return ct.models.neural_network.quantization_utils.quantize_weights(model, bits, selector=_WeightSelector(bits))
    return model


@dataclass(frozen=True)
class _WeightSelector:
    """Tells coremltools what to compress in a neural network. By default it would also round indices and masks."""

    bits: int

    def do_quantize(self, layer: Any, weight_param: str | None = None) -> bool:
        if (
            layer.HasField("loadConstantND")
            and len(stored := layer.loadConstantND.data.floatValue) >= _MIN_COMPRESSED_SIZE
        ):
            values = np.array(stored)
            return bool(np.abs(values).max() < _MAX_COMPRESSED_MAGNITUDE and np.any(values != values.round()))
        if (kind := layer.WhichOneof("layer")) not in _WEIGHTED_LAYERS:
            return False
        if self.bits == 8:
            return weight_param is None  # a float32 bias is valid beside 8-bit weights, and more accurate
        # Core ML refuses a layer whose weights and bias are floats of different widths, so both change or neither.
        if weight_param is not None or kind in ("loop", "branch"):
            return True
        parameters = getattr(layer, kind)
        return all(_fits_half(stored.floatValue) for stored in (parameters.weights, parameters.bias))


def _fits_half(values: Sequence[float]) -> bool:
    return max(map(abs, values), default=0) <= float(np.finfo(np.float16).max)


def decoded(feature: Value, spec: TensorSpec) -> Value:
    if spec.quantization:
        return (feature.cast("fp32") - spec.quantization.zero_point) * spec.quantization.scale
    return feature.cast("bool" if spec.dtype == "bool" else feature_type(spec))


def encoded(value: Value, spec: TensorSpec) -> Value:
    if spec.quantization:
        limits = np.iinfo(spec.dtype)
        value = clip(
            unary("round", value / spec.quantization.scale) + spec.quantization.zero_point, limits.min, limits.max
        )
    return value.cast(feature_type(spec)).reshape(spec.shape)
