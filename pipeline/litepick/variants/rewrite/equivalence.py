"""Checks that two files give the same answers, within rounding. It runs native code, so call it in a `Worker`."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from litepick.accuracy.deviation import deviation
from litepick.accuracy.list_order import in_order_of
from litepick.core.errors import ModelError
from litepick.records.rows import Array, Row
from litepick.tflite.graph import Graph, Signature
from litepick.tflite.reader import read_graph
from litepick.tflite.session import RUNTIME_ERRORS, Model, Session
from litepick.tflite.tensor import Tensor

_GENERATED_ROWS = 3
# Both tolerances are shares of an output's largest value.
# Summing in another order changes a float result by about 1e-6, which a deep network amplifies.
_FLOAT_TOLERANCE = 1e-4
# A quantized value that is rounded the other way moves by a whole step, and later layers pass that on.
_QUANTIZED_TOLERANCE = 0.02
_ADDED_SIGNATURE = "main"


class CannotRun(ModelError):
    """The original model does not run here, so there is nothing to compare with."""


def find_difference(
    original: Path, rewritten: Path, signature: str | None = None, rows: Iterable[Row] | None = None
) -> str | None:
    """Describes the first difference between the two files' answers, or returns None if they agree.

    Without `rows`, the inputs are seeded random values. Without a `signature`, every signature is compared.
    """
    graph, original_model = _with_signature(original)
    _, rewritten_model = _with_signature(rewritten)
    is_quantized = any(tensor.quantization for tensor in graph.all_tensors())
    tolerance = _QUANTIZED_TOLERANCE if is_quantized else _FLOAT_TOLERANCE
    # The plain kernels are the reference, but only XNNPACK has some of MediaPipe's custom ops.
    xnnpack = any(node.is_custom for node in graph.all_nodes())
    is_ranked = any(node.op == "TOPK_V2" for node in graph.all_nodes())
    keys = [signature] if signature else list(graph.signatures)
    try:
        before = Session(original_model, keys[0], xnnpack=xnnpack)
    except RUNTIME_ERRORS as error:
        raise CannotRun(" ".join(str(error).split())) from None
    try:
        after = Session(rewritten_model, keys[0], xnnpack=xnnpack)
    except RUNTIME_ERRORS as error:
        return f"the rewritten model does not load: {error}"
    for key in keys:
        before.switch_to(key)
        after.switch_to(key)
        for row in _generated_rows(graph.signatures[key]) if rows is None else rows:
            if difference := _difference_on_row(before, after, row, graph.signatures[key], tolerance, is_ranked):
                return difference
    return None


def _with_signature(path: Path) -> tuple[Graph, Model]:
    """Returns the file's graph and what to run. A `Session` needs a signature, so a file with none is given one."""
    graph = read_graph(path)
    if graph.signatures:
        return graph, path
    main = graph.subgraph()
    inputs, outputs = (
        {f"{position}: {tensor.name}": tensor for position, tensor in enumerate(tensors)}
        for tensors in (main.inputs, main.outputs)
    )
    graph.signatures[_ADDED_SIGNATURE] = Signature(_ADDED_SIGNATURE, main.index, inputs, outputs)
    return graph, graph


def _difference_on_row(
    before: Session, after: Session, row: Row, signature: Signature, tolerance: float, is_ranked: bool
) -> str | None:
    # State carries over between rows and between signatures in both models, so that its updates are compared too.
    try:
        expected = before.run_raw(row, keep_state=True)
    except RUNTIME_ERRORS as error:
        raise CannotRun(" ".join(str(error).split())) from None
    try:
        actual = after.run_raw(row, keep_state=True)
    except RUNTIME_ERRORS as error:
        return f"the rewritten model does not run: {error}"
    actual = in_order_of(expected, actual) if is_ranked else actual
    for name, tensor in signature.outputs.items():
        is_exact = expected[name].dtype.kind != "f" and not tensor.quantization
        if mismatch := _mismatch(actual[name], expected[name], None if is_exact else tolerance):
            return f"the output {name!r} {mismatch}"
    return None


def _mismatch(actual: Array, expected: Array, tolerance: float | None) -> str | None:
    """Says how an output differs, or returns None if it does not. Without a tolerance, the values must be equal."""
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return f"is {actual.dtype} {list(actual.shape)}, and was {expected.dtype} {list(expected.shape)}"
    if tolerance is None:
        count = np.count_nonzero(actual != expected)
        return f"differs in {count} values" if count else None
    error, largest, keeps_non_finite = deviation(actual, expected)
    if not keeps_non_finite or error == np.inf:
        return "is infinite or NaN in other places"
    return f"differs by {error:.3g}, on values up to {largest:.3g}" if error > tolerance * largest else None


def _generated_rows(signature: Signature) -> Iterator[Row]:
    random = np.random.default_rng(0)
    for _ in range(_GENERATED_ROWS):
        yield {name: _random_values(random, tensor) for name, tensor in signature.inputs.items()}


def _random_values(random: np.random.Generator, tensor: Tensor) -> Array:
    if tensor.dtype == "string":
        return np.full(tensor.shape, b"text")
    if tensor.dtype.startswith("float"):
        return np.asarray(random.normal(size=tensor.shape), tensor.dtype)
    if tensor.dtype in ("int8", "uint8") or tensor.quantization:
        limits = np.iinfo(tensor.dtype)
        return np.asarray(random.integers(limits.min, limits.max, tensor.shape, endpoint=True), tensor.dtype)
    # Other integers are flags or indices into a table, and 0 and 1 are valid as either.
    return np.asarray(random.integers(0, 2, tensor.shape), tensor.dtype)
