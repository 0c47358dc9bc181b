"""Finds a model's kind from its contents: a `.keras` may be HDF5, and a download may have no extension."""

from pathlib import Path

from litepick.core.errors import ModelError
from litepick.core.model_formats import EXPORT_PT2, reject_non_model
from litepick.records.source import SourceFormat
from litepick.sources import hub, keras, onnx, pytorch, saved_model, tflite
from litepick.sources.base import SourceKind

# The kinds are tried in this order. `tflite` comes last, because it raises an error for any file that is not a .tflite.
KINDS: dict[SourceFormat, SourceKind] = {
    "saved_model": saved_model,
    "hub": hub,
    "pytorch": pytorch,
    "keras": keras,
    "onnx": onnx,
    "tflite": tflite,
}


def format_of(path: Path) -> SourceFormat:
    """Raises `ModelError` for a file or folder of no known kind, and says what it is instead."""
    reject_non_model(path)
    for name, kind in KINDS.items():
        if kind.recognizes(path):
            return name
    if any(path.glob("*.safetensors")) or any(path.glob("pytorch_model*.bin")):
        raise ModelError(f"{path} is a folder of PyTorch weights. {EXPORT_PT2}")
    inner = sorted(file.parent for file in path.glob("*/saved_model.pb"))
    inner = inner or sorted(path.glob("*.onnx"))
    kinds = "a SavedModel, or a .keras, .h5, .pt2, .onnx or .tflite file"
    next_step = f"Did you mean {inner[-1]}?" if inner else f"Give {kinds}."
    raise ModelError(f"{path} is a folder with no saved_model.pb. {next_step}")
