"""Writes a Play AI pack with device targeting, so that a phone downloads only the file compiled for its chip."""

import re
import shutil
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

from litepick.core.files import write_atomically
from litepick.records.chips import as_identifier, maker_of
from litepick.records.manifest import Manifest, ShippedArtifact

FOLDER = "ai_pack"
TARGETING_NAME = "device_targeting_configuration.xml"

# A pack's asset hides an app's asset of the same path, so this must not be the name that apps give the bundle's folder.
_ASSET_FOLDER = "litepick_npu"
_NAMESPACE = "http://schemas.android.com/apk/config"
_DEFAULT_GROUP = "other"
# An install-time pack joins the app's assets, where the loader looks.
_GRADLE = """plugins { id("com.android.ai-pack") }

aiPack {
    packName = "%s"
    dynamicDelivery { deliveryType = "install-time" }
}
"""


def pack_assets(model: str, artifacts: dict[str, ShippedArtifact]) -> dict[str, str]:
    """Maps each compiled artifact to the asset path that a phone sees.

    Play gives each phone the folder for its chip, so files for different chips have the same path.
    """
    assets, counts = {}, dict.fromkeys((artifact.soc for artifact in artifacts.values()), 0)
    for name, artifact in artifacts.items():
        if artifact.soc:
            counts[artifact.soc] += 1
            suffix = f"_{counts[artifact.soc]}" if counts[artifact.soc] > 1 else ""
            assets[name] = f"{_ASSET_FOLDER}/{model}{suffix}.tflite"
    return assets


def files_in_pack(manifest: Manifest) -> list[ShippedArtifact]:
    """Returns the artifacts in the AI pack, each with the path of its copy there.

    The list is empty for a platform's own manifest, because the pack lies beside the bundle's top manifest.
    """
    compiled = [artifact for artifact in manifest.artifacts.values() if artifact.soc and artifact.pack_asset]
    plan = manifest.platforms.get("android") if "android" in manifest.platform_manifests else None
    if not (compiled and plan and plan.chain):
        return []
    members = [(_group(str(artifact.soc)), artifact, artifact.pack_asset) for artifact in compiled]
    # Play wants a folder for the phones that no group matches. They get the plain file, as in LiteRT's own export.
    if plain := manifest.artifacts.get(plan.chain[-1].artifact):
        members.append((_DEFAULT_GROUP, plain, compiled[0].pack_asset))
    assets = f"{FOLDER}/{_pack_name(manifest.model.name)}/src/main/assets"
    files = []
    for group, artifact, asset in members:
        path = PurePosixPath(str(asset))
        files.append(artifact.model_copy(update={"path": f"{assets}/{path.parent}#group_{group}/{path.name}"}))
    return files


def write_ai_pack(manifest: Manifest, folder: Path) -> None:
    """Writes the pack into the bundle's `folder`, which must already hold the platforms' files.

    No pack is written if there is no compiled file.
    """
    shutil.rmtree(folder / FOLDER, ignore_errors=True)
    if not (files := files_in_pack(manifest)):
        return
    originals = {artifact.sha256: artifact.path for artifact in manifest.artifacts.values()}
    for file in files:
        (folder / file.path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(folder / originals[file.sha256], folder / file.path)
    name = _pack_name(manifest.model.name)
    write_atomically(folder / FOLDER / name / "build.gradle.kts", _GRADLE % name)
    write_atomically(folder / FOLDER / TARGETING_NAME, _targeting(sorted({file.soc for file in files if file.soc})))


def _pack_name(model: str) -> str:
    """Play allows letters, digits and underscores, with a letter first."""
    return f"npu_{re.sub(r'[^A-Za-z0-9]', '_', model)}"


def _manufacturers(soc: str) -> tuple[str, ...]:
    maker = maker_of(soc)
    return maker.manufacturers if maker else ("Unknown",)


def _group(soc: str) -> str:
    return f"{_manufacturers(soc)[0]}_{as_identifier(soc)}"


def _targeting(socs: list[str]) -> str:
    root = ElementTree.Element("config:device-targeting-config", {"xmlns:config": _NAMESPACE})
    for soc in socs:
        group = ElementTree.SubElement(root, "config:device-group", name=_group(soc))
        for manufacturer in _manufacturers(soc):
            selector = ElementTree.SubElement(group, "config:device-selector")
            ElementTree.SubElement(selector, "config:system-on-chip", manufacturer=manufacturer, model=soc)
    ElementTree.indent(root, "    ")
    return ElementTree.tostring(root, encoding="unicode") + "\n"
