"""Reads and writes the files in build/config, in which `configure` gives each other stage its settings."""

import json
from pathlib import Path
from typing import Any

from litepick.core import layout
from litepick.core.errors import ConfigError
from litepick.core.files import write_atomically

# A stage that runs once for each variant or target has a folder in build/config, with a file for each.
STAGE_OF_FOLDER = {"variant": "quantize", "target": "measure"}
_FOLDER_OF_STAGE = {stage: folder for folder, stage in STAGE_OF_FOLDER.items()}
# The key under which the `code` entry of convert's config lists a function that yields the samples.
SAMPLES_FUNCTION = "the samples function"


def config_name(stage: str, *item: str) -> str:
    """Returns the path of the stage's file within build/config, without its suffix, such as `variant/int8`."""
    return "/".join([_FOLDER_OF_STAGE.get(stage, stage), *item])


def config_file(name: str) -> Path:
    return layout.CONFIG / f"{name}.json"


def read_config(name: str) -> dict[str, Any]:
    try:
        config: dict[str, Any] = json.loads(config_file(name).read_text(encoding="utf-8"))
    except FileNotFoundError:
        raise ConfigError(f"{config_file(name)} is missing. Run `dvc repro`, which writes it first.") from None
    config.pop("retry", None)  # this mark only makes DVC run the stage again: see retry.py
    return config


def config_text(config: dict[str, Any]) -> str:
    return json.dumps(config, indent=1)


def write_config(name: str, config: dict[str, Any]) -> None:
    write_atomically(config_file(name), config_text(config))
