"""Turns a decision into records: the plan for the manifest, and a verdict on every candidate for the report."""

from collections.abc import Iterator
from dataclasses import replace

from litepick.backends import PLAIN_CPU
from litepick.backends.app_coverage import coverage_in_app, predicted_coverage, runtime_difference
from litepick.core.wording import file_size, listed, ms, percent
from litepick.records.coverage import Coverage
from litepick.records.names import Evidence
from litepick.records.plan import Budgets, DeviceClass, Plan, SetAside, Step, StepEvidence
from litepick.records.selection import Reason, Verdict
from litepick.select.chains import Chain
from litepick.select.classes import Decision
from litepick.select.contender import Contender, Outcome, node_count
from litepick.select.filters import failure_of, is_checked
from litepick.select.groups import DeviceGroup
from litepick.select.inputs import MeasuredTarget, is_plain
from litepick.select.policies import latency_of_lead
from litepick.select.runner_up import runner_up

_NOT_MEASURED = (Reason.NOT_TRIED, Reason.UNAVAILABLE, Reason.UNMEASURED, Reason.WORTH_MEASURING)
_LOW_COMPUTE_SHARE = 0.5  # a step gets a note if its accelerator takes less of the compute than this
_NOTABLE_OUTPUT_ERROR = 0.1  # a step gets a note if its outputs differ from the host's by more than this


def plan_of(decision: Decision) -> Plan:
    """Returns the platform's plan. The decision's default chain must have steps."""
    default, settings = decision.default, decision.inputs.settings
    in_chains = {
        contender.label
        for chain in (default, *(device_class.chain for device_class in decision.classes))
        for contender in chain.steps
    }
    aside = [
        _set_aside(decision, contender) for contender in default.group.contenders if contender.label not in in_chains
    ]
    return Plan(
        delegate=default.steps[0].backend.name,
        why=" ".join(filter(None, [_why_it_leads(default), _named_file(decision), *_rest_of_why(decision)])),
        runtime=decision.inputs.check.app_runtimes.get(decision.inputs.platform),
        chain=_steps(default),
        trials=_trials(default),
        budgets=Budgets(
            load_ms=settings.budget_load_ms,
            memory_mb=settings.budget_memory_mb,
            enough_ms=settings.budget_ms if settings.name == "sufficient" else None,
        ),
        file_evidence=decision.file_evidence,
        runner_up=runner_up(decision),
        device_classes=[
            DeviceClass(name=name, match=match, chain=_steps(chain), trials=_trials(chain))
            for name, match, chain in decision.classes
        ],
        worth_measuring=[entry for entry in aside if entry.reason == Reason.WORTH_MEASURING],
        rejected=[entry for entry in aside if entry.reason != Reason.WORTH_MEASURING],
    )


def verdicts_of(decision: Decision) -> list[Verdict]:
    default, verdicts = decision.default, []
    for target in (*decision.inputs.targets, *decision.inputs.emulators):
        chain = decision.chain_on(target)
        outcomes = _shown_outcomes(decision, chain, [chain.group, default.group])
        tried = (contender for contender in chain.group.contenders if contender.label in target.measurements)
        verdicts += [_verdict_on(target, contender, outcomes[contender.label]) for contender in tried]
    reported = {verdict.candidate.label for verdict in verdicts}
    outcomes = _shown_outcomes(decision, default, [default.group, *(entry.chain.group for entry in decision.classes)])
    return verdicts + [
        _verdict(contender, outcomes[contender.label])
        for contender in default.group.contenders
        if contender.label not in reported
    ]


def _why_it_leads(chain: Chain) -> str:
    lead = chain.steps[0]
    if lead.requested:
        return f"{lead} leads at the request of policy.{lead.backend.lead_setting}; {latency_of_lead(lead)}."
    return chain.group.policy.explain(chain.steps, chain.group.contenders)


def _named_file(decision: Decision) -> str:
    return "policy.variant names the file." if decision.inputs.named_variant else ""


def _rest_of_why(decision: Decision) -> Iterator[str]:
    yield _other_leads(decision) or _left_to_measure(decision.default)
    if decision.field:
        yield f"Records from the field give {listed(chain.group.name for chain in decision.field)} a class."


def _other_leads(decision: Decision) -> str:
    leads = [
        f"{chain.group.name} leads with {lead.backend.title}" + (f" ({ms(lead.slowest[1].ms)})" if lead.timed else "")
        for chain in (*decision.measured, *decision.chips)
        if (lead := chain.steps[0]).backend is not decision.default.steps[0].backend
    ]
    others = "other phones" if decision.chips else "phones that nobody measured"
    return f"That is for {others}; {listed(leads)}." if leads else ""


