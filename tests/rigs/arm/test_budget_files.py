"""The forms that the search for a size budget makes are right on ARM's kernels, which differ from those of x86."""

import numpy as np
import pytest

from litepick.tflite.session import Session
from tests.support.arm import CPUS, ArmSession
from tests.support.budget_nets import files_of_every_form
from tests.support.graphs import SIGNATURE
from tests.support.sources import random_rows

pytestmark = [pytest.mark.rig, pytest.mark.usefixtures("in_process")]


def test_each_core_gives_the_hosts_answers(tmp_path):
    for name, file in files_of_every_form(tmp_path).items():
        (row,) = random_rows(file, 1)
        expected = Session(file, SIGNATURE).run(row)["y"]
        for cpu in CPUS:
            for xnnpack in (True, False):
                with ArmSession(file, SIGNATURE, cpu, xnnpack=xnnpack) as session:
                    error = np.abs(session.run(row)["y"] - expected).max() / np.ptp(expected)
                assert error < 0.04, (name, cpu, xnnpack)
