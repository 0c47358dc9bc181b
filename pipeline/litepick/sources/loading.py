"""Sets up the child process in which a training framework runs."""

import importlib
from pathlib import Path

from litepick.core.importing import quick_imports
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
# Keras would spend a third of its import on these, which it uses only for data sets, plots and wrappers.
_ONLY_FOR_TRAINING = ("matplotlib", "pandas", "scipy.signal", "sklearn")


def tensorflow_worker(timeout_s: float, scratch: Path) -> Worker:
    """Sends the libraries' temporary files to `scratch`, since a worker is killed at the end and cannot delete them."""
    return Worker(timeout_s, {**_ENVIRONMENT, "TMPDIR": str(scratch.absolute())})


def import_tensorflow(*other_libraries: str) -> None:
    with quick_imports(hiding=_ONLY_FOR_TRAINING):
        for library in ("tensorflow", *other_libraries):
            importlib.import_module(library)
