"""The little that litepick asks of git."""

import subprocess
from pathlib import Path

from litepick.core.errors import LitepickError


def repository_around(folder: Path) -> Path | None:
    """The top of the repository that would track `folder`, which need not exist yet."""
    existing = next(parent for parent in (folder, *folder.parents) if parent.is_dir())
    found = _git(existing, "rev-parse", "--show-toplevel")
    if found.returncode != 0 or _git(existing, "check-ignore", "-q", str(folder / "dvc.yaml")).returncode == 0:
        return None
    return Path(found.stdout.removesuffix("\n"))


def create_repository(folder: Path) -> None:
    done = _git(folder, "init", "-q")
    if done.returncode != 0:
        raise LitepickError(f"`git init` failed in {folder}: {done.stderr.strip()}")


def git_state() -> dict[str, str]:
    """The commit and the branch, where there are any."""
    questions = {"commit": "--verify", "branch": "--abbrev-ref"}
    answers = {name: _git(Path(), "rev-parse", flag, "HEAD") for name, flag in questions.items()}
    return {name: answer.stdout.strip() for name, answer in answers.items() if answer.returncode == 0}


def unignored_files(pattern: str = "*") -> list[Path]:
    """The files of the repository that are committed or could be, outside hidden folders, by their full paths."""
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
