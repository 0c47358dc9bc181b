"""Models rebuilt from public reports, each of which the stock converter refuses or gets wrong."""

import numpy as np
import pytest

from litepick.records.rows import Rows
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from tests.support.awkward_models import convert_as_stock

pytestmark = pytest.mark.slow


@pytest.fixture
def case(convert, test_data):
    folder = test_data / "cases"
    return lambda model, samples, **settings: convert(folder / model, samples=folder / f"{samples}.npz", **settings)


@pytest.mark.parametrize(
    ("model", "name", "tolerance"),
    [
        ("qat_savedmodel", "qat", 0.03),
        ("transfer.h5", "transfer", 1e-5),
        ("tabular.keras", "tabular", 1e-5),
        ("l2all_sm", "l2all", 1e-5),
    ],
)
def test_the_file_gives_the_outputs_that_its_author_recorded(case, test_data, model, name, tolerance):
    result = case(model, name)
    samples = np.load(test_data / "cases" / f"{name}.npz")
    (expected,) = np.load(test_data / "cases" / f"{name}.expected.npz").values()
    session = Session(result.folder.model, result.entry_point.signature)
    columns = {spec.name: samples[spec.name if spec.name in samples else "x"] for spec in result.entry_point.inputs}
    for place, wanted in enumerate(expected):
        (found,) = session.run({key: values[[place]] for key, values in columns.items()}).values()
        np.testing.assert_allclose(found.ravel(), wanted.ravel(), atol=tolerance)
    assert (result.entry_point.conversion_fault, result.entry_point.stateful) == (None, False)


def test_a_quantization_aware_model_has_the_stock_converters_int8_layers_and_no_others(case, tensorflow, test_data):
    def layers(model):
        nodes = read_graph(model).subgraph().nodes
        return [(node.op, node.output.dtype, [tensor.quantization for tensor in node.inputs]) for node in nodes]

    stock = layers(tensorflow.call(convert_as_stock, test_data / "cases/qat_savedmodel"))
    # Its batch is open, so it also works out a shape, in int32.
    assert layers(case("qat_savedmodel", "qat").folder.model) == [layer for layer in stock if layer[1] != "int32"]


@pytest.mark.parametrize(
    ("model", "samples"),
    [
        ("detector_plain", "detector"),
        ("detector_combined", "detector"),
        ("mixed_sm", "mixed"),
        ("pool3d.keras", "pool3d"),
    ],
)
def test_built_in_ops_give_the_sources_outputs(case, model, samples):
    result = case(model, samples)
    session = Session(result.folder.model, result.entry_point.signature)
    for row, expected in zip(Rows(result.entry_folder.evaluation), Rows(result.entry_folder.reference), strict=True):
        for name, found in session.run(row).items():
            np.testing.assert_allclose(found, expected[name], atol=1e-5)


def test_both_signatures_ship(case):
    result = case("twosig_sm", "twosig", signature="encode")
    assert list(read_graph(result.folder.model).signatures) == ["encode", "decode"]
