"""The nodes that turn a waveform into the spectrogram that a model takes."""

import json

import numpy as np
import pytest

from litepick.backends.predict import predict
from litepick.config.model import ModelSettings
from litepick.config.settings import validate
from litepick.core.errors import ConfigError, ModelError, SampleError
from litepick.records.card import ModelCard
from litepick.records.rows import Rows
from litepick.records.sound import Sound
from litepick.sources import tflite
from litepick.sources.extensions.spectrogram import add_spectrogram
from litepick.sources.origin import locate
from litepick.tflite.half_precision import assess_half_precision
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from litepick.tflite.spectrum import spectrogram_nodes
from litepick.variants.quantize import build
from tests.support import spectrograms
from tests.support.graphs import SIGNATURE, Net
from tests.support.sounds import RATE, convert_with_sound, tone_folders
from tests.support.sources import source_folder
from tests.support.spectrograms import EXTRACTORS, LIBROSA, TF_SIGNAL, TORCHAUDIO, clip
from tests.support.variants import InProcessWorker, Variant

RECORDED = np.load(spectrograms.RECORDED)
LENGTH = len(clip())
CALLS = {name: {"library": "torchaudio", **calls} for name, calls in TORCHAUDIO.items()}
CALLS |= {name: {"library": "librosa", **calls} for name, calls in LIBROSA.items()}
MFCC = {"library": "tf.signal", **TF_SIGNAL["tf mfcc"]}
LOG_MEL = {"library": "librosa", "melspectrogram": {"sr": 16000, "n_fft": 512, "hop_length": 160, "n_mels": 40}}
LOG_MEL |= {"power_to_db": None}


def passing_on(shape, dtype="float32", quantization=None):
    net = Net()
    x = net.input("features", shape, dtype, quantization)
    return net.output(
        "y", net.op("DEQUANTIZE", [x], dtype="float32") if quantization else net.op("NEG", [net.op("NEG", [x])])
    )


def extended(net, folder, spectrogram=None, extractor=None):
    net.write(folder / "inner.tflite")
    settings = validate(ModelSettings, {"path": str(folder / "inner.tflite"), "spectrogram": spectrogram})
    # A stage reads its settings back from JSON.
    settings = ModelSettings(**settings.model_dump(mode="json"))
    inner = tflite.load(locate(settings, folder), settings, folder)
    inner.card = ModelCard(feature_extractor=extractor)
    return add_spectrogram(inner, settings)


def written(model, folder, shape):
    model.write_float([model.inputs[0].model_copy(update={"shape": list(shape)})], folder, folder / "model.tflite")
    return folder / "model.tflite"


def assert_both_give(model, folder, waveforms, expected, tolerance=1e-4):
    row = {"waveform": waveforms}
    for outputs in (Session(written(model, folder, waveforms.shape), SIGNATURE).run(row), model.run(row)):
        np.testing.assert_allclose(outputs["y"], expected, rtol=0, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("name", CALLS)
def test_the_graph_and_the_reference_give_what_the_library_gives(tmp_path, name):
    expected = RECORDED[name][None, None]
    model = extended(
        passing_on(expected.shape), tmp_path, CALLS[name] | {"length": LENGTH, "layout": "frequency_first"}
    )
    assert_both_give(model, tmp_path, clip()[None], expected)


@pytest.mark.parametrize("name", TF_SIGNAL)
def test_the_graph_and_the_reference_give_what_tf_signal_gives(tensorflow, tmp_path, name):
    expected = tensorflow.call(spectrograms.tf_signal_result, name)[..., None]
    calls = {"library": "tf.signal", "length": LENGTH, **TF_SIGNAL[name]}
    assert_both_give(extended(passing_on(expected.shape), tmp_path, calls), tmp_path, clip()[None], expected)


@pytest.mark.parametrize(
    ("name", "function"),
    [("scipy.signal.windows.hann", np.hanning), ("np.hanning", np.hanning), ("numpy.hamming", np.hamming)],
)
def test_librosa_calls_a_window_that_is_given_as_a_function(tmp_path, name, function):
    expected = np.abs(np.fft.rfft(clip().reshape(1, -1, 100) * function(100)))
    stft = {"n_fft": 100, "hop_length": 100, "center": False, "window": name}
    model = extended(passing_on(expected.shape), tmp_path, {"library": "librosa", "stft": stft, "power": 1})
    assert_both_give(model, tmp_path, clip()[None], expected)


@pytest.mark.parametrize("name", EXTRACTORS)
def test_the_graph_and_the_reference_give_what_the_extractor_gives(tmp_path, name):
    expected, settings = RECORDED[name][None], json.loads(str(RECORDED[f"{name} settings"]))
    model = extended(passing_on(expected.shape if expected.ndim > 2 else [-1, -1]), tmp_path, extractor=settings)
    padded = np.pad(clip(), (0, max(model.inputs[0].shape[1] - LENGTH, 0)))
    assert_both_give(model, tmp_path, padded[None], expected, 2e-4)
    assert model.card.sound == Sound(rate=16000)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"feature_extractor_type": "ClapFeatureExtractor"}, "with ClapFeatureExtractor, which litepick cannot"),
        ({"feature_extractor_type": "WhisperFeatureExtractor", "dither": 0.1}, "adds random noise"),
    ],
)
def test_other_extractors_are_refused_by_name(tmp_path, settings, message):
    with pytest.raises(ModelError, match=message):
        extended(passing_on([1, 8, 8]), tmp_path, extractor=settings)


