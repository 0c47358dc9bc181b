"""Self-checks of published models, against kernels that took no part in working them out."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from litepick.bundle.loaders.python.self_check import self_check_miss
from litepick.bundle.self_check.build import work_out_self_checks
from litepick.config.model import ModelSettings
from litepick.config.samples import SampleSettings
from litepick.core.layout import SourceFolder
from litepick.records.artifact import Artifact
from litepick.records.check import CheckedVariant
from litepick.records.prepared import PreparedSource
from litepick.stages.convert import prepare_source
from litepick.tflite.session import dequantize, quantize

pytestmark = pytest.mark.slow

RANGES = {
    "resnet8_cifar10_float": (0, 255),
    "resnet8_cifar10_int8": None,
    "kws_dscnn_hybrid": (-123, 26),
    "mobilenet_v1_025_float": None,
    "mobilenet_v1_025_uint8": None,
    "ssd_mobilenet_v1_uint8": None,
    "face_detection_fp16": None,
    "movie_review_text": None,
    "mnist_lstm_stateful": None,
    "lyra_encoder_stateful": (-1, 1),
}


def on_reference_kernels(model, signature):
    def run(row):
        interpreter = Interpreter(str(model), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
        runner = interpreter.get_signature_runner(signature)
        inputs, outputs = runner.get_input_details(), runner.get_output_details()
        found = runner(**{name: quantize(row[name], s["dtype"], *s["quantization"]) for name, s in inputs.items()})
        return {name: dequantize(found[name], *spec["quantization"]) for name, spec in outputs.items()}

    return run


@pytest.mark.parametrize("name", RANGES)
def test_passes_other_kernels_and_catches_broken_ones(test_data, tmp_path, name):
    folder = SourceFolder(tmp_path / "source")
    model = ModelSettings(path=str(test_data / "models" / f"{name}.tflite"))
    source = prepare_source(model, SampleSettings(range=RANGES[name], evaluation_rows=4, calibration_rows=0), folder)
    artifact = Artifact(name=name, format="tflite", status="built", inputs=source.main_entry_point.inputs)
    found = work_out_self_checks(
        {name: CheckedVariant(artifact=artifact, path=str(folder.model))},
        [],
        PreparedSource(source, folder),
        source.main_entry_point,
    )
    assert found.warnings == []

    def passes(run):
        inputs = [spec.model_dump() for spec in source.main_entry_point.inputs]
        return not any(self_check_miss(case.model_dump(), inputs, run) for case in found.cases[name])

    honest, answers = on_reference_kernels(folder.model, source.main_entry_point.signature), []
    assert passes(lambda row: answers.append(honest(row)) or answers[-1])
    random = np.random.default_rng(0)
    for stuck in answers:
        assert not passes(lambda _, stuck=stuck: stuck)
    for spoil in (np.zeros_like, lambda values: random.uniform(values.min(), values.max(), values.shape)):
        broken = iter([{key: spoil(values) for key, values in answer.items()} for answer in answers])
        assert not passes(lambda _, broken=broken: next(broken))
