import io
import random
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as fb

from litepick.backends.inspection import inspect
from litepick.core.errors import ModelError
from litepick.tflite import reader, schema
from litepick.tflite.reader import read_graph
from litepick.tflite.writer import options_table
from tests.support.graphs import Net, build_model, camel_case, classifier, model_of, pack
from tests.support.random_graphs import STEPS, RandomGraph, mutated


def test_reads_nodes_tensors_signatures_and_metadata():
    net = Net("classify")
    x = net.input("image", [-1, 8, 8, 3], "int8", (0.5, -3))
    net.output("map", net.conv(x, 4, version=3, name="block/conv;block/relu", fused_activation_function="RELU6"))
    graph = read_graph(build_model([net], {"min_runtime_version": b"1.14.0\0\0"}))

    (node,) = graph.subgraph("classify").nodes
    assert (node.op, node.version, node.layer, node.activation) == ("CONV_2D", 3, "block/conv", "RELU6")
    assert (node.options["padding"], node.options["dilation_h_factor"]) == ("SAME", 1)
    image = graph.signatures["classify"].inputs["image"]
    assert image is node.input()
    assert (image.dtype, image.shape, image.shape_signature) == ("int8", (1, 8, 8, 3), (-1, 8, 8, 3))
    assert (image.scale, image.zero_point, image.is_constant) == (0.5, -3, False)
    assert node.input(1).is_constant and not node.input(3)
    assert graph.min_runtime == "1.14.0"


def test_the_op_and_type_names_match_the_schema():
    def names(enum):
        return {value: name for name, value in vars(enum).items() if not name.startswith("_")}

    assert schema.OPS.items() <= names(fb.BuiltinOperator).items()
    assert {code: name.upper() for code, name in schema.DTYPES.items()}.items() <= names(fb.TensorType).items()


@pytest.mark.parametrize("op", schema.OPTIONS)
def test_each_option_is_read_from_its_place_in_the_schema(op):
    name = options_table(op)
    for option in schema.OPTIONS[op]:
        options = getattr(fb, f"{name}T")()
        if not hasattr(options, camel_case(option.name)):
            assert option.name in ("new_height", "new_width")  # retired fields that keep their places
            continue
        value = {"*i": [2, 3], "*q": [2, 3], "*f": [0.5], "text": "state", "?": True, "f": 0.5, "b": 1}.get(
            option.code, 2
        )
        setattr(options, camel_case(option.name), value)
        net = Net()
        net.op(op, [net.input("x", [1])])
        net.nodes[0][0].__dict__.update(
            {"builtinOptionsType": getattr(fb.BuiltinOptions, name), "builtinOptions": options}
            if hasattr(fb.BuiltinOptions, name)
            else {"builtinOptions2Type": getattr(fb.BuiltinOptions2, name), "builtinOptions2": options}
        )
        nets = [Net(None), Net(None), Net(None), net]
        read = read_graph(build_model(nets)).subgraphs[3].nodes[0].options[option.name]
        assert read == (option.choices[1] if option.choices else tuple(value) if option.code[0] == "*" else value)


def test_a_custom_op_is_not_taken_for_the_builtin_of_its_name():
    model = model_of([classifier()])
    code = model.operatorCodes[0]
    code.builtinCode = code.deprecatedBuiltinCode = fb.BuiltinOperator.CUSTOM
    code.customCode = "ADD"
    assert read_graph(pack(model)).subgraph().nodes[0].op == "ADD (custom)"


