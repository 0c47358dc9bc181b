"""What rewriting gains for each delegate, what it costs XNNPACK, and how its own time grows with the graph.

`python -m benchmarks.rewriting [FILE.tflite ...]` prints the table of docs/rewriting.md, with any further models.
"""

import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from benchmarks.corpus import published
from benchmarks.line import Line
from benchmarks.timing import seconds, side_by_side
from litepick.backends.predict import predict, registry
from litepick.config.runtime import RuntimeSettings
from litepick.core.wording import percent
from litepick.core.worker import Worker
from litepick.records.coverage import Coverage
from litepick.tflite.reader import read_graph
from litepick.tflite.writer import graph_bytes, save_graph
from litepick.variants.rewrite.model import rewrite_model
from tests.support.nets import Layers
from tests.support.networks import NETWORKS, shuffled

_SMALL, _LARGE = 1_000, 10_000
# Linear growth gives 10 and quadratic growth 100. The margin is for noise and for the processor's caches.
_MAX_GROWTH = 13
_MAX_SLOWDOWN = 1.1
_ROUND_S = 0.01


class _Result(NamedTuple):
    source: Path
    rewritten: Path | None
    before: Coverage
    after: Coverage


def run(work: Path, rounds: int = 15) -> list[Line]:
    results = {delegate: [_rewrite(model, delegate, work) for model in _models(work)] for delegate in registry()}
    lines = [_coverage_line(delegate, found) for delegate, found in results.items()]
    changed = (one for found in results.values() for one in found if one.rewritten)
    # A fresh process, so that the garbage collector does not go over all that other benchmarks hold.
    with Worker(1200) as worker:
        slowdowns = {one.rewritten.stem: worker.call(_slowdown, one, rounds) for one in changed if one.rewritten}
        growth = worker.call(_growth, work, max(rounds // 5, 1))
    worst = max(slowdowns, key=slowdowns.__getitem__)
    measured = f"{slowdowns[worst]:.2f} times ({worst}); median {np.median([*slowdowns.values()]):.2f}"
    what = f"The slowest of {len(slowdowns)} rewritten files on XNNPACK, against its original"
    return [*lines, Line(what, f"at most {_MAX_SLOWDOWN} times", measured, slowdowns[worst] <= _MAX_SLOWDOWN), growth]


def table(work: Path, more: list[Path]) -> Iterator[str]:
    """Leaves out the models of which no delegate gets more."""
    yield f"| Model | {' | '.join(rules.title for rules in registry().values())} |"
    yield "|---" * (len(registry()) + 1) + "|"
    for model in [*more, *_models(work)]:
        shares = [
            (_shares(one.before), _shares(one.after)) for one in map(partial(_rewrite, model, work=work), registry())
        ]
        if any(before != after for before, after in shares):
            cells = (before if before == after else f"{before} → **{after}**" for before, after in shares)
            yield f"| `{model.stem}` | {' | '.join(cells)} |"


def _models(work: Path) -> list[Path]:
    real = (
        path
        for folder in (published().parent / "modern-models", published())
        for path in sorted(folder.glob("*.tflite"))
    )
    # The stock runtime lacks that one's custom ops.
    real = (path for path in real if "custom_ops" not in path.name)
    return [*real, *(build().write(work / f"{name}.tflite") for name, build in NETWORKS.items())]


def _rewrite(model: Path, delegate: str, work: Path) -> _Result:
    output = None
    if result := rewrite_model(model, {delegate: {}}, RuntimeSettings().oldest):
        save_graph(result.graph, output := work / f"{model.stem} for {delegate}.tflite")
    return _Result(model, output, predict(read_graph(model), delegate), predict(read_graph(output or model), delegate))


def _shares(coverage: Coverage) -> str:
    shares = (percent(share, 0).rstrip("%") for share in (coverage.share, coverage.compute_share or 0))
    return "fails" if coverage.expected_to_fail else "/".join(shares)


def _coverage_line(delegate: str, results: list[_Result]) -> Line:
    def mean(coverages: list[Coverage]) -> str:
        return percent(float(np.mean([0 if one.expected_to_fail else one.share for one in coverages])), 0)

    losers = [
        one.source.stem for one in results if one.after.share < one.before.share and not one.before.expected_to_fail
    ]
    measured = f"{mean([one.before for one in results])} to {mean([one.after for one in results])} of nodes"
    what = f"Mean coverage of {len(results)} models on {registry()[delegate].title}, before and after rewriting"
    return Line(what, "none loses", measured + "".join(f"; {name} loses" for name in losers), not losers)


def _slowdown(result: _Result, rounds: int) -> float:
    interpreters = [Interpreter(str(path), num_threads=1) for path in (result.source, result.rewritten)]
    for interpreter in interpreters:
        interpreter.allocate_tensors()
        for spec in interpreter.get_input_details():
            interpreter.set_tensor(spec["index"], np.random.default_rng(0).random(spec["shape"]).astype(spec["dtype"]))
        interpreter.invoke()
    runs = max(int(_ROUND_S / seconds(interpreters[0].invoke)), 1)

    def invoke(interpreter: Interpreter) -> None:
        for _ in range(runs):
            interpreter.invoke()

    before, after = side_by_side(rounds, *(partial(invoke, interpreter) for interpreter in interpreters))
    return after / before


def _growth(work: Path, rounds: int) -> Line:
    def rewrite(model: Path) -> None:
        result = rewrite_model(model, {"gpu": {}}, RuntimeSettings().oldest)
        assert result is not None
        graph_bytes(result.graph)

    small, large = side_by_side(rounds, *(partial(rewrite, _write_blocks(work, nodes)) for nodes in (_SMALL, _LARGE)))
    return Line(
        f"Rewriting {_LARGE:,} nodes for the GPU, against {_SMALL:,}",
        f"linear: at most {_MAX_GROWTH} times",
        f"{large / small:.1f} times ({large:.1f} s against {small:.2f} s)",
        large <= _MAX_GROWTH * small,
    )


def _write_blocks(work: Path, nodes: int) -> Path:
    """Residual blocks, each with a channel shuffle, two layout transposes and a slice that drops axes."""
    net = Layers()
    x = net.input("x", [1, 8, 8, 8])
    while len(net.nodes) < nodes:
        y = net.op("TANH", [net.transpose(shuffled(net, net.convolve(x, 8)), [0, 3, 1, 2])])
        y = net.transpose(y, [0, 2, 3, 1])
        x = net.binary("ADD", x, net.binary("MUL", y, net.index(y, slice(None), 0, 0)))
    path: Path = net.output("y", x).write(work / f"blocks_{nodes}.tflite")
    return path


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(*table(Path(scratch), [Path(name) for name in sys.argv[1:]]), sep="\n")
