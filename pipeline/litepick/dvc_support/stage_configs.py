"""Writes build/config: each stage's settings, with fingerprints of what DVC cannot see. It runs every time."""

import contextlib
import json
import os
import re
from pathlib import Path
from typing import Any

import litepick
from litepick.core import layout
from litepick.core.files import files_under, read_text, write_atomically
from litepick.core.redact import redact
from litepick.dvc_support.fingerprints import FileHashes, code_hash, software, text_hash
from litepick.dvc_support.handover import write_config
from litepick.dvc_support.job import Job
from litepick.dvc_support.outputs import clear_configs, tidy_outputs
from litepick.dvc_support.retry import mark_for_retry
from litepick.sources.pytorch.environment import versions_for
from litepick.variants.compile.installed import without_compiler

Configs = dict[str, dict[str, Any]]

_LAST_SETTINGS = layout.STATE / "settings.json"
# Interpolations, model URIs and home folders can mean something else tomorrow.
_CHANGEABLE = re.compile(rb"\$\{|(?:models|runs):/|~/")


def write_stage_configs() -> None:
    clear_configs()
    configs, hashes = _settings(), FileHashes()
    configs["bundle"]["fingerprint"] = _fingerprint(configs, hashes)
    if layout.BASELINE.exists():
        configs["select"]["files"] = [layout.BASELINE]
    model = configs["convert"]["model"]
    configs["convert"]["pytorch"] = versions_for(model["path"], model["python"])
    # In a fleet, only the job that compiles needs the compilers, and all jobs must agree on the fingerprint.
    configs["check"]["no_compiler"] = [] if Job.current() else without_compiler(configs["check"]["runtime"]["socs"])
    configs["track"]["store"] = text_hash(redact(os.environ.get("MLFLOW_TRACKING_URI", "")))
    for name, config in configs.items():
        files = [hashes.of(Path(file)) for file in config.get("files", [])]
        write_config(name, {**config, "files": files, "software": software(name.partition("/")[0])})
    for name in job.accidents if (job := Job.current()) else ():
        mark_for_retry(name)
    hashes.save()
    for folder in (layout.BUILD, layout.STATE):
        _ignore_in_git(folder)
    tidy_outputs(configs["check"]["variants"].values(), configs["select"]["targets"].values())


def project_fingerprint() -> dict[str, str]:
    """What a bundle made now would record."""
    return _fingerprint(_settings(), FileHashes())


def _fingerprint(configs: Configs, hashes: FileHashes) -> dict[str, str]:
    """A hash of each group of settings, and of each file that they name. It holds no path and no credential."""
    groups = {name: values for name, values in configs["track"]["settings"].items() if name != "tracking"}
    fingerprint = {f"the {name} settings": text_hash(json.dumps(values)) for name, values in groups.items()}
    for file in sorted({Path(file) for config in configs.values() for file in config.get("files", [])}):
        earlier = fingerprint.get(file.name)  # a file of the same name in another folder
        fingerprint[file.name] = text_hash(earlier + hashes.of(file)) if earlier else hashes.of(file)
    return fingerprint


def _settings() -> Configs:
    """Hydra and pydantic would take most of an unchanged run's time, so they start only after an edit."""
    files = [layout.PARAMS, *(layout.CONF / name for name in files_under(layout.CONF))]
    texts = {str(file): file.read_bytes() for file in files if file.is_file() and file.suffix in (".yaml", ".yml")}
    key = text_hash(ascii([texts, litepick.__version__, code_hash("dvc_support.stage_settings")]))
    with contextlib.suppress(OSError, ValueError, KeyError):
        last: Configs = json.loads(_LAST_SETTINGS.read_bytes())[key]
        if all(Path(file).exists() for config in last.values() for file in config.get("files", [])):
            return last

    from litepick.dvc_support.stage_settings import settings_by_stage

    configs = settings_by_stage()
    # Without NUL bytes, so that the patterns also show in UTF-16.
    changeable = any(_CHANGEABLE.search(text.replace(b"\0", b"")) for text in texts.values())
    # An optional folder of records is among a target's files only once it exists.
    if not changeable and not any(target["records"] for target in configs["track"]["settings"]["target"].values()):
        write_atomically(_LAST_SETTINGS, json.dumps({key: configs}))
    return configs


def _ignore_in_git(folder: Path) -> None:
    file = folder / ".gitignore"
    lines = read_text(file).splitlines() if file.exists() else []
    if "*" not in lines:
        write_atomically(file, "\n".join(["*", *lines, ""]))
