"""The files of a model, whether they are in a folder or still on the hub."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

from litepick.core.errors import ModelError
from litepick.core.files import files_under, read_text
from litepick.core.model_files import check_model_files

_MAX_CONFIG_BYTES = 32 * 2**20

T = TypeVar("T", dict[str, Any], list[Any])


@dataclass(frozen=True)
class Contents:
    label: str  # what messages call the model
    sizes: dict[str, int]  # the bytes of each file, by its path in the model's folder
    fetch: Callable[[str], Path]  # returns where a file is on disk, and downloads it first if it has to

    @classmethod
    def of_folder(cls, folder: Path, label: str) -> Self:
        return cls(label, {name: (folder / name).stat().st_size for name in files_under(folder)}, folder.joinpath)

    def read_json(self, name: str, default: T) -> T:
        """Returns the file's content, which must have the type of `default`. A missing file gives `default`."""
        if name not in self.sizes:
            return default
        if self.sizes[name] > _MAX_CONFIG_BYTES:
            raise ModelError(f"{name} of {self.label} is over the limit of {_MAX_CONFIG_BYTES >> 20} MB.")
        path = self.fetch(name)
        check_model_files(path, [path])
        try:
            content = json.loads(read_text(path))
        except (ValueError, RecursionError) as error:
            raise self.damaged(name, str(error)) from error
        if not isinstance(content, type(default)):
            raise self.damaged(name, f"it does not hold a {type(default).__name__}")
        return content

    def damaged(self, name: str, reason: str) -> ModelError:
        return ModelError(f"{name} of {self.label} is damaged ({reason}). Save or download the model again.")
