"""The chains of a model that writes text, from the timings of its two entry points."""

import pytest

from litepick.records.generation import DECODE, Generation
from litepick.records.manifest import all_steps_of
from litepick.records.source import HalfPrecision
from tests.support.results import a_check, a_phone, a_result, a_selection, a_variant, failed, timed

CALLS, PREFIX = 20, 3


def a_generator(*variants):
    check = a_check(*(variants or [a_variant("fp32"), a_variant("int8")]))
    first = check.source.main_entry_point
    decode = first.model_copy(
        update={"signature": DECODE, "half_precision": HalfPrecision(safe=False, detail="its cache")}
    )
    generation = Generation(
        **{
            "tokenizer": "tokenizer.json",
            "sha256": "",
            "checks": [],
            "context": [],
            "end_tokens": [1],
            "max_tokens": 99,
        },
        prefix_length=PREFIX,
        typical_tokens=CALLS - PREFIX,
        state_bytes=10_000_000,
    )
    source = check.source.model_copy(update={"entry_points": [first, decode], "generation": generation})
    files = {
        name: variant.model_copy(update={"coverage_by_signature": {DECODE: variant.coverage}})
        for name, variant in check.variants.items()
    }
    return check.model_copy(update={"source": source, "variants": files})


def selected(first, decode, **policy):
    check = a_generator()
    result = a_result("phone", check, a_phone(), first).model_copy(update={"entry_points": {DECODE: decode}})
    return a_selection(check, [result], platforms=["android"], **policy)


def on_the_phone(plan):
    return plan.device_classes[0].chain if plan.device_classes else plan.chain


def steps(chain):
    return [(step.artifact, step.delegate) for step in chain]


def test_the_file_is_chosen_by_the_time_of_a_whole_text():
    first = [timed("fp32", "xnnpack", 50), timed("int8", "xnnpack", 100, memory_mb=80)]
    plan = selected(first, [timed("fp32", "xnnpack", 10), timed("int8", "xnnpack", 4, memory_mb=60)]).plans["android"]
    assert plan.chain[0].artifact == "int8"
    assert plan.chain[0].latency_ms.typical == pytest.approx(100 + CALLS * 4, rel=0.02)
    assert plan.speed.first_token_ms == pytest.approx(100 + (PREFIX + 1) * 4, rel=0.02)
    assert plan.speed.tokens_per_second == pytest.approx(250, rel=0.02)
    assert (plan.speed.peak_memory_mb, plan.speed.measured_on) == (90, ["phone"])


def test_an_encoder_may_take_the_gpu_while_decode_stays_on_the_cpu():
    first = [timed("fp32", "xnnpack", 400), timed("fp32", "gpu", 50, share=1, memory_mb=200)]
    decode = [timed("fp32", "xnnpack", 5, threads=1), timed("fp32", "xnnpack", 8)]
    plan = selected(first, decode).plans["android"]
    lead, own = on_the_phone(plan)[0], plan.entry_points[DECODE]
    assert lead.delegate == "gpu"
    assert lead.latency_ms.typical == pytest.approx(50 + CALLS * 5, rel=0.02)
    assert steps(own.chain) == [("fp32", "xnnpack"), ("fp32", "cpu")]
    assert own.chain[0].options["threads"] == 1
    assert {entry.detail[:22] for entry in own.rejected if entry.delegate == "gpu"} == {"decode keeps its cache"}


@pytest.mark.parametrize("policy", ["fastest", "priority"])
def test_with_no_phone_decode_gets_no_accelerator(policy):
    selection = a_selection(a_generator(), name=policy)
    for plan in selection.plans.values():
        file = plan.chain[-1].artifact
        assert steps(plan.entry_points[DECODE].chain) == [(file, "xnnpack"), (file, "cpu")]
        assert plan.speed is None


def test_a_core_ml_encoder_is_no_trial_but_may_lead_on_request():
    check = a_generator(a_variant("fp32"), a_variant("mlmodel", format="mlmodel"))
    plan = a_selection(check, platforms=["ios"]).plans["ios"]
    assert {step.artifact for step in (*plan.chain, *plan.trials)} == {"fp32"}
    plan = a_selection(check, platforms=["ios"], coreml_native_first=True).plans["ios"]
    assert steps(plan.chain)[0] == ("mlmodel", "coreml_native")
    assert steps(plan.entry_points[DECODE].chain)[0] == ("fp32", "xnnpack")


def test_no_chain_takes_its_entry_points_from_two_files():
    first = [timed("fp32", "gpu", 20, share=1), timed("fp32", "xnnpack", 900), timed("int8", "xnnpack", 400)]
    selection = selected(first, [timed("fp32", "xnnpack", 10), timed("int8", "xnnpack", 2)], android={"max_files": 2})
    assert len({step.artifact for step in all_steps_of(selection.plans["android"])}) == 1
    assert any(warning.startswith("policy.max_files does not apply") for warning in selection.warnings)


def test_a_cpu_step_that_cannot_decode_is_in_no_chain():
    first = [timed(name, delegate, 50) for name in ("fp32", "int8") for delegate in ("xnnpack", "cpu")]
    decode = [timed("fp32", delegate, 10) for delegate in ("xnnpack", "cpu")]
    decode += [failed("int8", delegate, "crashed") for delegate in ("xnnpack", "cpu")]
    selection = selected(first, decode)
    assert {step.artifact for step in selection.plans["android"].chain} == {"fp32"}
    assert any("in decode, the driver gave up" in verdict.detail for verdict in selection.verdicts)


def test_a_runner_that_cannot_time_decode_says_so_and_decides_nothing():
    first = [timed("fp32", "xnnpack", 5), timed("int8", "xnnpack", 500)]
    decode = [failed(name, "xnnpack", "unavailable", "this build runs one signature") for name in ("fp32", "int8")]
    selection = selected(first, decode)
    plan = selection.plans["android"]
    assert (plan.chain[0].artifact, plan.chain[0].latency_ms, plan.speed) == ("int8", None, None)
    assert (
        "phone could not time decode (this build runs one signature), so its timings decide nothing."
        in selection.warnings
    )


def test_no_cpu_step_computes_in_fp16():
    first = [timed("fp32", "xnnpack", 50), timed("fp32", "xnnpack", 20, allow_fp16=True)]
    decode = [timed("fp32", "xnnpack", 5), timed("fp32", "xnnpack", 2, allow_fp16=True)]
    plan = selected(first, decode, native_api=True).plans["android"]
    assert not any(step.options.get("allow_fp16") for step in (*on_the_phone(plan), *plan.entry_points[DECODE].chain))


def test_a_budget_holds_for_the_whole_text():
    first, decode = [timed("fp32", "xnnpack", 50)], [timed("fp32", "xnnpack", 5)]
    assert not selected(first, decode, budget_ms=160).problems
    assert "policy.budget_ms" in selected(first, decode, budget_ms=140).problems[0]
