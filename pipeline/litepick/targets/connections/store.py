"""Manages litepick's folder on a target. Files are named by their hash, so each is sent only once."""

import contextlib
import hashlib
import secrets
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from litepick.core.errors import TargetError
from litepick.core.files import sha256
from litepick.targets.connections.base import Connection, Finished

_PREFIX = "litepick-"  # nothing else in the folder is ever touched
_KEEP_DAYS = 14

_HEX = "[0-9a-f]"
# The folder may be the user's home, where other names can have the prefix too.
_OWN_NAMES = " -o ".join(f'-name "{_PREFIX}{end}"' for end in (_HEX * 32, f"scratch-{_HEX * 8}-*", f"cache-{_HEX * 8}"))
_OPEN = (
    'mkdir -p "$1" && cd "$1" || exit; '
    f'find . -maxdepth 1 "(" {_OWN_NAMES} ")" -mtime +{_KEEP_DAYS} -exec rm -r {{}} +; ls'
)
# The file is touched because adb keeps its old date, which would get it deleted as expired.
_MOVE_INTO_PLACE = 'cd "$1" && chmod 755 "$2" && touch "$2" && mv -f "$2" "$3"'
# This makes copies, since Android's shell may be unable to make hard links, and a DSP may not follow symbolic ones.
_COPY = 'cd "$1" && d=$2 && shift 2 && mkdir -p "$d" && while [ $# != 0 ]; do cp "$1" "$d/$2" || exit; shift 2; done'
_RUN = 'cd "$1" && rm -f "$2"* && shift 2 && exec "$@"'


class Store:
    """The folder on the target. Its file names are relative to it, and need no quoting in any program's flags."""

    def __init__(self, connection: Connection, folder: str) -> None:
        self._connection = connection
        self._folder = connection.absolute(folder)
        self._scratch = f"{_PREFIX}scratch-{secrets.token_hex(4)}-"
        self._cache = f"{_PREFIX}cache-{secrets.token_hex(4)}"
        try:
            self._present = set(connection.shell(_OPEN, self._folder).split())
        except TargetError as error:
            raise type(error)(f"{error}. litepick needs to write to {folder}; `folder` names another place.") from error

    def put(self, file: Path, digest: str) -> str:
        name = _PREFIX + digest[:32]
        if name not in self._present:
            # The file has a scratch name until it has fully arrived, so that a partial file is never used.
            draft = self.scratch("draft")
            self._connection.push(file, f"{self._folder}/{draft}")
            self._connection.shell(_MOVE_INTO_PLACE, self._folder, draft, name)
            self._present.add(name)
        return name

    def put_bytes(self, data: bytes) -> str:
        with tempfile.NamedTemporaryFile() as file:
            file.write(data)
            file.flush()
            return self.put(Path(file.name), hashlib.sha256(data).hexdigest())

    def put_named(self, purpose: str, files: Mapping[str, Path]) -> str:
        """Puts the files in a folder under the given names, and returns its full path. It lasts until `close`."""
        folder = f"{self.cache()}/{purpose}"
        pairs = [word for name, file in files.items() for word in (self.put(file, sha256(file)), name)]
        self._connection.shell(_COPY, self._folder, folder, *pairs)
        return f"{self._folder}/{folder}"

    def scratch(self, purpose: str) -> str:
        """Returns a file name for a program to write to. Each `run` first removes such files, so none is stale."""
        return self._scratch + purpose

    def cache(self) -> str:
        """Returns a folder for programs to write to, which lasts until `close`."""
        if self._cache not in self._present:
            self._connection.shell('mkdir -p "$1/$2"', self._folder, self._cache)
            self._present.add(self._cache)
        return self._cache

    def run(self, words: Sequence[str], timeout_s: float) -> Finished:
        return self._connection.run(["sh", "-c", _RUN, "sh", self._folder, self._scratch, *words], timeout_s)

    def get(self, name: str) -> bytes:
        return self._connection.pull(f"{self._folder}/{name}")

    def get_if_there(self, name: str) -> bytes:
        """Returns the file's bytes, which are empty if the file does not exist."""
        finished = self._connection.run(["cat", f"{self._folder}/{name}"], limit=None)
        return b"" if finished.exit_code else finished.stdout

    def close(self) -> None:
        with contextlib.suppress(TargetError):
            self._connection.shell('cd "$1" && rm -rf "$2"* "$3"', self._folder, self._scratch, self._cache)
