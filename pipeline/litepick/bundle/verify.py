"""Reads a manifest, and checks it against itself and against the files beside it."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from litepick.backends import CPU_PATHS, backend_for, delegates_on
from litepick.bundle.ai_pack import files_in_pack
from litepick.core.errors import ManifestError
from litepick.core.files import read_text, sha256, size_in_bytes
from litepick.core.layout import DIST, MANIFEST_NAME, PARAMS
from litepick.records.base import MAX_RECORD_BYTES
from litepick.records.generation import DECODE
from litepick.records.manifest import (
    NEWEST_SCHEMA_VERSION,
    Manifest,
    ShippedArtifact,
    ShippedEntryPoint,
    all_steps_of,
    chains_of,
)
from litepick.records.match import canonical
from litepick.records.names import Platform
from litepick.records.plan import Plan

_MAX_PROBLEMS_SHOWN = 10
# A backslash or a drive letter would lead elsewhere on Windows.
_NOT_PORTABLE = re.compile(r"[\\:\x00-\x1f]")
_REFETCH = "Fetch or build the bundle again."


def read_manifest(path: Path) -> Manifest:
    """Reads a manifest, given its path or its folder. It checks the schema, but not the files that are named."""
    file = _manifest_file(path)
    text = _read(file)
    _refuse_newer_schema(text, file)
    return Manifest.parse(text, str(file))


def verify(path: Path) -> Manifest:
    """Reads a manifest, and checks its references, each file's size and hash, and the platforms' own manifests."""
    file = _manifest_file(path)
    manifest = _verify_alone(file)
    for platform, relative in manifest.platform_manifests.items():
        own_file = _inside(file.parent, relative)
        if _app_behaviour(_verify_alone(own_file), platform) != _app_behaviour(manifest.for_the_app(), platform):
            raise ManifestError(
                f"{own_file} and {file} disagree about {platform}: they come from different runs. {_REFETCH}"
            )
    return manifest


def text_sha256(file: Path) -> str:
    """Hashes a loader or a build file. The hash is the same whichever line endings git gave the file."""
    return hashlib.sha256(read_text(file).encode()).hexdigest()


def _manifest_file(path: Path) -> Path:
    return path / MANIFEST_NAME if os.path.isdir(path) else path  # noqa: PTH112 - Path.is_dir can raise


def _read(file: Path) -> str:
    try:
        if file.stat().st_size > MAX_RECORD_BYTES:
            raise ManifestError(f"{file} is over the limit of {MAX_RECORD_BYTES >> 20} MB for a manifest.")
        if not file.is_file():
            raise ManifestError(f"{file} is not a plain file.")
        text = read_text(file)
    except OSError as error:
        raise ManifestError(f"Cannot read {file}: {error.strerror}. `dvc repro` writes dist/manifest.json.") from error
    if text.startswith("version https://git-lfs"):
        raise ManifestError(f"{file} is a Git LFS pointer. Run `git lfs pull`.")
    if re.search("^<<<<<<< ", text, re.MULTILINE):
        raise ManifestError(f"{file} holds a merge conflict. Take one side whole.")
    return text


def _refuse_newer_schema(text: str, file: Path) -> None:
    try:
        version = json.loads(text)["schema_version"]
    except (ValueError, TypeError, KeyError, RecursionError):
        return  # the schema check says what is wrong, and where
    if isinstance(version, int) and version > NEWEST_SCHEMA_VERSION:
        raise ManifestError(
            f"{file} has schema version {version}, and this litepick reads up to version {NEWEST_SCHEMA_VERSION}. "
            "Upgrade litepick."
        )


def _verify_alone(file: Path) -> Manifest:
    """Verifies one manifest and its files, without comparing it with the platforms' own manifests."""
    manifest = read_manifest(file)
    try:
        problems = [*_reference_problems(manifest), *_file_problems(manifest, file.parent)]
    except OSError as error:
        raise ManifestError(f"Cannot read {error.filename}: {error.strerror}.") from error
    if problems:
        listed = "".join(f"\n  {problem}" for problem in list(dict.fromkeys(problems))[:_MAX_PROBLEMS_SHOWN])
        raise ManifestError(f"{file} does not verify:{listed}\n{_REFETCH}")
    return manifest


