"""Finds the project's own scripts that a target's command runs."""

import itertools
from contextlib import suppress
from pathlib import Path

from litepick.core.errors import ConfigError
from litepick.core.git import unignored_files
from litepick.core.usercode import locate


def scripts_in(command: list[str]) -> list[Path]:
    """Returns the scripts that the command names. Files that git ignores are left out, so that all clones agree."""
    named = [Path(word) for word in command]
    for flag, module in itertools.pairwise(command):
        if flag != "-m":
            continue
        for name in (module, f"{module}.__main__"):
            with suppress(ConfigError):
                named.append(locate(name))
    scripts = {file.resolve() for file in named if _is_script(file)}
    return sorted(scripts.intersection(unignored_files())) if scripts else []


def _is_script(file: Path) -> bool:
    """Whether the file is a Python or shell script, or starts with `#!`.

    Only scripts count as code, because any other file on a command line may be one that the command writes.
    """
    try:
        if not file.is_file():
            return False
        with file.open("rb") as content:
            return file.suffix in (".py", ".sh") or content.read(2) == b"#!"
    except (OSError, ValueError):
        return False
