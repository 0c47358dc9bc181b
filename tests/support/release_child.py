"""Runs .tflite files on the runtime that is installed for this Python, which needs nothing else but NumPy.

Usage: python release_child.py FOLDER. See other_releases.py, which writes the jobs there and reads the answers.
"""

import importlib.util
import os
import pickle
import signal
import sys
from pathlib import Path

import numpy as np

WITH_XNNPACK, BUILT_IN_KERNELS_ONLY = 1, 3  # the runtime's numbers for its op resolvers
SECONDS_PER_JOB = 300


def native_interpreter():
    """Loads the extension behind `Interpreter`. Importing all of TensorFlow would take longer than the jobs do."""
    if importlib.util.find_spec("ai_edge_litert"):
        return importlib.import_module("ai_edge_litert.interpreter")._interpreter_wrapper
    tensorflow = Path(importlib.util.find_spec("tensorflow").origin).parent
    sys.path.append(str(tensorflow / "lite/python/interpreter_wrapper"))
    return importlib.import_module("_pywrap_tensorflow_interpreter_wrapper")


def run_row(native, job, row):
    """The file is loaded for each row, so that every row starts from a fresh state."""
    resolver = WITH_XNNPACK if job["xnnpack"] else BUILT_IN_KERNELS_ONLY
    interpreter = native.CreateWrapperFromFile(job["model"], resolver, [], False, False)
    signatures = interpreter.GetSignatureDefs()
    key = job["signature"] or next(iter(signatures))
    inputs, outputs = signatures[key]["inputs"], signatures[key]["outputs"]
    subgraph = interpreter.GetSubgraphIndexFromSignature(key)
    for name, index in inputs.items():
        interpreter.ResizeInputTensor(index, np.array(row[name][1], np.int32), False, subgraph)
    interpreter.AllocateTensors(subgraph)
    for name, index in inputs.items():
        dtype, shape, data = row[name]
        interpreter.SetTensor(index, np.frombuffer(data, dtype).reshape(shape), subgraph)
    interpreter.Invoke(subgraph)
    arrays = {name: np.asarray(interpreter.GetTensor(index, subgraph)) for name, index in outputs.items()}
    return {name: (array.dtype.str, array.shape, array.tobytes()) for name, array in arrays.items()}


def run_until_a_failure(native, jobs, pipe):
    """Stops after a job that fails, because it may have damaged the memory that the next job would use."""
    for job in jobs:
        signal.alarm(SECONDS_PER_JOB)
        try:
            answer = [run_row(native, job, row) for row in job["rows"]]
        except (RuntimeError, ValueError) as error:
            answer = f"it fails: {error}"
        pickle.dump(answer, pipe)
        pipe.flush()
        if isinstance(answer, str):
            return


def run_in_a_fork(native, jobs):
    """Returns the answers to the first jobs, up to and including the first one that fails or crashes."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        run_until_a_failure(native, jobs, os.fdopen(writing, "wb"))
        os._exit(0)
    os.close(writing)
    answers = []
    with os.fdopen(reading, "rb") as pipe:
        while pipe.peek(1):
            answers.append(pickle.load(pipe))
    if code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
        answers.append(f"it crashes with {signal.Signals(-code).name if code < 0 else f'exit code {code}'}")
    return answers


def main(folder):
    native = native_interpreter()
    jobs = pickle.loads((folder / "jobs.pickle").read_bytes())
    answers = []
    while len(answers) < len(jobs):
        new = run_in_a_fork(native, jobs[len(answers) :])
        # An earlier job may be to blame for a crash, so only the crash of a process's first job counts.
        is_doubtful = len(new) > 1 and isinstance(new[-1], str) and new[-1].startswith("it crashes")
        answers += new[:-1] if is_doubtful else new
    (folder / "answers.pickle").write_bytes(pickle.dumps(answers))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