def _reference_problems(manifest: Manifest) -> Iterator[str]:
    if not manifest.platforms:
        yield "it has no platform"
    for platform in sorted(manifest.platform_manifests.keys() - manifest.platforms.keys()):
        yield f"{platform} has a manifest of its own, but no plan"
    for platform, plan in manifest.platforms.items():
        yield from (f"{platform}: {problem}" for problem in _plan_problems(plan, platform, manifest))
    for name, artifact in manifest.artifacts.items():
        parts: list[ShippedArtifact | ShippedEntryPoint] = [artifact, *artifact.entry_points.values()]
        for part in parts:
            yield from (f"the self-check of {name!r} {problem}" for problem in _self_check_problems(part))
    yield from _generator_problems(manifest)
    yield from _length_problems(manifest)
    if text := manifest.model.text:
        inputs = {spec.name for spec in manifest.model.inputs}
        for name in text.input_names:
            if name not in inputs:
                yield f"a text is to go into {name!r}, which is no input"


def _generator_problems(manifest: Manifest) -> Iterator[str]:
    model = manifest.model
    if (manifest.schema_version > 1) != (model.generation is not None):
        yield "only a model that writes text has schema version 2, and every such model has"
    if model.generation is None:
        return
    given = {spec.name for spec in (*model.inputs, *model.outputs)}
    yield from (
        f"{DECODE} needs {name!r}, which nothing gives" for name in model.generation.context if name not in given
    )
    for platform, plan in manifest.platforms.items():
        if DECODE not in plan.entry_points:
            yield f"{platform} has no chain for {DECODE}"
    for name, artifact in manifest.artifacts.items():
        if artifact.format == "tflite" and DECODE not in artifact.entry_points:
            yield f"{name!r} does not describe {DECODE}"


def _length_problems(manifest: Manifest) -> Iterator[str]:
    if (lengths := manifest.model.lengths) is None:
        return
    if lengths.input not in {spec.name for spec in manifest.model.inputs}:
        yield f"a text's length is to be read from {lengths.input!r}, which is no input"
    for name, artifact in manifest.artifacts.items():
        for length in lengths.shorter:
            shorter = artifact.entry_points.get(length.signature)
            if shorter and any(spec.shape[-1:] != [length.tokens] for spec in shorter.inputs):
                yield f"the signature {length.signature!r} of {name!r} does not take {length.tokens} tokens"


def _plan_problems(plan: Plan, platform: Platform, manifest: Manifest) -> Iterator[str]:
    if plan.chain and plan.delegate != plan.chain[0].delegate:
        yield f"`delegate` is {plan.delegate}, but the chain starts with {plan.chain[0].delegate}"
    if any(not chain or chain[-1].delegate not in CPU_PATHS for chain in chains_of(plan)):
        yield "a chain does not end on the CPU"
    for step in all_steps_of(plan):
        artifact = manifest.artifacts.get(step.artifact)
        if step.delegate not in delegates_on(platform):
            yield f"there is no {step.delegate} delegate on this platform"
        elif artifact is None:
            yield f"a step names the artifact {step.artifact!r}, which is not listed"
        elif not backend_for(step.delegate).runs(artifact.format):
            yield f"{step.delegate} cannot run {step.artifact!r}, a .{artifact.format} file"
        elif not backend_for(step.delegate).runs_file(artifact):
            yield f"{step.delegate} cannot run {step.artifact!r}, which is compiled for {artifact.soc or 'no chip'}"
    # A compiled file may be used only by a device class that matches its chip and no other.
    classes = ((entry.match, entry.chain + entry.trials) for entry in plan.device_classes)
    for match, steps in [({}, plan.chain + plan.trials), *classes]:
        for soc in (file.soc for step in steps if (file := manifest.artifacts.get(step.artifact)) and file.soc):
            if canonical({"soc_model": match.get("soc_model", [])}) != canonical({"soc_model": [soc]}):
                yield f"a file that is compiled for {soc} stands in a chain for other chips too"


