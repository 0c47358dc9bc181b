"""Runs in the emulated arm64 Python, which has only NumPy and LiteRT. arm.py starts it and sends it calls."""

import os
import pickle
import runpy
import sys

from litepick.tflite.session import Session, bare_inference

sessions = {}


def load(key, model, signature, xnnpack):
    sessions[key] = Session(model, signature, xnnpack=xnnpack)


def run(key, row, keep_state):
    return sessions[key].run(row, keep_state=keep_state)


def close(key):
    del sessions[key]


def count_one_inference(model, signature, row, xnnpack):
    """Each call of getppid makes the qemu plugin print the number of instructions since the previous call."""
    infer = bare_inference(model, signature, row, xnnpack=xnnpack, threads=1)
    infer()
    os.getppid()
    infer()
    os.getppid()


def run_script(script, function, *arguments):
    return runpy.run_path(str(script))[function](*arguments)


def serve():
    # The replies get a copy of stdout to themselves, so that nothing which the runtime prints can mix with them.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while sys.stdin.buffer.peek(1):
        name, arguments = pickle.load(sys.stdin.buffer)
        try:
            reply = globals()[name](*arguments), None
        except Exception as error:  # noqa: BLE001 - the parent raises it
            reply = None, f"{type(error).__name__}: {error}"
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    serve()
