"""Holds releases.txt to the real releases, and shows that the rig sees each way in which a release can go wrong."""

import itertools

import numpy as np
import pytest

from litepick.config.runtime_names import tflite_version
from litepick.tflite import schema
from litepick.tflite.releases import first_release
from litepick.tflite.session import runtime_has
from litepick.tflite.tested_forms import TESTED_RELEASES
from litepick.tflite.writer import operator_code
from tests.support.graphs import Net, model_of, pack
from tests.support.other_releases import Job

pytestmark = pytest.mark.rig

IOS, ANDROID, _ = TESTED_RELEASES
MAX_OP_VERSION = 16


@pytest.mark.parametrize("release", [IOS, ANDROID])
def test_a_release_has_every_op_version_that_it_is_said_to_have(run_on, tmp_path, release):
    jobs = {}
    for op, version in itertools.product(schema.OPS.values(), range(1, MAX_OP_VERSION + 1)):
        if op != "CUSTOM" and first_release(op, version)[:2] <= tflite_version(release) and runtime_has(op, version):
            # A runtime looks up every op code of a file on loading, even one that no node uses.
            net = Net()
            model = model_of([net.output("y", net.op("NEG", [net.input("x", [1])]))])
            model.operatorCodes.append(operator_code(op, version))
            (file := tmp_path / f"{op}_{version}.tflite").write_bytes(pack(model))
            jobs[op, version] = Job(file, [{"x": np.ones(1, "float32")}], xnnpack=False)
    answers = dict(zip(jobs, run_on(release, jobs.values()), strict=True))
    assert ("FULLY_CONNECTED", 12) in answers
    assert [code for code, answer in answers.items() if isinstance(answer, str)] == []


def test_a_wrong_answer_a_crash_and_a_failure_of_xnnpack_alone_are_all_seen(run_on, tmp_path):
    # The quantizer leaves a table with a scale per row at version 1, so TensorFlow 2.17 loads it.
    lookup = Net()
    table = lookup.constant(np.ones((2, 4)), "int8", ([1.0, 3.0], 0))
    lookup.output("y", lookup.op("EMBEDDING_LOOKUP", [lookup.input("x", [1], "int32"), table], [1, 4], "float32"))
    comparison = Net()
    x = comparison.input("x", [2] * 5)
    comparison.output("y", comparison.op("GREATER", [x, comparison.constant(0.5)], dtype="bool"))
    one_unit = Net()
    one_unit.output("y", one_unit.dense(one_unit.input("x", [1, 64]), 1, weights="int8", keep_num_dims=False))
    jobs = [
        Job(lookup.write(tmp_path / "lookup.tflite"), [{"x": np.int32([1])}]),
        Job(comparison.write(tmp_path / "comparison.tflite"), [{"x": np.ones([2] * 5, "float32")}]),
        Job(one_unit.write(tmp_path / "one_unit.tflite"), [{"x": np.ones([1, 64], "float32")}]),
    ]
    looked_up, compared, on_xnnpack, on_plain_cpu = run_on(IOS, [*jobs, jobs[-1]._replace(xnnpack=False)])
    assert looked_up[0]["y"].shape == (1, 4) and not np.allclose(looked_up[0]["y"], 3)
    assert compared == "it crashes with SIGABRT"
    assert "TfLiteXNNPackDelegate" in on_xnnpack and on_plain_cpu[0]["y"].shape == (1, 1)
