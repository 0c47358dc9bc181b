"""baseline.json: the last manifest that someone approved."""

import json
from pathlib import Path

from litepick.bundle.verify import read_manifest, verify
from litepick.core import layout
from litepick.core.errors import ManifestError
from litepick.core.files import write_atomically
from litepick.core.terminal import warn
from litepick.dvc_support.stage_configs import project_fingerprint

_NEWEST = layout.DIST / layout.MANIFEST_NAME


def default_pair() -> tuple[Path, Path]:
    newest = _newest()
    if not layout.BASELINE.exists():
        raise ManifestError(f"There is no {layout.BASELINE} to compare with. `litepick accept` makes the first one.")
    return layout.BASELINE, newest


def accept_manifest() -> None:
    newest = _newest()
    verify(newest)
    write_atomically(layout.BASELINE.resolve(), newest.read_bytes())


def _newest() -> Path:
    if not _NEWEST.exists():
        raise ManifestError(f"There is no {_NEWEST} yet. Run `dvc repro` in the project's folder first.")
    if (layout.BUNDLE / layout.REPORT_NAME).exists() and not (layout.BUNDLE / layout.MANIFEST_NAME).exists():
        raise ManifestError(
            f"The last run published nothing, so {_NEWEST} is an earlier run's. "
            f"See {layout.BUNDLE / layout.REPORT_NAME} for the cause, then run `dvc repro` again."
        )
    if changed := _changed_since_publishing():
        raise ManifestError(
            f"{layout.DIST}/ is outdated: it was not made from the present version of {', '.join(changed)}. "
            "Run `litepick run` until it succeeds, or download this commit's bundle from CI."
        )
    return _NEWEST


def _changed_since_publishing() -> list[str]:
    """Goes by dist/ alone: it may have come from CI, and `dvc checkout` changes build/ but not dist/."""
    now, file = project_fingerprint(), layout.DIST / layout.FINGERPRINT_NAME
    if not file.exists():
        if (model := read_manifest(_NEWEST).model).source_sha256 not in now.values():
            return [f"the model {model.name}"]
        warn(f"{layout.DIST}/ is an earlier release's, which did not record its samples and settings.")
        return []
    try:
        then = dict(json.loads(file.read_text(encoding="utf-8")))
    except (ValueError, TypeError):
        raise ManifestError(f"{file} is damaged. Run `litepick run` to write it again.") from None
    changed = [name for name in now.keys() & then.keys() if now[name] != then[name]]
    # An earlier release recorded the samples under their file's name, so the same hash may have another name now.
    for one, other in ((now, then), (then, now)):
        changed += [name for name in one.keys() - other.keys() if one[name] not in other.values()]
    return sorted(changed)
