"""Which files in a folder belong to the bundle that is published there. All other files are the user's."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from litepick.bundle import ai_pack
from litepick.bundle.links import OUTDATED_NAME
from litepick.bundle.verify import loader_sha256, read_manifest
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
    """Paths from the folder of the bundle."""

    files: set[str] = field(default_factory=set)
    changed: set[str] = field(default_factory=set)  # those of a model that no longer has its manifest's hash


def published_in(folder: Path, platforms: Iterable[str]) -> Published:
    """The files that the folder's manifests account for, whichever release wrote them.

    The folders of `platforms` are examined even if the top manifest is missing or does not list them.
    """
    top, found = _manifest_in(folder), Published()
    # The schema marks a bundle whose manifest is damaged. A web app's dist/ can have a manifest.json of its own.
    if top or (folder / layout.SCHEMA_NAME).is_file():
        found.files.update(_TOP_FILES)
    if top:
        found.files.update(_pack_files(top))
    listed = top.platform_manifests if top else {}
    for platform in {*platforms, *listed}:
        if own := _manifest_in(folder / platform):
            _add_named_files(found, own, folder, f"{platform}/")
        elif top:
            _add_named_files(found, top, folder, "")
        if own or platform in listed:
            found.files.add(f"{platform}/{layout.MANIFEST_NAME}")
    return found


def _manifest_in(folder: Path) -> Manifest | None:
    try:
        return read_manifest(folder / layout.MANIFEST_NAME)
    except ManifestError:
        return None


def _add_named_files(found: Published, manifest: Manifest, folder: Path, prefix: str) -> None:
    for loader in (plan.loader for plan in manifest.platforms.values() if plan.loader):
        # A loader that the user has edited is the user's.
        if (file := folder / prefix / loader.path).is_file() and loader_sha256(file) == loader.sha256:
            found.files.add(prefix + loader.path)
    for model in (one for artifact in manifest.artifacts.values() for one in (artifact, artifact.vision) if one):
        name, path = prefix + model.path, folder / prefix / model.path
        is_intact = (path.is_file() or path.is_dir()) and sha256(path) == model.sha256
        names = [name]
        if path.is_dir():
            names = [f"{name}/{inner}" for inner in (entries_under(path) if is_intact else _PACKAGE_FILES)]
        found.files.update(names)
        found.changed.update(() if is_intact else names)


def _pack_files(manifest: Manifest) -> Iterator[str]:
    for model in ai_pack.files_in_pack(manifest):
        module = PurePosixPath(model.path).parts[1]
        yield model.path
        yield f"{ai_pack.FOLDER}/{module}/build.gradle.kts"
        yield f"{ai_pack.FOLDER}/{ai_pack.TARGETING_NAME}"
