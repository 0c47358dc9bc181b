"""Policies, budgets, ties, files and device classes, on platforms that were measured."""

import math
import random

import pytest

from litepick.core.errors import ManifestError
from litepick.records.manifest import all_steps_of
from tests.support.results import (
    INPUTS,
    a_check,
    a_coverage,
    a_host,
    a_manifest,
    a_phone,
    a_result,
    a_selection,
    a_variant,
    an_accuracy,
    failed,
    timed,
)

CHECK = a_check(a_variant("fp32"), a_variant("int8"))
GALAXY = a_phone("SM8550", "samsung", "SM-S911B")


def on(name, *measurements, device=None, check=CHECK):
    return a_result(name, check, device or a_phone(), list(measurements))


def choose(*results, check=CHECK, **policy):
    return a_selection(check, results, platforms=[], **policy)


def fp32(**latencies):
    return [timed("fp32", delegate, ms) for delegate, ms in latencies.items()]


def chains(selection):
    (plan,) = selection.plans.values()
    found = {"default": plan.chain, **{one.name: one.chain for one in plan.device_classes}}
    return {name: " ".join(step.delegate for step in chain) for name, chain in found.items()}


def lead(selection):
    (plan,) = selection.plans.values()
    return (plan.device_classes[0].chain if plan.device_classes else plan.chain)[0]


def outcomes(selection, delegate):
    return [row.outcome for row in selection.verdicts if row.target and row.candidate.delegate == delegate]


def test_fastest_orders_what_beats_xnnpack_and_keeps_nnapi_to_its_own_class():
    selection = choose(on("pixel", *fp32(nnapi=2, gpu=4, xnnpack=9, cpu=20)))
    assert chains(selection) == {"default": "gpu xnnpack cpu", "pixel": "nnapi gpu xnnpack cpu"}
    plan = selection.plans["android"]
    assert plan.device_classes[0].match == {"soc_model": ["Tensor G3"]}
    assert (plan.chain[0].latency_ms.typical, plan.chain[0].measured_on) == (4, ["pixel"])
    assert (plan.chain[0].evidence.latency, plan.chain[0].evidence.accuracy) == ("measured", "measured")
    assert plan.why == (
        "fp32 on the GPU (fp16 arithmetic) takes 4 ms on pixel, against 9 ms for fp32 on XNNPACK (2 threads). "
        "That is for phones that nobody measured; pixel leads with NNAPI (2 ms)."
    )


def test_plain_cpu_leads_alone_only_when_it_really_is_the_fastest():
    assert chains(choose(on("host", *fp32(xnnpack=9, cpu=5), device=a_host()))) == {"default": "cpu"}
    assert chains(choose(on("host", *fp32(xnnpack=9, cpu=8.8), device=a_host()))) == {"default": "xnnpack cpu"}


@pytest.mark.parametrize(
    ("share", "chain", "setting"),
    [(0.9, "gpu xnnpack cpu", None), (0.8, "xnnpack gpu cpu", "lead_coverage"), (0.79, "xnnpack cpu", "min_coverage")],
)
def test_coverage_decides_whether_an_accelerator_may_lead_or_follow(share, chain, setting):
    selection = choose(on("pixel", timed("fp32", "gpu", 3, share=share), *fp32(xnnpack=9, cpu=20)))
    assert chains(selection)["pixel"] == chain
    assert [f"policy.{setting} turned away" in warning for warning in selection.warnings] == [True] * bool(setting)


def test_measured_coverage_beats_the_prediction_and_both_are_shown():
    check = a_check(a_variant("fp32", gpu=0.5))
    selection = choose(on("pixel", timed("fp32", "gpu", 3, share=1), *fp32(xnnpack=9), check=check), check=check)
    assert (lead(selection).delegate, lead(selection).coverage, lead(selection).evidence.coverage) == (
        "gpu",
        1,
        "measured",
    )
    assert "50 of 100 nodes" in lead(selection).notes[0]
    (row,) = (row for row in selection.verdicts if row.candidate.delegate == "gpu")
    assert (row.coverage.delegated, row.predicted_coverage.delegated, row.load_ms) == (100, 50, 20)


@pytest.mark.parametrize("outcome", ["unavailable", "refused", "unproven", "failed", "crashed", "timed_out"])
def test_each_failure_keeps_its_name(outcome):
    selection = choose(on("pixel", failed("fp32", "gpu", outcome), *fp32(xnnpack=9)))
    assert outcomes(selection, "gpu") == [outcome]


