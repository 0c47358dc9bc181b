"""What holds for every input, tried on seeded random scenarios."""

import itertools
import random
from dataclasses import replace
from typing import get_args

import pytest

from litepick.backends import CPU_PATHS, backend_for, delegates_on
from litepick.config.policy import PolicySettings
from litepick.records.candidate import Candidate
from litepick.records.manifest import all_steps_of, chains_of, steps_of, trials_of
from litepick.records.match import holds
from litepick.records.measurement import Outcome
from litepick.records.selection import Reason
from litepick.select.inputs import is_plain
from tests.support.results import a_manifest, a_phone
from tests.support.scenarios import a_scenario

BUDGETS = ("budget_ms", "budget_load_ms", "budget_memory_mb", "budget_size_mb")


@pytest.fixture(params=[range(40), pytest.param(range(40, 240), marks=pytest.mark.slow)], ids=["few", "many"])
def scenarios(request):
    return ((seed, a_scenario(seed)) for seed in request.param)


def candidate_of(entry):
    return Candidate(variant=entry.artifact, delegate=entry.delegate, options=entry.options)


def test_every_chain_is_sound(scenarios):
    for seed, scenario in scenarios:
        variants, policy = scenario.check.variants, scenario.policy
        for platform, plan in scenario.select().plans.items():
            assert plan.delegate == plan.chain[0].delegate
            for chain in chains_of(plan):
                delegates = [step.delegate for step in chain]
                assert delegates[-1] in CPU_PATHS and "cpu" not in delegates[:-1], seed
                assert len(set(delegates)) == len(delegates), seed
            files = {step.artifact for step in all_steps_of(plan) if step.delegate not in ("coreml_native", "npu")}
            assert len(files) <= policy.get("max_files", 1), seed
            for holder, match in [(plan, {}), *((one, one.match) for one in plan.device_classes)]:
                assert not set(map(candidate_of, holder.chain)) & set(map(candidate_of, holder.trials)), seed
                chips = {variants[step.artifact].artifact.soc for step in holder.chain + holder.trials}
                assert chips <= {None, *match.get("soc_model", [])[:1]}, seed
            assert not any(step.latency_ms for step in trials_of(plan)), seed
            for step in all_steps_of(plan):
                variant = variants[step.artifact]
                assert not backend_for(step.delegate).loader_refusal(platform, step.options), seed
                assert variant.accuracy.status != "failed" and step.delegate not in variant.cannot_run, seed
                assert step.delegate in (*CPU_PATHS, "coreml_native") or step.coverage >= 0.8, seed
                assert (step.latency_ms is None) == (step.evidence.latency is None) == (not step.measured_on), seed
                if not scenario.check.source.main_entry_point.half_precision.safe or "precision" in policy:
                    assert not step.options.get("allow_fp16"), seed


def test_every_candidate_is_in_exactly_one_place(scenarios):
    for seed, scenario in scenarios:
        selection = scenario.select()
        assert all(verdict.outcome and verdict.detail for verdict in selection.verdicts), seed
        for platform, plan in selection.plans.items():
            in_chains = set(map(candidate_of, steps_of(plan)))
            aside = list(map(candidate_of, plan.rejected + plan.worth_measuring))
            judged = {verdict.candidate for verdict in selection.verdicts if verdict.platform == platform}
            assert len(set(aside)) == len(aside) and not in_chains & set(aside), seed
            assert in_chains | set(aside) == judged, seed
            plain = {name for name, one in scenario.check.variants.items() if is_plain(one.artifact)}
            assert {one.variant for one in judged} >= plain, seed
            assert {one.delegate for one in judged} >= set(delegates_on(platform)) - {"coreml_native", "npu"}, seed
        rows = {(verdict.target, verdict.candidate) for verdict in selection.verdicts}
        assert rows >= {(result.target, one.candidate) for result in scenario.results for one in result.measurements}
        assert bool(selection.problems) == (len(selection.plans) < len({row.platform for row in selection.verdicts}))


