"""Platforms that nobody measured, and what a proxy may and may not do for them."""

import pytest

from litepick.core.wording import file_size
from litepick.records.manifest import steps_of
from litepick.records.source import HalfPrecision
from tests.support.results import (
    INPUTS,
    a_check,
    a_coverage,
    a_host,
    a_mac,
    a_phone,
    a_result,
    a_selection,
    a_skipped_result,
    a_variant,
    an_accuracy,
    an_iphone,
    an_unbuilt_variant,
    failed,
    timed,
    untimed,
)

MLMODEL = a_variant("mlmodel", format="mlmodel")


def chain(selection, platform):
    return [f"{step.artifact} {step.delegate}" for step in selection.plans[platform].chain]


def reasons(selection, platform, variant, delegate):
    plan = selection.plans[platform]
    return {
        one.reason
        for one in plan.rejected + plan.worth_measuring
        if (one.artifact, one.delegate) == (variant, delegate)
    }


def test_the_cautious_chains_have_no_latency_and_list_the_rest_as_worth_measuring():
    selection = a_selection()
    assert chain(selection, "android") == ["int8 xnnpack", "int8 cpu"]
    assert chain(selection, "ios") == ["fp32 coreml", "fp32 xnnpack", "fp32 cpu"]
    assert {one.delegate for one in selection.plans["android"].worth_measuring} == {"gpu", "nnapi"}
    assert {one.delegate for one in selection.plans["ios"].worth_measuring} == {"metal", "coreml_native"}
    lead = selection.plans["ios"].chain[0]
    assert (lead.latency_ms, lead.measured_on, lead.requires) == (None, [], {"neural_engine": True})
    assert lead.evidence.model_dump() == {"latency": None, "coverage": "predicted", "accuracy": "predicted"}
    assert selection.plans["android"].chain[0].options == {"threads": 2, "allow_fp16": False}
    assert "cautious" in selection.plans["android"].why and "500 real samples" in selection.plans["android"].why


def a_dynamic_file(name, size, error):
    accuracy = an_accuracy().model_copy(update={"error": error})
    return a_variant(name, "dynamic", accuracy=accuracy, artifact={"relative_cost": 0.5, "bytes": size})


def test_a_scale_per_channel_is_worth_its_few_bytes_and_needs_no_second_file_for_the_gpu():
    files = a_variant("fp16"), a_dynamic_file("per_channel", 1005, 0.003), a_dynamic_file("one_scale", 1000, 0.01)
    plan = a_selection(a_check(*files)).plans["android"]
    assert {step.artifact for step in (*plan.chain, *plan.trials)} == {"per_channel"}
    assert "another file" not in plan.why


def test_the_cost_of_a_second_file_is_given_where_the_gpu_needs_one_and_the_advice_is_true():
    check = a_check(a_variant("fp32"), a_variant("fp16"), a_variant("int8", gpu=0.1))
    why = a_selection(check).plans["android"].why
    size = file_size(check.variants["fp16"].artifact.bytes)
    assert f"For the GPU the app needs another file too: fp16 would add {size} (policy.max_files=2)." in why
    followed = a_selection(check, max_files=2).plans["android"]
    assert ("fp16", "gpu") in {(trial.artifact, trial.delegate) for trial in followed.trials}
    assert "another file" not in followed.why + a_selection().plans["android"].why


@pytest.mark.parametrize(
    "quantized",
    [
        a_variant("int8", accuracy=an_accuracy(samples="generated")),
        a_variant("int8", accuracy=an_accuracy("failed")),
        a_variant("int8", accuracy=an_accuracy("not_checked")),
        a_variant("int8", artifact={"integer_compute_share": 0.1, "relative_cost": 1.5}),
        a_variant("int8", unfit_for={"android": "it needs runtime 2.17"}),
        a_variant("dynamic"),
        a_variant("int16"),
    ],
)
@pytest.mark.parametrize("name", ["fastest", "sufficient", "priority"])
def test_a_quantized_file_ships_untimed_only_if_it_passed_on_real_samples_and_looks_fast(quantized, name):
    selection = a_selection(a_check(a_variant("fp32"), a_variant("fp16"), quantized), name=name)
    assert {step.artifact for step in selection.plans["android"].chain} == {"fp16"}


def test_a_lone_variant_that_met_no_real_sample_is_a_no_but_a_source_that_came_quantized_ships():
    lone = a_variant("dynamic", accuracy=an_accuracy(samples="generated"))
    assert "only if it passed on real samples" in a_selection(a_check(lone)).problems[0]
    own = a_variant("fp32", "dynamic", accuracy=an_accuracy(samples="generated"))
    selection = a_selection(a_check(own, an_unbuilt_variant("int8", "skipped"), quantized=True))
    assert chain(selection, "android") == chain(selection, "ios") == ["fp32 xnnpack", "fp32 cpu"]


