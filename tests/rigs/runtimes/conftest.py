import os
import sys

import pytest

from litepick.tflite.tested_forms import TESTED_RELEASES
from tests.support.other_releases import run_jobs


@pytest.fixture(scope="session")
def run_on():
    """Gives a function that runs jobs on one of the tested releases, in a child process."""
    pythons = os.environ["TENSORFLOW_2_17_PYTHON"], os.environ["LITERT_1_4_PYTHON"], sys.executable
    python_of = dict(zip(TESTED_RELEASES, pythons, strict=True))
    # The C library fills all memory that it hands out, so that a kernel that writes nothing cannot pass with the
    # answer that an earlier job left there.
    env = {"MALLOC_PERTURB_": "85", "OPENBLAS_NUM_THREADS": "1"}
    return lambda release, jobs: run_jobs([python_of[release]], jobs, env)
