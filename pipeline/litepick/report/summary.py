"""Collects everything that a reviewer is shown about a run, and holds the wording that all renderings share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import field_validator

from litepick.backends import PLAIN_CPU, backend_for
from litepick.core.wording import file_size, ms, number, percent
from litepick.records.accuracy import Accuracy
from litepick.records.artifact import Artifact, Rewriting
from litepick.records.base import Record
from litepick.records.candidate import Candidate
from litepick.records.check import Check, CheckedVariant
from litepick.records.coverage import Coverage
from litepick.records.generation import DECODE
from litepick.records.manifest import Manifest, TargetNote
from litepick.records.measurement import TargetResult
from litepick.records.names import Delegate, Options, Platform
from litepick.records.plan import Latency, Plan, Step
from litepick.records.privacy import scrub_messages
from litepick.records.selection import Selection, SizeChoice, Verdict
from litepick.records.source import Image, Source

TEXT_FIGURES = ("word_error", "source_word_error", "word_error_against_source", "same_texts")  # a generator's accuracy


@dataclass(frozen=True)
class Decision:
    """One chain, as a row of the summary's table."""

    where: str
    variant: str
    chain: str
    latency: str
    evidence: str
    why: str


class ShippedFile(Record):
    """A model or a tokenizer in a platform's folder."""

    variant: str  # empty for a tokenizer
    name: str
    bytes: int
    for_vision: bool = False


class Summary(Record):
    source: Source
    policy: str
    problems: list[str]
    warnings: list[str]
    plans: dict[Platform, Plan]
    verdicts: list[Verdict]
    variants: dict[str, CheckedVariant]
    targets: dict[str, TargetNote]
    files: dict[Platform, list[ShippedFile]] = {}  # empty when nothing is published
    size_choices: list[SizeChoice] = []

    @field_validator("source", mode="before")
    @classmethod
    def _migrate_source(cls, source: Any) -> Any:
        """Reads a summary of litepick 0.3.0 or earlier, whose source holds the fields of its one entry point itself.

        Such a summary can still be waiting in the tracking outbox.
        """
        if isinstance(source, dict) and "entry_points" not in source:
            return {**source, "entry_points": [source]}  # each record ignores the fields of the other
        return source

    @property
    def latency_title(self) -> str:
        return "Whole text" if self.source.generation else "Latency"

    def files_in_use(self, plan: Plan) -> list[CheckedVariant]:
        """Returns the files that run when the chain's first step works. The last one gives the model's answers.

        There are two where a generator's first entry point has a file of its own, as a Core ML model is.
        """
        steps = [plan.chain[0], *([decoding_step(plan)] if self.source.generation else [])]
        return [self.variants[name] for name in dict.fromkeys(step.artifact for step in steps)]

    def variant_finding(self, variant: CheckedVariant) -> tuple[str, str]:
        """Returns a variant's status and the sentence that explains it."""
        if variant.same_as:
            return "duplicate", f"the same bytes as {variant.same_as}"
        if variant.accuracy is None:
            return variant.artifact.status, variant.artifact.reason or ""
        status, detail = variant.accuracy.status.replace("_", " "), variant.accuracy.detail
        if self.source.generation and variant.artifact.format != "tflite":
            detail = f"it holds only {self.source.main_entry_point.signature}, so no text was judged: {detail}"
        return status, detail

    def is_upper_bound(self, delegate: Delegate) -> bool:
        """Whether the delegate's predicted coverage is only an upper bound."""
        return any(
            variant.coverage[delegate].upper_bound for variant in self.variants.values() if delegate in variant.coverage
        )

    def step_share(self, step: Step) -> str | None:
        if step.coverage is None or step.delegate == PLAIN_CPU:
            return None
        is_bound = step.evidence.coverage == "predicted" and self.is_upper_bound(step.delegate)
        return "at most " * is_bound + percent(step.coverage)

    def coverage_changes(self, rewriting: Rewriting) -> str:
        """Lists the delegates whose coverage rose or stayed the same after rewriting.

        `coverage_losses` lists the others.
        """
        return ", ".join(
            f"{name} {percent(change.before, 0)} to {'at most ' * self.is_upper_bound(name)}{percent(change.after, 0)}"
            for name, change in rewriting.coverage.items()
            if change.after >= change.before
        )

    def coverage_losses(self, rewriting: Rewriting) -> str:
        """Returns a sentence on the delegates whose coverage fell after rewriting, or an empty string if none did."""
        losses = ", ".join(
            f"{name} from {percent(change.before, 0)} to {percent(change.after, 0)}"
            for name, change in rewriting.coverage.items()
            if change.after < change.before
        )
        return losses and f"Rewriting lowered these shares, which keeps no delegate out of a chain: {losses}."

    @property
    def decisions(self) -> list[Decision]:
        rows = []
        for platform, plan in self.plans.items():
            rows.append(_decision(platform, plan.chain, plan.why))
            for group in plan.device_classes:
                match = "; ".join(f"{key} {_listed(value)}" for key, value in group.match.items())
                rows.append(_decision(f"{platform}: {group.name}", group.chain, f"Devices with {match}."))
        return rows

    @property
    def rewritings(self) -> list[tuple[list[str], Rewriting]]:
        """Each rewritten graph, with the variants that were made from it."""
        by_parent: dict[str | None, tuple[list[str], Rewriting]] = {}
        for name, variant in self.variants.items():
            if (rewriting := variant.artifact.rewriting) and variant.path and not variant.artifact.soc:
                by_parent.setdefault(variant.artifact.parent, ([], rewriting))[0].append(name)
        return list(by_parent.values())


