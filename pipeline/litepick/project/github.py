"""The GitHub Actions workflow that `litepick init --ci github` writes."""

import importlib.metadata
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from litepick.core.errors import ConfigError
from litepick.sources.environment import library_versions

REQUIREMENTS = "litepick-requirements.txt"
# A job finds the others' results only if these versions are the same in all of them.
_PINNED = ("tensorflow", "keras", "tf-keras", "ai-edge-litert", "litert-quantizer", "mlflow")
_BOTO3 = "boto3  # for an MLflow server whose artifact root is s3://"


def github_files(
    folder: Path, repository: Path, extra: str | None = None, libraries: Sequence[str] = ()
) -> dict[str, str]:
    """Returns the text of each file to write, by its path relative to the project folder.

    The model needs this `extra` of litepick, and is converted with these `libraries`.
    """
    inside = folder.relative_to(repository).as_posix()
    if "${{" in inside:
        raise ConfigError(f"GitHub would read the folder name {inside!r} as an expression. Choose another.")
    name = "-".join(["litepick", *re.findall(r"\w+", inside)])
    values = {"NAME": name, "FOLDER": inside, "DIST": f"{inside}/dist", "REPORT": f"{inside}/build/bundle/report.html"}
    template = (Path(__file__).parent / "github_workflow.yml").read_text(encoding="utf-8")
    workflow = re.sub(r"__([A-Z]+)__", lambda match: json.dumps(values[match[1]], ensure_ascii=False), template)
    pins = [f"{library}=={importlib.metadata.version(library)}" for library in _PINNED]
    if libraries:
        versions = library_versions(libraries, None)
        pins += [f"{library}=={version}" if version else library for library, version in versions.items()]
    dvc = f"dvc[s3]=={importlib.metadata.version('dvc')}  # or the extra for your remote: gs, azure, ssh"
    litepick = f"litepick{f'[{extra}]' if extra else ''} @ {_installed_from()}"
    return {
        os.path.relpath(repository / ".github" / "workflows" / f"{name}.yml", folder): workflow,
        REQUIREMENTS: "\n".join([litepick, dvc, _BOTO3, *pins, ""]),
    }


def next_steps() -> str:
    steps = "For CI, add a remote with `dvc remote add -d storage URL`, and the secrets that the workflow names."
    steps += " Use self-hosted runners only in a private repository, because a fork can edit the workflow."
    if "file:" in _installed_from():
        steps += (
            f" The first line of {REQUIREMENTS} is a local path: change it to a git URL that the runners can reach."
        )
    return steps


def _installed_from() -> str:
    origin = json.loads(importlib.metadata.distribution("litepick").read_text("direct_url.json") or "{}")
    url: str = origin.get("url", "file:///path/to/litepick")
    if vcs := origin.get("vcs_info"):
        return f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    return url
