"""Gathers the results that count for a platform, and lists its candidates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median
from typing import NamedTuple

from litepick.backends import DEFAULT_CPU, backend_for, delegates_on
from litepick.backends.backend import Backend
from litepick.backends.estimates import MIN_PRODUCTS, speed_ups
from litepick.config.delegate import DelegateSettings
from litepick.config.policy import PlatformPolicy
from litepick.core.errors import ManifestError
from litepick.records.artifact import Artifact
from litepick.records.candidate import Candidate
from litepick.records.check import Check, CheckedVariant
from litepick.records.match import Match
from litepick.records.measurement import Device, Measurement, TargetResult
from litepick.records.names import Evidence, Options, Platform
from litepick.records.plan import Plan, Step
from litepick.select.preference import preference_order
from litepick.select.timing import Timing, timings_of

PHONES: tuple[Platform, ...] = ("android", "ios")
_MIN_GAIN_FROM_THREADS = 1.15  # a second thread costs energy, and a core that the app may need


@dataclass(frozen=True, eq=False)
class MeasuredTarget:
    name: str
    device: Device
    evidence: Evidence
    measurements: dict[str, Measurement]  # this and `timings` are keyed by candidate label
    timings: dict[str, Timing]
    tried: list[Measurement]  # the measurements of the candidates that the device really tried


class FieldKind(NamedTuple):
    """A kind of device that is known only from the records that users' devices sent in."""

    name: str
    match: Match
    target: MeasuredTarget  # each of its rounds is one record


@dataclass(frozen=True)
class PlatformInputs:
    """All that one platform's plan depends on."""

    platform: Platform
    settings: PlatformPolicy
    check: Check
    delegates: DelegateSettings
    baseline: Plan | None
    targets: list[MeasuredTarget]  # the targets whose outcomes and timings decide the plan
    emulators: list[MeasuredTarget]  # this platform's emulators, whose timings are reported but decide nothing
    # Computers and emulators. Wrong answers on one of them can exclude a phone's candidate.
    proxies: list[MeasuredTarget]
    candidates: dict[str, Candidate]  # by label
    field: Sequence[FieldKind] = ()

    @cached_property
    def file_places(self) -> dict[str, int]:
        """Each file's position in the order of preference among equally fast files. The best has position 0."""
        return {name: place for place, name in enumerate(preference_order(self.check.variants.values()))}

    @cached_property
    def chips(self) -> list[str]:
        """The chips for which some candidate is compiled."""
        return sorted(
            {
                soc
                for candidate in self.candidates.values()
                if (soc := self.check.variants[candidate.variant].artifact.soc)
            }
        )

    @property
    def named_variant(self) -> str | None:
        """The name of the file that `policy.variant` means, or of the earlier one that has the same bytes."""
        if self.settings.variant is None:
            return None
        name = _name_in_this_build(self.settings.variant, self.check)
        named = self.check.variants.get(name)
        return (named and named.same_as) or name

    @property
    def trusted_backend(self) -> Backend | None:
        """The accelerator that may lead here without being timed."""
        backends = map(backend_for, delegates_on(self.platform))
        return next((backend for backend in backends if self.platform in backend.trusted_untimed_on), None)

    def requests(self, backend: Backend) -> bool:
        """Whether a setting puts this backend first."""
        return backend.lead_setting is not None and bool(getattr(self.settings, backend.lead_setting))


def is_plain(artifact: Artifact) -> bool:
    """Whether the file is a .tflite that any device can run. Only such files count towards `policy.max_files`."""
    return artifact.format == "tflite" and not artifact.soc


def measured_targets(results: list[TargetResult], check: Check) -> list[MeasuredTarget]:
    """Returns the targets that were measured. Everything is sorted, so the order of `results` does not matter."""
    targets = []
    for result in sorted(results, key=lambda result: result.target):
        if result.status == "measured":
            _refuse_if_stale(result, check)
        if result.status != "measured" or result.device is None:
            continue
        by_label = dict(
            sorted({measurement.candidate.label: measurement for measurement in result.measurements}.items())
        )
        tried = [
            measurement for measurement in by_label.values() if measurement.outcome not in ("not_tried", "unavailable")
        ]
        evidence: Evidence = "proxy" if result.device.emulator else "measured"
        targets.append(MeasuredTarget(result.target, result.device, evidence, by_label, timings_of(tried), tried))
    return targets


def platform_inputs(
    platform: Platform,
    settings: PlatformPolicy,
    check: Check,
    measured: list[MeasuredTarget],
    delegates: DelegateSettings,
    baseline: Plan | None,
) -> PlatformInputs:
    own = [target for target in measured if target.device.platform == platform]
    emulators = [target for target in own if target.device.emulator]
    targets = [target for target in own if target.tried and not target.device.emulator]
    if platform == "ios" and not targets:
        targets = [replace(target, evidence="proxy") for target in measured if _can_rank_for_ios(target)]
    computers = [target for target in measured if not target.device.is_phone]
    proxies = [*computers, *emulators] if platform in PHONES else []

    proposed = [
        measurement.candidate for target in (*targets, *emulators) for measurement in target.measurements.values()
    ]
    proposed += _untried_candidates(platform, check, delegates, targets)
    known = {
        candidate.label: candidate
        for candidate in proposed
        if candidate.delegate in delegates_on(platform) and candidate.variant in check.variants
    }
    candidates = dict(sorted(known.items()))
    baseline = _with_names_in_this_build(baseline, check) if baseline else None
    return PlatformInputs(platform, settings, check, delegates, baseline, targets, emulators, proxies, candidates)


