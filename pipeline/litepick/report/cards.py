"""Prepares a card for each platform: the file to ship, its fallbacks, and why other accelerators are not used."""

from dataclasses import dataclass

from litepick.backends import backend_for, delegates_on
from litepick.core.wording import listed
from litepick.records.generation import DECODE
from litepick.records.manifest import trials_of
from litepick.records.names import Platform
from litepick.records.plan import Plan, Step
from litepick.records.selection import Reason, Verdict
from litepick.report.cuts import Cut, cut_of
from litepick.report.reasons import WORDS
from litepick.report.summary import ShippedFile, Summary, sentence_case, share_text

# These outcomes explain best why a delegate is unused, because they are about the delegate itself. The others may be
# about only one file or one set of options.
_MOST_INFORMATIVE = (Reason.WORTH_MEASURING, Reason.TIE, Reason.NOT_EVERYWHERE, Reason.NOT_NEEDED, Reason.SLOWER)


@dataclass(frozen=True)
class Unused:
    """An accelerator that is in none of the platform's chains."""

    verdict: Verdict  # the verdict that best explains why it is unused
    sentence: str
    cut: Cut | None  # how it splits the graph with the CPU, if it refuses any node


@dataclass(frozen=True)
class Card:
    platform: Platform
    plan: Plan
    files: dict[str, ShippedFile]  # by variant; empty when nothing is published
    other_files: list[tuple[ShippedFile, str]]  # each file, with the reason why it is in the folder
    unused: list[Unused]


def cards_of(summary: Summary, cuts: list[Cut]) -> list[Card]:
    cards = []
    for platform, plan in summary.plans.items():
        shipped = summary.files.get(platform, [])
        files = {file.variant: file for file in shipped if not file.for_vision}
        main_file = files.get(plan.chain[0].artifact)
        others = [(file, _purpose(summary, file, plan)) for file in shipped if file is not main_file]
        cards.append(Card(platform, plan, files, others, _unused(summary, platform, plan, cuts)))
    return cards


def _purpose(summary: Summary, file: ShippedFile, plan: Plan) -> str:
    def delegates_running_it(steps: list[Step]) -> list[str]:
        return list(dict.fromkeys(backend_for(step.delegate).title for step in steps if step.artifact == file.variant))

    if not file.variant:
        reads = "a text into the model's inputs" if summary.source.main_entry_point.text else None
        writes = "the model's tokens into text" if summary.source.generation else None
        return f"The tokenizer, with which the loader turns {', and '.join(filter(None, [reads, writes]))}."
    if file.for_vision:
        return "The Core ML model with a picture as its input, for Vision and Xcode's preview."
    if delegates := delegates_running_it(plan.chain):
        if file.variant == summary.files_in_use(plan)[-1].artifact.name:
            return f"It runs `{DECODE}`, and is the fallback on {listed(delegates)}."
        return f"The fallback on {listed(delegates)}."
    if classes := [group.name for group in plan.device_classes if delegates_running_it(group.chain)]:
        return f"For {listed(classes)}."
    if delegates := delegates_running_it(trials_of(plan)):
        return f"For `tune` to try on {listed(delegates)}, on the phone itself."
    return "No chain needs it. It is for apps that call Core ML themselves; leave it out otherwise."


def _unused(summary: Summary, platform: Platform, plan: Plan, cuts: list[Cut]) -> list[Unused]:
    chains = [plan.chain, *(group.chain for group in plan.device_classes)]
    used = {step.delegate for chain in chains for step in chain}
    built = [
        verdict
        for verdict in summary.verdicts
        if verdict.platform == platform and verdict.bytes and verdict.outcome is not Reason.DUPLICATE
    ]
    unused = []
    for name in delegates_on(platform):
        verdicts = [verdict for verdict in built if verdict.candidate.delegate == name]
        if verdicts and name not in used and not backend_for(name).on_cpu:
            best = min(verdicts, key=lambda verdict: _informative_first(verdict, plan))
            cut = cut_of(best, cuts)
            unused.append(Unused(best, _why_not(best, plan), cut if cut and cut.refused else None))
    return unused


def _informative_first(verdict: Verdict, plan: Plan) -> tuple[int, bool, float, float, bool]:
    """Returns a sort key that ranks by outcome, then by speed, then by coverage, and then prefers the main file.

    A file that failed the accuracy gate comes after the others, since that says nothing about the delegate.
    """
    outcome = verdict.outcome
    return (
        _MOST_INFORMATIVE.index(outcome) if outcome in _MOST_INFORMATIVE else len(_MOST_INFORMATIVE),
        bool(verdict.accuracy and verdict.accuracy.status == "failed"),
        verdict.latency_ms.typical if verdict.latency_ms else float("inf"),
        -verdict.coverage.share if verdict.coverage else 0,
        verdict.candidate.variant != plan.chain[0].artifact,
    )


def _why_not(verdict: Verdict, plan: Plan) -> str:
    title, variant = sentence_case(backend_for(verdict.candidate.delegate).title), verdict.candidate.variant
    if verdict.outcome is Reason.WORTH_MEASURING:
        takes = f"takes {share_text(verdict.coverage)} of {variant}" if verdict.coverage else f"runs {variant}"
        is_trial = any(step.delegate == verdict.candidate.delegate for step in trials_of(plan))
        who_can_time = "a target or the app's `tune`" if is_trial else "a target"
        return (
            f"{title} {takes} and may be faster, "
            f"but is not used until {who_can_time} has timed it on {verdict.platform}."
        )
    if verdict.outcome is Reason.COVERAGE and (coverage := verdict.coverage):
        share = share_text(coverage) if coverage.upper_bound else f"only {share_text(coverage)}"
        return f"{title} is not used: it takes {share} of the nodes of {variant}."
    return f"{title} is not used: {WORDS[verdict.outcome].meaning}. For {variant}: {verdict.detail.rstrip('.')}."
