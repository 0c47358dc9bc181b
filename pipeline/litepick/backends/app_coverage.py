"""What the app's runtime will take of a file, where a target measured it with another release."""

from dataclasses import replace

from litepick.backends import backend_for
from litepick.config.runtime_names import is_same_release
from litepick.records.candidate import Candidate
from litepick.records.check import Check
from litepick.records.coverage import Coverage
from litepick.records.measurement import Device


def predicted_coverage(check: Check, candidate: Candidate) -> Coverage | None:
    variant, key = check.variants[candidate.variant], backend_for(candidate.delegate).coverage_key(candidate.options)
    return variant.coverage_with_other_options.get(key) or variant.coverage.get(candidate.delegate)


def runtime_difference(check: Check, device: Device) -> str | None:
    """Both runtimes, as a phrase, unless the device is known to have run the app's."""
    shipped, measured = check.app_runtimes.get(device.platform), device.runtime_release
    if shipped is None or device.in_app or (measured and is_same_release(measured, shipped)):
        return None
    return f"measured with {measured or 'a runtime of unknown release'}, and the app ships {shipped}"


def coverage_in_app(check: Check, candidate: Candidate, device: Device, measured: Coverage) -> Coverage:
    """A node counts only if both runtimes take it. A count that the rules have lowered is `predicted`."""
    predicted = predicted_coverage(check, candidate)
    if predicted is None or not runtime_difference(check, device):
        return measured
    if measured.total == predicted.total and _lists_its_nodes(measured) and _lists_its_nodes(predicted):
        left = {one.node: one for one in (*predicted.left_on_cpu, *measured.left_on_cpu)}
        both = replace(
            predicted, delegated=measured.total - len(left), left_on_cpu=tuple(left[node] for node in sorted(left))
        )
    else:
        both = predicted
    if both.share >= measured.share:
        return measured
    compute = [one.compute_share for one in (measured, predicted) if one.compute_share is not None]
    return replace(
        both,
        compute_share=min(compute, default=None),
        warnings=(*measured.warnings, *predicted.warnings),
        gpu_backend=measured.gpu_backend,
    )


def _lists_its_nodes(coverage: Coverage) -> bool:
    return len(coverage.left_on_cpu) == coverage.total - coverage.delegated