@pytest.mark.parametrize(("share", "reason"), [(0.89, "worth_measuring"), (0.79, "coverage")])
def test_the_core_ml_delegate_needs_nine_tenths_of_the_nodes(share, reason):
    assert a_selection(a_check(a_variant("fp32", coreml=0.9))).plans["ios"].delegate == "coreml"
    selection = a_selection(a_check(a_variant("fp32", coreml=share), a_variant("int8")))
    assert chain(selection, "ios") == ["int8 xnnpack", "int8 cpu"]
    assert reasons(selection, "ios", "fp32", "coreml") == {reason}
    assert f"takes only {share * 100:.0f} of 100 nodes" in selection.plans["ios"].why


def test_priority_takes_its_order_unmeasured_and_states_each_condition():
    selection = a_selection(name="priority")
    android = selection.plans["android"].chain
    assert [step.delegate for step in android] == ["nnapi", "gpu", "xnnpack", "cpu"]
    assert [step.requires for step in android] == [{"min_api": 34, "max_api": 34}, {"min_api": 21}, {}, {}]
    assert chain(selection, "ios") == ["fp32 coreml", "fp32 metal", "fp32 xnnpack", "fp32 cpu"]
    assert chain(a_selection(name="priority", order="GPU"), "android") == ["int8 gpu", "int8 xnnpack", "int8 cpu"]
    assert a_selection(a_check(a_variant("fp32", nnapi=0.7)), name="priority").plans["android"].delegate == "gpu"


def test_a_platform_can_have_a_policy_of_its_own():
    selection = a_selection(android={"name": "priority"})
    assert selection.plans["android"].delegate == "nnapi" and len(selection.plans["ios"].chain) == 3


def test_a_latency_budget_is_reported_as_unchecked_but_a_size_budget_binds():
    selection = a_selection(name="sufficient", budget_ms=0.001)
    assert [plan.chain for plan in selection.plans.values()] == [plan.chain for plan in a_selection().plans.values()]
    assert "Nothing was timed on ios, so policy.budget_ms=0.001 could not be checked there." in selection.warnings
    assert chain(a_selection(budget_size_mb=1.5), "ios") == ["int8 xnnpack", "int8 cpu"]
    assert "1 MB on disk, 100% over policy.budget_size_mb=0.5" in a_selection(budget_size_mb=0.5).problems[0]


@pytest.mark.parametrize(("half_safe", "policy"), [(False, {}), (True, {"precision": "fp32"})])
def test_no_step_uses_half_precision_where_it_is_ruled_out(half_safe, policy):
    variants = a_variant("fp32"), a_variant("int8"), MLMODEL, a_variant("half", "fp16", format="mlmodel")
    check = a_check(*variants, half_safe=half_safe)
    selection = a_selection(check, name="priority", coreml_native_first=True, native_api=True, **policy)
    steps = [step for plan in selection.plans.values() for step in steps_of(plan)]
    assert {"gpu", "metal", "nnapi"} <= {step.delegate for step in steps}
    assert not any(step.options.get("allow_fp16") or step.delegate == "coreml" for step in steps)
    lead = selection.plans["ios"].chain[0]
    assert (lead.artifact, lead.options["compute_units"]) == ("mlmodel", "cpu_only")
    assert chain(selection, "android")[-1] == ("fp32 cpu" if policy else "int8 cpu")


def test_a_mlmodel_whose_indices_fp16_would_round_runs_only_on_the_cpu():
    unsafe = {"half_precision": HalfPrecision(safe=False, detail="an index of GATHER can reach 9,999")}
    check = a_check(a_variant("fp32"), a_variant("mlmodel", format="mlmodel", artifact=unsafe))
    ios = a_selection(check, coreml_native_first=True).plans["ios"]
    native = [step for step in [*ios.chain, *ios.trials] if step.delegate == "coreml_native"]
    assert [step.options["compute_units"] for step in native] == ["cpu_only"]


def test_full_precision_refuses_fp16_weights_too():
    problem = a_selection(a_check(a_variant("fp16"), a_variant("int8")), precision="fp32").problems[0]
    assert "fp16: the file is fp16, and policy.precision is fp32" in problem and "An fp32 variant" in problem


