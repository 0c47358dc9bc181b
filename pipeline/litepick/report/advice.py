"""Advises the user what to do next, with the most valuable step first."""

from collections.abc import Iterator
from typing import NamedTuple

from litepick.backends import backend_for
from litepick.core import layout
from litepick.core.wording import listed
from litepick.records.manifest import trials_of
from litepick.records.selection import Reason
from litepick.report.cards import Card, cards_of
from litepick.report.cuts import cuts_of, has_remedies
from litepick.report.summary import Summary, sentence_case

_HOW_TO_TIME = {
    "android": "Plug a phone in and run `litepick run 'targets=[host,android]'`",
    "ios": "Add an `app` target (docs/app-runner.md)",
}


class Advice(NamedTuple):
    text: str
    anchor: str | None = None  # the id of the part of the HTML report that shows the evidence


def advice_for(summary: Summary, cards: list[Card] | None = None) -> list[Advice]:
    """Returns at least one piece of advice.

    The HTML report passes its own `cards`, so that the anchors point into that report.
    """
    if summary.size_choices:
        return [Advice("Meet or relax the size budget or the accuracy limits, then run again.", "sizes")]
    if summary.problems:
        return [Advice("Meet or relax the limit that stopped this run, then run again.", "evidence")]
    cards = cards_of(summary, cuts_of(summary)) if cards is None else cards
    folders = listed([f"{layout.DIST / platform}/" for platform in summary.plans] or [str(layout.DIST)])
    ship = Advice(f"Copy {folders} into the app, and run `litepick accept`, so that `litepick diff` guards it.")
    coverage = _coverage_advice(cards) if has_remedies(summary) else ()
    return [*_samples_advice(summary), *_timing_advice(cards), *coverage, ship]


def _samples_advice(summary: Summary) -> Iterator[Advice]:
    if summary.source.main_entry_point.samples.kind == "generated":
        yield Advice(
            "Set model.samples to a few hundred real inputs. Until then accuracy is judged on noise, "
            "and nothing is calibrated."
        )


def _timing_advice(cards: list[Card]) -> Iterator[Advice]:
    for card in cards:
        untimed = [
            unused.verdict.candidate.delegate
            for unused in card.unused
            if unused.verdict.outcome is Reason.WORTH_MEASURING
        ]
        if untimed and card.platform in _HOW_TO_TIME:
            titles = listed(backend_for(name).title for name in untimed)
            can_tune = any(step.delegate in untimed for step in trials_of(card.plan))
            instruction = _HOW_TO_TIME[card.platform] + (", or call `tune` in the app" if can_tune else "")
            yield Advice(f"Time {titles} on {card.platform}. {instruction}.")


def _coverage_advice(cards: list[Card]) -> Iterator[Advice]:
    for card in cards:
        for unused in card.unused:
            if unused.verdict.outcome is Reason.COVERAGE and unused.cut and unused.cut.remedy:
                title = sentence_case(backend_for(unused.cut.delegate).title)
                yield Advice(f"{title} takes too little of the model. {unused.cut.remedy}", unused.cut.anchor)
