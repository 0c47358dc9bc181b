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
    """What a policy puts before speed. As in every sort key here, lower is better."""

    misses_budget: bool = False
    near_budget: bool = False
    accelerator: bool = False
    place: int = 0  # of the delegate, in the policy's own order
    untimed: bool = False
    threads: int = 0


@dataclass(frozen=True)
class Policy:
    """How one group of devices chooses."""

    inputs: PlatformInputs
    baseline: list[Step]  # the group's accepted chain

    needs_measured_win: ClassVar[bool] = True  # before an accelerator goes to phones that nobody measured
    needs_lead_coverage: ClassVar[bool] = False
    has_fixed_order: ClassVar[bool] = False

    def tier(self, one: Contender) -> Tier:
        """Ranks one delegate's options, and the files."""
        raise NotImplementedError

    def tier_in_chain(self, one: Contender) -> Tier:
        """Ranks the delegates."""
        return self.tier(one)

    def explain(self, steps: Sequence[Contender], contenders: Sequence[Contender]) -> str:
        """Why the first step leads, in one sentence."""
        raise NotImplementedError

    def admits_untimed(self, accelerator: Contender) -> bool:
        return False

    def held_back(self, one: Contender) -> Outcome | None:
        """Why `tier` put it behind, if its speed against the others played no part."""
        return None

    def is_content_with(self, one: Contender) -> bool:
        """Whether nothing faster is wanted."""
        return False


class Fastest(Policy):
    needs_lead_coverage = True

    def tier(self, one: Contender) -> Tier:
        return Tier(untimed=not one.timed)

    def tier_in_chain(self, one: Contender) -> Tier:
        return Tier()

    def explain(self, steps: Sequence[Contender], contenders: Sequence[Contender]) -> str:
        lead = steps[0]
        if not lead.timed:
            return Cautious(self.inputs, self.baseline).explain(steps, contenders)
        start, (target, timing) = f"{lead} takes {latency_of_lead(lead)}", lead.slowest
        others = [one for one in contenders if one.timed and one.can_lead and not one.exclusion and one is not lead]
        others.sort(key=lambda one: one.timings[target].ms)
        if others and others[0].timings[target].ms < timing.ms and not others[0].beats(lead, target):
            return f"{start}, a tie with {ms(others[0].timings[target].ms)} for {others[0]}; {TIE_RULE}."
        # A reader compares an accelerator with its CPU fallback, and a CPU path with the float file.
        fallback = [] if lead.on_cpu else [one for one in steps if one.on_cpu][:1]
        unlike = [one for one in others if one.on_cpu and (one.artifact, one.backend) != (lead.artifact, lead.backend)]
        floats = [one for one in unlike if one.artifact.precision == "fp32"]
        if other := next((one for one in (*fallback, *floats, *unlike, *others) if one.timed), None):
            return f"{start}, against {ms(other.timings[target].ms)} for {other}."
        return f"{start}; nothing else that could lead was timed."


class Sufficient(Policy):
    """The least demanding candidate that meets the budget: a CPU path before an accelerator, then fewer threads."""

    def tier(self, one: Contender) -> Tier:
        if not one.can_lead:
            return Tier(misses_budget=True, untimed=not one.timed)
        place, near_budget = one.backend.rank if one.on_cpu else 0, self.held_back(one) is not None
        return Tier(near_budget=near_budget, accelerator=not one.on_cpu, place=place, threads=one.threads)

    def tier_in_chain(self, one: Contender) -> Tier:
        # All that miss the budget are one tier, timed or not, so that the last resort stays last.
        return self.tier(one) if one.can_lead else Tier(misses_budget=True)

    def explain(self, steps: Sequence[Contender], contenders: Sequence[Contender]) -> str:
        lead, budget = steps[0], self.inputs.settings.budget_ms
        if budget and lead.can_lead:
            return f"{lead} takes {latency_of_lead(lead)}, and is the least demanding that meets {ms(budget)}."
        return Fastest(self.inputs, self.baseline).explain(steps, contenders)

    def held_back(self, one: Contender) -> Outcome | None:
        if not (self.baseline and one.near_budget) or one.in_baseline:
            return None
        return Outcome(Reason.TIE, f"{one.figures}; inside the noise of the budget, which does not unseat the baseline")

    def is_content_with(self, one: Contender) -> bool:
        return one.can_lead


