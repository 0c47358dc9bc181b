"""Makes a second Core ML file, which Vision and Xcode's preview can use.

It takes pictures, and gives a label if the model is a classifier.
"""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special

from litepick.accuracy.deviation import deviation
from litepick.config.coreml import CoreMlSettings
from litepick.core.errors import ModelError
from litepick.core.files import sha256, size_in_bytes
from litepick.core.layout import EntryPointFolder
from litepick.core.names import distinct
from litepick.core.wording import percent
from litepick.records.prepared import PreparedSource
from litepick.records.rows import Array, Row, Rows
from litepick.records.source import EntryPoint, Image, TensorSpec
from litepick.records.vision import VisionModel
from litepick.tflite.reader import read_graph
from litepick.tflite.session import dequantize, quantize
from litepick.variants.coreml import converter, files
from litepick.variants.coreml.evaluate import load_runner
from litepick.variants.coreml.library import ct
from litepick.variants.coreml.saved import Saved, real_values, run_as_source
from litepick.variants.coreml.translate.reductions import softmax
from litepick.variants.coreml.translate.shapes import concatenate, crop
from litepick.variants.coreml.translate.values import Value, unary
from litepick.variants.parents import Parent

# The names that coremltools gives a classifier's outputs.
LABEL, PROBABILITIES = "classLabel", "classLabel_probs"
_COLORS = {"rgb": ct.colorlayout.RGB, "bgr": ct.colorlayout.BGR, "grey": ct.colorlayout.GRAYSCALE}
_ROWS_TO_CHECK = 4
# The largest errors allowed, relative to an output's norm. The second is for a model with rounded activations, where a
# last-bit difference in scaling the pixels can change how a value is rounded.
_MAX_ERROR, _MAX_ROUNDED_ERROR = 1e-3, 0.05


def make(
    settings: CoreMlSettings,
    parent: Parent,
    prepared: PreparedSource,
    entry_point: EntryPoint,
    base_path: Path,
    saved: Saved,
    path: Path,
) -> VisionModel:
    """Saves the Vision model at `path`.

    Raises `ModelError` unless it gives the same answers on the same pictures as the variant's main file, at
    `base_path`.
    """
    folder = prepared.folder_of(entry_point)
    for spec in entry_point.inputs:
        if spec.image and (spec.image.channels not in _COLORS or np.prod(spec.shape) != np.prod(_shape(spec.image))):
            raise ModelError(f"{spec.name!r} is not one picture without alpha, which is all that Core ML takes")
    logits = _gives_logits(entry_point, folder)
    half = parent.half_precision.safe
    files.save(_convert(settings, parent, entry_point, logits), path, files.feature_names(entry_point))
    rounded = prepared.source.quantized or (half and settings.format == "mlpackage" and settings.weights != "fp32")
    _check(path, base_path, saved, entry_point, folder, logits, _MAX_ROUNDED_ERROR if rounded else _MAX_ERROR)
    answers = {"label": LABEL, "probabilities": PROBABILITIES} if entry_point.classifier else {}
    return VisionModel(path=path.name, sha256=sha256(path), bytes=size_in_bytes(path), **answers)


def _gives_logits(entry_point: EntryPoint, folder: EntryPointFolder) -> bool:
    classifier = entry_point.classifier
    if classifier is None:
        return False
    if classifier.scores != "per_label":
        return classifier.scores == "one_logit"
    return any(row[classifier.output].min() < 0 or row[classifier.output].max() > 1 for row in Rows(folder.reference))


def _shape(image: Image) -> tuple[int, int, int, int]:
    return 1, len(image.scaling()[0]), image.height, image.width


def _picture_shape(image: Image) -> tuple[int, int, int, int]:
    """Returns the shape of the Vision model's input.

    Vision can only crop the largest centred box. So where the model sees just a fraction of that box, the input is
    larger than the model's own, and the graph cuts off the margins.
    """
    batch, channels, height, width = _shape(image)
    return batch, channels, round(height / image.crop_fraction), round(width / image.crop_fraction)


