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

SECONDS_PER_JOB = 300


def installed_runtime():
    """Returns the `Interpreter` and the `OpResolverType` of LiteRT, or else those of TensorFlow."""
    if importlib.util.find_spec("ai_edge_litert"):
        from ai_edge_litert.interpreter import Interpreter, OpResolverType

        return Interpreter, OpResolverType
    # Loading only the interpreter's extension would be quicker, but then it does not apply XNNPACK.
    import tensorflow as tf

    return tf.lite.Interpreter, tf.lite.experimental.OpResolverType


def run_row(runtime, job, row):
    """The file is loaded for each row, so that every row starts from a fresh state."""
    interpreter_class, resolvers = runtime
    kernels = resolvers.AUTO if job["xnnpack"] else resolvers.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = interpreter_class(job["model"], experimental_op_resolver_type=kernels, num_threads=job["threads"])
    interpreter.allocate_tensors()
    runner = interpreter.get_signature_runner(job["signature"] or next(iter(interpreter.get_signature_list())))
    inputs = {name: np.frombuffer(data, dtype).reshape(shape) for name, (dtype, shape, data) in row.items()}
    outputs = runner(**inputs)
    if job["generation"]:
        outputs = {"tokens": np.array(write_text(interpreter, inputs | outputs, job["generation"]))}
    return {name: (array.dtype.str, array.shape, array.tobytes()) for name, array in outputs.items()}


def write_text(interpreter, context, generation):
    """Returns the tokens after the prefix, with any end token. The context is given only in the first call."""
    decode = interpreter.get_signature_runner("decode")
    native, subgraph = interpreter._interpreter, decode._subgraph_index
    inputs = {name: details["index"] for name, details in decode.get_input_details().items()}
    native.AllocateTensors(subgraph)
    for name in generation["context"]:
        native.SetTensor(inputs[name], context[name], subgraph)
    token, tokens = np.zeros(1, np.int32), []
    for position in range(generation["prefix_length"] + generation["max_tokens"]):
        native.SetTensor(inputs["token"], token, subgraph)
        native.SetTensor(inputs["position"], np.array([position], np.int32), subgraph)
        native.Invoke(subgraph)
        token = native.GetTensor(decode.get_output_details()["next_token"]["index"], subgraph)
        if position >= generation["prefix_length"]:
            tokens.append(int(token[0]))
            if tokens[-1] in generation["end_tokens"]:
                break
    return tokens


def run_and_report(runtime, jobs, pipe):
    for job in jobs:
        signal.alarm(SECONDS_PER_JOB)
        try:
            answer = [run_row(runtime, job, row) for row in job["rows"]]
        except (RuntimeError, ValueError) as error:
            answer = f"it fails: {error}"
        pickle.dump(answer, pipe)
        pipe.flush()


def run_in_a_fork(runtime, jobs):
    """Returns the answers to the first jobs, up to and including the first one that crashes."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        run_and_report(runtime, jobs, os.fdopen(writing, "wb"))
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
    runtime = installed_runtime()
    jobs = pickle.loads((folder / "jobs.pickle").read_bytes())
    answers = []
    while len(answers) < len(jobs):
        new = run_in_a_fork(runtime, jobs[len(answers) :])
        # An earlier job may be to blame for a crash, so only the crash of a process's first job counts.
        is_doubtful = len(new) > 1 and isinstance(new[-1], str) and new[-1].startswith("it crashes")
        answers += new[:-1] if is_doubtful else new
    (folder / "answers.pickle").write_bytes(pickle.dumps(answers))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
