"""One model's shipped file, timed again beside the peers' files and litepick's other candidates."""

import os
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks.corpus import Model
from benchmarks.retiming import Setup, rounds_ms
from benchmarks.stock_recipes import FLOAT, Peer
from litepick.core import layout
from litepick.core.worker import Worker
from litepick.records.check import Check, CheckedVariant
from litepick.records.prepared import PreparedSource
from litepick.records.rows import Rows
from litepick.records.selection import Selection
from litepick.select.inputs import PHONES

SHIPPED, ANDROID, BEST, FLOAT_ON_DEFAULTS = "shipped", "Android's file", "best candidate", "float on one thread"
_SEARCH_TURNS, _DUEL_TURNS = 3, 15


@dataclass(frozen=True)
class Duel:
    model: Model
    variants: dict[str, CheckedVariant]
    shipped: CheckedVariant  # for this machine
    android: CheckedVariant
    peers: dict[str, Peer]
    ms: dict[str, list[float]]  # turn by turn

    def ratio(self, first: str, second: str = SHIPPED) -> float:
        """Of their latencies. Turn by turn, since a shared machine's speed can change from one second to the next."""
        return statistics.median(a / b for a, b in zip(self.ms[first], self.ms[second], strict=True))

    @property
    def passing(self) -> dict[str, Peer]:
        return {name: peer for name, peer in self.peers.items() if peer.accuracy.status == "passed" and name in self.ms}


def duel(model: Model, project: Path, peers: dict[str, Peer]) -> Duel:
    """Peers run on XNNPACK with as many threads as litepick chose."""
    plans, variants = Selection.read(project / layout.SELECTION).plans, Check.read(project / layout.CHECK).variants
    (step,) = (plan.chain[0] for platform, plan in plans.items() if platform not in PHONES)
    android, threads = variants[plans["android"].chain[-1].artifact], int(step.options["threads"] or 1)
    named = {
        SHIPPED: Setup(project / str(variants[step.artifact].path), step.delegate, threads),
        ANDROID: Setup(project / str(android.path), threads=threads),
        FLOAT_ON_DEFAULTS: Setup(peers[FLOAT].file),
        **{name: Setup(peer.file, threads=threads) for name, peer in peers.items() if peer.accuracy.status == "passed"},
    }
    candidates = {named[SHIPPED]} | {
        Setup(project / str(variant.path), threads=count)
        for variant in variants.values()
        if variant.accuracy and variant.accuracy.status == "passed" and not variant.same_as
        for count in range(1, min(os.cpu_count() or 1, 4) + 1)
        if variant.artifact.format == "tflite"
    }
    prepared = PreparedSource.read(layout.SourceFolder(project / layout.SOURCE))
    row = Rows(prepared.folder_of(prepared.source.main_entry_point).evaluation)[0]
    with Worker(600) as worker:
        search = worker.call(rounds_ms, candidates, row, _SEARCH_TURNS)
        # The best is timed again, or the luck that made it best would count as speed.
        named[BEST] = min(search, key=lambda setup: statistics.median(search[setup]))
        turns = worker.call(rounds_ms, set(named.values()), row, _DUEL_TURNS)
    ms = {name: turns[setup] for name, setup in named.items() if setup in turns}
    found = Duel(model, variants, variants[step.artifact], android, peers, ms)
    for name, setup in named.items():
        if name in ms:
            what = f"{setup.file.name}, {setup.file.stat().st_size:,} bytes, {setup.delegate}, threads {setup.threads}"
            figures = f"{statistics.median(ms[name]):.4f} ms, {found.ratio(name):.2f} times the shipped"
            print(f"{model.name} {name}: {what}: {figures}", file=sys.stderr)
    for name, peer in peers.items():
        print(f"{model.name} {name} {peer.accuracy.status}: {peer.accuracy.detail[:100]}", file=sys.stderr)
    return found
