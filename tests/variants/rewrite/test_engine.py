"""The engine as a whole: what it gains, and what it must leave as it was."""

import random

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from litepick.backends.predict import predict, registry
from litepick.core.errors import ModelError
from litepick.tflite.placement import xnnpack_coverage
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from litepick.tflite.writer import as_tree, graph_bytes, save_graph
from litepick.variants.rewrite.equivalence import CannotRun, find_difference
from litepick.variants.rewrite.model import rewrite_model
from litepick.variants.rewrite.rules import registry as rule_registry
from tests.support.graphs import SIGNATURE, build_model, classifier, loop
from tests.support.nets import Layers
from tests.support.networks import NETWORKS, shuffle_net, shuffled
from tests.support.random_graphs import mutated
from tests.support.random_nets import FLOAT_STEPS, QUANTIZED_STEPS, RandomNet

RUNTIME = (2, 17)


@pytest.fixture
def rewritten(tmp_path):
    """Gives the graph before and after. The answers are checked, and so is that no delegate lost anything."""

    def rewrite(model, *delegates, runtime=RUNTIME, **settings):
        source, output = tmp_path / "in.tflite", tmp_path / "out.tflite"
        source.write_bytes(model if isinstance(model, bytes) else model.build())
        result = rewrite_model(source, {name: {} for name in delegates}, runtime, **settings)
        output.write_bytes(graph_bytes(result.graph) if result else source.read_bytes())
        assert not result or find_difference(source, output) is None
        graphs = read_graph(source.read_bytes()), read_graph(output.read_bytes())
        for name in (*delegates[:1], "xnnpack"):
            before, after = (predict(graph, name) for graph in graphs)
            has_more_left = len(after.left_on_cpu) > len(before.left_on_cpu)
            assert before.expected_to_fail or not (
                after.expected_to_fail or (has_more_left and after.share < before.share)
            )
        return graphs

    return rewrite


def ops(graph):
    return [node.op for node in graph.subgraph().nodes]


