"""Runs many files on another release of the runtime, in one child process. A crash is that one job's answer."""

import pickle
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

CHILD = Path(__file__).with_name("release_child.py")


class Job(NamedTuple):
    model: Path
    rows: list  # each maps the inputs' names to arrays, in the types that the file takes
    xnnpack: bool = True
    signature: str | None = None  # None stands for the file's first signature
    threads: int | None = None
    generation: dict | None = None  # with a generator's record, each row's answer is the `tokens` of its whole text


def run_jobs(python, jobs, env=None):
    """Returns for each job either its raw outputs for each row, or a sentence that says how it failed.

    `python` is the command, as a list, that starts a Python in which the release is installed.
    """
    plain = [{**job._asdict(), "model": str(job.model), "rows": list(map(_as_bytes, job.rows))} for job in jobs]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "jobs.pickle").write_bytes(pickle.dumps(plain))
        # Without -P, the modules beside the child would hide any library that has the same name.
        child = subprocess.run([*python, "-P", CHILD, folder], env=env, capture_output=True, check=False)
        assert child.returncode == 0, child.stderr.decode(errors="replace")[-2000:]
        answers = pickle.loads(Path(folder, "answers.pickle").read_bytes())
    return [answer if isinstance(answer, str) else list(map(_as_arrays, answer)) for answer in answers]


def _as_bytes(row):
    """Arrays travel as bytes, because NumPy 1 cannot read the pickles of NumPy 2."""
    return {name: (array.dtype.str, array.shape, array.tobytes()) for name, array in row.items()}


def _as_arrays(row):
    return {name: np.frombuffer(data, dtype).reshape(shape) for name, (dtype, shape, data) in row.items()}
