"""Pairs up the chains that the same devices get from two manifests, and compares each pair."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from litepick.backends import CPU_PATHS, DEFAULT_CPU, PLAIN_CPU, backend_for, describe
from litepick.core.errors import ManifestError
from litepick.core.wording import file_size, listed, percent, percent_change
from litepick.diff.accuracy import accuracy_findings
from litepick.diff.answers import answer_findings
from litepick.diff.generator import kind_of
from litepick.diff.generator_speed import token_findings
from litepick.diff.interface import core_ml_findings, interface_findings, tensor_findings
from litepick.diff.latency import devices_of, speed_findings
from litepick.diff.report import Diff, Finding, status_of
from litepick.diff.values import value_findings
from litepick.records.generation import DECODE
from litepick.records.manifest import Manifest, all_steps_of, chains_of, trials_of
from litepick.records.match import canonical, holds
from litepick.records.names import Platform
from litepick.records.plan import DeviceClass, EntryPointPlan, Plan, Step


@dataclass(frozen=True)
class _Comparison:
    old: Manifest
    new: Manifest
    max_slowdown: float
    max_accuracy_drop: float
    max_coverage_drop: float
    max_growth: float

    @property
    def same_source(self) -> bool:
        return self.old.model.source_sha256 == self.new.model.source_sha256


def compare(
    old: Manifest,
    new: Manifest,
    *,
    max_slowdown: float = 0.15,
    max_accuracy_drop: float = 0.01,
    max_coverage_drop: float = 0.02,
    max_growth: float = 0.10,
) -> Diff:
    """Compares two manifests. Every limit is a share of 1.

    Latency and size may grow by `max_slowdown` and `max_growth`. Accuracy and coverage may fall by `max_accuracy_drop`
    and `max_coverage_drop`.
    """
    _refuse_if_broken(old, "old")
    _refuse_if_broken(new, "new")
    comparison = _Comparison(old, new, max_slowdown, max_accuracy_drop, max_coverage_drop, max_growth)
    findings = list(_schema_version(old, new))
    if (kinds := (kind_of(old.model), kind_of(new.model)))[0] != kinds[1]:
        note = "the app would have to call it in another way, so nothing else is compared"
        return Diff([Finding("regression", "model", "kind of model", *kinds, note), *findings])
    findings += interface_findings(old.model, new.model)
    # An app sees none of a generator's tensors, and cannot use its Core ML model by itself.
    sees_tensors = new.model.generation is None
    compare_tensors = sees_tensors and not Diff(findings).regressed
    if sees_tensors:
        findings += [
            *value_findings(old, new),
            *answer_findings(old.model, new.model),
            *core_ml_findings(old, new, compare_tensors),
        ]
    if old.policy != new.policy:
        findings.append(Finding("change", "project", "policy", old.policy, new.policy))
    for platform in sorted(old.platforms.keys() | new.platforms.keys()):
        if platform not in new.platforms:
            findings.append(Finding("regression", platform, "plan", "present", "absent"))
        elif platform not in old.platforms:
            findings.append(Finding("not_compared", platform, "plan", "absent", "present", "the platform is new"))
        else:
            findings += _platform(comparison, platform, compare_tensors)
    return Diff(findings)


def _schema_version(old: Manifest, new: Manifest) -> Iterator[Finding]:
    was, now = old.schema_version, new.schema_version
    if now > was:
        yield Finding("regression", "model", "schema version", str(was), str(now), "an earlier loader would refuse it")
    elif now < was:
        yield Finding("change", "model", "schema version", str(was), str(now))


def _refuse_if_broken(manifest: Manifest, which: str) -> None:
    """Checks the references that the comparison relies on.

    A baseline has no files beside it, so it has not been through `verify`.
    """
    for platform, plan in manifest.platforms.items():
        steps = all_steps_of(plan)
        lacks_decode = manifest.model.generation and DECODE not in plan.entry_points
        if lacks_decode or not all(chains_of(plan)) or any(step.artifact not in manifest.artifacts for step in steps):
            raise ManifestError(
                f"In the {which} manifest, a chain of {platform} is empty or names a file that is not listed. "
                "Restore it from git, or write it anew with `dvc repro` and `litepick accept`."
            )


def _platform(comparison: _Comparison, platform: Platform, compare_tensors: bool) -> Iterator[Finding]:
    old, new = comparison.old.platforms[platform], comparison.new.platforms[platform]
    files = [
        manifest.artifacts[plan.chain[-1].artifact] for manifest, plan in ((comparison.old, old), (comparison.new, new))
    ]
    if compare_tensors and all(file.inputs for file in files):
        yield from tensor_findings(platform, *files)
    yield _size(comparison, platform)
    yield from _trials(platform, old, new)

    pairs = [(str(platform), old.chain, new.chain)]
    pairs += [
        (f"{platform}/{device_class.name}", device_class.chain, _successor(comparison, device_class, new))
        for device_class in old.device_classes
    ]
    limits = comparison.max_slowdown, comparison.max_growth
    tokens = list(token_findings(comparison.old, comparison.new, platform, *limits))
    # A generator's texts come from the plain file that ends each chain, whichever file runs its first entry point.
    judged = -1 if comparison.new.model.generation else 0
    compared_files = set()
    for where, before, after in pairs:
        yield from _chain(comparison, where, before, after, new, tokens if where == platform else ())
        if (names := (before[judged].artifact, after[judged].artifact)) not in compared_files:
            compared_files.add(names)
            accuracies = comparison.old.artifacts[names[0]].accuracy, comparison.new.artifacts[names[1]].accuracy
            yield from accuracy_findings(
                where, *accuracies, comparison.max_accuracy_drop, same_source=comparison.same_source
            )
    if comparison.new.model.generation:
        yield from _decode(comparison, platform, old.entry_points[DECODE], new.entry_points[DECODE])
    for device_class in old.device_classes:
        yield from _lost_class(comparison, f"{platform}/{device_class.name}", device_class)
    for device_class in new.device_classes:
        if not any(after is device_class.chain for _, _, after in pairs):
            yield Finding(
                "not_compared",
                f"{platform}/{device_class.name}",
                "chain",
                "absent",
                _shown(device_class.chain),
                "a new class",
            )


def _successor(comparison: _Comparison, earlier: DeviceClass, plan: Plan | EntryPointPlan) -> list[Step]:
    """Returns the chain that the new plan gives to an old class's devices.

    Classes are paired by what they match and not by name, because a target may have been renamed.
    """
    for device_class in plan.device_classes:
        if canonical(device_class.match) == canonical(earlier.match):
            return device_class.chain
    devices = [
        device for device in devices_of(comparison.old, earlier.chain[0]) if device and holds(earlier.match, device)
    ]
    return next(
        (
            device_class.chain
            for device_class in plan.device_classes
            if devices and holds(device_class.match, devices[0])
        ),
        plan.chain,
    )


def _size(comparison: _Comparison, platform: Platform) -> Finding:
    # An app that got no tokenizer from litepick had to ship its own, so the first one in a bundle is no growth.
    counts_tokenizer = comparison.old.model.tokenizer_file is not None
    was, now = (
        sum(
            manifest.artifacts[name].bytes
            for name in {step.artifact for step in all_steps_of(manifest.platforms[platform])}
        )
        + (file.tokenizer_bytes if counts_tokenizer and (file := manifest.model.tokenizer_file) else 0)
        for manifest in (comparison.old, comparison.new)
    )
    growth = now / max(was, 1) - 1
    note = percent_change(growth) if growth else ""
    return Finding(status_of(growth, comparison.max_growth), platform, "size", file_size(was), file_size(now), note)


def _trials(platform: Platform, old: Plan, new: Plan) -> Iterator[Finding]:
    """Reports changed trials. That is never a regression, because a trial is used only on a device where it wins."""
    was, now = (
        {describe(step.artifact, step.delegate, step.options) for step in trials_of(plan)} for plan in (old, new)
    )
    if was != now:
        changes = [
            f"{word} {listed(sorted(names))}" for word, names in (("adds", now - was), ("drops", was - now)) if names
        ]
        yield Finding("change", platform, "trials", str(len(was)), str(len(now)), "; ".join(changes))


def _decode(comparison: _Comparison, platform: Platform, old: EntryPointPlan, new: EntryPointPlan) -> Iterator[Finding]:
    """Compares the chains that a generator's `decode` takes after an accelerator."""
    pairs = [(f"{platform}, {DECODE}", old.chain, new.chain)]
    pairs += [
        (f"{platform}/{group.name}, {DECODE}", group.chain, _successor(comparison, group, new))
        for group in old.device_classes
    ]
    for where, before, after in pairs:
        yield from _other_steps(where, before, after)
        yield from _coverage(comparison, where, before, after, no_slower=False)
        if (before[0].delegate, after[0].delegate) == (DEFAULT_CPU, PLAIN_CPU) and after[0].latency_ms is None:
            why = next((entry.detail for entry in new.rejected if entry.delegate == DEFAULT_CPU), "")
            yield Finding("regression", where, "first step", _shown(before[:1]), _shown(after[:1]), why)


