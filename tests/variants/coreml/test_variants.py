import numpy as np
import pytest

from litepick.core.files import sha256
from litepick.core.layout import ArtifactFolder, SourceFolder
from litepick.records.artifact import Artifact
from litepick.records.rows import Rows
from litepick.variants.coreml import build, steps
from litepick.variants.coreml.library import ct
from tests.support import faulty_steps
from tests.support.converting import Converted, names
from tests.support.coreml_files import Translated
from tests.support.graphs import Net, classifier
from tests.support.variants import InProcessWorker

# The file, the precision and oldest iOS as read from it, and how far its outputs may be from the source's.
VARIANTS = {
    "mlmodel": ("model.mlmodel", "fp32", "13.0", 1e-5),
    "mlmodel_fp16": ("model_mlmodel_fp16.mlmodel", "fp16", "13.0", 2e-3),
    "mlmodel_int8": ("model_mlmodel_int8.mlmodel", "dynamic", "13.0", 3e-2),
    "mlpackage": ("model_mlpackage.mlpackage", "fp32", "15.0", 1e-5),
    "mlpackage_fp16": ("model_mlpackage_fp16.mlpackage", "fp16", "15.0", 5e-3),
    "mlpackage_int8": ("model_mlpackage_int8.mlpackage", "dynamic", "16.0", 3e-2),
}


def wide(gain=0.1):
    net = Net()
    x = net.op("MUL", [net.input("x", [1, 128]), net.constant(gain)])
    return net.output("y", net.dense(net.dense(x, 128, fused_activation_function="RELU"), 64))


def test_all_six_variants(convert):
    result = convert(wide())
    artifacts = result.coreml(*VARIANTS)
    for name, (file, precision, ios, tolerance) in VARIANTS.items():
        artifact, folder = artifacts[name], ArtifactFolder(result.coreml_folder / name)
        assert (artifact.file, artifact.precision, artifact.min_runtime) == (file, precision, ios)
        assert [(tensor.name, tensor.dtype) for tensor in (*artifact.inputs, *artifact.outputs)] == [
            ("x", "float32"),
            ("y", "float32"),
        ]
        assert Artifact.read(folder.record) == artifact
        assert artifact.sha256 == sha256(folder.root / file)
        assert len(Rows(folder.outputs)) == result.entry_point.samples.evaluation_rows
        assert (0 if precision == "fp32" else 1e-5) <= result.coreml_error(name) < tolerance
    for kind in ("mlmodel", "mlpackage"):
        assert artifacts[kind].bytes > 1.5 * artifacts[f"{kind}_fp16"].bytes > 2 * artifacts[f"{kind}_int8"].bytes


def test_every_variant_takes_a_scale_and_an_offset_per_channel(convert):
    net = Net()
    x = net.op("MUL", [net.conv(net.input("x", [1, 4, 4, 16]), 16), net.weights([16])])
    result = convert(net.output("y", net.op("ADD", [x, net.weights([16])])))
    for name, artifact in result.coreml(*VARIANTS).items():
        assert artifact.precision == VARIANTS[name][1], artifact.reason
        assert result.coreml_error(name) < VARIANTS[name][3]


def stored_types(path):
    """For each layer with a bias, how its weights and its bias are stored."""
    layers = (getattr(one, one.WhichOneof("layer")) for one in ct.utils.load_spec(str(path)).neuralNetwork.layers)
    return [
        tuple("fp16" if one.float16Value else "fp32" if one.floatValue else "int8" for one in (p.weights, p.bias))
        for p in layers
        if hasattr(p, "weights") and p.hasBias
    ]


def test_a_layers_weights_and_bias_have_widths_that_core_ml_accepts(tmp_path):
    net = Net()
    x = net.dense(net.reshape(net.conv(net.input("x", [1, 4, 4, 3]), 4), [1, 64]), 8)
    too_large_for_half = net.constant(np.full(2, 1e5, "float32"))
    model = net.output("y", net.op("FULLY_CONNECTED", [x, net.weights([2, 8]), too_large_for_half], [1, 2])).build()
    feed = {"x": np.ones([1, 4, 4, 3], "float32")}
    half = Translated(model, feed, tmp_path, "mlmodel_fp16").check(1e-3)
    assert stored_types(half.path) == [("fp16", "fp16"), ("fp16", "fp16"), ("fp32", "fp32")]
    assert set(stored_types(Translated(model, feed, tmp_path, "mlmodel_int8").path)) == {("int8", "fp32")}


@pytest.mark.parametrize("narrowed", ["weights", "bias"])
def test_a_file_that_mixes_float_widths_in_a_layer_fails(convert, monkeypatch, narrowed):
    def save_mixed(*arguments, real=steps.save):
        saved, path = real(*arguments), arguments[-1]
        spec = ct.utils.load_spec(str(path))
        dense = next(layer.innerProduct for layer in spec.neuralNetwork.layers if layer.HasField("innerProduct"))
        stored = getattr(dense, narrowed)
        stored.float16Value = np.array(stored.floatValue, "float16").tobytes()
        del stored.floatValue[:]
        path.write_bytes(spec.SerializeToString())
        return saved

    result = convert(classifier())
    monkeypatch.setattr(build, "Worker", InProcessWorker)
    monkeypatch.setattr(steps, "save", save_mixed)
    artifact = result.coreml("mlmodel")["mlmodel"]
    assert (artifact.status, artifact.file) == ("failed", None)
    assert "Core ML would refuse the innerProduct layer" in artifact.reason


