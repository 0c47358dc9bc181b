"""Ships MiniLM from its published ONNX file and from PyTorch, and compares the two files on three runtimes.

It needs the environments that .ci/rigs/onnx.sh and .ci/rigs/runtimes.sh make.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

from benchmarks.hub import MINILM_REPOSITORY, RUNTIME_PYTHONS, minilm_samples, torch_python
from benchmarks.line import Line
from benchmarks.projects import PEER_SCRIPTS, call, new_project
from litepick.core import layout
from litepick.core.files import size_in_bytes
from litepick.records.check import Check
from litepick.records.names import Platform
from litepick.records.rows import Array
from litepick.records.selection import Selection
from litepick.sources.onnx.reading import read_model
from litepick.sources.onnx.runtime import Runtime
from tests.support.rigs import RIGS

_OUTPUT = "last_hidden_state"
_MAX_RATIO = 1.1
_MIN_COSINE = 0.99
_ROUNDS = 60
# Each runtime is given the file that the platform that uses it would ship.
_PLATFORMS: dict[str, Platform] = {"LiteRT 2.3": "android", "LiteRT 1.4": "android", "TensorFlow 2.17": "ios"}


def run(work: Path) -> Iterator[Line]:
    from_pytorch = Path(f"hf:{MINILM_REPOSITORY}")
    from_onnx = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    samples = minilm_samples(work)
    projects = [
        _built_project(work / "onnx", from_onnx, samples, RIGS / "onnx2tf"),
        _built_project(work / "pytorch", from_pytorch, samples, torch_python()),
    ]
    rows = {name: values[:_ROUNDS] for name, values in np.load(samples).items()}
    np.savez(work / "rows.npz", **rows)
    expected = Runtime(read_model(from_onnx, "MiniLM")).run(rows)[_OUTPUT]
    for platform in dict.fromkeys(_PLATFORMS.values()):
        ours, other = (size_in_bytes(_shipped_file(project, platform)) / 1e6 for project in projects)
        yield Line.ratio(f"MiniLM's {platform} file from ONNX against PyTorch", ours, other, "MB", at_most=_MAX_RATIO)
    for name, python in RUNTIME_PYTHONS.items():
        files = [_shipped_file(project, _PLATFORMS[name]) for project in projects]
        call(work, python, PEER_SCRIPTS / "time_files.py", "rows.npz", _OUTPUT, "results.npz", *files)
        results = np.load(work / "results.npz")
        ours, other = (float(np.median(results[f"ms_{position}"])) for position in range(2))
        yield Line.ratio(f"Its CPU time on {name} against PyTorch's file", ours, other, "ms", at_most=_MAX_RATIO)
        cosine = _mean_cosine(results["answers_0"], expected, rows["attention_mask"] == 1)
        what = f"Its cosine with ONNX Runtime's answers on {name}"
        yield Line(what, f"at least {_MIN_COSINE}", f"{cosine:.4f}", cosine >= _MIN_COSINE)


def _built_project(folder: Path, model: Path, samples: Path, python: Path) -> Path:
    # The ONNX file gives a vector for each token, so the model from the hub is shipped without its pooling too.
    overrides = [f"model.python='{python}'", "model.pooling=none"]
    # The int8 variants are left out, since they take most of the time and fail the gate on MiniLM.
    params = {"variants": ["fp16", "dynamic"], "coreml": [], "targets": [], "overrides": overrides}
    project = new_project(folder, model, samples, **params)
    call(project, "litepick", "run")
    return project


def _shipped_file(project: Path, platform: Platform) -> Path:
    """Returns the file that the platform runs on the CPU, which is the last step of its chain."""
    step = Selection.read(project / layout.SELECTION).plans[platform].chain[-1]
    return project / str(Check.read(project / layout.CHECK).variants[step.artifact].path)


def _mean_cosine(actual: Array, expected: Array, is_token: Array) -> float:
    lengths = np.linalg.norm(actual, axis=-1) * np.linalg.norm(expected, axis=-1)
    return float(((actual * expected).sum(-1) / lengths)[is_token].mean())
