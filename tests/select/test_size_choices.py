"""What select offers when no file meets a size budget."""

from litepick.records.accuracy import Accuracy
from litepick.report.report import as_html
from litepick.report.size_choices import size_lines
from litepick.report.summary import summarize
from litepick.report.text import as_markdown
from tests.support.results import a_check, a_host, a_result, a_selection, a_variant, an_unbuilt_variant, timed


def a_file(name, size, download=None, passes_with=None, **fields):
    status = "passed" if passes_with is None else "failed"
    accuracy = Accuracy(status=status, detail="", cosine=0.95 if passes_with else 0.99, passes_with=passes_with or {})
    artifact = {"bytes": size, "download_bytes": download or size}
    return a_variant(name, "dynamic", accuracy=accuracy, artifact=artifact, **fields)


CHECK = a_check(
    a_file("large", 23_000_000, 17_400_001),
    a_file("middle", 17_610_000, 16_000_000),
    a_file("small", 12_000_000, 9_000_000, {"min_cosine": 0.95, "max_error": 0.31}),
    a_file("broken", 11_000_000, passes_with={}),
)


def offers(check=CHECK, results=(), **policy):
    choices = a_selection(check, results, **policy).size_choices
    return {choice.variant: " ".join(choice.settings) or choice.detail for choice in choices}


def test_a_download_budget_counts_the_compressed_size():
    assert a_selection(CHECK, budget_download_mb=16).plans["ios"].chain[0].artifact == "middle"
    assert (
        "16 MB to download, 6.7% over policy.budget_download_mb=15"
        in a_selection(CHECK, budget_download_mb=15).problems[0]
    )


def test_each_file_has_the_settings_that_admit_it_the_smallest_first():
    assert list(offers(budget_size_mb=15).items()) == [
        ("broken", "no change to the accuracy limits is known to admit it"),
        ("small", "accuracy.min_cosine=0.95 accuracy.max_error=0.31"),
        ("middle", "policy.budget_size_mb=17.7"),
        ("large", "policy.budget_size_mb=23"),
    ]
    assert (
        offers(budget_size_mb=20, budget_download_mb=8)["large"]
        == "policy.budget_size_mb=23 policy.budget_download_mb=17.5"
    )
    assert a_selection(CHECK, budget_size_mb=17.7).plans["ios"].chain[0].artifact == "middle"


def test_nothing_is_offered_unless_a_size_budget_stopped_the_run():
    assert offers() == offers(budget_size_mb=18) == offers(variant="broken") == {}


def test_a_platforms_own_budget_is_the_one_to_raise():
    assert offers(ios={"budget_size_mb": 15})["middle"] == "policy.ios.budget_size_mb=17.7"
    both = offers(budget_size_mb=14, ios={"budget_size_mb": 15})["middle"]
    assert both == "policy.budget_size_mb=17.7 policy.ios.budget_size_mb=17.7"


def test_no_setting_is_offered_for_a_file_that_something_else_rules_out():
    unfit = a_file("unfit", 16_000_000, passes_with={"min_cosine": 0.9}, unfit_for={"ios": "its runtime is too old"})
    check = a_check(unfit, *CHECK.variants.values())
    assert offers(check, budget_size_mb=15)["unfit"] == "on ios, its runtime is too old"
    assert offers(budget_size_mb=15, variant="large")["middle"] == "on android, policy.variant is large"


def test_a_file_must_meet_the_other_budgets_of_a_measured_platform_too():
    results = [a_result("host", CHECK, a_host(), [timed("large", "xnnpack", 5), timed("middle", "xnnpack", 50)])]
    assert offers(results=results, budget_size_mb=15)["small"].startswith("accuracy.min_cosine")
    with_latency = offers(results=results, budget_size_mb=15, budget_ms=10)
    assert with_latency["large"] == "policy.budget_size_mb=23"
    assert "over policy.budget_ms=10" in with_latency["middle"]
    assert with_latency["small"] == "it was not timed on linux, so it may miss the other budgets"


def test_the_message_the_summary_and_the_report_show_each_size():
    skipped = an_unbuilt_variant("dynamic_in_budget", "skipped", "It needs real samples.")
    skipped = skipped.model_copy(update={"artifact": skipped.artifact.model_copy(update={"for_size_budget": True})})
    check = a_check(*CHECK.variants.values(), skipped)
    summary = summarize(a_selection(check, budget_size_mb=15), check, [])
    lines = list(size_lines(summary))
    assert (
        "  middle: 17.6 MB, 16 MB to download; cosine 0.9900; passed. Admit it with policy.budget_size_mb=17.7" in lines
    )
    for text in ("\n".join(lines), as_markdown(summary), as_html(summary)):
        for part in ("made no dynamic_in_budget. It needs real samples.", "cosine 0.9500", "accuracy.min_cosine=0.95"):
            assert part in text
