"""DVC rewrites two of its files in place, and refuses to start once a signal or a full disk has cut either short."""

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
from litepick.dvc_support.records import dvc_root, is_litepicks, read_yaml

_DAMAGED_LOCK = layout.STATE / "damaged-dvc.lock"
# Deeper than six spaces are the params, where a key alone stands for null.
_ENDS_BEFORE_A_VALUE = re.compile(rb"^ {0,6}\S.*:\s*\Z", re.MULTILINE)
# A killed process lets go of its files a moment after it is reported dead.
_SECONDS_TO_LET_GO = 0.5


def clear_torn_files() -> None:
    """Also clears claims that were left to a zombie, which DVC takes for alive."""
    claims = dvc_root() / ".dvc" / "tmp" / "rwlock"
    if not (_is_abandoned(claims) or _is_torn(layout.DVC_LOCK)):
        return
    # A file that a live DVC is writing only looks torn, so this takes DVC's own lock.
    lock = claims.with_name("lock")
    if lock.exists() and lock.stat().st_nlink > 1:  # how DVC holds it under `core.hardlink_lock`
        return
    with contextlib.suppress(Timeout), FileLock(lock, timeout=_SECONDS_TO_LET_GO):
        if _is_abandoned(claims):
            claims.unlink(missing_ok=True)
            warn("Cleared .dvc/tmp/rwlock, which an interrupted DVC had left.")
        if _is_torn(layout.DVC_LOCK):
            layout.STATE.mkdir(exist_ok=True)
            layout.DVC_LOCK.replace(_DAMAGED_LOCK)
            warn(f"dvc.lock was damaged, and is now {_DAMAGED_LOCK}. DVC restores finished stages from its cache.")


def forget_earlier_runs() -> None:
    """The user's own stages keep their entries in dvc.lock."""
    clear_configs()
    clear_results()
    lock = read_yaml(layout.DVC_LOCK)
    if others := {name: stage for name, stage in lock.get("stages", {}).items() if not is_litepicks(stage)}:
        write_atomically(layout.DVC_LOCK, yaml.safe_dump({**lock, "stages": others}, sort_keys=False))
    else:
        layout.DVC_LOCK.unlink(missing_ok=True)


def _is_running(pid: int) -> bool:
    try:
        return bool(psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


def _is_abandoned(claims: Path) -> bool:
    try:
        text = claims.read_text(encoding="utf-8")
        json.loads(text)
    except FileNotFoundError:
        return False
    except ValueError:
        return True
    holders = {int(pid) for pid in re.findall(r'"pid": (\d+)', text)}
    return bool(holders) and not any(map(_is_running, holders))


def _is_torn(lock: Path) -> bool:
    try:
        text = lock.read_bytes()
        content = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except FileNotFoundError:
        return False
    except yaml.YAMLError:
        return True
    # A cut after a whole line with a value only loses entries, which DVC works out again.
    return not content or not text.endswith(b"\n") or bool(_ENDS_BEFORE_A_VALUE.search(text))
