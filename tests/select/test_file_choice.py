"""Which file ships: by a computer's timings, by the graph, by accuracy and size, or by name."""

import random

import pytest

from litepick.records.manifest import all_steps_of
from tests.support.results import (
    a_check,
    a_host,
    a_manifest,
    a_phone,
    a_result,
    a_selection,
    a_variant,
    an_accuracy,
    an_unbuilt_variant,
    timed,
)


def embedder(name, precision, mb, cosine, cost=None, **shares):
    accuracy = an_accuracy("passed" if cosine > 0.98 else "failed").model_copy(update={"cosine": cosine})
    facts = {"bytes": int(mb * 1e6), "relative_cost": cost}
    return a_variant(name, precision, accuracy=accuracy, artifact=facts, **{"coreml": 0.1, **shares})


# all-MiniLM-L6-v2's sizes, cosines and milliseconds on an x86 host.
FLOATS = embedder("fp32", "fp32", 89.9, 1), embedder("fp16", "fp16", 45.2, 1)
MINILM = a_check(
    *FLOATS,
    embedder("dynamic", "dynamic", 23.1, 0.998, 0.6),
    embedder("int8", "int8", 57.9, 0.787, 0.5),
    embedder("int8_mixed", "int8", 66.8, 0.985, 0.6),
)
MINILM_MS = {"fp32": 30.1, "fp16": 30.1, "dynamic": 6.4, "int8_mixed": 13.1}
PAIR = a_check(a_variant("fp32"), a_variant("int8"))
# By its graph, int8 is the faster of these.
INTEGERS = a_check(a_variant("dynamic", artifact={"relative_cost": 0.8}), a_variant("int8"))


def host(check, name="host", device=None, **latencies):
    found = [timed(variant, "xnnpack", ms) for variant, ms in latencies.items()]
    return a_result(name, check, device or a_host(), found)


def file(selection, platform="android"):
    (name,) = {step.artifact for step in selection.plans[platform].chain}
    return name


def test_a_large_gap_on_the_host_chooses_the_file_but_gives_no_latency():
    selection = a_selection(MINILM, [host(MINILM, **MINILM_MS)])
    for platform in ("android", "ios"):
        plan = selection.plans[platform]
        assert (file(selection, platform), plan.delegate, plan.file_evidence) == ("dynamic", "xnnpack", "proxy")
        assert (plan.chain[0].latency_ms, plan.chain[0].evidence.latency, plan.chain[0].measured_on) == (None, None, [])
    assert plan.runner_up.model_dump(exclude={"summary"}) == {
        "artifact": "int8_mixed",
        "instead_of": "dynamic",
        "size_ratio": 2.892,
        "latency_ratio": 2.1,
        "latency_evidence": "proxy",
        "accuracy_figure": "cosine",
        "accuracy_change": -0.013,
    }
    assert plan.runner_up.summary == (
        "The runner-up to dynamic is int8_mixed: 66.8 MB against 23.1 MB; 2.1 times as slow on a computer, as a proxy; "
        "cosine worse by 1.3 points."
    )


@pytest.mark.parametrize(
    ("dynamic", "int8", "chosen", "evidence"),
    [
        (10, 14, "int8", "predicted"),
        (10, 16, "dynamic", "proxy"),
        (10, 3, "int8", "proxy"),
        (0.005, 0.02, "int8", "predicted"),
    ],
)
def test_only_a_large_gap_on_the_host_decides_among_integer_files(dynamic, int8, chosen, evidence):
    selection = a_selection(INTEGERS, [host(INTEGERS, dynamic=dynamic, int8=int8)])
    assert (file(selection), selection.plans["android"].file_evidence) == (chosen, evidence)


@pytest.mark.parametrize("int8_ms", [1, 10, 100])
@pytest.mark.parametrize(("cost", "chosen"), [(0.5, "int8"), (0.9, "int8"), (1.4, "fp32")])
def test_the_host_has_no_say_between_float_and_integer_files(int8_ms, cost, chosen):
    int8 = a_variant("int8", accuracy=an_accuracy(top1=0.96), artifact={"relative_cost": cost})
    check = a_check(a_variant("fp32"), int8)
    selection = a_selection(check, [host(check, fp32=10, int8=int8_ms)])
    assert (file(selection), selection.plans["android"].file_evidence) == (chosen, "predicted")
    assert file(selection, "linux") == ("int8" if int8_ms < 10 else "fp32")


