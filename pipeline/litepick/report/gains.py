"""Compares each platform's first step with the source model as a plain file, in size, speed and accuracy."""

from dataclasses import dataclass

from litepick.backends import DEFAULT_CPU
from litepick.core.wording import file_size, ms, number, percent
from litepick.records.accuracy import Accuracy
from litepick.records.check import CheckedVariant
from litepick.records.names import Platform
from litepick.records.plan import Plan, Step
from litepick.records.selection import Verdict
from litepick.report.generator import texts_accuracy
from litepick.report.summary import Summary, worst_class_text

_NEARLY_EQUAL = 1.05  # sizes or latencies within this factor are described as alike


@dataclass(frozen=True)
class Gain:
    platform: Platform
    variant: str
    size_bytes: int
    download_bytes: int | None
    size_ratio: float | None  # the plain file's size divided by the shipped file's
    speedup: float | None  # the plain file's best latency on XNNPACK divided by the step's, on the same target
    size: str
    latency: str
    accuracy: str
    worst_class: str


def gains_of(summary: Summary) -> list[Gain]:
    return [_gain(summary, platform, plan) for platform, plan in summary.plans.items()]


def _gain(summary: Summary, platform: Platform, plan: Plan) -> Gain:
    step, files, plain = plan.chain[0], summary.files_in_use(plan), _float_variant(summary)
    size_bytes = sum(file.artifact.bytes or 0 for file in files)
    size, size_ratio = file_size(size_bytes), None
    if plain and plain.artifact.bytes and size_bytes:
        size_ratio = plain.artifact.bytes / size_bytes
        size += _change(size_ratio, file_size(plain.artifact.bytes), "smaller", "larger")
    downloads = [file.artifact.download_bytes or 0 for file in files]
    download_bytes = sum(downloads) if all(downloads) else None
    if download_bytes:
        size += f"; {file_size(download_bytes)} to download"
    latency, speedup = "not timed", None
    if ours := _slowest_timing(summary, platform, step):
        latency = f"{ms(_typical(ours))} on {ours.target}"
        if plain and (before := _on_default_cpu(summary, ours, plain.artifact.name)):
            speedup = before / _typical(ours)
            latency += _change(speedup, ms(before), "faster", "slower")
    accuracy, worst_class = accuracy_text(files[-1].accuracy), worst_class_text(files[-1])
    if len(files) > 1:
        accuracy += f" (with {files[-1].artifact.name} in both entry points)"
    return Gain(
        platform, step.artifact, size_bytes, download_bytes, size_ratio, speedup, size, latency, accuracy, worst_class
    )


def _float_variant(summary: Summary) -> CheckedVariant | None:
    """Returns the source as it is, which is the variant that the user lists as `fp32`, if it was built."""
    built = (variant for variant in summary.variants.values() if variant.path)
    return next((variant for variant in built if (variant.artifact.listed_as or variant.artifact.name) == "fp32"), None)


def _typical(verdict: Verdict) -> float:
    return verdict.latency_ms.typical if verdict.latency_ms else 0


def _slowest_timing(summary: Summary, platform: Platform, step: Step) -> Verdict | None:
    timed = (
        verdict
        for verdict in summary.verdicts
        if verdict.platform == platform and verdict.latency_ms and verdict.target in step.measured_on
    )
    return max((verdict for verdict in timed if verdict.candidate == step.candidate), key=_typical, default=None)


def _on_default_cpu(summary: Summary, beside: Verdict, variant: str) -> float | None:
    """Returns the best latency of `variant` on the default CPU path, on the same target as `beside`."""
    wanted = (beside.platform, beside.target, variant, DEFAULT_CPU)
    timed = (verdict for verdict in summary.verdicts if verdict.latency_ms)
    alike = (
        verdict
        for verdict in timed
        if (verdict.platform, verdict.target, verdict.candidate.variant, verdict.candidate.delegate) == wanted
    )
    return min(map(_typical, alike), default=None)


def _change(ratio: float, before: str, better: str, worse: str) -> str:
    if 1 / _NEARLY_EQUAL < ratio < _NEARLY_EQUAL:
        return ", like the plain file"
    return f", {max(ratio, 1 / ratio):.1f} times {better if ratio > 1 else worse} than {before}"


def accuracy_text(accuracy: Accuracy | None) -> str:
    if accuracy is None or accuracy.status == "not_checked":
        return "not checked"
    if accuracy.same_texts is not None:
        return texts_accuracy(accuracy)
    parts = []
    if accuracy.label_error is not None and accuracy.source_label_error is not None:
        parts.append(
            f"mean error on the labels {number(accuracy.label_error)}, from {number(accuracy.source_label_error)}"
        )
    elif accuracy.metric is not None and accuracy.source_metric is not None:
        # This is R² on the labels or the user's own metric, which may read no labels. The record does not say which.
        parts.append(f"evaluation metric {number(accuracy.metric)}, from {number(accuracy.source_metric)}")
    if accuracy.top1 is not None and accuracy.source_top1 is not None:
        parts.append(f"top-1 {percent(accuracy.top1)}, from {percent(accuracy.source_top1)}")
    if accuracy.map is not None and accuracy.source_map is not None:
        parts.append(f"mAP {accuracy.map:.3f}, from {accuracy.source_map:.3f}")
    if accuracy.map_against_source is not None:
        parts.append(f"mAP on the source's boxes {accuracy.map_against_source:.3f}")
    elif accuracy.agreement is not None:
        parts.append(f"the same top class on {percent(accuracy.agreement)}")
    if accuracy.cosine is not None:
        parts.append(f"cosine {accuracy.cosine:.4f}")
    if accuracy.error is not None:
        parts.append(f"error {percent(accuracy.error)}")
    return "; ".join(parts or [accuracy.detail]) + (" (generated inputs)" if accuracy.samples == "generated" else "")
