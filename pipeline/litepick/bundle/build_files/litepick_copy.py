"""Checks this folder's model files, and copies those that the loader uses into the app.

Run it from a Run Script phase in Xcode. It needs only the Python that comes with Xcode.
"""

import hashlib
import json
import os
import shutil
import sys
from pathlib import Path


def sha256(path: Path) -> str:
    """Hashes a file, or for a Core ML package the sorted `sha256sum` listing of its files."""
    if not path.is_dir():
        return hashlib.sha256(path.read_bytes()).hexdigest()
    names = sorted(str(file.relative_to(path)) for file in path.rglob("*") if file.is_file())
    return hashlib.sha256("".join(f"{sha256(path / name)}  {name}\n" for name in names).encode()).hexdigest()


def checked(file: Path, expected_sha256: str) -> Path:
    if not file.exists() or sha256(file) != expected_sha256:
        sys.exit(f"error: {file} does not have the hash in its manifest. Fetch the bundle again.")
    return file


def copy_model(bundle: Path, destination: Path) -> None:
    manifest = json.loads((bundle / "manifest.json").read_bytes())
    plan = manifest["platforms"]["ios"]
    used = {step["artifact"] for group in [plan, *plan["device_classes"]] for step in group["chain"] + group["trials"]}
    shutil.rmtree(destination, ignore_errors=True)
    destination.mkdir(parents=True)
    shutil.copy(bundle / "manifest.json", destination)
    if text := manifest["model"].get("text") or manifest["model"].get("generation"):
        shutil.copy(checked(bundle / text["tokenizer"], text["sha256"]), destination)
    for name, artifact in manifest["artifacts"].items():
        file = checked(bundle / artifact["path"], artifact["sha256"])
        if name in used and file.is_dir():
            shutil.copytree(file, destination / file.name)
        elif name in used:
            shutil.copy(file, destination)


if __name__ == "__main__":
    folder = Path(__file__).absolute().parent
    resources = Path(os.environ["TARGET_BUILD_DIR"], os.environ["UNLOCALIZED_RESOURCES_FOLDER_PATH"])
    copy_model(folder, resources / folder.name)