def test_a_file_whose_cpu_paths_fail_on_the_device_is_not_shipped_however_fast():
    broken = [failed("int8", path, "crashed") for path in ("xnnpack", "cpu")]
    assert lead(choose(on("pixel", timed("int8", "gpu", 1), *broken, *fp32(xnnpack=9)))).artifact == "fp32"


def test_xnnpack_in_fp16_needs_the_native_api():
    result = on("pixel", timed("fp32", "xnnpack", 5, allow_fp16=True), *fp32(xnnpack=9))
    assert outcomes(choose(result), "xnnpack") == ["chosen", "native_api"]
    assert "policy.native_api turned away" in choose(result).warnings[0] and "5 ms" in choose(result).warnings[0]
    assert lead(choose(result, native_api=True)).requires == {"native_api": True}


@pytest.mark.parametrize(
    ("budget", "chain", "threads"),
    [(50, "xnnpack cpu", 1), (25, "xnnpack gpu cpu", 1), (16, "xnnpack gpu cpu", 2), (8, "gpu xnnpack cpu", 2)],
)
def test_sufficient_takes_the_least_demanding_that_meets_the_budget(budget, chain, threads):
    xnnpack = [timed("fp32", "xnnpack", ms, threads=count) for count, ms in ((1, 22), (2, 15.8), (4, 9))]
    selection = choose(on("pixel", *xnnpack, *fp32(gpu=3, cpu=40)), name="sufficient", budget_ms=budget)
    assert (chains(selection)["pixel"], lead(selection).options["threads"]) == (chain, threads)


def test_meeting_the_budget_inside_the_noise_does_not_unseat_the_baseline():
    def run(one_thread):
        return [on("pixel", timed("fp32", "xnnpack", one_thread, threads=1), *fp32(xnnpack=9))]

    policy = {"name": "sufficient", "budget_ms": 16}
    baseline = a_manifest(CHECK, run(16.2), **policy)
    assert "by less than the noise" in lead(choose(*run(15.8), **policy)).notes[0]
    assert lead(choose(*run(15.8), baseline=baseline, **policy)).options["threads"] == 2
    assert lead(choose(*run(13), baseline=baseline, **policy)).options["threads"] == 1


def test_priority_keeps_its_order_over_speed_and_nnapi_in_the_default_chain():
    selection = choose(
        on("pixel", *fp32(nnapi=9.1, gpu=2, xnnpack=9, cpu=20), device=a_phone(api_level=35)), name="priority"
    )
    assert set(chains(selection).values()) == {"nnapi gpu xnnpack cpu"}
    assert (selection.plans["android"].chain[0].requires["max_api"], lead(selection).requires["max_api"]) == (34, 35)


def test_priority_does_not_bring_a_slow_delegate_back_through_a_candidate_that_was_not_tried():
    result = on("pixel", failed("int8", "nnapi", "not_tried"), *fp32(nnapi=50, gpu=30, xnnpack=9))
    assert set(chains(choose(result, name="priority")).values()) == {"xnnpack cpu"}


def test_priority_keeps_for_other_phones_what_the_measured_one_lacks():
    result = on("pixel", *fp32(gpu=3, xnnpack=9), device=a_phone(missing={"nnapi": "no driver"}))
    assert chains(choose(result, name="priority")) == {"default": "nnapi gpu xnnpack cpu", "pixel": "gpu xnnpack cpu"}


def test_budgets_bind_the_first_step_and_mark_the_later_ones():
    result = on("pixel", timed("fp32", "gpu", 3, memory_mb=300), timed("fp32", "nnapi", 5), *fp32(xnnpack=20))
    selection = choose(result, budget_ms=10, budget_memory_mb=100)
    nnapi, gpu, xnnpack, _ = selection.plans["android"].device_classes[0].chain
    assert (nnapi.delegate, gpu.notes) == (
        "nnapi",
        ["300 MB of memory on pixel, 200% over policy.budget_memory_mb=100"],
    )
    assert xnnpack.notes == ["20 ms on pixel, 100% over policy.budget_ms=10"]
    assert "for devices that nobody measured may fall short" in selection.warnings[0]


def test_an_accelerator_that_alone_keeps_the_budgets_leads_though_it_is_slower():
    result = on("pixel", timed("fp32", "gpu", 9), timed("fp32", "xnnpack", 3, memory_mb=300))
    assert chains(choose(result, budget_memory_mb=100)) == {"default": "xnnpack cpu", "pixel": "gpu xnnpack cpu"}
    assert chains(choose(result))["pixel"] == "xnnpack cpu"


