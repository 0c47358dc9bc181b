"""Saving loses nothing. The files are compared through the schema's own reader, and not through litepick's."""

import io
import zipfile

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as fb

from litepick.core.errors import ModelError
from litepick.tflite import schema
from litepick.tflite.graph import Graph, Subgraph, new_node
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from litepick.tflite.writer import graph_bytes, save_graph
from litepick.variants.rewrite.equivalence import CannotRun, find_difference
from tests.support.graphs import SIGNATURE, Net, build_model, classifier, loop, model_of, pack
from tests.support.random_nets import FLOAT_STEPS, QUANTIZED_STEPS, RandomNet


def contents(data):
    """All that a file says, with each index into its buffers and op codes replaced by the thing itself."""
    model = fb.ModelT.InitFromPackedBuf(bytes(data), 0)

    def plain(value):
        if isinstance(value, np.ndarray | list):
            return [plain(item) for item in (value.tolist() if isinstance(value, np.ndarray) else value)] or None
        if not hasattr(value, "__dict__"):
            return value or None
        fields = dict(vars(value))
        if "buffer" in fields:
            stored = model.buffers[fields["buffer"]]
            inside = b"" if stored.data is None else bytes(stored.data)
            fields["buffer"] = bytes(data[stored.offset : stored.offset + stored.size]) if stored.offset else inside
        if "opcodeIndex" in fields:
            code = model.operatorCodes[fields["opcodeIndex"]]
            fields["opcodeIndex"] = (max(code.builtinCode, code.deprecatedBuiltinCode), code.customCode)
        return {name: plain(item) for name, item in fields.items()}

    kept = ("version", "description", "subgraphs", "signatureDefs", "metadata", "externalBuffers")
    return {name: plain(getattr(model, name)) for name in kept}


def assert_same_after_saving(original, saved):
    save_graph(read_graph(original), saved)
    assert contents(saved.read_bytes()) == contents(original.read_bytes())
    assert read_graph(saved).attachments == read_graph(original).attachments
    assert graph_bytes(read_graph(saved).copy()) == saved.read_bytes()


def test_every_shared_model_is_the_same_after_saving(test_data, tmp_path):
    models, could_not_run = sorted(test_data.glob("*models/*.tflite")), []
    for model in models:
        assert_same_after_saving(model, saved := tmp_path / model.name)
        try:
            assert find_difference(model, saved) is None, model.name
        except CannotRun:
            could_not_run.append(model.stem)
    assert len(models) > 20
    assert could_not_run == ["face_landmark_custom_ops", "wiki40b_lm_flex"]


@pytest.mark.parametrize("seed", range(40))
def test_a_random_graph_is_the_same_after_saving(seed, tmp_path):
    dtype, steps = ("int8", QUANTIZED_STEPS) if seed % 4 == 0 else ("float32", FLOAT_STEPS)
    original = tmp_path / "original.tflite"
    original.write_bytes(build_model([RandomNet(seed, steps, 6, dtype).net], {"author": b"somebody"}))
    assert_same_after_saving(original, saved := tmp_path / "saved.tflite")
    assert find_difference(original, saved) is None


