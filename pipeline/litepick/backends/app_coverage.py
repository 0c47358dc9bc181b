"""Estimates a delegate's coverage in the app, when a target measured it with another release of the runtime."""

from dataclasses import replace

from litepick.backends import backend_for
from litepick.config.runtime_names import is_same_release
from litepick.records.candidate import Candidate
from litepick.records.check import Check
from litepick.records.coverage import Coverage
from litepick.records.measurement import Device


def predicted_coverage(check: Check, candidate: Candidate) -> Coverage | None:
    """Returns the coverage that the check stage predicted for the candidate's file, delegate and options."""
    variant, key = check.variants[candidate.variant], backend_for(candidate.delegate).coverage_key(candidate.options)
    return variant.coverage_with_other_options.get(key) or variant.coverage.get(candidate.delegate)


def runtime_difference(check: Check, device: Device) -> str | None:
    """Returns a phrase that names the runtime that measured and the one that the app ships.

    Returns None if the device is known to have run the app's runtime, or if the platform has no stated runtime.
    """
    shipped, measured = check.app_runtimes.get(device.platform), device.runtime_release
    if shipped is None or device.in_app or (measured and is_same_release(measured, shipped)):
        return None
    return f"measured with {measured or 'a runtime of unknown release'}, and the app ships {shipped}"


def coverage_in_app(check: Check, candidate: Candidate, device: Device, measured: Coverage) -> Coverage:
    """Returns the coverage to expect in the app, where a node counts only if both runtimes take it.

    If the rules for the app's runtime lower the measured count, the result is marked as `predicted`.
    """
    predicted = predicted_coverage(check, candidate)
    if predicted is None or not runtime_difference(check, device):
        return measured
    if measured.total == predicted.total and _lists_all_cpu_nodes(measured) and _lists_all_cpu_nodes(predicted):
        left = {entry.node: entry for entry in (*predicted.left_on_cpu, *measured.left_on_cpu)}
        combined = replace(
            predicted, delegated=measured.total - len(left), left_on_cpu=tuple(left[node] for node in sorted(left))
        )
    else:
        combined = predicted
    if combined.share >= measured.share:
        return measured
    compute_shares = [
        coverage.compute_share for coverage in (measured, predicted) if coverage.compute_share is not None
    ]
    return replace(
        combined,
        compute_share=min(compute_shares, default=None),
        warnings=(*measured.warnings, *predicted.warnings),
        gpu_backend=measured.gpu_backend,
    )


def _lists_all_cpu_nodes(coverage: Coverage) -> bool:
    return len(coverage.left_on_cpu) == coverage.total - coverage.delegated