def test_computers_must_agree_and_have_no_say_where_an_accelerator_leads_or_a_phone_was_timed():
    slow_int8 = host(INTEGERS, dynamic=10, int8=30)
    assert file(a_selection(INTEGERS, [slow_int8])) == "dynamic"
    assert file(a_selection(INTEGERS, [slow_int8, host(INTEGERS, "other", dynamic=10, int8=9)])) == "int8"
    assert file(a_selection(INTEGERS, [slow_int8], name="priority")) == "int8"
    assert file(a_selection(PAIR, [host(PAIR, fp32=30, int8=3)]), "ios") == "fp32"
    timed_on_a_phone = a_selection(INTEGERS, [slow_int8, host(INTEGERS, "pixel", a_phone(), dynamic=9, int8=6)])
    plan = timed_on_a_phone.plans["android"]
    assert (file(timed_on_a_phone), plan.file_evidence) == ("int8", "measured")
    assert (plan.runner_up.latency_ratio, plan.runner_up.latency_evidence) == (1.5, "measured")


def test_speed_that_the_apps_older_runtime_would_not_have_does_not_count():
    check = a_check(a_variant("int8"), a_variant("dynamic", xnnpack=0.3))
    found = [timed("int8", "xnnpack", 30, share=1), timed("dynamic", "xnnpack", 6, share=1)]
    assert file(a_selection(check, [a_result("host", check, a_host(), found)])) == "int8"


def test_a_file_does_not_ship_when_one_as_fast_and_as_small_is_more_accurate():
    files = [("dynamic", 67, 0.999), ("per_tensor", 67, 0.99), ("int4", 46, 0.985)]
    check = a_check(FLOATS[0], *(embedder(name, "dynamic", mb, cosine, cost=0.36) for name, mb, cosine in files))
    # `per_tensor` ties with both, and `int4` beats `dynamic`.
    assert file(a_selection(check, [host(check, fp32=60, dynamic=36, per_tensor=27, int4=22)])) == "int4"
    assert file(a_selection(check, [host(check, fp32=60, dynamic=30, per_tensor=27, int4=22)])) == "dynamic"


def test_the_fastest_runs_decide_on_a_disturbed_host():
    def disturbed(variant, ms, typical):
        one = timed(variant, "xnnpack", typical, noise=1)
        rounds = [each.model_copy(update={"best_ms": ms, "yardstick_ms": 1}) for each in one.rounds]
        return one.model_copy(update={"rounds": rounds})

    def choice(*found):
        return file(a_selection(INTEGERS, [a_result("host", INTEGERS, a_host(), list(found))]))

    assert choice(disturbed("dynamic", 10, 11), disturbed("int8", 9, 60)) == "int8"
    assert choice(disturbed("dynamic", 10, 30), disturbed("int8", 20, 30)) == "dynamic"


@pytest.mark.parametrize(("accepted", "kept"), [(14, "int8"), (16, "dynamic")])
def test_a_gap_near_the_limit_does_not_flip_an_accepted_choice(accepted, kept):
    baseline, chance = a_manifest(INTEGERS, [host(INTEGERS, dynamic=10, int8=accepted)]), random.Random(0)
    runs = [[host(INTEGERS, dynamic=10, int8=chance.uniform(13, 17.5))] for _ in range(8)]
    assert {file(a_selection(INTEGERS, run, platforms=["android"], baseline=baseline)) for run in runs} == {kept}
    far = 30 if kept == "int8" else 10
    assert file(a_selection(INTEGERS, [host(INTEGERS, dynamic=10, int8=far)], baseline=baseline)) != kept