def _left_to_measure(chain: Chain) -> str:
    worth = [
        contender
        for contender in chain.group.contenders
        if chain.outcomes[contender.label].reason is Reason.WORTH_MEASURING
    ]
    names = sorted({contender.backend.title for contender in worth})
    return " ".join([f"Worth measuring: {listed(names)}.", *_second_files(chain, worth)]) if names else ""


def _second_files(chain: Chain, worth: list[Contender]) -> Iterator[str]:
    """Says what it would cost to keep a GPU that takes too little of the files that ship, and enough of another."""
    shipped = {contender.artifact.name for contender in (*chain.steps, *chain.trials) if is_plain(contender.artifact)}
    on_gpu = [
        contender
        for contender in worth
        if contender.backend.on_gpu
        and all(blocker.reason is not Reason.COVERAGE for blocker in contender.lead_blockers)
    ]
    if not on_gpu or any(contender.artifact.name in shipped for contender in on_gpu):
        return
    if chain.group.policy.inputs.check.source.generation:  # it ships only one file
        return
    other = min(on_gpu, key=lambda contender: contender.artifact.bytes or 0)
    yield (
        f"For {other.backend.title} the app needs another file too: {other.artifact.name} would add "
        f"{file_size(other.artifact.bytes or 0)} (policy.max_files={len(shipped) + 1})."
    )


def _steps(chain: Chain) -> list[Step]:
    return [_step(chain.group, contender) for contender in chain.steps]


def _trials(chain: Chain) -> list[Step]:
    # The GPU back end that another device used says nothing about the device that will run the trial.
    return [_step(chain.group, contender).model_copy(update={"gpu_backend": None}) for contender in chain.trials]


def _step(group: DeviceGroup, contender: Contender) -> Step:
    """Makes the record of one step. If several targets share the chain, it has the latency of the slowest."""
    api_levels = [target.device.api_level or 0 for target in contender.timings] if group.must_meet_budgets else []
    gpu_backends = {coverage.gpu_backend for coverage in _measured_coverage(contender).values()}
    coverage_evidence = contender.coverage.evidence if contender.coverage else None
    if contender.coverage and contender.backend.name == PLAIN_CPU and contender.timed and group.measured:
        # Without a delegate there are no nodes to count, so a successful run is proof enough.
        coverage_evidence = "measured"
    return Step(
        delegate=contender.backend.name,
        artifact=contender.artifact.name,
        options=contender.candidate.options,
        requires=contender.backend.requires(
            contender.inputs.platform, contender.candidate.options, contender.artifact, api_levels
        ),
        gpu_backend=gpu_backends.pop() if len(gpu_backends) == 1 else None,
        coverage=contender.coverage.share if contender.coverage else None,
        compute_share=contender.coverage.compute_share if contender.coverage else None,
        latency_ms=contender.slowest[1].measured if contender.timings else None,
        measured_on=[target.name for target in contender.timings],
        evidence=StepEvidence(
            latency=contender.slowest[0].evidence if contender.timings else None,
            coverage=coverage_evidence,
            accuracy=_accuracy_evidence(contender),
        ),
        notes=list(dict.fromkeys(_notes(group, contender))),
    )


def _accuracy_evidence(contender: Contender) -> Evidence | None:
    """Says how the step's accuracy is known.

    `predicted` means that the file passed, but that nothing has run it with this delegate's arithmetic.
    """
    # A converted or compiled file was checked on a stand-in for its own runtime.
    checked, converted = is_checked(contender.variant), not is_plain(contender.artifact)
    if contender.outputs_passed_everywhere and (checked or converted):
        return contender.targets[0].evidence
    if not checked:
        return None
    as_on_the_host = (contender.on_cpu or converted) and not contender.backend.uses_fp16(contender.candidate.options)
    elsewhere = (result.accuracy for _, result in (*contender.proxy_checks, *contender.measurements.items()))
    return (
        "proxy" if as_on_the_host or any(result and result.status == "passed" for result in elsewhere) else "predicted"
    )


