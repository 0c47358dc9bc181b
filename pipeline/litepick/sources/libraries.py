"""Says which libraries a model is converted with, without importing any of them."""

from pathlib import Path

from litepick.sources import hub, onnx, pytorch
from litepick.sources.environment import library_versions
from litepick.sources.onnx.installation import installed_versions


def versions_for(model: str, setting: str | None) -> dict[str, str | None]:
    """Returns the versions of the libraries that `model` needs in the environment that `model.python` names.

    Any other model that is not on disk is in MLflow, so it may turn out to be a .pt2 or an ONNX file.
    """
    if hub.is_hub_name(model):  # a repository may have its model only in ONNX
        return library_versions((*pytorch.LIBRARIES, *hub.LIBRARIES), setting) | installed_versions(setting)
    if hub.recognizes(Path(model)):
        return library_versions((*pytorch.LIBRARIES, *hub.LIBRARIES), setting)
    if not Path(model).exists():
        return library_versions(pytorch.LIBRARIES, setting) | installed_versions(setting)
    if pytorch.recognizes(Path(model)):
        return library_versions(pytorch.LIBRARIES, setting)
    return installed_versions(setting) if onnx.recognizes(Path(model)) else {}
