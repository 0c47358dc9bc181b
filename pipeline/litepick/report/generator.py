"""Words what is particular to a model that writes text: its limits, its two entry points, its speed and its texts."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from litepick.backends import DEFAULT_CPU, backend_for
from litepick.core.wording import listed, ms, number, percent
from litepick.records.accuracy import Accuracy
from litepick.records.generation import DECODE, Generation, GenerationSpeed
from litepick.records.manifest import Model, all_steps_of
from litepick.records.names import Platform
from litepick.records.plan import Plan, Step
from litepick.records.source import EntryPoint
from litepick.report.summary import Summary, delegate_text, share_text

NOT_TIMED = (
    "Nothing has timed the first token, the tokens per second or the peak memory, and litepick has no estimates for a "
    "model that writes text."
)


class InputLimit(NamedTuple):
    """The most that the first entry point reads in one call."""

    amount: float
    unit: str

    def __str__(self) -> str:
        return f"{number(self.amount)} {self.unit}"


def input_limit(first: EntryPoint | Model) -> InputLimit:
    """Returns the length of the window of sound, or that of a prompt without the tokens that the loader adds."""
    if text := first.text:
        length = next(spec.shape[-1] for spec in first.inputs if spec.name == text.ids_input)
        return InputLimit(length - len(text.special_ids), "tokens")
    return InputLimit(next(spec.shape[-1] / spec.sound.rate for spec in first.inputs if spec.sound), "s")


def generator_sentences(summary: Summary) -> Iterator[str]:
    """Yields the facts for the terminal and for Markdown, or nothing if the model is no generator."""
    if not summary.source.generation:
        return
    yield from _by_platform(summary, _speed_sentence, "Speed on")
    yield from _by_platform(summary, lambda plan: _decode_sentence(summary, plan), f"Chain of {DECODE} on")
    yield from overview_sentences(summary)


def overview_sentences(summary: Summary) -> Iterator[str]:
    """Yields the limits, and says what the latencies and the shares of nodes refer to."""
    first, generation = summary.source.main_entry_point, summary.source.generation
    if not generation:
        return
    limit = input_limit(first)
    reads = f"A prompt may have {limit}" if first.text else f"It reads {limit} of sound at a time"
    yield f"{reads}, and the text that it writes is cut off after {generation.max_tokens:,} tokens."
    yield (
        f"A latency is the time for {typical_text(generation)}: one call of {first.signature} and "
        f"{generation.typical_calls:,} of {DECODE}. A share of nodes is that of {first.signature}, unless it names "
        f"{DECODE}."
    )


def typical_text(generation: Generation) -> str:
    return f"a whole typical text of {generation.typical_tokens:,} tokens"


def speed_figures(speed: GenerationSpeed) -> dict[str, str]:
    """Returns each figure under its title."""
    memory = "not measured" if speed.peak_memory_mb is None else f"{number(speed.peak_memory_mb)} MB"
    return {
        "first token": ms(speed.first_token_ms),
        "tokens per second": number(speed.tokens_per_second),
        "peak memory": memory,
    }


def speed_evidence(plan: Plan) -> str:
    """Says where a plan's speed was timed, and with which step if some devices start with another."""
    assert plan.speed
    targets, lead = plan.speed.measured_on, plan.chain[0]
    place = f"the slowest of {listed(targets)}" if len(targets) > 1 else listed(targets or ["a target"])
    known = f"measured on {place}" if plan.speed.evidence == "measured" else f"timed on {place}, as a proxy"
    if any(group.chain[0].candidate != lead.candidate for group in plan.device_classes):
        known += f", with {delegate_text(lead)}"
    return known + (", before the sustained run" if lead.latency_ms and lead.latency_ms.sustained else "")


def uses_chain_of_decode(plan: Plan) -> bool:
    """Whether any step or trial is on an accelerator, since only then does `decode` take its own chain."""
    return any(not backend_for(step.delegate).on_cpu for step in all_steps_of(plan))


def shared_runtime_sentence(summary: Summary, plan: Plan) -> str:
    first = summary.source.main_entry_point.signature
    when = f"When {first} is on the CPU, {DECODE}" if uses_chain_of_decode(plan) else "It"
    on_xnnpack = [step.artifact for step in plan.chain if step.delegate == DEFAULT_CPU]
    if not on_xnnpack:
        return f"{when} runs in the same runtime as {first}."
    share = share_text(summary.variants[on_xnnpack[0]].coverage_by_signature[DECODE][DEFAULT_CPU])
    return f"{when} runs in the same runtime as {first}, where XNNPACK takes {share} of its nodes."


def texts_accuracy(accuracy: Accuracy) -> str:
    """Sums up how a file's texts compare with the labels and with the source's texts."""
    parts = []
    if accuracy.word_error is not None and accuracy.source_word_error is not None:
        rates = percent(accuracy.word_error), percent(accuracy.source_word_error)
        parts.append(f"word error rate {rates[0]}, against the source's {rates[1]}")
    parts.append(f"the source's exact text on {percent(accuracy.same_texts or 0)} of the samples")
    if accuracy.word_error_against_source:
        parts.append(f"{percent(accuracy.word_error_against_source)} of the source's words change")
    return "; ".join(parts)


def _by_platform(summary: Summary, describe: Callable[[Plan], str], opening: str) -> Iterator[str]:
    """Yields a line for each platform. Platforms with the same description share a line."""
    alike: dict[str, list[Platform]] = defaultdict(list)
    for platform, plan in summary.plans.items():
        alike[describe(plan)].append(platform)
    for text, platforms in alike.items():
        yield f"{opening} {listed(platforms)}: {text[0].lower()}{text[1:]}"


def _speed_sentence(plan: Plan) -> str:
    if not plan.speed:
        return NOT_TIMED
    figures = ", ".join(f"{title} {figure}" for title, figure in speed_figures(plan.speed).items())
    return f"{figures} ({speed_evidence(plan)})."


def _decode_sentence(summary: Summary, plan: Plan) -> str:
    sentence = shared_runtime_sentence(summary, plan)
    if uses_chain_of_decode(plan):
        own = plan.entry_points[DECODE]
        default, by_class = (
            _chain_text(own.chain),
            {group.name: _chain_text(group.chain) for group in own.device_classes},
        )
        others = "".join(f"; on {name}, {chain}" for name, chain in by_class.items() if chain != default)
        sentence += f" After an accelerator, it takes {default}{others}."
    return sentence


def _chain_text(chain: list[Step]) -> str:
    return ", then ".join(map(delegate_text, chain))
