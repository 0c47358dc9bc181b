"""Trained PyTorch models, fetched by name and exported once into the user's cache."""

import functools
import tempfile
from pathlib import Path

from benchmarks.projects import PEER_SCRIPTS, call
from litepick.core.files import cache_folder
from tests.support.rigs import RIGS

# They go beside the tests' environment, not into it.
_TIMM = ("timm", "torchvision==0.28.0")


@functools.cache
def torch_python() -> Path:
    """That of the tests' environment, which has litert-torch and no litepick."""
    python = Path(RIGS, "torch/bin/python")
    if not python.exists():
        call(Path(__file__).parents[1], "bash", ".ci/rigs/torch.sh", "--collect-only", "-q")
    return python


def exported(name: str) -> Path:
    """NAME.pt2. A text model has its samples beside it, as NAME.npz."""
    folder = cache_folder() / "benchmark-models" / name
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            work, libraries = Path(scratch, name), Path(scratch, "libraries")
            work.mkdir()
            if name == "resnet18":
                call(work, torch_python(), "-m", "pip", "install", "--no-deps", "--no-compile", "-t", libraries, *_TIMM)
            script = PEER_SCRIPTS / "export_from_hub.py"
            call(work, "env", f"PYTHONPATH={libraries}", torch_python(), script, name, work)
            work.rename(folder)
    return folder / f"{name}.pt2"
