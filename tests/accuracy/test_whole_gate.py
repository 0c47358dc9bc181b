"""From a .tflite and its samples to the verdict on its int8 variant, for rare classes and for models with state."""

import numpy as np
import pytest

from litepick.config.accuracy import AccuracySettings
from litepick.core.errors import SampleError
from litepick.records.rows import Rows
from litepick.tflite.session import Session
from litepick.tflite.state import run_stream
from litepick.variants.quantize.calibration import calibrate
from litepick.variants.quantize.ranges import Ranges
from tests.support.entry_points import entry_folder, gate_of
from tests.support.graphs import SIGNATURE, Net, build_model
from tests.support.outputs import FAULTS, noise
from tests.support.sources import source_folder
from tests.support.variants import Variant, dense_with

pytestmark = pytest.mark.usefixtures("in_process")


def judged(variant):
    return gate_of(variant.source, variant.settings).judge_model(Session(variant.path, SIGNATURE))


def variable(net):
    handle = net.tensor([], "resource")
    net.node("VAR_HANDLE", [], [handle], shared_name="sum")
    return handle


def accumulator(signature=SIGNATURE, initialiser=1):
    """The nets of a model whose output is the sum of all its inputs so far."""
    main, setup = Net(signature), Net(None)
    setup.node("ASSIGN_VARIABLE", [variable(setup), setup.constant(np.zeros((1, 4), "float32"))], [])
    main.node("CALL_ONCE", [], [], init_subgraph_index=initialiser)
    handle = variable(main)
    total = main.op("ADD", [main.op("READ_VARIABLE", [handle], [1, 4], "float32"), main.input("x", [1, 4])])
    main.node("ASSIGN_VARIABLE", [handle, total], [])
    return [main.output("y", dense_with(main, total, np.eye(4)[::-1])), setup]


def recurrent(state="state_in", next_state="state_out"):
    net = Net()
    x, before = net.input("x", [1, 4]), net.input(state, [1, 8])
    after = net.op("ADD", [dense_with(net, before, 0.95 * np.eye(8)), dense_with(net, x, noise(8, 4))])
    return net.output("y", dense_with(net, after, noise(2, 8, seed=1))).output(next_state, after)


def test_state_in_a_second_signature_is_reset_for_each_sample():
    plain = Net("first")
    plain.output("y", plain.op("RELU", [plain.input("x", [1, 4])]))
    session = Session(build_model([plain, *accumulator("second", initialiser=2)]), "second")
    ones = [{"x": np.ones((1, 4), "float32")}] * 3
    assert [session.run(row)["y"][0, 0] for row in ones] == [1, 1, 1]
    assert [row["y"][0, 0] for row in run_stream(session, ones, {})] == [1, 2, 3]


def test_logits_are_calibrated_only_as_far_as_a_softmax_can_tell(tmp_path):
    net = Net()
    logits = dense_with(net, net.input("x", [1, 2]), np.eye(2))
    net.output("y", net.op("SOFTMAX", [logits], beta=1.0))
    rows = [{"x": np.float32([values])} for values in ([900, 3], [900, 3], [-2, -700], [-2, -700])]
    source = source_folder(tmp_path / "s", net.build(), rows)
    low, high = Ranges.read(entry_folder(source).ranges).tensors[logits.index]
    assert (low, high) == pytest.approx((-700, 3 + 11 + np.log(2)))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["variable", "tensors"])
def test_a_model_with_state_is_calibrated_and_judged_over_a_stream(prepared, tmp_path, kind):
    arrays = {"x": np.sin(np.arange(600)[:, np.newaxis] / [4, 5, 6, 7], dtype="float32")}
    if kind == "variable":
        (model := tmp_path / "model.tflite").write_bytes(build_model(accumulator()))
        arrays["x"] = np.float32(np.tile([[1]] * 12 + [[0]] + [[-1]] * 12, (24, 4))) + noise(600, 4) / 100
    else:
        model, arrays["state_in"] = recurrent(), np.zeros((600, 8), "float32")
        arrays["state_in"][0] = 0.1
    folder, source = prepared(model, **arrays)
    assert (source.main_entry_point.samples.stream, source.main_entry_point.samples.state) == (
        True,
        {"state_in": "state_out"} if kind == "tensors" else {},
    )
    limits = AccuracySettings(max_regression_error=0.1)  # a state adds up the rounding of every step
    found = judged(Variant(folder, precision="int8", accuracy=limits))
    assert found.status == "passed" and found.detail.startswith("over a stream"), found.detail

    # Each row from a fresh state.
    calibrate(
        folder.model,
        SIGNATURE,
        Rows(entry_folder(folder).calibration),
        entry_folder(folder).ranges,
        pushed=Rows(entry_folder(folder).pushed_calibration),
    )
    found = judged(Variant(folder, precision="int8", accuracy=limits))
    assert found.status == "failed" and found.detail.startswith("over a stream"), found.detail


