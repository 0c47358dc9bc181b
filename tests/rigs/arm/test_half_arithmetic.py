"""The host's check of fp16 arithmetic passes no file that fails the gate on a core that really adds in fp16."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from litepick.check.half_precision import judge_on_arm
from litepick.records.source import HalfPrecision
from litepick.tflite.session import Session
from litepick.variants.quantize.half_arithmetic import write_half_arithmetic_copy
from tests.support import half_nets
from tests.support.arm import ArmSession, instructions
from tests.support.convnets import convnet
from tests.support.entry_points import gate_of
from tests.support.graphs import SIGNATURE

pytestmark = pytest.mark.rig

# Each family's sizes reach from well within the gate's limits to well beyond them.
FAMILIES = {
    half_nets.positive_sum: [16, 64, 256, 1024, 2048, 4096, 16384],
    half_nets.positive_sums: [8, 32, 64, 256, 512, 1024, 4096],
    half_nets.offset_inputs: [0, 2, 4, 8, 32],
    half_nets.alternating_signs: [0, 1, 2, 8, 32],
    half_nets.overflowing_sum: [1000, 30000, 55000, 60000, 100000],
    half_nets.tiny_weights: [8, 10, 11, 12, 13, 15],
    half_nets.average_pool: [4, 8, 16, 32, 64],
    half_nets.attention: [16, 128, 512, 1024],
    half_nets.wide_convolution: [1, 4, 16, 64, 256],
}
ORDINARY = {
    half_nets.small_cnn: [1, 2, 4, 8],
    half_nets.transformer_block: [16, 32, 64],
    half_nets.spatial_mean: [4, 8, 16],
    half_nets.one_op: ["EXP", "SIN", "COS", "TANH", "LOGISTIC", "GELU", "RSQRT", "HARD_SWISH"],
}


def verdicts(file, gate):
    """Returns whether the file passes on the host, and whether it passes on the A76."""
    with ArmSession(file, gate.entry_point.signature, "a76") as session:
        on_a76 = gate.judge_model(session, "fp16")
    return judge_on_arm(file, "fp16", gate).status == "passed", on_a76.status == "passed"


@pytest.mark.parametrize("role", ["features", None], ids=["loose limits", "the limits of the role that is found"])
def test_no_seeded_model_passes_on_the_host_and_fails_on_the_a76(tmp_path, role):
    outcomes = {}
    for family, sizes in (FAMILIES | ORDINARY).items():
        for size in sizes:
            file, gate = half_nets.file_and_gate(tmp_path / f"{family.__name__}{size}", *family(size), role)
            outcomes[family.__name__, size] = verdicts(file, gate)
    counts = Counter(outcomes.values())
    passed, turned_away, bad = counts[True, True], counts[False, True], counts[False, False]
    print(f"{passed} good files pass, {turned_away} good files are turned away, and {bad} bad files fail.")
    assert [case for case, (on_host, on_a76) in outcomes.items() if on_host and not on_a76] == []
    for family in FAMILIES:
        assert not outcomes[family.__name__, FAMILIES[family][-1]][1], f"{family.__name__} never fails on the A76"
    assert passed >= (turned_away if role else 1)


def test_activations_that_overflow_fail_on_both(prepared, test_data, tmp_path):
    samples = dict(np.load(test_data / "hard-models/half_overflow.npz"))
    folder, _ = prepared(
        test_data / "hard-models/half_overflow.keras", **{key: rows[:48] for key, rows in samples.items()}
    )
    write_half_arithmetic_copy(folder.model, file := tmp_path / "half.tflite")
    gate = gate_of(folder)
    assert verdicts(file, gate) == (False, False)
    # The check of sums sees it too, without the help of the check for overflow.
    trusting = gate.entry_point.model_copy(update={"half_precision": HalfPrecision(safe=True, detail="")})
    assert judge_on_arm(file, "fp16", replace(gate, entry_point=trusting)).status == "failed"


@pytest.mark.parametrize(("cpu", "xnnpack"), [("a53", True), ("a76", False)])
def test_an_older_core_and_the_plain_kernels_ignore_the_entry(tmp_path, cpu, xnnpack):
    file, gate = half_nets.file_and_gate(tmp_path, *half_nets.positive_sums(4096))
    with ArmSession(file, SIGNATURE, cpu, xnnpack=xnnpack) as session:
        on_arm = session.run(gate.inputs[0])["y"]
    assert on_arm == pytest.approx(
        Session(tmp_path / "source/model.tflite", SIGNATURE).run(gate.inputs[0])["y"], rel=1e-4
    )


def test_the_entry_nearly_halves_the_instructions(tmp_path):
    (plain := tmp_path / "plain.tflite").write_bytes(convnet(16, 4))
    write_half_arithmetic_copy(plain, half := tmp_path / "half.tflite")
    assert instructions(half, SIGNATURE, "a76") < 0.6 * instructions(plain, SIGNATURE, "a76")
