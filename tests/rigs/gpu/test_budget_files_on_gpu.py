"""The forms that the search for a size budget makes, on LiteRT's real GPU accelerator."""

import numpy as np
import pytest

from litepick.backends.predict import predict
from litepick.records.candidate import Candidate
from litepick.targets.litert.bench import LiteRtBench
from litepick.targets.lock import FOLDER_VARIABLE
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from tests.support.budget_nets import files_of_every_form
from tests.support.graphs import SIGNATURE
from tests.support.measuring import hand_over
from tests.support.sources import random_rows

pytestmark = [pytest.mark.rig, pytest.mark.usefixtures("in_process")]


def test_it_takes_what_is_predicted_and_gives_the_cpus_answers(tmp_path, monkeypatch):
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path / "locks"))
    bench, problems = LiteRtBench("software"), []
    assert bench.open().software_gpu
    candidate = Candidate(variant="fp32", delegate="gpu", options={"allow_fp16": False, "threads": 1})
    try:
        # LiteRT's Python API cannot pass int64 inputs.
        for name, file in files_of_every_form(tmp_path, ids="int32").items():
            predicted, rows = predict(read_graph(file), "gpu", compiled_model=True), random_rows(file, 1)
            (folder := tmp_path / "jobs" / name).mkdir(parents=True)
            proof = bench.prove(hand_over(folder, {"fp32": file}, rows).job(candidate))
            expected = Session(file, SIGNATURE).run(rows[0])["y"]
            error = np.abs(proof.outputs[0]["y"] - expected).max() / np.ptp(expected)
            if error > 0.04 or proof.coverage.delegated != predicted.delegated:
                problems.append(
                    f"{name}: off by {error:.1%}, with {proof.coverage.delegated} nodes of {predicted.delegated}"
                )
    finally:
        bench.close()
    assert not problems
