"""Says which libraries a model is converted with, without importing any of them."""

from pathlib import Path

from litepick.sources import hub, pytorch
from litepick.sources.environment import library_versions


def versions_for(model: str, setting: str | None) -> dict[str, str | None]:
    """Returns the versions of the libraries that `model` needs in the environment that `model.python` names.

    Any other model that is not on disk is in MLflow, so it may turn out to be a .pt2.
    """
    if hub.is_hub_name(model) or hub.recognizes(Path(model)):
        return library_versions((*pytorch.LIBRARIES, *hub.LIBRARIES), setting)
    may_be_pytorch = pytorch.recognizes(Path(model)) or not Path(model).exists()
    return library_versions(pytorch.LIBRARIES, setting) if may_be_pytorch else {}
