"""Writes each stage's settings to build/config, with fingerprints of the files and the code that DVC does not track.

This runs in every `dvc repro`, so it must be fast when nothing has changed.
"""

import contextlib
import json
import os
import re
import uuid
from pathlib import Path
from typing import Any

import litepick
from litepick.core import layout
from litepick.core.files import decode_text, files_under, write_atomically
from litepick.core.redact import redact
from litepick.core.terminal import warn
from litepick.dvc_support import imports
from litepick.dvc_support.fingerprints import FileHashes, code_hash, software, text_hash
from litepick.dvc_support.fleet_job import FleetJob
from litepick.dvc_support.handover import SAMPLES_FUNCTION, write_config
from litepick.dvc_support.outputs import clear_configs, tidy_outputs
from litepick.dvc_support.pointers import pull_missing
from litepick.dvc_support.retry import mark_for_retry
from litepick.sources.libraries import versions_for
from litepick.sources.onnx.files import require_weight_files, weight_files
from litepick.variants.compile.installed import without_compiler

Configs = dict[str, dict[str, Any]]

# What a bundle's fingerprint calls the samples, since the name of their file must not ship.
SAMPLES_ENTRY = "the samples"

_RANDOM_SAMPLES = "random"
_CACHE_FILE = layout.STATE / "settings.json"
# These can change their meaning while the file stays the same: an interpolation, a model URI, a path in the home
# folder, and a hub name with no commit.
_OUTSIDE_REFERENCE = re.compile(r"\$\{|(?:models|runs):/|~/|hf:[\w/](?![\w./-]*@[0-9a-f]{40}\b)")
_COMMENT = re.compile(r"(?:^| )#[^'\"\n]*$", re.MULTILINE)  # one with a quote in it might be the end of a quoted value


def write_stage_configs() -> None:
    clear_configs()
    hashes = FileHashes()
    configs = _with_user_code(_with_weight_files(_settings()), hashes)
    configs["bundle"]["fingerprint"] = _fingerprint(configs, hashes)
    del configs["convert"]["samples_path"]  # a module's path is absolute, so it differs between clones
    if configs["convert"].get("yields") == _RANDOM_SAMPLES:
        # The jobs of a fleet must agree on the fingerprint, so there the samples are drawn once for each commit.
        configs["convert"]["yields"] = job.commit if (job := FleetJob.current()) else uuid.uuid4().hex
    if layout.BASELINE.exists():
        configs["select"]["files"] = [layout.BASELINE]
    model = configs["convert"]["model"]
    configs["convert"]["pytorch"] = versions_for(model["path"], model["python"])
    # In a fleet, only the job that compiles needs the compilers, and all jobs must agree on the fingerprint.
    socs = configs["check"]["runtime"]["socs"]
    configs["check"]["no_compiler"] = [] if FleetJob.current() else without_compiler(socs)
    configs["track"]["store"] = text_hash(redact(os.environ.get("MLFLOW_TRACKING_URI", "")))
    for name, config in configs.items():
        files = [hashes.of(Path(file)) for file in config.get("files", [])]
        write_config(name, {**config, "files": files, "software": software(name.partition("/")[0])})
    for name in job.accidents if (job := FleetJob.current()) else ():
        mark_for_retry(name)
    hashes.save()
    imports.save_cache()
    for folder in (layout.BUILD, layout.STATE):
        _ignore_in_git(folder)
    tidy_outputs(configs["check"]["variants"].values(), configs["select"]["targets"].values())


def project_fingerprint() -> dict[str, str]:
    """Returns the fingerprint that a bundle would record if it were made from the project as it is."""
    hashes = FileHashes()
    return _fingerprint(_with_user_code(_with_weight_files(_settings()), hashes), hashes)


