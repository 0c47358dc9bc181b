"""Compares the latencies of two steps, if they are the same statistic from the same kind of device."""

from collections.abc import Callable

from litepick.backends import backend_for
from litepick.core.wording import listed, ms, percent_change
from litepick.diff.compute import compute_findings
from litepick.diff.report import Finding, Status
from litepick.measure.statistics import compare_runs
from litepick.records.manifest import Manifest
from litepick.records.measurement import Device
from litepick.records.plan import Latency, Step

# Timings are too noisy to judge if they could hide a slowdown of this many times the tolerated one.
_MAX_HIDDEN_SLOWDOWN_FACTOR = 2


def speed_findings(
    where: str, old: Manifest, before: list[Step], new: Manifest, after: list[Step], max_slowdown: float
) -> list[Finding]:
    """Compares the speed of two chains' first steps. The first finding is always about latency.

    If the files differ and the timings leave the question open, the amount of compute is compared too.
    """
    first, second = before[0], after[0]
    was, now = first.latency_ms, second.latency_ms
    same_file = old.artifacts[first.artifact].sha256 == new.artifacts[second.artifact].sha256
    title = "latency of a whole text" if new.model.generation else "latency"

    def not_compared(why: str, what: str = title) -> Finding:
        return Finding("not_compared", where, what, _shown(was), _shown(now), why)

    settled = False
    if was is None or now is None:
        findings = [not_compared("it needs a timing on both sides")]
    elif obstacle := device_mismatch(old, first, new, second) or _length_mismatch(old, new):
        findings = [not_compared(obstacle)]
    elif was.statistic != now.statistic:
        findings = [not_compared(f"one is a {was.statistic} and the other a {now.statistic}")]
    else:
        what, findings = title, []
        if (was.sustained is None) != (now.sustained is None):
            findings = [not_compared("only one side has a sustained run", f"sustained {title}")]
            what, was, now = f"cold {title}", _cold(was), _cold(now)
        comparison = compare_runs(now, was, max_slowdown)
        same_step = is_same_step(old, first, new, second)
        findings.insert(0, latency_finding(where, what, was, now, max_slowdown, same_step=same_step))
        settled = comparison.verdict == "slower" or comparison.high <= 1 + max_slowdown
    if not (settled or same_file):
        findings += compute_findings(where, old, before, new, after, max_slowdown)
    return findings


def is_same_step(old: Manifest, before: Step, new: Manifest, after: Step) -> bool:
    same_file = old.artifacts[before.artifact].sha256 == new.artifacts[after.artifact].sha256
    return same_file and (before.delegate, before.options) == (after.delegate, after.options)


def devices_of(manifest: Manifest, step: Step) -> list[Device | None]:
    return [manifest.targets[name].device if name in manifest.targets else None for name in step.measured_on]


def device_mismatch(old: Manifest, before: Step, new: Manifest, after: Step) -> str | None:
    """Returns the reason why timings from the two steps' devices cannot be compared, or None if they can."""
    sides = devices_of(old, before), devices_of(new, after)
    if not all(side and all(device and (device.soc_model or device.model) for device in side) for side in sides):
        return "a target does not say what kind of device it is"
    on_gpu = all(backend_for(step.delegate).on_gpu for step in (before, after))
    was, now = ({_hardware_of(device, on_gpu) for device in devices if device} for devices in sides)
    if {kind.casefold() for kind in was} == {kind.casefold() for kind in now}:
        return None
    return f"different devices: {listed(sorted(was))} before, {listed(sorted(now))} after"


def _length_mismatch(old: Manifest, new: Manifest) -> str | None:
    """A generator's latency is that of a typical text, whose length comes from the samples."""
    was, now = old.model.generation, new.model.generation
    if was and now and was.typical_tokens != now.typical_tokens:
        return f"a typical text had {was.typical_tokens:,} tokens, and now has {now.typical_tokens:,}"
    return None


def _hardware_of(device: Device, on_gpu: bool) -> str:
    """Describes only the hardware, because target names and system versions change while a device stays the same."""
    cores = f"{device.cores} cores" if device.cores else None
    parts = (device.manufacturer, device.model, device.soc_model, device.abi, cores, device.gpu if on_gpu else None)
    return " ".join(part for part in (*parts, "emulator" if device.emulator else None) if part)


def latency_finding(
    where: str,
    what: str,
    was: Latency,
    now: Latency,
    max_slowdown: float,
    *,
    same_step: bool,
    show: Callable[[float], str] = ms,
) -> Finding:
    """Compares two latencies, allowing for noise and for a shared machine.

    It shows the two figures that were compared, so that they match the percentage.
    """
    comparison = compare_runs(now, was, max_slowdown)
    change, low, high = (percent_change(ratio - 1) for ratio in (comparison.ratio, comparison.low, comparison.high))
    note = f"{change}, between {low} and {high}"
    figures = was.typical, now.typical
    if was.best and now.best and was.yardstick and now.yardstick:
        figures, note = (was.best, now.best), f"{note}, by the fastest runs"
    status: Status = "same"
    if same_step:
        status = "same" if comparison.verdict == "tie" else "change"
        note += "; the same file with the same options"
    elif comparison.verdict != "tie":
        status = "regression" if comparison.verdict == "slower" else "improvement"
    elif comparison.high > 1 + _MAX_HIDDEN_SLOWDOWN_FACTOR * max_slowdown:
        status, note = "not_compared", f"too noisy to tell: {note}"
    return Finding(status, where, what, show(figures[0]), show(figures[1]), note)


def _cold(latency: Latency) -> Latency:
    return Latency(typical=latency.cold, statistic=latency.statistic) if latency.cold else latency


def _shown(latency: Latency | None) -> str:
    return ms(latency.typical) if latency else "not timed"
