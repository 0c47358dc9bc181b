"""Handles the model and the samples given to `litepick init`. Any from outside the repository are copied into it."""

import contextlib
import os
import re
import shutil
from pathlib import Path

from litepick.core.errors import ConfigError, ModelError
from litepick.core.files import files_under, sha256
from litepick.core.user_imports import code_needed_by
from litepick.samples.annotation_files import COPIED_ANNOTATIONS, annotations_beside
from litepick.sources import hub
from litepick.sources.hub.plan import plan_for_folder
from litepick.sources.onnx.files import require_weight_files

_FOLDER = "models"
_SPECIAL_IN_GITIGNORE = re.compile(r"[][\\*?!# ]")


class Inputs:
    """Plans which of the user's files to copy into a new project. Nothing is written until `copy` is called."""

    def __init__(self, project: Path, repository: Path | None) -> None:
        self._project, self._top = project, repository or project
        self._copies: dict[Path, Path] = {}  # maps each destination to its origin
        self.private: Path | None = None  # the copy of the samples, which git must ignore

    def place(self, given: str) -> str:
        """Returns the path to write in params.yaml, and plans a copy if `given` is outside the repository."""
        origin = _located(given)
        if origin.is_relative_to(self._top):
            return os.path.relpath(origin, self._project)
        if self._project.is_relative_to(origin):
            raise ConfigError(f"The project cannot be inside {given}. Name a folder beside it.")
        # Samples may lie inside a SavedModel's folder, and are then copied with it.
        inside = (copy / origin.relative_to(whole) for copy, whole in self._copies.items() if whole in origin.parents)
        return str((next(inside, None) or self._add(origin, Path(origin.name))).relative_to(self._project))

    def place_model(self, given: str) -> str:
        """Works as `place` does, and plans to copy just the files that the model needs.

        An ONNX model may need files of weights. A folder of transformers may also hold checkpoints, or a .git.
        """
        origin = _located(given)
        if origin.is_relative_to(self._top):
            return self.place(given)
        if names := _needed_files(origin):
            for name in names:
                self._add(origin / name, Path(origin.name, name))
            return f"{_FOLDER}/{origin.name}"
        for file in require_weight_files(origin):
            self._add(file, file.relative_to(origin.parent))
        return self.place(given)

    def place_samples(self, given: str) -> str:
        module, function = _split_function(given)
        if function and not module.endswith(".py"):
            return given
        placed, origin = self.place(module), _located(module)
        if origin.is_relative_to(self._top):
            return placed + function
        if not function:
            self.private = self._project / placed
            self._copies |= {self.private / COPIED_ANNOTATIONS / file.name: file for file in annotations_beside(origin)}
            return placed
        for file in code_needed_by(origin):
            if origin.parent in file.parents and file != origin:
                self._add(file, file.relative_to(origin.parent))
        return placed + function

    def copy(self) -> None:
        # This comes first, so that git also ignores a copy that was interrupted.
        if self.private:
            _ignore(self.private, self._project / _FOLDER)
        for destination, origin in self._copies.items():
            if not destination.exists():
                # Only the contents are copied, so that the copy of a read-only file is writable.
                for name in files_under(origin) if origin.is_dir() else [""]:
                    (destination / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(origin / name, destination / name)

    def _add(self, origin: Path, name: Path) -> Path:
        destination = self._project / _FOLDER / name
        if destination in self._copies or (
            destination.exists() and _content_hash(destination) != _content_hash(origin)
        ):
            raise ConfigError(f"{destination} would hold two different files. Rename {origin}.")
        self._copies[destination] = origin
        return destination


def is_same_input(given: str, own: str | None, project: Path) -> bool:
    """Returns whether `given` and `own` name the same input, or one names a copy of the other.

    `given` is relative to the working folder. `own` comes from params.yaml, and is relative to `project`.
    """
    if not own:
        return False
    (path, function), (own_path, own_function) = _split_function(given), _split_function(own)
    if Path(path).exists() and (project / own_path).exists():
        return function == own_function and _content_hash(Path(path)) == _content_hash(project / own_path)
    return given == own or (function, Path(path).resolve()) == (own_function, (project / own_path).resolve())


def _content_hash(path: Path) -> str:
    """Hashes the files that an original and its copy share. Annotations may have been copied in from beside it."""
    names = _needed_files(path) or [name for name in files_under(path) if not name.startswith(f"{COPIED_ANNOTATIONS}/")]
    return sha256(path, names)


def _needed_files(path: Path) -> list[str] | None:
    """Returns the files that a model of transformers or timm is loaded from, or None for any other path."""
    with contextlib.suppress(ModelError):  # a folder of samples may have a config.json too
        return plan_for_folder(path, str(path)).files if hub.recognizes(path) else None
    return None


def _split_function(given: str) -> tuple[str, str]:
    """Splits `file.py:name` into `file.py` and `:name`. The second part is empty if `given` names no function."""
    module, colon, function = given.rpartition(":")
    if Path(given).exists() or not function.isidentifier() or not module:
        return given, ""
    return module, colon + function


def _located(given: str) -> Path:
    """Returns the absolute path. If its last part is a link, that is not resolved, since git commits only the link."""
    origin = Path(given).absolute()
    origin = origin.resolve() if origin.name in ("", "..") else origin.parent.resolve() / origin.name
    if not origin.exists():
        raise ConfigError(f"{given} does not exist. Check the path.")
    return origin


def _ignore(path: Path, folder: Path) -> None:
    """Adds `path` to the folder's .gitignore, with the same line that `dvc add` would write."""
    pattern = _SPECIAL_IN_GITIGNORE.sub(r"\\\g<0>", path.relative_to(folder).as_posix()).replace("\n", "?")
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / ".gitignore"
    content = file.read_bytes() if file.exists() else b""
    with file.open("ab") as lines:
        if content and not content.endswith(b"\n"):
            lines.write(b"\n")
        lines.write(os.fsencode(f"/{pattern}\n"))