def test_the_converted_model_leads_on_request_and_an_unchecked_one_says_so():
    selection = a_selection(coreml_native_first=True)
    assert chain(selection, "ios") == ["mlmodel coreml_native", "fp32 coreml", "fp32 xnnpack", "fp32 cpu"]
    assert selection.plans["ios"].chain[0].requires == {"min_os": "13.0"}
    check = a_check(a_variant("fp32"), a_variant("mlmodel", format="mlmodel", accuracy=an_accuracy("not_checked")))
    assert reasons(a_selection(check), "ios", "mlmodel", "coreml_native") == {"not_checked"}
    asked = a_selection(check, coreml_native_first=True)
    assert asked.plans["ios"].chain[0].evidence.accuracy is None and "was not checked" in asked.warnings[0]
    assert "no converted Core ML model" in a_selection(a_check(a_variant("fp32")), coreml_native_first=True).warnings[0]


def test_the_converted_model_shares_no_chain_with_a_file_of_another_interface():
    edges = {"inputs": [INPUTS[0].model_copy(update={"dtype": "uint8"})]}
    selection = a_selection(a_check(a_variant("int8", artifact=edges), MLMODEL), coreml_native_first=True)
    assert chain(selection, "ios") == ["int8 xnnpack", "int8 cpu"]


def test_an_unchecked_file_ships_only_when_nothing_was_checked_or_on_request():
    unchecked = a_variant("fp32", accuracy=an_accuracy("not_checked"))
    alone = a_selection(a_check(unchecked))
    assert [step.evidence.accuracy for step in alone.plans["android"].chain] == [None, None]
    assert a_selection(a_check(unchecked, a_variant("fp16"))).plans["android"].chain[0].artifact == "fp16"
    asked = a_selection(a_check(unchecked, a_variant("fp16")), allow_unchecked=True, variant="fp32")
    assert asked.plans["android"].chain[0].artifact == "fp32"


def test_a_host_that_cannot_run_flex_ops_does_not_cost_the_phones_their_plans():
    check = a_check(a_variant("fp32", artifact={"flex_ops": ["FlexErf"]}, accuracy=an_accuracy("not_checked")))
    host = a_result("host", check, a_host(), [failed("fp32", path, "failed") for path in ("xnnpack", "cpu")])
    selection = a_selection(check, [host])
    assert not selection.problems and list(selection.plans) == ["android", "ios"]
    assert "no plan for linux" in selection.warnings[-1]
    assert a_selection(check, [host], platforms=["android", "linux"]).problems


def test_a_chain_holds_only_the_cpu_paths_that_run_the_model():
    only_xnnpack = a_selection(a_check(a_variant("fp32", cannot_run={"cpu": "no kernel for the op"})))
    assert chain(only_xnnpack, "ios") == ["fp32 coreml", "fp32 xnnpack"]
    assert reasons(only_xnnpack, "ios", "fp32", "cpu") == {"cannot_run"}
    for variant in (a_variant("fp32", cannot_run={"xnnpack": "failed to prepare"}), a_variant("fp32", xnnpack=0)):
        assert chain(a_selection(a_check(variant)), "android") == ["fp32 cpu"]


def test_variants_without_a_file_of_their_own_are_rejected_by_name():
    unbuilt = an_unbuilt_variant("int8"), an_unbuilt_variant("int8_mixed", "skipped", "int8 passed")
    selection = a_selection(a_check(a_variant("fp32"), a_variant("fp16", same_as="fp32"), *unbuilt))
    found = {
        (one.artifact, one.reason, one.detail) for one in selection.plans["android"].rejected if one.artifact != "fp32"
    }
    assert found == {
        ("fp16", "duplicate", "the same file as fp32"),
        ("int8", "not_built", "the converter aborted"),
        ("int8_mixed", "skipped", "int8 passed"),
    }


@pytest.mark.parametrize("device", [a_host(), a_mac("x86_64"), a_mac(), a_phone(emulator=True)])
def test_cpu_timings_from_elsewhere_never_choose_a_phones_delegate_or_threads(device):
    check = a_check()
    found = [timed("int8", "xnnpack", 1, threads=4), timed("int8", "xnnpack", 90), timed("int8", "cpu", 0.5)]
    result = a_result("other", check, device, found)
    selection = a_selection(check, [result])
    for platform in ("android", "ios"):
        assert selection.plans[platform].chain == a_selection(check).plans[platform].chain
        assert not selection.plans[platform].device_classes