@pytest.mark.parametrize(
    ("others", "chosen"),
    [
        ([], "fp16"),
        ([embedder("dynamic", "dynamic", 23, 0.998, 0.4), embedder("int8_mixed", "int8", 67, 0.985, 0.45)], "dynamic"),
        ([embedder("dynamic", "dynamic", 23, 0.998, 0.4), embedder("int4", "dynamic", 12, 0.994, 0.4)], "dynamic"),
        ([embedder("dynamic", "dynamic", 23, 0.998, 0.4), embedder("int4", "dynamic", 12, 0.997, 0.4)], "int4"),
        ([embedder("dynamic", "dynamic", 23, 0.998, 0.8), embedder("int8", "int8", 23, 0.99, 0.4)], "int8"),
        ([embedder("int16", "int16", 23, 1, 2)], "fp16"),
    ],
)
def test_with_no_timing_the_graph_decides_then_accuracy_then_size(others, chosen):
    selection = a_selection(a_check(*FLOATS, *others))
    assert file(selection) == file(selection, "ios") == chosen
    assert selection.plans["android"].file_evidence == "predicted"
    assert selection.plans["android"].runner_up.latency_ratio is None


def test_size_breaks_ties_on_the_core_ml_delegate_and_on_a_timed_phone():
    check = a_check(a_variant("fp32"), a_variant("fp16"), a_variant("int8", accuracy=an_accuracy(top1=0.965)))
    ios = a_selection(check).plans["ios"]
    assert (ios.delegate, ios.chain[0].artifact) == ("coreml", "fp16")
    assert file(a_selection(check, [host(check, "pixel", a_phone(), fp32=10, fp16=10.2, int8=9.9)])) == "fp16"
    barely = a_check(a_variant("fp32"), a_variant("fp16", artifact={"bytes": 3_900_000}))
    assert file(a_selection(barely), "ios") == "fp32"


def test_a_size_budget_makes_every_file_that_passed_eligible():
    generated = a_variant("int8", accuracy=an_accuracy(samples="generated"))
    check = a_check(a_variant("fp32"), a_variant("int16"), generated)
    for name in ("fastest", "priority"):
        assert [file(a_selection(check, name=name, budget_size_mb=mb)) for mb in (9, 2, 1)] == ["fp32", "int16", "int8"]
    assert "passed on generated inputs only" in a_selection(check, budget_size_mb=1).warnings[0]
    assert file(a_selection(MINILM, budget_size_mb=30), "ios") == "dynamic"


def test_a_named_variant_ships_on_its_platform_and_the_runner_up_is_the_usual_choice():
    selection = a_selection(MINILM, [host(MINILM, **MINILM_MS)], variant="fp32", ios={"variant": "int8_mixed"})
    assert [file(selection, platform) for platform in ("android", "ios", "linux")] == ["fp32", "int8_mixed", "fp32"]
    android = selection.plans["android"]
    assert {step.artifact for step in all_steps_of(android)} == {"fp32"} and "policy.variant" in android.why
    assert (android.runner_up.artifact, android.runner_up.latency_ratio) == ("dynamic", None)
    assert "policy.variant turned away dynamic" in selection.warnings[0]
    twins = a_check(a_variant("fp32"), a_variant("fp16", same_as="fp32"), a_variant("int8"))
    assert file(a_selection(twins, variant="fp16")) == "fp32"


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("int8", "policy.variant names 'int8', which cannot ship to android: top-1 is 0.6"),
        ("int16", "which cannot ship to android: the converter aborted"),
        ("dynamc", "Did you mean 'dynamic'?"),
        ("mlmodel", "not among the .tflite variants"),
    ],
)
def test_a_named_variant_that_did_not_pass_is_a_no(name, problem):
    others = an_unbuilt_variant("int16"), a_variant("mlmodel", format="mlmodel")
    selection = a_selection(a_check(*MINILM.variants.values(), *others), variant=name)
    assert not selection.plans and problem in selection.problems[0]


@pytest.mark.parametrize(
    ("pushed_rows", "int8_cost", "winner"), [(32, 0.4, "dynamic"), (32, 0.3, "int8"), (0, 0.4, "int8")]
)
def test_dynamic_wins_where_int8_could_clip_and_gains_little(pushed_rows, int8_cost, winner):
    accuracy = an_accuracy().model_copy(update={"pushed_rows": pushed_rows})
    costs = {"fp32": 1, "dynamic": 0.55, "int8": int8_cost}
    check = a_check(*(a_variant(name, accuracy=accuracy, artifact={"relative_cost": costs[name]}) for name in costs))
    assert file(a_selection(check, [])) == winner
