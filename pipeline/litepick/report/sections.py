"""Prepares the report's evidence, which shows the outcome of every candidate on each platform."""

from dataclasses import dataclass

from litepick.backends import delegates_on
from litepick.records.measurement import Device
from litepick.records.names import Platform
from litepick.records.selection import Reason, Verdict
from litepick.report.charts import Curves, DotPlot, curves_of, dot_plot_of, names_of
from litepick.report.summary import Summary

_OUTCOME_ORDER = {Reason.CHOSEN: 0, Reason.FALLBACK: 1, Reason.WORTH_MEASURING: 2}


@dataclass(frozen=True)
class Section:
    """One target's candidates, together with the candidates that no target of its platform tried."""

    title: str
    about: str
    verdicts: list[Verdict]  # the best first
    delegates: list[str]
    # The verdict of the best options for each variant and delegate. The best variant comes first.
    grid: dict[str, dict[str, Verdict]]
    names: dict[str, str]  # the display names of the timed candidates, by label
    dots: DotPlot | None
    curves: Curves | None

    @property
    def outcomes(self) -> list[Reason]:
        present = {verdict.outcome for verdict in self.verdicts}
        return [reason for reason in Reason if reason in present]


def sections_of(summary: Summary) -> list[Section]:
    # The table of variants says why a variant has no file of its own.
    own_file = {name for name, variant in summary.variants.items() if variant.path and not variant.same_as}
    verdicts = sorted((verdict for verdict in summary.verdicts if verdict.candidate.variant in own_file), key=_rank)
    sections = []
    for platform in sorted({verdict.platform for verdict in verdicts}):
        own = [verdict for verdict in verdicts if verdict.platform == platform]
        targets: list[str | None] = [*sorted({verdict.target for verdict in own if verdict.target})]
        for target in targets or [None]:
            sections.append(
                _section(summary, platform, target, [verdict for verdict in own if verdict.target in (target, None)])
            )
    return sections


def _section(summary: Summary, platform: Platform, target: str | None, verdicts: list[Verdict]) -> Section:
    grid: dict[str, dict[str, Verdict]] = {}
    for verdict in verdicts:
        grid.setdefault(verdict.candidate.variant, {}).setdefault(verdict.candidate.delegate, verdict)
    present = {verdict.candidate.delegate for verdict in verdicts}
    device = summary.targets[target].device if target in summary.targets else None
    return Section(
        title=f"{platform}: {target or 'not measured'}",
        about=_describe(device) if device else "Coverage is predicted from each delegate's rules.",
        verdicts=verdicts,
        delegates=[delegate for delegate in delegates_on(platform) if delegate in present],
        grid=grid,
        names=names_of([verdict for verdict in verdicts if verdict.latency_ms]),
        dots=dot_plot_of(verdicts),
        curves=curves_of(verdicts),
    )


def _rank(verdict: Verdict) -> tuple[int, float]:
    latency = verdict.latency_ms.typical if verdict.latency_ms else float("inf")
    return _OUTCOME_ORDER.get(verdict.outcome, len(_OUTCOME_ORDER)), latency


def _describe(device: Device) -> str:
    api = device.api_level and f"API {device.api_level}"
    cores = device.cores and f"{device.cores} cores"
    parts = (device.manufacturer, device.model, device.soc_model, api, cores, device.gpu, device.runtime)
    return ", ".join(dict.fromkeys(str(part) for part in parts if part))
