"""Renders the summary for the terminal and as Markdown."""

import io
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import astuple

from litepick.core.markdown import escape, table
from litepick.core.terminal import terminal_width
from litepick.core.wording import file_size, listed
from litepick.records.names import Platform
from litepick.records.source import length_sentences, role_sentences
from litepick.report import size_choices
from litepick.report.advice import advice_for
from litepick.report.estimates import estimate_sentences
from litepick.report.gains import gains_of
from litepick.report.generator import generator_sentences
from litepick.report.summary import Summary, delegate_text, download_text, preprocessing_text, worst_class_text


def as_terminal_text(summary: Summary) -> str:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for title in _header(summary):
        grid.add_column(title, overflow="fold", no_wrap=title in (summary.latency_title, "Evidence"))
    for decision in summary.decisions:
        grid.add_row(*astuple(decision))
    page = io.StringIO()
    Console(file=page, width=terminal_width(), markup=False, emoji=False, color_system=None).print(grid)
    lines = [line.rstrip() for line in page.getvalue().splitlines()] if summary.plans else []
    ships = ["", *_shipped(summary)] if summary.files else []
    ships += generator_sentences(summary)
    ships += length_sentences(summary.source.main_entry_point)
    ships += estimate_sentences(summary)
    ships += role_sentences(summary.source.main_entry_point.outputs)
    warnings = (f"Warning: {text}" for text in summary.warnings)
    return "\n".join(["", _title(summary), "", *lines, *ships, "", *warnings])


def next_step_line(summary: Summary) -> str:
    return f"Next: {advice_for(summary)[0].text}"


def as_markdown(summary: Summary) -> str:
    parts = [
        f"## {escape(_title(summary))}",
        *(f"**Not published.** {escape(problem)}" for problem in summary.problems),
        table(_header(summary), [astuple(decision) for decision in summary.decisions]) if summary.plans else "",
        *_size_table(summary),
        _variants_table(summary),
        "\n".join(f"- {escape(fact)}" for fact in _facts(summary)),
        "\n".join(f"- {escape(warning)}" for warning in summary.warnings),
    ]
    return "\n\n".join(part.strip("\n") for part in parts if part) + "\n"


def as_description(summary: Summary) -> str:
    """The decision in a few lines of Markdown, for the MLflow run."""
    lines = [f"- **Not published.** {escape(problem)}" for problem in summary.problems]
    for row in summary.decisions:
        choice = f"{row.variant} on {row.chain}; {row.latency} ({row.evidence}). {row.why}"
        lines.append(f"- **{escape(row.where)}**: {escape(choice)}")
    return "\n".join([*lines, *(f"- {escape(fact)}" for fact in _facts(summary))])


def _header(summary: Summary) -> tuple[str, ...]:
    chain = f"Chain of {summary.source.main_entry_point.signature}" if summary.source.generation else "Chain"
    return "Platform", "Variant", chain, summary.latency_title, "Evidence", "Why"


def _size_table(summary: Summary) -> list[str]:
    if not (rows := size_choices.size_rows(summary)):
        return []
    cells = [(row.name, row.size, row.download, row.accuracy, row.gate, row.admitted_by) for row in rows]
    reasons = map(escape, size_choices.search_sentences(summary))
    return [f"### {size_choices.TITLE}", *reasons, table(size_choices.HEADER, cells), "### Variants"]


def _variants_table(summary: Summary) -> str:
    header = [
        "Variant",
        "Size",
        "Download",
        "Accuracy",
        "Detail",
        *([] if summary.source.generation else ["Worst class"]),
    ]
    rows = [
        (
            name,
            file_size(size) if (size := variant.artifact.bytes) else "-",
            download_text(variant.artifact),
            *summary.variant_finding(variant),
            worst_class_text(variant),
        )
        for name, variant in summary.variants.items()
    ]
    return table(header, [row[: len(header)] for row in rows])


def _shipped(summary: Summary) -> Iterator[str]:
    """Yields a line on each shipped file, and one on its runner-up. Platforms that ship the same file share a line."""
    alike: dict[tuple[str, str], list[Platform]] = defaultdict(list)
    for gain in gains_of(summary):
        in_use = [variant.artifact.name for variant in summary.files_in_use(summary.plans[gain.platform])]
        shipped = summary.files.get(gain.platform, ())
        if names := [file.name for file in shipped if file.variant in in_use and not file.for_vision]:
            alike[listed(names), f"{gain.size}; {gain.accuracy}"].append(gain.platform)
    for (name, figures), platforms in alike.items():
        yield f"Ship {name} to {listed(platforms)}: {figures}."
        if runner_up := summary.plans[platforms[0]].runner_up:
            yield runner_up.summary


def _facts(summary: Summary) -> Iterator[str]:
    yield from _shipped(summary)
    yield from generator_sentences(summary)
    yield from length_sentences(summary.source.main_entry_point)
    yield from estimate_sentences(summary)
    yield from role_sentences(summary.source.main_entry_point.outputs)
    for gain in gains_of(summary):
        if (accuracy := summary.variants[gain.variant].accuracy) and accuracy.worst_class:
            yield f"Worst class on {gain.platform}: {gain.worst_class}."
    for platform, plan in summary.plans.items():
        if plan.trials:
            yield f"Trials for `tune` on {platform}: {'; '.join(dict.fromkeys(map(delegate_text, plan.trials)))}."
    for names, rewriting in summary.rewritings:
        yield f"Rewritten for {', '.join(names)}. Predicted share of nodes: {summary.coverage_changes(rewriting)}."
        yield from filter(None, [summary.coverage_losses(rewriting)])
    for spec in summary.source.main_entry_point.inputs:
        if spec.image:
            yield f"Pictures for {spec.name}: {preprocessing_text(spec.image)}."
        if sound := spec.sound:
            scale = f"from -{sound.full_scale:g} to {sound.full_scale:g}"
            yield f"Sound for {spec.name}: one channel at {sound.rate:,} Hz, {scale}."
    if not summary.problems:
        yield next_step_line(summary)


def _title(summary: Summary) -> str:
    return f"{summary.source.name}, policy {summary.policy}"
