"""Remembering the steps that crashed or gave wrong outputs."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from litepick.bundle.loaders.python import Json
from litepick.bundle.loaders.python.entry_points import _entry_points
from litepick.bundle.loaders.python.manifest import _Shipped

_CRASHES_UNTIL_BAN = 2


def _history_file(shipped: _Shipped, step: Json, artifact: Json, decode_only: bool = False) -> Path:
    entry_points = _entry_points(shipped.manifest["model"], step, artifact, decode_only)
    checks = {entry.signature: entry.cases for entry in entry_points}
    return shipped.state_file(artifact["sha256"], checks, step["delegate"], step["options"])


class _History:
    """What earlier starts found out about one step, with one model file, on one version of the OS and the app."""

    def __init__(self, file: Path, *, lock: bool, sync: bool = True) -> None:
        """With `lock`, the file stays locked until `close`. Without it, the history is only read and never saved.

        With `sync`, each save waits for the disk, because a faulty driver may crash the whole machine.
        """
        self._sync = sync
        self.crashes, self.passed_self_check = 0, False
        self.self_check_failure: str | None = None
        self._descriptor: int | None = None
        # The model must still load if the disk is read-only or the file is damaged. The history is then empty.
        with suppress(OSError, ValueError, TypeError):
            if lock:
                file.parent.mkdir(parents=True, exist_ok=True)
                self._descriptor = os.open(file, os.O_RDWR | os.O_CREAT, 0o644)
                # A server's workers start together, and must not mistake each other's attempts for crashes.
                fcntl.flock(self._descriptor, fcntl.LOCK_EX)
            crashes, passed, failure = json.loads(file.read_bytes())
            self.crashes, self.passed_self_check, self.self_check_failure = int(crashes), passed, failure

    @property
    def ban_reason(self) -> str | None:
        """Says why the step must not be started, or is None if it may be."""
        if self.self_check_failure:
            return self.self_check_failure
        if self.crashes >= _CRASHES_UNTIL_BAN:
            return f"it ended the process {self.crashes} times during start-up"
        return None

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Saves one more crash before the block, and resets the count after it.

        The crash therefore stays on disk only if the process dies inside the block.
        """
        self._save(self.crashes + 1)
        try:
            yield
        finally:
            self._save(0)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)

    def _save(self, crashes: int) -> None:
        if self._descriptor is not None:
            with suppress(OSError):
                content = json.dumps([crashes, self.passed_self_check, self.self_check_failure]).encode()
                written = os.pwrite(self._descriptor, content, 0)
                os.ftruncate(self._descriptor, written)
                if self._sync:
                    os.fsync(self._descriptor)
