"""The files that a new project starts with."""

from pathlib import Path

_PACKAGED = Path(__file__).parent / "starter"
# A wheel has a copy of these files inside the package. In a checkout they are at the root of the repository.
TEMPLATE = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[3]

IGNORED = ("/build/", "/dist/", "/.litepick/", "/mlflow.db", "/mlruns/", "/mlartifacts/")
DVC_FILES = {
    ".dvc/config": "[core]\n    analytics = false\n    check_update = false\n",
    ".dvc/.gitignore": "/config.local\n/tmp\n/cache\n",
}
