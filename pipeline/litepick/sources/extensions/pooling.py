"""Turns the vectors of a text's tokens into one embedding, and scales it to a length of 1, inside the graph.

No value in the new nodes is much larger than the model's own outputs, so nothing overflows in fp16. The steps that
integers would spoil are written with DIV and SUM, which the quantizer leaves in float.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import numpy as np

from litepick.config.model import ModelSettings
from litepick.core.errors import ConfigError
from litepick.core.wording import listed
from litepick.records.card import Pooling
from litepick.records.rows import Array, Row
from litepick.records.source import TensorSpec
from litepick.records.token_inputs import mask_input
from litepick.sources.base import SourceModel
from litepick.sources.extensions.base import Extension
from litepick.tflite.adding import NodeAdder
from litepick.tflite.graph import Subgraph
from litepick.tflite.reader import read_graph
from litepick.tflite.tensor import Shape, Tensor, constant, constant_of_numbers
from litepick.tflite.writer import save_graph

EMBEDDING = "embedding"
# What transformers, sentence-transformers and KerasHub call the vectors of the last layer.
_LAST_LAYER_NAMES = ("last_hidden_state", "token_embeddings", "sequence_output")
_MAX_WHOLE_NUMBER_IN_FP16 = 2048  # fp16 holds every whole number up to this one
# This keeps a vector of zeros from being divided by zero. It is large enough for fp16, which may flush tiny numbers.
_MIN_DIVISOR = 1e-4
_TOKEN_AXIS, _WIDTH_AXIS = 1, 2

_Mode = Literal["mean", "cls", "max", "last_token", "none"]


def add_pooling(model: SourceModel, settings: ModelSettings) -> SourceModel:
    stated = model.card.pooling
    mode: _Mode = settings.pooling or (stated.mode if stated else "none")
    normalize = settings.normalize
    if normalize is None:
        normalize = mode != "none" and stated is not None and stated.normalize
    return PooledModel(model, mode, normalize) if mode != "none" or normalize else model


class PooledModel(Extension):
    """A model whose only output is `EMBEDDING`. With the mode `none`, the inner model's own vector is normalized."""

    def __init__(self, inner: SourceModel, mode: _Mode, normalize: bool) -> None:
        super().__init__(inner)
        self._mode, self._normalize = mode, normalize
        self._describe_output()

    def write_float(self, inputs: list[TensorSpec], scratch: Path, path: Path) -> None:
        # A .tflite source runs the file that it wrote, so that file must stay as it is.
        inner_path = scratch / "before_pooling.tflite"
        super().write_float(inputs, scratch, inner_path)
        graph = read_graph(inner_path)
        signature = graph.signatures[self.signature]
        nodes = _PoolingNodes(graph, self.signature, "pooling")
        if self._mode == "none":
            self._output, self._mask = _vector_output(signature.outputs), None
            batch, width = signature.outputs[self._output].shape
            self._shape: Shape = (batch, 1, width)
            pooled = nodes.reshape(signature.outputs[self._output], self._shape)
        else:
            self._output = _token_output(signature.outputs, self._mode)
            vectors = signature.outputs[self._output]
            self._shape, self._mask = vectors.shape, _mask_name(inputs, vectors, self._mode)
            pooled = nodes.pool(vectors, signature.inputs[self._mask] if self._mask else None, self._mode)
        if self._normalize:
            pooled = nodes.normalize(pooled)
        nodes.set_interface(outputs={EMBEDDING: nodes.reshape(pooled, (self._shape[0], self._shape[2]))})
        _drop_unread_nodes(nodes.subgraph)
        save_graph(graph, path)
        self._describe_output()

    def run(self, row: Row, *, keep_state: bool = False) -> Row:
        vectors = np.reshape(self.inner.run(row, keep_state=keep_state)[self._output], self._shape).astype(np.float64)
        is_token = np.asarray(row[self._mask]) != 0 if self._mask else np.ones(self._shape[:2], bool)
        pooled = np.stack([_pooled(text[kept], self._mode) for text, kept in zip(vectors, is_token, strict=True)])
        if self._normalize:
            lengths = np.linalg.norm(pooled, axis=-1, keepdims=True)
            pooled = pooled / np.where(lengths > 0, lengths, 1)
        return {EMBEDDING: pooled.astype(np.float32)}

    def _describe_output(self) -> None:
        pooling = None if self._mode == "none" else Pooling(mode=self._mode, normalize=self._normalize)
        described = {"embedding": EMBEDDING, "roles": {EMBEDDING: "embedding"}, "pooling": pooling}
        self.card = self.card.model_copy(update=described)


