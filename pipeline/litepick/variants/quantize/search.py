"""Chooses the nodes to keep in float. It knows nodes only by number and cost, and models only by their trials."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

Nodes = frozenset[int]

MAX_ROUNDS = 6
_RANKING_SHARE = 0.5  # of the trials
_FIRST_RUNS = 16
_NOISE_WORTH_TRACING = 0.25  # of what the gate allows
_NOISE_PER_ROUND = 0.5
_MAX_PRUNED = 4
_SHARE_WORTH_PRUNING = 0.02  # of the cost


class Trial(NamedTuple):
    noise: float  # squared error, so that separate nodes' roughly add up; 1 is about what the gate allows
    passed: bool


class TrialRunner(Protocol):
    def noise_of(self, integer: Nodes) -> float:
        """On calibration rows, with only these nodes quantized."""

    def try_keeping(self, kept: Nodes) -> Trial:
        """On calibration rows, with all but these nodes quantized."""

    def is_worthwhile(self, kept: Nodes) -> bool:
        """Whether enough would be left in integers."""

    def passes_gate(self, kept: Nodes) -> bool:
        """On evaluation rows. Their figures stay out of the search, so that they remain a fair test of its result."""


class Search:
    """Ranks the nodes by noise per cost, then keeps the shortest run from the top that is accurate enough.

    Where the gate refuses that, the next round asks for half the noise.
    """

    def __init__(self, runner: TrialRunner, costs: Mapping[int, float], most_trials: int) -> None:
        self.trials = 0
        self._runner = runner
        self._costs = costs
        self._most_trials = most_trials
        self._tried: dict[Nodes, Trial] = {}

    @property
    def is_spent(self) -> bool:
        return self.trials >= self._most_trials

    def run(self, estimated: Mapping[int, float] | None = None) -> Nodes | None:
        """Nodes that pass the gate when kept in float. None if it found none that leave a worthwhile model.

        Each node's noise is measured by trials only where the `estimated` noise leads nowhere.
        """
        kept = None if estimated is None else self._choose(estimated)
        return kept if kept is not None or self.is_spent else self._choose(self._noise_per_node())

    def _choose(self, noise: Mapping[int, float]) -> Nodes | None:
        ranking = sorted(self._costs, key=lambda node: -noise[node] / self._costs[node])
        kept: Nodes = frozenset()
        for _ in range(MAX_ROUNDS):
            if (refused := self._try(kept)) is None:
                return None
            good = self._better_than(refused)
            needed = _shortest_start(ranking, good)
            # Cheap nodes rank high even where they add next to no noise.
            by_noise = sorted(needed, key=lambda node: -noise[node])
            before, kept = kept, frozenset(_shortest_start(by_noise, good, likely_all=True))
            if kept == before or not self._runner.is_worthwhile(kept):
                return None
            if self._runner.passes_gate(kept):
                fewer = self._pruned(kept, good)
                return fewer if fewer != kept and self._runner.passes_gate(fewer) else kept
        return None

    def _noise_per_node(self) -> dict[int, float]:
        """Tries runs of nodes, and halves the noisy ones until the noise is traced to single nodes.

        A node is quantized alone rather than spared alone, because a tensor is only spared when its writer and its
        readers all are: sparing one of them shows nothing.
        """
        nodes = sorted(self._costs)
        allowed = max(int((self._most_trials - self.trials) * _RANKING_SHARE), 1)
        last = self.trials + allowed
        size = math.ceil(len(nodes) / min(_FIRST_RUNS, allowed))
        first_runs = [tuple(nodes[start : start + size]) for start in range(0, len(nodes), size)]
        runs = {run: self._probe(run) for run in first_runs}
        # A gate on labels can refuse a model whose noise is under 1.
        worth_tracing = _NOISE_WORTH_TRACING * min(sum(runs.values()), 1)
        while self.trials + 2 <= last:
            worst = max((run for run in runs if len(run) > 1), key=runs.__getitem__, default=None)
            if worst is None or runs[worst] <= worth_tracing:
                break
            del runs[worst]
            runs |= {half: self._probe(half) for half in (worst[: len(worst) // 2], worst[len(worst) // 2 :])}
        return {node: noise / len(run) for run, noise in runs.items() for node in run}

    def _probe(self, run: Sequence[int]) -> float:
        self.trials += 1
        return self._runner.noise_of(frozenset(run))

    def _try(self, kept: Nodes) -> Trial | None:
        if kept not in self._tried and not self.is_spent:
            self.trials += 1
            self._tried[kept] = self._runner.try_keeping(kept)
        return self._tried.get(kept)

    def _better_than(self, refused: Trial) -> Callable[[Nodes], bool]:
        def good(kept: Nodes) -> bool:
            trial = self._try(kept)
            return trial is not None and trial.passed and trial.noise <= refused.noise * _NOISE_PER_ROUND

        return good

    def _pruned(self, kept: Nodes, good: Callable[[Nodes], bool]) -> Nodes:
        """Gives the costliest nodes back to integers, one at a time, where the others are enough."""
        costly = [node for node in kept if self._costs[node] >= _SHARE_WORTH_PRUNING * sum(self._costs.values())]
        for node in sorted(costly, key=lambda node: (-self._costs[node], node))[:_MAX_PRUNED]:
            if len(kept) > 1 and good(kept - {node}):
                kept -= {node}
        return kept


def _shortest_start(nodes: list[int], good: Callable[[Nodes], bool], *, likely_all: bool = False) -> list[int]:
    """By bisection, to within a tenth. All of `nodes` is taken to be good, and none of them not."""
    bad, enough = 0, len(nodes)
    while enough - bad > (precision := max(enough // 10, 1)):
        length = enough - precision if likely_all and enough == len(nodes) else (bad + enough) // 2
        bad, enough = (bad, length) if good(frozenset(nodes[:length])) else (length, enough)
    return nodes[:enough]
