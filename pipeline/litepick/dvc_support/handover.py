"""The small files through which `configure` speaks to the other stages."""

import json
from pathlib import Path
from typing import Any

from litepick.core import layout
from litepick.core.errors import ConfigError
from litepick.core.files import write_atomically

# The folders in build/config of the stages that run once for each item.
STAGE_OF_FOLDER = {"variant": "quantize", "target": "measure"}
# Its key under `code` in the settings of `convert`.
SAMPLES_FUNCTION = "the samples function"


def config_name(stage: str, *item: str) -> str:
    return "/".join([next((key for key, value in STAGE_OF_FOLDER.items() if value == stage), stage), *item])


def config_file(name: str) -> Path:
    return layout.CONFIG / f"{name}.json"


def read_config(name: str) -> dict[str, Any]:
    try:
        config: dict[str, Any] = json.loads(config_file(name).read_text(encoding="utf-8"))
    except FileNotFoundError:
        raise ConfigError(f"{config_file(name)} is missing. Run `dvc repro`, which writes it first.") from None
    config.pop("retry", None)  # it is meant for DVC alone
    return config


def config_text(config: dict[str, Any]) -> str:
    return json.dumps(config, indent=1)


def write_config(name: str, config: dict[str, Any]) -> None:
    write_atomically(config_file(name), config_text(config))