def _self_check_problems(artifact: ShippedArtifact | ShippedEntryPoint) -> Iterator[str]:
    ranks = {spec.name: len(spec.shape) for spec in artifact.inputs}
    outputs = {spec.name for spec in artifact.outputs}
    for case in artifact.self_check:
        if {name: len(pattern.grid) for name, pattern in case.inputs.items()} != ranks:
            yield "does not fit the artifact's inputs"
        for name, expected in case.outputs.items():
            if name not in outputs or len(expected.positions) != len(expected.values):
                yield f"does not fit an output named {name!r}"


def _file_problems(manifest: Manifest, folder: Path) -> Iterator[str]:
    shipped = [*manifest.artifacts.values(), *files_in_pack(manifest)]
    for artifact in (model for listed in shipped for model in (listed, listed.vision) if model):
        file = _inside(folder, artifact.path)
        if not (file.is_file() or file.is_dir()):
            yield f"{artifact.path} is missing"
        elif (size := size_in_bytes(file)) != artifact.bytes:
            yield f"{artifact.path} has {size} bytes, not {artifact.bytes}"
        elif (actual := sha256(file)) != artifact.sha256:
            yield f"{artifact.path} has the hash {actual}, not {artifact.sha256}"
    if text := manifest.model.tokenizer_file:
        file = _inside(folder, text.tokenizer)
        if not file.is_file():
            yield f"{text.tokenizer} is missing"
        elif sha256(file) != text.sha256:
            yield f"{text.tokenizer} has been changed"
    for listed in (listed for plan in manifest.platforms.values() for listed in plan.text_files):
        file = _inside(folder, listed.path)
        if not file.is_file():
            yield f"{listed.path} is missing"
        elif file.stat().st_size > MAX_RECORD_BYTES or text_sha256(file) != listed.sha256:
            yield f"{listed.path} has been changed"


def _inside(folder: Path, relative: str) -> Path:
    """Returns the path that a manifest names. Raises if that path, or a link along it, leads out of `folder`."""
    path = PurePosixPath(relative)
    if not path.parts or path.is_absolute() or ".." in path.parts or _NOT_PORTABLE.search(relative):
        raise ManifestError(f"The path {relative!r} is refused: it must name a file inside {folder}, with slashes.")
    file = folder / path
    # In a project's own dist/, the user may have made a platform's folder a link into the app.
    root = folder / path.parts[0] if len(path.parts) > 1 and _is_a_projects_dist(folder) else folder
    # Unlike Path.resolve, realpath does not raise on a loop of links.
    if not Path(os.path.realpath(file)).is_relative_to(os.path.realpath(root)):
        raise ManifestError(f"{file} is a link that leads out of {folder}. Put the file itself there (`cp -L`).")
    for parent, folders, files in os.walk(file):
        for entry in (Path(parent, name) for name in (*folders, *files)):
            if entry.is_symlink():
                raise ManifestError(f"{entry} is a link inside a model package. Put the file itself there (`cp -L`).")
    return file


def _is_a_projects_dist(folder: Path) -> bool:
    absolute = folder.absolute()
    return absolute.name == DIST.name and (absolute.parent / PARAMS).is_file()


def _app_behaviour(manifest: Manifest, platform: Platform) -> object:
    """Returns the parts of a manifest that decide what the platform's app does, without the file paths."""
    plan = manifest.platforms.get(platform)
    if plan is None:
        return None
    used = {
        step.artifact: manifest.artifacts[step.artifact].model_dump(exclude={"path", "vision"})
        for step in all_steps_of(plan)
    }
    model = manifest.model.model_dump(
        exclude={"inputs": True, "outputs": True, "text": {"tokenizer"}, "generation": {"tokenizer"}}
    )
    return model, plan.model_dump(exclude={"loader": {"path"}, "build_files": {"__all__": {"path"}}}), used