def test_each_clip_of_a_batch_is_scaled_by_its_own_figures(tmp_path):
    calls = CALLS["librosa htk"] | {"standardize": True, "normalize": {"mean": 1, "std": 2}}
    decibels = RECORDED["librosa htk"]
    expected = ((decibels - decibels.mean()) / decibels.std() - 1) / 2
    model = extended(passing_on([-1, 20, -1]), tmp_path, calls)
    assert model.inputs[0].shape == [-1, -1]
    assert_both_give(model, tmp_path, np.stack([clip(), clip() / 10]), np.stack([expected] * 2))


@pytest.mark.parametrize(("layout", "axes"), [("time_first", (1, 0)), ("frequency_first", (0, 1))])
def test_a_flattened_input_follows_the_stated_layout(tmp_path, layout, axes):
    expected = RECORDED["torch slaney"].transpose(axes).reshape(1, -1)
    model = extended(passing_on(expected.shape), tmp_path, CALLS["torch slaney"] | {"layout": layout})
    assert_both_give(model, tmp_path, clip()[None], expected)


def test_a_quantized_input_gets_the_spectrogram_at_its_own_scale(tmp_path):
    expected = RECORDED["librosa htk"][None]
    model = extended(
        passing_on(expected.shape, "int8", (0.2, 127)), tmp_path, CALLS["librosa htk"] | {"layout": "frequency_first"}
    )
    assert_both_give(model, tmp_path, clip()[None], expected, 0.101 / 50)


@pytest.mark.parametrize(
    ("calls", "shape", "length"),
    [
        (MFCC, [1, 49, 10, 1], 16000),
        ({"library": "tf.signal", **TF_SIGNAL["tf odd window"]}, [1, 124, 129], 16000),
        (CALLS["librosa defaults"], [1, 128, 130, 1], 66150),
    ],
)
def test_the_waveform_gets_the_roundest_length_that_fills_the_input(tmp_path, calls, shape, length):
    assert extended(passing_on(shape), tmp_path, calls).inputs[0].shape == [1, length]


@pytest.mark.parametrize(
    ("calls", "shape", "message"),
    [
        (MFCC, [1, 49, 13], "gives 10 values for each frame, which does not fit"),
        (MFCC, [1, 10, 10], "Set model.spectrogram.layout"),
        (MFCC, [1, 490], "Set model.spectrogram.layout"),
        (MFCC | {"layout": "frequency_first"}, [1, 49, 10], "does not fit"),
        (MFCC | {"length": 8000}, [1, 49, 10], "gives 24 frames for a length of 8000"),
        (MFCC | {"log": None}, [1, 49, 10], "the log of silence"),
        ({"mfcc": {}}, [1, 20, 44], "set `library`"),
        ({"library": "kaldi"}, [1, 20, 44], "cannot be 'kaldi'"),
        ({"library": "librosa"}, [1, 20, 44], "name exactly one of these calls"),
        ({"library": "librosa", "stft": {}}, [1, 1025, 44], "set `power`"),
        ({"library": "librosa", "mfcc": {}, "power_to_db": {}}, [1, 20, 44], "each take a logarithm"),
        ({"library": "librosa", "mfcc": {"sample_rate": 8000}}, [1, 20, 44], "no setting 'sample_rate'"),
    ],
)
def test_a_description_that_cannot_be_right_is_refused(tmp_path, calls, shape, message):
    with pytest.raises(ConfigError, match=message):
        extended(passing_on(shape), tmp_path, calls)


def test_a_spectrogram_on_which_the_source_guesses_is_refused(convert, tmp_path):
    """The model compares the bins of 1500 Hz and 500 Hz, which an FFT of another length puts elsewhere."""
    net, weights = Net(), np.zeros((2, 33), np.float32)
    weights[0, 12] = weights[1, 4] = 1
    mean = net.op("MEAN", [net.input("x", [1, -1, 33]), net.constant([1])], [1, 33])
    net.output(
        "scores", net.op("SOFTMAX", [net.op("FULLY_CONNECTED", [mean, net.constant(weights), None], [1, 2])], beta=1.0)
    )
    model, folder = net.write(tmp_path / "model.tflite"), tone_folders(tmp_path / "set")
    right = {"library": "torchaudio", "Spectrogram": {"n_fft": 64}}
    entry_point = convert_with_sound(model, folder, {"rate": RATE}, spectrogram=right)
    assert [(spec.name, spec.shape, spec.sound) for spec in entry_point.inputs] == [
        ("waveform", [1, 800], Sound(rate=RATE))
    ]
    wrong = {"library": "torchaudio", "MelSpectrogram": {"sample_rate": RATE, "n_mels": 33, "f_max": 800}}
    with pytest.raises(SampleError, match="little better than guessing"):
        convert_with_sound(model, folder, {}, spectrogram=wrong)


