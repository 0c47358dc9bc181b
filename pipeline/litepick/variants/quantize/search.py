"""Chooses the nodes to keep in float. It sees only the nodes' indices and costs, and the results of trials."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

Nodes = frozenset[int]

MAX_ROUNDS = 6
_TRIAL_SHARE_FOR_RANKING = 0.5
_MAX_FIRST_GROUPS = 16
_MIN_NOISE_TO_TRACE = 0.25  # as a share of what the gate allows
_NOISE_FACTOR_PER_ROUND = 0.5
_MAX_PRUNING_TRIALS = 4
_MIN_COST_SHARE_TO_PRUNE = 0.02


class Trial(NamedTuple):
    noise: float  # a squared error, so the noises of separate nodes roughly add up; the gate allows about 1
    passed: bool


class TrialRunner(Protocol):
    def noise_of(self, integer: Nodes) -> float:
        """Returns the noise on calibration rows when only these nodes are quantized."""

    def try_keeping(self, kept: Nodes) -> Trial:
        """Runs the model on calibration rows, with all but these nodes quantized."""

    def is_worthwhile(self, kept: Nodes) -> bool:
        """Whether enough of the compute is still done in integers when these nodes are kept in float."""

    def passes_gate(self, kept: Nodes) -> bool:
        """Judges the model on the evaluation rows.

        The search gets only a yes or a no, so that those rows remain a fair test of its result.
        """


class Search:
    """Ranks the nodes by noise per cost, and keeps in float the fewest top-ranked nodes that are enough.

    If the gate refuses that choice, the next round asks for half the noise.
    """

    def __init__(self, runner: TrialRunner, costs: Mapping[int, float], max_trials: int) -> None:
        self.trials = 0
        self._runner = runner
        self._costs = costs
        self._max_trials = max_trials
        self._tried: dict[Nodes, Trial] = {}

    @property
    def is_out_of_trials(self) -> bool:
        return self.trials >= self._max_trials

    def run(self, estimated: Mapping[int, float] | None = None) -> Nodes | None:
        """Returns nodes that make the model pass the gate when kept in float, or None if no worthwhile choice does.

        Each node's noise is measured by trials only if the `estimated` noise leads to no such choice.
        """
        kept = None if estimated is None else self._choose(estimated)
        return kept if kept is not None or self.is_out_of_trials else self._choose(self._noise_per_node())

    def _choose(self, noise: Mapping[int, float]) -> Nodes | None:
        ranking = sorted(self._costs, key=lambda node: -noise[node] / self._costs[node])
        kept: Nodes = frozenset()
        for _ in range(MAX_ROUNDS):
            if (refused := self._try(kept)) is None:
                return None
            good = self._better_than(refused)
            needed = _shortest_good_prefix(ranking, good)
            # Cheap nodes rank high even if they add next to no noise, so a second pass drops the quietest.
            by_noise = sorted(needed, key=lambda node: -noise[node])
            before, kept = kept, frozenset(_shortest_good_prefix(by_noise, good, likely_all=True))
            if kept == before or not self._runner.is_worthwhile(kept):
                return None
            if self._runner.passes_gate(kept):
                fewer = self._pruned(kept, good)
                return fewer if fewer != kept and self._runner.passes_gate(fewer) else kept
        return None

    def _noise_per_node(self) -> dict[int, float]:
        """Tries groups of consecutive nodes, and halves the noisy ones until the noise is traced to single nodes.

        Each trial quantizes one group and leaves the rest in float. The opposite trial would show nothing for a single
        node, since a tensor stays in float only if its writer and all its readers do.
        """
        nodes = sorted(self._costs)
        allowed = max(int((self._max_trials - self.trials) * _TRIAL_SHARE_FOR_RANKING), 1)
        last = self.trials + allowed
        size = math.ceil(len(nodes) / min(_MAX_FIRST_GROUPS, allowed))
        first_groups = [tuple(nodes[start : start + size]) for start in range(0, len(nodes), size)]
        groups = {group: self._probe(group) for group in first_groups}
        # A gate on labels can refuse a model whose noise is under 1.
        worth_tracing = _MIN_NOISE_TO_TRACE * min(sum(groups.values()), 1)
        while self.trials + 2 <= last:
            worst = max((group for group in groups if len(group) > 1), key=groups.__getitem__, default=None)
            if worst is None or groups[worst] <= worth_tracing:
                break
            del groups[worst]
            groups |= {half: self._probe(half) for half in (worst[: len(worst) // 2], worst[len(worst) // 2 :])}
        return {node: noise / len(group) for group, noise in groups.items() for node in group}

    def _probe(self, group: Sequence[int]) -> float:
        self.trials += 1
        return self._runner.noise_of(frozenset(group))

    def _try(self, kept: Nodes) -> Trial | None:
        if kept not in self._tried and not self.is_out_of_trials:
            self.trials += 1
            self._tried[kept] = self._runner.try_keeping(kept)
        return self._tried.get(kept)

    def _better_than(self, refused: Trial) -> Callable[[Nodes], bool]:
        def good(kept: Nodes) -> bool:
            trial = self._try(kept)
            return trial is not None and trial.passed and trial.noise <= refused.noise * _NOISE_FACTOR_PER_ROUND

        return good

    def _pruned(self, kept: Nodes, good: Callable[[Nodes], bool]) -> Nodes:
        """Quantizes the costliest kept nodes again, one at a time, if keeping the others in float is enough."""
        costly = [node for node in kept if self._costs[node] >= _MIN_COST_SHARE_TO_PRUNE * sum(self._costs.values())]
        for node in sorted(costly, key=lambda node: (-self._costs[node], node))[:_MAX_PRUNING_TRIALS]:
            if len(kept) > 1 and good(kept - {node}):
                kept -= {node}
        return kept


def _shortest_good_prefix(nodes: list[int], good: Callable[[Nodes], bool], *, likely_all: bool = False) -> list[int]:
    """Finds the shortest prefix of `nodes` that is good, by bisection and to within a tenth of its length.

    The whole list is assumed to be good, and the empty prefix to be bad. With `likely_all`, the first try is nearly the
    whole list.
    """
    bad, enough = 0, len(nodes)
    while enough - bad > (precision := max(enough // 10, 1)):
        length = enough - precision if likely_all and enough == len(nodes) else (bad + enough) // 2
        bad, enough = (bad, length) if good(frozenset(nodes[:length])) else (length, enough)
    return nodes[:enough]
