"""What the estimates for published phones decide, and what they must not."""

import pytest

from litepick.config.delegate import DelegateSettings
from litepick.config.policy import PolicySettings
from litepick.records.estimate import Estimate
from litepick.report.report import as_html
from litepick.report.summary import summarize
from litepick.report.text import as_markdown, as_terminal_text
from litepick.select.inputs import platform_inputs
from tests.support.results import a_check, a_phone, a_result, a_selection, a_variant, an_accuracy, timed


def estimates(one_thread, two_threads, gpu=None):
    """The figures are the Pixel 4's. The Galaxy A03s takes five times as long."""
    times = {("xnnpack", 1): one_thread, ("xnnpack", 2): two_threads, ("gpu", None): gpu}
    return [
        Estimate(phone, *setting, ms * factor, ms * factor * 0.8, ms * factor * 1.2)
        for phone, factor in (("pixel4", 1), ("a03s", 5))
        for setting, ms in times.items()
        if ms
    ]


def android(*variants, results=(), **policy):
    check = a_check(*variants)
    selection = a_selection(check, results, platforms=["android"], **policy)
    return selection.plans["android"], summarize(selection, check, list(results))


@pytest.mark.parametrize(
    ("facts", "threads"),
    [
        ({"estimates": estimates(10, 6)}, 2),
        ({"estimates": estimates(10, 9.5)}, 1),
        ({"artifact": {"compute": 50_000}}, 1),
        ({"artifact": {"compute": 10**9}}, 2),
    ],
)
def test_a_second_thread_is_used_only_where_it_should_gain(facts, threads):
    plan, _ = android(a_variant("fp32", **facts))
    assert plan.chain[0].options["threads"] == threads
    assert {trial.options["threads"] for trial in plan.trials if trial.delegate == "xnnpack"} == {1, 2, 4} - {threads}


def test_a_thread_count_that_the_settings_do_not_list_is_never_used():
    check, settings = (
        a_check(a_variant("fp32", artifact={"compute": 50_000})),
        DelegateSettings(xnnpack={"threads": [4]}),
    )
    policy = PolicySettings().on("android")
    candidates = platform_inputs("android", policy, check, [], settings, None).candidates.values()
    assert {candidate.options["threads"] for candidate in candidates if candidate.delegate == "xnnpack"} == {4}


def test_an_estimate_is_never_a_steps_latency_and_puts_no_gpu_first():
    plan, summary = android(a_variant("fp32", estimates=estimates(10, 6, gpu=2)))
    assert [step.delegate for step in plan.chain] == ["xnnpack", "cpu"]
    assert all(step.latency_ms is None and step.evidence.latency is None for step in (*plan.chain, *plan.trials))
    sentence = (
        "Estimate for android, not a measurement: fp32 on XNNPACK (2 threads) takes about 30 ms on the Galaxy A03s, a "
        "slow phone, and 6 ms on the Pixel 4, a fast one. On those phones, the GPU would probably be 3.0 times as fast."
    )
    assert sentence in as_terminal_text(summary) and sentence in as_html(summary)
    assert "30 ms on the Galaxy A03s" in as_markdown(summary)
    assert "6 (4.8 to 7.2)" in as_html(summary)


def test_a_platform_that_was_timed_shows_no_estimate():
    variant = a_variant("fp32", estimates=estimates(10, 6))
    result = a_result("pixel", a_check(variant), a_phone(), [timed("fp32", "xnnpack", 3)])
    assert "Galaxy A03s" not in as_html(android(variant, results=[result])[1])


def test_the_summary_says_why_there_is_no_estimate():
    _, summary = android(a_variant("fp32", no_estimates_because="it has loops"))
    assert "fp32 has no estimate of its latency, because it has loops." in as_terminal_text(summary)


def test_a_dynamic_range_file_is_described_by_the_int8_and_float_files_of_the_same_model():
    plan, summary = android(
        a_variant("fp32", estimates=estimates(10, 6)),
        a_variant("dynamic", artifact={"relative_cost": 0.5}, no_estimates_because="it has dynamic-range layers"),
        a_variant("int8", accuracy=an_accuracy("failed"), estimates=estimates(5, 3)),
        budget_ms=10,
    )
    assert plan.chain[0].artifact == "dynamic"
    sentences = (
        "Estimate for android, not a measurement: the published phones ran no dynamic-range file like dynamic. The "
        "same model as int8 on XNNPACK (2 threads) takes about 15 ms on the Galaxy A03s, a slow phone, and 3 ms on the "
        "Pixel 4, a fast one. The same model as fp32 on XNNPACK (2 threads) takes about 30 ms on the Galaxy A03s"
    )
    assert sentences in as_terminal_text(summary)
    assert "Estimates for int8" in as_html(summary) and "Estimates for fp32" in as_html(summary)
    assert "the same model as int8 is estimated to take 15 ms on the Galaxy A03s." in " ".join(summary.warnings)


@pytest.mark.parametrize(("budget", "named"), [(40, []), (16, ["Galaxy A03s"]), (5, ["Galaxy A03s", "Pixel 4"])])
def test_a_budget_that_is_unlikely_to_hold_gets_a_warning_and_stops_nothing(budget, named):
    _, summary = android(a_variant("fp32", estimates=estimates(10, 6)), budget_ms=budget)
    warning = " ".join(warning for warning in summary.warnings if "unlikely to hold" in warning)
    assert [phone for phone in ("Galaxy A03s", "Pixel 4") if phone in warning] == named
    assert not summary.problems


def test_the_runner_up_is_compared_by_the_estimates():
    plan, _ = android(a_variant("fp32", estimates=estimates(10, 6)), a_variant("int8", estimates=estimates(5, 3)))
    assert (plan.runner_up.artifact, plan.runner_up.latency_ratio, plan.runner_up.latency_evidence) == (
        "fp32",
        2,
        "predicted",
    )


def test_a_file_that_computes_in_half_precision_is_not_called_as_fast_as_its_float32_copy():
    facts = {"fp16_arithmetic": True, "relative_cost": 0.7}
    half = a_variant("half", "fp16", artifact=facts, estimates=estimates(10, 6))
    plan, _ = android(half, a_variant("fp16", estimates=estimates(10, 6)))
    assert (plan.chain[0].artifact, plan.runner_up.artifact, plan.runner_up.latency_ratio) == ("half", "fp16", None)


@pytest.mark.parametrize(("int8_cost", "chosen"), [(None, "half"), (0.5, "int8"), (0.8, "int8"), (0.93, "half")])
def test_a_file_that_computes_in_half_precision_ships_unless_an_integer_file_is_about_as_fast(int8_cost, chosen):
    half = a_variant("half", "fp16", artifact={"fp16_arithmetic": True, "relative_cost": 0.7})
    accuracy = an_accuracy("passed" if int8_cost else "failed")
    int8 = a_variant("int8", accuracy=accuracy, artifact={"relative_cost": int8_cost})
    plan, _ = android(a_variant("fp32"), a_variant("fp16"), half, int8)
    assert plan.chain[0].artifact == chosen