def test_awkward_names_are_rewritten_in_the_sources_order(convert):
    net = Net()
    total = net.op("ADD", [net.input("Z-pixels.1", [1, 4]), net.input("ids", [1, 4])])
    net.output("class", net.dense(total, 2)).output("größe (m)", net.dense(total, 2))
    artifact = convert(net).coreml("mlmodel")["mlmodel"]
    assert names(artifact.inputs) == ["Z_pixels_1", "ids"]
    assert names(artifact.outputs) == ["class", "gr__e__m_"]
    assert "'Z-pixels.1' is 'Z_pixels_1' in Core ML" in artifact.notes


def test_a_name_that_an_inner_tensor_has_too(convert):
    net = Net()
    image = net.input("transpose_0", [1, 4, 4, 2])
    result = convert(net.output("conv_0", net.op("ADD", [image, image])).output("add_0", net.conv(image, 3)))
    for artifact in result.coreml("mlmodel", "mlpackage").values():
        assert (names(artifact.inputs), names(artifact.outputs)) == (["transpose_0"], ["conv_0", "add_0"])
        assert result.coreml_error(artifact.name) < 1e-5


def test_a_model_that_overflows_never_computes_in_half_precision(convert):
    result = convert(wide(gain=1e6))
    artifacts = result.coreml("mlpackage_fp16", "mlpackage_int8")
    assert artifacts["mlpackage_fp16"].status == "skipped"
    assert result.coreml_error("mlpackage_int8") < 3e-2


def lookup(rows):
    net = Net()
    return net.output("y", net.op("GATHER", [net.weights([rows, 2]), net.input("ids", [1, 3], "int32")], [1, 3, 2]))


def likeliest(classes):
    net = Net()
    return net.output(
        "y",
        net.op("ARG_MAX", [net.input("x", [1, classes]), net.constant([1], "int32")], [1], "int32", output_type=2),
    )


@pytest.mark.parametrize("model", [lookup, likeliest])
@pytest.mark.parametrize(("size", "safe"), [(2049, True), (2050, False)])
def test_a_mlmodel_is_unsafe_in_fp16_if_that_would_round_an_index(convert, model, size, safe):
    assert (np.float16(size - 1).item() == size - 1) == safe
    samples = {"samples": None} if model is lookup else {}
    artifacts = convert(model(size), **samples).coreml("mlmodel", "mlpackage")
    assert [artifact.half_precision.safe for artifact in artifacts.values()] == [safe, True]


def test_the_check_reads_the_saved_file(convert, monkeypatch):
    result = convert(wide())
    monkeypatch.setattr(steps, "save", faulty_steps.save_with_a_wrong_weight)
    result.coreml("mlmodel")
    assert result.coreml_error("mlmodel") > 0.01


def test_an_unknown_layer_means_not_checked(convert, monkeypatch):
    result = convert(wide())
    monkeypatch.setattr(steps, "save", faulty_steps.save_with_a_strange_layer)
    artifact = result.coreml("mlmodel")["mlmodel"]
    assert artifact.status == "built"
    assert artifact.unchecked_because == "litepick cannot run the Core ML layer argSort"
    assert not ArtifactFolder(result.coreml_folder / "mlmodel").outputs.exists()


def test_an_op_with_no_translation_costs_only_core_ml(convert):
    net = Net()
    bits = net.op("BITCAST", [net.input("x", [1, 4])], dtype="int32", name="model/bits")
    artifact = convert(net.output("y", bits)).coreml("mlmodel")["mlmodel"]
    assert artifact.status == "failed"
    assert (
        artifact.reason == "the conversion to Core ML failed: there is no translation of BITCAST (layer 'model/bits')"
    )


def test_without_coremltools_or_variants_nothing_is_started(convert, worker, monkeypatch):
    result = convert(classifier())
    monkeypatch.setattr(worker, "call", None)
    assert result.coreml() == {}
    assert any(result.coreml_folder.iterdir())
    monkeypatch.setattr(build, "find_spec", lambda _: None)
    assert "not installed" in result.coreml("mlmodel")["mlmodel"].reason


@pytest.mark.slow
def test_fresh_processes_in_other_folders_write_the_same_bytes(tmp_path):
    path = wide().write(tmp_path / "model.tflite")
    np.savez(tmp_path / "samples.npz", x=np.random.default_rng(0).normal(size=(12, 128)))
    first, second = (
        Converted(path, SourceFolder(tmp_path / place / "source"), samples=tmp_path / "samples.npz")
        for place in ("here", "somewhere else")
    )
    first.coreml(*VARIANTS)
    second.coreml(*reversed(VARIANTS))
    assert sha256(first.folder.root) == sha256(second.folder.root)
    for name in VARIANTS:
        assert sha256(first.coreml_folder / name) == sha256(second.coreml_folder / name), name
    written = [file for file in (tmp_path / "here").rglob("*") if file.is_file()]
    assert [file for file in written if str(tmp_path).encode() in file.read_bytes()] == []