def test_a_missed_budget_is_a_no_with_the_nearest_misses_and_every_verdict():
    result = on("pixel", timed("fp32", "gpu", 12, hot=18), *fp32(xnnpack=30, cpu=90), timed("int8", "xnnpack", 20))
    selection = a_selection(CHECK, [result], budget_ms=16)
    (problem,) = selection.problems
    assert problem.index("18 ms on pixel, 12.5% over") < problem.index("20 ms") < problem.index("30 ms")
    assert list(selection.plans) == ["ios"] and outcomes(selection, "xnnpack") == ["over_budget"] * 2
    assert len(selection.verdicts) == len(a_selection(CHECK, [result]).verdicts)


def test_a_runner_up_with_no_sustained_run_does_not_beat_its_own_finalist():
    result = on(
        "pixel", timed("fp32", "gpu", 3.6, hot=7.6), timed("int8", "gpu", 3.9), timed("fp32", "xnnpack", 5, hot=6)
    )
    assert lead(choose(result)).delegate == "xnnpack"
    (row,) = (row for row in choose(result).verdicts if row.target and row.candidate.variant == "int8")
    assert row.latency_ms.typical == 3.9 and "3.9 ms cold, taken as 8.23 ms" in row.detail


def test_a_tie_goes_to_the_baseline_and_then_to_the_smaller_or_simpler():
    def run(gpu, int8=10.0):
        return [
            on(
                "pixel",
                *fp32(gpu=gpu, xnnpack=10),
                timed("fp32", "xnnpack", 10.2, threads=1),
                timed("int8", "xnnpack", int8),
            )
        ]

    fresh = lead(choose(*run(9.7, int8=9.9)))
    assert (fresh.delegate, fresh.artifact, fresh.options["threads"]) == ("xnnpack", "int8", 2)
    assert lead(choose(*run(9.7, int8=20))).options["threads"] == 1
    assert outcomes(choose(*run(9.7)), "gpu") == ["tie"]
    assert lead(choose(*run(10.3), baseline=a_manifest(CHECK, run(5)))).delegate == "gpu"
    assert lead(choose(*run(12), baseline=a_manifest(CHECK, run(5)))).delegate == "xnnpack"
    assert lead(choose(*run(20, int8=9.9), baseline=a_manifest(CHECK, run(20, int8=40)))).artifact == "fp32"


def test_a_gap_under_a_microsecond_is_a_tie():
    result = on("host", *fp32(xnnpack=0.0015), timed("int8", "xnnpack", 0.002), device=a_host())
    assert (lead(choose(result)).artifact, lead(choose(result, tie_ms=0)).artifact) == ("int8", "fp32")


def test_a_gap_inside_the_noise_is_a_tie_and_is_said_to_be():
    selection = choose(on("pixel", timed("fp32", "gpu", 8, noise=0.6), *fp32(xnnpack=10)))
    assert lead(selection).delegate == "xnnpack" and "pixel was too noisy to decide" in selection.warnings[0]


@pytest.mark.parametrize("noisy_ms", [12, 14, 20])
def test_a_slower_candidate_does_not_win_a_tie_that_only_its_own_noise_makes(noisy_ms):
    steady = fp32(xnnpack=10, cpu=40)
    file = choose(on("pixel", *steady, timed("int8", "xnnpack", noisy_ms, noise=2)))
    assert lead(file).artifact == "fp32" and outcomes(file, "xnnpack").count("slower") == 1
    threads = [timed("fp32", "xnnpack", noisy_ms, noise=2, threads=1), timed("fp32", "xnnpack", 10, threads=2)]
    assert lead(choose(on("pixel", *threads))).options["threads"] == 2
    assert lead(choose(on("pixel", timed("fp32", "xnnpack", noisy_ms, noise=2), *fp32(gpu=10)))).delegate == "gpu"


def test_noise_unseats_the_baseline_only_over_a_wide_gap():
    def run(int8_ms, noise=2):
        return on("pixel", *fp32(xnnpack=10), timed("int8", "xnnpack", int8_ms, noise=noise))

    accepted = a_manifest(CHECK, [run(5, noise=0.01)], platforms=[])
    shipped = [lead(choose(run(ms), baseline=accepted)).artifact for ms in (8, 10, 12, 14)]
    assert shipped == ["int8", "int8", "int8", "fp32"]


