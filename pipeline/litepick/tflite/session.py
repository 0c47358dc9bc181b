"""The one way to run a graph on this machine's CPU. It runs native code, so use it in a `Worker`."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from litepick.core.cores import usable_cores
from litepick.records.rows import Array, Row
from litepick.tflite.graph import Graph, Subgraph
from litepick.tflite.reader import read_graph
from litepick.tflite.state import is_stateful
from litepick.tflite.tensor import Shape, Tensor

Model = Graph | Path | bytes

# What the runtime raises for a model that it cannot load or run.
RUNTIME_ERRORS = (RuntimeError, ValueError)
SEVERAL_THREADS = min(usable_cores(), 4)  # for runs that are not timed


class Session:
    """Runs one signature of a model, by the names of its inputs and outputs."""

    def __init__(
        self, model: Model, signature: str, *, xnnpack: bool = True, threads: int = 1, keep_tensors: bool = False
    ) -> None:
        """With `keep_tensors`, `read` can give any tensor after a run."""
        self._file = _as_file(model)
        self._signature = signature
        self._new_interpreter = partial(_interpreter, self._file, xnnpack, threads, keep_tensors)
        self._load()
        self._used = False

    def switch_to(self, signature: str) -> None:
        """Makes later runs use this signature. The model stays loaded, so the state that its signatures share stays."""
        if signature != self._signature:
            self.__dict__.pop("_resets_by_loading", None)
        self._signature = signature
        self._runner = self.interpreter.get_signature_runner(signature)
        self._inputs = self._runner.get_input_details()
        self._outputs = self._runner.get_output_details()

    def run(self, inputs: Mapping[str, Array], *, keep_state: bool = False) -> Row:
        """Runs one inference, from a fresh state unless `keep_state`. Quantized outputs come back dequantized."""
        outputs = self.run_raw(inputs, keep_state=keep_state)
        return {name: dequantize(outputs[name], *spec["quantization"]) for name, spec in self._outputs.items()}

    def run_raw(self, inputs: Mapping[str, Array], *, keep_state: bool = False) -> Row:
        """Works as `run` does, but returns each output in the type that the model gives it."""
        if not keep_state:
            if self._used and self._resets_by_loading:
                self._load()
            self.interpreter.reset_all_variables()
        self._used = True
        outputs: Row = self._runner(**{name: _fitted(inputs[name], spec) for name, spec in self._inputs.items()})
        return outputs

    def hold(self, inputs: Mapping[str, Array]) -> None:
        """Sets those of these inputs that the signature has. They keep their values until they are set again."""
        native, subgraph = self.interpreter._interpreter, self._runner._subgraph_index
        native.AllocateTensors(subgraph)
        for name in inputs.keys() & self._inputs.keys():
            native.SetTensor(self._inputs[name]["index"], _fitted(inputs[name], self._inputs[name]), subgraph)

    def run_held(self, inputs: Mapping[str, Array]) -> Row:
        """Works as `run_raw` does with `keep_state`, but takes only the inputs that changed since `hold`."""
        self.hold(inputs)
        native, subgraph = self.interpreter._interpreter, self._runner._subgraph_index
        native.Invoke(subgraph)
        self._used = True
        return {name: native.GetTensor(spec["index"], subgraph) for name, spec in self._outputs.items()}

    def read(self, tensor: Tensor, subgraph: Subgraph) -> Array:
        """Returns a tensor's values in the last run. The session must have been made with `keep_tensors`."""
        values: Array = self.interpreter.get_tensor(tensor.index, subgraph.index)
        return values

    def _load(self) -> None:
        self.interpreter = self._new_interpreter()
        self.interpreter.allocate_tensors()
        self.switch_to(self._signature)

    @cached_property
    def _resets_by_loading(self) -> bool:
        """Whether the model must be loaded again to reset its state.

        `reset_all_variables` reaches neither resource variables nor any subgraph but the first.
        """
        if self.interpreter.num_subgraphs() > 1:
            return is_stateful(read_graph(self._file), self._signature)
        return any(op["op_name"] == "VAR_HANDLE" for op in self.interpreter._get_ops_details())


def open_session(model: Model, signature: str) -> Session:
    """Loads the model with XNNPACK if that works, and otherwise with the plain kernels.

    Some models run only with XNNPACK, and a few only without it.
    """
    file = _as_file(model)
    try:
        return Session(file, signature, threads=SEVERAL_THREADS)
    except RUNTIME_ERRORS:
        return Session(file, signature, threads=SEVERAL_THREADS, xnnpack=False)


