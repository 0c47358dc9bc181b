"""Runs DVC in the project folder."""

import os
import subprocess
import sys
import sysconfig
from collections.abc import Callable, Mapping

from litepick.core.lifetime import signal_when_parent_dies
from litepick.core.terminal import EVENTS_VARIABLE, Event, terminal_width

AFTER_MEASURING = ("select", "bundle", "track", "publish")

_COMMAND = (sys.executable, "-P", "-m", "dvc")


def dvc(*arguments: str, env: Mapping[str, str] | None = None) -> bool:
    """Runs DVC and returns whether it succeeded. DVC and the stages print their own errors to the terminal."""
    command = [*_COMMAND, *arguments]
    finished = subprocess.run(command, env=_environment(env or {}), preexec_fn=signal_when_parent_dies, check=False)
    return finished.returncode == 0


def dvc_with_events(listen: Callable[[Event], None], *arguments: str) -> bool:
    """Runs DVC, passes the stages' events to `listen`, and returns whether it succeeded.

    DVC's own output is passed on only if DVC failed and no stage has reported a failure.
    """
    other_lines, stage_failed = [], False
    with subprocess.Popen(
        [*_COMMAND, *arguments],
        env=_environment({EVENTS_VARIABLE: "1", "COLUMNS": str(terminal_width())}),
        preexec_fn=signal_when_parent_dies,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
    ) as process:
        for line in process.stderr or ():
            if event := Event.parse(line):
                stage_failed |= event.kind == "failed"
                listen(event)
            else:
                other_lines.append(line)
    if process.returncode and not stage_failed:
        listen(Event("failed", ""))
        listen(Event("message", "".join(other_lines).strip() or f"Error: DVC stopped with {process.returncode}."))
    return process.returncode == 0


def _environment(extra: Mapping[str, str]) -> dict[str, str]:
    # The stages must run this install of litepick, even if its virtual environment was never activated.
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
    return {**os.environ, **extra, "PATH": path, "DVC_NO_ANALYTICS": "true"}


def ask_dvc(*arguments: str) -> str:
    """Runs DVC and returns what it prints, or an empty string if it fails."""
    finished = subprocess.run(
        [*_COMMAND, *arguments], env=_environment({}), capture_output=True, text=True, check=False
    )
    return finished.stdout.strip() if finished.returncode == 0 else ""
