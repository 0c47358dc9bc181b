"""Published models, and models that trip the usual conversion."""

import numpy as np
import pytest

from litepick.backends.predict import predict
from litepick.core.errors import ModelError
from litepick.records.rows import Rows
from litepick.sources.missing_ops import require_ops
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from tests.support import source_models
from tests.support.converting import names

pytestmark = pytest.mark.slow
CLOSE = 1e-4


@pytest.fixture
def hard(convert, tensorflow, test_data):
    """Converts it, and holds both the reference and the .tflite to Keras's own outputs."""

    def run(name):
        path = test_data / "hard-models" / f"{name}.keras"
        result = convert(path, samples=path.with_suffix(".npz"))
        assert result.reference_error(tensorflow.call(source_models.as_keras_runs_it, path)) < CLOSE
        assert result.tflite_error() < CLOSE
        return result

    return run


def test_swapped_inputs_are_fed_by_name(hard):
    result = hard("swapped_inputs")
    pixels, gains = result.entry_point.inputs
    assert (pixels.name, pixels.index, gains.name, gains.index) == ("pixels", 0, "gains", 1)
    assert pixels.range[1] > 100 > gains.range[1]


def test_reordered_outputs_keep_their_names_and_order(hard):
    result = hard("reordered_outputs")
    expected = ["yaw", "depth", "age", "pose"]
    assert [(output.index, output.name) for output in result.entry_point.outputs] == list(enumerate(expected))
    assert names(read_graph(result.folder.model).subgraph().outputs) == expected
    assert names(result.coreml("mlmodel")["mlmodel"].outputs) == expected
    assert result.coreml_error("mlmodel") < CLOSE


def test_lstm_any_batch_needs_no_flex_and_no_loop(hard):
    result = hard("lstm_any_batch")
    assert (result.source.flex_ops, result.entry_point.stateful) == ([], False)
    assert "WHILE" not in result.ops


def test_upsample_any_batch_goes_to_the_gpu_whole(hard):
    result = hard("upsample_any_batch")
    assert not {"SHAPE", "PACK"} & result.ops
    assert predict(read_graph(result.folder.model), "gpu").share == 1


@pytest.mark.parametrize(
    "name",
    [
        "resnet8_cifar10.h5",
        "vww_mobilenet.h5",
        "kws_dscnn_savedmodel",
        "gesture_point_history.hdf5",
        "asl_keypoints.keras",
    ],
)
def test_published_sources_reach_tflite_and_core_ml(convert, test_data, name):
    result = convert(test_data / "models" / name)
    assert result.tflite_error() < CLOSE
    assert result.coreml("mlmodel")["mlmodel"].status == "built"
    assert result.coreml_error("mlmodel") < CLOSE


def test_the_conversion_agrees_with_the_publishers(convert, test_data):
    image = np.random.default_rng(0).uniform(0, 255, (1, 32, 32, 3))
    scores = []
    for name in ("resnet8_cifar10.h5", "resnet8_cifar10_float.tflite"):
        result = convert(test_data / "models" / name)
        session = Session(result.folder.model, result.entry_point.signature)
        scores += session.run({result.entry_point.inputs[0].name: image}).values()
    np.testing.assert_allclose(*scores, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "quantized", "stateful", "labels"),
    [
        ("deeplabv3_float", False, False, 21),
        ("face_detection_fp16", False, False, 0),
        ("kws_dscnn_hybrid", True, False, 0),
        ("lyra_encoder_stateful", True, True, 0),
        ("lyra_quantizer_multi_signature", False, False, 0),
        ("mnist_lstm_stateful", False, True, 0),
        ("mobilenet_v1_025_float", False, False, 1001),
        ("mobilenet_v1_025_uint8", True, False, 1001),
        ("movenet_lightning_int8", True, False, 0),
        ("movie_review_text", False, False, 0),
        ("resnet8_cifar10_int8", True, False, 0),
        ("selfie_segmentation_fp16", False, False, 1),
        ("ssd_mobilenet_v1_uint8", True, False, 90),
    ],
)
def test_published_tflite_files(convert, test_data, name, quantized, stateful, labels):
    path = test_data / "models" / f"{name}.tflite"
    result = convert(path)
    source = result.source
    assert (source.quantized, source.main_entry_point.stateful, len(source.main_entry_point.labels or [])) == (
        quantized,
        stateful,
        labels,
    )
    assert read_graph(result.folder.model).attachments == read_graph(path).attachments
    assert read_graph(result.folder.model).metadata == read_graph(path).metadata
    first = Rows(result.entry_folder.reference)[0]
    assert {output.name: output.shape for output in source.main_entry_point.outputs} == {
        k: list(v.shape) for k, v in first.items()
    }
    if name.startswith("ssd"):
        assert [output.shape for output in source.main_entry_point.outputs] == [[1, 10, 4], [1, 10], [1, 10], [1]]


@pytest.mark.parametrize(
    ("name", "ops"),
    [
        ("face_landmark_custom_ops", "Landmarks2TransformMatrix, TransformLandmarks, TransformTensorBilinear"),
        ("wiki40b_lm_flex", "FlexRaggedTensorToTensor, FlexSentencepieceOp, FlexSentencepieceTokenizeOp"),
    ],
)
def test_published_files_with_missing_ops(convert, test_data, name, ops):
    with pytest.raises(ModelError, match=ops):
        require_ops(test_data / "models" / f"{name}.tflite", name, allow_flex=False)
    # Linking Flex would not let a model that takes text ship, so that is said first.
    with pytest.raises(ModelError, match="takes text in 'input_25'" if "flex" in name else ops):
        convert(test_data / "models" / f"{name}.tflite")
