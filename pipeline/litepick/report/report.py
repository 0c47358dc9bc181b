"""Renders report.html, a single file that has no script and fetches nothing."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from litepick.backends import all_backends
from litepick.backends.estimates import as_table
from litepick.core.wording import file_size, number, percent
from litepick.records.source import length_sentences, role_sentences
from litepick.report import generator, size_choices
from litepick.report import summary as wording
from litepick.report.advice import advice_for
from litepick.report.cards import cards_of
from litepick.report.cuts import cut_of, cuts_of, has_remedies
from litepick.report.estimates import estimate_sentences, estimated_files
from litepick.report.gains import gains_of
from litepick.report.reasons import WORDS
from litepick.report.sections import sections_of
from litepick.report.summary import Summary

ALSO_DEPENDS_ON = ("templates/*",)  # the stages' fingerprints include these files as well as the code


def as_html(summary: Summary) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number=number,
        percent=percent,
        size=file_size,
        download=wording.download_text,
        code=_with_code,
        sentence=wording.sentence_case,
        latency=wording.latency_text,
        options=wording.options_text,
        evidence=wording.evidence_of,
        delegate=wording.delegate_text,
        share=wording.share_text,
        finding=summary.variant_finding,
        worst_class=wording.worst_class_text,
        preprocessing=wording.preprocessing_text,
    )
    cuts = cuts_of(summary)
    cards = cards_of(summary, cuts)
    environment.globals.update(
        backends=all_backends(), words=WORDS, summary=summary, cut_of=lambda verdict: cut_of(verdict, cuts)
    )
    environment.globals.update(role_sentences=role_sentences, length_sentences=length_sentences)
    environment.globals.update(generator=generator, generation=summary.source.generation)
    return environment.get_template("report.html.jinja").render(
        cards=cards,
        sizes=size_choices,
        gains=gains_of(summary),
        estimate_sentences=list(estimate_sentences(summary)),
        estimate_tables={name: as_table(estimates) for name, estimates in estimated_files(summary).items()},
        advice=advice_for(summary, cards),
        sections=sections_of(summary),
        cuts=cuts,
        has_remedies=has_remedies(summary),
    )


def _with_code(text: str) -> Markup:
    """Escapes text for HTML, and marks the parts between backticks as code."""
    parts = enumerate(text.split("`")) if text.count("`") % 2 == 0 else [(0, text)]
    return Markup().join(Markup("<code>{}</code>").format(part) if index % 2 else escape(part) for index, part in parts)
