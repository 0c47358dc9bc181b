"""Each rule by itself, on seeded shapes and options, against LiteRT's built-in kernels."""

import random
from contextlib import suppress

import numpy as np
import pytest

from litepick.core.errors import ModelError
from litepick.tflite.reader import read_graph
from litepick.tflite.writer import graph_bytes, save_graph
from litepick.variants.rewrite.editing import apply_rule
from litepick.variants.rewrite.equivalence import find_difference
from litepick.variants.rewrite.loading import load
from litepick.variants.rewrite.matching import NoMatch
from litepick.variants.rewrite.merging import graph_for_saving
from litepick.variants.rewrite.operands import OPERANDS
from litepick.variants.rewrite.rules import registry
from tests.support.nets import Layers
from tests.support.random_nets import FLOAT_STEPS, QUANTIZED_STEPS, RandomNet

TABLES = (registry.simplifies, registry.cures, registry.absorbs_reshape, registry.moves_to_cpu)
RULES = {rule.__name__: rule for table in TABLES for rules in table.values() for rule in rules}
# The steps of a `RandomNet` that make each rule's pattern.
PATTERNS = {
    rule: steps.split()
    for rules, steps in {
        "fold_constants": "from_constants from_constants own_shape position_table",
        "merge_reshapes as_reshape": "reshapes squeeze",
        "drop_empty_move drop_copy": "sandwich",
        "drop_neutral_operand divide_by_multiplying maximum_as_relu": "with_scalar",
        "fix_computed_shape": "own_shape",
        "reorder_filters": "shuffle",
        "leave_lookup_on_the_cpu": "lookup",
        "broadcast_branches": "select",
        "plain_running_sum": "running_sum",
        "drop_broadcast": "add_broadcast",
        "keep_dimensions": "reduce_and_reshape",
        "read_unflattened drop_own_flatten flatten_as_convolution": "flatten",
        "lower_version": "slice dense transpose_conv",
        "to_rank_4": " ".join(FLOAT_STEPS),
        "one_axis_at_a_time": "strided_slice slice pad mirror_pad tile reduce",
        "transpose_as_reshape merge_transposes merge_transposed_axes": "transposes",
        "transpose_as_block_move": "windows",
        "transpose_in_steps": "wide_transpose windows",
        "pack_as_concatenation": "pack",
        "unpack_as_slices": "unpack",
        "split_as_slices": "split",
        "concatenate_in_steps": "concatenate",
        "stride_as_reshape": "every_other",
        "stride_as_gather": "strided_slice",
        "reverse_as_gather": "reverse",
        "gather_as_slices flatten_indices": "gather",
        "frames_as_slices": "frames",
        "gather_on_one_axis": "gather_nd",
        "drop_gather_of_everything": "gather_everything",
        "product_as_grouped_convolution": "matmul_by_heads",
        "broadcast_as_tile": "broadcast",
        "tile_as_product tile_as_concatenation": "tile",
        "pad_as_same": "padded_window",
        "same_as_pad": "skipping_window",
        "pad_with_zeros": "padded_window pad_with_value",
        "pad_as_concatenation": "pad_with_value",
        "mirror_as_gather": "mirror_pad",
        "dense_as_convolution": "dense",
        "convolution_as_dense": "last_convolution",
        "product_as_dense transpose_operands weights_as_dense": "matmul",
        "add_as_bias fuse_rectifier": "dense_in_parts",
        "groups_as_depthwise split_groups drop_depth_multiplier": "convolve",
        "restore_dilation": "dilated",
        "separate_bias": "transpose_conv",
        "separate_activation": "pool transpose_conv",
        "maximum_as_pool": "global_maximum",
        "constant_last subtract_by_adding square_the_difference": "binary",
        "add_in_pairs": "add_many",
        "negate_by_multiplying square_by_multiplying clip_with_rectifiers": "unary",
        "power_by_multiplying": "power",
        "slope_with_rectifiers": "slope unary",
        "scale_before_softmax expand_log_softmax expand_l2_normalization": "normalize",
    }.items()
    for rule in rules.split()
}
MATCHES = 10


def apply_everywhere(name, net, folder):
    """The rewritten file, or None if the rule holds nowhere."""
    source, rewritten = net.write(folder / "in.tflite"), folder / "out.tflite"
    graph, rule = read_graph(source), RULES[name]
    working = load(graph.subgraph())
    matched = False
    for node in working.nodes if name == "drop_own_flatten" else ():
        node.is_original = False
    for node in working.nodes:
        if node in working and any(rule in table[node.op] for table in TABLES):
            with suppress(NoMatch):
                working.replace(node, apply_rule(working, node, rule))
                matched = True
    if not matched:
        return None
    save_graph(graph_for_saving(graph, {0: working}), rewritten)
    return rewritten


