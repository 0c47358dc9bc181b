"""Runs are stored on disk first and logged from there, so nothing is lost while a server is down."""

import hashlib
import json
import shutil
import time
from pathlib import Path
from typing import Any

from litepick.config.tracking import TrackingSettings
from litepick.core import layout
from litepick.core.files import sha256, write_atomically
from litepick.core.git import git_state
from litepick.core.worker import Worker
from litepick.tracking import store
from litepick.tracking.database import create_database, database_file
from litepick.tracking.direct import log_directly
from litepick.tracking.entry import Entry, EntryFolder, Logged

# MLflow by itself would retry for minutes. This limit leaves time to import it and to create a new database's tables.
_CONNECT_TIMEOUT_S = 60
_LOG_TIMEOUT_S = 600


class Outbox:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def add(self, bundle: Path, review: Path, settings: dict[str, Any]) -> str:
        """Stores a run and returns its key. If the same results are already waiting, they keep their first commit."""
        content = _digest(sha256(bundle), sha256(review), json.dumps(settings))
        for entry, _ in self._waiting():
            if entry.content == content:
                return entry.key
        git = git_state()
        key = _digest(content, git.get("commit", ""))
        files = EntryFolder(self._folder / key)
        shutil.rmtree(files.root, ignore_errors=True)
        shutil.copytree(bundle, files.bundle)
        for file in (review / layout.SUMMARY.name, review / "summary.md", bundle / layout.MANIFEST_NAME):
            if file.exists():
                shutil.copyfile(file, files.artifacts / file.name)
        shutil.copyfile(bundle / layout.REPORT_NAME, files.artifacts / layout.REPORT_NAME)
        write_atomically(files.artifacts / "config.json", json.dumps(settings, indent=2))
        # The record is written last. A folder without one was interrupted, and is ignored.
        entry = Entry(key=key, content=content, created_ms=time.time_ns() // 10**6, git=git, settings=settings)
        entry.write(files.record)
        return key

    def send(self, uri: str, settings: TrackingSettings) -> dict[str, Logged]:
        """Logs every waiting run, oldest first, and returns where each one went, by key. Raises `LitepickError`."""
        if (file := database_file(uri)) and not file.exists():
            with Worker(_CONNECT_TIMEOUT_S) as worker:
                worker.call(create_database, file)
        logged, is_connected = {}, False
        with Worker(_CONNECT_TIMEOUT_S) as worker:
            for entry, files in self._waiting():
                direct = log_directly(uri, files, settings)
                if direct is None and not is_connected:
                    worker.call(store.connect, uri)
                    worker.timeout_s, is_connected = _LOG_TIMEOUT_S, True
                logged[entry.key] = direct or worker.call(store.log_entry, uri, files, settings)
                files.record.unlink()
                shutil.rmtree(files.root)
        return logged

    def _waiting(self) -> list[tuple[Entry, EntryFolder]]:
        folders = (EntryFolder(path) for path in self._folder.glob("*"))
        waiting = [(Entry.read(files.record), files) for files in folders if files.record.exists()]
        return sorted(waiting, key=lambda pair: pair[0].created_ms)


def _digest(*parts: str) -> str:
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:32]
