import json
import re
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from litepick.core import layout
from litepick.records.accuracy import ClassFigures
from litepick.records.artifact import CoverageChange, Rewriting
from litepick.records.selection import Reason
from litepick.report.advice import advice_for
from litepick.report.axes import Axis
from litepick.report.dvc_files import write_dvc_files
from litepick.report.gains import gains_of
from litepick.report.reasons import WORDS
from litepick.report.report import as_html
from litepick.report.summary import summarize
from litepick.report.text import as_description, as_markdown, as_terminal_text
from tests.support import results
from tests.support.reviews import HOSTILE, crowded_summary, summary_with_no_device


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.links, self.ids = set(), set()
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attrs}
        self.links |= {value for name, value in attrs if name == "href"}
        self.ids |= {value for name, value in attrs if name == "id"}

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def summary():
    return crowded_summary()


def test_the_report_needs_nothing_else_and_keeps_names_as_text(summary):
    page = Page(as_html(summary))
    assert not {"script", "link", "img"} & set(page.tags)
    assert "src" not in page.attributes
    assert page.links and page.links <= {f"#{name}" for name in page.ids}
    assert page.text.count(HOSTILE) > 3


def test_the_report_says_why_each_loser_lost_and_draws_each_timing(summary):
    page = Page(as_html(summary))
    built = [verdict for verdict in summary.verdicts if verdict.bytes]
    assert len(built) > 100
    assert all(verdict.detail in page.text for verdict in built)
    assert page.tags.count("circle") == sum(verdict.latency_ms is not None for verdict in built)
    assert page.tags.count("polyline") == sum(bool(verdict.curve) for verdict in built) > 0


def test_a_measurement_that_disagrees_is_shown_beside_the_prediction():
    check = results.a_check(results.a_variant("fp32", gpu=1))
    runs = [results.timed("fp32", "gpu", 3, share=0.5), results.timed("fp32", "xnnpack", 9)]
    found = [results.a_result("pixel", check, results.a_phone(), runs)]
    text = Page(as_html(summarize(results.a_selection(check, found), check, found))).text
    assert "50 of 100 nodes" in text
    assert "100 were predicted" in text


def test_a_refusal_leads_every_rendering():
    refused = crowded_summary("digits", budget_ms=0.1)
    assert refused.problems[0] in Page(as_html(refused)).text
    assert "Not published" in as_markdown(refused).split("\n\n")[1]


def test_text_renderings_give_each_chain_and_its_evidence(summary):
    assert "<script>" not in as_markdown(summary)
    table = as_terminal_text(summary)
    assert HOSTILE in table
    rows = [" ".join(line.split()) for line in table.splitlines()]
    assert any(row.startswith("android int8 gpu > xnnpack > cpu 9.5 ms measured") for row in rows)
    assert any(row.startswith("ios fp16 coreml > xnnpack > cpu not timed predicted") for row in rows)


def test_dvc_metrics_hold_what_is_shipped_and_no_invented_latency(summary, tmp_path):
    write_dvc_files(summary, tmp_path)
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["linux"]["latency_ms"] == pytest.approx(4.5, rel=0.01)
    assert metrics["android"]["top1"] == 0.971
    assert "latency_ms" not in metrics["ios"]


@given(st.lists(st.integers(0, 10**9).map(lambda n: n / 1e4), min_size=1, max_size=5), st.booleans())
def test_an_axis_holds_its_values_and_has_ticks(values, log):
    axis = Axis.around("ms", values, log=log)
    assert all(0 <= axis.fraction(value) <= 1 for value in values)
    assert 2 <= len(axis.ticks) <= 14


