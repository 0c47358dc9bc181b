import zipfile

import numpy as np
import pytest

from litepick.core.errors import ConfigError, ModelError
from litepick.records.rows import Rows
from litepick.tflite.reader import read_graph
from tests.support.converting import names
from tests.support.graphs import Net, build_model, classifier


@pytest.fixture
def samples(tmp_path):
    np.savez(tmp_path / "samples.npz", x=np.random.default_rng(0).normal(size=(60, 4)))
    return tmp_path / "samples.npz"


def attach(path, files):
    with zipfile.ZipFile(path, "a") as archive:
        for name, content in files.items():
            archive.writestr(name, content)


def test_a_file_with_a_signature_keeps_its_bytes_and_is_calibrated(convert, tmp_path, samples):
    path = classifier().write(tmp_path / "net.tflite")
    result = convert(path, samples=samples)
    assert result.folder.model.read_bytes() == path.read_bytes()
    assert result.entry_folder.ranges.exists()
    assert result.entry_point.half_precision.safe
    assert result.entry_point.inputs[0].range[0] < -1
    assert any("too few" in warning for warning in result.entry_point.samples.warnings)
    assert result.tflite_error() == 0


def test_noise_is_never_calibrated_on(convert, tmp_path):
    result = convert(classifier().write(tmp_path / "net.tflite"))
    assert result.entry_point.samples.kind == "generated"
    assert not result.entry_folder.ranges.exists()


def test_a_signature_is_added_and_all_else_survives(convert, tmp_path):
    net = classifier()
    net.signature = None
    path = tmp_path / "old.tflite"
    path.write_bytes(build_model([net], {"owner": b"team"}))
    files = {"vocab.txt": b"a\nb\n", "labels.txt": b"\xef\xbb\xbfcat\r\n\r\ndog\r\n"}
    attach(path, files)
    result = convert(path)
    graph = read_graph(result.folder.model)
    assert list(graph.signatures["serving_default"].inputs) == ["x"]
    assert bytes(graph.metadata["owner"]) == b"team"
    assert read_graph(result.folder.model).attachments == files | {"litepick_labels.txt": b"cat\n\ndog\n"}
    assert result.entry_point.labels == ["cat", "", "dog"]


def test_the_users_labels_win_and_a_wrong_count_is_pointed_out(convert, tmp_path):
    path = classifier().write(tmp_path / "net.tflite")
    attach(path, {"labels.txt": b"a\nb\nc\n"})
    (tmp_path / "names.txt").write_bytes("chat \r\n\r\nélan\r\nours\r\n".encode("utf-16"))
    assert convert(path, labels=tmp_path / "names.txt").source.main_entry_point.labels == ["chat", "élan", "ours"]
    (tmp_path / "names.txt").write_text("cat\ndog\n")
    source = convert(path, labels=tmp_path / "names.txt").source
    assert source.main_entry_point.labels is None and "2 class names" in source.warnings[0]
    (tmp_path / "names.txt").write_text("a, b, c")
    assert "one per line" in convert(path, labels=tmp_path / "names.txt").source.warnings[0]


def test_a_quantized_source_gives_real_values_and_is_not_calibrated(convert, tmp_path, samples):
    net = Net()
    net.output("y", net.reshape(net.input("x", [1, 4], "int8", (0.05, 3)), [1, 2, 2]))
    result = convert(net.write(tmp_path / "net.tflite"), samples=samples)
    assert result.source.quantized
    assert result.entry_point.outputs[0].quantization.zero_point == 3
    assert not result.entry_folder.ranges.exists()
    stored, real = Rows(result.entry_folder.evaluation)[0]["x"], Rows(result.entry_folder.reference)[0]["y"]
    np.testing.assert_allclose(real.ravel(), (stored.ravel() - 3.0) * 0.05, rtol=1e-6)


def test_open_dimensions_are_fixed_throughout_the_file(convert, tmp_path, samples):
    net = Net()
    net.output("y", net.op("TANH", [net.op("RELU", [net.input("x", [-1, -1])])]))
    path = net.write(tmp_path / "net.tflite")
    result = convert(path, samples=samples, batch=2)
    assert {tensor.shape for tensor in read_graph(result.folder.model).subgraph().tensors} == {(2, 4)}
    assert convert(path, shapes={"x": [1, 7]}).source.main_entry_point.outputs[0].shape == [1, 7]


@pytest.mark.parametrize(
    ("shapes", "message"),
    [({"x": [1, 5]}, "does not fit"), ({"xs": [1, 4]}, "Did you mean 'x'"), ({"x": [2**40, 4]}, "over the limit")],
)
def test_shapes_that_cannot_be(convert, tmp_path, shapes, message):
    net = Net()
    net.output("y", net.op("RELU", [net.input("x", [-1, 4])]))
    with pytest.raises(ConfigError, match=message):
        convert(net.write(tmp_path / "net.tflite"), shapes=shapes)


def test_serving_default_is_preferred_to_the_first_signature(convert, tmp_path):
    first = classifier(classes=5)
    first.signature = "other"
    (tmp_path / "two.tflite").write_bytes(build_model([first, classifier()]))
    assert convert(tmp_path / "two.tflite").source.main_entry_point.outputs[0].shape == [1, 3]
    assert convert(tmp_path / "two.tflite", signature="other").source.main_entry_point.outputs[0].shape == [1, 5]


def test_every_missing_op_is_named_at_once(convert, tmp_path):
    net = Net()
    x = net.op("Warp", [net.op("Blend", [net.op("FlexErf", [net.input("x", [1, 4])])])])
    net.output("y", net.op("TANH", [net.op("RELU", [x], version=99)], version=98))
    with pytest.raises(
        ModelError, match=r"Blend, Warp, RELU version 99, TANH version 98, in 't2' and 't3'\..*FlexErf, in 't1'"
    ):
        convert(net.write(tmp_path / "net.tflite"))
    assert not (tmp_path / "source").exists()


def test_a_flex_file_goes_through_unchecked_after_opting_in(convert, tmp_path):
    net = Net()
    net.output("y", net.op("FlexErf", [net.input("x", [1, 4])]))
    source = convert(net.write(tmp_path / "net.tflite"), allow_flex=True).source
    assert (source.flex_ops, names(source.main_entry_point.outputs)) == (["FlexErf"], ["y"])
    assert "not checked" in source.warnings[0]


def test_an_output_that_changes_size_is_refused(convert, tmp_path, samples):
    net = Net()
    positive = net.op("GREATER", [net.input("x", [1, 4]), net.constant(0.0)], dtype="bool")
    net.output("places", net.op("WHERE", [positive], [-1, 2], "int64"))
    with pytest.raises(ModelError, match=r"'places' is .* for one sample"):
        convert(net.write(tmp_path / "net.tflite"), samples=samples)