class Priority(Policy):
    """The first usable delegate of `policy.order`, timed or not."""

    needs_measured_win = False
    has_fixed_order = True

    def tier(self, one: Contender) -> Tier:
        order, name = self.inputs.settings.full_order, one.backend.name
        return Tier(place=order.index(name) if name in order else -1, untimed=not one.timed)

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

    def tier(self, one: Contender) -> Tier:
        order = [self.inputs.trusted_backend and self.inputs.trusted_backend.name, DEFAULT_CPU, one.backend.name]
        return Tier(place=order.index(one.backend.name))

    def explain(self, steps: Sequence[Contender], contenders: Sequence[Contender]) -> str:
        lead, inputs = steps[0], self.inputs
        where = f"every {inputs.platform} target alike" if len(inputs.targets) > 1 else inputs.platform
        start = f"Not timed on {where}, so the cautious choice: {lead}"
        if lead.backend is inputs.trusted_backend and lead.coverage:
            return f"{start}, which takes {node_count(lead.coverage)}."
        accuracy = lead.variant.accuracy
        quantized = lead.artifact.precision not in ("fp32", "fp16")
        if quantized and accuracy and (accuracy.status, accuracy.samples) == ("passed", "real"):
            start += f", which passed on {accuracy.rows} real samples"
        return f"{start}{self._why_no_accelerator(contenders)}."

    def admits_untimed(self, accelerator: Contender) -> bool:
        trusted = accelerator.backend is self.inputs.trusted_backend and accelerator.coverage is not None
        return trusted and accelerator.can_lead and accelerator.artifact.precision in ("fp32", "fp16")

    def _why_no_accelerator(self, contenders: Sequence[Contender]) -> str:
        backend, settings = self.inputs.trusted_backend, self.inputs.settings
        if backend is None:
            return ""
        if not self.inputs.check.source.main_entry_point.half_precision.safe:
            return f"; {backend.title} would need fp16, in which this model is not safe"
        if settings.precision == "fp32":
            return f"; {backend.title} would need fp16, which policy.precision rules out"
        counts = [one.coverage for one in contenders if one.backend is backend and one.coverage]
        most = max(counts, key=lambda coverage: coverage.share, default=None)
        if most and most.share < settings.lead_coverage:
            return f"; {backend.title} takes {'only ' if most.delegated else ''}{node_count(most)}"
        return ""


_BY_NAME: dict[str, type[Policy]] = {"fastest": Fastest, "sufficient": Sufficient, "priority": Priority}


def policy_for(inputs: PlatformInputs, timed_on: Sequence[MeasuredTarget], baseline: list[Step]) -> Policy:
    """`timed_on` is the group's targets, or empty if no candidate was timed on all of them."""
    policy = _BY_NAME[inputs.settings.name]
    if not policy.has_fixed_order:
        # A proxy can tell which is faster, but not what is fast enough.
        policy = Cautious if not timed_on else Fastest if timed_on[0].evidence == "proxy" else policy
    # With no timings there is no noise for the baseline to steady, so the settings alone decide.
    return policy(inputs, baseline if timed_on else [])


def latency_of_lead(lead: Contender) -> str:
    if not lead.timings:
        return "it was not timed"
    target, timing = lead.slowest
    if target.evidence == "proxy":
        return f"{timing} on {target.name} (a Mac, as a proxy)"
    slowest = f" (the slowest of {len(lead.timings)} targets)" if len(lead.timings) > 1 else ""
    return f"{timing} on {target.name}{slowest}"
