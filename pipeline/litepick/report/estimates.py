"""Words the estimates of latency for the platforms on which nothing was timed."""

from collections.abc import Iterator

from litepick.backends import DEFAULT_CPU, backend_for
from litepick.backends.estimates import cpu_setting, on_phone_text, on_platform, speed_ups
from litepick.records.estimate import Estimate
from litepick.records.names import Platform
from litepick.records.plan import Plan, Step
from litepick.report.summary import Summary, delegate_text
from litepick.tflite.phones import PHONES


def _untimed_cpu_steps(summary: Summary) -> dict[Platform, Step]:
    """Returns the XNNPACK step of each phone platform whose chain was not timed. A generator has no estimates."""
    if summary.source.generation:
        return {}
    platforms = {phone.platform for phone in PHONES.values()}
    steps = {platform: _cpu_step(plan) for platform, plan in summary.plans.items() if platform in platforms}
    return {platform: step for platform, step in steps.items() if step and not step.latency_ms}


def estimate_sentences(summary: Summary) -> Iterator[str]:
    """Says how long each platform's file should take on a slow phone and a fast one, or why that is not known."""
    unknown: dict[str, None] = {}
    for platform, step in _untimed_cpu_steps(summary).items():
        variant, setting = summary.variants[step.artifact], cpu_setting(step.options.get("threads"))
        delegate = delegate_text(step.model_copy(update={"options": {"threads": setting[1]}}))
        opening = f"Estimate for {platform}, not a measurement:"
        if estimates := on_platform(variant.estimates, platform, setting):
            takes = _slow_and_fast_text(estimates)
            yield f"{opening} {step.artifact} on {delegate} takes {takes}.{_gpu_sentences(summary, platform, step)}"
        elif relatives := variant.estimated_relatives(summary.variants.values()):
            sentences = [opening, f"the published phones ran no dynamic-range file like {step.artifact}."]
            for relative in relatives:
                takes = _slow_and_fast_text(on_platform(relative.estimates, platform, setting))
                sentences.append(f"The same model as {relative.artifact.name} on {delegate} takes {takes}.")
            yield " ".join(sentences)
        elif variant.no_estimates_because:
            unknown[f"{step.artifact} has no estimate of its latency, because {variant.no_estimates_because}."] = None
    yield from unknown


def estimated_files(summary: Summary) -> dict[str, list[Estimate]]:
    """Returns the estimates of each file that `estimate_sentences` quotes."""
    shipped = [summary.variants[step.artifact] for step in _untimed_cpu_steps(summary).values()]
    relatives = [relative for file in shipped for relative in file.estimated_relatives(summary.variants.values())]
    return {file.artifact.name: file.estimates for file in (*shipped, *relatives) if file.estimates}


def _slow_and_fast_text(slowest_first: list[Estimate]) -> str:
    slow, fast = on_phone_text(slowest_first[0]), on_phone_text(slowest_first[-1])
    return f"about {slow}, a slow phone, and {fast}, a fast one"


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
