import random

from litepick.tflite.partition import partitions
from litepick.tflite.reader import read_graph
from tests.support.graphs import Net


def by_sweeping(waits_for, chosen):
    """Finds the partitions by repeated sweeps, as the runtime does, which takes quadratic time."""
    done, sweeps = set(), []
    while len(done) < len(waits_for):
        sweep = []
        for index, needs in enumerate(waits_for):
            if index not in done and needs <= done and (not sweep or (index in chosen) == (sweep[0] in chosen)):
                sweep.append(index)
                done.add(index)
        sweeps.append(sweep)
    return [sweep for sweep in sweeps if sweep[0] in chosen]


def test_one_pass_finds_what_repeated_sweeps_find():
    rng = random.Random(0)
    for _ in range(30):
        net = Net()
        values, waits_for = [net.input("x", [1])], []
        for _ in range(20):
            inputs = [rng.randrange(len(values)) for _ in range(2)]
            waits_for.append({place - 1 for place in inputs if place})
            values.append(net.op("ADD", [values[place] for place in inputs]))
        subgraph = read_graph(net.build()).subgraph()
        for _ in range(10):
            chosen = {index for index in range(20) if rng.random() < 0.6}
            assert partitions(subgraph, chosen) == by_sweeping(waits_for, chosen)


def test_nodes_with_side_effects_keep_their_order():
    net = Net()
    handles = [net.input(name, [], "resource") for name in "abc"]
    for handle in handles:
        net.op("READ_VARIABLE", [handle], [1], "float32")
    assert partitions(read_graph(net.build()).subgraph(), {0, 2}) == [[0], [2]]
