"""Compares how much arithmetic two graphs do, in total and outside the delegate.

The count has no noise, so it decides when timings cannot.
"""

from collections.abc import Iterator

from litepick.backends import backend_for
from litepick.core.wording import number, percent_change
from litepick.diff.report import Finding, status_of
from litepick.records.manifest import Manifest
from litepick.records.plan import Step

# Work outside the delegate costs about this many times more: its kernels are slower, and data is copied both ways.
_COST_OUTSIDE_THE_DELEGATE = 4


def compute_findings(
    where: str, old: Manifest, before: list[Step], new: Manifest, after: list[Step], max_slowdown: float
) -> Iterator[Finding]:
    was, now = _compute(old, before), _compute(new, after)
    title = f"compute of {new.model.signature}" if new.model.generation else "compute"
    if not (was and now):
        yield Finding("not_compared", where, title, _shown(was), _shown(now), "it must be recorded on both sides")
        return
    first, second = before[0], after[0]
    if old.model.source_sha256 == new.model.source_sha256 and first.artifact != second.artifact:
        # Variants of one model differ by conversions and rewritten nodes, which say nothing of their speed.
        return
    growth = now / was - 1
    note = percent_change(growth) if growth else ""
    yield Finding(status_of(growth, max_slowdown), where, title, _shown(was), _shown(now), note)

    alike = (first.delegate, first.evidence.coverage) == (second.delegate, second.evidence.coverage)
    if alike and first.compute_share is not None and second.compute_share is not None:
        outside_before, outside_now = was * (1 - first.compute_share), now * (1 - second.compute_share)
        allowed = max_slowdown * max(outside_before, was / _COST_OUTSIDE_THE_DELEGATE)
        if outside_before or outside_now:
            what = f"{title} outside {backend_for(first.delegate).title}"
            yield Finding(
                status_of(outside_now - outside_before, allowed),
                where,
                what,
                _shown(outside_before),
                _shown(outside_now),
            )


def _compute(manifest: Manifest, chain: list[Step]) -> int | None:
    """Returns the count of the first file in the chain that has one.

    A Core ML model has no count of its own, but it does the same work as the .tflite that follows it.
    """
    return next(filter(None, (manifest.artifacts[step.artifact].compute for step in chain)), None)


def _shown(compute: float | None) -> str:
    if compute is None:
        return "not recorded"
    return f"{number(compute / 1e6)} million ops" if compute >= 1e6 else f"{compute:,.0f} ops"
