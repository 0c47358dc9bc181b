"""The few git commands that litepick runs."""

import subprocess
from pathlib import Path

from litepick.core.errors import LitepickError


def repository_around(folder: Path) -> Path | None:
    """Returns the root of the repository that would track `folder`, or None. The folder need not exist yet."""
    existing = next(parent for parent in (folder, *folder.parents) if parent.is_dir())
    top = _git(existing, "rev-parse", "--show-toplevel")
    if top.returncode != 0 or _git(existing, "check-ignore", "-q", str(folder / "dvc.yaml")).returncode == 0:
        return None
    return Path(top.stdout.removesuffix("\n"))


def create_repository(folder: Path) -> None:
    finished = _git(folder, "init", "-q")
    if finished.returncode != 0:
        raise LitepickError(f"`git init` failed in {folder}: {finished.stderr.strip()}")


def git_state() -> dict[str, str]:
    """Returns the current `commit` and `branch`. Either key is missing if git has no answer for it."""
    questions = {"commit": "--verify", "branch": "--abbrev-ref"}
    answers = {name: _git(Path(), "rev-parse", flag, "HEAD") for name, flag in questions.items()}
    return {name: answer.stdout.strip() for name, answer in answers.items() if answer.returncode == 0}


def unignored_files(pattern: str = "*") -> list[Path]:
    """Returns the full paths of the repository's files that git does not ignore, except for hidden ones."""
    top = repository_around(Path.cwd()) or Path.cwd()
    names = _git(top, "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", pattern).stdout.split("\0")
    return [top / name for name in names if "/." not in f"/{name}" and (top / name).is_file()]


def _git(folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    try:
        command = ["git", *arguments]
        return subprocess.run(
            command, cwd=folder, capture_output=True, text=True, errors="surrogateescape", check=False
        )
    except FileNotFoundError:
        raise LitepickError("git is not installed, and DVC needs it. Install git, then run this again.") from None