def keyword_model(folder):
    net = Net()
    hidden = net.conv(net.input("x", [1, 40, 13, 1]), 16, fused_activation_function="RELU", name="body")
    hidden = net.conv(hidden, 16, fused_activation_function="RELU")
    net.output("y", net.dense(net.reshape(hidden, [1, 40 * 13 * 16]), 4))
    rows = [{"waveform": np.roll(clip(), 50 * number)[None] / (1 + number)} for number in range(40)]
    return written(extended(net, folder, LOG_MEL), folder, (1, LENGTH)), rows


@pytest.mark.parametrize("compiled_model", [False, True])
def test_the_gpu_takes_the_spectrogram_whose_weights_are_small(tmp_path, compiled_model):
    graph = read_graph(keyword_model(tmp_path)[0])
    coverage = predict(graph, "gpu", compiled_model=compiled_model)
    assert (coverage.left_on_cpu, coverage.expected_to_fail) == ((), False)
    *transform, mel_filters = (node.input(1) for node in spectrogram_nodes(graph.subgraph()) if node.op == "CONV_2D")
    assert mel_filters.shape[0] == 40 and 4 * sum(matrix.size for matrix in transform) < 20_000


@pytest.mark.parametrize(
    "settings",
    [{"precision": name} for name in ("fp16", "dynamic", "int8", "int16")]
    + [{"precision": "int8", "integer_io": True}],
)
def test_variants_shrink_the_network_and_keep_the_spectrogram_in_float32(tmp_path, monkeypatch, settings):
    monkeypatch.setattr(build, "Worker", InProcessWorker)
    path, rows = keyword_model(tmp_path)
    variant = Variant(source_folder(tmp_path / "source", path.read_bytes(), rows), **settings)
    constants = [tensor for tensor in variant.graph.all_tensors() if tensor.is_constant and tensor.rank == 4]
    assert {tensor.dtype for tensor in constants if tensor.shape[1] == 1} == {"float32"}
    assert {tensor.dtype for tensor in constants if tensor.shape == (16, 3, 3, 16)} in ({"float16"}, {"int8"})


def test_a_spectrogram_is_not_safe_in_fp16_whatever_the_samples_show(tmp_path):
    path, rows = keyword_model(tmp_path)
    verdict = assess_half_precision(path, SIGNATURE, Rows.write(tmp_path / "rows", rows))
    assert not verdict.safe and "spectrogram" in verdict.detail


def test_a_network_that_adds_two_squares_has_no_spectrogram():
    net = Net()
    hidden = net.dense(net.input("x", [1, 8]), 64, fused_activation_function="RELU")
    net.output("y", net.op("ADD", [net.op("SQUARE", [net.dense(hidden, 64)]) for _ in range(2)]))
    assert spectrogram_nodes(read_graph(net.build()).subgraph()) == []


def sum_of_squares(net, parts):
    net.output("y", net.op("ADD", [net.op("SQUARE", [part]) for part in parts]))
    return spectrogram_nodes(read_graph(net.build()).subgraph())


@pytest.mark.parametrize("weights", ["float32", "float16"])
def test_dense_layers_with_a_bias_are_no_spectrogram_whatever_their_activation(weights):
    net = Net()
    hidden = net.op("SIN", [net.dense(net.input("x", [1, 8]), 64, weights=weights)])
    assert sum_of_squares(net, [net.dense(hidden, 64, weights=weights) for _ in range(2)]) == []


def test_the_strength_of_a_pictures_edges_is_no_spectrogram():
    net = Net()
    picture, no_bias = net.input("x", [1, 32, 32, 3]), net.constant([0.0])
    filters = [net.weights([1, 3, 3, 3]) for _ in range(2)]
    edges = [
        net.op("CONV_2D", [picture, kernel, no_bias], [1, 32, 32, 1], stride_w=1, stride_h=1) for kernel in filters
    ]
    assert sum_of_squares(net, edges) == []


def test_a_spectrogram_of_a_clipped_waveform_is_found():
    net = Net()
    frames = net.reshape(net.op("RELU_N1_TO_1", [net.input("x", [1, 256])]), [4, 64])
    parts = [net.op("FULLY_CONNECTED", [frames, net.weights([33, 64]), None], [4, 33]) for _ in range(2)]
    assert [node.op for node in sum_of_squares(net, parts)].count("FULLY_CONNECTED") == 2


@pytest.mark.slow
def test_core_ml_computes_the_same_spectrogram(convert, tmp_path):
    path, rows = keyword_model(tmp_path)
    np.savez(tmp_path / "rows.npz", waveform=np.concatenate([row["waveform"] for row in rows]))
    converted = convert(path, samples=tmp_path / "rows.npz")
    assert converted.coreml("mlpackage_fp32")["mlpackage_fp32"].status == "built"
    assert converted.coreml_error("mlpackage_fp32") < 1e-4
