"""Each rule matches a node and writes nodes that give the same results. No rule knows which delegate it helps.

A rule's docstring states it as `pattern -> replacement`, without the reshapes that bring the result to its old shape.
Its name appears in manifests, so it should not change.
"""

# Importing a module registers its rules, so the order of the modules is the order in which their rules are tried.
from litepick.variants.rewrite.rules import folding, cleanup, ranks, transposes, layers, dense, slices, pads, arithmetic  # noqa: I001, F401