def test_no_folder_of_this_machine_and_no_credential_is_shown(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    check = results.a_check()
    crash = results.failed("fp32", "gpu", "crashed", f"{tmp_path}/m.tflite from https://u:hunter2@farm.example")
    found = [results.a_result("pixel", check, results.a_phone(), [crash, results.timed("fp32", "xnnpack", 9)])]
    page = as_html(summarize(results.a_selection(check, found), check, found))
    assert "./m.tflite from https://***@farm.example" in page
    assert str(tmp_path) not in page


def test_the_worst_class_is_in_every_form_and_only_a_shipped_file_warns(tmp_path):
    worst = ClassFigures(output="digit", index=5, name="fall", rows=10, recall=0.8, source_recall=1)
    accuracy = results.an_accuracy().model_copy(update={"worst_class": worst, "warnings": ["Class 5 is too rare."]})
    check = results.a_check(*(results.a_variant(name, accuracy=accuracy) for name in ("fp32", "dynamic")))
    summary = summarize(results.a_selection(check), check, [])
    shown = "class 5 'fall', 80% of 10 rows (the source: 100%)"
    assert shown in Page(as_html(summary)).text and shown in as_markdown(summary)
    assert summary.warnings == ["fp32: Class 5 is too rare."]
    write_dvc_files(summary, tmp_path)
    assert json.loads((tmp_path / "metrics.json").read_text())["android"]["worst_class_recall"] == 0.8


def words_of(html):
    return " ".join(Page(html).text.split())


def test_a_real_run_names_its_files_and_says_why_the_gpu_is_not_used(tmp_path):
    summary = summary_with_no_device(tmp_path / "p")
    text = words_of(as_html(summary))
    for platform in ("android", "ios"):
        shipped = [file.name for file in (tmp_path / "p" / layout.BUNDLE / platform).glob("norms*")]
        assert shipped and all(name in text for name in shipped)
    assert "Fallback Plain CPU" in text
    assert "The GPU is not used: it takes only 8.3% of the nodes of fp" in text
    assert re.search(r"It refuses 6 LOCAL_RESPONSE_NORMALIZATION nodes: .+ Use batch normalization.+ to 100%\.", text)
    assert text.count("The GPU, fp32, fp16: 1 of 12 nodes") == 1
    assert re.search(r"Ship norms_fp\d\d\.tflite to android and ios: [\d.]+ kB", as_terminal_text(summary))
    assert "Ship norms" in as_description(summary) and "The GPU takes too little of the model" in text


def test_a_bound_is_never_shown_as_a_plain_share():
    check = results.a_check(results.a_variant("fp32", nnapi=0.83), results.a_variant("int8", nnapi=0.66))
    for policy in ("fastest", "priority"):
        text = words_of(as_html(summarize(results.a_selection(check, name=policy), check, [])))
        shares = [found.start() for found in re.finditer(r"(83|66)(%| of 100)", text)]
        assert shares and all("at most" in text[start - 28 : start] for start in shares)


def test_a_platform_that_was_measured_has_one_section(summary):
    text = words_of(as_html(summary))
    assert any(verdict.platform == "linux" and verdict.target is None for verdict in summary.verdicts)
    assert (text.count("linux: host"), text.count("linux: not measured"), text.count("ios: not measured")) == (1, 0, 1)


def test_gains_are_against_the_float_file_on_the_same_target(summary):
    gains = {gain.platform: gain for gain in gains_of(summary)}
    assert (gains["linux"].size_ratio, gains["linux"].speedup) == (4, pytest.approx(2, rel=0.02))
    assert gains["linux"].size == "1 MB, 4.0 times smaller than 4 MB"
    assert gains["linux"].accuracy.startswith("top-1 97.1%, from 98%")
    assert (gains["ios"].latency, gains["ios"].speedup) == ("not timed", None)


def test_a_metric_is_not_said_to_come_from_labels(summary):
    name = summary.plans["linux"].chain[0].artifact
    accuracy = summary.variants[name].accuracy.model_copy(update={"metric": 0.91, "source_metric": 0.92})
    variants = summary.variants | {name: summary.variants[name].model_copy(update={"accuracy": accuracy})}
    gains = {gain.platform: gain for gain in gains_of(summary.model_copy(update={"variants": variants}))}
    assert gains["linux"].accuracy.startswith("evaluation metric 0.91, from 0.92; ")


def test_the_next_step_is_the_most_valuable_one():
    def first(check, **policy):
        return advice_for(summarize(results.a_selection(check, **policy), check, []))[0].text

    noise = results.a_check().source.main_entry_point.samples.model_copy(update={"kind": "generated"})
    assert first(results.a_check(samples=noise)).startswith("Set model.samples")
    assert re.match("Time .*the GPU.* on android", first(results.a_check()))
    assert first(results.a_check(), budget_size_mb=0.01).startswith("Meet or relax")


def test_a_chips_class_its_cure_and_the_trials_are_shown():
    compiled = results.a_compiled_variant("int8", "SM8650")
    cured = compiled.artifact.model_copy(update={"notes": ["It is compiled with fold_relu=false."]})
    check = results.a_check(
        results.a_variant("fp32"), results.a_variant("int8"), compiled.model_copy(update={"artifact": cured})
    )
    check = check.model_copy(update={"app_runtimes": {"android": "LiteRT 2.3"}})
    led, cautious = (summarize(results.a_selection(check, name=name), check, []) for name in ("priority", "fastest"))
    assert "Compiled from int8 by QAIRT 2.50.40" in words_of(as_html(led))
    assert "int8_SM8650: It is compiled with fold_relu=false." in words_of(as_html(led))
    assert [row.evidence for row in led.decisions if row.chain.startswith("npu")] == ["proxy"]
    assert "Trials The GPU" in words_of(as_html(cautious)) and "Trials for" in as_description(cautious)


def test_every_outcome_has_plain_words():
    assert WORDS.keys() == set(Reason)


def test_a_share_that_rewriting_lowered_is_not_listed_as_mended():
    changes = {"gpu": CoverageChange(before=0.16, after=1), "coreml": CoverageChange(before=0.71, after=0.59)}
    check = results.a_check(results.a_variant("fp32", artifact={"rewriting": Rewriting(rules=[], coverage=changes)}))
    summary = summarize(results.a_selection(check), check, [])
    section = as_html(summary).partition('<section class="rewriting">')[2]
    table, _, rest = section.partition("</table>")
    assert "16%" in table and "59%" not in table
    for text in (rest, as_markdown(summary)):
        assert "lowered these shares, which keeps no delegate out of a chain: coreml from 71% to 59%" in text


def test_a_delegate_is_not_blamed_for_a_file_that_failed_the_gate():
    wrong = results.a_variant("int8", accuracy=results.an_accuracy("failed"))
    check = results.a_check(results.a_variant("fp32", gpu=0.1), wrong)
    text = words_of(as_html(summarize(results.a_selection(check), check, [])))
    assert "The GPU is not used: it takes only 10% of the nodes of fp32" in text