def test_a_noisy_baseline_that_is_as_fast_holds_from_run_to_run():
    draw = random.Random(0)

    def run():
        noisy = timed("int8", "xnnpack", 10)
        rounds = [one.model_copy(update={"typical_ms": draw.lognormvariate(math.log(10), 0.3)}) for one in noisy.rounds]
        return on("pixel", *fp32(xnnpack=10), noisy.model_copy(update={"rounds": rounds}))

    accepted = a_manifest(CHECK, [on("pixel", *fp32(xnnpack=10), timed("int8", "xnnpack", 10))], platforms=[])
    assert sum(lead(choose(run(), baseline=accepted)).artifact == "int8" for _ in range(60)) >= 54


def test_a_predicted_fault_yields_only_to_right_outputs_from_the_apps_own_runtime():
    variant = a_variant("fp32")
    variant.coverage["gpu"] = a_coverage(1, expected_to_fail=True, warnings=("It miscomputes a node.",))
    check = a_check(variant).model_copy(update={"app_runtimes": {"android": "LiteRT 2.3"}})
    compared = timed("fp32", "gpu", 2, share=1)

    def delegates(gpu, **device):
        result = on("pixel", gpu, *fp32(xnnpack=10), device=a_phone(**device), check=check)
        return {step.delegate for step in all_steps_of(choose(result, check=check).plans["android"])}

    assert "gpu" in delegates(compared, in_app=True)
    assert "gpu" not in delegates(compared.model_copy(update={"accuracy": None}), in_app=True)
    assert "gpu" not in delegates(compared, runtime_release="LiteRT 2.4")


def test_a_tie_between_single_timings_is_not_blamed_on_the_device():
    saved = [one.model_copy(update={"rounds": one.rounds[:1]}) for one in fp32(gpu=8, xnnpack=10)]
    (warning,) = choose(on("logs", *saved)).warnings
    assert warning.startswith("logs gave too few timings to decide") and "max_rounds" not in warning


def test_a_step_that_passed_with_far_other_outputs_says_so():
    fast, plain = fp32(xnnpack=10, cpu=20)
    plain = plain.model_copy(update={"accuracy": plain.accuracy.model_copy(update={"error": 0.26})})
    notes = [step.notes for step in choose(on("pixel", fast, plain)).plans["android"].chain]
    assert notes == [[], ["on pixel, outputs differ from the host's by 26% of their spread"]]


def test_the_default_chain_keeps_an_accelerator_only_if_it_won_everywhere():
    def run(gpu):
        return chains(choose(on("pixel", *fp32(gpu=3, xnnpack=9)), on("galaxy", gpu, *fp32(xnnpack=6), device=GALAXY)))

    assert run(timed("fp32", "gpu", 4))["default"] == "gpu xnnpack cpu"
    for gpu in (timed("fp32", "gpu", 5.9), timed("fp32", "gpu", 12), failed("fp32", "gpu", "crashed")):
        assert run(gpu) == {"default": "xnnpack cpu", "galaxy": "xnnpack cpu", "pixel": "gpu xnnpack cpu"}


def test_a_budget_does_not_put_an_accelerator_that_only_drew_in_the_default_chain():
    results = on("pixel", *fp32(gpu=3, xnnpack=20)), on("galaxy", *fp32(gpu=5.9, xnnpack=6), device=GALAXY)
    selection = choose(*results, name="sufficient", budget_ms=16)
    assert (chains(selection)["default"], chains(selection)["pixel"]) == ("xnnpack cpu", "gpu xnnpack cpu")


def test_one_file_serves_the_worst_served_class_best_unless_more_are_allowed():
    def run(check=CHECK, **policy):
        pixel = on("pixel", timed("fp32", "xnnpack", 4), timed("int8", "xnnpack", 6), check=check)
        galaxy = on("galaxy", timed("fp32", "xnnpack", 40), timed("int8", "xnnpack", 20), device=GALAXY, check=check)
        selection = choose(pixel, galaxy, check=check, **policy)
        return [one.chain[0].artifact for one in selection.plans["android"].device_classes], selection.warnings

    files, warnings = run()
    assert files == ["int8", "int8"] and "On pixel, policy.max_files turned away fp32" in warnings[0]
    assert run(max_files=2) == (["int8", "fp32"], [])
    edges = {"inputs": [INPUTS[0].model_copy(update={"dtype": "uint8"})]}
    assert run(a_check(a_variant("fp32"), a_variant("int8", artifact=edges)), max_files=2)[0] == ["int8", "int8"]


