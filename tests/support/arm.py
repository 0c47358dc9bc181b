"""Runs .tflite files on the arm64 build of LiteRT 1.4.0 under qemu. `bash .ci/rigs/arm/install.sh` installs both."""

import atexit
import itertools
import pickle
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import litepick
from litepick.tflite.reader import read_graph
from tests.support.rigs import RIGS

# XNNPACK picks its kernels by what the core offers. The A53 has only NEON. The A76 adds dot products and fp16
# arithmetic, and the third core adds int8 matrix products. Its SVE and SME are off, as they are on most phones.
CPUS = {"a53": "cortex-a53", "a76": "cortex-a76", "i8mm": "max,sve=off,sme=off"}

_RIG = RIGS / "arm"
_session_keys = itertools.count()


class ArmError(RuntimeError):
    """The runtime raised an error or crashed."""


class _EmulatedPython:
    """One process on one kind of core. It is kept between calls, because it takes seconds to start."""

    def __init__(self, cpu):
        assert (_RIG / ".installed").exists(), "Run `bash .ci/rigs/arm/install.sh` first."
        root, libraries = _RIG / "root", [_RIG / "qemu" / lib / "x86_64-linux-gnu" for lib in ("lib", "usr/lib")]
        command = [
            *(libraries[0] / "ld-linux-x86-64.so.2", "--library-path", ":".join(map(str, libraries))),
            *(_RIG / "qemu/usr/bin/qemu-aarch64", "-cpu", CPUS[cpu], "-L", _RIG / "cores" / cpu),
            *("-plugin", _RIG / "count_instructions.so"),
            *(root / "usr/bin/python3.11", "-P", "-S", Path(__file__).with_name("arm_child.py")),
        ]
        environment = {
            "PYTHONHOME": str(root / "usr"),
            "PYTHONPATH": f"{root / 'usr/lib/python3/dist-packages'}:{Path(litepick.__file__).parents[1]}",
            "PYTHONPYCACHEPREFIX": str(_RIG / "bytecode"),
            "OPENBLAS_NUM_THREADS": "1",
        }
        self._log = tempfile.TemporaryFile("a+", errors="replace")  # noqa: SIM115 (it lives as long as the process)
        self.process = subprocess.Popen(
            command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log
        )
        atexit.register(self.process.kill)

    def call(self, function, *arguments):
        """Calls a function of arm_child.py, and returns its result."""
        pickle.dump((function, arguments), self.process.stdin)
        self.process.stdin.flush()
        try:
            result, error = pickle.load(self.process.stdout)
        except EOFError:
            raise ArmError(f"It crashed with exit code {self.process.wait()}: {self.log()[-2000:]}") from None
        if error:
            raise ArmError(error)
        return result

    def log(self):
        self._log.seek(0)
        return self._log.read()


_running = {}


def python_on(cpu):
    """Returns the process for one of `CPUS`, and starts it if it has not started yet or has crashed."""
    if cpu not in _running or _running[cpu].process.poll() is not None:
        _running[cpu] = _EmulatedPython(cpu)
    return _running[cpu]


class ArmSession:
    """Works as `Session` does, on an emulated core. Use it in a `with` block."""

    def __init__(self, file, signature, cpu, *, xnnpack=True):
        self._python, self._key = python_on(cpu), next(_session_keys)
        self._python.call("load", self._key, Path(file).resolve(), signature, xnnpack)

    def run(self, row, *, keep_state=False):
        return self._python.call("run", self._key, dict(row), keep_state)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._python.process.poll() is None:
            self._python.call("close", self._key)


def instructions(file, signature, cpu, *, row=None, xnnpack=True) -> int:
    """Returns the number of instructions in the second inference of a file, on one thread of one of `CPUS`.

    The inputs are zeros unless a `row` is given. The count includes a few thousand instructions of Python's.
    """
    file = Path(file).resolve()
    inputs = read_graph(file).signatures[signature].inputs
    row = row or {name: np.zeros(tensor.shape, tensor.dtype) for name, tensor in inputs.items()}
    python = python_on(cpu)
    python.call("count_one_inference", file, signature, dict(row), xnnpack)
    return int(re.findall(r"^instructions (\d+)$", python.log(), re.MULTILINE)[-1])