def _other_steps(where: str, before: list[Step], after: list[Step]) -> Iterator[Finding]:
    if [step.candidate for step in before] != [step.candidate for step in after]:
        note = "other options" if _shown(before) == _shown(after) else ""
        yield Finding("change", where, "chain", _shown(before), _shown(after), note)


def _chain(
    comparison: _Comparison, where: str, before: list[Step], after: list[Step], plan: Plan, tokens: Sequence[Finding]
) -> Iterator[Finding]:
    """Compares two chains. `tokens` holds the findings on a generator's speed, if it was timed with these chains."""
    yield from _other_steps(where, before, after)
    speed = speed_findings(where, comparison.old, before, comparison.new, after, comparison.max_slowdown)
    yield from (*speed, *tokens)
    # A step that was timed by none of the targets came from field records. Those expire with every new model, and new
    # ones arrive only after its release, so losing them is not a regression.
    if before[0].measured_on and comparison.old.targets.keys().isdisjoint(before[0].measured_on):
        return
    yield from _lost_evidence(comparison, where, before[0], after[0])
    yield from _coverage(comparison, where, before, after, no_slower=speed[0].status in ("same", "improvement"))
    yield from _lost_accelerator(where, before[0], after[0], plan)


def _lost_evidence(comparison: _Comparison, where: str, before: Step, after: Step) -> Iterator[Finding]:
    # Coverage and accuracy evidence depend on the delegate, so they are compared only if the delegate is the same.
    for kind in ("latency", "coverage", "accuracy") if before.delegate == after.delegate else ("latency",):
        was, now = getattr(before.evidence, kind), getattr(after.evidence, kind)
        if was == "measured" and now != "measured":
            yield Finding("regression", where, f"{kind} evidence", was, now or "none", _skipped(comparison, before))
            return


