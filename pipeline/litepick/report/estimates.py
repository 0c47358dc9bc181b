"""Words the estimates of latency for the platforms on which nothing was timed."""

from collections.abc import Iterator

from litepick.backends import DEFAULT_CPU, backend_for
from litepick.backends.estimates import cpu_setting, on_phone_text, on_platform, speed_ups
from litepick.records.names import Platform
from litepick.records.plan import Plan, Step
from litepick.report.summary import Summary, delegate_text
from litepick.tflite.phones import PHONES


def untimed_cpu_steps(summary: Summary) -> dict[Platform, Step]:
    """Returns the XNNPACK step of each phone platform whose chain was not timed."""
    platforms = {phone.platform for phone in PHONES.values()}
    steps = {platform: _cpu_step(plan) for platform, plan in summary.plans.items() if platform in platforms}
    return {platform: step for platform, step in steps.items() if step and not step.latency_ms}


def estimate_sentences(summary: Summary) -> Iterator[str]:
    """Says how long each platform's file should take on a slow phone and a fast one, or why that is not known."""
    unknown: dict[str, None] = {}
    for platform, step in untimed_cpu_steps(summary).items():
        variant, setting = summary.variants[step.artifact], cpu_setting(step.options.get("threads"))
        if estimates := on_platform(variant.estimates, platform, setting):
            estimated_step = step.model_copy(update={"options": {"threads": setting[1]}})
            yield (
                f"Estimate for {platform}, not a measurement: {step.artifact} on {delegate_text(estimated_step)} takes "
                f"about {on_phone_text(estimates[0])}, a slow phone, and {on_phone_text(estimates[-1])}, a fast one."
                f"{_gpu_sentences(summary, platform, step)}"
            )
        elif variant.no_estimates_because:
            unknown[f"{step.artifact} has no estimate of its latency, because {variant.no_estimates_because}."] = None
    yield from unknown


def _cpu_step(plan: Plan) -> Step | None:
    return next((step for step in plan.chain if step.delegate == DEFAULT_CPU), None)


def _gpu_sentences(summary: Summary, platform: Platform, step: Step) -> str:
    """Says what a GPU that passed every check, and that nobody timed, would probably gain over the CPU step."""
    estimates, setting = summary.variants[step.artifact].estimates, cpu_setting(step.options.get("threads"))
    worth_measuring = summary.plans[platform].worth_measuring
    untimed = [entry.delegate for entry in worth_measuring if entry.artifact == step.artifact]
    gains = {delegate: speed_ups(estimates, platform, setting, (delegate, None)) for delegate in untimed}
    return "".join(
        f" On those phones, {backend_for(delegate).title} would probably be {_gain_text(ratios)}."
        for delegate, ratios in gains.items()
        if ratios
    )


def _gain_text(ratios: list[float]) -> str:
    if max(ratios) < 1:
        return "slower"
    least, most = f"{min(ratios):.1f}", f"{max(ratios):.1f}"
    return f"{most} times as fast" if least == most else f"{least} to {most} times as fast"