def _name_in_this_build(name: str, check: Check) -> str:
    """Returns the name of the file that a setting or a stored baseline means.

    They may call an int8 source `fp32`, and a file that was made from it `fp32_uint8`, in place of `int8_uint8`.
    """
    if name in check.variants:
        return name
    listed_name, separator, suffix = name.partition("_")
    artifacts = (variant.artifact for variant in check.variants.values())
    return next(
        (artifact.name + separator + suffix for artifact in artifacts if artifact.listed_as == listed_name), name
    )


def _with_names_in_this_build(baseline: Plan, check: Check) -> Plan:
    """Renames the files in the chains, which are all of a baseline that a decision reads."""

    def renamed(chain: list[Step]) -> list[Step]:
        return [step.model_copy(update={"artifact": _name_in_this_build(step.artifact, check)}) for step in chain]

    classes = [
        device_class.model_copy(update={"chain": renamed(device_class.chain)})
        for device_class in baseline.device_classes
    ]
    return baseline.model_copy(update={"chain": renamed(baseline.chain), "device_classes": classes})


def _refuse_if_stale(result: TargetResult, check: Check) -> None:
    def stale(what: str) -> ManifestError:
        return ManifestError(
            f"The result for target {result.target!r} was measured on another version of {what}. "
            f"Measure again: dvc repro --force --single-item measure@{result.target}"
        )

    if result.source_sha256 != check.source.source_sha256:
        raise stale(f"the model ({result.source_sha256[:12]}, not {check.source.source_sha256[:12]})")
    for name, sha256 in sorted(result.artifacts.items()):
        if name not in check.variants or check.variants[name].artifact.sha256 != sha256:
            raise stale(f"variant {name!r} ({sha256[:12]})")


def _can_rank_for_ios(target: MeasuredTarget) -> bool:
    """Whether the target is an Apple-silicon Mac that can stand in for an iPhone.

    It must have tried one of iOS's accelerators, because CPU timings alone say nothing about them.
    """
    device, tried = target.device, {measurement.candidate.delegate for measurement in target.tried}
    apple_silicon = device.platform == "macos" and device.abi in ("arm64", "aarch64") and not device.emulator
    accelerated = any(name in tried and not backend_for(name).on_cpu for name in delegates_on("ios"))
    return apple_silicon and accelerated and bool(target.timings)


def _untried_candidates(
    platform: Platform, check: Check, delegates: DelegateSettings, targets: list[MeasuredTarget]
) -> Iterator[Candidate]:
    """Yields each variant on each delegate with default options, unless every target tried that pair."""
    tried = [
        {(measurement.candidate.variant, measurement.candidate.delegate) for measurement in target.tried}
        for target in targets
    ]
    tried_everywhere = set.intersection(*tried) if tried else set()
    for name, variant in check.variants.items():
        for backend in map(backend_for, delegates_on(platform)):
            if backend.runs_file(variant.artifact) and (name, backend.name) not in tried_everywhere:
                for options in _default_options(delegates, backend, variant):
                    if backend.name == DEFAULT_CPU and platform in PHONES and not targets:
                        options = _with_useful_threads(options, variant, platform, delegates)
                    yield Candidate(variant=name, delegate=backend.name, options=options)


def _with_useful_threads(
    options: Options, variant: CheckedVariant, platform: Platform, delegates: DelegateSettings
) -> Options:
    """Goes down to one thread, if conf/delegate/ lists that, where a second would probably gain next to nothing."""
    if gains := speed_ups(variant.estimates, platform, (DEFAULT_CPU, 1), (DEFAULT_CPU, 2)):
        is_worth_threads = median(gains) >= _MIN_GAIN_FROM_THREADS
    else:
        is_worth_threads = variant.artifact.compute is None or variant.artifact.compute >= MIN_PRODUCTS
    one_thread = {**options, "threads": 1}
    return options if is_worth_threads or one_thread not in delegates.combinations(DEFAULT_CPU) else one_thread


def _default_options(delegates: DelegateSettings, backend: Backend, variant: CheckedVariant) -> list[Options]:
    """Returns the delegate's first set of options.

    If the variant has a file of its own, the first set with the other precision (fp16 or fp32) is returned too.
    """
    by_precision: dict[bool, Options] = {}
    for options in delegates.combinations(backend.name):
        by_precision.setdefault(backend.uses_fp16(options), backend.options_on(None, options)[0])
    has_file = variant.artifact.status == "built" and not variant.same_as
    return list(by_precision.values())[: 2 if has_file else 1]