def test_weights_are_not_copied(tmp_path):
    net = Net()
    net.output("y", net.op("ADD", [net.input("x", [1]), net.constant(np.zeros(2_000_000, "float32"))]))
    path = net.write(tmp_path / "large.tflite")
    tracemalloc.start()
    graph = read_graph(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(graph.subgraph().nodes[0].input(1).data) == 8_000_000
    assert peak < 500_000


def test_reads_weights_stored_after_the_flatbuffer_and_sees_when_they_are_cut():
    net = Net()
    net.output("y", net.reshape(net.input("x", [6]), [2, 3]))
    model = model_of([net])
    model.buffers[1].data, model.buffers[1].offset, model.buffers[1].size = None, 4096, 8
    data = pack(model).ljust(4096, b"\0") + struct.pack("<2i", 2, 3)
    assert read_graph(data).subgraph().nodes[0].input(1).ints() == (2, 3)
    with pytest.raises(ModelError, match="cut off"):
        read_graph(data[:-1])


def test_an_appended_zip_of_labels_is_ignored():
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as labels:
        labels.writestr("labels.txt", "cat\ndog\n")
    assert len(read_graph(classifier().build() + archive.getvalue()).subgraph().nodes) == 3


def test_an_unknown_signature_gets_the_nearest_name():
    with pytest.raises(ModelError, match="Did you mean 'serving_default'"):
        read_graph(classifier().build()).subgraph("serving")


def test_a_file_truncated_at_any_length_is_reported_as_cut_off():
    data = classifier().build()
    # The last four bytes only terminate and pad a string, so the reader does not need them.
    for length in range(1, len(data) - 4):
        with pytest.raises(ModelError, match="is cut off"):
            read_graph(data[:length])


@pytest.mark.parametrize(
    ("limit", "message"),
    [("MAX_NODES", "3 nodes"), ("MAX_TENSORS", "tensors"), ("MAX_DIMENSIONS", "2 dimensions")],
)
def test_a_model_past_a_limit_is_refused(monkeypatch, limit, message):
    monkeypatch.setattr(reader, limit, 1)
    with pytest.raises(ModelError, match=f"{message}.*the limit is 1"):
        read_graph(classifier().build())


def calling(callees):
    nets = [Net(None) for _ in callees]
    for net, callee in zip(nets, callees, strict=True):
        if callee is not None:
            net.node("CALL_ONCE", [], [], init_subgraph_index=callee)
    return build_model(nets)


def test_control_flow_must_end():
    deepest = reader.MAX_NESTING_DEPTH
    graph = read_graph(calling([*range(1, deepest + 1), None]))
    assert len(graph.reachable(graph.subgraph())) == deepest + 1
    for callees in ([*range(1, deepest + 2), None], [1, 0]):
        with pytest.raises(ModelError, match="calls itself, or is nested past"):
            read_graph(calling(callees))


def test_nodes_out_of_order_are_reported_as_damage():
    net = classifier()
    net.nodes.reverse()
    with pytest.raises(ModelError, match=r"damaged: node 0 reads tensor \d+ before it is written"):
        read_graph(net.build())


def test_a_small_file_cannot_unfold_into_a_huge_graph():
    net = Net()
    net.input("n" * 50_000, [1])
    model = model_of([net])
    tensor = model.subgraphs[0].tensors[0]
    written = []

    def pack_once(builder, original=tensor.Pack):
        if not written:
            written.append(original(builder))
        return written[0]

    tensor.Pack = pack_once
    model.subgraphs[0].tensors *= 2000
    with pytest.raises(ModelError, match="unfold"):
        read_graph(pack(model))


@pytest.mark.parametrize("trials", [300, pytest.param(6000, marks=pytest.mark.slow)])
def test_a_mutated_file_is_inspected_or_refused(tmp_path, trials):
    rng = random.Random(trials)
    originals = [RandomGraph(seed, STEPS).net.build() for seed in range(trials // 30)]
    refused = 0
    for trial in range(trials):
        path = tmp_path / f"{trial}.tflite"
        path.write_bytes(mutated(rng.choice(originals), rng))
        try:
            inspect(path).as_text()
        except ModelError:
            refused += 1
        path.unlink()
    assert 0.1 < refused / trials < 0.9


def test_real_models_read_as_the_generated_accessors_read_them(test_data):
    for path in sorted((test_data / "models").glob("*.tflite")):
        theirs = fb.Model.GetRootAs(path.read_bytes()).Subgraphs(0)
        ours = read_graph(path).subgraph()
        assert [[tensor.index for tensor in node.inputs] for node in ours.nodes] == [
            [node.Inputs(i) for i in range(node.InputsLength())]
            for node in map(theirs.Operators, range(theirs.OperatorsLength()))
        ]
        assert [(tensor.name, tensor.shape, tensor.is_variable) for tensor in ours.tensors] == [
            (tensor.Name().decode(), tuple(map(tensor.Shape, range(tensor.ShapeLength()))), tensor.IsVariable())
            for tensor in map(theirs.Tensors, range(theirs.TensorsLength()))
        ]