def test_parts_that_the_graph_has_no_field_for_are_kept(tmp_path):
    model = model_of([classifier()])
    model.description = "made by hand"
    tensor, operator = model.subgraphs[0].tensors[0], model.subgraphs[0].operators[0]
    tensor.name, tensor.quantization = b"\xff not UTF-8", fb.QuantizationParametersT(min=[-1.0], max=[2.0])
    operator.mutatingVariableInputs, operator.intermediates, operator.debugMetadataIndex = [True], [1], 7
    operator.customOptions = [1, 2, 3]
    operator.builtinOptions.quantizedBiasType = fb.TensorType.INT64
    (original := tmp_path / "original.tflite").write_bytes(pack(model))
    with zipfile.ZipFile(original, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
    assert_same_after_saving(original, saved := tmp_path / "saved.tflite")
    assert zipfile.ZipFile(saved).read("labels.txt") == b"cat\ndog\n"

    graph = read_graph(original)
    graph.subgraph().nodes[0].options["fused_activation_function"] = "RELU6"
    options = fb.ModelT.InitFromPackedBuf(graph_bytes(graph), 0).subgraphs[0].operators[0].builtinOptions
    assert (options.fusedActivationFunction, options.quantizedBiasType) == (3, fb.TensorType.INT64)


def test_blockwise_weights_keep_their_scales_when_other_tensors_are_dropped():
    net = Net()
    x = net.input("x", [1, 32])
    net.constant([1.0])  # nothing uses it
    scales, weights = net.constant(np.ones((2, 1), np.float16)), net.constant(np.zeros((2, 32), np.int8))
    net.output("y", net.op("FULLY_CONNECTED", [x, weights], [1, 2]))
    model = model_of([net])
    blocks = fb.BlockwiseQuantizationT(scales.index, -1, 32)
    model.subgraphs[0].tensors[weights.index].quantization = fb.QuantizationParametersT(detailsType=2, details=blocks)
    graph = read_graph(pack(model))
    graph.subgraph().drop_unused_tensors()

    saved = read_graph(graph_bytes(graph)).subgraph()
    assert len(saved.tensors) == 4
    assert saved.nodes[0].input(1).block_parameters[0].values().tolist() == [[1], [1]]


@pytest.mark.parametrize("op", schema.OPTIONS)
def test_a_new_node_is_saved_with_its_options(op):
    changed = {"*i": (2, 3), "*q": (2, 3), "*f": (0.5,), "text": "state", "?": True, "f": 0.5}
    options = {
        option.name: option.choices[1] if option.choices else changed.get(option.code, 1)
        for option in schema.OPTIONS[op]
        if option.name not in ("new_height", "new_width")  # the schema has retired these two
    }
    node = new_node(op, [], [], **options)
    graph = Graph((Subgraph.of([node], [], []), Subgraph.of([], [], [], index=1)))
    assert read_graph(graph_bytes(graph)).subgraph().nodes[0].options == node.options


def test_saving_raises_a_version_that_is_too_low_and_the_oldest_runtime_with_it():
    net = Net()
    table = net.constant(np.ones((4, 2), np.int8), quantization=([0.1, 0.2, 0.3, 0.4], [0] * 4, 0))
    net.output("y", net.op("EMBEDDING_LOOKUP", [net.input("ids", [3], "int32"), table], [3, 2], "float32"))
    saved = read_graph(graph_bytes(read_graph(build_model([net], {"min_runtime_version": b"1.5.0"}))))
    assert saved.subgraph().nodes[0].version == 4
    assert saved.min_runtime == "2.19.0"


def test_equal_constants_are_stored_once_and_aligned():
    weights = np.random.default_rng(0).normal(size=(64, 64)).astype(np.float32)
    nets = [Net("first"), Net("second")]
    for net in nets:
        net.output("y", net.op("FULLY_CONNECTED", [net.input("x", [1, 64]), net.constant(weights)], [1, 64]))
    saved = graph_bytes(read_graph(build_model(nets)))
    assert saved.count(weights.tobytes()) == 1
    assert saved.index(weights.tobytes()) % 16 == 0


def test_a_graph_can_be_saved_over_the_file_that_it_was_read_from(tmp_path):
    classifier().write(path := tmp_path / "model.tflite")
    row = {
        name: np.ones(tensor.shape, np.float32)
        for name, tensor in read_graph(path).signatures[SIGNATURE].inputs.items()
    }
    expected, graph = Session(path, SIGNATURE).run(row), read_graph(path)
    graph.attachments["labels.txt"] = b"cat\n"
    save_graph(graph, path)
    np.testing.assert_equal(Session(path, SIGNATURE).run(row), expected)
    np.testing.assert_equal(Session(graph, SIGNATURE).run(row), expected)
    assert zipfile.ZipFile(io.BytesIO(path.read_bytes())).namelist() == ["labels.txt"]


def test_a_loop_is_the_same_after_saving(tmp_path):
    (original := tmp_path / "loop.tflite").write_bytes(build_model(loop(3)))
    assert_same_after_saving(original, saved := tmp_path / "saved.tflite")
    assert find_difference(original, saved) is None


@pytest.mark.parametrize(
    ("record", "offset", "value"),
    [(b"PK\1\2", 6, 255), (b"PK\1\2", 8, 1), (b"PK\1\2", 10, 77), (b"PK\3\4", 29, 1)],
    ids=["version", "encryption", "compression", "length of a header"],
)
def test_a_damaged_zip_after_the_model_gives_a_clear_error(record, offset, value):
    graph = read_graph(classifier().build())
    graph.attachments["labels.txt"] = b"cat\n"
    content = bytearray(graph_bytes(graph))
    content[content.rindex(record) + offset] = value
    with pytest.raises(ModelError, match=r"packed into the model are damaged \(.+\)"):
        graph_bytes(read_graph(bytes(content)))
