"""Loads a folder that transformers, timm or sentence-transformers saved, such as a download from the Hugging Face hub.

Those libraries are imported only by child/, in a process of its own.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from litepick.core.model_formats import HUB_SCHEME

if TYPE_CHECKING:
    from litepick.config.model import ModelSettings
    from litepick.sources.base import SourceModel
    from litepick.sources.origin import Origin

LIBRARIES = ("transformers", "timm", "torchvision")


def is_hub_name(path: str) -> bool:
    return path.startswith(HUB_SCHEME)


def recognizes(path: Path) -> bool:
    if (path / "metadata.json").is_file():  # Keras saves a folder with this and a config.json
        return False
    return any((path / name).is_file() for name in ("config.json", "modules.json", "adapter_config.json"))


def load(origin: "Origin", settings: "ModelSettings", scratch: Path) -> "SourceModel":
    from litepick.sources.hub.generator import HubGenerator
    from litepick.sources.hub.model import HubModel
    from litepick.sources.hub.plan import plan_for_folder

    plan = plan_for_folder(origin.path, origin.label)
    return (HubGenerator if plan.task == "generation" else HubModel)(origin, settings, plan)
