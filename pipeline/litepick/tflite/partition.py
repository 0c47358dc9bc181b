"""Cuts a subgraph into partitions as the runtime does."""

from collections.abc import Set

from litepick.tflite.graph import Subgraph


def partitions(subgraph: Subgraph, chosen: Set[int], *, reads_packed_weights: bool = False) -> list[list[int]]:
    """Groups the `chosen` nodes into partitions that can each run without interruption, in the order in which they run.

    The runtime sweeps over the graph repeatedly. Each sweep collects all the nodes that are ready to run and are of one
    kind, chosen or not chosen. The first sweep has the kind of node 0, and the kinds then alternate. A node therefore
    belongs to the first sweep of its kind that is no earlier than the sweeps of its predecessors, which this function
    works out in a single pass.

    With `reads_packed_weights`, a chosen node does not wait for the nodes that unpack its weights.
    """
    first_is_chosen = 0 in chosen
    sweeps: list[int] = []
    chosen_by_sweep: dict[int, list[int]] = {}
    for index, predecessors in enumerate(subgraph.predecessors):
        is_chosen = index in chosen
        skipped = subgraph.unpacking if reads_packed_weights and is_chosen else ()
        sweep = max([sweeps[other] for other in predecessors if other not in skipped], default=0)
        sweep_is_chosen = first_is_chosen == (sweep % 2 == 0)
        if is_chosen != sweep_is_chosen:
            sweep += 1
        sweeps.append(sweep)
        if is_chosen:
            chosen_by_sweep.setdefault(sweep, []).append(index)
    return [chosen_by_sweep[sweep] for sweep in sorted(chosen_by_sweep)]
