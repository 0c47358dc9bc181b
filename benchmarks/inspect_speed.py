"""`litepick inspect` against a bare LiteRT load, and on a graph ten times as large."""

import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import flatbuffers
from ai_edge_litert import schema_py_generated as schema

from benchmarks.line import Line
from benchmarks.timing import side_by_side
from litepick.backends.inspection import inspect
from litepick.core.worker import Worker

_COMMAND = "from litepick.cli import main; main()"
_BARE_LOAD = (
    "import sys; from ai_edge_litert.interpreter import Interpreter; Interpreter(sys.argv[1]).allocate_tensors()"
)
# Every delegate refuses some of these, so a chain of them has many partitions and several fixes to rank.
_OPS = ("RELU", "TANH", "CEIL", "LOGISTIC", "RELU6", "LOG", "RELU", "SIGN", "TANH", "ZEROS_LIKE")
_SMALL, _LARGE = 1_000, 10_000
# Linear growth gives 10 and quadratic growth 100. The margin is for noise and for the processor's caches.
_MAX_GROWTH = 13


def run(work: Path, rounds: int = 15) -> list[Line]:
    # A fresh process, as the command has: here the garbage collector would also go over all that other benchmarks hold.
    with Worker(600) as worker:
        return [_against_a_bare_load(rounds), worker.call(_growth, work, rounds)]


def _against_a_bare_load(rounds: int) -> Line:
    what, target = "`litepick inspect` on MobileNet, against a bare LiteRT import and load", "at most 2 times"
    model = Path(os.environ.get("LITEPICK_TEST_DATA", ""), "models", "mobilenet_v1_025_float.tflite")
    if not model.is_file():
        return Line(what, target, "not run: LITEPICK_TEST_DATA has no MobileNet", None)
    ours, bare = side_by_side(rounds, _python(_COMMAND, "inspect", str(model)), _python(_BARE_LOAD, str(model)))
    return Line(what, target, f"{ours / bare:.2f} times ({ours:.3f} s against {bare:.3f} s)", ours <= 2 * bare)


def _growth(work: Path, rounds: int) -> Line:
    """In one process, so that start-up time cannot hide the growth."""
    work.mkdir(parents=True, exist_ok=True)
    small, large = side_by_side(rounds, *(partial(_inspect, _write_chain(work, nodes)) for nodes in (_SMALL, _LARGE)))
    return Line(
        f"`inspect` on {_LARGE:,} nodes, against {_SMALL:,}",
        f"linear: at most {_MAX_GROWTH} times",
        f"{large / small:.1f} times ({large:.2f} s against {small:.3f} s)",
        large <= _MAX_GROWTH * small,
    )


def _python(*arguments: str) -> Callable[[], object]:
    return partial(subprocess.run, [sys.executable, "-c", *arguments], capture_output=True, check=True)


def _inspect(model: Path) -> None:
    found = inspect(model)
    found.as_text()
    found.as_json()


def _write_chain(work: Path, nodes: int) -> Path:
    codes = [getattr(schema.BuiltinOperator, op) for op in _OPS]
    subgraph = schema.SubGraphT(
        tensors=[schema.TensorT(shape=[1, 8, 8, 4], name=f"layer_{index}") for index in range(nodes + 1)],
        operators=[schema.OperatorT(index % len(codes), [index], [index + 1]) for index in range(nodes)],
        inputs=[0],
        outputs=[nodes],
    )
    operator_codes = [schema.OperatorCodeT(min(code, 127), builtinCode=code) for code in codes]
    model = schema.ModelT(3, operator_codes, [subgraph], buffers=[schema.BufferT()])
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    path = work / f"chain_{nodes}.tflite"
    path.write_bytes(builder.Output())
    return path