@pytest.mark.parametrize("name", RULES)
def test_a_rule_keeps_the_answers(name, tmp_path):
    steps, matches = PATTERNS[name], 0
    wanted = MATCHES * min(len(steps), 10)
    for seed in range(100 * wanted):
        is_quantized = seed % 4 == 3 and set(steps) <= set(QUANTIZED_STEPS)
        net = RandomNet(seed, steps, dtype="int8" if is_quantized else "float32").net
        if rewritten := apply_everywhere(name, net, tmp_path):
            assert find_difference(tmp_path / "in.tflite", rewritten) is None, f"seed {seed}"
            if (matches := matches + 1) == wanted:
                return
    pytest.fail(f"only {matches} graphs matched")


def test_a_table_that_is_made_from_weights_is_folded_whole(tmp_path):
    for seed in range(60):
        rewritten = apply_everywhere("fold_constants", RandomNet(seed, ["position_table"]).net, tmp_path)
        assert {node.op for node in read_graph(rewritten).all_nodes()} <= {"RESHAPE", "MEAN", "MUL"}, f"seed {seed}"
        assert find_difference(tmp_path / "in.tflite", rewritten) is None, f"seed {seed}"


def padded_pool(before="RELU", padding=1, also_gives_the_padding=False):
    net = Layers()
    x = net.op(before, [net.input("x", [1, 4, 4, 2])])
    padded = net.pad(x, [[0, 0], [padding] * 2, [padding] * 2, [0, 0]], float("-inf"))
    net.output("y", net.pool("MAX_POOL_2D", padded, 3, 2))
    return net.output("padded", padded) if also_gives_the_padding else net


@pytest.mark.parametrize(
    ("settings", "holds"),
    [({}, True), ({"before": "GELU"}, False), ({"padding": 3}, False), ({"also_gives_the_padding": True}, False)],
)
def test_zeros_replace_a_padding_only_where_the_graph_proves_that_they_lose(tmp_path, settings, holds):
    assert bool(apply_everywhere("pad_with_zeros", padded_pool(**settings), tmp_path)) == holds


@pytest.mark.parametrize(("divisor", "holds"), [(3.0, True), (1e-5, False), (1e5, False), (0.0, False)])
def test_a_reciprocal_must_fit_fp16(tmp_path, divisor, holds):
    net = Layers()
    net.output("y", net.binary("DIV", net.input("x", [1, 4]), divisor))
    assert bool(apply_everywhere("divide_by_multiplying", net, tmp_path)) == holds


def test_every_op_that_has_a_rule_has_its_operands_checked():
    assert {op for table in TABLES for op, rules in table.items() if rules} <= OPERANDS.keys()


@pytest.mark.parametrize("seeds", [range(150), pytest.param(range(150, 5000), marks=pytest.mark.slow)])
def test_on_a_senseless_node_a_rule_gives_a_graph_that_can_be_saved_or_a_reason(seeds):
    steps = [steps.split() for steps in sorted({" ".join(steps) for steps in PATTERNS.values()})]
    matches, reasons = 0, set()
    for seed in seeds:
        model = garbled(RandomNet(seed, steps[seed % len(steps)], 2).net, random.Random(seed)).build()
        try:
            graph = read_graph(model)
        except ModelError:
            continue
        working = load(graph.subgraph())
        for node in working.nodes:
            replacements = []
            for rule in (rule for table in TABLES for rule in table[node.op] if node in working):
                try:
                    replacements.append(apply_rule(working, node, rule))
                except NoMatch as reason:
                    reasons.add(str(reason))
            if replacements:
                matches += 1
                working.replace(node, replacements[seed % len(replacements)])
        read_graph(graph_bytes(graph_for_saving(graph, {0: working})))
    assert matches > len(seeds) / 2 and len(reasons) > 30 and all(reasons)


def garbled(net, chance):
    """Changes an operand, a shape, a type or a small integer constant, so that a node no longer fits its op."""
    node, place = chance.choice(net.nodes)[0], chance.randrange(len(net.tensors))
    tensor = net.tensors[place][0]
    match chance.randrange(7):
        case 0:
            node.inputs = chance.choice([node.inputs[:-1], node.inputs[::-1], [*node.inputs, 0]])
        case 1:
            node.inputs[chance.randrange(len(node.inputs))] = chance.choice([-1, 0, place])
        case 2:
            tensor.shape = [chance.choice([1, 2, 3, 4, 2**15]) for _ in range(chance.randrange(6))]
        case 3:
            tensor.shape = chance.choice([tensor.shape[::-1], [1, *tensor.shape], tensor.shape[1:]])
        case 4:
            tensor.type = chance.choice([0, 1, 2, 3, 4, 6, 9, 17])
        case _:
            integers = [at for at, (tensor, data) in enumerate(net.tensors) if data and tensor.type == 2]
            for place in chance.sample(integers, min(len(integers), 1)):
                tensor, data = net.tensors[place]
                values = np.frombuffer(data, np.int32).copy()
                values[chance.randrange(len(values))] = chance.choice([0, 1, 2, 5, -1, -7, 2**31 - 1])
                net.tensors[place] = (tensor, values.tobytes())
    return net