def test_a_software_gpu_vetoes_by_precision_keeps_the_prediction_and_is_never_chosen():
    check = a_check(a_variant("fp32", gpu=0.95, metal=0.92))
    found = [failed("fp32", "gpu", "inaccurate", "all NaN"), untimed("fp32", "gpu", share=1, allow_fp16=False)]
    host = a_result("host", check, a_host(software_gpu=True), [*found, timed("fp32", "xnnpack", 5)])
    selection = a_selection(check, [host], name="priority")
    for platform, delegate, share in (("android", "gpu", 0.95), ("ios", "metal", 0.92)):
        step = selection.plans[platform].chain[1]
        assert (step.delegate, step.options["allow_fp16"], step.coverage) == (delegate, False, share)
        assert step.evidence.model_dump() == {"latency": None, "coverage": "predicted", "accuracy": "proxy"}
        assert reasons(selection, platform, "fp32", delegate) == {"inaccurate"}
    assert chain(selection, "linux") == ["fp32 xnnpack", "fp32 cpu"]
    assert reasons(selection, "linux", "fp32", "gpu") == {"inaccurate", "software_gpu"}


def test_a_proxy_vetoes_nothing_but_accuracy_and_yields_to_the_phone_itself():
    check = a_check(a_variant("fp32"))

    def host(outcome):
        return a_result("host", check, a_host(), [failed("fp32", "gpu", outcome), timed("fp32", "xnnpack", 5)])

    assert a_selection(check, [host("crashed")], name="priority").plans["android"].chain[1].options["allow_fp16"]
    phone = a_result("phone", check, a_phone(), [timed("fp32", "gpu", 2), timed("fp32", "xnnpack", 9)])
    assert a_selection(check, [host("inaccurate"), phone]).plans["android"].delegate == "gpu"


def test_an_apple_silicon_mac_orders_the_ios_chain_until_an_iphone_is_measured():
    check = a_check(a_variant("fp32", metal=0.93), MLMODEL)
    timings = {"coreml": 1.05, "metal": 2.7, "xnnpack": 9.09}
    found = [timed("fp32", delegate, ms, share=1) for delegate, ms in timings.items()]
    mac = a_result("mac", check, a_mac(), [*found, timed("mlmodel", "coreml_native", 0.6, compute_units="cpu_and_ne")])
    selection = a_selection(check, [mac], ios={"name": "sufficient", "budget_ms": 0.1})
    ios = selection.plans["ios"]
    assert [step.delegate for step in ios.chain] == ["coreml_native", "coreml", "metal", "xnnpack", "cpu"]
    assert (ios.chain[2].coverage, ios.chain[2].evidence.coverage, ios.chain[2].evidence.latency) == (
        0.93,
        "predicted",
        "proxy",
    )
    assert not ios.device_classes and "could not be checked" in selection.warnings[0]
    assert ios.chain[0].requires == {"min_os": "16.0"}
    assert chain(selection, "macos") == ["fp32 xnnpack", "fp32 cpu"]
    assert reasons(selection, "macos", "mlmodel", "coreml_native") == {"loader"}
    assert selection.plans["macos"].chain[0].evidence.latency == "measured"

    iphone = a_result("iphone", check, an_iphone(), [timed("fp32", "coreml", 30), timed("fp32", "xnnpack", 14.8)])
    measured = a_selection(check, [mac, iphone]).plans["ios"]
    assert measured.delegate == "xnnpack" and measured.device_classes[0].match == {"model": ["iPhone15,2"]}


def test_a_skipped_target_is_a_warning_unless_the_release_requires_it():
    check = a_check()
    results = [
        a_skipped_result("pixel8", check),
        a_result("avd", check, a_phone(emulator=True), [untimed("fp32", "cpu")]),
    ]
    relaxed = a_selection(check, results)
    assert not relaxed.problems and "Target pixel8 was skipped: no phone is attached." in relaxed.warnings
    emulated, mistyped, skipped = a_selection(check, results, require_targets=["pixel8", "pixel", "avd"]).problems
    assert "emulator" in emulated and "Did you mean 'pixel8'?" in mistyped and "no phone is attached" in skipped


def test_a_delegate_that_selects_every_node_and_then_fails_is_in_no_chain():
    variant = a_variant("fp32")
    variant.coverage["gpu"] = a_coverage(1, expected_to_fail=True, warnings=("It cannot build a rank-0 tensor.",))
    selection = a_selection(a_check(variant), name="priority")
    assert chain(selection, "android") == ["fp32 nnapi", "fp32 xnnpack", "fp32 cpu"]
    assert reasons(selection, "android", "fp32", "gpu") == {"expected_to_fail"}


def test_a_wrong_conversion_does_not_ship_inside_the_wider_limits_of_a_quantized_file():
    def selection(float_status):
        variants = a_variant("fp32", accuracy=an_accuracy(float_status)), a_variant("int8")
        return a_selection(a_check(*variants, conversion_fault="The converter is at fault."))

    assert not selection("passed").problems
    assert not selection("failed").plans and "The converter is at fault." in selection("failed").problems[0]
