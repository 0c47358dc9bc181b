"""Repairs what an interrupted DVC leaves behind.

DVC rewrites dvc.lock and .dvc/tmp/rwlock in place, and refuses to start if a signal or a full disk truncated either.
"""

import contextlib
import json
import re
from pathlib import Path

import psutil
import yaml
from filelock import FileLock, Timeout

from litepick.core import layout
from litepick.core.files import write_atomically
from litepick.core.terminal import warn
from litepick.dvc_support.outputs import clear_configs, clear_results
from litepick.dvc_support.records import dvc_root, is_litepick_stage, read_yaml

_DAMAGED_LOCK = layout.STATE / "damaged-dvc.lock"
# Matches a last line that has a key and no value. Lines that are indented by more than six spaces are left out: they
# hold the params, where a key without a value stands for null.
_ENDS_BEFORE_A_VALUE = re.compile(rb"^ {0,6}\S.*:\s*\Z", re.MULTILINE)
# A killed process releases its locks a moment after it is reported dead.
_LOCK_TIMEOUT_S = 0.5


def clear_torn_files() -> None:
    """Clears either file if it is truncated. Also clears an rwlock held by a zombie, which DVC takes to be alive."""
    rwlock = dvc_root() / ".dvc" / "tmp" / "rwlock"
    if not (_is_abandoned(rwlock) or _is_truncated(layout.DVC_LOCK)):
        return
    # A file also looks truncated while a running DVC is writing it, so this takes DVC's own lock first.
    lock = rwlock.with_name("lock")
    if lock.exists() and lock.stat().st_nlink > 1:  # DVC holds the lock, and `core.hardlink_lock` is on
        return
    with contextlib.suppress(Timeout), FileLock(lock, timeout=_LOCK_TIMEOUT_S):
        if _is_abandoned(rwlock):
            rwlock.unlink(missing_ok=True)
            warn("Cleared .dvc/tmp/rwlock, which an interrupted DVC had left.")
        if _is_truncated(layout.DVC_LOCK):
            layout.STATE.mkdir(exist_ok=True)
            layout.DVC_LOCK.replace(_DAMAGED_LOCK)
            warn(f"dvc.lock was damaged, and is now {_DAMAGED_LOCK}. DVC restores finished stages from its cache.")


def forget_earlier_runs() -> None:
    """Deletes the configs, the measurements and litepick's entries in dvc.lock. The user's own stages keep theirs."""
    clear_configs()
    clear_results()
    lock = read_yaml(layout.DVC_LOCK)
    if others := {name: stage for name, stage in lock.get("stages", {}).items() if not is_litepick_stage(stage)}:
        write_atomically(layout.DVC_LOCK, yaml.safe_dump({**lock, "stages": others}, sort_keys=False))
    else:
        layout.DVC_LOCK.unlink(missing_ok=True)


def _is_running(pid: int) -> bool:
    try:
        return bool(psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


def _is_abandoned(rwlock: Path) -> bool:
    """Returns whether the file is truncated, or names only processes that have ended."""
    try:
        text = rwlock.read_text(encoding="utf-8")
        json.loads(text)
    except FileNotFoundError:
        return False
    except ValueError:
        return True
    holders = {int(pid) for pid in re.findall(r'"pid": (\d+)', text)}
    return bool(holders) and not any(map(_is_running, holders))


def _is_truncated(lock: Path) -> bool:
    try:
        text = lock.read_bytes()
        content = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except FileNotFoundError:
        return False
    except yaml.YAMLError:
        return True
    # A file that was cut after a complete line is harmless: it only lacks entries, which DVC computes again.
    return not content or not text.endswith(b"\n") or bool(_ENDS_BEFORE_A_VALUE.search(text))
