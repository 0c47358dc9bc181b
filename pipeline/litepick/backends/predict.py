"""Predicts which nodes of a model a delegate will take, from the delegate's rules and without a device."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property
from importlib import import_module
from importlib.util import find_spec

from litepick.backends import PLAIN_CPU, all_backends
from litepick.backends.backend import DEFAULT_API_LEVEL
from litepick.backends.dynamic import dynamic_nodes
from litepick.backends.rules import Hazard, Rules, describe
from litepick.core.errors import ConfigError, suggest
from litepick.records.coverage import Coverage
from litepick.records.names import Delegate, Options
from litepick.tflite.graph import Graph, Subgraph
from litepick.tflite.placement import coverage_of

ALSO_DEPENDS_ON = ("*/rules.py",)  # for the stages' fingerprints

DYNAMIC_OUTPUT_REASON = "its output shape is known only during inference"

# The stock runtime has kernels for these custom ops.
_STOCK_CUSTOM_OPS = frozenset({"TFLite_Detection_PostProcess", "Mfcc", "AudioSpectrogram", "NumericVerify"})
_MAX_HAZARDS_SHOWN = 10
_MAX_OP_NAMES_SHOWN = 8
_ONE_SUBGRAPH = "It needs a file with one signature and no loop, so for a text model list only one of model.lengths"


def predict(
    graph: Graph,
    delegate: str,
    options: Options | None = None,
    *,
    api_level: int | None = None,
    signature: str | None = None,
    compiled_model: bool = False,
) -> Coverage:
    """Returns a delegate's predicted coverage of one signature.

    An option that is left out has the value that an app gets by default. The `cpu` delegate takes every node.
    """
    if delegate == PLAIN_CPU:
        return coverage_of(graph, signature, range(len(graph.subgraph(signature).nodes)), "predicted")
    return Prediction(graph, rules_for(delegate, options, api_level, compiled_model), signature).coverage


@cache
def registry(compiled_model: bool = False) -> dict[Delegate, type[Rules]]:
    """Returns the rules of each delegate that has them, in the order in which tables list the delegates.

    `compiled_model` means that the Android app uses LiteRT 2. A module's `COMPILED_MODEL_RULES`, if it has them, then
    replace its `RULES`, and delegates that LiteRT 2 lacks are left out.
    """
    rules_by_delegate = {}
    for name, backend in all_backends().items():
        path = f"{__package__}.{name}.rules"
        if find_spec(path) and not backend.runtime_refusal("android", compiled_model):
            module = import_module(path)
            rules_by_delegate[name] = (
                getattr(module, "COMPILED_MODEL_RULES", module.RULES) if compiled_model else module.RULES
            )
    return dict(sorted(rules_by_delegate.items(), key=lambda item: item[1].position))


def rules_for(
    delegate: str, options: Options | None = None, api_level: int | None = None, compiled_model: bool = False
) -> Rules:
    known = registry(compiled_model)
    if delegate not in known:
        qualifier = " under LiteRT 2" if delegate in registry() else ""
        raise ConfigError(f"There are no coverage rules for {delegate!r}{qualifier}. {suggest(delegate, known)}")
    return known[delegate](options or {}, DEFAULT_API_LEVEL if api_level is None else api_level)


class Prediction:
    """Predicts what one delegate does with one model.

    An app applies a delegate to every subgraph, so a failure in any subgraph is a failure for every signature.
    """

    def __init__(self, graph: Graph, rules: Rules, signature: str | None) -> None:
        self.graph = graph
        self.rules = rules
        self.signature = signature
        self.subgraph = graph.subgraph(signature)
        # These three collections are indexed by subgraph.
        self.dynamic = [[] for _ in graph.subgraphs] if rules.takes_dynamic_tensors else dynamic_nodes(graph)
        self.refusals = [rules.refusals(subgraph) for subgraph in graph.subgraphs]
        self.selected = {
            subgraph.index: rules.select(subgraph, self.refusals[subgraph.index].keys()) for subgraph in graph.subgraphs
        }

    @cached_property
    def coverage(self) -> Coverage:
        index = self.subgraph.index
        taken = {} if self.dynamic[index] else self.selected
        hazards = sorted(self._hazards(), key=lambda hazard: not hazard.certain)[:_MAX_HAZARDS_SHOWN]
        return replace(
            coverage_of(
                self.graph, self.signature, taken.get(index, ()), "predicted", reasons=self._reasons(), inner=taken
            ),
            upper_bound=self.rules.upper_bound,
            warnings=(*map(self._warning, hazards), *missing_kernel_warnings(self.graph)),
            rules=self.rules.runtime_description,
            expected_to_fail=any(hazard.certain for hazard in hazards),
        )

    def _reasons(self) -> dict[int, str]:
        """Returns, for every node, the reason to report if it stays on the CPU."""
        dynamic = self.dynamic[self.subgraph.index]
        default_reason = "supported, but the graph has a dynamic tensor" if dynamic else self.rules.drop_reason()
        return (
            dict.fromkeys(range(len(self.subgraph.nodes)), default_reason)
            | {index: refusal.reason for index, refusal in self.refusals[self.subgraph.index].items()}
            | {node.index: DYNAMIC_OUTPUT_REASON for node in dynamic}
        )

    def _hazards(self) -> list[Hazard]:
        all_hazards: list[Hazard] = []
        own, run = list(self._hazards_in(self.subgraph)), set(self.graph.reachable(self.subgraph))
        for subgraph in self.graph.subgraphs:
            # A shorter signature has the same nodes as the main one, and would repeat each of its hazards.
            hazards = own if subgraph is self.subgraph else [h for h in self._hazards_in(subgraph) if h not in own]
            if subgraph not in run:
                hazards = [hazard for hazard in hazards if not hazard.only_when_run]
            if dynamic := self.dynamic[subgraph.index]:
                text = f"it takes no graph with a dynamic tensor, and {describe(dynamic[0])} makes one"
                all_hazards.append(Hazard(self._location_prefix(subgraph) + text))
            all_hazards += [hazard._replace(text=self._location_prefix(subgraph) + hazard.text) for hazard in hazards]
        if self.rules.holds_one_subgraph and (count := sum(map(bool, self.selected.values()))) > 1:
            all_hazards.append(Hazard(f"it holds only one subgraph, and takes nodes of {count}. {_ONE_SUBGRAPH}"))
        return all_hazards

    def _hazards_in(self, subgraph: Subgraph) -> Iterator[Hazard]:
        return self.rules.hazards(subgraph, self.selected[subgraph.index], self.refusals[subgraph.index].keys())

    def _location_prefix(self, subgraph: Subgraph) -> str:
        if subgraph is self.subgraph:
            return ""
        keys = (key for key, signature in self.graph.signatures.items() if signature.subgraph == subgraph.index)
        return f"in subgraph {subgraph.index} ({next(keys, subgraph.name)[:60] or 'unnamed'}), "

    def _warning(self, hazard: Hazard) -> str:
        title = self.rules.title
        return f"{title} is expected to fail: {hazard.text}." if hazard.certain else f"{title}: {hazard.text}."


def missing_kernel_warnings(graph: Graph) -> list[str]:
    """Returns warnings about ops that the stock runtime lacks. They apply whichever delegate is used."""
    custom = [node for node in graph.all_nodes() if node.is_custom]
    warnings = []
    if flex := {node.op for node in custom if node.is_flex}:
        warnings.append(
            f"The app must link Select TF ops, for {_listed(flex)}. "
            "Their outputs can be dynamic, and then only XNNPACK can be applied."
        )
    if unknown := {node.op for node in custom if not node.is_flex} - _STOCK_CUSTOM_OPS:
        warnings.append(f"The stock runtime has no CPU kernel for {_listed(unknown)}, so the app must register one.")
    return warnings


def _listed(names: set[str]) -> str:
    return ", ".join(sorted(names)[:_MAX_OP_NAMES_SHOWN]) + (" and more" if len(names) > _MAX_OP_NAMES_SHOWN else "")