def working_sessions(model: Model, signature: str, row: Row) -> Iterator[Session]:
    """Yields a session with XNNPACK and then one with the plain kernels, leaving out any that cannot run `row`."""
    for xnnpack in (True, False):
        try:
            session = Session(model, signature, xnnpack=xnnpack)
            session.run(row)
        except RUNTIME_ERRORS:
            continue
        yield session


def bare_inference(model: Path, signature: str, row: Row, *, xnnpack: bool, threads: int) -> Callable[[], object]:
    """Loads the model, feeds it `row`, and returns a call that does nothing but run it.

    This is for timing. A session's resetting, resizing and copying would take most of a small model's time.
    """
    interpreter = _interpreter(model, xnnpack, threads)
    runner = interpreter.get_signature_runner(signature)
    # The public `invoke` reaches only the first subgraph.
    native, subgraph = interpreter._interpreter, runner._subgraph_index
    inputs = {spec["index"]: _fitted(row[name], spec) for name, spec in runner.get_input_details().items()}
    for index, values in inputs.items():
        native.ResizeInputTensor(index, np.array(values.shape, np.int32), False, subgraph)
    native.AllocateTensors(subgraph)
    for index, values in inputs.items():
        native.SetTensor(index, values, subgraph)
    return partial(native.Invoke, subgraph)


def infer_shapes(graph: Graph, subgraph: Subgraph, *, xnnpack: bool) -> dict[Tensor, Shape]:
    """Returns the shape that the runtime gives each tensor with an open dimension, for the inputs' present shapes."""
    interpreter = _interpreter(_as_file(graph), xnnpack)
    interpreter._interpreter.AllocateTensors(subgraph.index)
    return {
        tensor: tuple(interpreter._get_tensor_details(tensor.index, subgraph.index)["shape"].tolist())
        for tensor in subgraph.tensors
        if -1 in tensor.shape_signature
    }


def runtime_has(op: str, version: int) -> bool:
    """Whether this machine's runtime has that version of a builtin op."""
    from litepick.tflite.writer import as_tree, operator_code, pack

    # The runtime looks up every op code of a file on loading, even one that no node uses.
    tree = as_tree(Graph((Subgraph.of((), (), ()),)))
    tree.operatorCodes = [operator_code(op, version)]
    try:
        _interpreter(bytes(pack(tree)), xnnpack=True)
    except ValueError:
        return False
    return True


def quantize(values: Array, dtype: Any, scale: float, zero_point: int) -> Array:
    """Returns the values as a tensor of this type holds them.

    A scale of 0 means that the tensor is not quantized. Integer values are taken to be quantized already.
    """
    if scale and values.dtype.kind == "f" and np.dtype(dtype).kind in "iu":
        limits = np.iinfo(dtype)
        values = np.clip(np.round(values / scale) + zero_point, limits.min, limits.max)
    elif scale and values.dtype == np.int8 and np.dtype(dtype) == np.uint8:
        values = values.astype(np.int16) + 128  # a sample of an int8 source, fed to its copy with uint8 inputs
    return np.asarray(values, dtype)


def dequantize(values: Array, scale: float, zero_point: int) -> Array:
    """The inverse of `quantize`."""
    if scale and values.dtype.kind in "iu":
        return np.asarray((values.astype(np.float32) - zero_point) * scale, np.float32)
    return values


def _fitted(values: Array, spec: Mapping[str, Any]) -> Array:
    return quantize(values, spec["dtype"], *spec["quantization"])


def _as_file(model: Model) -> Path | bytes:
    if not isinstance(model, Graph):
        return model
    from litepick.tflite.writer import graph_bytes

    return graph_bytes(model)


def _interpreter(file: Path | bytes, xnnpack: bool, threads: int = 1, keep_tensors: bool = False) -> Any:
    kernels = OpResolverType.AUTO if xnnpack else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*experimental_preserve_all_tensors")
        return Interpreter(
            **({"model_content": file} if isinstance(file, bytes) else {"model_path": str(file)}),
            num_threads=threads,
            experimental_preserve_all_tensors=keep_tensors,
            experimental_op_resolver_type=kernels,
        )
