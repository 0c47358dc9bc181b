"""Keeps baseline.json, which is the last manifest that someone approved."""

import json
from pathlib import Path

from litepick.bundle.verify import read_manifest, verify
from litepick.core import layout
from litepick.core.errors import ManifestError
from litepick.core.files import write_atomically
from litepick.core.terminal import warn
from litepick.dvc_support.stage_configs import SAMPLES_ENTRY, project_fingerprint

_PUBLISHED = layout.DIST / layout.MANIFEST_NAME


def default_pair() -> tuple[Path, Path]:
    """Returns the two manifests that `litepick diff` compares by default."""
    manifest = _current_manifest()
    if not layout.BASELINE.exists():
        raise ManifestError(f"There is no {layout.BASELINE} to compare with. `litepick accept` makes the first one.")
    return layout.BASELINE, manifest


def accept_manifest() -> None:
    manifest = _current_manifest()
    verify(manifest)
    write_atomically(layout.BASELINE.resolve(), manifest.read_bytes())


def _current_manifest() -> Path:
    """Returns the manifest in dist/, and raises unless it was made from the project as it is."""
    if not _PUBLISHED.exists():
        raise ManifestError(f"There is no {_PUBLISHED} yet. Run `dvc repro` in the project's folder first.")
    if (layout.BUNDLE / layout.REPORT_NAME).exists() and not (layout.BUNDLE / layout.MANIFEST_NAME).exists():
        raise ManifestError(
            f"The last run published nothing, so {_PUBLISHED} is from an earlier run. "
            f"See {layout.BUNDLE / layout.REPORT_NAME} for the cause, then run `dvc repro` again."
        )
    if changed := _changed_since_publishing():
        raise ManifestError(
            f"{layout.DIST}/ is outdated: it was not made from the present version of {', '.join(changed)}. "
            "Run `litepick run` until it succeeds, or download this commit's bundle from CI."
        )
    return _PUBLISHED


def _changed_since_publishing() -> list[str]:
    """Returns the names of the files and settings that have changed since dist/ was made.

    It reads nothing from build/, because dist/ may have come from CI, and `dvc checkout` changes only build/.
    """
    current, file = project_fingerprint(), layout.DIST / layout.FINGERPRINT_NAME
    if not file.exists():  # release 0.1.0 wrote none, so only the model can be compared
        if (model := read_manifest(_PUBLISHED).model).source_sha256 not in current.values():
            return [f"the model {model.name}"]
        warn(f"{layout.DIST}/ was made by an earlier release, which did not record its samples and settings.")
        return []
    stored = _read_fingerprint(file, current.get(SAMPLES_ENTRY))
    return sorted(name for name in current.keys() | stored.keys() if current.get(name) != stored.get(name))


def _read_fingerprint(file: Path, samples_hash: str | None) -> dict[str, str]:
    """Reads the hashes of what a bundle was made from.

    An earlier release listed the samples under their file's name. That entry is found by its hash, and renamed.
    """
    try:
        stored = dict(json.loads(file.read_text(encoding="utf-8")))
    except (ValueError, TypeError):
        raise ManifestError(f"{file} is damaged. Run `litepick run` to write it again.") from None
    if SAMPLES_ENTRY in stored:
        return stored
    return {SAMPLES_ENTRY if digest == samples_hash else name: digest for name, digest in stored.items()}
