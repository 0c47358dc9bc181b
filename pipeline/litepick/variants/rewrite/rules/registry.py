"""The rules, by the op that they replace. They are tried in the order in which they are defined."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from litepick.tflite.tensor import Tensor
from litepick.variants.rewrite.builder import Builder
from litepick.variants.rewrite.draft import Step

# Gives the node's results, in any shape of the right size. If it does not hold, it gives None or raises `NoMatch`.
Rule = Callable[[Builder, Step], Tensor | Sequence[Tensor] | None]


class RuleTable(defaultdict[str, list[Rule]]):
    def __call__(self, ops: str) -> Callable[[Rule], Rule]:
        """Registers the function below it for these ops."""

        def register(rule: Rule) -> Rule:
            for op in ops.split():
                self[op].append(rule)
            return rule

        return register


simplifies = RuleTable(list)  # removes work, so it is applied wherever it holds
cures = RuleTable(list)  # tried on a node that a delegate refuses
sidesteps = RuleTable(list)  # tried last, to have a delegate refuse a node that it would select and fail to build
absorbs_reshape = RuleTable(list)  # tried on a node that reads a refused reshape
