"""Gives every open dimension a size, since delegates take only graphs of fixed shapes."""

import math

from litepick.config.model import ModelSettings
from litepick.config.samples import SampleSettings
from litepick.core.errors import ConfigError, ModelError, suggest
from litepick.records.card import ModelCard
from litepick.records.source import TensorSpec
from litepick.records.token_inputs import token_inputs
from litepick.samples.reading import sample_shapes

MAX_INPUT_ELEMENTS = 2**28


def fix_shapes(
    inputs: list[TensorSpec], model: ModelSettings, samples: SampleSettings, card: ModelCard
) -> list[TensorSpec]:
    """Takes each size from `model.shapes`, or else from `model.batch` for the first dimension, or from the samples."""
    names = [spec.name for spec in inputs]
    for name in model.shapes:
        if name not in names:
            raise ConfigError(f"model.shapes: the model has no input {name!r}. {suggest(name, names)}")
    fixed = [_with_shape(spec, _configured(spec, model)) for spec in inputs]
    if model.lengths:
        fixed = _with_length(fixed, model.lengths[-1], has_tokenizer=card.tokenizer is not None)
    if any(-1 in spec.shape for spec in fixed):
        seen = sample_shapes(model.samples, samples, fixed, card)
        fixed = [_with_shape(spec, _filled(spec.shape, seen.get(spec.name, []))) for spec in fixed]
    for spec in fixed:
        _require_usable(spec)
    return fixed


def _configured(spec: TensorSpec, model: ModelSettings) -> list[int]:
    shape = [model.batch, *spec.shape[1:]] if spec.shape[:1] == [-1] else spec.shape
    if spec.name not in model.shapes:
        return shape
    given = model.shapes[spec.name]
    whole = [*shape[:1], *given] if len(given) == len(shape) - 1 else given
    if len(whole) != len(shape) or _filled(spec.shape, whole) != whole:
        raise ConfigError(
            f"model.shapes: {given} does not fit the input {spec.name!r}, which is {spec.shape}. "
            "Only the dimensions that are -1 can be chosen."
        )
    return whole


def _with_length(inputs: list[TensorSpec], longest: int, *, has_tokenizer: bool) -> list[TensorSpec]:
    """Gives a text model's inputs the longest of `model.lengths`. A length that is fixed already must be that one."""
    try:
        is_text = token_inputs(inputs).ids.dtype.startswith(("int", "uint")) or len(inputs) > 1 or has_tokenizer
    except ModelError:
        is_text = False
    if not is_text:
        raise ConfigError("model.lengths is for a model that takes the tokens of a text. Use model.shapes instead.")
    for spec in inputs:
        if spec.shape[-1] not in (-1, longest):
            raise ConfigError(
                f"model.lengths ends at {longest}, but the model or model.shapes fixes the input {spec.name!r} at "
                f"{spec.shape[-1]} tokens. Make that the longest of model.lengths."
            )
    return [_with_shape(spec, [*spec.shape[:-1], longest]) for spec in inputs]


def _filled(shape: list[int], sizes: list[int]) -> list[int]:
    if len(sizes) != len(shape):
        return shape
    return [given if size == -1 else size for size, given in zip(shape, sizes, strict=True)]


def _with_shape(spec: TensorSpec, shape: list[int]) -> TensorSpec:
    return spec.model_copy(update={"shape": shape})


def _require_usable(spec: TensorSpec) -> None:
    if -1 in spec.shape:
        example = [64 if size == -1 else size for size in spec.shape]
        raise ConfigError(
            f"The input {spec.name!r} is {spec.shape}, where -1 may be any size. "
            f"Give samples, or set model.shapes, such as {{{spec.name}: {example}}}."
        )
    if math.prod(spec.shape) > MAX_INPUT_ELEMENTS:
        raise ConfigError(
            f"The input {spec.name!r} is {spec.shape}, over the limit of {MAX_INPUT_ELEMENTS:,} values. "
            "Check model.shapes and model.batch."
        )
