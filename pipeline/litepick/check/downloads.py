"""Replaces the estimated download sizes of float files, since a budget must be held to the exact ones."""

from pathlib import Path

from litepick.core.download_size import download_size
from litepick.records.check import Check, CheckedVariant


def with_exact_downloads(check: Check) -> Check:
    return check.model_copy(update={"variants": {name: _exact(variant) for name, variant in check.variants.items()}})


def _exact(variant: CheckedVariant) -> CheckedVariant:
    if not (variant.path and variant.artifact.has_float_weights):
        return variant
    artifact = variant.artifact.model_copy(update={"download_bytes": download_size(Path(variant.path))})
    return variant.model_copy(update={"artifact": artifact})