def _with_weight_files(configs: Configs) -> Configs:
    """Adds an ONNX model's external weights to its files. The model names them, so the cached settings cannot."""
    model = Path(configs["convert"]["model"]["path"])
    pull_missing(weight_files(model))
    configs["convert"]["files"] += map(str, require_weight_files(model))
    return configs


def _with_user_code(configs: Configs, hashes: FileHashes) -> Configs:
    """Replaces each path under `code` with a hash of that file and its imports, and hashes a function's samples."""
    for config in configs.values():
        files = {purpose: [Path(file)] for purpose, file in config.get("code", {}).items()}
        if command := config.pop("command", None):
            from litepick.dvc_support.scripts import scripts_in

            if scripts := scripts_in(command):
                files[f"the command of {config['name']}"] = scripts
        config["code"] = {purpose: hashes.of_code(paths) for purpose, paths in files.items()}
    convert = configs["convert"]
    if code := convert["code"].get(SAMPLES_FUNCTION):
        from litepick.dvc_support.sample_function import fingerprint_of_yields

        convert["yields"] = fingerprint_of_yields(convert, code) or _RANDOM_SAMPLES
        if convert["yields"] == _RANDOM_SAMPLES:
            warn(
                f"{convert['model']['samples']} yields other samples at each call, so every run converts again, and "
                "`accept` and `diff` cannot see new data behind it. Seed its random numbers."
            )
    return configs


def _fingerprint(configs: Configs, hashes: FileHashes) -> dict[str, str]:
    """Returns a hash of each group of settings, and of each file that the settings name.

    The result ships in dist/, so it must not hold a path, a credential or the name of the samples.
    """
    groups = {name: values for name, values in configs["track"]["settings"].items() if name != "tracking"}
    fingerprint = {f"the {name} settings": text_hash(json.dumps(values)) for name, values in groups.items()}
    convert = configs["convert"]
    for file in sorted({Path(file) for config in configs.values() for file in config.get("files", [])}):
        name = SAMPLES_ENTRY if str(file) == convert["samples_path"] else file.name
        earlier = fingerprint.get(name)  # a file of the same name in another folder
        fingerprint[name] = text_hash(earlier + hashes.of(file)) if earlier else hashes.of(file)
    for config in configs.values():
        fingerprint |= {f"the code behind {purpose}": digest for purpose, digest in config["code"].items()}
    if "yields" in convert:
        fingerprint[f"what {SAMPLES_FUNCTION} yields"] = convert["yields"]
    return fingerprint


def _settings() -> Configs:
    """Returns each stage's settings, from a cache if no settings file has changed.

    Hydra and pydantic would otherwise take most of the time of an unchanged run.
    """
    files = [layout.PARAMS, *(layout.CONF / name for name in files_under(layout.CONF))]
    texts = {str(file): file.read_bytes() for file in files if file.is_file() and file.suffix in (".yaml", ".yml")}
    key = text_hash(ascii([texts, Path.cwd(), litepick.__version__, code_hash("dvc_support.stage_settings")]))
    with contextlib.suppress(OSError, ValueError, KeyError):
        last: Configs = json.loads(_CACHE_FILE.read_bytes())[key]
        if all(Path(file).exists() for config in last.values() for file in config.get("files", [])):
            return last

    from litepick.dvc_support.stage_settings import settings_by_stage

    configs = settings_by_stage()
    refers_outside = any(_OUTSIDE_REFERENCE.search(_COMMENT.sub("", decode_text(text))) for text in texts.values())
    # An optional folder of records is among a target's files only once it exists, so that cannot be cached either.
    reads_records = any(target["records"] for target in configs["track"]["settings"]["target"].values())
    if not refers_outside and not reads_records:
        write_atomically(_CACHE_FILE, json.dumps({key: configs}))
    return configs


def _ignore_in_git(folder: Path) -> None:
    file = folder / ".gitignore"
    content = file.read_bytes() if file.exists() else b""
    if b"*" not in content.splitlines():
        write_atomically(file, b"*\n" + content)