def _pooled(vectors: Array, mode: str) -> Array:
    """Pools the vectors of one text, which has no padding. A generated row may have no tokens, and gets zeros."""
    if not len(vectors):
        return np.zeros(vectors.shape[1:])
    if mode == "mean":
        return np.asarray(vectors.mean(axis=0))
    if mode == "max":
        return np.asarray(vectors.max(axis=0))
    return np.asarray(vectors[-1 if mode == "last_token" else 0])


class _PoolingNodes(NodeAdder):
    """Every tensor has the axes [batch, tokens, width], since GPUs broadcast only between tensors of equal rank."""

    def pool(self, vectors: Tensor, mask_tensor: Tensor | None, mode: str) -> Tensor:
        batch, tokens, _ = vectors.shape
        if mask_tensor is None:
            if mode == "max":
                return self._reduce("REDUCE_MAX", vectors)
            if mode == "mean":
                return self._reduce("SUM", self._binary("MUL", vectors, _number(1 / tokens)))
            return self._tokens(vectors, 0 if mode == "cls" else tokens - 1, 1)
        if mask_tensor.dtype != "float32":
            mask_tensor = self.op("CAST", [mask_tensor], mask_tensor.shape)
        mask = self.reshape(mask_tensor, (batch, tokens, 1))
        if mode == "max":
            # The text's values are raised to 0 or more, and padding is 0. A huge negative constant for the padding
            # would overflow in fp16.
            offset = self._reduce("REDUCE_MAX", self._binary("MUL", self.unary("ABS", vectors), mask))
            raised = self._binary("MUL", self._binary("ADD", vectors, offset), mask)
            highest = self._binary("SUB", self._reduce("REDUCE_MAX", raised), offset)
            return self._binary("MUL", highest, self._reduce("REDUCE_MAX", mask))
        if mode != "mean" and tokens > 1:
            return self._reduce("SUM", self._binary("MUL", vectors, self._end_of_text(mask, first=mode == "cls")))
        count = self._binary("MAXIMUM", self._reduce("SUM", mask), _number(1))
        # Dividing before adding keeps the running sum small.
        return self._reduce("SUM", self._binary("DIV", self._binary("MUL", vectors, mask), count))

    def normalize(self, vector: Tensor) -> Tensor:
        # The vector is first scaled into the range -1 to 1, since the sum of its squares could overflow in fp16.
        largest = self._reduce("REDUCE_MAX", self.unary("ABS", vector), _WIDTH_AXIS)
        scaled = self._divide(vector, largest)
        squared_length = self._reduce("SUM", self.unary("SQUARE", scaled), _WIDTH_AXIS)
        return self._divide(scaled, self.unary("SQRT", squared_length))

    def reshape(self, tensor: Tensor, shape: Shape) -> Tensor:
        return self.op("RESHAPE", [tensor, constant_of_numbers(shape)], shape)

    def _end_of_text(self, mask: Tensor, *, first: bool) -> Tensor:
        """Returns a mask that marks only the text's first token, or only its last, on whichever side the padding is."""
        tokens = mask.shape[_TOKEN_AXIS]
        # The outermost token is picked by its rank. In a longer mask, fp16 could not tell neighbours' ranks apart.
        candidates = mask if tokens <= _MAX_WHOLE_NUMBER_IN_FP16 else self._ends_of_runs(mask, first=first)
        ranks = np.arange(1, tokens + 1, dtype=np.float32)[:: -1 if first else 1]
        ranked = self._binary("MUL", candidates, constant(ranks.reshape(1, -1, 1).copy()))
        behind = self._binary("SUB", ranked, self._binary("MAXIMUM", self._reduce("REDUCE_MAX", ranked), _number(1)))
        # SQUARE changes neither 0 nor 1. It is never quantized, so it keeps the ranks out of int8, which is too coarse.
        return self.unary("SQUARE", self.unary("RELU", self._binary("ADD", behind, _number(1))))

    def _ends_of_runs(self, mask: Tensor, *, first: bool) -> Tensor:
        """Marks the first or the last token of each unbroken run. A graph with these nodes cannot be shortened."""
        last_place = mask.shape[_TOKEN_AXIS] - 1
        earlier, later = self._tokens(mask, 0, last_place), self._tokens(mask, 1, last_place)
        if first:
            parts = [self._tokens(mask, 0, 1), self.unary("RELU", self._binary("SUB", later, earlier))]
        else:
            parts = [self.unary("RELU", self._binary("SUB", earlier, later)), self._tokens(mask, last_place, 1)]
        return self.op("CONCATENATION", parts, mask.shape, axis=_TOKEN_AXIS)

    def _tokens(self, tensor: Tensor, start: int, count: int) -> Tensor:
        shape = (tensor.shape[0], count, tensor.shape[2])
        return self.op("SLICE", [tensor, constant_of_numbers([0, start, 0]), constant_of_numbers(shape)], shape)

    def _divide(self, dividend: Tensor, divisor: Tensor) -> Tensor:
        return self._binary("DIV", dividend, self._binary("MAXIMUM", divisor, _number(_MIN_DIVISOR)))

    def _reduce(self, op: str, tensor: Tensor, axis: int = _TOKEN_AXIS) -> Tensor:
        shape = (*tensor.shape[:axis], 1, *tensor.shape[axis + 1 :])
        return self.op(op, [tensor, constant_of_numbers([axis])], shape, keep_dims=True)

    def _binary(self, op: str, left: Tensor, right: Tensor) -> Tensor:
        return self.op(op, [left, right], np.broadcast_shapes(left.shape, right.shape))