def _notes(group: DeviceGroup, contender: Contender) -> Iterator[str]:
    yield from (blocker.detail for blocker in contender.lead_blockers if blocker.setting)
    if group.measured and contender.near_budget:
        yield "meets policy.budget_ms, but by less than the noise"
    if contender.timings and contender.slowest[1].is_estimate:
        yield f"no sustained run: {contender.slowest[1]}"
    if (accuracy := contender.variant.accuracy) and (accuracy.status, accuracy.samples) == ("passed", "generated"):
        yield "accuracy was checked on generated inputs only"
    # A delegate's check catches only gross errors, so a large difference that passed is worth a note.
    for target, measurement in contender.measurements.items():
        if measurement.accuracy and (error := measurement.accuracy.error or 0) > _NOTABLE_OUTPUT_ERROR:
            yield f"on {target.name}, outputs differ from the host's by {percent(error)} of their spread"
    if (coverage := contender.coverage) is None:
        return
    if predicted := _wrong_prediction(contender):
        yield f"takes {node_count(coverage)}, not {node_count(predicted)}"
    if coverage.upper_bound:
        yield "coverage is an upper bound: the driver has the last word"
    if not contender.on_cpu and coverage.compute_share is not None and coverage.compute_share < _LOW_COMPUTE_SHARE:
        yield f"takes only {percent(coverage.compute_share)} of the compute"
    if not contender.timed:
        yield from coverage.warnings
    for target, counted in _measured_coverage(contender).items():
        yield from counted.warnings
        if contender.backend.partitions_graph and (
            difference := runtime_difference(contender.inputs.check, target.device)
        ):
            in_app = coverage_in_app(contender.inputs.check, contender.candidate, target.device, counted)
            lower = f"takes {node_count(in_app)}, not {node_count(counted)}, so it may be slower"
            yield f"{difference}, which {lower if in_app.share < counted.share else 'should take the same nodes'}"


def _measured_coverage(contender: Contender) -> dict[MeasuredTarget, Coverage]:
    """Returns the coverage that each target counted, leaving out proxies."""
    measurements = contender.measurements.items()
    return {
        target: measurement.coverage
        for target, measurement in measurements
        if measurement.coverage and target.evidence == "measured"
    }


def _wrong_prediction(contender: Contender) -> Coverage | None:
    predicted = predicted_coverage(contender.inputs.check, contender.candidate)
    return predicted if predicted and contender.coverage and predicted.share != contender.coverage.share else None


def _set_aside(decision: Decision, contender: Contender) -> SetAside:
    """Records why a candidate is in no chain.

    A measured class's reason is preferred to the default group's, and any real finding is preferred to a reason that
    only says that it was not measured.
    """
    # For a compiled file, the default chain already holds the outcome from the class of its chip.
    chains = [decision.default] if contender.artifact.soc else [*decision.measured, decision.default]
    outcomes = [chain.outcomes[contender.label] for chain in chains]
    outcome = min(outcomes, key=lambda outcome: outcome.reason in _NOT_MEASURED)
    return SetAside(
        delegate=contender.backend.name,
        artifact=contender.artifact.name,
        options=contender.candidate.options,
        reason=outcome.reason,
        detail=outcome.detail,
    )


def _shown_outcomes(decision: Decision, chain: Chain, groups: list[DeviceGroup]) -> dict[str, Outcome]:
    """Returns the chain's outcomes for the report.

    A candidate that ships in the default chain, or in another chain of `groups`, is shown as a fallback and not as
    rejected.
    """
    outcomes = dict(chain.outcomes)
    others = [(f"the chain of {name}", other) for name, _, other in decision.classes if other.group in groups]
    for name, other in [("the default chain", decision.default), *others]:
        for contender in other.steps:
            if outcomes[contender.label].reason not in (Reason.CHOSEN, Reason.FALLBACK):
                outcomes[contender.label] = Outcome(
                    Reason.FALLBACK, f"ships in {name} only: {outcomes[contender.label].detail}"
                )
    return outcomes


def _verdict(contender: Contender, outcome: Outcome) -> Verdict:
    by_proxy = [measurement.accuracy for _, measurement in contender.proxy_checks if measurement.accuracy]
    return Verdict(
        platform=contender.inputs.platform,
        target=None,
        candidate=contender.candidate,
        outcome=outcome.reason,
        detail=outcome.detail,
        coverage=contender.coverage,
        accuracy=contender.variant.accuracy,
        delegate_accuracy=min(by_proxy, key=lambda accuracy: accuracy.status != "failed", default=None),
        bytes=contender.artifact.bytes,
    )


def _verdict_on(target: MeasuredTarget, contender: Contender, outcome: Outcome) -> Verdict:
    contender, measurement = replace(contender, targets=[target]), target.measurements[contender.label]
    fields: dict[str, object] = {
        "target": target.name,
        "predicted_coverage": _wrong_prediction(contender),
        "delegate_accuracy": measurement.accuracy,
        "curve": measurement.curve,
    }
    if timing := contender.timings.get(target):
        fields |= {"latency_ms": timing.measured, "latency_evidence": target.evidence}
        fields |= {figure: timing.median_of(figure) for figure in ("load_ms", "first_ms", "peak_memory_mb")}
    return _verdict(contender, failure_of(measurement, target.name) or outcome).model_copy(update=fields)