@pytest.mark.parametrize(
    "seeds", [range(0, 30), *(pytest.param(range(n, n + 100), marks=pytest.mark.slow) for n in (30, 130))]
)
def test_random_graphs_keep_their_answers_and_their_coverage(rewritten, seeds):
    delegates, changed = list(registry()), 0
    for seed in seeds:
        dtype = "float32" if seed % 4 else ("int8", "uint8")[seed // 4 % 2]
        net = RandomNet(seed, FLOAT_STEPS if dtype == "float32" else QUANTIZED_STEPS, 2 + seed % 7, dtype).net
        before, after = rewritten(net, delegates[seed % len(delegates)])
        changed += ops(before) != ops(after)
    assert changed > len(seeds) / 2


@pytest.mark.parametrize("name", NETWORKS)
def test_the_gpu_takes_networks_of_every_kind(rewritten, name):
    coverage = predict(rewritten(NETWORKS[name](), "gpu")[1], "gpu")
    assert {left.op for left in coverage.left_on_cpu} <= {"GATHER"}
    assert (coverage.partitions, coverage.warnings) == (1, ())


@pytest.mark.parametrize("name", NETWORKS)
def test_the_real_xnnpack_leaves_no_more_out_and_agrees(rewritten, name):
    graphs = rewritten(NETWORKS[name](), "gpu", "coreml")
    sessions = [Session(bytes(graph.data), SIGNATURE) for graph in graphs]
    before, after = (xnnpack_coverage(one.interpreter, graph) for one, graph in zip(sessions, graphs, strict=True))
    assert len(after.left_on_cpu) <= len(before.left_on_cpu)
    random = np.random.default_rng(0)
    row = {key: random.uniform(0, 3, x.shape) for key, x in graphs[0].signatures[SIGNATURE].inputs.items()}
    np.testing.assert_allclose(*(session.run(row)["y"] for session in sessions), rtol=1e-3, atol=1e-3)


def test_layout_transposes_cancel_around_residual_blocks(rewritten):
    before, after = rewritten(NETWORKS["channels_first"]())
    assert (ops(before).count("TRANSPOSE"), ops(after).count("TRANSPOSE")) == (12, 1)


def test_cuts_that_pay_only_together_all_go(rewritten):
    net = Layers()
    x = net.conv(net.input("x", [1, 4, 4, 3]), 8)
    # Two refused nodes side by side: with either one left, the partition still ends there.
    halves = net.op("LOG_SOFTMAX", [x]), net.op("L2_NORMALIZATION", [x])
    net.output("y", net.conv(net.binary("ADD", *halves), 4))
    assert predict(rewritten(net, "gpu")[1], "gpu").share == 1


def test_a_cure_whose_nodes_would_stay_on_the_cpu_is_not_made(rewritten):
    net = Layers()
    x = net.input("x", [1, 4, 4, 4])
    for _ in range(6):
        x = net.conv(x, 4)
    net.output("y", shuffled(net, net.op("CEIL", [x])))
    before, after = rewritten(net, "gpu")
    assert ops(after) == ops(before)


def test_a_lookup_goes_first_so_that_the_rest_is_one_partition(rewritten):
    net = Layers()
    image = net.linear(net.linear(net.input("x", [1, 3, 4]), 4), 4)
    words = net.gather_rows(net.weights([5, 4]), net.input("words", [1, 3], "int32"))
    net.output("y", net.linear(net.binary("ADD", image, words), 2))
    before, after = (predict(graph, "gpu") for graph in rewritten(net, "gpu"))
    assert (before.delegated, after.delegated, after.total) == (2, 4, 5)


def test_nodes_that_the_gpu_would_select_and_get_wrong_are_cured(rewritten):
    net = Layers()
    scaled = net.binary("MUL", net.op("TANH", [net.input("x", [6])]), net.weights([6]))
    net.output("y", net.op("CUMSUM", [scaled, net.ints(0)], exclusive=True, reverse=False))
    before, after = (predict(graph, "gpu") for graph in rewritten(net, "gpu"))
    assert [len(before.warnings), before.expected_to_fail] == [2, True]
    assert (after.share, after.expected_to_fail) == (1, False)


def test_a_cure_that_would_slow_the_cpu_down_is_not_made(rewritten):
    def slopes(side):
        net = Layers()
        return net.output("y", net.op("TANH", [net.op("LEAKY_RELU", [net.input("x", [1, side, side, 16])], alpha=0.2)]))

    assert "LEAKY_RELU" not in ops(rewritten(slopes(4), "coreml")[1])
    assert "LEAKY_RELU" in ops(rewritten(slopes(128), "coreml")[1])
    assert "LEAKY_RELU" not in ops(rewritten(slopes(128), "coreml", spare_cpu=False)[1])


def test_no_new_node_needs_a_newer_runtime_than_the_app_has(rewritten):
    net = Layers()
    net.output("y", net.op("TANH", [net.transpose(net.input("x", [1, 2, 5, 3, 3]), [0, 1, 3, 2, 4])]))
    assert "DEPTH_TO_SPACE" in ops(rewritten(net, "gpu")[1])
    assert "DEPTH_TO_SPACE" not in ops(rewritten(net, "gpu", runtime=(2, 0))[1])


def test_names_order_signatures_metadata_and_labels_stay(tmp_path):
    first, second = shuffle_net(), shuffle_net(signature="other")
    first.output("also", shuffled(first, first.input("more", [1, 2, 2, 4]), name="shuffle/out"))
    first.outputs = dict(reversed(first.outputs.items()))
    source = tmp_path / "in.tflite"
    graph = read_graph(build_model([first, second], {"TFLITE_METADATA": b"about", "min_runtime_version": b"2.3.0"}))
    graph.attachments["labels.txt"] = b"cat\n"
    save_graph(graph, source)

    result, again = (graph_bytes(rewrite_model(source, {"gpu": {}}, RUNTIME).graph) for _ in range(2))
    assert result == again
    before, after = read_graph(source), read_graph(result)

    def interface(graph):
        sides = [side for one in graph.subgraphs for side in (one.inputs, one.outputs)]
        signed = {
            key: {n: x.name for n, x in (one.inputs | one.outputs).items()} for key, one in graph.signatures.items()
        }
        return [[(x.name, x.shape, x.dtype) for x in side] for side in sides], signed

    assert interface(after) == interface(before)
    assert bytes(after.metadata["TFLITE_METADATA"]) == b"about"
    assert after.attachments == {"labels.txt": b"cat\n"}
    assert all(x.rank <= 4 for one in after.subgraphs for x in one.tensors)
    assert after.min_runtime == "1.14.0"


def test_new_nodes_keep_their_layer_s_name(rewritten, tmp_path):
    net = Layers()
    x = net.reshape(net.op("RELU", [net.input("x", [1, 2, 2, 3])]), [1, 12], name="flatten")
    net.output("y", net.dense(net.dense(x, 8, name="model/hidden;model/hidden/bias"), 2, name="scores"))
    after = rewritten(net, "coreml")[1].subgraph()
    assert [(node.op, node.layer) for node in after.nodes[1:]] == [
        ("CONV_2D", "model/hidden"),
        ("FULLY_CONNECTED", "scores"),
    ]
    assert "model/hidden/bias" in after.nodes[1].output.name.split(";")
    applied = rewrite_model(tmp_path / "in.tflite", {"coreml": {}}, RUNTIME).applied
    assert (applied[0].rule, applied[0].count, applied[0].layers) == ("flatten_as_convolution", 1, ("model/hidden",))


def test_weights_are_shared_with_the_source_and_not_copied(tmp_path):
    net = Layers()
    x = net.reshape(net.op("RELU", [net.input("x", [1, 8, 8, 8])]), [1, 512])
    source = net.output("y", net.dense(net.dense(x, 64), 2)).write(tmp_path / "in.tflite")
    graph = rewrite_model(source, {"coreml": {}}, RUNTIME).graph
    kernel = next(node for node in graph.all_nodes() if node.op == "CONV_2D").input(1)
    assert kernel.shape == (64, 8, 8, 8) and kernel.data.obj is graph.data.obj


@pytest.mark.parametrize("trials", [60, pytest.param(1200, marks=pytest.mark.slow)])
def test_a_mutated_file_is_rewritten_or_refused(tmp_path, trials):
    chance, refused = random.Random(0), 0
    originals = [RandomNet(seed, FLOAT_STEPS, 2 + seed % 7, "float32").net.build() for seed in range(60)]
    for trial in range(trials):
        (path := tmp_path / f"{trial}.tflite").write_bytes(mutated(chance.choice(originals), chance))
        try:
            if result := rewrite_model(path, {name: {} for name in registry()}, RUNTIME):
                read_graph(graph_bytes(result.graph))
        except ModelError:
            refused += 1
    assert 0.1 < refused / trials < 0.9


def test_with_nothing_to_do_it_says_so(tmp_path):
    assert rewrite_model(classifier().write(tmp_path / "in.tflite"), {name: {} for name in registry()}, RUNTIME) is None


def open_batch_net():
    """As Keras converts it: a reshape's target is worked out from the input's shape."""
    net = Layers()
    x = net.op("TANH", [net.conv(net.input("x", [-1, 4, 4, 3]), 8)])
    shape = net.op("SHAPE", [x], [4], "int32", out_type=2)
    sizes = [net.index(shape, 0), *map(net.ints, (4, 4, 2, 4))]
    y = net.op("RESHAPE", [x, net.pack(sizes, 0)], [-1, 4, 4, 2, 4])
    y = net.reshape(net.transpose(y, [0, 1, 2, 4, 3]), [-1, 16, 8])
    first = net.op(
        "STRIDED_SLICE", [y, *map(net.ints, ([0, 3], [0, 4], [1, 1]))], [-1, 8], end_mask=1, shrink_axis_mask=2
    )
    return net.output("y", net.op("L2_NORMALIZATION", [first]))


def test_an_open_batch_stays_open(rewritten):
    graphs = rewritten(open_batch_net(), "gpu")
    assert [predict(graph, "gpu").share for graph in graphs] == [0, 1]
    batch = np.random.default_rng(0).normal(size=(5, 4, 4, 3)).astype("float32")
    before, after = (Interpreter(model_content=bytes(one.data)).get_signature_runner()(x=batch)["y"] for one in graphs)
    np.testing.assert_allclose(after, before, atol=1e-5)


def test_what_mixes_samples_or_has_other_open_sizes_is_left_alone(rewritten):
    net = Layers()
    x = net.input("x", [-1, 6])
    # With a batch of 1, both of these would look like they do nothing.
    net.output("first", net.op("TANH", [net.op("SLICE", [x, net.ints([0, 0]), net.ints([1, 6])], [1, 6])]))
    net.output("mean", net.op("TANH", [net.op("MEAN", [x, net.ints([0])], [1, 6], keep_dims=True)]))
    net.output("time", net.op("L2_NORMALIZATION", [net.op("TANH", [net.input("frames", [1, -1, 6])])]))
    before, after = rewritten(net, "gpu")
    assert ops(after) == ops(before)


def test_a_shape_that_depends_on_the_data_is_not_believed(rewritten):
    net = Layers()
    x = net.input("x", [8])
    places = net.op("WHERE", [net.binary("GREATER", x, 0.0, dtype="bool")], [1, 1], "int64")
    net.output("y", net.op("CAST", [net.reduce("REDUCE_MAX", places, [0])], dtype="float32"))
    before, after = rewritten(net, "gpu")
    assert ops(after) == ops(before)


def test_a_reshape_to_a_scalar_stays_static(rewritten):
    net = Layers()
    net.output("y", net.reshape(net.reshape(net.op("TANH", [net.input("x", [1])]), [1, 1]), []))
    net.output("untouched", net.reshape(net.op("RELU", [net.inputs["x"]]), []))
    after = rewritten(net)[1].subgraph()
    assert [node.input(1).is_constant for node in after.nodes if node.op == "RESHAPE"] == [True, True]


def test_a_loop_s_body_is_rewritten_too(rewritten):
    main, condition, body = loop(3)
    body.output("x", body.reshape(body.reshape(body.outputs["x"], [2, 2]), [1, 4]))
    graphs = rewritten(build_model([main, condition, body]))
    assert [len(graph.subgraphs[2].nodes) for graph in graphs] == [4, 2]


def test_the_check_tells_rounding_from_a_change(tmp_path):
    def scaled(name, factor):
        net = Layers()
        return net.output("y", net.binary("MUL", net.input("x", [1, 4]), factor)).write(tmp_path / name)

    original = scaled("original", 3.0)
    assert find_difference(original, scaled("rounded", 3.000001)) is None
    assert find_difference(original, scaled("changed", 3.01)).startswith("the output 'y' differs by")
    assert "NaN" in find_difference(original, scaled("broken", float("nan")))
    zeros = [{"x": np.zeros((1, 4), "float32")}]
    assert find_difference(original, tmp_path / "changed", "serving_default", zeros) is None
    net = Layers()
    custom = net.output("y", net.op("Unheard", [net.input("x", [1, 4])])).write(tmp_path / "custom")
    assert "does not load" in find_difference(original, custom)
    with pytest.raises(CannotRun, match="Unheard"):
        find_difference(custom, original)


@pytest.mark.parametrize(
    "name",
    ["flatten_classifier", "squeeze_excite_net", "shuffle_net", "sequence_gru", "vision_transformer", "text_encoder"],
)
def test_the_gpu_takes_the_modern_models(rewritten, test_data, name):
    coverage = predict(rewritten((test_data / "modern-models" / f"{name}.tflite").read_bytes(), "gpu")[1], "gpu")
    assert coverage.share >= 0.9 and coverage.compute_share >= 0.98 and not coverage.warnings


@pytest.mark.parametrize("name", ["flatten_classifier", "squeeze_excite_net"])
def test_core_ml_takes_classifiers_whole(rewritten, test_data, name):
    coverage = predict(rewritten((test_data / "modern-models" / f"{name}.tflite").read_bytes(), "coreml")[1], "coreml")
    assert (coverage.share, coverage.partitions) == (1, 1)


@pytest.mark.slow
@pytest.mark.parametrize("delegate", ["gpu", "coreml", "nnapi"])
def test_no_real_model_loses_coverage_or_changes_its_answers(rewritten, test_data, delegate):
    for path in sorted((test_data / "models").glob("*.tflite")):
        if "custom_ops" not in path.name:
            before, after = (predict(graph, delegate) for graph in rewritten(path.read_bytes(), delegate))
            keeps_shares = after.share >= before.share and after.compute_share >= before.compute_share - 1e-9
            # Fusing nodes that the delegate takes lowers its shares, although it leaves the CPU no more to do.
            left_before, left_after = ([node.op for node in side.left_on_cpu] for side in (before, after))
            only_fuses = after.total < before.total and left_after == left_before
            assert keeps_shares or only_fuses, path.name


def test_a_bug_in_a_rule_is_not_taken_for_a_mismatch(tmp_path, monkeypatch):
    monkeypatch.setitem(rule_registry.cures, "TRANSPOSE", [lambda builder, node: node.inputs[5]])
    with pytest.raises(IndexError):
        rewrite_model(shuffle_net().write(tmp_path / "in.tflite"), {"gpu": {}}, RUNTIME)


@pytest.mark.parametrize(("version", "is_rewritten"), [(1, False), (2, True)])
def test_a_file_stays_as_it_is_if_saving_would_raise_a_version_past_a_delegates_limit(tmp_path, version, is_rewritten):
    """An int8 GATHER needs version 2, and the GPU takes only version 1."""
    net = Layers()
    x = net.input("x", [1, 1, 1, 40], "int8", (0.1, 0))
    # No rule cures a gather of so many separate values.
    x = net.op("GATHER", [x, net.ints([*range(39, -1, -1)])], axis=3, version=version)
    net.output("y", net.reshape(net.reshape(net.op("RELU", [x], version=2), [1, 1, 2, 20]), [1, 1, 1, 40]))
    source = net.write(tmp_path / "in.tflite")
    assert predict(read_graph(source), "gpu").delegated == (4 if version == 1 else 3)
    assert bool(rewrite_model(source, {"gpu": {}}, RUNTIME)) == is_rewritten


def test_a_rewritten_node_keeps_the_options_that_litepick_does_not_read(rewritten):
    net = Layers()
    x = net.input("x", [1, 2, 2, 3, 4])
    product = net.op("BATCH_MATMUL", [x, x], [1, 2, 2, 3, 3], adj_y=True, asymmetric_quantize_inputs=True)
    after = rewritten(net.output("y", net.op("TANH", [product])), "gpu", spare_cpu=False)[1]
    (node,) = (node for node in after.all_nodes() if node.op == "BATCH_MATMUL")
    assert node.output.rank < 5
    assert as_tree(after).subgraphs[0].operators[node.index].builtinOptions.asymmetricQuantizeInputs


def test_files_with_no_signature_are_compared_too(tmp_path):
    def unsigned(name, seed):
        graph = read_graph(classifier(seed=seed).build())
        graph.signatures.clear()
        save_graph(graph, tmp_path / name)
        return tmp_path / name

    assert find_difference(unsigned("first", 0), unsigned("same", 0)) is None
    assert "differs by" in find_difference(tmp_path / "first", unsigned("other", 1))
