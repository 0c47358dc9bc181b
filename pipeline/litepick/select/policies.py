"""One class per policy: what it puts before speed, which accelerators it trusts, and how it explains its choice."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from litepick.backends import DEFAULT_CPU, PLAIN_CPU
from litepick.core.wording import ms
from litepick.records.plan import Step
from litepick.records.selection import Reason
from litepick.select.contender import TIE_RULE, Contender, Outcome, node_count
from litepick.select.inputs import MeasuredTarget, PlatformInputs


class Tier(NamedTuple):
    """The part of a sort key that a policy ranks above speed. Lower is better."""

    misses_budget: bool = False
    near_budget: bool = False
    accelerator: bool = False
    place: int = 0  # the delegate's position in the policy's own order
    untimed: bool = False
    threads: int = 0


@dataclass(frozen=True)
class Policy:
    """The rules by which one group of devices orders its candidates."""

    inputs: PlatformInputs
    baseline: list[Step]  # the group's accepted chain

    # Whether an accelerator must win a measurement before it is used on phones that were not measured.
    needs_measured_win: ClassVar[bool] = True
    needs_lead_coverage: ClassVar[bool] = False  # whether `policy.lead_coverage` applies
    has_fixed_order: ClassVar[bool] = False

    def tier(self, contender: Contender) -> Tier:
        """Returns the tier by which a delegate's options, and the files, are ranked."""
        raise NotImplementedError

    def tier_in_chain(self, contender: Contender) -> Tier:
        """Returns the tier by which the delegates are ordered in the chain."""
        return self.tier(contender)

    def explain(self, steps: Sequence[Contender], contenders: Sequence[Contender]) -> str:
        """Says in one sentence why the first step leads."""
        raise NotImplementedError

    def admits_untimed(self, accelerator: Contender) -> bool:
        return False

    def held_back(self, contender: Contender) -> Outcome | None:
        """Returns why `tier` ranked a candidate lower, if the reason is not its speed against the others."""
        return None

    def is_content_with(self, contender: Contender) -> bool:
        """Whether the candidate is fast enough that the policy has no use for a faster one."""
        return False


class Fastest(Policy):
    needs_lead_coverage = True

    def tier(self, contender: Contender) -> Tier:
        return Tier(untimed=not contender.timed)

    def tier_in_chain(self, contender: Contender) -> Tier:
        return Tier()

    def explain(self, steps: Sequence[Contender], contenders: Sequence[Contender]) -> str:
        lead = steps[0]
        if not lead.timed:
            return Cautious(self.inputs, self.baseline).explain(steps, contenders)
        start, (target, timing) = f"{lead} takes {latency_of_lead(lead)}", lead.slowest
        others = [
            contender
            for contender in contenders
            if contender.timed and contender.can_lead and not contender.exclusion and contender is not lead
        ]
        others.sort(key=lambda contender: contender.timings[target].ms)
        if others and others[0].timings[target].ms < timing.ms and not others[0].beats(lead, target):
            return f"{start}, a tie with {ms(others[0].timings[target].ms)} for {others[0]}; {TIE_RULE}."
        # A reader compares an accelerator with its CPU fallback, and a CPU path with the float file.
        fallback = [] if lead.on_cpu else [contender for contender in steps if contender.on_cpu][:1]
        unlike = [
            contender
            for contender in others
            if contender.on_cpu and (contender.artifact, contender.backend) != (lead.artifact, lead.backend)
        ]
        floats = [contender for contender in unlike if contender.artifact.is_float32]
        if other := next((contender for contender in (*fallback, *floats, *unlike, *others) if contender.timed), None):
            return f"{start}, against {ms(other.timings[target].ms)} for {other}."
        return f"{start}; nothing else that could lead was timed."


class Sufficient(Policy):
    """Chooses the least demanding candidate that meets the budget.

    A CPU path is less demanding than an accelerator, and after that fewer threads are less demanding than more.
    """

    def tier(self, contender: Contender) -> Tier:
        if not contender.can_lead:
            return Tier(misses_budget=True, untimed=not contender.timed)
        place = contender.backend.rank if contender.on_cpu else 0
        near_budget = self.held_back(contender) is not None
        return Tier(near_budget=near_budget, accelerator=not contender.on_cpu, place=place, threads=contender.threads)

    def tier_in_chain(self, contender: Contender) -> Tier:
        # Candidates that miss the budget share one tier, timed or not, so that the most basic CPU path stays last.
        return self.tier(contender) if contender.can_lead else Tier(misses_budget=True)

    def explain(self, steps: Sequence[Contender], contenders: Sequence[Contender]) -> str:
        lead, budget = steps[0], self.inputs.settings.budget_ms
        if budget and lead.can_lead:
            return f"{lead} takes {latency_of_lead(lead)}, and is the least demanding that meets {ms(budget)}."
        return Fastest(self.inputs, self.baseline).explain(steps, contenders)

    def held_back(self, contender: Contender) -> Outcome | None:
        if not (self.baseline and contender.near_budget) or contender.in_baseline:
            return None
        return Outcome(
            Reason.TIE, f"{contender.figures}; inside the noise of the budget, which does not unseat the baseline"
        )

    def is_content_with(self, contender: Contender) -> bool:
        return contender.can_lead