def test_a_budget_that_needs_a_file_per_class_says_so():
    pixel = on("pixel", timed("fp32", "xnnpack", 4), timed("int8", "xnnpack", 30))
    galaxy = on("galaxy", timed("fp32", "xnnpack", 30), timed("int8", "xnnpack", 4), device=GALAXY)
    assert "galaxy can use int8; pixel can use fp32" in choose(pixel, galaxy, budget_ms=16).problems[0]
    assert not choose(pixel, galaxy, budget_ms=16, max_files=2).problems


def test_phones_of_one_kind_share_a_class_and_show_the_slower_figure():
    twins = on("a", *fp32(xnnpack=5)), on("b", *fp32(xnnpack=7), device=a_phone("TENSOR G3", api_level=35))
    (shared,) = choose(*twins).plans["android"].device_classes
    assert (shared.name, shared.chain[0].measured_on, shared.chain[0].latency_ms.typical) == ("a+b", ["a", "b"], 7)
    apart = choose(*twins, class_by=["soc_model", "api_level"]).plans["android"].device_classes
    assert [(one.match["min_api"], one.match["max_api"]) for one in apart] == [(34, 34), (35, 35)]


def test_a_class_matches_only_on_what_an_app_can_read():
    old = on("old", *fp32(xnnpack=5), device=a_phone("msmnile", api_level=30))
    assert choose(old).plans["android"].device_classes[0].match == {"manufacturer": ["Google"], "model": ["Pixel 8"]}
    nameless = choose(on("farm", *fp32(nnapi=1, xnnpack=5), device=a_phone(None, None, None)))
    assert chains(nameless) == {"default": "xnnpack cpu"} and outcomes(nameless, "nnapi") == ["device_specific"]


def test_denials_make_classes_with_their_overlap_first():
    deny = [{"delegate": "NNAPI", "manufacturer": "Huawei"}, {"delegate": "gpu", "max_api": 28}]
    selection = a_selection(CHECK, platforms=["android"], name="priority", deny=deny)
    assert list(chains(selection).items()) == [
        ("default", "nnapi gpu xnnpack cpu"),
        ("Huawei, API 28 or older (no nnapi, gpu)", "xnnpack cpu"),
        ("Huawei (no nnapi)", "gpu xnnpack cpu"),
        ("API 28 or older (no gpu)", "nnapi xnnpack cpu"),
    ]
    assert not a_selection(CHECK, deny=deny, trials=False).plans["android"].device_classes


def test_a_denial_holds_on_a_measured_phone_too():
    huawei = on("p30", *fp32(nnapi=1, xnnpack=5), device=a_phone(None, "HUAWEI", "ELE-L29", 29))
    selection = choose(huawei, deny={"delegate": "nnapi", "manufacturer": "Huawei"})
    assert lead(selection).delegate == "xnnpack" and outcomes(selection, "nnapi") == ["denied"]


@pytest.mark.parametrize("change", [{"source_sha256": "0" * 64}, {"artifacts": {"fp32": "0" * 64}}])
def test_a_result_from_another_version_of_the_model_is_refused(change):
    with pytest.raises(ManifestError, match=r"'pixel' was measured on another version.*measure@pixel"):
        choose(on("pixel", *fp32(xnnpack=5)).model_copy(update=change))


def test_no_chain_holds_options_that_its_loader_cannot_set():
    found = timed("fp32", "gpu", 2, sustained_speed=True), *fp32(gpu=4, xnnpack=9)
    assert lead(choose(on("pixel", *found))).options["sustained_speed"]
    on_linux = choose(on("host", *found, device=a_host()))
    assert not lead(on_linux).options["sustained_speed"] and outcomes(on_linux, "gpu") == ["chosen", "loader"]
    litert2 = CHECK.model_copy(update={"app_runtimes": {"android": "LiteRT 2.3"}})
    assert outcomes(choose(on("pixel", *found), check=litert2), "gpu") == ["chosen", "loader"]


def test_speed_does_not_ship_a_quantized_file_that_passed_on_generated_inputs_only():
    check = a_check(a_variant("fp32"), a_variant("dynamic", accuracy=an_accuracy(samples="generated")))
    result = on("pixel", *fp32(xnnpack=10), timed("dynamic", "xnnpack", 3), check=check)
    selection = choose(result, check=check)
    assert lead(selection).artifact == "fp32" and "policy.allow_unchecked turned away dynamic" in selection.warnings[0]
    for asked in ({"allow_unchecked": True}, {"variant": "dynamic"}):
        assert lead(choose(result, check=check, **asked)).artifact == "dynamic"
