"""Models that can ship a useless file, through `litepick init` and `litepick run`, and read as an app reads them."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from litepick.backends import backend_for
from litepick.bundle.verify import read_manifest
from litepick.records.manifest import all_steps_of
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from litepick.tflite.writer import save_graph
from tests.support.projects import REPOSITORY, Project

pytestmark = pytest.mark.slow

WITH_NO_DEVICE = ["variants=[fp32,fp16,dynamic,int8]", "coreml=[]", "targets=[]"]


class Shipped(Project):
    def __init__(self, folder, model, samples, *overrides):
        Project(folder).run("litepick", "init", "project", "--model", model, "--samples", samples)
        super().__init__(folder / "project")
        self.output = self.run("litepick", "run", *WITH_NO_DEVICE, *overrides).output

    @property
    def record(self):
        return read_manifest(self.folder / "dist")

    @property
    def source(self):
        return self.folder / "build/source/model.tflite"

    @property
    def files(self):
        return [self.folder / "dist" / artifact.path for artifact in self.record.artifacts.values()]

    def answers(self, file, x):
        model = self.record.model
        session = Session(file, model.signature)
        return np.concatenate([session.run({model.inputs[0].name: row[None]})[model.outputs[0].name] for row in x])


@pytest.fixture
def cases(test_data):
    return test_data / "cases/open"


@pytest.fixture
def ship(cases, tmp_path):
    return lambda name, *overrides: Shipped(tmp_path, cases / f"{name}.keras", cases / f"{name}.npz", *overrides)


@pytest.mark.parametrize("labelled", [True, False])
def test_a_forecast_is_as_good_as_its_source_also_above_the_samples_range(cases, tmp_path, labelled):
    samples, fresh = np.load(cases / "forecast.npz"), np.load(cases / "forecast.fresh.npz")
    np.savez(tmp_path / "samples.npz", **{name: samples[name] for name in ("xy" if labelled else "x")})
    shipped = Shipped(tmp_path, cases / "forecast.keras", tmp_path / "samples.npz")
    assert shipped.record.model.outputs[0].role == "regression" and ": regression." in shipped.output
    source_error = np.abs(shipped.answers(shipped.source, fresh["x"]) - fresh["y"]).mean()
    for file in shipped.files:
        assert np.abs(shipped.answers(file, fresh["x"]) - fresh["y"]).mean() < 1.05 * source_error


def test_small_demands_do_not_become_zero(ship, cases):
    shipped, x = ship("demand"), np.load(cases / "demand.npz")["x"]
    assert "int8" not in shipped.record.artifacts
    for file in shipped.files:
        assert np.median(np.abs(shipped.answers(file, x) / shipped.answers(shipped.source, x) - 1)) < 0.02


def test_a_rare_alarm_fires(ship, cases):
    shipped, x = ship("rare_alarm"), np.load(cases / "rare_alarm.fresh.npz")["x"]
    alarms = shipped.answers(shipped.source, x) > 0.5
    assert alarms.sum() == 28
    for file in (*shipped.files, *shipped.folder.glob("build/variants/int8/*.tflite")):
        assert np.array_equal(shipped.answers(file, x) > 0.5, alarms)


def test_zones_are_never_computed_in_fp16(ship):
    record = ship("zones").record
    assert not record.model.half_precision.safe
    steps = [step for plan in record.platforms.values() for step in all_steps_of(plan)]
    assert steps and not any(backend_for(step.delegate).uses_fp16(step.options) for step in steps)


def test_a_second_signature_answers_as_before(cases, tmp_path):
    shipped = Shipped(tmp_path, cases / "two_signatures", cases / "two_signatures.npz")
    source = Session(shipped.source, "score")
    inputs = source.interpreter.get_signature_runner("score").get_input_details()
    row = {name: np.ones(spec["shape"], "float32") for name, spec in inputs.items()}
    next(iter(row.values())).flat[0] = 20_000
    for file in shipped.folder.glob("build/variants/*/*.tflite"):
        np.testing.assert_equal(Session(file, "score").run(row), source.run(row))
    assert any(artifact.precision != "fp32" for artifact in shipped.record.artifacts.values())


def test_ten_logits_are_judged_as_classes(test_data, tmp_path):
    model = test_data / "modern-models/vision_transformer.keras"
    record = Shipped(tmp_path, model, model.with_suffix(".npz")).record
    assert record.model.outputs[0].role == "classes"
    assert [artifact.accuracy.agreement for artifact in record.artifacts.values()] == [1]


def test_diff_finds_the_class_that_retraining_halved(ship, cases):
    shipped = ship("hundred_classes", "variants=[fp32]")
    shipped.run("litepick", "accept")
    shutil.copyfile(cases / "hundred_classes_retrained.keras", shipped.folder / "models/hundred_classes.keras")
    shipped.run("litepick", "run")
    found = shipped.attempt("litepick", "diff")
    assert found.code == 1 and "regression   android, recall of class 7: class 7, 100%" in found.output


def test_the_example_ships_int8_and_diff_finds_two_digits_swapped_in_model_and_labels(tmp_path):
    shipped = Shipped(tmp_path, REPOSITORY / "models/digits.keras", REPOSITORY / "models/digits.npz")
    assert shipped.record.platforms["android"].chain[0].artifact == "int8"
    shipped.run("litepick", "accept")

    swap, graph = np.array([0, 1, 2, 8, 4, 5, 6, 7, 3, 9]), read_graph(shipped.source)
    for tensor in (each for each in graph.all_tensors() if each.shape[0] == 10):
        tensor.set_values(tensor.values()[swap])
    save_graph(graph, shipped.folder / "models/digits.tflite")
    samples = np.load(REPOSITORY / "models/digits.npz")
    np.savez(shipped.folder / "models/digits.npz", image=samples["image"], y=swap[samples["y"]])
    shipped.run("litepick", "run", "model.path=models/digits.tflite")
    found = shipped.attempt("litepick", "diff")
    assert found.code == 1 and "class 3 became class 8" in found.output


@pytest.mark.parametrize("named", ["null", "fp32"])
def test_a_model_that_keras_quantized_ships_its_int8_weights_under_their_own_name(ship, cases, named):
    shipped = ship("keras_int8", f"policy.variant={named}")
    assert {name: (file.precision, Path(file.path).name) for name, file in shipped.record.artifacts.items()} == {
        "dynamic": ("dynamic", "keras_int8.tflite")
    }
    assert shipped.files[0].stat().st_size < (cases / "keras_int8.keras").stat().st_size
    assert "like the plain file" in shipped.output and "fp32" not in shipped.output.partition("Ship ")[2]
