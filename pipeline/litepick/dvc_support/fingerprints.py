"""Computes fingerprints of what DVC does not track: the user's files, and the code that a stage runs."""

import functools
import hashlib
import importlib.metadata
import json
from pathlib import Path

import litepick
from litepick.core import layout
from litepick.core.errors import ConfigError
from litepick.core.files import files_under, is_litter, sha256, write_atomically
from litepick.dvc_support import imports
from litepick.dvc_support.handover import STAGE_OF_FOLDER
from litepick.dvc_support.pointers import pointer_of, pull_missing, require_as_added

_CACHE_FILE = layout.STATE / "hashes.json"

# The libraries whose versions can change each stage's result. coremltools is left out, because some machines of a
# fleet do not have it, and litepick allows only one release of it.
LIBRARIES_OF = {
    "convert": ("tensorflow", "keras", "tf-keras", "ai-edge-litert", "tokenizers"),
    "variant": ("litert-quantizer", "ai-edge-litert"),
    "check": ("ai-edge-litert",),
    "target": ("ai-edge-litert",),
}


@functools.cache
def software(stage: str) -> dict[str, str | None]:
    """Returns the versions of litepick and of the stage's libraries, and a hash of the stage's code.

    The version alone is not enough, because two installs from git can have the same version number.
    """
    # `track` needs no hash, since everything that it logs is among its DVC dependencies. The code that composes the
    # settings is left out, since a stage's config holds the resulting values.
    code = None if stage == "track" else code_hash(f"stages.{STAGE_OF_FOLDER.get(stage, stage)}", "config.compose")
    return {
        "litepick": litepick.__version__,
        "code": code,
        **{library: _version(library) for library in LIBRARIES_OF.get(stage, ())},
    }


def code_hash(module: str, *without: str) -> str:
    """Returns one hash of the module and of every file of litepick that it depends on, except through `without`.

    Module names are relative to the package, such as `stages.check`. The hash is the same in every install of the code.
    """
    files = imports.files_needed_by(module, without)
    return text_hash("".join(sorted(f"{file.name} {imports.content_hash(file)}\n" for file in files)))


def text_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


@functools.cache
def _version(library: str) -> str | None:
    try:
        return importlib.metadata.version(library)
    except importlib.metadata.PackageNotFoundError:
        return None


def _stamp(file: Path) -> tuple[str, int, int, int, int]:
    """Returns values that change whenever the file does, and that can be had without reading it."""
    status = file.stat()
    return str(file), status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


class FileHashes:
    """Remembers hashes between runs, so that an unchanged model or data set is not read again."""

    def __init__(self) -> None:
        try:
            self._from_last_run: dict[str, str] = json.loads(_CACHE_FILE.read_text(encoding="utf-8"))
        except (OSError, ValueError):
            self._from_last_run = {}
        self._from_this_run: dict[str, str] = {}

    def of(self, path: Path) -> str:
        """Returns the hash of a file or a folder.

        A path under `dvc add` is fetched when it is missing, and refused when it differs from its .dvc file.
        """
        pull_missing([path])
        if not path.exists():
            raise ConfigError(f"{path} does not exist. Give its path from the project folder.")
        names = [name for name in files_under(path) if not is_litter(name)] if path.is_dir() else None
        files = [path] if names is None else [path / name for name in names]
        pointer = pointer_of(path)
        stamp = text_hash(ascii([[_stamp(file) for file in files], pointer and pointer.read_bytes()]))
        digest = self._from_this_run.get(stamp) or self._from_last_run.get(stamp)
        if digest is None:
            if pointer:
                require_as_added(path, pointer)
            digest = sha256(path, names)
        self._from_this_run[stamp] = digest
        return digest

    def of_code(self, scripts: list[Path]) -> str:
        """Returns one hash of the scripts and of all the user's Python that they import. Every clone gets the same."""
        from litepick.core.user_imports import code_needed_by

        files = {file for script in scripts for file in code_needed_by(script)}
        return text_hash(ascii(sorted((file.name, self.of(file)) for file in files)))

    def save(self) -> None:
        if self._from_this_run != self._from_last_run:
            write_atomically(_CACHE_FILE, json.dumps(self._from_this_run))
