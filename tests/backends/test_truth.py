"""Compares predictions with what the delegates' own code selected in TensorFlow Lite 2.14.1, and with real phones.

The rules follow LiteRT 1.4.1. Nothing that changed between the two releases affects these models, so every row must
match. These are the differences in 2.14.1:

- the GPU takes ADD and MUL between any ranks, and SELECT with a constant 2-D branch;
- it refuses SELECT with branches that are not float, MUL that broadcasts both inputs, and GATHER from int32;
- NNAPI refuses TRANSPOSE_CONV with a fused activation;
- the Core ML delegate has the same ops and version limits.
"""

import csv
from functools import cache

import pytest

from litepick.backends.predict import predict
from litepick.tflite.reader import read_graph

graph_of = cache(read_graph)


@pytest.fixture
def coverage(test_data):
    def of(model, delegate, api_level=None, **options):
        return predict(graph_of(test_data / "models" / f"{model}.tflite"), delegate, options, api_level=api_level)

    return of


def test_every_row_of_the_table(test_data, coverage):
    with (test_data / "facts" / "coverage-truth.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert rows
    for row in rows:
        predicted = coverage(row["model"].removesuffix(".tflite"), row["delegate"], int(row["api_level"] or 34))
        expected = tuple(int(row[column]) for column in ("counted_delegated", "counted_total", "partitions"))
        assert (predicted.delegated, predicted.total, predicted.partitions) == expected, list(row.values())[:3]


@pytest.mark.parametrize(
    ("model", "delegate", "nodes"),
    [
        ("movenet_lightning_int8", "gpu", (100, 157)),
        ("ssd_mobilenet_v1_uint8", "gpu", (63, 64)),
        ("ssd_mobilenet_v1_uint8", "metal", (63, 64)),
        ("mobilenet_v1_025_float", "metal", (29, 31)),
        ("mobilenet_v1_025_uint8", "xnnpack", (29, 31)),
    ],
)
def test_counts_published_from_phones(coverage, model, delegate, nodes):
    predicted = coverage(model, delegate)
    assert (predicted.delegated, predicted.total) == nodes


@pytest.mark.parametrize(
    ("model", "delegate", "api_level", "cause"),
    [
        ("face_detection_fp16", "nnapi", 27, "fp16 weights"),
        ("face_landmark_custom_ops", "nnapi", 27, "fp16 weights"),
        ("selfie_segmentation_fp16", "nnapi", 27, "fp16 weights"),
        ("selfie_segmentation_fp16", "nnapi", 29, "fp16 weights"),
        ("lyra_quantizer_multi_signature", "gpu", None, "rank-0"),
        ("lyra_encoder_stateful", "coreml", None, "which has none"),
        ("wiki40b_lm_flex", "coreml", None, "which has none"),
    ],
)
def test_selected_but_failing(coverage, model, delegate, api_level, cause):
    predicted = coverage(model, delegate, api_level)
    assert predicted.expected_to_fail
    assert any(cause in warning for warning in predicted.warnings)


def test_what_is_known_to_run_gets_no_warning(coverage):
    assert not coverage("face_detection_fp16", "nnapi", 27, max_partitions=0).warnings
    assert not coverage("selfie_segmentation_fp16", "nnapi", 30).expected_to_fail
    for model in ("movenet_lightning_int8", "ssd_mobilenet_v1_uint8", "face_detection_fp16", "deeplabv3_float"):
        assert not coverage(model, "gpu").warnings
