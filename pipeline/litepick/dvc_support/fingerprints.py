"""Fingerprints of what DVC cannot see: the user's files, and the code that a stage runs."""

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

_MEMO = layout.STATE / "hashes.json"

# Not coremltools: some machines of a fleet have none, and litepick allows just one release of it.
LIBRARIES_OF = {
    "convert": ("tensorflow", "keras", "tf-keras", "ai-edge-litert"),
    "variant": ("ai-edge-quantizer", "ai-edge-litert"),
    "check": ("ai-edge-litert",),
    "target": ("ai-edge-litert",),
}


@functools.cache
def software(stage: str) -> dict[str, str | None]:
    """The code is hashed too, because two installs from git can share a version number."""
    # `track` has all that it logs in its dependencies. Settings reach a stage as values, whatever composed them.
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


class FileHashes:
    """Remembers hashes between runs, so that an unchanged model or data set is not read again."""

    def __init__(self) -> None:
        try:
            self._known: dict[str, str] = json.loads(_MEMO.read_text(encoding="utf-8"))
        except (OSError, ValueError):
            self._known = {}
        self._seen: dict[str, str] = {}

    def of(self, path: Path) -> str:
        """Fetches a file that is under `dvc add`, and refuses one that has changed since."""
        pull_missing([path])
        if not path.exists():
            raise ConfigError(f"{path} does not exist. Give its path from the project folder.")
        names = [name for name in files_under(path) if not is_litter(name)] if path.is_dir() else None
        files = [path] if names is None else [path / name for name in names]
        stamps = [(str(file), (s := file.stat()).st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino) for file in files]
        pointer = pointer_of(path)
        stamp = text_hash(ascii([stamps, pointer and pointer.read_bytes()]))
        if pointer and stamp not in self._seen and stamp not in self._known:
            require_as_added(path, pointer)
        self._seen[stamp] = self._seen.get(stamp) or self._known.get(stamp) or sha256(path, names)
        return self._seen[stamp]

    def of_code(self, scripts: list[Path]) -> str:
        """One hash for the scripts and all of the user's own Python that they import. It is the same in any clone."""
        from litepick.core.user_imports import code_needed_by

        files = {file for script in scripts for file in code_needed_by(script)}
        return text_hash(ascii(sorted((file.name, self.of(file)) for file in files)))

    def save(self) -> None:
        if self._seen != self._known:
            write_atomically(_MEMO, json.dumps(self._seen))