def _lost_class(comparison: _Comparison, where: str, earlier: DeviceClass) -> Iterator[Finding]:
    """Reports a kind of device that the old manifest measured and the new one did not.

    The check of evidence can miss this, because the default chain may still have timings from other phones.
    """

    def measured_in(manifest: Manifest) -> bool:
        devices = (note.device for note in manifest.targets.values() if note.status == "measured")
        return any(device and not device.emulator and holds(earlier.match, device) for device in devices)

    if measured_in(comparison.old) and not measured_in(comparison.new):
        yield Finding(
            "regression", where, "device class", "measured", "not measured", _skipped(comparison, earlier.chain[0])
        )


def _skipped(comparison: _Comparison, step: Step) -> str:
    """Gives the reason for each of the step's targets that the new run skipped."""
    notes = ((name, comparison.new.targets.get(name)) for name in step.measured_on)
    return "; ".join(f"{name} was skipped: {note.reason}" for name, note in notes if note and note.status == "skipped")


def _coverage(
    comparison: _Comparison, where: str, before: list[Step], after: list[Step], *, no_slower: bool
) -> Iterator[Finding]:
    now = {step.delegate: step for step in after}
    for old in before:
        new = now.get(old.delegate)
        if old.delegate == PLAIN_CPU or new is None or old.coverage is None or new.coverage is None:
            continue
        status, note = status_of(old.coverage - new.coverage, comparison.max_coverage_drop), ""
        if status != "same":
            if old.evidence.coverage != new.evidence.coverage:
                status, note = "not_compared", f"{old.evidence.coverage} before, {new.evidence.coverage} after"
            elif old.artifact != new.artifact and (no_slower or old.delegate in CPU_PATHS):
                status, note = "change", f"{new.artifact} has other nodes than {old.artifact}"
        what = f"coverage of {backend_for(old.delegate).title}"
        yield Finding(status, where, what, percent(old.coverage), percent(new.coverage), note)


def _lost_accelerator(where: str, before: Step, after: Step, plan: Plan) -> Iterator[Finding]:
    """Reports a first step that moved from an accelerator to an untimed CPU path.

    Without a timing, that move is the only sign that the app became slower.
    """
    if before.delegate not in CPU_PATHS and after.delegate in CPU_PATHS and after.latency_ms is None:
        aside = (*plan.rejected, *plan.worth_measuring)
        why = (
            entry.detail for entry in aside if (entry.delegate, entry.artifact) == (before.delegate, before.artifact)
        )
        yield Finding("regression", where, "first step", _shown([before]), _shown([after]), next(why, ""))


def _shown(chain: list[Step]) -> str:
    return ", then ".join(describe(step.artifact, step.delegate, step.options) for step in chain)