class WrongState:
    """The source, but for the state that it is given. A fresh state is all zeros, so only a stream shows the fault."""

    def __init__(self, folder, spoil):
        self.session, self.spoil = Session(folder.model, SIGNATURE), spoil

    def run(self, row, **options):
        return self.session.run(row | {"state_in": np.float32(self.spoil(row["state_in"]))}, **options)


@pytest.mark.parametrize("seed", range(3))
def test_over_a_stream_an_honest_file_passes_and_each_wrong_one_fails(prepared, seed):
    x = np.cumsum(noise(300, 4, seed=seed), axis=0) / 10
    state = {"state": {"state_in": "state_out"}}
    folder, _ = prepared(recurrent(), x=x, state_in=np.zeros((300, 8), "float32"), sampling=state)
    honest = gate_of(folder).judge_model(WrongState(folder, np.float16))
    assert honest.status == "passed", honest.detail
    for fault, spoil in FAULTS.items():
        wrong = WrongState(folder, lambda state, spoil=spoil: spoil(state).clip(-1000, 1000) if state.any() else state)
        found = gate_of(folder).judge_model(wrong)
        assert (found.status, found.detail.startswith("over a stream")) == ("failed", True), fault


@pytest.mark.slow
def test_state_that_names_no_tensor_is_refused(prepared):
    with pytest.raises(SampleError, match=r"samples\.state names 'state_oot', which is no output"):
        prepared(recurrent(), x=noise(9, 4), state_in=noise(9, 8), sampling={"state": {"state_in": "state_oot"}})


@pytest.mark.slow
def test_a_rare_class_that_only_the_models_answers_show_is_drawn_for_both_sides(prepared):
    """Its rows are ordinary in each feature, and differ only in their sum."""
    net, x = Net(), np.random.default_rng(0).uniform(-1, 1, (3000, 8)).astype("float32")
    x[x.sum(axis=1) > 3] *= -1
    x[100:112] = 0.7 + noise(12, 8) / 50
    net.output("y", net.op("LOGISTIC", [dense_with(net, net.input("x", [1, 8]), np.full((1, 8), 4), [-17])]))
    folder, source = prepared(net, x=x, sampling={"evaluation_rows": 100, "calibration_rows": 30})
    drawn = [
        sum(row["x"].sum() > 4 for row in Rows(side))
        for side in (entry_folder(folder).calibration, entry_folder(folder).evaluation)
    ]
    assert drawn == [4, 8]
    assert "class 1 (in 8)" in source.main_entry_point.samples.warnings[0]


@pytest.mark.slow
def test_the_search_keeps_in_float_the_layer_that_loses_a_rare_class(prepared):
    """A faint feature shares a scale with loud ones, and tells a class so rare that the whole set's figures pass."""
    x, rare = noise(2000, 16), np.arange(2000) < 12
    x[:, :3] += 8 * np.eye(3)[np.arange(2000) % 3]
    x[:, 3] = 8 * rare
    net, squash = Net(), np.where(np.arange(16) == 3, 1e-3, 1)
    hidden = dense_with(
        net, dense_with(net, net.input("x", [1, 16]), np.diag(squash)), np.diag(2 ** (squash < 1) / squash)
    )
    for _ in range(4):
        hidden = dense_with(net, hidden, np.eye(16))
    net.output("y", net.op("SOFTMAX", [dense_with(net, hidden, np.eye(4, 16))], beta=1.0))
    folder, _ = prepared(net, x=x)
    int8 = {"precision": "int8", "dense_scales": "per_channel"}
    plain, mixed = judged(Variant(folder, **int8)), Variant(folder, "mixed", **int8, search=True)
    assert (plain.worst_class.index, plain.worst_class.verdict) == (3, "lost")
    assert (judged(mixed).status, judged(mixed).worst_class.recall) == ("passed", 1)
    assert mixed.artifact.integer_compute_share > 0.5


@pytest.mark.slow
@pytest.mark.parametrize("names", ["x y", "x"])
def test_falls_are_still_found_in_int8(prepared, test_data, names):
    samples = np.load(test_data / "cases/falls.npz")
    folder, source = prepared(test_data / "cases/falls.tflite", **{k: samples[k] for k in names.split()})
    session = Session(Variant(folder, precision="int8").path, source.main_entry_point.signature)
    outputs = [
        session.run({source.main_entry_point.inputs[0].name: x[np.newaxis]}) for x in samples["x"][samples["y"] == 5]
    ]
    assert [row[source.main_entry_point.outputs[0].name].argmax() for row in outputs] == [5] * 10
