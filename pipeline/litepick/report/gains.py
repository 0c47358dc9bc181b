"""What each platform's first step gained and cost, against the source model as a float file."""

from dataclasses import dataclass

from litepick.backends import DEFAULT_CPU
from litepick.core.wording import file_size, ms, number, percent
from litepick.records.accuracy import Accuracy
from litepick.records.check import CheckedVariant
from litepick.records.names import Platform
from litepick.records.plan import Step
from litepick.records.selection import Verdict
from litepick.report.summary import Summary, worst_class_text

_NEARLY_EQUAL = 1.05


@dataclass(frozen=True)
class Gain:
    platform: Platform
    variant: str
    size_ratio: float | None  # the float file's size over the shipped one's
    speedup: float | None  # over the float file at its best on XNNPACK, on one target
    size: str
    latency: str
    accuracy: str
    worst_class: str


def gains_of(summary: Summary) -> list[Gain]:
    return [_gain(summary, platform, plan.chain[0]) for platform, plan in summary.plans.items()]


def _gain(summary: Summary, platform: Platform, step: Step) -> Gain:
    shipped, plain = summary.variants[step.artifact], _float_variant(summary)
    size, size_ratio = file_size(shipped.artifact.bytes or 0), None
    if plain and plain.artifact.bytes and shipped.artifact.bytes:
        size_ratio = plain.artifact.bytes / shipped.artifact.bytes
        size += _change(size_ratio, file_size(plain.artifact.bytes), "smaller", "larger")
    latency, speedup = "not timed", None
    if ours := _slowest_timing(summary, platform, step):
        latency = f"{ms(_typical(ours))} on {ours.target}"
        if plain and (before := _on_default_cpu(summary, ours, plain.artifact.name)):
            speedup = before / _typical(ours)
            latency += _change(speedup, ms(before), "faster", "slower")
    accuracy = _accuracy(shipped.accuracy)
    return Gain(platform, step.artifact, size_ratio, speedup, size, latency, accuracy, worst_class_text(shipped))


def _float_variant(summary: Summary) -> CheckedVariant | None:
    """`fp32` is the source as it is, also where that is quantized."""
    variant = summary.variants.get("fp32")
    return variant if variant and variant.path else None


def _typical(verdict: Verdict) -> float:
    return verdict.latency_ms.typical if verdict.latency_ms else 0


def _slowest_timing(summary: Summary, platform: Platform, step: Step) -> Verdict | None:
    timed = (v for v in summary.verdicts if v.platform == platform and v.latency_ms and v.target in step.measured_on)
    return max((verdict for verdict in timed if verdict.candidate == step.candidate), key=_typical, default=None)


def _on_default_cpu(summary: Summary, beside: Verdict, variant: str) -> float | None:
    wanted = (beside.platform, beside.target, variant, DEFAULT_CPU)
    timed = (v for v in summary.verdicts if v.latency_ms)
    alike = (v for v in timed if (v.platform, v.target, v.candidate.variant, v.candidate.delegate) == wanted)
    return min(map(_typical, alike), default=None)


def _change(ratio: float, before: str, better: str, worse: str) -> str:
    if 1 / _NEARLY_EQUAL < ratio < _NEARLY_EQUAL:
        return ", like the plain file"
    return f", {max(ratio, 1 / ratio):.1f} times {better if ratio > 1 else worse} than {before}"


def _accuracy(found: Accuracy | None) -> str:
    if found is None or found.status == "not_checked":
        return "not checked"
    parts = []
    if found.label_error is not None and found.source_label_error is not None:
        parts.append(f"mean error on the labels {number(found.label_error)}, from {number(found.source_label_error)}")
    elif found.metric is not None and found.source_metric is not None:
        parts.append(f"score on the labels {number(found.metric)}, from {number(found.source_metric)}")
    if found.top1 is not None and found.source_top1 is not None:
        parts.append(f"top-1 {percent(found.top1)}, from {percent(found.source_top1)}")
    if found.agreement is not None:
        parts.append(f"the same top class on {percent(found.agreement)}")
    if found.cosine is not None:
        parts.append(f"cosine {found.cosine:.4f}")
    if found.error is not None:
        parts.append(f"error {percent(found.error)}")
    return "; ".join(parts or [found.detail]) + (" (generated inputs)" if found.samples == "generated" else "")