def test_no_device_gets_what_failed_on_it_or_is_denied_to_it(scenarios):
    makers, levels, chips = ("Huawei", "Google"), (28, 31, 35), ("Tensor G3", "SM8550", "MT6789")
    strangers = [a_phone(soc, maker, "X", api) for maker, api, soc in itertools.product(makers, levels, chips)]
    for seed, scenario in scenarios:
        plans = scenario.select().plans

        def steps_on(device, plans=plans):
            plan = plans[device.platform]
            holder = next((one for one in plan.device_classes if holds(one.match, device)), plan)
            return holder.chain + holder.trials

        for result in scenario.results:
            if result.device and not result.device.emulator and result.device.platform in plans:
                harmless = ("ok", "not_tried", "unavailable")
                broken = {one.candidate for one in result.measurements if one.outcome not in harmless}
                assert not broken & set(map(candidate_of, steps_on(result.device))), seed
        for phone in strangers if "android" in plans else ():
            denied = {one.delegate for one in PolicySettings(**scenario.policy).deny if holds(one.match, phone)}
            assert not denied & {step.delegate for step in steps_on(phone)}, seed


def test_the_order_of_results_does_not_matter(scenarios):
    for seed, scenario in scenarios:

        def shuffled(items, seed=seed):
            return random.Random(seed).sample(list(items), len(items))

        results = [one.model_copy(update={"measurements": shuffled(one.measurements)}) for one in scenario.results]
        check = scenario.check.model_copy(update={"variants": dict(shuffled(scenario.check.variants.items()))})
        mixed = replace(scenario, check=check, results=results[::-1])
        assert mixed.select().model_dump_json() == scenario.select().model_dump_json(), seed


def test_making_a_candidate_faster_never_demotes_it(scenarios):
    tried = 0
    for seed, scenario in scenarios:
        chance, plans = random.Random(seed), scenario.select().plans
        timed = [(platform, step) for platform, plan in plans.items() for step in steps_of(plan) if step.measured_on]
        for platform, step in chance.sample(timed, min(len(timed), 3)):
            candidate = candidate_of(step)
            targets = chance.sample(step.measured_on, chance.randint(1, len(step.measured_on)))
            after = scenario.with_faster(candidate, chance.choice([0.97, 0.9, 0.75, 0.3]), targets).select().plans
            assert platform in after, seed
            before, now = _places(plans[platform], candidate), _places(after[platform], candidate)
            assert all(now.get(name, 99) <= place for name, place in before.items()), (seed, candidate.label)
            tried += 1
    assert tried > 30


def test_a_looser_budget_never_turns_success_into_failure(scenarios):
    verdicts = set()
    for seed, scenario in scenarios:
        key = BUDGETS[seed % len(BUDGETS)]
        limits = {"budget_ms": (5, 8, 11, 99), "budget_size_mb": (1.05, 3, 9)}.get(key, (15, 60, 150, 9999))
        planned = [set(scenario.select(**{key: limit}).plans) for limit in limits]
        assert all(tight <= loose for tight, loose in itertools.pairwise(planned)), seed
        verdicts.add(planned[0] == planned[-1])
    assert verdicts == {True, False}


def _places(plan, candidate):
    """Its position in the default chain and in each measured class's."""
    chains = {"default": plan.chain, **{one.name: one.chain for one in plan.device_classes if "(no " not in one.name}}
    return {
        name: at for name, chain in chains.items() for at, one in enumerate(chain) if candidate_of(one) == candidate
    }


def test_accepting_a_manifest_changes_nothing(scenarios):
    """A release must get the bundle that was reviewed, though the baseline has changed in between."""
    for seed, scenario in scenarios:
        reviewed = scenario.select()
        if not reviewed.problems:
            accepted = a_manifest(scenario.check, scenario.results, baseline=scenario.baseline, **scenario.policy)
            assert replace(scenario, baseline=accepted).select() == reviewed, seed


def test_whatever_a_target_can_find_is_a_reason():
    assert set(get_args(Outcome)) - {"ok"} <= set(Reason)
