"""The model and the samples that `litepick init` is given. Those from outside the repository are copied into it."""

import os
import re
import shutil
from pathlib import Path

from litepick.core.errors import ConfigError
from litepick.core.files import files_under, sha256
from litepick.core.user_imports import code_needed_by

_FOLDER = "models"
_SPECIAL_IN_GITIGNORE = re.compile(r"[][\\*?!# ]")


class Inputs:
    """Nothing is written until `copy` is called."""

    def __init__(self, project: Path, repository: Path | None) -> None:
        self._project, self._top = project, repository or project
        self._copies: dict[Path, Path] = {}  # the origin of each destination
        self.private: Path | None = None  # the copy of the samples, which git must ignore

    def place(self, given: str) -> str:
        """Returns the path for params.yaml."""
        origin = _located(given)
        if origin.is_relative_to(self._top):
            return os.path.relpath(origin, self._project)
        if self._project.is_relative_to(origin):
            raise ConfigError(f"The project cannot be inside {given}. Name a folder beside it.")
        # Samples may lie inside a SavedModel's folder, and are then copied with it.
        inside = (copy / origin.relative_to(whole) for copy, whole in self._copies.items() if whole in origin.parents)
        return str((next(inside, None) or self._add(origin, Path(origin.name))).relative_to(self._project))

    def place_samples(self, given: str) -> str:
        module, function = _split_function(given)
        if function and not module.endswith(".py"):
            return given
        placed, origin = self.place(module), _located(module)
        if origin.is_relative_to(self._top):
            return placed + function
        if not function:
            self.private = self._project / placed
            return placed
        for file in code_needed_by(origin):
            if origin.parent in file.parents and file != origin:
                self._add(file, file.relative_to(origin.parent))
        return placed + function

    def copy(self) -> None:
        # First, so that even an interrupted copy is ignored.
        if self.private:
            _ignore(self.private, self._project / _FOLDER)
        for destination, origin in self._copies.items():
            if not destination.exists():
                # Contents only: a copy of a read-only original should not be read-only.
                for name in files_under(origin) if origin.is_dir() else [""]:
                    (destination / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(origin / name, destination / name)

    def _add(self, origin: Path, name: Path) -> Path:
        destination = self._project / _FOLDER / name
        if destination in self._copies or (destination.exists() and sha256(destination) != sha256(origin)):
            raise ConfigError(f"{destination} would hold two different files. Rename {origin}.")
        self._copies[destination] = origin
        return destination


def is_same_input(given: str, own: str | None, project: Path) -> bool:
    """Whether a path from the working folder names what a path in the project's params.yaml names, or a copy of it."""
    if not own:
        return False
    (path, function), (own_path, own_function) = _split_function(given), _split_function(own)
    if Path(path).exists() and (project / own_path).exists():
        return function == own_function and sha256(Path(path)) == sha256(project / own_path)
    return given == own or (function, Path(path).resolve()) == (own_function, (project / own_path).resolve())


def _split_function(given: str) -> tuple[str, str]:
    """Gives `file.py` and `:name`. The second is empty where `given` names no function."""
    module, colon, function = given.rpartition(":")
    return (
        (given, "") if Path(given).exists() or not function.isidentifier() or not module else (module, colon + function)
    )


def _located(given: str) -> Path:
    """The full path. If its last part is a link, that stays, since git commits only the link."""
    origin = Path(given).absolute()
    origin = origin.resolve() if origin.name in ("", "..") else origin.parent.resolve() / origin.name
    if not origin.exists():
        raise ConfigError(f"{given} does not exist. Check the path.")
    return origin


def _ignore(path: Path, folder: Path) -> None:
    """Adds the line that `dvc add` would add."""
    pattern = _SPECIAL_IN_GITIGNORE.sub(r"\\\g<0>", path.relative_to(folder).as_posix()).replace("\n", "?")
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / ".gitignore"
    earlier = file.read_bytes() if file.exists() else b""
    with file.open("ab") as lines:
        lines.write(b"\n" * (earlier[-1:] not in b"\n") + os.fsencode(f"/{pattern}\n"))
