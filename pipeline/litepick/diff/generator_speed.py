"""Compares how fast two generators are: over a whole text, to the first token and for each later one, and in memory."""

from collections.abc import Iterator
from dataclasses import replace

from litepick.core.wording import number, percent_change
from litepick.diff.latency import device_mismatch, is_same_step, latency_finding
from litepick.diff.report import Finding, status_of
from litepick.records.generation import GenerationSpeed, TimingSpread
from litepick.records.manifest import Manifest
from litepick.records.names import Platform
from litepick.records.plan import Latency
from litepick.report.summary import decoding_step

# The allocator and the runtime's threads move a process's peak by a few megabytes, whatever the model's size.
_MEMORY_NOISE_MB = 5
_MEMORY = "peak memory"


def token_findings(
    old: Manifest, new: Manifest, platform: Platform, max_slowdown: float, max_growth: float
) -> Iterator[Finding]:
    """Yields nothing if the timings cannot be compared, since the finding on the whole text then says why."""
    before, after = old.platforms[platform], new.platforms[platform]
    was, now, leads = before.speed, after.speed, (before.chain[0], after.chain[0])
    if not (was and now) or device_mismatch(old, leads[0], new, leads[1]):
        return
    if len({step.latency_ms and step.latency_ms.statistic for step in leads}) > 1:
        return
    same_decode = is_same_step(old, decoding_step(before), new, decoding_step(after))
    same_steps = same_decode and is_same_step(old, leads[0], new, leads[1])
    yield latency_finding(
        platform, "time to the first token", _first_token(was), _first_token(now), max_slowdown, same_step=same_steps
    )
    finding = latency_finding(
        platform,
        "tokens per second",
        _each_token(was),
        _each_token(now),
        max_slowdown,
        same_step=same_decode,
        show=_rate,
    )
    yield replace(finding, note=f"time for each token: {finding.note}")
    yield _memory(platform, was.peak_memory_mb, now.peak_memory_mb, max_growth, same_steps=same_steps)


def _first_token(speed: GenerationSpeed) -> Latency:
    return _latency(speed.first_token_ms, speed.first_token_spread)


def _each_token(speed: GenerationSpeed) -> Latency:
    return _latency(1000 / max(speed.tokens_per_second, 1e-6), speed.each_token_spread)


def _latency(typical: float, spread: TimingSpread | None) -> Latency:
    return Latency(typical=typical, statistic="median", **dict(spread or {}))


def _rate(token_ms: float) -> str:
    return number(1000 / max(token_ms, 1e-6))


def _memory(where: str, was: float | None, now: float | None, max_growth: float, *, same_steps: bool) -> Finding:
    old, new = ("not measured" if value is None else f"{number(value)} MB" for value in (was, now))
    if was is None or now is None:
        return Finding("not_compared", where, _MEMORY, old, new, "it must be measured on both sides")
    status = status_of(now - was, max(max_growth * was, _MEMORY_NOISE_MB))
    note = percent_change(now / was - 1) if was and was != now else ""
    if same_steps and status != "same":
        status, note = "change", "the same file with the same options"
    return Finding(status, where, _MEMORY, old, new, note)