class Priority(Policy):
    """Chooses the first usable delegate of `policy.order`, whether or not it was timed."""

    needs_measured_win = False
    has_fixed_order = True

    def tier(self, contender: Contender) -> Tier:
        order, name = self.inputs.settings.full_order, contender.backend.name
        return Tier(place=order.index(name) if name in order else -1, untimed=not contender.timed)

    def explain(self, steps: Sequence[Contender], contenders: Sequence[Contender]) -> str:
        lead = steps[0]
        takes = f" and takes {node_count(lead.coverage)}" if lead.coverage and lead.backend.name != PLAIN_CPU else ""
        return f"{lead} is the first usable one in policy.order{takes}; {latency_of_lead(lead)}."

    def admits_untimed(self, accelerator: Contender) -> bool:
        return True


class Cautious(Policy):
    """Stands in for `fastest` and `sufficient` where nothing was timed."""

    needs_measured_win = False
    needs_lead_coverage = True

    def tier(self, contender: Contender) -> Tier:
        order = [self.inputs.trusted_backend and self.inputs.trusted_backend.name, DEFAULT_CPU, contender.backend.name]
        return Tier(place=order.index(contender.backend.name))

    def explain(self, steps: Sequence[Contender], contenders: Sequence[Contender]) -> str:
        lead, inputs = steps[0], self.inputs
        where = f"every {inputs.platform} target alike" if len(inputs.targets) > 1 else inputs.platform
        start = f"Not timed on {where}, so the cautious choice: {lead}"
        if lead.backend is inputs.trusted_backend and lead.coverage:
            return f"{start}, which takes {node_count(lead.coverage)}."
        accuracy = lead.variant.accuracy
        quantized = not lead.artifact.has_float_weights
        if quantized and accuracy and (accuracy.status, accuracy.samples) == ("passed", "real"):
            start += f", which passed on {accuracy.rows} real samples"
        return f"{start}{self._why_no_accelerator(contenders)}."

    def admits_untimed(self, accelerator: Contender) -> bool:
        trusted = accelerator.backend is self.inputs.trusted_backend and accelerator.coverage is not None
        return trusted and accelerator.can_lead and accelerator.artifact.has_float_weights

    def _why_no_accelerator(self, contenders: Sequence[Contender]) -> str:
        backend, settings = self.inputs.trusted_backend, self.inputs.settings
        if backend is None:
            return ""
        if not self.inputs.check.source.main_entry_point.half_precision.safe:
            return f"; {backend.title} would need fp16, in which this model is not safe"
        if settings.precision == "fp32":
            return f"; {backend.title} would need fp16, which policy.precision rules out"
        counts = [contender.coverage for contender in contenders if contender.backend is backend and contender.coverage]
        most = max(counts, key=lambda coverage: coverage.share, default=None)
        if most and most.share < settings.lead_coverage:
            return f"; {backend.title} takes {'only ' if most.delegated else ''}{node_count(most)}"
        return ""


_BY_NAME: dict[str, type[Policy]] = {"fastest": Fastest, "sufficient": Sufficient, "priority": Priority}


def policy_for(inputs: PlatformInputs, timed_on: Sequence[MeasuredTarget], baseline: list[Step]) -> Policy:
    """Returns a group's policy.

    `timed_on` is the group's targets, or empty if no candidate was timed on all of them.
    """
    policy = _BY_NAME[inputs.settings.name]
    if not policy.has_fixed_order:
        if not timed_on:
            policy = Cautious
        elif timed_on[0].evidence == "proxy":
            policy = Fastest  # a proxy can tell which is faster, but not what is fast enough
    # The baseline only keeps noise from changing the choice. Without timings there is no noise, so it is ignored.
    return policy(inputs, baseline if timed_on else [])


def latency_of_lead(lead: Contender) -> str:
    if not lead.timings:
        return "it was not timed"
    target, timing = lead.slowest
    if target.evidence == "proxy":
        return f"{timing} on {target.name} (a Mac, as a proxy)"
    slowest = f" (the slowest of {len(lead.timings)} targets)" if len(lead.timings) > 1 else ""
    return f"{timing} on {target.name}{slowest}"
