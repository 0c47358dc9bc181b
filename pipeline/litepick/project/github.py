"""The GitHub Actions workflow that `litepick init --ci github` writes."""

import importlib.metadata
import json
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from litepick.core.errors import ConfigError
from litepick.dvc_support.fingerprints import LIBRARIES_OF
from litepick.sources.environment import library_versions
from litepick.sources.onnx.installation import CONVERTER, CONVERTER_FOLDER, suggested_setting

REQUIREMENTS = "litepick-requirements.txt"
# A job finds the others' results only if these versions are the same in all of them.
_PINNED = (*dict.fromkeys(library for libraries in LIBRARIES_OF.values() for library in libraries), "mlflow")
_BOTO3 = "boto3  # for an MLflow server whose artifact root is s3://"
_INSTALL_LITEPICK = f"        run: uv pip install -r {REQUIREMENTS}\n"
# Every job needs the converter, because its version is part of the key by which a job finds the others' results.
_INSTALL_ONNX_CONVERTER = f"""\
      - name: Install the ONNX converter where model.python points
        run: |
          uv venv --allow-existing --python 3.12 {CONVERTER_FOLDER}
          uv pip install --python {CONVERTER_FOLDER}/bin/python {CONVERTER}
"""


def github_files(
    folder: Path, repository: Path, extras: Sequence[str] = (), libraries: Sequence[str] = ()
) -> dict[str, str]:
    """Returns the text of each file to write, by its path relative to the project folder.

    The model and its samples need these `extras` of litepick, and the model is converted with these `libraries`.
    """
    inside = folder.relative_to(repository).as_posix()
    if "${{" in inside:
        raise ConfigError(f"GitHub would read the folder name {inside!r} as an expression. Choose another.")
    name = "-".join(["litepick", *re.findall(r"\w+", inside)])
    values = {"NAME": name, "FOLDER": inside, "DIST": f"{inside}/dist", "REPORT": f"{inside}/build/bundle/report.html"}
    template = (Path(__file__).parent / "github_workflow.yml").read_text(encoding="utf-8")
    workflow = re.sub(r"__([A-Z]+)__", lambda match: json.dumps(values[match[1]], ensure_ascii=False), template)
    if "onnx" in extras:
        workflow = workflow.replace(_INSTALL_LITEPICK, _INSTALL_LITEPICK + _INSTALL_ONNX_CONVERTER)
    pins = [f"{library}=={importlib.metadata.version(library)}" for library in _PINNED]
    if libraries:
        versions = library_versions(libraries, None)
        pins += [f"{library}=={version}" if version else library for library, version in versions.items()]
    dvc = f"dvc[s3]=={importlib.metadata.version('dvc')}  # or the extra for your remote: gs, azure, ssh"
    package = f"litepick[{','.join(extras)}]" if extras else "litepick"
    litepick = f"{package} @ {_installed_from()}"
    return {
        os.path.relpath(repository / ".github" / "workflows" / f"{name}.yml", folder): workflow,
        REQUIREMENTS: "\n".join([litepick, dvc, _BOTO3, *pins, ""]),
    }


def next_steps(extras: Sequence[str]) -> str:
    steps = "For CI, add a remote with `dvc remote add -d storage URL`, and the secrets that the workflow names."
    steps += " Use self-hosted runners only in a private repository, because a fork can edit the workflow."
    if "onnx" in extras:
        steps += (
            f" The workflow installs onnx2tf in {CONVERTER_FOLDER}, so the project must name that folder with its `~`: "
            f"litepick run {shlex.quote(suggested_setting())}."
        )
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
