"""Chooses the files of a repository that has its model only in ONNX."""

from litepick.core.errors import ModelError
from litepick.core.model_formats import HUB_SCHEME
from litepick.core.wording import listed
from litepick.sources.hub.contents import Contents
from litepick.sources.hub.plan import check_size
from litepick.sources.hub.tasks import refuse_generative

_USUAL_NAMES = ("onnx/model.onnx", "model.onnx")  # of the float model, among its quantized versions


def onnx_files(contents: Contents) -> list[str]:
    """Returns the model's file and then those of its weights, or no files if the repository has PyTorch weights."""
    models = [file for file in contents.sizes if file.endswith(".onnx")]
    if not models or any(file.endswith(".safetensors") or "pytorch_model" in file for file in contents.sizes):
        return []
    refuse_generative(contents.read_json("config.json", {}), contents.label)
    chosen = [file for file in _USUAL_NAMES if file in models][:1] or models
    if len(chosen) > 1:
        raise ModelError(
            f"{contents.label} has no PyTorch weights, and several ONNX files: {listed(models)}. Download one with "
            f"`hf download {contents.label.removeprefix(HUB_SCHEME)} FILE --local-dir .`, and give that file."
        )
    # External weights have names that start with the model's, such as model.onnx_data.
    files = sorted(file for file in contents.sizes if file.startswith(chosen[0]))
    check_size(contents, files)
    return files
