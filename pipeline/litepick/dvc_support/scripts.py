"""The project's own scripts that a target's command runs."""

import itertools
from contextlib import suppress
from pathlib import Path

from litepick.core.errors import ConfigError
from litepick.core.git import unignored_files
from litepick.core.usercode import locate


def scripts_in(command: list[str]) -> list[Path]:
    """Only files that git does not ignore count, so that all the clones of a fleet agree."""
    named = [Path(word) for word in command]
    for flag, module in itertools.pairwise(command):
        for name in (module, f"{module}.__main__") if flag == "-m" else ():
            with suppress(ConfigError):
                named.append(locate(name))
    scripts = {file.resolve() for file in named if _is_script(file)}
    return sorted(scripts.intersection(unignored_files())) if scripts else []


def _is_script(file: Path) -> bool:
    """Other files on a command line may be what the command writes."""
    try:
        if not file.is_file():
            return False
        with file.open("rb") as content:
            return file.suffix in (".py", ".sh") or content.read(2) == b"#!"
    except (OSError, ValueError):
        return False
