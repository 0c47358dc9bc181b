"""Ties a process's life to its parent's, so that a killed run leaves nothing behind."""

import ctypes
import os
import signal
import sys
import threading
import time

_PR_SET_PDEATHSIG = 1
_POLL_INTERVAL_S = 0.5
_libc = ctypes.CDLL(None, use_errno=True)


def signal_when_parent_dies(number: int = signal.SIGKILL) -> None:
    """Asks Linux to send this process a signal when its parent dies. On other systems it does nothing.

    The request survives exec, so this can be the `preexec_fn` of another program. To Linux, the parent is the thread
    that started this process.
    """
    if sys.platform == "linux":
        _libc.prctl(_PR_SET_PDEATHSIG, number)


def die_with_parent(parent: int) -> None:
    """Kills this process when the process `parent` dies. It also works on macOS, and if the parent is already dead."""
    signal_when_parent_dies()

    def check() -> None:
        if os.getppid() != parent:
            os.kill(os.getpid(), signal.SIGKILL)

    def watch() -> None:
        while True:
            time.sleep(_POLL_INTERVAL_S)
            check()

    check()
    if sys.platform != "linux":
        threading.Thread(target=watch, daemon=True).start()
