"""Finds the Python that has a source's libraries, which is litepick's own or the one that `model.python` names."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

_SECONDS_TO_ANSWER = 60
# A build's label such as +cpu is left out, so that the machines of a fleet agree.
_PRINT_VERSIONS = """
import importlib.metadata as m, json, sys
print(json.dumps({n: next((d.version.split("+")[0] for d in m.distributions(name=n)), None) for n in sys.argv[1:]}))
"""


def python_for(setting: str | None) -> str:
    """Returns the interpreter's path without following links.

    A virtual environment's Python is a link to an interpreter that lacks the environment's packages.
    """
    if setting is None:
        return sys.executable
    path = Path(setting).expanduser()
    if path.is_dir():
        path /= "bin/python"
    return str(path.absolute()) if path.exists() else setting


def child_environment() -> dict[str, str]:
    # With PYTHONSAFEPATH, a user's torch.py or select.py in the project folder cannot shadow a library.
    return {**os.environ, "PYTHONSAFEPATH": "1"}


def library_versions(libraries: Sequence[str], setting: str | None) -> dict[str, str | None]:
    """Returns each library's version, or None if it is missing. `convert` then says what to install."""
    try:
        done = subprocess.run(
            [python_for(setting), "-c", _PRINT_VERSIONS, *libraries],
            env=child_environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS_TO_ANSWER,
            check=True,
        )
        return dict(json.loads(done.stdout.splitlines()[-1]))
    except (OSError, subprocess.SubprocessError, ValueError, IndexError):
        return dict.fromkeys(libraries)
