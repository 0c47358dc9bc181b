"""Published and hard models, from `prepare_source` to the accuracy gate."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from litepick.backends.predict import predict
from litepick.config.accuracy import AccuracySettings
from litepick.config.model import ModelSettings
from litepick.config.samples import SampleSettings
from litepick.core.layout import SourceFolder
from litepick.records.rows import Rows
from litepick.stages.convert import prepare_source
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from tests.support.entry_points import entry_folder
from tests.support.graphs import SIGNATURE
from tests.support.variants import Variant

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_process")]


@pytest.fixture
def prepare(tmp_path):
    def run(model, samples=None, **settings):
        folder = SourceFolder(tmp_path / "source")
        prepare_source(
            ModelSettings(path=str(model), samples=samples and str(samples), **settings), SampleSettings(), folder
        )
        return folder

    return run


@pytest.fixture
def hard_model(prepare, test_data):
    return lambda name: prepare(test_data / f"hard-models/{name}.keras", test_data / f"hard-models/{name}.npz")


@pytest.fixture
def crops(test_data, tmp_path):
    """Seeded square crops of the photos, saved as samples."""

    def save(count, side, low, high):
        random = np.random.default_rng(0)
        photos = [Image.open(path).convert("RGB") for path in sorted((test_data / "models/photos").iterdir())]
        rows = []
        for number in range(count):
            photo = photos[number % len(photos)]
            size = int(min(photo.size) * random.uniform(0.5, 1))
            left, top = random.integers(0, np.subtract(photo.size, size), endpoint=True)
            rows.append(photo.crop((left, top, left + size, top + size)).resize((side, side)))
        np.save(tmp_path / "crops.npy", np.float32(rows) / 255 * (high - low) + low)
        return tmp_path / "crops.npy"

    return save


def test_swapped_inputs_are_calibrated_each_on_its_own_data(hard_model):
    assert Variant(hard_model("swapped_inputs"), precision="int8").accuracy().error < 0.05  # over 0.5 if swapped


def test_a_shared_scale_is_rejected_and_float_ends_keep_the_scores(hard_model):
    source = hard_model("shared_scale")
    assert "of its own spread" in Variant(source, "integers", precision="int8", all_integer=True).accuracy().detail
    int8 = Variant(source, precision="int8")
    assert int8.accuracy().status == "passed"
    session = Session(int8.path, SIGNATURE)
    for row, expected in zip(Rows(entry_folder(source).evaluation), Rows(entry_folder(source).reference), strict=True):
        np.testing.assert_allclose(session.run(row)["detections"][..., 4:], expected["detections"][..., 4:], atol=0.01)


def test_one_fragile_layer_costs_little_of_the_compute(hard_model):
    source = hard_model("one_fragile_layer")
    assert Variant(source, precision="int8").accuracy().status == "failed"
    mixed = Variant(source, precision="int8", search=True)
    assert mixed.accuracy().status == "passed"
    in_float = [layer.split("/")[1] for layer in mixed.artifact.float_layers]
    assert [layer for layer in in_float if layer.startswith("conv")] == ["conv2d_5", "conv2d_6"]
    assert mixed.artifact.integer_compute_share > 0.9


def test_mobilenet_v1_is_repaired_and_keeps_its_labels(prepare, crops, test_data):
    published = test_data / "models/mobilenet_v1_025_float.tflite"
    source = prepare(published, crops(200, 224, -1, 1))
    strict = AccuracySettings(max_error=0.15)  # plain int8 is close to the default limit
    plain = Variant(source, "int8", precision="int8", accuracy=strict).accuracy()
    assert (plain.status, plain.error < 0.27) == ("failed", True)  # 0.35 with no equalization, rounding or drift
    mixed = Variant(source, "mixed", precision="int8", search=True, accuracy=strict)
    assert mixed.accuracy().status == "passed"
    assert mixed.artifact.integer_compute_share > 0.5
    assert read_graph(mixed.path).attachments == read_graph(published).attachments != {}


@pytest.mark.parametrize(
    ("name", "side", "low", "high"),
    [
        ("resnet8_cifar10_float", 32, 0, 255),
        ("face_detection_fp16", 128, -1, 1),
        ("selfie_segmentation_fp16", 256, 0, 1),
    ],
)
def test_no_delegate_takes_less_of_a_variant_than_of_its_source(prepare, crops, test_data, name, side, low, high):
    source = prepare(test_data / f"models/{name}.tflite", crops(24, side, low, high))
    for precision in ("dynamic", "int8") if name.endswith("fp16") else ("fp16", "dynamic", "int8"):
        variant = Variant(source, precision=precision)
        assert variant.accuracy().non_finite == 0
        for delegate in ("xnnpack", "gpu", "metal", "nnapi"):
            before, after = (predict(graph, delegate) for graph in (read_graph(source.model), variant.graph))
            assert {node.op for node in after.left_on_cpu} <= {node.op for node in before.left_on_cpu}, delegate


@pytest.mark.parametrize("name", ["mnist_lstm_stateful", "movie_review_text"])
def test_recurrent_and_text_models_shrink_without_samples(prepare, test_data, name):
    source = prepare(test_data / f"models/{name}.tflite")
    for precision in ("fp16", "dynamic"):
        variant = Variant(source, precision=precision)
        assert variant.accuracy().status == "passed"
        assert variant.artifact.bytes < 0.65 * source.model.stat().st_size


@pytest.mark.parametrize(
    ("name", "precision"),
    [("kws_dscnn_hybrid", "dynamic"), ("mobilenet_v1_025_uint8", "int8"), ("lyra_encoder_stateful", "int8")],
)
def test_a_quantized_source_reports_its_true_precision(prepare, test_data, name, precision):
    source = prepare(test_data / f"models/{name}.tflite")
    assert Variant(source, precision="fp32").artifact.precision == precision
    assert Variant(source, precision="fp16").artifact.status == "skipped"


CONVERT = """
import sys, pathlib, keras, numpy as np, tensorflow as tf
from keras import layers
x = image = keras.Input((8, 8, 3), batch_size=1)
x = layers.DepthwiseConv2D(3, padding="same", dilation_rate=2)(layers.Conv2D(8, 1, activation="tanh")(x))
x = layers.Concatenate()([x * layers.Activation("sigmoid")(x), x + layers.LeakyReLU()(x) - image[..., :1]])
x = layers.Conv2DTranspose(4, 2, 2)(layers.AveragePooling2D(2)(layers.ZeroPadding2D()(x)))
x = layers.Permute((2, 1, 3))(layers.MaxPooling2D()(layers.UpSampling2D(interpolation="bilinear")(x)))
model = keras.Model(image, layers.Dense(3, "softmax")(layers.GlobalAveragePooling2D()(x)))
converter = tf.lite.TFLiteConverter.from_keras_model(model)
pathlib.Path(sys.argv[1]).write_bytes(converter.convert())
converter.optimizations = [tf.lite.Optimize.DEFAULT]
converter.representative_dataset = lambda: [[np.linspace(-1, 1, 192, dtype="float32").reshape(1, 8, 8, 3)]]
pathlib.Path(sys.argv[2]).write_bytes(converter.convert())
"""


def test_op_versions_are_those_that_tensorflows_converter_writes(make_source, tmp_path):
    floats, theirs = tmp_path / "float.tflite", tmp_path / "int8.tflite"
    subprocess.run([sys.executable, "-c", CONVERT, floats, theirs], check=True, capture_output=True)
    ours = Variant(make_source(floats.read_bytes()), precision="int8", all_integer=True)
    versions = [
        {(node.op, node.version) for node in graph.subgraph().nodes} for graph in (ours.graph, read_graph(theirs))
    ]
    assert len(versions[1]) > 15
    assert versions[0] == versions[1]
    assert ours.artifact.min_runtime == read_graph(theirs).min_runtime