def _number(value: float) -> Tensor:
    return constant(np.array([value], np.float32))


def _token_output(outputs: Mapping[str, Tensor], mode: str) -> str:
    names = [name for name, tensor in outputs.items() if tensor.rank == 3 and tensor.dtype == "float32"]
    if len(names) > 1:
        names = [name for name in names if name in _LAST_LAYER_NAMES]
    if len(names) != 1:
        raise ConfigError(
            f"Pooling by {mode!r} needs one float32 output of the shape [batch, tokens, width], but the model gives "
            f"{_described(outputs)}. Export it with only that output, or set model.pooling=none."
        )
    return names[0]


def _vector_output(outputs: Mapping[str, Tensor]) -> str:
    (name, tensor), *others = outputs.items()
    if others or tensor.rank != 2 or tensor.dtype != "float32":
        raise ConfigError(
            "model.normalize needs a model whose only output is float32 and has the shape [batch, width], but this one "
            f"gives {_described(outputs)}. If it gives a vector for each token, set model.pooling too."
        )
    return name


def _described(outputs: Mapping[str, Tensor]) -> str:
    return listed([f"{name!r} ({tensor.dtype} {list(tensor.shape)})" for name, tensor in outputs.items()])


def _mask_name(inputs: list[TensorSpec], vectors: Tensor, mode: str) -> str | None:
    """Returns None for a model that has no padding to leave out, such as a vision transformer."""
    per_token = [spec for spec in inputs if tuple(spec.shape) == vectors.shape[:2]]
    if mask := mask_input(inputs):
        if mask not in per_token:
            raise ConfigError(
                f"Pooling by {mode!r} needs a vector for each token, but the model gives {list(vectors.shape)} for a "
                f"mask of {mask.shape}. Export it so that it gives [batch, tokens, width], or set model.pooling=none."
            )
        return mask.name
    if per_token and mode != "cls":
        raise ConfigError(
            f"Pooling by {mode!r} must leave out the padding, but no input is named as the mask that marks it. "
            "Export the model with an input called attention_mask, which is 1 for each token and 0 for padding."
        )
    return None


def _drop_unread_nodes(subgraph: Subgraph) -> None:
    """Removes the nodes that fed only the outputs that pooling replaced, such as BERT's `pooler_output`."""
    for node in reversed(subgraph.nodes):
        is_read = any(subgraph.consumers[tensor] or tensor in subgraph.outputs for tensor in node.outputs)
        if not (is_read or node.has_side_effects):
            subgraph.remove(node)
    subgraph.drop_unused_tensors()
