"""Checks that two files give the same answers, within rounding. Native code: call it in a `Worker`."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from litepick.core.errors import ModelError
from litepick.records.rows import Array, Row
from litepick.tflite.graph import Graph
from litepick.tflite.reader import read_graph
from litepick.tflite.session import quantize
from litepick.tflite.tensor import Tensor

_GENERATED_ROWS = 3
# Of an output's largest value. Summing in another order costs about 1e-6, which a deep network amplifies.
_FLOAT_TOLERANCE = 1e-4
# A value that lands on the other side of a rounding step moves by the whole step, and later layers pass that on.
_QUANTIZED_TOLERANCE = 0.02


class CannotRun(ModelError):
    """The original model does not run here, so there is nothing to compare with."""


def find_difference(
    original: Path, rewritten: Path, signature: str | None = None, rows: Iterable[Row] | None = None
) -> str | None:
    """None if they agree. Without `rows` the inputs are seeded, and without a `signature` each one is run."""
    graph = read_graph(original)
    keys: list[str | None] = [signature] if signature or not graph.signatures else [*graph.signatures]
    is_quantized = any(x.quantization for subgraph in graph.subgraphs for x in subgraph.tensors)
    tolerance = _QUANTIZED_TOLERANCE if is_quantized else _FLOAT_TOLERANCE
    try:
        expected = _Runner(original, graph)
    except (RuntimeError, ValueError) as error:
        raise CannotRun(" ".join(str(error).split())) from None
    try:
        found = _Runner(rewritten, read_graph(rewritten), expected.resolver)
    except (RuntimeError, ValueError) as error:
        return f"the rewritten model does not load: {error}"
    for key in keys:
        for row in _generated(graph, key) if rows is None else rows:
            try:
                wanted = expected.run(key, row)
            except (RuntimeError, ValueError) as error:
                raise CannotRun(" ".join(str(error).split())) from None
            try:
                got = found.run(key, row)
            except (RuntimeError, ValueError) as error:
                return f"the rewritten model does not run: {error}"
            for name, values in wanted.items():
                if problem := _mismatch(values, got[name], tolerance):
                    return f"the output {name!r} {problem}"
    return None


def _mismatch(wanted: Array, got: Array, tolerance: float) -> str | None:
    if (wanted.shape, wanted.dtype) != (got.shape, got.dtype):
        return f"is {got.dtype} {list(got.shape)}, and was {wanted.dtype} {list(wanted.shape)}"
    if wanted.dtype.kind != "f":
        return None if np.array_equal(wanted, got) else f"differs in {np.count_nonzero(wanted != got)} values"
    finite = np.isfinite(wanted)
    if not np.array_equal(wanted[~finite], got[~finite], equal_nan=True) or not np.isfinite(got[finite]).all():
        return "is infinite or NaN in other places"
    error, largest = (float(np.abs(values).max(initial=0)) for values in (wanted[finite] - got[finite], wanted[finite]))
    return f"differs by {error:.3g}, on values up to {largest:.3g}" if error > tolerance * largest else None


def _interface(graph: Graph, key: str | None) -> tuple[Mapping[str, Tensor], Mapping[str, Tensor]]:
    if key is not None:
        return graph.signatures[key].inputs, graph.signatures[key].outputs
    main = graph.subgraph()
    inputs, outputs = ({f"{at}: {x.name}": x for at, x in enumerate(side)} for side in (main.inputs, main.outputs))
    return inputs, outputs


class _Runner:
    """State carries over from row to row, in both files alike, so that its updates are compared too."""

    def __init__(self, path: Path, graph: Graph, resolver: Any = None) -> None:
        self._graph = graph
        # The built-in kernels are the reference. Only XNNPACK has some of MediaPipe's custom ops.
        has_custom = any(node.is_custom for subgraph in graph.subgraphs for node in subgraph.nodes)
        plain = OpResolverType.AUTO if has_custom else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        self.resolver = resolver or plain
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self._interpreter = Interpreter(model_path=str(path), experimental_op_resolver_type=self.resolver)
        self._interpreter.allocate_tensors()

    def run(self, key: str | None, row: Row) -> Row:
        inputs, outputs = _interface(self._graph, key)
        feed = {
            name: row[name] if x.dtype == "string" else quantize(row[name], x.dtype, x.scale, x.zero_point)
            for name, x in inputs.items()
        }
        if key is None:
            for name, x in inputs.items():
                self._interpreter.set_tensor(x.index, feed[name])
            self._interpreter.invoke()
            results = {name: self._interpreter.get_tensor(x.index) for name, x in outputs.items()}
        else:
            results = self._interpreter.get_signature_runner(key)(**feed)
        return {
            name: results[name].astype(np.float32) if x.quantization else results[name] for name, x in outputs.items()
        }


def _generated(graph: Graph, key: str | None) -> Iterator[Row]:
    random = np.random.default_rng(0)
    inputs = _interface(graph, key)[0]
    for _ in range(_GENERATED_ROWS):
        yield {name: _random_values(random, x) for name, x in inputs.items()}


def _random_values(random: np.random.Generator, x: Tensor) -> Array:
    if x.dtype == "string":
        return np.full(x.shape, b"text")
    if x.dtype.startswith("float"):
        return np.asarray(random.normal(size=x.shape), x.dtype)
    if x.dtype in ("int8", "uint8") or x.quantization:
        limits = np.iinfo(x.dtype)
        return np.asarray(random.integers(limits.min, limits.max, x.shape, endpoint=True), x.dtype)
    # Other integers are flags, or indices into a table, and 0 and 1 are valid as either.
    return np.asarray(random.integers(0, 2, x.shape), x.dtype)
