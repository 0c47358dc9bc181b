"""Sets up the child process in which a training framework runs."""

import gc
import importlib
from pathlib import Path

from litepick.core.worker import Worker

_ENVIRONMENT = {
    "KERAS_BACKEND": "tensorflow",
    # On a GPU, Keras traces cuDNN ops that no converter takes.
    "CUDA_VISIBLE_DEVICES": "-1",
    # The converters iterate over sets of names, and the order reaches the file.
    "PYTHONHASHSEED": "0",
    # glibc otherwise keeps freed copies of the weights.
    "MALLOC_MMAP_THRESHOLD_": str(4 * 2**20),
}


def tensorflow_worker(timeout_s: float, scratch: Path) -> Worker:
    """Sends the libraries' temporary files to `scratch`, since a worker is killed at the end and cannot delete them."""
    return Worker(timeout_s, {**_ENVIRONMENT, "TMPDIR": str(scratch.absolute())})


def import_without_gc(*libraries: str) -> None:
    """Imports the libraries, then freezes their million or so objects so that the garbage collector skips them."""
    gc.disable()
    try:
        for library in libraries:
            importlib.import_module(library)
    finally:
        gc.freeze()
        gc.enable()