def _margins(image: Image) -> list[tuple[int, int]]:
    """Returns the pixels that are cut off above and below, and then those to the left and the right."""
    extra = np.subtract(_picture_shape(image)[2:], (image.height, image.width)).tolist()
    return [(pixels // 2, pixels - pixels // 2) for pixels in extra]


def _labels(entry_point: EntryPoint) -> list[str]:
    """Returns the labels made distinct, because they become a dictionary's keys and ImageNet has `crane` twice."""
    return distinct(entry_point.labels or [])


def _convert(settings: CoreMlSettings, parent: Parent, entry_point: EntryPoint, logits: bool) -> Any:
    graph = read_graph(parent.model)
    # An ML program adds an op that makes the probabilities output from the scores. A neural network does not, so there
    # the scores must already have that name.
    scores_name = PROBABILITIES if settings.format == "mlmodel" else "litepick_scores"
    specs = {files.input_key(place): spec for place, spec in enumerate(entry_point.inputs)}
    inputs = {
        key: (_picture_shape(spec.image), "fp32") if spec.image else (tuple(spec.shape), converter.feature_type(spec))
        for key, spec in specs.items()
    }

    def body(features: list[Value]) -> dict[str, Value]:
        given = [
            _scaled(feature, spec, spec.image) if spec.image else feature
            for feature, spec in zip(features, entry_point.inputs, strict=True)
        ]
        outputs: dict[str, Value] = {}
        for place, (value, spec) in enumerate(
            zip(converter.run_graph(graph, entry_point, given), entry_point.outputs, strict=True)
        ):
            if entry_point.classifier and spec.name == entry_point.classifier.output:
                # A neural network takes its first output for the probabilities.
                outputs = {scores_name: _probabilities(converter.decoded(value, spec), logits), **outputs}
            else:
                outputs[files.output_key(place)] = value
        return outputs

    types = [
        ct.ImageType(key, _picture_shape(spec.image), color_layout=_COLORS[spec.image.channels])
        if spec.image
        else ct.TensorType(key, spec.shape or [1])
        for key, spec in specs.items()
    ]
    config = ct.ClassifierConfig(_labels(entry_point), LABEL, scores_name) if entry_point.classifier else None
    half = parent.half_precision.safe
    return converter.convert_program(inputs, body, settings, half=half, inputs=types, classifier_config=config)


def _scaled(pixels: Value, spec: TensorSpec, image: Image) -> Value:
    """Scales pixels to the model's input.

    It is done in the graph, since Core ML's own scaler has one gain for all channels.
    """
    gains, offsets = image.scaling()
    (top, _), (left, _) = _margins(image)
    if pixels.shape != _shape(image):
        pixels = crop(
            pixels, [*map(range, pixels.shape[:2]), range(top, top + image.height), range(left, left + image.width)]
        )
    values = pixels.transpose([0, 2, 3, 1])
    values = values * np.array(gains) if any(gain != 1 for gain in gains) else values
    values = values + np.array(offsets) if any(offsets) else values
    return converter.encoded(values if image.layout == "nhwc" else values.transpose([0, 3, 1, 2]), spec)


def _probabilities(scores: Value, logits: bool) -> Value:
    scores = scores.cast("fp32").reshape([1, -1])
    if scores.size > 1:
        return softmax(scores) if logits else scores
    second = unary("sigmoid", scores) if logits else scores
    return concatenate([second * -1 + 1, second], 1)


def _check(
    path: Path,
    base_path: Path,
    saved: Saved,
    entry_point: EntryPoint,
    folder: EntryPointFolder,
    logits: bool,
    limit: float,
) -> None:
    runner, base_runner = load_runner(path), load_runner(base_path)
    pairs: dict[str, list[tuple[Array, Array]]] = {spec.name: [] for spec in entry_point.outputs}
    for row in islice(Rows(folder.evaluation), _ROWS_TO_CHECK):
        tensors, features = _as_pictures(row, entry_point, saved.inputs)
        expected, outputs = run_as_source(base_runner, saved, entry_point, tensors), runner.run(features)
        for spec, feature in zip(entry_point.outputs, saved.outputs, strict=True):
            if entry_point.classifier and spec.name == entry_point.classifier.output:
                given = np.array([outputs[PROBABILITIES][label] for label in _labels(entry_point)])
                pairs[spec.name].append((given, _expected_probabilities(expected[spec.name].ravel(), logits)))
            else:
                pairs[spec.name].append((real_values(outputs[feature.name], spec).ravel(), expected[spec.name].ravel()))
    for name, values in pairs.items():
        given, wanted = np.array(values, np.float64).swapaxes(0, 1)
        difference, magnitude, _ = deviation(given, wanted, "l2")
        error = difference / (magnitude or 1) if np.isfinite(wanted).all() else np.inf
        if error > limit:
            off = percent(error) if np.isfinite(error) else "more than any number"
            raise ModelError(f"its output {name!r} is off by {off} from that of {base_path.name}")


def _as_pictures(row: Row, entry_point: EntryPoint, features: Sequence[TensorSpec]) -> tuple[Row, Row]:
    """Rounds a sample's images to whole pixel values.

    Returns the result twice: as the source's tensors, and as the Vision model's features.
    """
    tensors, pictures = dict(row), {}
    for spec, feature in zip(entry_point.inputs, features, strict=True):
        if (image := spec.image) is None:
            pictures[feature.name] = np.asarray(row[spec.name], feature.dtype).reshape(feature.shape)
            continue
        scale, zero_point = (spec.quantization.scale, spec.quantization.zero_point) if spec.quantization else (0, 0)
        gains, offsets = (np.array(per_channel, np.float32) for per_channel in image.scaling())
        values, channels_first = dequantize(row[spec.name], scale, zero_point), image.layout == "nchw"
        values = (
            np.moveaxis(values.reshape(_shape(image)[1:]), 0, -1)
            if channels_first
            else values.reshape(image.height, image.width, -1)
        )
        pixels = np.round((values - offsets) / gains).clip(0, 255).astype(np.uint8)
        picture = np.pad(pixels, [*_margins(image), (0, 0)])
        pictures[feature.name] = picture[..., ::-1] if image.channels == "bgr" else picture
        values = pixels * gains + offsets
        tensors[spec.name] = quantize(
            np.moveaxis(values, -1, 0) if channels_first else values, spec.dtype, scale, zero_point
        )
    return tensors, pictures


def _expected_probabilities(scores: Array, logits: bool) -> Any:
    if scores.size > 1:
        return special.softmax(scores) if logits else scores
    second = special.expit(scores) if logits else scores
    return np.concatenate([1 - second, second])