def summarize(
    selection: Selection,
    check: Check,
    results: list[TargetResult],
    bundle_warnings: Sequence[str] = (),
    manifests: Mapping[Platform, Manifest] | None = None,
) -> Summary:
    """Builds the summary of a run. `manifests` holds each platform's own manifest, if a bundle was written."""
    source = check.source
    warnings = [
        *source.warnings,
        *source.main_entry_point.samples.warnings,
        *check.warnings,
        *selection.warnings,
        *bundle_warnings,
    ]
    warnings += [warning for result in results for warning in result.warnings]
    if source.quantized:
        warnings.append("The source is quantized already, so it keeps its own scales, and there is no float variant.")
    summary = Summary(
        source=source,
        policy=selection.policy,
        problems=selection.problems,
        warnings=list(dict.fromkeys(warnings)),
        plans=selection.plans,
        verdicts=selection.verdicts,
        variants=check.variants,
        targets={
            result.target: TargetNote(status=result.status, reason=result.reason, device=result.device)
            for result in results
        },
        files={platform: list(_files_in(manifest)) for platform, manifest in (manifests or {}).items()},
        size_choices=selection.size_choices,
    )
    return scrub_messages(summary)


def _files_in(manifest: Manifest) -> Iterator[ShippedFile]:
    for name, artifact in manifest.artifacts.items():
        yield ShippedFile(variant=name, name=artifact.path, bytes=artifact.bytes)
        if vision := artifact.vision:
            yield ShippedFile(variant=name, name=vision.path, bytes=vision.bytes, for_vision=True)
    if text := manifest.model.tokenizer_file:
        yield ShippedFile(variant="", name=text.tokenizer, bytes=text.tokenizer_bytes)


def _decision(where: str, chain: list[Step], why: str) -> Decision:
    first = chain[0]
    return Decision(
        where=where,
        variant=", ".join(dict.fromkeys(step.artifact for step in chain)),
        chain=" > ".join(step.delegate for step in chain),
        latency=latency_text(first.latency_ms),
        evidence=evidence_of(first),
        why=why,
    )


def decoding_step(plan: Plan) -> Step:
    """Returns the step that runs a generator's `decode` when the chain's first step works."""
    lead = plan.chain[0]
    return lead if backend_for(lead.delegate).on_cpu else plan.entry_points[DECODE].chain[0]


def evidence_of(step: Step) -> str:
    """Returns the evidence for a step's latency.

    An untimed step is `proxy` if a stand-in, such as an NPU's compiler, counted its coverage. Otherwise it is
    `predicted`.
    """
    return step.evidence.latency or ("proxy" if step.evidence.coverage == "proxy" else "predicted")


def latency_text(latency: Latency | None) -> str:
    return "not timed" if latency is None else ms(latency.typical)


def download_text(artifact: Artifact) -> str:
    return file_size(artifact.download_bytes) if artifact.download_bytes else "-"


def options_text(options: Options) -> str:
    shown = {None: "auto", True: "true", False: "false"}
    return ", ".join(
        f"{key}={shown[value] if value is None or isinstance(value, bool) else value}"
        for key, value in sorted(options.items())
    )


def accuracy_figures(accuracy: Accuracy | None) -> dict[str, float]:
    if accuracy is None:
        return {}
    names = ("top1", "source_top1", "agreement", "metric", "source_metric", "error", "channel_error", "cosine")
    others = ("neighbour_recall", "score_error", "regression_error", "label_error", "source_label_error")
    of_boxes = ("map", "source_map", "map_against_source")
    every = (*names, *others, *of_boxes, *TEXT_FIGURES)
    figures = {name: value for name in every if (value := getattr(accuracy, name)) is not None}
    return figures | ({"worst_class_recall": accuracy.worst_class.recall} if accuracy.worst_class else {})


def worst_class_text(variant: CheckedVariant) -> str:
    if not (worst := variant.accuracy and variant.accuracy.worst_class):
        return "-"
    return worst.summary + ("" if worst.source_recall is None else f" (the source: {percent(worst.source_recall)})")


def delegate_text(candidate: Step | Candidate) -> str:
    """Names the delegate with its main options, such as `XNNPACK (2 threads)`."""
    backend = backend_for(candidate.delegate)
    words = backend.option_words(candidate.options)
    return f"{backend.title} ({', '.join(words)})" if words else backend.title


def share_text(coverage: Coverage) -> str:
    return "at most " * coverage.upper_bound + percent(coverage.share)


def sentence_case(text: str) -> str:
    return text[:1].upper() + text[1:]


def preprocessing_text(image: Image) -> str:
    fitted = {"stretch": "stretched", "crop": "cropped", "pad": "padded"}[image.resize]
    if image.crop_fraction < 1:
        fitted = f"cropped to the middle {percent(image.crop_fraction)} and scaled"
    parts = [f"{fitted} to {image.width} by {image.height}", image.channels.upper(), image.layout.upper()]
    parts.append(f"black {number(image.range[0])} and white {number(image.range[1])}")
    for step, values in (("minus", image.mean), ("divided by", image.std)):
        parts += [f"{step} ({', '.join(map(number, values))})"] if values else []
    return ", ".join(parts)


def verdict_name(verdict: Verdict) -> str:
    return f"{verdict.target or verdict.platform}: {verdict.candidate.label}"


def _listed(value: list[str] | int) -> str:
    return " or ".join(value) if isinstance(value, list) else str(value)
