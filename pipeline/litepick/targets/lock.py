"""Lets one job at a time use a physical device, among all the projects and users of this machine."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from litepick.core.errors import TargetError
from litepick.core.terminal import say

FOLDER_VARIABLE = "LITEPICK_LOCKS"
# This is not `tempfile.gettempdir()`, because CI systems and macOS give each job or user a TMPDIR of its own.
_SHARED_FOLDER = "/tmp/litepick-locks"
_SECONDS_BETWEEN_REMINDERS = 60


class DeviceBusy(TargetError):
    """Another job holds the device."""


@contextmanager
def exclusive_use(name: str, identity: str, *, wait: bool = True) -> Iterator[None]:
    """Holds the device's lock, and waits for it as long as it takes.

    `identity` says which device to lock, and `name` is the target's name, for messages. If `wait` is false, a device
    that is in use raises `DeviceBusy` at once. The system releases the lock of a job that is killed.
    """
    folder = Path(os.environ.get(FOLDER_VARIABLE) or _SHARED_FOLDER)
    digest = hashlib.sha256(identity.encode(errors="surrogateescape")).hexdigest()
    lock = FileLock(folder / f"{digest[:32]}.lock", mode=0o666)
    try:
        _make_shared(folder)
        _acquire(lock, name, wait)
    except (PermissionError, FileExistsError, NotADirectoryError) as error:
        raise TargetError(
            f"Cannot lock target {name!r} in {folder}: {error.strerror}. "
            f"Set {FOLDER_VARIABLE} to a folder in which every job on this machine can write."
        ) from error
    try:
        yield
    finally:
        lock.release()


def _make_shared(folder: Path) -> None:
    with suppress(FileExistsError):
        folder.mkdir(parents=True)
        # The sticky bit is left off. With it, Linux would keep one user from opening another user's lock file.
        folder.chmod(0o777)


def _acquire(lock: FileLock, name: str, wait: bool) -> None:
    timeout_s = 0
    while True:
        try:
            lock.acquire(timeout=timeout_s)
            return
        except Timeout:
            if not wait:
                raise DeviceBusy("Another job is using the device. Ask again when it has finished.") from None
            say(f"{name}: waiting for another job to finish with the device")
            timeout_s = _SECONDS_BETWEEN_REMINDERS
