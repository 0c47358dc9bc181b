"""Finds which files in a folder belong to the bundle that is published there. All other files are the user's."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from litepick.bundle import ai_pack
from litepick.bundle.links import OUTDATED_NAME
from litepick.bundle.verify import read_manifest, text_sha256
from litepick.core import layout
from litepick.core.errors import ManifestError
from litepick.core.files import entries_under, sha256
from litepick.records.manifest import Manifest

_TOP_FILES = (layout.MANIFEST_NAME, layout.SCHEMA_NAME, layout.REPORT_NAME, layout.FINGERPRINT_NAME, OUTDATED_NAME)
_PACKAGE_FILES = (
    "Manifest.json",
    "Data/com.apple.CoreML/model.mlmodel",
    "Data/com.apple.CoreML/weights/weight.bin",
)


@dataclass
class Published:
    """The files of a published bundle, as paths relative to its folder."""

    files: set[str] = field(default_factory=set)
    # the files of each model or tokenizer whose hash differs from the one in its manifest
    changed: set[str] = field(default_factory=set)


def published_in(folder: Path, platforms: Iterable[str]) -> Published:
    """The files that the folder's manifests account for, whichever release wrote them.

    The folders of `platforms` are examined even if the top manifest is missing or does not list them.
    """
    top, published = _manifest_in(folder), Published()
    # The schema file identifies a bundle even if its manifest is damaged. A manifest.json alone does not, because a web
    # app's dist/ can have one too.
    if top or (folder / layout.SCHEMA_NAME).is_file():
        published.files.update(_TOP_FILES)
    if top:
        published.files.update(_pack_files(top))
    listed = top.platform_manifests if top else {}
    for platform in {*platforms, *listed}:
        if own := _manifest_in(folder / platform):
            _add_named_files(published, own, folder, f"{platform}/")
        elif top:
            _add_named_files(published, top, folder, "")
        if own or platform in listed:
            published.files.add(f"{platform}/{layout.MANIFEST_NAME}")
    return published


def _manifest_in(folder: Path) -> Manifest | None:
    try:
        return read_manifest(folder / layout.MANIFEST_NAME)
    except ManifestError:
        return None


def _add_named_files(published: Published, manifest: Manifest, folder: Path, prefix: str) -> None:
    for listed in (listed for plan in manifest.platforms.values() for listed in plan.text_files):
        # A loader or a build file that the user has edited is the user's.
        if (file := folder / prefix / listed.path).is_file() and text_sha256(file) == listed.sha256:
            published.files.add(prefix + listed.path)
    if text := manifest.model.tokenizer_file:
        name, path = prefix + text.tokenizer, folder / prefix / text.tokenizer
        published.files.add(name)
        if not (path.is_file() and sha256(path) == text.sha256):
            published.changed.add(name)
    for model in (entry for artifact in manifest.artifacts.values() for entry in (artifact, artifact.vision) if entry):
        name, path = prefix + model.path, folder / prefix / model.path
        is_intact = (path.is_file() or path.is_dir()) and sha256(path) == model.sha256
        names = [name]
        if path.is_dir():
            names = [f"{name}/{inner}" for inner in (entries_under(path) if is_intact else _PACKAGE_FILES)]
        published.files.update(names)
        published.changed.update(() if is_intact else names)


def _pack_files(manifest: Manifest) -> Iterator[str]:
    for model in ai_pack.files_in_pack(manifest):
        module = PurePosixPath(model.path).parts[1]
        yield model.path
        yield f"{ai_pack.FOLDER}/{module}/build.gradle.kts"
        yield f"{ai_pack.FOLDER}/{ai_pack.TARGETING_NAME}"
