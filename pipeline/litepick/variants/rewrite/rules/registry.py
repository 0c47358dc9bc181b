"""The rules, listed by the op that they replace. They are tried in the order in which they are defined."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from litepick.tflite.tensor import Tensor
from litepick.variants.rewrite.builder import Builder
from litepick.variants.rewrite.working_graph import WorkingNode

# A rule returns the tensors that replace the node's outputs, in any shape of the right size, or raises `NoMatch`.
Rule = Callable[[Builder, WorkingNode], Tensor | Sequence[Tensor]]


class RuleTable(defaultdict[str, list[Rule]]):
    def __call__(self, ops: str) -> Callable[[Rule], Rule]:
        """Returns a decorator that registers a rule for these ops, which are separated by spaces."""

        def register(rule: Rule) -> Rule:
            for op in ops.split():
                self[op].append(rule)
            return rule

        return register


# These remove work, so they are applied wherever they match.
simplifies = RuleTable(list)
# These are tried on a node that a delegate refuses.
cures = RuleTable(list)
# These are tried if no cure helps a node that a delegate would select and then fail on. They make it refuse the node.
moves_to_cpu = RuleTable(list)
# These are tried on a node that reads a refused reshape.
absorbs_reshape = RuleTable(list)
