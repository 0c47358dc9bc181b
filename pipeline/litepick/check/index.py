"""Lists the variants that are worth measuring on a device."""

from litepick.core.files import sha256
from litepick.core.layout import SourceFolder
from litepick.records.check import Check, CheckedVariant, Index, IndexEntry


def index_of(check: Check, folder: SourceFolder) -> Index:
    entry_point = check.source.main_entry_point
    return Index(
        source_sha256=check.source.source_sha256,
        samples_sha256=sha256(folder.entry_point(entry_point.signature).evaluation),
        signature=entry_point.signature,
        half_precision_safe=entry_point.half_precision.safe,
        variants=[
            _entry(variant)
            for variant in check.variants.values()
            if variant.accuracy and variant.accuracy.status != "failed" and not variant.same_as
        ],
    )


def _entry(variant: CheckedVariant) -> IndexEntry:
    artifact = variant.artifact
    assert artifact.precision and artifact.sha256 and variant.path
    # Both figures are needed, since nodes are counted in the main subgraph alone, and compute in loop bodies too.
    takes_nothing = {
        name for name, coverage in variant.coverage.items() if not coverage.delegated and not coverage.compute_share
    }
    return IndexEntry(
        name=artifact.name,
        format=artifact.format,
        precision=artifact.precision,
        path=variant.path,
        sha256=artifact.sha256,
        soc=artifact.soc,
        parent=artifact.parent if artifact.soc else None,
        excluded=sorted(takes_nothing | variant.cannot_run.keys()),
    )
