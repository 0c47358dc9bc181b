"""Lists the variants that are worth measuring on a device."""

from litepick.accuracy.generation.gate import score_error_limit
from litepick.config.accuracy import AccuracySettings
from litepick.core.files import sha256
from litepick.core.layout import SourceFolder
from litepick.records.check import Check, CheckedVariant, Index, IndexEntry
from litepick.records.coverage import Coverage
from litepick.records.generation import DECODE
from litepick.records.names import Delegate
from litepick.records.source import EntryPoint


def index_of(check: Check, folder: SourceFolder, limits: AccuracySettings) -> Index:
    source = check.source
    passed = [
        variant
        for variant in check.variants.values()
        if variant.accuracy and variant.accuracy.status != "failed" and not variant.same_as
    ]

    def index(entry_point: EntryPoint, entries: list[IndexEntry]) -> Index:
        return Index(
            source_sha256=source.source_sha256,
            samples_sha256=sha256(folder.entry_point(entry_point.signature).evaluation),
            signature=entry_point.signature,
            half_precision_safe=entry_point.half_precision.safe,
            variants=entries,
        )

    first = index(source.main_entry_point, [_entry(variant, variant.coverage) for variant in passed])
    if not source.generation:
        return first
    decoding = [variant for variant in passed if DECODE in variant.coverage_by_signature]
    decode = index(source.entry_point(DECODE), [_entry(file, file.coverage_by_signature[DECODE]) for file in decoding])
    later = [decode.model_copy(update={"cpu_only": True})]
    return first.model_copy(update={"max_score_error": score_error_limit(limits), "later_entry_points": later})


def _entry(variant: CheckedVariant, predicted: dict[Delegate, Coverage]) -> IndexEntry:
    artifact = variant.artifact
    assert artifact.precision and artifact.sha256 and variant.path
    # Both figures are needed, since nodes are counted in the main subgraph alone, and compute in loop bodies too.
    takes_nothing = {
        name for name, coverage in predicted.items() if not coverage.delegated and not coverage.compute_share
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
