"""What litepick ships against what the usual tools make. Each model's own figures go to standard error.

LITEPICK_BENCHMARK_MODELS=digits,minilm takes a part of the corpus.
"""

import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import geometric_mean

from benchmarks.corpus import MINILM, MOBILENET_V1, MOBILENET_V2, Model, corpus
from benchmarks.duel import BEST, FLOAT_ON_DEFAULTS, Duel, duel
from benchmarks.line import Line, worst
from benchmarks.pipeline_time import cold_run
from benchmarks.projects import call, project_for
from benchmarks.stock_recipes import Peer, peers_of
from litepick.core import layout
from litepick.core.worker import Worker

_NOISE = 1.05  # a ratio within this is "equal"
_TIMED_COLD = (MOBILENET_V2, MINILM)  # by `pipeline_time`, whose runs serve here too


def run(work: Path) -> list[Line]:
    failed: list[str] = []
    models: list[Model] = []
    projects: dict[Model, Path] = {}
    peers: dict[Model, dict[str, Peer]] = {}
    duels: list[Duel] = []

    @contextmanager
    def surviving(name: str) -> Iterator[None]:
        try:
            yield
        except Exception:  # noqa: BLE001 - one model's failure must not cost the others' figures
            traceback.print_exc()
            failed.append(name)

    def build(model: Model) -> Model:
        if model.name not in _TIMED_COLD:
            with surviving(model.name):
                project = project_for(model, work / model.name, coreml=[], platforms=["android"])
                call(project, "dvc", "repro", "check")
                projects[model] = project
        return model

    for name, make in corpus(work.parent).items():
        with surviving(name):
            models.append(model := make())
            if name in _TIMED_COLD:
                projects[model] = cold_run(model, work.parent).project
    # Nothing is timed here, so it uses both cores.
    with ThreadPoolExecutor(2) as pool, Worker(600) as worker:
        for model in filter(projects.__contains__, pool.map(build, models)):
            with surviving(model.name):
                source = layout.SourceFolder(projects[model] / layout.SOURCE)
                peers[model] = peers_of(model, source, work / "peers" / model.name, worker)
    for model in peers:
        with surviving(model.name):
            if model.name not in _TIMED_COLD:
                call(projects[model], "dvc", "repro", "--single-item", "measure", "select")
            duels.append(duel(model, projects[model], peers[model]))
    lines: list[Line] = []
    for report in _REPORTS if duels else ():
        with surviving(report.__name__):
            lines += report(duels)
    if failed:
        lines.append(Line("Models of the corpus that were measured", "all", f"not {', '.join(failed)}", False))
    return lines


def _latency_against_peers(duels: list[Duel]) -> Iterator[Line]:
    ratios = {one.model.name: 1 / min(map(one.ratio, one.passing)) for one in duels if one.passing}
    mean = 1 / geometric_mean(ratios.values())
    yield Line(
        "Shipped latency against the fastest peer file that passes the gate, with the same threads",
        "never above 1.1; 1.3 times as fast in geometric mean",
        f"{mean:.2f} times as fast over {len(ratios)} models; {worst(ratios, 1.1)}",
        mean >= 1.3 and max(ratios.values()) <= 1.1,
    )


def _size_against_peers(duels: list[Duel]) -> Iterator[Line]:
    ratios = {}
    for one in duels:
        assert one.shipped.accuracy and one.shipped.artifact.bytes
        most_error = (one.shipped.accuracy.error or 0) * _NOISE + 1e-4
        equal = [p for n, p in one.passing.items() if one.ratio(n) <= _NOISE and (p.accuracy.error or 0) <= most_error]
        if equal:
            ratios[one.model.name] = one.shipped.artifact.bytes / min(peer.file.stat().st_size for peer in equal)
    yield Line(
        "Shipped size against the smallest peer file that is as fast and as accurate",
        "never above 1.1",
        f"{len(ratios)} of {len(duels)} models have such a peer" + (f"; {worst(ratios, 1.1)}" if ratios else ""),
        max(ratios.values(), default=0) <= 1.1,
    )


def _against_float(duels: list[Duel]) -> Iterator[Line]:
    if gains := {one.model.name: one.ratio(FLOAT_ON_DEFAULTS) for one in duels if one.model.samples}:
        mean, least = geometric_mean(gains.values()), min(gains, key=gains.__getitem__)
        yield Line(
            "Shipped latency against the float file on default settings, over models with real samples",
            "2.5 times as fast",
            f"{mean:.2f} times over {len(gains)} models; least {gains[least]:.2f}, on {least}",
            mean >= 2.5,
        )


def _against_best(duels: list[Duel]) -> Iterator[Line]:
    ratios = {one.model.name: 1 / one.ratio(BEST) for one in duels}
    what = "The same against the best of litepick's own candidates, timed again"
    yield Line(what, "never above 1.1", worst(ratios, 1.1), max(ratios.values()) <= 1.1)


def _mobilenet_v1(duels: list[Duel]) -> Iterator[Line]:
    for one in (one for one in duels if one.model.name == MOBILENET_V1):
        accuracy = one.variants["int8"].accuracy
        assert accuracy and accuracy.agreement is not None
        others = [peer.accuracy.agreement or 0 for name, peer in one.peers.items() if name.endswith(("ai8", "int8"))]
        measured = f"{accuracy.agreement:.1%} (the best peer's int8: {max(others, default=0):.1%})"
        yield Line("MobileNetV1 0.25 in plain int8, agreement with float", "90%", measured, accuracy.agreement >= 0.9)


_REPORTS: tuple[Callable[[list[Duel]], Iterator[Line]], ...] = (
    _latency_against_peers,
    _size_against_peers,
    _against_float,
    _against_best,
    _mobilenet_v1,
)
