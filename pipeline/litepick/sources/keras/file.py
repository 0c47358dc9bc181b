"""Reads a Keras file's config without Keras, and makes a copy of the file that the installed Keras can load."""

import json
import shutil
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import h5py

from litepick.core.errors import ModelError
from litepick.core.model_files import MAX_MODEL_BYTES
from litepick.sources.json_tree import mappings_in

HDF5_MARK = b"\x89HDF\r\n"
KERAS_CONFIG = "config.json"
MAX_CONFIG_BYTES = 64 * 2**20
_WEIGHTS = "model.weights.h5"
_OTHER_FLOATS = ("mixed_float16", "mixed_bfloat16", "float16", "bfloat16", "float64")


@dataclass
class KerasFile:
    """An HDF5 file, or a folder with the contents of a .keras archive."""

    path: Path
    config: dict[str, Any]
    is_keras_2: bool

    @classmethod
    def copy_of(cls, path: Path, scratch: Path, label: str) -> Self:
        """Copies a Keras file into `scratch` and reads its config.

        The user's own file is never edited, so it may be read-only.
        """
        try:
            copy = _copy(path, scratch)
            text, version = _describe_folder(copy) if copy.is_dir() else _describe_hdf5(copy)
            if text is None:
                raise ModelError(f"{label} holds weights but no model. Save the whole model with `model.save`.")
            if len(text) > MAX_CONFIG_BYTES:
                raise ValueError(f"its config is over the limit of {MAX_CONFIG_BYTES >> 20} MB")
            config = json.loads(text)
            if not isinstance(config, dict):
                raise ValueError("its config describes no model")
        except (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
            if isinstance(error, OSError) and error.errno:
                raise
            raise ModelError(f"{label} cannot be read ({error}). Copy, download or save it again.") from error
        for entry in mappings_in(config):
            # Losses, metrics and optimizers play no part in inference, and are often custom.
            entry.pop("compile_config", None)
        return cls(copy, config, version.startswith(("1.", "2.")))

    @property
    def library(self) -> str:
        """The name of the package that can load this file."""
        return "tf_keras" if self.is_keras_2 else "keras"

    def use_float32(self) -> list[str]:
        """Sets every float type in the config to float32, and returns the types that it replaced.

        TFLite's kernels compute in float32, and half precision is an option of a delegate.
        """
        replaced = set()
        for entry in mappings_in(self.config):
            policy = entry.get("dtype")
            holder, key = (policy.get("config"), "name") if isinstance(policy, dict) else (entry, "dtype")
            if isinstance(holder, dict) and holder.get(key) in _OTHER_FLOATS:
                replaced.add(holder[key])
                holder[key] = "float32"
        return sorted(replaced)

    def save(self) -> Path:
        """Writes the edited config back, and returns the path to load."""
        if not self.path.is_dir():
            with h5py.File(self.path, "r+") as file:
                file.attrs["model_config"] = json.dumps(self.config)
            return self.path
        (self.path / KERAS_CONFIG).write_text(json.dumps(self.config))
        if (self.path / _WEIGHTS).exists():
            with h5py.File(self.path / _WEIGHTS, "r+") as file:
                _fix_group_names(file)
        if not self.is_keras_2:
            return self.path
        # Keras 2 loads no folder.
        with zipfile.ZipFile(archive := self.path.with_suffix(".keras"), "w", strict_timestamps=False) as packed:
            for file in sorted(self.path.rglob("*")):
                if file.is_file():
                    packed.write(file, file.relative_to(self.path))
        return archive


def _copy(path: Path, scratch: Path) -> Path:
    folder = scratch / "keras"
    if path.is_dir():
        return shutil.copytree(path, folder, copy_function=shutil.copyfile)
    with path.open("rb") as file:
        if file.read(len(HDF5_MARK)) == HDF5_MARK:
            return shutil.copyfile(path, scratch / "keras.h5")
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_MODEL_BYTES:
            raise ValueError(f"it unpacks to over the limit of {MAX_MODEL_BYTES >> 30} GB")
        archive.extractall(folder)
    return folder


def _describe_hdf5(path: Path) -> tuple[str | bytes | None, str]:
    with h5py.File(path) as file:
        version = file.attrs.get("keras_version", "2.0")
        return file.attrs.get("model_config"), version.decode() if isinstance(version, bytes) else str(version)


def _describe_folder(folder: Path) -> tuple[bytes, str]:
    metadata = folder / "metadata.json"
    version = dict(json.loads(metadata.read_bytes())).get("keras_version") if metadata.exists() else None
    with (folder / KERAS_CONFIG).open("rb") as file:
        return file.read(MAX_CONFIG_BYTES + 1), str(version)


def _fix_group_names(group: h5py.Group) -> None:
    """Renames the weight groups that Keras would not find.

    Keras on Windows wrote `layers\\dense` as one name, and Keras 2.13 had another word for `layers`.
    """
    # Sorted, so that a group moves before those that belong inside it.
    for name in sorted(group):
        fixed = name.replace("\\", "/").replace("_layer_checkpoint_dependencies", "layers")
        if fixed != name and fixed not in group:
            group.move(name, fixed)
    for name in group:
        if isinstance(group.get(name, getlink=True), h5py.HardLink) and isinstance(group[name], h5py.Group):
            _fix_group_names(group[name])
